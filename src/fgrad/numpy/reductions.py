"""Sums, extrema, means, running totals and sorting."""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.core.primitive import Primitive
from fgrad.core.types import BOOL, FLOAT32, DType
from fgrad.numpy.arguments import (
    axis_number,
    axis_numbers,
    inexact,
    optional_dtype,
    reject,
    static_axis,
)
from fgrad.numpy.manipulation import diagonal, ravel
from fgrad.numpy.ufuncs import conjugate, real, sqrt
from fgrad.primitives import reductions
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reshape, sum_p

Function = Callable[..., Any]


def _total_dtype(dtype: DType) -> DType:
    """Sums and products of small integers are 64 bits wide."""
    return {"b": np.dtype("int64"), "i": np.dtype("int64"), "u": np.dtype("uint64")}.get(
        dtype.kind, dtype
    )


def _kept(x: Array, shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool) -> Array:
    return reshape(x, [1 if axis in axes else n for axis, n in enumerate(shape)]) if keepdims else x


@operation(1)
def _reduce(
    a: Array, primitive: Primitive, axis: Any, dtype: DType | None, keepdims: bool
) -> Array:
    if primitive in (sum_p, reductions.prod_p):
        a = convert(a, dtype or _total_dtype(a.dtype))
    axes = tuple(sorted(axis_numbers(axis, a.ndim)))
    return _kept(primitive(a, axes=axes) if axes else a, a.shape, axes, keepdims)


def sum(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Any:
    if out is not None:
        reject("sum", out=out)
    return _reduce(a, sum_p, static_axis(axis), optional_dtype(dtype), keepdims)


def prod(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Any:
    reject("prod", out=out)
    return _reduce(a, reductions.prod_p, static_axis(axis), optional_dtype(dtype), keepdims)


def max(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    reject("max", out=out)
    return _reduce(a, reductions.max_p, static_axis(axis), None, keepdims)


def min(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    reject("min", out=out)
    return _reduce(a, reductions.min_p, static_axis(axis), None, keepdims)


def any(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    return sum(a, axis, BOOL, out, keepdims)


def all(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    return prod(a, axis, BOOL, out, keepdims)


amax, amin = max, min


def _count(a: Array, axis: Any) -> int:
    return math.prod(a.shape[each] for each in axis_numbers(axis, a.ndim))


@operation(1)
def _mean(a: Array, axis: Any, dtype: DType | None, keepdims: bool) -> Array:
    result = dtype or inexact(a).dtype
    total = sum(a, axis, FLOAT32 if result == np.float16 else result, keepdims=keepdims)
    return convert(total / _count(a, axis), result)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Any:
    reject("mean", out=out)
    return _mean(a, static_axis(axis), optional_dtype(dtype), keepdims)


@operation(1)
def _var(a: Array, axis: Any, dtype: DType | None, ddof: float, keepdims: bool) -> Any:
    centred = a - mean(a, axis, dtype, keepdims=True)
    squares = real(centred * conjugate(centred)) if a.dtype.kind == "c" else centred**2
    return sum(squares, axis, dtype, keepdims=keepdims) / builtins.max(_count(a, axis) - ddof, 0)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    reject("var", out=out)
    return _var(a, static_axis(axis), optional_dtype(dtype), ddof, keepdims)


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    return sqrt(var(a, axis, dtype, out, ddof, keepdims))


@operation(1)
def _along(a: Array, primitive: Primitive, axis: int | None, keepdims: bool = False) -> Array:
    """Apply a primitive that works along one axis; with no axis, on the flattened array."""
    result: Array = (
        primitive(ravel(a), axis=0)
        if axis is None
        else primitive(a, axis=axis_number(axis, a.ndim))
    )
    return _kept(result, a.shape, axis_numbers(axis, a.ndim), keepdims)


def argmax(a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Any:
    reject("argmax", out=out)
    return _along(a, reductions.argmax_p, axis, keepdims)


def argmin(a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Any:
    reject("argmin", out=out)
    return _along(a, reductions.argmin_p, axis, keepdims)


def sort(a: Any, axis: int | None = -1) -> Any:
    return _along(a, reductions.sort_p, axis)


def argsort(a: Any, axis: int | None = -1) -> Any:
    """The order is always stable."""
    return _along(a, reductions.argsort_p, axis)


@operation(1)
def _running(a: Array, primitive: Primitive, axis: int | None, dtype: DType | None) -> Any:
    return _along(convert(a, dtype or _total_dtype(a.dtype)), primitive, axis)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(a, reductions.cumsum_p, axis, optional_dtype(dtype))


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(a, reductions.cumprod_p, axis, optional_dtype(dtype))


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)
