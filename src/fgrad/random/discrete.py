"""Coin flips, integers, shuffles and choices."""

import operator
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import BOOL, DType, Shape
from fgrad.numpy.arguments import axis_number
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.indexing import take_along_axis
from fgrad.random.generator import UINT64, fraction, static_shape, words
from fgrad.random.sampling import draw, integer_dtype, sample_shape

_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


def _bernoulli(key: Array, shape: Shape, dtype: DType, p: Array) -> Array:
    return fraction(words(key, shape), dtype) < p


def bernoulli(key: Any, p: Any = 0.5, shape: Any = None) -> Any:
    """Booleans that are true with probability `p`."""
    return draw(_bernoulli, key, shape, BOOL, p)


def _high_product(a: Array, b: Array) -> Array:
    """The upper 64 bits of a 128-bit product."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> _HALF, b & _LOW_HALF, b >> _HALF
    middle = a_high * b_low + ((a_low * b_low) >> _HALF)
    other = a_low * b_high + (middle & _LOW_HALF)
    return a_high * b_high + (middle >> _HALF) + (other >> _HALF)


@operation(3)
def _narrow_range(key: Array, start: Array, span: Array, shape: Shape, dtype: DType) -> Array:
    """For a span of at most 2**32, a remainder favours no value by more than 2**-32 of its due."""
    return convert(start + words(key, shape) % span, dtype)


def _wide_range(key: Array, start: Array, span: Array, shape: Shape) -> Any:
    """The span times a fraction of 128 bits. A span of 0 stands for 2**64."""
    first = words(key, shape)
    low = first * span
    carry = convert(low + _high_product(words(key, shape, 1), span) < low, UINT64)
    return start + select(span == np.uint64(0), first, _high_product(first, span) + carry)


def _clipped(bound: Array, dtype: DType) -> Any:
    """A bound moved into the range of a dtype, as a word that wraps round."""
    if bound.dtype.kind not in "iu":
        raise located(TypeError, f"randint's bounds must be 64-bit integers, not {bound.type}.")
    own, target = np.iinfo(bound.dtype), np.iinfo(dtype)
    if own.min < target.min:
        bound = fnp.maximum(bound, bound.dtype.type(target.min))
    if own.max > target.max:
        bound = fnp.minimum(bound, bound.dtype.type(target.max))
    return convert(bound, UINT64)


@operation(3)
def _randint(key: Array, low: Array, high: Array, shape: Shape, dtype: DType) -> Any:
    sample_shape(shape, low.shape, high.shape)
    low, high = with_weakness(low, False), with_weakness(high, False)
    start = _clipped(low, dtype)
    span = select(high > low, _clipped(high - 1, dtype) - start + np.uint64(1), 1)
    if dtype.itemsize < 8:
        return _narrow_range(key, start, span, shape, dtype)
    narrow = span - np.uint64(1) < np.uint64(2**32)
    small = _narrow_range(key, start, select(narrow, span, 1), shape, dtype)
    return select(narrow, small, convert(_wide_range(key, start, span, shape), dtype))


def randint(key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = None) -> Any:
    """Uniform integers in [minval, maxval), or `minval` where that is empty."""
    shape, dtype = static_shape(shape), integer_dtype(dtype)
    if (
        type(minval) is type(maxval) is int
        and dtype.itemsize == 8
        and 0 <= minval < maxval <= 2**32
    ):
        return _narrow_range(key, np.uint64(minval), np.uint64(maxval - minval), shape, dtype)
    return _randint(key, minval, maxval, shape, dtype)


@operation(1)
def _shuffled_positions(key: Array, count: int) -> Any:
    # The words of one stream all differ, so there are no ties to favour an order.
    return fnp.argsort(words(key, static_shape(count)))


@operation(2)
def _shuffled(key: Array, x: Array, axis: int, independent: bool) -> Any:
    axis = axis_number(axis, x.ndim)
    if independent:
        return take_along_axis(x, fnp.argsort(words(key, x.shape), axis), axis)
    return x[(slice(None),) * axis + (_shuffled_positions(key, x.shape[axis]),)]


def _is_count(x: Any) -> bool:
    return not isinstance(x, (list, tuple)) and not np.ndim(x)


def permutation(key: Any, x: Any, axis: int = 0, independent: bool = False) -> Any:
    """`x` shuffled along an axis, or `arange(x)` shuffled if it is an integer.

    With `independent`, each line along the axis gets an order of its own.
    """
    if _is_count(x):
        axis_number(axis, 1)
        return _shuffled_positions(key, operator.index(x))
    return _shuffled(key, x, operator.index(axis), bool(independent))
