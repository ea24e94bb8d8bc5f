"""Rows for making, reshaping, joining, padding and indexing arrays."""

import io
import tempfile

import numpy as np

from functions.table import READS_LITTLE, area, between, mask, number, real

row = area("fgrad.numpy", "numpy")

x, line, cube = number(), number("a"), number("a b c")
scalar = real("", "dfl")


def indices(shape, low=-2, high=2):
    return between(low, high, shape, "lib")


def not_in_place(name, *args, **kwargs):
    """NumPy writes into its first argument, and fgrad returns the result."""

    def reference(target, *args, inplace, **kwargs):
        target = np.array(target)
        getattr(np, name)(target, *args, **kwargs)
        return target

    return row(name, *args, **kwargs, inplace=False).but(reference=reference, shortest=2)


def from_file(function):
    with tempfile.TemporaryFile() as file:
        np.arange(4.0).tofile(file)
        file.seek(0)
        return function(file)


CREATION = [
    *(row(name, x) for name in ("asarray", "copy", "zeros_like", "ones_like")),
    row("from_dlpack", number(fixed=True)).but(
        call=lambda f, x: f(np.array(x, x.dtype.char)),
        slow_value="NumPy shares the memory. An array that never changes needs its own copy.",
    ),
    row("asarray", [[scalar, 1], [2.5, scalar]]),
    row("array", real(), np.complex128, ndmin=3),
    row("ascontiguousarray", number("")),
    row("asarray_chkfinite", real(special=True)),
    row("astype", real(), np.complex128).but(shortest=1),
    row("full", (2, 3), real("3")),
    row("full_like", x, 3, shape=(2, 1)),
    *(row(name, (2, 0, 3), np.int8) for name in ("zeros", "ones")),
    row("arange", 1, 2, 0.25),
    row("eye", 3, 4, -1, np.float32),
    row("identity", 3),
    row("tri", 3, 4, 1),
    row("indices", (2, 3), sparse=True),
    row("diag_indices", 3),
    row("mask_indices", 3, np.triu),
    *(row(name, 4, 1, 3) for name in ("tril_indices", "triu_indices")),
    *(row(f"{name}_indices_from", real("a a")) for name in ("diag", "tril", "triu")),
    *(row(name, 6) for name in ("bartlett", "blackman", "hamming", "hanning")),
    row("kaiser", 6, between(1, 9, "", "d")),
    row("fromfunction", lambda i, j: i * j, (2, 3)),
    row("fromiter", range(4), float),
    row("frombuffer", b"abcd", np.uint8),
    row("fromstring", "1 2", sep=" "),
    row("fromfile").but(call=from_file),
    *(
        row(name).but(call=lambda f: f(io.StringIO("1 2\n3 4")))
        for name in ("loadtxt", "genfromtxt")
    ),
    row("linspace", number("a", "dfDl"), real("", "dfl"), 5, retstep=True, axis=-1),
    *(row("linspace", scalar, 3, count, count == 1) for count in (0, 1, 4)),
    row("logspace", real("a", "dl"), 2, 4, base=between(2, 3, "a", "d")).but(shortest=1),
    row("geomspace", between(-3, -1, "a", "dl"), between(-90, -9, "", "dl"), 4),
    row("meshgrid", line, number("b"), number("2")),
    row("meshgrid", line, number("b"), sparse=True, indexing="ij"),
    row("vander", number("a", "dfDlb"), 5),
    row("vander", real("3", "dl"), increasing=True),
]

QUESTIONS = [
    *(row(name, x).but(large=0) for name in ("shape", "ndim", "size", "iscomplexobj", "isrealobj")),
    row("size", x, 1).but(large=0),
    row("isscalar", line).but(large=0),
    row("can_cast", x, np.float32).but(large=0),
    *(
        row(name, number(dtypes="dfDl"), real("", "fb")).but(
            call=lambda f, *xs: np.zeros((), f(*xs)), large=0
        )
        for name in ("result_type", "common_type")
    ),
]

RESHAPING = [
    row("reshape", number("a 6"), (3, -1, 2)).but(shortest=1),
    row("reshape", number("a 6"), (-1, 2), order="F"),
    row("ravel", cube, "F"),
    row("transpose", cube, (1, -1, 0)),
    row("swapaxes", cube, 0, -1),
    row("matrix_transpose", cube),
    row("moveaxis", cube, [0, 1], [-1, 0]),
    row("rollaxis", cube, 0, -1),
    row("expand_dims", x, (0, -2)),
    row("squeeze", number("1 a 1")),
    row("squeeze", x, 1).but(call=lambda f, x, axis: f(x[:, :1], axis)),
    *(row(f"atleast_{rank}d", number(""), line, x) for rank in (1, 2, 3)),
    row("broadcast_to", number("3 1"), (2, 3, 4)),
    row("broadcast_arrays", number("a 1"), number("b")),
    *(row(name, x) for name in ("flip", "fliplr", "flipud", "tril", "diag")),
    row("unstack", number("a 3"), axis=1),
    *(row("rot90", cube, turns, (2, 0)) for turns in (1, -1)),
    row("roll", x, 5),
    row("roll", x, (1, -2), (0, 1)),
    row("roll", x, indices("", -9, 9), 1),
    row("triu", cube, 1),
    row("diagonal", cube, -1, 2, 0).but(slow_gradient=READS_LITTLE),
    row("diagonal", number("50 a 41"), 2, 2, 0).but(shortest=2, slow_gradient=READS_LITTLE),
    *(row(name, line, -1) for name in ("diag", "diagflat")),
]

JOINING = [
    row("concatenate", [x, number("c b")]),
    row("concatenate", [real(), real("c")], axis=None, dtype=float),
    row("stack", [x, x], -1),
    *(row(name, [x, x]) for name in ("hstack", "dstack")),
    row("vstack", [x, number("b")]),
    row("column_stack", [x, line]),
    row("append", x, line),
    row("block", [[x, number("a c")], [number("b"), number("c")]]),
    row("array_split", x, 2),
    row("split", x, [1, -1, 9], 1),
    *(row(name, number("4 2 6"), 2) for name in ("hsplit", "vsplit", "dsplit")),
    row("tile", x, (2, 1, 3)),
    row("resize", x, (4, 5)).but(large=0),
    row("repeat", x, 2, 1),
    row("repeat", number("3 a"), [2, 0, 1], 0),
    row("repeat", line, between(0, 3, "a", "l")).but(abstract=False),
    *(row("delete", x, places, 1).but(shortest=2) for places in (-1, [0, 0, 1], slice(0, 9, 2))),
    row("delete", line, indices("")).but(shortest=2),
    row("insert", x, 1, real("a", "l"), 1).but(shortest=1),
    row("insert", line, [2, -1, 0], real("3", "l")).but(shortest=2),
    row("insert", line, slice(0, 3, 2), 7).but(shortest=2),
    row("trim_zeros", real("a", special=True)).but(call=lambda f, x: f(x[...]), abstract=False),
    row("apply_along_axis", lambda v: v[:, None] * v[:2], 0, real()).but(large=0),
    row("apply_over_axes", np.sum, cube, (0, 2)),
    row("vectorize", real("a 1 c", "d"), real("b c", "d")).but(
        call=lambda f, *xs: f(lambda u, v: u @ v, signature="(n),(n)->()")(*xs), shortest=1, large=0
    ),
]

PADDING = [
    row("pad", x, ((1, 2), (0, 3))),
    row("pad", real(dtypes="dfl"), 2, constant_values=real("2 2", "dl")),
    *(row("pad", x, (7, 2), mode) for mode in ("edge", "wrap", "reflect", "symmetric")),
    *(
        row("pad", real(dtypes="dl"), (2, 9), mode, reflect_type="odd")
        for mode in ("reflect", "symmetric")
    ),
    *(
        row("pad", real(dtypes="dfl"), 1, mode, stat_length=2)
        for mode in ("maximum", "mean", "median")
    ),
    row("pad", real(dtypes="df"), (2, 3), "linear_ramp", end_values=(1, scalar)),
]

SELECTING = [
    row("take", x, indices("c 2")).but(shortest=1, slow_gradient=READS_LITTLE),
    *(
        row("take", x, indices("3", -9, 9), 1, mode=mode).but(
            shortest=1, slow_gradient=READS_LITTLE
        )
        for mode in ("wrap", "clip")
    ),
    row("take_along_axis", x, indices("a c"), 1).but(shortest=1),
    not_in_place("put", real(dtypes="df"), [3, 0, -2], real("2", "dl")),
    not_in_place("put_along_axis", real(dtypes="df"), indices("a 1"), scalar, 1),
    not_in_place("putmask", real(dtypes="d"), mask(), real("3", "d")),
    not_in_place("place", real(dtypes="d"), mask(), real("2", "d")),
    not_in_place("fill_diagonal", real("a 2", "d"), real("2", "d"), wrap=True),
    row("choose", indices("a b", 0, 3), [x, number("b"), 2]),
    row("choose", indices("a b", 0, 9), number("9 b")),
    row("choose", indices("a b", -4, 4), [x, x], mode="wrap"),
    row("select", [mask(), mask("b")], [x, 2], real("")),
    row("piecewise", real(dtypes="df"), [mask(), mask()], [np.sin, 2, np.exp]),
    row(
        "ravel_multi_index",
        [indices("a", 0, 3), indices("a", -9, 9)],
        (3, 4),
        ("raise", "wrap"),
        "F",
    ),
    row("unravel_index", between(0, 24, dtypes="li"), (2, 3, 4)).but(shortest=1),
    row("ix_", indices("a"), indices("b")),
    row("packbits", mask("a 11"), -1),
    row("unpackbits", between(0, 256, dtypes="B"), 0, -3, "little").but(shortest=1),
]

ROWS = CREATION + QUESTIONS + RESHAPING + JOINING + PADDING + SELECTING
