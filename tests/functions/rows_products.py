"""Rows for products, calculus on samples, and polynomials."""

import numpy as np

from functions.table import READS_LITTLE, Data, area, between, number, real, rising

row = area("fgrad.numpy", "numpy")


def numbers(shape):
    return number(shape, "dfDFlb")


x, line, other = numbers("a b"), numbers("a"), numbers("b")
coordinates = Data("b", rising, "dl")
monic = between(1, 2, "4", "dD")


def plane_cross(a, b):
    """Newer versions of NumPy refuse vectors of two elements."""
    whole = np.cross(*(np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 3 - x.shape[-1])]) for x in (a, b)))
    return whole if b.shape[-1] == 3 else whole[..., 2]


def interpolated(x, xp, *rest, **options):
    """Newer versions of NumPy do not look at the knots if there are no points."""
    np.interp(0, xp, xp)
    return np.interp(x, xp, *rest, **options)


PRODUCTS = [
    row("matmul", numbers("2 1 a b"), numbers("3 b c")),
    row("matmul", number("a b"), number("b")),
    row("dot", x, numbers("2 b c")),
    row("dot", number(""), number()),
    row("inner", x, numbers("c b")),
    *(row(name, line, other) for name in ("outer", "kron")),
    row("kron", x, numbers("2")),
    row("vdot", x, x),
    row("vecdot", x, numbers("a 1"), axis=0),
    row("matvec", numbers("c a b"), other),
    row("vecmat", numbers("c a"), x),
    row("tensordot", numbers("a b c"), numbers("c a"), ([0, 2], [1, 0])),
    row("cross", numbers("3 a"), numbers("3"), axisa=0, axisc=0),
    *(row("cross", numbers("a 2"), numbers(length)).but(reference=plane_cross) for length in "23"),
    row("einsum", "ij,jk", x, numbers("b c")),
    row("einsum", "...ii->...i", numbers("a b b")).but(slow_gradient=READS_LITTLE),
    row("einsum", "ij,jk,kl,l->i", x, numbers("b c"), numbers("c a"), line, optimize=True),
    row("einsum", "ij,j,i", x, other, line, optimize=["einsum_path", (0, 2), (0, 1)]),
    row("einsum", x, [0, ...], line, [0], [..., 0]),
    row("einsum_path", "ij,jk,k", x, numbers("b c"), numbers("c")).but(
        call=lambda f, *args: f(*args)[0][1:], shortest=1, large=0
    ),
]

CALCULUS = [
    row("diff", number(), 2, 0),
    row("diff", x, prepend=0, append=numbers("a 2")),
    row("ediff1d", x, [1, 2], real("", "lb")),
    row("gradient", number(dtypes="dfDl")),
    row("gradient", x, between(1, 2, "", "d"), coordinates, edge_order=2).but(shortest=2),
    row("trapezoid", x, dx=0.5, axis=0),
    row("trapezoid", x, coordinates),
    row("unwrap", between(-9, 9, dtypes="dfl")),
    row("unwrap", between(-9, 9, dtypes="dl"), axis=0, period=4),
    row("interp", real("a c", special=True), coordinates, number("b", "dDl", special=True)),
    row("interp", real("a"), coordinates, real("b"), real("", "d"), 5).but(reference=interpolated),
    row("interp", real("a"), Data("b", rising, "d"), real("b"), period=2.3).but(
        reference=interpolated
    ),
    *(
        row(name, line, other, mode).but(large=5000)
        for name in ("convolve", "correlate")
        for mode in ("full", "same", "valid")
    ),
    row("convolve", number("a"), number("3")),
]

POLYNOMIALS = [
    row("polyval", numbers("4"), x),
    row("polyval", real("40", "d"), between(-1, 1, "a")),
    *(row(name, line, other) for name in ("polyadd", "polysub")),
    row("polymul", monic, between(1, 2, "a")).but(shortest=1),
    row("polydiv", between(1, 2, "6", "dD"), monic),
    row("polyder", line, 2),
    row("polyint", line, 2, real("2", "d")),
    row("poly", number("4", "dfDl")),
    row("poly", real("3 3", "d")),
    row("roots", monic).but(call=lambda f, p: np.sort(f(p) * (1 + 0.5j)), abstract=False),
    row("polyfit", Data("a", rising, "d"), real("a 2", "d"), 2).but(shortest=4, tolerance=10),
    row(
        "polyfit", Data("a", rising, "d"), real("a", "d"), 1, w=between(1, 2, "a", "d"), cov=True
    ).but(shortest=4),
]

ROWS = PRODUCTS + CALCULUS + POLYNOMIALS
