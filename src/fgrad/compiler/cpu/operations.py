"""Code for each elementwise operation, with NumPy's result for every input."""

import operator
from collections.abc import Callable

import numpy as np

from fgrad.compiler.cpu.builder import INT32, Value, type_text
from fgrad.core.types import BOOL, INT64, DType, real_dtype

Operation = Callable[..., Value]


def _is_nan(x: Value) -> Value:
    return x.function.emit(f"fcmp uno {x}, {x.text}", BOOL, x.lanes)


def _extremum(compare: Operation) -> Operation:
    def extremum(x: Value, y: Value) -> Value:
        chosen = x.function.select(compare(x, y), x, y)
        return x.function.select(_is_nan(x), x, chosen) if x.dtype.kind == "f" else chosen

    return extremum


def _absolute(x: Value) -> Value:
    return abs(x) if x.dtype.kind == "f" else x.function.select(x < 0, -x, x)


def _sign(x: Value) -> Value:
    select = x.function.select
    return select(x > 0, 1, select(x < 0, -1, select(x == 0, 0, x)))


def _division(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's quotient and remainder. Nothing traps: a zero divisor gives zeros, as in NumPy."""
    select, is_zero = x.function.select, y == 0
    if x.dtype.kind == "u":
        safe = select(is_zero, 1, y)
        return select(is_zero, 0, x // safe), x % safe
    is_minus_one = y == -1
    safe = select(is_zero | is_minus_one, 1, y)
    quotient, rest = x // safe, x % safe
    rounds_down = (rest != 0) & ((rest ^ y) < 0)
    quotient = select(is_minus_one, -x, select(rounds_down, quotient - 1, quotient))
    return select(is_zero, 0, quotient), select(rounds_down, rest + y, rest)


def _shift(shift: Operation) -> Operation:
    def shifted(x: Value, count: Value) -> Value:
        bits = 8 * x.dtype.itemsize
        fits = count.resized(f"u{x.dtype.itemsize}") < bits
        beyond = x >> (bits - 1) if shift is operator.rshift and x.dtype.kind == "i" else 0
        return x.function.select(fits, shift(x, count), beyond)

    return shifted


def _intrinsic(name: str) -> Operation:
    return lambda *operands: operands[0].function.intrinsic(name, *operands)


def _half(z: Value, which: int) -> Value:
    """Parts move by shuffles. With shifts of wide integers, LLVM can abort for AVX-512."""
    part = real_dtype(z.dtype)
    pairs = z.function.emit(f"bitcast {z} to {type_text(part, 2 * z.lanes)}", part, 2 * z.lanes)
    return z.function.shuffle(pairs, range(which, pairs.lanes, 2))


def _complex(re: Value, im: Value) -> Value:
    function, dtype = re.function, np.result_type(re.dtype, np.complex64)
    re, im = function.alike(re, im)
    lanes = re.lanes
    order = [lane + half for lane in range(lanes) for half in (0, lanes)]
    pairs = function.vector([re, im]) if lanes == 1 else function.shuffle(re, order, im)
    return function.emit(f"bitcast {pairs} to {type_text(dtype, lanes)}", dtype, lanes)


def convert(x: Value, dtype: DType) -> Value:
    if dtype == BOOL:
        return x != 0
    if x.dtype.kind != "f":
        return (
            x.cast("sitofp" if x.dtype.kind == "i" else "uitofp", dtype)
            if dtype.kind == "f"
            else x.resized(dtype)
        )
    if dtype.kind == "f":
        return x.cast("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)

    def truncated(instruction: str, wide: DType) -> Value:
        # Out of range, C and NumPy give any value. Freezing makes it one definite value.
        return x.function.emit(f"freeze {x.cast(instruction, wide)}", wide, x.lanes).resized(dtype)

    signed = truncated("fptosi", INT32 if dtype.itemsize < 4 or dtype == INT32 else INT64)
    return (
        x.function.select(x < 0, signed, truncated("fptoui", dtype))
        if dtype == np.uint64
        else signed
    )


OPERATIONS: dict[str, Operation] = {
    "add": lambda x, y: x | y if x.dtype == BOOL else x + y,
    "multiply": lambda x, y: x & y if x.dtype == BOOL else x * y,
    "subtract": operator.sub,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": _absolute,
    "sign": _sign,
    "maximum": _extremum(operator.gt),
    "minimum": _extremum(operator.lt),
    "floor_divide": lambda x, y: _division(x, y)[0],
    "remainder": lambda x, y: _division(x, y)[1],
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": _shift(operator.lshift),
    "right_shift": _shift(operator.rshift),
    "signbit": lambda x: x.view(f"i{x.dtype.itemsize}") < 0,
    "select": lambda condition, x, y: condition.function.select(condition, x, y),
    "real": lambda z: _half(z, 0),
    "imag": lambda z: _half(z, 1),
    "complex": _complex,
    "after": lambda x, check: x.function.splat(x, max(x.lanes, check.lanes)),
    "bounded": lambda x: x,
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}
