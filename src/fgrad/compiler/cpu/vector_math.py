"""Elementary functions as inline vector code, within 4 ULP for float32 and float64.

Each reduces its argument to a small interval and evaluates a polynomial there. The polynomials
are derived here from Taylor series, not tabulated. Some functions leave rare arguments, such as
huge angles, to NumPy.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial

import numpy as np

from fgrad.compiler.cpu.builder import Value
from fgrad.core.types import FLOAT32, FLOAT64, DType

LN2 = Fraction("0.6931471805599453094172321214581765680755")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487")
# Beyond this, reducing an angle needs more bits of pi than are used here.
_LARGEST_ANGLE = 1e5

# name: (the series' term k, the interval, the degree for float32, the degree for float64)
_SERIES: dict[str, tuple[Callable[[int], float], tuple[float, float], int, int]] = {
    "exp": (lambda k: 1 / math.factorial(k + 2), (-0.347, 0.347), 4, 9),  # (exp(r) - 1 - r) / r^2
    "log": (lambda k: 2 / (2 * k + 3), (0, 0.0295), 2, 6),  # (2 atanh(s) - 2s) / s^3, in s^2
    # (sin(r) - r) / r^3
    "sin": (lambda k: -((-1) ** k) / math.factorial(2 * k + 3), (0, 0.62), 2, 5),
    # (cos(r) - 1) / r^2
    "cos": (lambda k: -((-1) ** k) / math.factorial(2 * k + 2), (0, 0.62), 3, 6),
    "arctan": (lambda k: -((-1) ** k) / (2 * k + 3), (0, 0.172), 4, 10),  # (arctan(r) - r) / r^3
    "erf": (  # erf(x) / x - 1
        lambda k: (-1) ** k * 2 / math.sqrt(math.pi) / math.factorial(k) / (2 * k + 1) - (k == 0),
        (0, 1),
        6,
        12,
    ),
}


def _interpolate(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> list[float]:
    """The polynomial through a function's values at Chebyshev's points, lowest power first."""
    angles = (np.arange(degree + 1) + 0.5) * math.pi / (degree + 1)
    points = (low + high) / 2 + (high - low) / 2 * np.cos(angles)
    return list(np.linalg.solve(np.vander(points, increasing=True), [function(x) for x in points]))


@cache
def _coefficients(name: str, dtype: DType) -> list[float]:
    """A series cut short, with the part that was cut approximated by the powers that are kept."""
    if name == "erfc":
        # erfc(x) exp(x^2) for x from 1 to 6, as a function of t = 3.2 / (1 + x/3) - 1.75
        scaled = lambda t: math.erfc(x := 3 * (3.2 / (t + 1.75) - 1)) * math.exp(x * x)
        return _interpolate(scaled, -0.69, 0.66, 6 if dtype == FLOAT32 else 15)
    term, (low, high), single, double = _SERIES[name]
    degree = single if dtype == FLOAT32 else double
    tail = _interpolate(
        lambda x: sum(term(k) * x**k for k in range(degree + 1, 30)), low, high, degree
    )
    return [term(k) + tail[k] for k in range(degree + 1)]


def _pieces(value: Fraction, *bits: int) -> list[float]:
    """A constant as a sum of floats with few bits, whose small multiples are exact, and a rest."""
    pieces = []
    for count in bits:
        scale = Fraction(2) ** (count - math.frexp(value)[1])
        pieces.append(round(value * scale) / scale)
        value -= pieces[-1]
    return [float(piece) for piece in (*pieces, value)]


def _fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.function.intrinsic("fmuladd", a, b, c)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = _fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = _fma(total, x, coefficient)
    return total


def _polynomial(name: str, x: Value) -> Value:
    coefficients = _coefficients(name, x.dtype)
    if len(coefficients) < 7:
        return _horner(x, coefficients)
    square = x * x  # Two chains of half the length keep more of the processor busy.
    return _fma(_horner(square, coefficients[1::2]), x, _horner(square, coefficients[::2]))


class _Format:
    def __init__(self, x: Value) -> None:
        self.dtype, self.unsigned, self.info = (
            x.dtype,
            np.dtype(f"u{x.dtype.itemsize}"),
            np.finfo(x.dtype),
        )
        self.mantissa, self.bias = int(self.info.nmant), int(self.info.maxexp) - 1
        # Adding this rounds to an integer, and leaves that integer in the low bits.
        self.rounder = 1.5 * 2.0**self.mantissa
        self.ln2 = _pieces(LN2, self.mantissa // 2 + 1)

    def bits(self, value: float) -> int:
        return int(self.dtype.type(value).view(self.unsigned))

    def power_of_two(self, biased: Value) -> Value:
        return (biased << self.mantissa).view(self.dtype)


def _at_most(x: Value, limit: float) -> Value:
    return x.function.select(x > limit, limit, x)  # NaN passes through.


def _at_least(x: Value, limit: float) -> Value:
    return x.function.select(x < limit, limit, x)


def _reduced(x: Value, format: _Format) -> tuple[Value, Value]:
    """`q`, and bits that end in `k`, with exp(x) = (1 + q) 2^k."""
    rounded = _fma(x, 1 / math.log(2), format.rounder)
    k = rounded - format.rounder
    r = _fma(k, -format.ln2[1], _fma(k, -format.ln2[0], x))
    return _fma(r * r, _polynomial("exp", r), r), rounded.view(format.unsigned)


def exp(x: Value) -> Value:
    format = _Format(x)
    limit = (format.bias + format.mantissa + 3) * math.log(2)
    # A result of zero is chosen, not reached by underflow, which processors are slow at.
    select, is_zero = x.function.select, x < -limit
    q, k = _reduced(select(is_zero, 0, _at_most(x, limit)), format)
    # Scaling in two steps reaches both the subnormal numbers and infinity.
    twice_biased = k - (format.bits(format.rounder) - 2 * format.bias)
    half = twice_biased >> 1
    scale = format.power_of_two(half)
    return select(is_zero, 0, _fma(q, scale, scale) * format.power_of_two(twice_biased - half))


def _moderate_expm1(x: Value) -> Value:
    format = _Format(x)
    q, k = _reduced(x, format)
    scale = format.power_of_two(k + format.bias)
    return _fma(q, scale, scale - 1)


def expm1(x: Value) -> Value:
    near = _moderate_expm1(_at_least(_at_most(x, 40), -40))
    return x.function.select(x == 0, x, x.function.select(x > 40, exp(x), near))


def tanh(x: Value) -> Value:
    size = _at_most(abs(x), 20)
    grown = _moderate_expm1(size + size)
    return x.function.intrinsic("copysign", grown / (grown + 2), x)


def logistic(x: Value) -> Value:
    small = exp(-abs(x))
    return x.function.select(x < 0, small, 1) / (1 + small)


def _decomposed(x: Value, format: _Format) -> tuple[Value, Value]:
    """`k` and `f` with x = 2^k (1 + f), and 1 + f between the square roots of a half and of two."""
    root = format.bits(math.sqrt(0.5))
    bits = x.view(format.unsigned) + (format.bits(1) - root)
    k = ((bits >> format.mantissa) | format.bits(format.rounder)).view(x.dtype) - (
        format.rounder + format.bias
    )
    return k, ((bits & (2**format.mantissa - 1)) + root).view(x.dtype) - 1


def log(x: Value, correction: Value | None = None) -> Value:
    format, select = _Format(x), x.function.select
    is_tiny = x < format.info.smallest_normal
    k, f = _decomposed(select(is_tiny, x * 2.0**format.mantissa, x), format)
    k = select(is_tiny, k - format.mantissa, k)
    s = f / (2 + f)
    square = s * s
    small = k * format.ln2[1] if correction is None else _fma(k, format.ln2[1], correction)
    result = _fma(
        k, format.ln2[0], f + _fma(s, _fma(square, _polynomial("log", square), -f), small)
    )
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def _precise_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a normal float64 as an unevaluated sum, good to about 60 bits."""
    format, exact = _Format(x), partial(x.function.intrinsic, "fma")
    k, f = _decomposed(x, format)
    inverse = 1 / (2 + f)
    s = f * inverse
    s_error = exact(-s, f, f - (s + s)) * inverse
    square, whole = s * s, k * format.ln2[0]
    high = whole + (s + s)
    low = _fma(
        s * square,
        _polynomial("log", square),
        _fma(k, format.ln2[1], 2 * _fma(s_error, square, s_error)),
    )
    low = low + ((whole - high) + (s + s))
    total = high + low
    return total, (high - total) + low


def power(x: Value, y: Value) -> tuple[Value, Value]:
    function, size = x.function, abs(x)
    is_whole, info = function.intrinsic("rint", y) == y, np.finfo(x.dtype)
    if x.dtype == FLOAT32:
        result = exp(y.cast("fpext", FLOAT64) * log(size.cast("fpext", FLOAT64))).cast(
            "fptrunc", FLOAT32
        )
    else:
        high, low = _precise_log(size)
        product = y * high
        grown = exp(product)
        result = _fma(grown, _fma(y, low, function.intrinsic("fma", y, high, -product)), grown)
    is_odd = function.intrinsic("rint", y * 0.5) != y * 0.5
    is_usual = (
        (size >= info.smallest_normal) & (result < math.inf) & (abs(y) <= 32) & (size < math.inf)
    )
    return function.select((x < 0) & is_odd, -result, result), ~(is_usual & ((x > 0) | is_whole))


def sinh(x: Value) -> tuple[Value, Value]:
    grown = _moderate_expm1(_at_most(abs(x), 80))
    return x.function.intrinsic("copysign", 0.5 * (grown + grown / (grown + 1)), x), abs(x) > 80


def cosh(x: Value) -> tuple[Value, Value]:
    grown = exp(abs(x))
    return _fma(grown, 0.5, 0.5 / grown), abs(x) > 80


def hypot(x: Value, y: Value) -> tuple[Value, Value]:
    square, info = _fma(x, x, y * y), np.finfo(x.dtype)
    is_usual = (square > info.smallest_normal / info.eps) & (square < math.inf)
    return x.function.intrinsic("sqrt", square), ~(is_usual | ((x == 0) & (y == 0)))


def arctan(x: Value) -> Value:
    select, size = x.function.select, abs(x)
    is_large, is_middling = size > 1 + math.sqrt(2), size > math.sqrt(2) - 1
    r = select(is_large, -1, select(is_middling, size - 1, size)) / select(
        is_large, size, select(is_middling, size + 1, 1)
    )
    square = r * r
    start = select(is_large, math.pi / 2, select(is_middling, x.function.like(math.pi / 4, x), 0))
    return x.function.intrinsic(
        "copysign", start + _fma(r * square, _polynomial("arctan", square), r), x
    )


def arctan2(y: Value, x: Value) -> tuple[Value, Value]:
    ratio = y / x
    angle = arctan(ratio)
    is_left = x.view(f"i{x.dtype.itemsize}") < 0
    return x.function.select(
        is_left, angle + x.function.intrinsic("copysign", math.pi, y), angle
    ), ratio != ratio


def log1p(x: Value) -> Value:
    rounded = 1 + x
    return x.function.select(rounded == 1, x, log(rounded, (x - (rounded - 1)) / rounded))


def logaddexp(x: Value, y: Value) -> Value:
    select = x.function.select
    return select(x == y, x + math.log(2), select(x > y, x, y) + log1p(exp(-abs(x - y))))


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns * pi / 2), for angles that are not huge."""
    format, select = _Format(x), x.function.select
    rounded = _fma(x, 2 / math.pi, format.rounder)
    r, k = x, rounded - format.rounder
    if x.dtype == FLOAT32:
        r, k = r.cast("fpext", FLOAT64), k.cast("fpext", FLOAT64)
    for piece in _pieces(_HALF_PI, *[33] * (1 if x.dtype == FLOAT32 else 2)):
        r = _fma(k, -piece, r)
    r = r.cast("fptrunc", FLOAT32) if x.dtype == FLOAT32 else r
    square, quadrant = r * r, rounded.view(format.unsigned) + quarter_turns
    sine = _fma(r * square, _polynomial("sin", square), r)
    cosine = _fma(square, _polynomial("cos", square), 1)
    size = select((quadrant & 1) == 0, sine, cosine)
    return (size.view(format.unsigned) ^ ((quadrant & 2) << (8 * x.dtype.itemsize - 2))).view(
        x.dtype
    )


def sin(x: Value) -> tuple[Value, Value]:
    return x.function.select(x == 0, x, _sine(x, 0)), abs(x) > _LARGEST_ANGLE


def cos(x: Value) -> tuple[Value, Value]:
    return _sine(x, 1), abs(x) > _LARGEST_ANGLE


def erf(x: Value) -> Value:
    size = _at_most(abs(x), 6)
    square = size * size
    far = 1 - exp(-square) * _polynomial("erfc", 9.6 / (3 + size) - 1.75)
    return x.function.intrinsic(
        "copysign",
        x.function.select(size < 1, _fma(size, _polynomial("erf", square), size), far),
        x,
    )


# A function that returns a pair also says in which lanes NumPy's function must be used instead.
_ALL = exp, expm1, log, log1p, logaddexp, logistic, power, hypot, erf
_ALL_ANGULAR = sin, cos, arctan, arctan2, sinh, cosh, tanh
FUNCTIONS: dict[str, Callable[..., Value | tuple[Value, Value]]] = {
    each.__name__: each for each in (*_ALL, *_ALL_ANGULAR)
}
