"""NumPy's elementwise functions: promotion and broadcasting around the primitives."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.core.operation import apply, operation
from fgrad.core.types import BOOL
from fgrad.numpy.arguments import (
    cast,
    check_placement,
    optional_dtype,
    promoted,
    promotion_key,
    reject,
    require,
)
from fgrad.numpy.composite import Weak, composite, numpy_if_large
from fgrad.primitives import arithmetic, elementwise
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import BY_UFUNC, convert, select

Function = Callable[..., Any]

# fgrad's version of each NumPy or SciPy ufunc, for `__array_ufunc__`.
IMPLEMENTATIONS: dict[np.ufunc, Function] = {}
# The cached operation behind each one, which operators call directly.
OPERATIONS: dict[np.ufunc, Function] = {}


def loop_operands(original: np.ufunc, operands: Sequence[Array], **options: Any) -> list[Array]:
    """The operands in the dtypes that the ufunc itself would compute in."""
    keys = (*map(promotion_key, operands), *[None] * original.nout)
    try:
        dtypes = original.resolve_dtypes(keys, **options)
    except TypeError as error:
        listed = ", ".join(str(x.dtype) for x in operands)
        raise located(TypeError, f"{original.__name__} does not take ({listed}): {error}") from None
    return list(map(cast, operands, dtypes))


def ufunc(original: np.ufunc, body: Function | None = None, *, promote: bool = True) -> Function:
    """fgrad's version of a ufunc. `body` gets promoted operands; by default it is the primitive."""
    compute, count = body or BY_UFUNC[original], original.nin

    def traced(*operands: Array) -> Any:
        return compute(*(loop_operands(original, operands) if promote else operands))

    def function(*operands: Any, **options: Any) -> Any:
        if options or len(operands) != count:
            return _with_options(original, traced, *operands, **options)
        return apply(traced, operands)

    function.__name__ = function.__qualname__ = traced.__name__ = original.__name__
    function.__doc__ = f"Like the ufunc `{original.__name__}`, on immutable arrays."
    IMPLEMENTATIONS[original], OPERATIONS[original] = function, traced
    return function


def composed_ufunc(original: np.ufunc, body: Function) -> Function:
    """A ufunc whose body takes several passes, and gives exactly what NumPy does in one."""
    IMPLEMENTATIONS[original] = numpy_if_large(ufunc(original, body))
    return IMPLEMENTATIONS[original]


def _with_options(
    original: np.ufunc,
    traced: Function,
    *operands: Any,
    dtype: Any = None,
    casting: str = "same_kind",
    order: Any = None,
    where: Any = True,
    **others: Any,
) -> Any:
    name = original.__name__
    if where is not True:
        advice = f"Write where(condition, {name}(...), otherwise): its derivative is safe too."
        raise located(TypeError, f"fgrad's {name} does not support `where`.", advice)
    reject(name, **others)
    check_placement(order)
    problem = f"{name} takes {original.nin} array(s), not {len(operands)}."
    require(len(operands) == original.nin, problem, TypeError)
    return apply(_in_dtype, operands, (original, traced, optional_dtype(dtype), casting))


def _in_dtype(*arguments: Any) -> Any:
    *operands, original, traced, dtype, casting = arguments
    signature = (None,) * original.nin + (dtype,) * original.nout
    return traced(*loop_operands(original, operands, signature=signature, casting=casting))


def _comparison(original: np.ufunc) -> Function:
    compare = BY_UFUNC[original]

    def exact(x: Array, y: Array) -> Any:
        """Integers compare by value, whatever their widths and signs."""
        if x.dtype.kind not in "iu" or y.dtype.kind not in "iu":
            return compare(*loop_operands(original, (x, y)))
        if np.uint64 not in (x.dtype, y.dtype) or x.dtype.kind == y.dtype.kind:
            wide = np.promote_types(x.dtype, y.dtype)
            return compare(convert(x, wide), convert(y, wide))
        signed, if_negative = (x, original(-1, 0)) if x.dtype.kind == "i" else (y, original(0, -1))
        return select(
            signed < 0, bool(if_negative), compare(convert(x, np.uint64), convert(y, np.uint64))
        )

    return ufunc(original, exact, promote=False)


def _logical(original: np.ufunc, primitive: Function) -> Function:
    return ufunc(original, lambda *xs: primitive(*[convert(x, BOOL) for x in xs]), promote=False)


def _rounding(original: np.ufunc) -> Function:
    return ufunc(original, lambda x: BY_UFUNC[original](x) if x.type.inexact else x)


def _parts(test: Function, combine: Function, otherwise: bool) -> Function:
    def body(x: Array) -> Any:
        if x.dtype.kind == "c":
            return combine(test(elementwise.real(x)), test(elementwise.imag(x)))
        return test(x) if x.type.inexact else filled(x.type.with_dtype(BOOL), otherwise)

    return body


add, subtract, multiply, divide = map(ufunc, (np.add, np.subtract, np.multiply, np.divide))
negative, absolute, sign, copysign = map(ufunc, (np.negative, np.absolute, np.sign, np.copysign))
floor_divide, remainder, fmod = map(ufunc, (np.floor_divide, np.remainder, np.fmod))
maximum, minimum, signbit, nextafter = map(
    ufunc, (np.maximum, np.minimum, np.signbit, np.nextafter)
)
sqrt, cbrt, exp, exp2, expm1 = map(ufunc, (np.sqrt, np.cbrt, np.exp, np.exp2, np.expm1))
log, log2, log10, log1p, logaddexp = map(ufunc, (np.log, np.log2, np.log10, np.log1p, np.logaddexp))
sin, cos, tan, sinh, cosh, tanh = map(ufunc, (np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh))
arcsin, arccos, arctan, arctan2 = map(ufunc, (np.arcsin, np.arccos, np.arctan, np.arctan2))
arcsinh, arccosh, arctanh, hypot = map(ufunc, (np.arcsinh, np.arccosh, np.arctanh, np.hypot))
bitwise_and, bitwise_or, bitwise_xor = map(ufunc, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
invert, left_shift, right_shift = map(ufunc, (np.invert, np.left_shift, np.right_shift))
floor, ceil, trunc, rint = map(_rounding, (np.floor, np.ceil, np.trunc, np.rint))
equal, not_equal, less, less_equal = map(
    _comparison, (np.equal, np.not_equal, np.less, np.less_equal)
)
greater, greater_equal = map(_comparison, (np.greater, np.greater_equal))
logical_and = _logical(np.logical_and, arithmetic.bitwise_and)
logical_or = _logical(np.logical_or, arithmetic.bitwise_or)
logical_xor = _logical(np.logical_xor, arithmetic.bitwise_xor)
logical_not = _logical(np.logical_not, arithmetic.invert)
positive = ufunc(np.positive, lambda x: x)
fabs = ufunc(np.fabs, arithmetic.absolute)
conjugate = ufunc(np.conjugate, elementwise.conjugate)
square = ufunc(np.square, lambda x: arithmetic.small_power(x, exponent=2))
reciprocal = ufunc(
    np.reciprocal, lambda x: arithmetic.divide(1, x) if x.type.inexact else convert(1 / x, x.dtype)
)
isnan = ufunc(np.isnan, _parts(lambda x: x != x, arithmetic.bitwise_or, False))
isinf = composed_ufunc(
    np.isinf, _parts(lambda x: absolute(x) == math.inf, arithmetic.bitwise_or, False)
)
isfinite = composed_ufunc(
    np.isfinite, _parts(lambda x: absolute(x) < math.inf, arithmetic.bitwise_and, True)
)


def _checked_power(x: Array, y: Array) -> Any:
    """The check marks the one elementwise function that can raise, so it never runs in advance."""
    if y.dtype.kind == "i":
        y = checked(y >= 0, y, problem="Integers to negative integer powers are not allowed.")
    return arithmetic.power(x, y)


_general_power = ufunc(np.power, _checked_power)

abs = absolute
true_divide, mod, conj = divide, remainder, conjugate
asin, acos, atan, atan2 = arcsin, arccos, arctan, arctan2
asinh, acosh, atanh = arcsinh, arccosh, arctanh
bitwise_not = bitwise_invert = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift


def _constant_power(x: Array, exponent: float, kind: type) -> Any:
    x = cast(x, np.power.resolve_dtypes((promotion_key(x), kind, None))[0])
    if exponent == 0:
        return filled(x.type.strong, 1)
    if exponent == 0.5:
        return arithmetic.sqrt(x)
    if exponent == -1 and not x.type.inexact and x.size:
        raise located(ValueError, "Integers to negative integer powers are not allowed.")
    if exponent == -1:
        return reciprocal(x)
    return x if exponent == 1 else arithmetic.small_power(x, exponent=int(exponent))


def power(x: Any, y: Any, /, **options: Any) -> Any:
    """Like `np.power`. The common constant exponents need no call of pow."""
    if type(y) in (int, float) and y in (2, 3, 4, 1, 0.5, -1, 0) and not options:
        return apply(_constant_power, (x,), (y, type(y)))
    return _general_power(x, y, **options)


IMPLEMENTATIONS[np.power] = pow = power


@operation(3)
def where(condition: Array, x: Array, y: Array, /) -> Any:
    return elementwise.where(convert(condition, BOOL), *promoted(x, y))


@operation(1)
def real(x: Array, /) -> Any:
    return elementwise.real(x) if x.dtype.kind == "c" else x


@operation(1)
def imag(x: Array, /) -> Any:
    return elementwise.imag(x) if x.dtype.kind == "c" else filled(x.type.strong, 0)


@composite
def _clip(a: Array, lower: Weak | None = None, upper: Weak | None = None) -> Any:
    a = promoted(*[x for x in (a, lower, upper) if x is not None])[0]
    a = a if lower is None else maximum(a, lower)
    return a if upper is None else minimum(a, upper)


@numpy_if_large
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    if out is not None:
        reject("clip", out=out)
    if min is not None or max is not None:
        require(a_min is None and a_max is None, "give a_min and a_max, or min and max, not both.")
        a_min, a_max = min, max
    dtype = getattr(a, "dtype", BOOL)
    if dtype.kind in "iu":  # A Python integer that the dtype cannot reach is no bound.
        a_min = None if type(a_min) is int and a_min <= np.iinfo(dtype).min else a_min
        a_max = None if type(a_max) is int and a_max >= np.iinfo(dtype).max else a_max
    return _clip(a, a_min, a_max)
