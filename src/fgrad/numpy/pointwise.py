"""Elementwise functions that are composed from the basic ufuncs, and tests of closeness."""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array
from fgrad.core.types import FLOAT64
from fgrad.numpy import reductions, ufuncs
from fgrad.numpy.arguments import cast, inexact, operand, require, value_for_shape
from fgrad.numpy.composite import Function, Weak, composite
from fgrad.numpy.ufuncs import absolute, composed_ufunc, isfinite, isnan, ufunc
from fgrad.primitives import arithmetic, numerics
from fgrad.primitives.elementwise import (
    bitcast,
    convert,
    make_complex,
    select,
    stop_gradient_p,
    where,
)
from fgrad.transforms.custom import custom_jvp

gcd, lcm, spacing, bitwise_count = map(ufunc, (np.gcd, np.lcm, np.spacing, np.bitwise_count))
ldexp = ufunc(np.ldexp, numerics.ldexp)
deg2rad, radians = (ufunc(f, lambda x: x * (math.pi / 180)) for f in (np.deg2rad, np.radians))
rad2deg, degrees = (ufunc(f, lambda x: x * (180 / math.pi)) for f in (np.rad2deg, np.degrees))
float_power = ufunc(np.float_power, arithmetic.power)
divmod = composed_ufunc(np.divmod, lambda x, y: (x // y, x % y))
heaviside = composed_ufunc(
    np.heaviside, lambda x, half: where(x == 0, half, select(x < 0, 0, arithmetic.sign(x)))
)


def _skipping_nan(extremum: Function) -> Function:
    return lambda x, y: where(y != y, x, where(x != x, y, extremum(x, y)))


fmax = composed_ufunc(np.fmax, _skipping_nan(arithmetic.maximum))
fmin = composed_ufunc(np.fmin, _skipping_nan(arithmetic.minimum))


def _logaddexp2(x: Array, y: Array) -> Any:
    # Scaling only the distances from the larger operand keeps that one exact.
    larger = stop_gradient_p(arithmetic.maximum(x, y))
    shift, scale = select(isfinite(larger), larger, 0), math.log(2)
    return shift + arithmetic.logaddexp((x - shift) * scale, (y - shift) * scale) / scale


def _modf(x: Array) -> tuple[Any, Any]:
    finite = select(ufuncs.isinf(x), 0, x)
    whole = arithmetic.trunc(finite)
    # A zero fraction has the sign of x. Unlike copysign, this keeps the slope there.
    return select(arithmetic.signbit(x), -(whole - finite), finite - whole), arithmetic.trunc(x)


def _frexp(x: Array) -> tuple[Any, Any]:
    """From the bits, and by exact products with powers of two, so that it compiles inline."""
    info, whole = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    bias, size = info.maxexp - 1, abs(stop_gradient_p(x))
    is_subnormal = size < float(info.tiny)
    normal = size * select(is_subnormal, 2.0**info.nmant, x.dtype.type(1))
    exponent = (bitcast(normal, to=whole) >> info.nmant) - (bias - 1)
    exponent = select(is_subnormal, exponent - info.nmant, exponent)
    exponent = select((size > 0) & (size < math.inf), exponent, 0)
    half = exponent >> 1  # One power of two could itself be out of range.
    for part in (half, exponent - half):
        x = x * bitcast((bias - part) << info.nmant, to=x.dtype)
    return x, convert(exponent, np.intc)


logaddexp2 = ufunc(np.logaddexp2, _logaddexp2)
modf, frexp = composed_ufunc(np.modf, _modf), composed_ufunc(np.frexp, _frexp)


def _each_part(function: Function, x: Array) -> Any:
    return make_complex(function(x.real), function(x.imag)) if x.dtype.kind == "c" else function(x)


@composite
def round(a: Array, decimals: int = 0, out: None = None) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)

    def rounded(x: Array) -> Any:
        if decimals < 0:
            return convert(ufuncs.rint(x / scale) * scale, x.dtype)
        return ufuncs.rint(x * scale) / scale if decimals else ufuncs.rint(x)

    return _each_part(rounded, a)


around = round


@composite
def fix(x: Array, out: None = None) -> Any:
    return ufuncs.trunc(x)


@composite
def _angle(imaginary: Weak, real: Array, deg: bool) -> Any:
    turned = ufuncs.arctan2(imaginary, real)
    return turned * (180 / math.pi) if deg else turned


def angle(z: Any, deg: bool = False) -> Any:
    # The parts are taken first: only an operation on real arrays runs as one native kernel.
    z = operand(z)
    return _angle(z.imag, z.real, deg) if z.dtype.kind == "c" else _angle(0, z, deg)


@custom_jvp
def _sine_ratio(t: Array) -> Any:
    """sin(t) / t. The quotient rule would cancel to noise near zero."""
    return select(t == 0, 1, arithmetic.sin(t) / select(t == 0, 1, t))


def _sine_ratio_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    (t,), near = primals, absolute(primals[0]) < 1
    small, large, ratio = select(near, t, 0), select(near, 1, t), _sine_ratio(t)
    series, square = 0.0, small * small
    for k in range(10, 0, -1):
        series = series * square + (-1) ** k * 2 * k / math.factorial(2 * k + 1)
    slope = select(near, series * small, (arithmetic.cos(large) - ratio) / large)
    return ratio, tangents[0] * slope


_sine_ratio.defjvp(_sine_ratio_jvp)


@composite
def sinc(x: Array) -> Any:
    return _sine_ratio(math.pi * x)


@composite
def i0(x: Array) -> Any:
    require(x.dtype.kind != "c", "i0 takes real numbers.", TypeError)
    return numerics.bessel_i(inexact(x), order=0)


@composite
def kaiser(M: int, beta: Array) -> Any:
    if M < 2:
        return as_array(np.ones(max(M, 0)))
    beta, centre = convert(beta, FLOAT64), (M - 1) / 2
    return i0(beta * np.sqrt(1 - ((np.arange(M) - centre) / centre) ** 2)) / i0(beta)


@composite
def nan_to_num(
    x: Array,
    copy: bool = True,
    nan: Weak | None = None,
    posinf: Weak | None = None,
    neginf: Weak | None = None,
) -> Any:
    """Like NumPy's. `nan` is 0 by default."""
    require(copy, "fgrad's arrays cannot be changed: use nan_to_num's result.", TypeError)
    if not x.type.inexact:
        return x

    def finite(part: Array) -> Any:
        largest = float(np.finfo(part.dtype).max)
        cases = (
            (part != part, nan, 0),
            (part == math.inf, posinf, largest),
            (part == -math.inf, neginf, -largest),
        )
        for found, given, default in cases:
            part = where(found, default if given is None else cast(given, part.dtype), part)
        return part

    return _each_part(finite, x)


def _is_infinity(x: Array, infinity: float) -> Any:
    require(x.dtype.kind != "c", "a complex infinity has no sign.", TypeError)
    return x == infinity


@composite
def isposinf(x: Array, out: None = None) -> Any:
    return _is_infinity(x, math.inf)


@composite
def isneginf(x: Array, out: None = None) -> Any:
    return _is_infinity(x, -math.inf)


@composite
def iscomplex(x: Array) -> Any:
    return x.imag != 0


@composite
def isreal(x: Array) -> Any:
    return x.imag == 0


def real_if_close(a: Any, tol: float = 100) -> Any:
    a = operand(a)
    if a.dtype.kind != "c":
        return a
    advice = "The dtype of its result depends on the values. Write x.real instead."
    is_real = np.isrealobj(np.real_if_close(value_for_shape(a, "real_if_close", advice), tol))
    return a.real if is_real else a


@composite
def _isclose(a: Weak, b: Weak, rtol: Weak, atol: Weak, equal_nan: bool) -> Any:
    b = b * 1.0 if not b.type.inexact else b
    close = (abs(a - b) <= atol + rtol * abs(b)) & isfinite(b) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    with np.errstate(invalid="ignore"):  # Equal infinities are close, though they differ by NaN.
        return _isclose(a, b, rtol, atol, equal_nan)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))


@composite
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    if a1.shape != a2.shape:
        return np.False_
    return reductions.all((a1 == a2) | (isnan(a1) & isnan(a2)) if equal_nan else a1 == a2)


@composite
def array_equiv(a1: Array, a2: Array) -> Any:
    fits = all(1 in (m, n) or m == n for m, n in zip(a1.shape[::-1], a2.shape[::-1]))
    return reductions.all(a1 == a2) if fits else np.False_
