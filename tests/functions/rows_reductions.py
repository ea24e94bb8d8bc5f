"""Rows for reductions, statistics, sorting, searching and counting."""

import numpy as np

from functions.table import (
    INEXACT,
    READS_LITTLE,
    Data,
    area,
    between,
    mask,
    normal,
    number,
    real,
    rising,
)

row = area("fgrad.numpy", "numpy")


def _with_nan(rng, shape, dtype):
    values = normal(rng, shape, dtype)
    if dtype.kind == "f":
        values[..., 1::3] = np.nan
    return values


x, odd = number(), real(special=True)
wide = real("a b c", "dfl")
gaps = Data("a b", _with_nan, "dfl")
weights = between(0.5, 2, "b", "d")
edges = Data("c", rising, "dl")
few = between(0, 5, dtypes="lb")


def sized(name, *args, size=3, **kwargs):
    """With `size`, the result is the start of NumPy's."""
    reference = lambda *args, size, **kwargs: np.asarray(getattr(np, name)(*args, **kwargs))[
        ..., :size
    ]
    return row(name, *args, size=size, **kwargs).but(reference=reference, shortest=3)


def kth_and_sorted(function, a, kth):
    result = function(a, kth)
    if function.__name__ == "argpartition":
        result = np.take_along_axis(a, result, -1)
    return result[..., kth], np.sort(result[..., :kth]), np.sort(result)


REDUCTIONS = [
    *(row(name, number(special=True)) for name in ("sum", "any", "all", "count_nonzero")),
    row("prod", between(0.99, 1.01, dtypes=INEXACT + "lb", special=True), 0),
    *(row(name, number("")) for name in ("sum", "mean", "cumsum", "argmax")),
    *(row(name, odd, 1) for name in "max min ptp argmax argmin cumsum".split()),
    row("cumprod", between(0.9, 1.1, dtypes="dfDb", special=True), 1),
    *(row(name, x, 0) for name in ("mean", "var", "std")),
    *(
        row(name, wide, (0, 2), keepdims=True, initial=2, where=mask("c"))
        for name in ("sum", "prod", "max")
    ),
    row("min", real(dtypes="df"), initial=real("", "f")),
    row("argmin", wide, keepdims=True),
    row("all", mask(), 1, where=mask()),
    row("mean", wide, -1, where=mask("c")),
    row("sum", real(), dtype=np.complex128),
    row("std", wide, (0, 1), ddof=1, where=mask("a b c")).but(derivatives=1),
    row("var", wide, 2, correction=1, mean=real("a b 1", "d")),
    row("cumulative_sum", x, axis=1, include_initial=True),
    row("cumulative_prod", between(0.99, 1.01, "a", "dfl"), include_initial=True),
    row("trace", number("a b c"), 1, 2, 0).but(slow_gradient=READS_LITTLE),
    *(row(f"nan{name}", gaps, 1) for name in "sum prod cumsum cumprod mean var std median".split()),
    *(row(f"nan{name}", odd, 1) for name in "max min argmax argmin".split()),
    row("nanmax", gaps, keepdims=True, initial=0, where=mask("b")),
    row("nanstd", gaps, 1, ddof=1).but(shortest=1),
]

METHODS = [
    *(
        row(f"{name}.reduce", real(dtypes="dfb"), 1)
        for name in "add maximum fmin logaddexp subtract".split()
    ),
    row("hypot.reduce", wide, (0, 2), keepdims=True, initial=2, where=mask("c")),
    *(row(f"{name}.reduce", few, None) for name in ("bitwise_xor", "logical_and", "gcd")),
    *(
        row(f"{name}.accumulate", real("a 7", "dfb"), 1)
        for name in "add minimum logaddexp subtract".split()
    ),
    *(
        row(f"{name}.reduceat", real("6 a", "dl"), [0, 4, 1, 1, 3])
        for name in ("add", "maximum", "hypot")
    ),
    row("subtract.outer", number("a", "dfDl"), real("2 b", "dfl")),
]

STATISTICS = [
    row("average", x, 1, returned=True).but(shortest=1),
    row("average", x, 1, weights, True, keepdims=True).but(shortest=1),
    row("cov", number(dtypes="dfDl")).but(shortest=2),
    row(
        "cov",
        real("b a"),
        real("b"),
        False,
        ddof=2,
        fweights=between(1, 4, "b", "l"),
        aweights=weights,
    ).but(shortest=4),
    row("corrcoef", number(dtypes="dfD"), number("b", "dD")).but(shortest=3),
    row("median", real(dtypes="dfl", special=True), 1),
    row("median", wide, (0, 2), keepdims=True).but(shortest=1),
    row("quantile", wide, between(0, 1, "2 1", "d"), 1).but(shortest=1),
    row("percentile", real(dtypes="dfl"), 30, keepdims=True).but(shortest=1),
    row("percentile", real("a", "dl"), np.linspace(0, 100, 11)).but(shortest=1),
    *(
        row("quantile", real(dtypes="dl"), [0, 0.25, 0.5, 0.9, 1], 1, method=method).but(shortest=1)
        for method in """inverted_cdf averaged_inverted_cdf closest_observation median_unbiased
        nearest midpoint""".split()
    ),
    row("quantile", real(dtypes="dl"), [0, 0.4, 1], 1, method="inverted_cdf", weights=weights).but(
        shortest=1
    ),
    row("nanquantile", gaps, [0.2, 1], 1).but(shortest=1),
    row("nanpercentile", gaps, 40, method="lower").but(shortest=1),
]

SORTING = [
    row("sort", number(special=True), 0),
    row("sort", x, None),
    row("argsort", odd, stable=True),
    row("sort_complex", number(dtypes="DFlb")),
    row("lexsort", (few, few, odd)),
    *(
        row(name, real(), 1).but(call=kth_and_sorted, shortest=2)
        for name in ("partition", "argpartition")
    ),
    row("searchsorted", edges, odd),
    row("searchsorted", Data("600", rising, "l"), between(0, 900, "a 2", "l"), "right"),
    row("digitize", odd, edges, True).but(shortest=1),
    row("digitize", real(), [2, 1, -1]),
    row("isin", few, between(0, 5, "c", "ld")),
    row("isin", between(0, 999, "a 2", "l"), between(0, 999, "600", "l"), invert=True),
]

tied, tied_line = between(0, 5, dtypes="lB"), between(0, 9, "c", "lb")
BY_VALUE = [
    *(row(name, odd) for name in ("nonzero", "flatnonzero", "argwhere", "where", "unique")),
    row("compress", mask("b"), x, 1),
    row("extract", mask(), x),
    row("unique", tied, True, True, True),
    row("unique", between(0, 2, "a 2", "l"), True, True, True, 0),
    row("unique_values", tied).but(call=lambda f, x: np.sort(f(x))),
    *(row(f"unique_{name}", tied) for name in ("all", "counts", "inverse")),
    *(row(name, tied, tied_line) for name in ("union1d", "setdiff1d", "setxor1d")),
    row("intersect1d", tied, tied_line, return_indices=True),
    row("bincount", between(0, 9, "a", "lB"), minlength=3),
    row("bincount", between(0, 9, "a", "l"), real("a")).but(shortest=1),
]

SIZED = [
    sized("nonzero", real(dtypes="d")).but(call=lambda f, x, size: tuple(f(x, size=size))),
    sized("unique", real(dtypes="d")),
    sized("setdiff1d", real(dtypes="d"), real("c", "d")),
    sized("extract", between(1, 2), x),
    row("bincount", between(0, 5, "a", "l"), real("a"), length=5).but(
        reference=lambda x, weights, length: np.bincount(x, weights, length), shortest=1
    ),
]

points = real("a", "d")
HISTOGRAMS = [
    row("histogram", real(dtypes="dfl")),
    row("histogram", points, edges, weights=points).but(shortest=2),
    row("histogram", points, 3, (-3, 3), True, between(1, 2, "a", "d")).but(shortest=3),
    row("histogram_bin_edges", points, "sturges").but(abstract=False),
    row("histogram2d", points, points, (2, 3), density=True).but(shortest=2),
    row("histogramdd", real("a 3", "d"), (2, [-1, 0, 2], 3), weights=points),
]

ROWS = [
    *REDUCTIONS,
    *METHODS,
    *STATISTICS,
    *SORTING,
    *(each.but(abstract=False) for each in BY_VALUE),
    *SIZED,
    *HISTOGRAMS,
]
