"""Coin flips, integers, shuffles and choices."""

import math
import operator
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import BOOL, FLOAT64, INT64, DType, Shape
from fgrad.numpy.arguments import axis_number, operand, require
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.indexing import take_along_axis
from fgrad.random.continuous import standard_gumbel
from fgrad.random.generator import UINT64, fraction, static_shape, words
from fgrad.random.sampling import (
    draw,
    integer_dtype,
    optional_shape,
    real_parameter,
    sample_shape,
    working_dtype,
)

_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


def _bernoulli(key: Array, shape: Shape, dtype: DType, p: Array) -> Array:
    return fraction(words(key, shape), dtype) < p


def bernoulli(key: Any, p: Any = 0.5, shape: Any = None) -> Any:
    """Booleans that are true with probability `p`."""
    return draw(_bernoulli, key, shape, BOOL, p)


def _rademacher(key: Array, shape: Shape, dtype: DType) -> Any:
    return select(_bernoulli(key, shape, dtype, dtype.type(0.5)), np.int8(1), -1)


def rademacher(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """-1 or 1, with equal chances."""
    dtype = INT64 if dtype is None else np.dtype(dtype)
    require(dtype.kind in "ifc", f"rademacher needs a signed dtype, not {dtype}.")
    return draw(_rademacher, key, shape, dtype)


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
    return not isinstance(x, (list, tuple, range)) and not getattr(x, "ndim", 0)


def permutation(key: Any, x: Any, axis: int = 0, independent: bool = False) -> Any:
    """`x` shuffled along an axis, or `arange(x)` shuffled if it is an integer.

    With `independent`, each line along the axis gets an order of its own.
    """
    if _is_count(x):
        axis_number(axis, 1)
        return _shuffled_positions(key, operator.index(x))
    return _shuffled(key, x, operator.index(axis), bool(independent))


def _largest_first(scores: Array, count: int, what: str) -> Any:
    """With Gumbel noise in the scores, their order is that of draws without replacement."""
    available = scores.shape[-1]
    require(count <= available, f"cannot draw {count} of {available} {what} without replacement.")
    return fnp.argsort(-scores, -1)[..., :count]


@operation(2)
def _categorical(key: Array, logits: Array, axis: int, shape: Shape | None, replace: bool) -> Any:
    dtype = working_dtype(logits.dtype)
    logits = fnp.moveaxis(real_parameter(logits, dtype), axis, -1)
    shape, categories = sample_shape(shape, logits.shape[:-1]), logits.shape[-1]
    # Beside a large logit the noise would be rounded away. Noise in float32 would end at 16, and
    # so never choose a rare category.
    scores = convert(logits - fnp.max(logits, -1, keepdims=True), FLOAT64)
    if replace:
        return fnp.argmax(scores + standard_gumbel(key, (*shape, categories), FLOAT64), -1)
    draws, batch = shape[: len(shape) - logits.ndim + 1], shape[len(shape) - logits.ndim + 1 :]
    noise = standard_gumbel(key, (*batch, categories), FLOAT64)
    chosen = _largest_first(scores + noise, math.prod(draws), "categories")
    return fnp.reshape(fnp.moveaxis(chosen, -1, 0), shape)


def categorical(
    key: Any, logits: Any, axis: int = -1, shape: Any = None, replace: bool = True
) -> Any:
    """Indices along an axis, with the probabilities `softmax(logits, axis)`."""
    return _categorical(key, logits, operator.index(axis), optional_shape(shape), bool(replace))


@operation(2)
def _weighted_positions(key: Array, p: Array, count: int, shape: Shape, replace: bool) -> Any:
    require(p.shape == (count,), f"p must have the shape ({count},), not {p.shape}.")
    p, draws = real_parameter(p, FLOAT64), math.prod(shape)
    running, possible = fnp.cumsum(p), p > 0
    enough = fnp.sum(possible) >= min(1 if replace else draws, count)
    problem = "p must be finite, not negative, and positive for enough elements to draw from."
    valid = fnp.all(p >= 0) & fnp.isfinite(running[-1]) & enough
    total = checked(valid, running[-1], problem=problem)
    if replace:
        # Each target is in (0, total], so it never lands on an element of weight 0.
        return fnp.searchsorted(running, total * (1 - fraction(words(key, shape), FLOAT64)))
    scores = select(possible, fnp.log(select(possible, p, 1)) - fnp.log(total), -math.inf)
    chosen = _largest_first(scores + standard_gumbel(key, p.shape, FLOAT64), draws, "elements")
    return fnp.reshape(chosen, shape)


def _positions(key: Any, count: int, shape: Shape, replace: bool, p: Any) -> Any:
    draws = math.prod(shape)
    require(count > 0 or not draws, f"cannot choose from {count} elements.")
    if p is not None and draws:
        return _weighted_positions(key, p, count, shape, replace)
    if replace:
        return randint(key, shape, 0, count)
    require(draws <= count, f"cannot draw {draws} of {count} elements without replacement.")
    return fnp.reshape(_shuffled_positions(key, count)[:draws], shape)


def choice(
    key: Any, a: Any, shape: Any = (), replace: bool = True, p: Any = None, axis: int = 0
) -> Any:
    """Elements of `a` along an axis, or of `arange(a)` if it is an integer.

    `p` gives their weights, which need not add up to 1.
    """
    shape = static_shape(shape)
    if _is_count(a):
        return _positions(key, operator.index(a), shape, bool(replace), p)
    a = operand(a) if isinstance(a, (list, tuple, range)) else a
    count = a.shape[axis_number(axis, a.ndim)]
    return fnp.take(a, _positions(key, count, shape, bool(replace), p), axis)
