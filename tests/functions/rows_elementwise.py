"""Rows for the elementwise functions of fgrad.numpy, and for the methods of ufuncs."""

import numpy as np

from functions.table import INEXACT, INTEGERS, area, between, mask, number, real

row = area("fgrad.numpy", "numpy")

anything, any_real = number(special=True), real(special=True)
positive = between(0.3, 3, dtypes=INEXACT + "el", special=True)
unit = between(-0.9, 0.9, dtypes=INEXACT + "e", special=True)
whole = real(dtypes=INTEGERS + "?")
nonzero = between(1, 5, "b", "dflbB")

ROWS = [
    *(
        row(name, anything)
        for name in """negative positive absolute sign conjugate real imag square exp exp2 expm1 sin
        cos tan sinh cosh tanh arctan arcsinh rint isnan isinf isfinite logical_not iscomplex isreal
        angle nan_to_num round""".split()
    ),
    *(
        row(name, any_real)
        for name in """fabs cbrt floor ceil trunc fix signbit deg2rad rad2deg radians degrees modf
        frexp isposinf isneginf""".split()
    ),
    row("spacing", any_real).but(derivatives=0),
    *(row(name, positive) for name in "sqrt log log2 log10 log1p reciprocal".split()),
    *(row(name, unit) for name in ("arcsin", "arccos", "arctanh")),
    row("arccosh", between(1.2, 4, dtypes=INEXACT, special=True)),
    row("sinc", number(dtypes="dfDl")),
    row("i0", real(dtypes="dfl")),
    *(
        row(name, anything, number("b", special=True))
        for name in """add subtract multiply equal not_equal logical_and logical_or logical_xor
        isclose""".split()
    ),
    *(
        row(name, any_real, real("b", special=True))
        for name in """less less_equal greater greater_equal maximum minimum fmax fmin copysign
        hypot arctan2 logaddexp logaddexp2 heaviside""".split()
    ),
    row("nextafter", real(), real("b")),
    row("divide", anything, positive),
    *(row(name, real(), nonzero) for name in ("floor_divide", "remainder", "fmod", "divmod")),
    *(row(name, positive, between(0, 3, "b", "dfl")) for name in ("power", "float_power")),
    *(row("power", between(1, 4, dtypes="dfDlb"), y) for y in (2, 3, 0.5, -1, 0, 1.5)),
    *(
        row(name, whole, real("b", INTEGERS))
        for name in "bitwise_and bitwise_or bitwise_xor gcd lcm".split()
    ),
    *(row(name, whole, between(0, 6, "b", "lbB")) for name in ("left_shift", "right_shift")),
    *(row(name, whole) for name in ("invert", "bitwise_count")),
    row("ldexp", any_real, real("b", "lib")),
    row("add", number(""), 2.5),
    row("add", real(), real(), dtype=np.float32).but(derivatives=0),
    row("round", real(dtypes="dflb"), -1),
    row("round", number(dtypes="dfDl"), 2),
    row("angle", number(dtypes="DF"), deg=True),
    row("nan_to_num", any_real, nan=1.0, posinf=2.0, neginf=-3.0),
    row("real_if_close", number(dtypes="Dd")).but(abstract=False),
    row("isclose", any_real, any_real, 0.5, 0.1, True),
    row("allclose", any_real, any_real, atol=3),
    row("array_equal", any_real, real("a c", special=True), equal_nan=True),
    row("array_equiv", mask(), mask("c")),
    row("where", real(), anything, number("b")),
    row("where", mask(), 1, real()),
    row("clip", any_real, -0.5, between(0, 2, "b")),
    row("clip", real(dtypes="dlbB"), max=300),
]
