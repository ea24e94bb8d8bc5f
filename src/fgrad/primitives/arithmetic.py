"""Elementwise arithmetic, comparisons, bit operations and elementary functions.

A slope is written in terms of `out` where it can be, so the backward pass need not keep `x`.
"""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.primitive import Linear, Rule
from fgrad.primitives.elementwise import (
    conjugate,
    convert,
    elementwise,
    real,
    select,
    unchanged,
)


def not_linear(name: str) -> NotDifferentiableError:
    return located(
        NotDifferentiableError,
        f"a derivative rule applies {name} to a tangent, so it is not linear in that tangent.",
        "A custom rule may only add tangents, move them, and scale them by other values.",
        "A custom_vjp backward rule may do anything, but then it serves reverse mode alone.",
    )


def _multiply_transpose(cotangent: Array, x: Any, y: Any) -> list[Any]:
    if isinstance(x, Linear) and isinstance(y, Linear):
        raise not_linear("multiply")
    return (
        [multiply(cotangent, y), None] if isinstance(x, Linear) else [None, multiply(x, cotangent)]
    )


def _divide_transpose(cotangent: Array, x: Any, y: Any) -> list[Any]:
    if isinstance(y, Linear):
        raise not_linear("divide")
    return [divide(cotangent, y), None]


negative: Any = elementwise(
    "negative", np.negative, lambda dx, out, x: -dx, transpose=lambda cotangent, x: [-cotangent]
)
subtract = elementwise(
    "subtract",
    np.subtract,
    unchanged,
    lambda dy, out, x, y: -dy,
    transpose=lambda cotangent, x, y: [cotangent, -cotangent],
)
multiply: Any = elementwise(
    "multiply",
    np.multiply,
    lambda dx, out, x, y: dx * y,
    lambda dy, out, x, y: x * dy,
    transpose=_multiply_transpose,
)
divide: Any = elementwise(
    "divide",
    np.divide,
    lambda dx, out, x, y: dx / y,
    # Not x / y**2: the square can overflow where the slope does not.
    lambda dy, out, x, y: dy * -(out / y),
    transpose=_divide_transpose,
)


def _repeated_product(x: Any, exponent: int) -> Any:
    square = np.multiply(x, x)
    return square if exponent == 2 else np.multiply(square, x if exponent == 3 else square)


# Squares, cubes and fourth powers. Multiplying is many times faster than pow, and within 2 ULP.
small_power: Any = elementwise(
    "small_power",
    _repeated_product,
    lambda dx, out, x, exponent: (
        dx * (exponent * (x if exponent == 2 else small_power(x, exponent=exponent - 1)))
    ),
    fresh=True,
)


def _power_base_slope(dx: Array, out: Array, x: Array, y: Array) -> Any:
    # x**0 is flat even at zero, where x**-1 is not finite.
    return dx * (y * power(select((x == 0) & (y == 0), 1, x), y - 1))


def _power_exponent_slope(dy: Array, out: Array, x: Array, y: Array) -> Any:
    # 0**y is flat in y, although log(0) is not finite.
    return dy * (out * log(select(x == 0, 1, x)))


power: Any = elementwise("power", np.power, _power_base_slope, _power_exponent_slope)
floor_divide = elementwise("floor_divide", np.floor_divide)
remainder = elementwise(
    "remainder", np.remainder, unchanged, lambda dy, out, x, y: dy * -floor_divide(x, y)
)
fmod = elementwise("fmod", np.fmod, unchanged, lambda dy, out, x, y: dy * rint((out - x) / y))

floor = elementwise("floor", np.floor)
ceil = elementwise("ceil", np.ceil)
trunc = elementwise("trunc", np.trunc)
rint: Any = elementwise("rint", np.rint)
signbit = elementwise("signbit", np.signbit)
nextafter = elementwise("nextafter", np.nextafter, unchanged)


def _sign_jvp(tangents: Any, out: Array, z: Array) -> Any:
    if z.dtype.kind != "c":
        return None
    dz: Array = tangents[0]
    return (dz - out * real(conjugate(out) * dz)) / select(z == 0, math.inf, absolute(z))


sign = elementwise("sign", np.sign, jvp=_sign_jvp)
absolute: Any = elementwise(
    "absolute", np.absolute, lambda dx, out, x: convert(dx * conjugate(sign(x)), out.dtype)
)
copysign: Any = elementwise(
    "copysign", np.copysign, lambda dx, out, x, y: dx * (sign(x) * copysign(1, y))
)


def _extremum_slope(position: int) -> Rule:
    """The operand that won takes the whole slope, and a tie shares it evenly."""

    def slope(tangent: Array, out: Array, *operands: Array) -> Any:
        own, other = operands[position], operands[1 - position]
        won = (own == out) | (own != own)
        return select(won, tangent * select(own == other, out.dtype.type(0.5), 1), 0)

    return slope


maximum = elementwise("maximum", np.maximum, _extremum_slope(0), _extremum_slope(1))
minimum = elementwise("minimum", np.minimum, _extremum_slope(0), _extremum_slope(1))

equal = elementwise("equal", np.equal)
not_equal = elementwise("not_equal", np.not_equal)
less = elementwise("less", np.less)
less_equal = elementwise("less_equal", np.less_equal)
greater = elementwise("greater", np.greater)
greater_equal = elementwise("greater_equal", np.greater_equal)

bitwise_and = elementwise("bitwise_and", np.bitwise_and)
bitwise_or = elementwise("bitwise_or", np.bitwise_or)
bitwise_xor = elementwise("bitwise_xor", np.bitwise_xor)
invert = elementwise("invert", np.invert)
left_shift = elementwise("left_shift", np.left_shift)
right_shift = elementwise("right_shift", np.right_shift)

sqrt = elementwise("sqrt", np.sqrt, lambda dx, out, x: dx * (0.5 / out))
cbrt = elementwise("cbrt", np.cbrt, lambda dx, out, x: dx / (3 * out * out))
exp: Any = elementwise("exp", np.exp, lambda dx, out, x: dx * out)
exp2 = elementwise("exp2", np.exp2, lambda dx, out, x: dx * (out * math.log(2)))
# Not out + 1, which cancels to zero for very negative x.
expm1 = elementwise("expm1", np.expm1, lambda dx, out, x: dx * exp(x))
log: Any = elementwise("log", np.log, lambda dx, out, x: dx / x)
log2 = elementwise("log2", np.log2, lambda dx, out, x: dx / (x * math.log(2)))
log10 = elementwise("log10", np.log10, lambda dx, out, x: dx / x * (1 / math.log(10)))
log1p = elementwise("log1p", np.log1p, lambda dx, out, x: dx / (1 + x))

sin: Any = elementwise("sin", np.sin, lambda dx, out, x: dx * cos(x))
cos: Any = elementwise("cos", np.cos, lambda dx, out, x: dx * -sin(x))
tan = elementwise("tan", np.tan, lambda dx, out, x: dx * (1 + out * out))
sinh: Any = elementwise("sinh", np.sinh, lambda dx, out, x: dx * cosh(x))
cosh: Any = elementwise("cosh", np.cosh, lambda dx, out, x: dx * sinh(x))
tanh = elementwise("tanh", np.tanh, lambda dx, out, x: dx * (1 - out * out))


def _root_of_one_plus_square(x: Array) -> Any:
    return sqrt(1 + x * x) if x.dtype.kind == "c" else hypot(1, x)


arcsin = elementwise("arcsin", np.arcsin, lambda dx, out, x: dx / sqrt((1 - x) * (1 + x)))
arccos = elementwise("arccos", np.arccos, lambda dx, out, x: dx / -sqrt((1 - x) * (1 + x)))
arctan = elementwise("arctan", np.arctan, lambda dx, out, x: dx / (1 + x * x))
arcsinh = elementwise("arcsinh", np.arcsinh, lambda dx, out, x: dx / _root_of_one_plus_square(x))
arccosh = elementwise("arccosh", np.arccosh, lambda dx, out, x: dx / (sqrt(x - 1) * sqrt(x + 1)))
arctanh = elementwise("arctanh", np.arctanh, lambda dx, out, x: dx / ((1 - x) * (1 + x)))


def _over(x: Array, length: Array) -> Any:
    """x / length, taken as zero at the origin."""
    return x / select(length == 0, math.inf, length)


def _length_slope(dsquare: Array, out: Array, _: Array) -> Any:
    zero, one = out == 0, out.dtype.type(1)
    return dsquare * (0.5 / ((out + select(zero, one, 0)) * select(zero, math.inf, one)))


# The same square root, of a sum of squares. At zero its slope is 0, which is right for its square.
# Its curvature there is NaN, because 0 would give that square a Hessian of 0.
length_root = elementwise("sqrt", np.sqrt, _length_slope)
hypot: Any = elementwise(
    "hypot",
    np.hypot,
    lambda dx, out, x, y: dx * _over(x, out),
    lambda dy, out, x, y: dy * _over(y, out),
)
arctan2 = elementwise(
    "arctan2",
    np.arctan2,
    lambda dy, out, y, x: dy * _over(_over(x, hypot(x, y)), hypot(x, y)),
    lambda dx, out, y, x: dx * _over(_over(-y, hypot(x, y)), hypot(x, y)),
)


def _logistic(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return (np.where(x < 0, small, 1) / (1 + small))[()]


# The second factor is not 1 - out, which cancels to zero for large x.
logistic: Any = elementwise(
    "logistic", _logistic, lambda dx, out, x: dx * (out * logistic(-x)), fresh=True
)


def _log_sum_slope(position: int) -> Rule:
    def slope(tangent: Array, out: Array, *operands: Array) -> Any:
        own, other = operands[position], operands[1 - position]
        # Equal infinities share the slope; their difference would be NaN.
        same_infinity = (own == other) & (absolute(own) == math.inf)
        return tangent * logistic(select(same_infinity, 0, own) - select(same_infinity, 0, other))

    return slope


logaddexp = elementwise("logaddexp", np.logaddexp, _log_sum_slope(0), _log_sum_slope(1))
