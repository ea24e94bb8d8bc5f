"""Pooling over the trailing axes of (batch, channels, *space), one axis at a time.

A window of k by k then costs 2k steps, not k * k. Of equal maxima, the first takes the slope.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import Shape
from fgrad.learning.arguments import floating, per_axis
from fgrad.primitives.elementwise import select
from fgrad.primitives.indexing import take_along_axis, windows
from fgrad.primitives.reductions import argmax_p
from fgrad.primitives.shapes import concatenate, move_axis, pad, reduce_sum, reshape, slice_axis

# Up to this size, combining whole shifted arrays is faster than reducing each window.
_SHORT_WINDOW = 4


def _larger(best: Array, other: Array) -> Any:
    return select((other > best) | (other != other), other, best)


def _pool_axis(x: Array, axis: int, size: int, stride: int, dilation: int, largest: bool) -> Array:
    """The maximum or the sum of each window along one axis."""
    if size <= _SHORT_WINDOW:
        count = (x.shape[axis] - dilation * (size - 1) - 1) // stride + 1
        shifted = [slice_axis(x, axis, k * dilation, count, stride) for k in range(size)]
        return reduce(_larger if largest else operator.add, shifted)
    last = move_axis(x, axis, x.ndim - 1)
    patches = windows(last, sizes=(size,), strides=(stride,), dilations=(dilation,))
    if largest:
        winners = argmax_p(patches, axis=x.ndim)
        starts = np.arange(winners.shape[-1]) * stride
        pooled = take_along_axis(last, winners * dilation + starts, x.ndim - 1)
    else:
        pooled = reduce_sum(patches, [x.ndim])
    return move_axis(pooled, x.ndim - 1, axis)


def _space_axes(x: Array, rank: int) -> list[int]:
    """Last first, which makes the first of equal maxima the first in row-major order."""
    if x.ndim not in (rank + 1, rank + 2):
        raise located(
            ValueError,
            f"cannot pool {x.type} over {rank} axes.",
            f"It should be (batch, channels, *space), with {rank} axes of space.",
        )
    return list(range(x.ndim - 1, x.ndim - rank - 1, -1))


def _window_count(length: int, size: int, stride: int, width: int, gap: int, ceil: bool) -> int:
    if min(size, stride, gap) < 1 or not 0 <= width <= size // 2:
        problem = f"cannot pool with window {size}, stride {stride} and padding {width}."
        raise located(ValueError, problem, "Padding is at most half of the window.")
    room = length + 2 * width - gap * (size - 1) - 1
    count = (room + (stride - 1) * ceil) // stride + 1
    if ceil and (count - 1) * stride >= length + width:  # It would start in the padding.
        count -= 1
    if count < 1:
        raise located(ValueError, f"a window of {size} does not fit in an axis of length {length}.")
    return count


def _pool_padded(
    x: Array, axis: int, size: int, stride: int, width: int, gap: int, ceil: bool, largest: bool
) -> Array:
    count = _window_count(x.shape[axis], size, stride, width, gap, ceil)
    after = max((count - 1) * stride + gap * (size - 1) + 1 - width - x.shape[axis], 0)
    widths = [(width, after) if other == axis else (0, 0) for other in range(x.ndim)]
    return _pool_axis(pad(x, widths, -math.inf if largest else 0), axis, size, stride, gap, largest)


@operation(1)
def _max_pool(
    x: Array, sizes: Shape, strides: Shape, padding: Shape, dilations: Shape, ceil: bool
) -> Array:
    x = floating(x)
    for axis in _space_axes(x, len(sizes)):
        size, stride, width, gap = (v[axis - x.ndim] for v in (sizes, strides, padding, dilations))
        x = _pool_padded(x, axis, size, stride, width, gap, ceil, True)
    return x


@operation(1)
def _average_pool(
    x: Array,
    sizes: Shape,
    strides: Shape,
    padding: Shape,
    ceil: bool,
    count_padding: bool,
    divisor: int | None,
) -> Array:
    x = floating(x)
    counts: Any = np.ones((), x.dtype)
    for axis in _space_axes(x, len(sizes)):
        size, stride, width = (v[axis - x.ndim] for v in (sizes, strides, padding))
        low, high = (-width, x.shape[axis] + width) if count_padding else (0, x.shape[axis])
        x = _pool_padded(x, axis, size, stride, width, 1, ceil, False)
        starts = np.arange(x.shape[axis]) * stride - width
        covered = np.minimum(starts + size, high) - np.maximum(starts, low)
        counts = np.multiply.outer(covered.astype(x.dtype), counts)
    uniform = (counts == counts.flat[0]).all()
    return x / (divisor or (counts.flat[0] if uniform else counts))


@operation(1)
def _adaptive_pool(x: Array, counts: tuple[int | None, ...], largest: bool) -> Array:
    x = floating(x)

    def pool(part: Array, axis: int, size: int) -> Array:
        pooled = _pool_axis(part, axis, size, size, 1, largest)
        return pooled if largest else pooled / size

    axes = _space_axes(x, len(counts))
    if not largest and set(counts) == {1}:
        kept = x.shape[: -len(counts)]
        return reshape(
            reduce_sum(x, axes) / math.prod(x.shape[len(kept) :]), kept + (1,) * len(axes)
        )
    for axis, count in zip(axes, counts[::-1]):
        length = x.shape[axis]
        count = length if count is None else count
        if min(count, length) < 1:
            raise located(ValueError, f"cannot pool {x.type} to the size {counts}.")
        if length % count == 0:
            x = pool(x, axis, length // count)
            continue
        bins = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        x = concatenate([pool(slice_axis(x, axis, a, b - a), axis, b - a) for a, b in bins], axis)
    return x


def _pooling_functions(rank: int) -> list[Callable[..., Any]]:
    def spacing(kernel_size: Any, stride: Any, *others: Any) -> list[Shape]:
        stride = kernel_size if stride is None else stride
        return [per_axis(each, rank) for each in (kernel_size, stride, *others)]

    def output_sizes(size: Any) -> tuple[int | None, ...]:
        if isinstance(size, (tuple, list)) and len(size) == rank:
            return tuple(size)
        return per_axis(size, rank)

    def max_pool(
        x: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Any:
        """The largest value in each window. The stride is by default the window's size."""
        return _max_pool(x, *spacing(kernel_size, stride, padding, dilation), bool(ceil_mode))

    def avg_pool(
        x: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        """The mean of each window. The stride is by default the window's size."""
        options = bool(ceil_mode), count_include_pad, divisor_override
        return _average_pool(x, *spacing(kernel_size, stride, padding), *options)

    def adaptive_max_pool(x: Any, output_size: Any) -> Any:
        """Maxima of windows chosen to give the output this size. None keeps an axis as it is."""
        return _adaptive_pool(x, output_sizes(output_size), True)

    def adaptive_avg_pool(x: Any, output_size: Any) -> Any:
        """Means of windows chosen to give the output this size. None keeps an axis as it is."""
        return _adaptive_pool(x, output_sizes(output_size), False)

    functions: list[Callable[..., Any]] = [max_pool, avg_pool, adaptive_max_pool, adaptive_avg_pool]
    for function in functions:
        function.__name__ = function.__qualname__ = f"{function.__name__}{rank}d"
    return functions


max_pool1d, avg_pool1d, adaptive_max_pool1d, adaptive_avg_pool1d = _pooling_functions(1)
max_pool2d, avg_pool2d, adaptive_max_pool2d, adaptive_avg_pool2d = _pooling_functions(2)
max_pool3d, avg_pool3d, adaptive_max_pool3d, adaptive_avg_pool3d = _pooling_functions(3)
