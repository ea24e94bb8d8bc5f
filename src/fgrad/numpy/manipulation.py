"""Changing shapes, and joining, rolling and masking arrays."""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import borrow, filled
from fgrad.core.operation import apply, holds_tracer, operation
from fgrad.core.types import Shape
from fgrad.numpy.arguments import (
    axis_number,
    axis_numbers,
    cast_safely,
    common_dtype,
    integers,
    one_of,
    optional_dtype,
    require,
)
from fgrad.numpy.composite import LARGE, Arrays, Function, WeakArrays, composite
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import broadcast_shapes, where
from fgrad.primitives.indexing import scatter


@operation(1)
def _reshape(a: Array, shape: Shape, order: str) -> Any:
    known = math.prod(extent for extent in shape if extent != -1)
    if shape.count(-1) == 1 and known and a.size % known == 0:
        shape = tuple(a.size // known if extent == -1 else extent for extent in shape)
    require(min(shape, default=0) >= 0, f"cannot reshape an array of shape {a.shape} into {shape}.")
    if one_of("order", order, "C", "F", "A", "K", None) == "F":
        return transpose(shapes.reshape(transpose(a), shape[::-1]))
    return shapes.reshape(a, shape)


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    """Like `np.reshape`. Arrays count as C-ordered, so the orders "A" and "K" mean "C"."""
    return _reshape(a, integers(shape), order)


def ravel(a: Any, order: str = "C") -> Any:
    return _reshape(a, (-1,), order)


@composite
def transpose(a: Array, axes: Any = None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else axis_numbers(axes, a.ndim)
    require(len(order) == a.ndim, f"axes {axes} don't match an array of shape {a.shape}.")
    return shapes.transpose(a, order)


permute_dims = transpose


@composite
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    first, second = axis_number(axis1, a.ndim), axis_number(axis2, a.ndim)
    return shapes.transpose(a, [{first: second, second: first}.get(i, i) for i in range(a.ndim)])


@composite
def matrix_transpose(x: Array) -> Any:
    require(x.ndim >= 2, f"a matrix has at least two axes, but this is {x.type}.")
    return swapaxes(x, -1, -2)


@composite
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    source, destination = axis_numbers(source, a.ndim), axis_numbers(destination, a.ndim)
    require(len(source) == len(destination), "`source` and `destination` differ in length.")
    order = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source)):
        order.insert(place, axis)
    return shapes.transpose(a, order)


@composite
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis = axis_number(axis, a.ndim)
    start = start if start == a.ndim else axis_number(start, a.ndim)
    return shapes.move_axis(a, axis, start - (axis < start))


@composite
def expand_dims(a: Array, axis: Any = 0) -> Array:
    new, extents = axis_numbers(axis, a.ndim + len(integers(axis))), iter(a.shape)
    return shapes.reshape(a, [1 if i in new else next(extents) for i in range(a.ndim + len(new))])


@composite
def squeeze(a: Array, axis: Any = None) -> Array:
    axes = [i for i in axis_numbers(axis, a.ndim) if axis is not None or a.shape[i] == 1]
    problem = f"cannot squeeze axis {axis} of shape {a.shape}: its length is not 1."
    require(all(a.shape[i] == 1 for i in axes), problem)
    return shapes.reshape(a, shapes.without(a.shape, axes))


def _at_least(widened: Function) -> Function:
    def widen(x: Array) -> Array:
        return shapes.reshape(x, widened(x.shape))

    def function(*arrays: Any) -> Any:
        results = tuple(apply(widen, (x,)) for x in arrays)
        return results[0] if len(results) == 1 else results

    return function


atleast_1d = _at_least(lambda shape: shape or (1,))
atleast_2d = _at_least(lambda shape: (1,) * (2 - len(shape)) + shape)
atleast_3d = _at_least(lambda s: s if len(s) > 2 else (1,) * (2 - len(s)) + s + (1,))


def broadcast_to(array: Any, shape: Any) -> Any:
    return apply(shapes.broadcast, (array,), (integers(shape),))


def _broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(shapes.broadcast(x, shape) for x in arrays)


def broadcast_arrays(*args: Any) -> Any:
    return apply(_broadcast_arrays, args)


@composite
def concatenate(
    arrays: WeakArrays,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    require(arrays, "need at least one array to concatenate.")
    dtype = optional_dtype(dtype) or common_dtype(arrays)
    parts = [cast_safely(x, dtype, casting) for x in arrays]
    if axis is None:
        parts, axis = [shapes.reshape(x, (x.size,)) for x in parts], 0
    require(parts[0].ndim, "zero-dimensional arrays cannot be concatenated.")
    return shapes.concatenate(parts, axis_number(axis, parts[0].ndim))


concat = concatenate


@composite
def stack(
    arrays: Arrays,
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    found = sorted({x.shape for x in arrays})
    require(len(found) == 1, f"stack needs one or more arrays of the same shape, got {found}.")
    dtype = optional_dtype(dtype) or common_dtype(arrays)
    parts = [cast_safely(x, dtype, casting) for x in arrays]
    return shapes.stack(parts, axis_number(axis, parts[0].ndim + 1))


@composite
def flip(m: Array, axis: Any = None) -> Array:
    for each in axis_numbers(axis, m.ndim):
        m = shapes.flip_axis(m, each)
    return m


def fliplr(m: Any) -> Any:
    return flip(m, 1)


def flipud(m: Any) -> Any:
    return flip(m, 0)


@composite
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Any:
    require(len(axes) == 2, "`axes` must name two axes.")
    first, second = axis_numbers(axes, m.ndim)
    flipped = flip(m, ((), (second,), (first, second), (first,))[k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def _roll_known(a: Array, shift: int, axis: int) -> Array:
    extent = a.shape[axis]
    cut = extent - shift % extent
    if cut == extent:
        return a
    parts = [shapes.slice_axis(a, axis, cut, extent - cut), shapes.slice_axis(a, axis, 0, cut)]
    return shapes.concatenate(parts, axis)


def _roll_traced(a: Array, shift: Array, axis: int) -> Any:
    extent = a.shape[axis]
    sources = shapes.positions((extent,), 0) - shift.astype(np.int64) % extent
    return a[(slice(None),) * axis + (sources,)]


def _roll(a: Array, shift: Any, axis: Any, step: Function) -> Any:
    if axis is None:
        return shapes.reshape(_roll(ravel(a), shift, 0, step), a.shape)
    shifts = shift if type(shift) is tuple else list(atleast_1d(shift))
    axes = [axis_number(each, a.ndim) for each in integers(axis)]
    for turn in range(*broadcast_shapes((len(shifts),), (len(axes),))):
        a = step(a, shifts[turn % len(shifts)], axes[turn % len(axes)]) if a.size else a
    return a


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """Like `np.roll`. `shift` may be traced."""
    axes = None if axis is None else integers(axis)
    if holds_tracer(shift):
        return apply(_roll, (a, shift), (axes, _roll_traced))
    return apply(_roll, (a,), (integers(shift), axes, _roll_known))


def _triangle(m: Array, k: int, lower: bool) -> Any:
    require(m.ndim, "a triangle needs an array with at least one axis.")
    m = shapes.broadcast(m, m.shape * 2) if m.ndim == 1 else m
    # The mask stays in a cached program, so it is a view of one flag for each diagonal.
    rows, columns = m.shape[-2:]
    offsets = np.arange(-rows, columns + 1)
    flags = offsets <= k if lower else offsets >= k
    mask = np.lib.stride_tricks.sliding_window_view(flags, columns)[rows:0:-1]
    return where(borrow(mask), m, 0)


@composite
def tril(m: Array, k: int = 0) -> Any:
    return _triangle(m, k, True)


@composite
def triu(m: Array, k: int = 0) -> Any:
    return _triangle(m, k, False)


@composite
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    *lead, rows, columns = a.shape
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    if a.size >= LARGE:  # Flattening may copy, which costs far more than reading the diagonal.
        return a[..., np.arange(length) - min(offset, 0), np.arange(length) + max(offset, 0)]
    start = offset if offset >= 0 else -offset * columns
    flat = shapes.reshape(a, (*lead, rows * columns))
    return shapes.slice_axis(flat, len(lead), start, length, columns + 1)


@composite
def diag(v: Array, k: int = 0) -> Any:
    if v.ndim == 2:
        return diagonal(v, k)
    require(v.ndim == 1, f"diag needs a 1-d or 2-d array, not {v.type}.")
    side = len(v) + abs(k)
    zeros, places = filled(v.type.with_shape((side, side)), 0), np.arange(len(v), dtype=np.int64)
    return scatter(zeros, v, places - min(k, 0), places + max(k, 0), mode="set")


@composite
def diagflat(v: Array, k: int = 0) -> Any:
    return diag(ravel(v), k)
