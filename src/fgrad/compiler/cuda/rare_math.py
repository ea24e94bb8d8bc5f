"""The arguments that `vector_math` leaves to NumPy, which a GPU cannot call.

They are rare, so each function here is written once for a module, in float64, and for accuracy
rather than speed.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial

from fgrad.compiler.cpu import vector_math
from fgrad.compiler.cpu.builder import POINTER, UINT64, Function, Value
from fgrad.compiler.cpu.operations import OPERATIONS
from fgrad.core.types import FLOAT64, INT64

# Enough bits of 2/pi for the largest float64, and 190 more.
_BITS, _WORDS = 1216, 21
# A number as the unevaluated sum of two floats.
Pair = tuple[Value, Value]


def rare_math(name: str, operands: Sequence[Value]) -> Value:
    function, dtype = operands[0].function, operands[0].dtype
    module, key = function.module, f"rare {name}"
    if key not in module.names:
        shared = Function(module)
        module.names[key] = shared.finish(
            _FUNCTIONS[name](*[shared.parameter(FLOAT64) for _ in operands])
        )
    wide = [x if dtype == FLOAT64 else x.cast("fpext", FLOAT64) for x in operands]
    result: Value = function.call(module.names[key], FLOAT64, *wide)
    return result if dtype == FLOAT64 else result.cast("fptrunc", dtype)


def _copysign(size: Value | float, sign: Value) -> Value:
    return sign.function.intrinsic("copysign", size, sign)


@cache
def _two_over_pi() -> str:
    """As words, lowest first, from Machin's formula."""
    one = 1 << _BITS + 64

    def arctan_of_inverse(n: int) -> int:
        return sum((1 - k % 2 * 2) * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(300))

    bits = (2 * one << _BITS) // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))
    return ", ".join(f"i64 {(bits >> 64 * word) % 2**64}" for word in range(_WORDS))


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns * pi / 2) for a huge x, which is reduced as Payne and Hanek do: only
    192 bits of 2/pi bear on the last two whole quarter turns and their fraction."""
    function, select, bits = x.function, x.function.select, abs(x).view(UINT64)
    function.module.declarations["@two_over_pi"] = (
        f"@two_over_pi = internal addrspace(1) constant [{_WORDS} x i64] [{_two_over_pi()}]"
    )

    def wide(instruction: str) -> str:
        return function.emit(instruction, UINT64).text

    def word(number: str, place: int) -> Value:
        return function.emit(f"trunc i192 {wide(f'lshr i192 {number}, {place}')} to i64", UINT64)

    shift = (_BITS - 190 + 1075) - (bits >> 52)
    table = function.emit("addrspacecast ptr addrspace(1) @two_over_pi to ptr", POINTER)
    window = wide(f"load i256, {table.word(shift >> 6)}, align 8")
    window = wide(f"lshr i256 {window}, {wide(f'zext {shift & 63} to i256')}")
    mantissa = wide(f"zext {bits & (2**52 - 1) | 2**52} to i192")
    product = wide(f"mul i192 {mantissa}, {wide(f'trunc i256 {window} to i192')}")
    quadrant = (word(product, 189) + 1) >> 1
    fraction = wide(f"shl i192 {product}, 2")
    is_negative = word(fraction, 191) != 0
    size = wide(f"select {is_negative}, i192 {wide(f'sub i192 0, {fraction}')}, i192 {fraction}")
    low, middle, high = (
        word(size, place).cast("uitofp", FLOAT64) * 2.0 ** (place - 192) for place in (0, 64, 128)
    )
    angle = (high + (middle + low)) * (math.pi / 2)
    angle = select(is_negative != (x < 0), -angle, angle)
    quadrant = select(x < 0, -quadrant, quadrant) + quarter_turns
    value = select((quadrant & 1) == 0, vector_math.sin(angle)[0], vector_math.cos(angle)[0])
    return select((quadrant & 2) == 0, value, -value) + (x - x)  # NaN for an infinite angle.


def _sum(x: Pair, y: Pair) -> Pair:
    high = x[0] + y[0]
    part = high - x[0]
    low = (x[0] - (high - part)) + (y[0] - part) + x[1] + y[1]
    total = high + low
    return total, (high - total) + low


def _product(x: Pair, y: Pair) -> Pair:
    high = x[0] * y[0]
    return high, x[0].function.intrinsic("fma", x[0], y[0], -high) + (x[0] * y[1] + x[1] * y[0])


def _long_log(x: Value) -> Pair:
    """The logarithm of a positive finite number, to about 70 bits."""
    function, is_tiny = x.function, x < 2.0**-1000

    def pair(value: Fraction) -> Pair:
        low = value - Fraction(float(value))
        return function.constant(float(value), FLOAT64), function.constant(float(low), FLOAT64)

    x = function.select(is_tiny, x * 2.0**100, x)
    exponent = ((x * 0.5 * math.sqrt(2)).view(INT64) >> 52) - 1022
    f = (x.view(INT64) - (exponent << 52)).view(FLOAT64) - 1
    k = function.select(is_tiny, exponent - 100, exponent).cast("sitofp", FLOAT64)
    s = f / (2 + f)
    ratio = s, function.intrinsic("fma", -s, f, f - (s + s)) / (2 + f)
    square, series = _product(ratio, ratio), pair(Fraction(0))
    for term in reversed(range(14)):  # log(1 + f) is 2 atanh(s).
        series = _sum(_product(series, square), pair(Fraction(2, 2 * term + 1)))
    whole = _product((k, function.like(0, k)), pair(vector_math.LN2))
    return _sum(whole, _product(series, ratio))


def _power(x: Value, y: Value) -> Value:
    function, select, size = x.function, x.function.select, abs(x)
    rough = y * vector_math.log(size)
    high, low = _product((y, function.like(0, y)), _long_log(size))
    result = select(abs(rough) < 800, vector_math.exp(high) * (1 + low), vector_math.exp(rough))
    result = select((y == 0) | (x == 1) | ((size == 1) & (y == y)), 1, result)
    is_whole = function.intrinsic("rint", y) == y
    is_odd = is_whole & (function.intrinsic("rint", y * 0.5) != y * 0.5)
    result = select(is_odd, _copysign(result, x), result)
    return select((x < 0) & (size < math.inf) & ~is_whole, math.nan, result)


def _cosh(x: Value) -> Value:
    root = vector_math.exp(0.5 * abs(x))  # exp itself overflows before cosh does.
    return 0.5 * root * root


def _hypot(x: Value, y: Value) -> Value:
    function, select, larger = x.function, x.function.select, OPERATIONS["maximum"](abs(x), abs(y))
    scale = select(
        larger > 1e150, 2.0**-600, select(larger < 1e-140, 2.0**600, function.like(1, x))
    )
    size = vector_math.hypot(x * scale, y * scale)[0] / scale
    return select((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, size)


def _arctan2(y: Value, x: Value) -> Value:
    """Both are zero or both infinite, or else one is NaN."""
    select = x.function.select
    angle = vector_math.arctan2(select(y == 0, y, _copysign(1, y)), _copysign(1, x))[0]
    return select((x == x) & (y == y), angle, math.nan)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "sin": partial(_sine, quarter_turns=0),
    "cos": partial(_sine, quarter_turns=1),
    "sinh": lambda x: _copysign(_cosh(x), x),
    "cosh": _cosh,
    "power": _power,
    "hypot": _hypot,
    "arctan2": _arctan2,
}
