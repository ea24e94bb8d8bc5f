"""Making arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array, Tracer, with_weakness
from fgrad.core.conversion import as_array, borrow, filled
from fgrad.core.operation import apply, holds_tracer, operation
from fgrad.core.types import FLOAT64, DType, array_type, checked_dtype
from fgrad.numpy.arguments import cast, integers, operand, optional_dtype
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import convert


def _stack_as_data(*parts: Array) -> Array:
    dtype = np.result_type(*{x.dtype for x in parts})
    return shapes.stack([convert(x, dtype) for x in parts])


def stack_nested(nested: Any) -> Any:
    """An array from nested lists that hold traced values."""
    if not isinstance(nested, (list, tuple)) or not holds_tracer(nested):
        return nested
    return apply(_stack_as_data, [stack_nested(part) for part in nested])


@operation(1)
def _astype(x: Array, dtype: DType) -> Array:
    return cast(x, dtype)


def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Array:
    """`x` in another dtype. Arrays never change, so `copy` makes no difference."""
    converted: Array = _astype(x, checked_dtype(dtype))
    return converted


def asarray(a: Any, dtype: Any = None) -> Array:
    """An immutable array with the values of `a`, which may be nested lists of traced values."""
    if not isinstance(a, Array) and not holds_tracer(a):
        return as_array(
            np.asarray(a, dtype)
            if dtype is not None or type(a) in (int, float, bool, complex)
            else a
        )
    x = with_weakness(operand(a), False)
    return x if dtype is None or x.dtype == dtype else astype(x, dtype)


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Array:
    """Like `asarray`, with at least `ndmin` axes."""
    x = asarray(object, dtype)
    return shapes.reshape(x, (1,) * (ndmin - x.ndim) + x.shape)


def _owned(value: Any) -> Array:
    """Wrap an array that NumPy has just made, and that nobody else holds."""
    return borrow(value)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    return shapes.broadcast(asarray(fill_value, dtype), integers(shape))


def zeros(shape: Any, dtype: Any = None) -> Array:
    return filled(array_type(integers(shape), optional_dtype(dtype) or FLOAT64), 0)


def ones(shape: Any, dtype: Any = None) -> Array:
    return filled(array_type(integers(shape), optional_dtype(dtype) or FLOAT64), 1)


def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    like = operand(a) if holds_tracer(a) else borrow(a)
    return full(
        like.shape if shape is None else shape, fill_value, like.dtype if dtype is None else dtype
    )


def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return full_like(a, 0, dtype, shape=shape)


def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return full_like(a, 1, dtype, shape=shape)


empty, empty_like = zeros, zeros_like


def arange(*arguments: Any, **options: Any) -> Array:
    """Like `np.arange`. The length depends on the arguments, so they cannot be traced."""
    known = [x.exported_value("arange") if isinstance(x, Array) else x for x in arguments]
    return _owned(np.arange(*known, **options))


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    return _owned(np.eye(N, M, k, dtype))


def identity(n: int, dtype: Any = float) -> Array:
    return eye(n, dtype=dtype)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None
) -> Array:
    if not isinstance(start, Tracer) and not isinstance(stop, Tracer):
        return _owned(np.linspace(start, stop, num, endpoint, dtype=dtype))
    span = operand(stop) - start
    fractions: Sequence[Any] = np.linspace(0, 1, num, endpoint, dtype=(span * 1.0).dtype)  # type: ignore[assignment]
    return asarray(start + np.reshape(fractions, (num, *[1] * span.ndim)) * span, dtype)
