"""Changing shapes, and joining, rolling and masking arrays."""

import math
from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.core.operation import apply, operation
from fgrad.core.types import Shape
from fgrad.numpy.arguments import axis_number, axis_numbers, integers, promoted, static_axis
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import select
from fgrad.primitives.linalg import diagonal_offsets


@operation(1)
def _reshape(a: Array, shape: Shape) -> Array:
    known = math.prod(extent for extent in shape if extent != -1)
    if shape.count(-1) == 1 and known and a.size % known == 0:
        shape = tuple(a.size // known if extent == -1 else extent for extent in shape)
    if min(shape, default=0) < 0:
        raise located(ValueError, f"cannot reshape an array of shape {a.shape} into shape {shape}.")
    return shapes.reshape(a, shape)


def reshape(a: Any, /, shape: Any) -> Any:
    return _reshape(a, integers(shape))


def ravel(a: Any) -> Any:
    return _reshape(a, (-1,))


@operation(1)
def _transpose(a: Array, axes: Shape | None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else axis_numbers(axes, a.ndim)
    if len(order) != a.ndim:
        raise located(ValueError, f"axes {axes} don't match an array of shape {a.shape}.")
    return shapes.transpose(a, order)


def transpose(a: Any, axes: Any = None) -> Any:
    return _transpose(a, static_axis(axes))


@operation(1)
def _swapaxes(a: Array, first: int, second: int) -> Array:
    first, second = axis_number(first, a.ndim), axis_number(second, a.ndim)
    return shapes.transpose(a, [{first: second, second: first}.get(i, i) for i in range(a.ndim)])


def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    return _swapaxes(a, axis1, axis2)


@operation(1)
def _moveaxis(a: Array, source: Shape, destination: Shape) -> Array:
    source, destination = axis_numbers(source, a.ndim), axis_numbers(destination, a.ndim)
    order = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source, strict=True)):
        order.insert(place, axis)
    return shapes.transpose(a, order)


def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return _moveaxis(a, integers(source), integers(destination))


@operation(1)
def _expand_dims(a: Array, axes: Shape) -> Array:
    new, extents = axis_numbers(axes, a.ndim + len(axes)), iter(a.shape)
    return shapes.reshape(
        a, [1 if axis in new else next(extents) for axis in range(a.ndim + len(new))]
    )


def expand_dims(a: Any, axis: Any) -> Any:
    return _expand_dims(a, integers(axis))


@operation(1)
def _squeeze(a: Array, axis: Any) -> Array:
    axes = [i for i in axis_numbers(axis, a.ndim) if axis is not None or a.shape[i] == 1]
    if any(a.shape[i] != 1 for i in axes):
        raise located(
            ValueError, f"cannot squeeze axis {axis} of shape {a.shape}: its length is not 1."
        )
    return shapes.reshape(a, shapes.without(a.shape, axes))


def squeeze(a: Any, axis: Any = None) -> Any:
    return _squeeze(a, static_axis(axis))


def broadcast_to(array: Any, shape: Any) -> Any:
    return apply(shapes.broadcast, (array,), (integers(shape),))


def _concatenate(*arguments: Any) -> Array:
    *parts, axis = arguments
    if not parts:
        raise located(ValueError, "need at least one array to concatenate.")
    if axis is None:
        parts, axis = [shapes.reshape(x, (x.size,)) for x in parts], 0
    return shapes.concatenate(promoted(*parts), axis_number(axis, parts[0].ndim))


def concatenate(arrays: Sequence[Any], /, axis: int | None = 0) -> Any:
    return apply(_concatenate, list(arrays), (axis,))


def _stack(*arguments: Any) -> Array:
    *parts, axis = arguments
    if len({x.shape for x in parts}) != 1:
        found = sorted({x.shape for x in parts})
        raise located(ValueError, f"stack needs one or more arrays of the same shape, got {found}.")
    return shapes.stack(promoted(*parts), axis_number(axis, parts[0].ndim + 1))


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return apply(_stack, list(arrays), (axis,))


@operation(1)
def _flip(a: Array, axis: Any) -> Array:
    for each in axis_numbers(axis, a.ndim):
        a = shapes.flip_axis(a, each)
    return a


def flip(m: Any, axis: Any = None) -> Any:
    return _flip(m, static_axis(axis))


@operation(1)
def _roll(a: Array, shifts: Shape, axes: Shape | None) -> Array:
    if axes is None:
        return shapes.reshape(_roll(ravel(a), (sum(shifts),), (0,)), a.shape)
    count = max(len(shifts), len(axes))
    for shift, axis in zip(
        shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True
    ):
        axis = axis_number(axis, a.ndim)
        extent = a.shape[axis]
        if extent and (shift := shift % extent):
            tail, head = (
                shapes.slice_axis(a, axis, *span)
                for span in ((extent - shift, shift), (0, extent - shift))
            )
            a = shapes.concatenate([tail, head], axis)
    return a


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    return _roll(a, integers(shift), None if axis is None else integers(axis))


@operation(1)
def _triangle(m: Array, k: int, lower: bool) -> Any:
    m = shapes.broadcast(m, m.shape * 2) if m.ndim == 1 else m
    return select(diagonal_offsets(m) <= k if lower else diagonal_offsets(m) >= k, m, 0)


def tril(m: Any, k: int = 0) -> Any:
    return _triangle(m, k, True)


def triu(m: Any, k: int = 0) -> Any:
    return _triangle(m, k, False)


@operation(1)
def _diagonal(a: Array, offset: int, axis1: int, axis2: int) -> Array:
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    *lead, rows, columns = a.shape
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    start = offset if offset >= 0 else -offset * columns
    return shapes.slice_axis(
        shapes.reshape(a, (*lead, rows * columns)), len(lead), start, length, columns + 1
    )


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _diagonal(a, offset, axis1, axis2)


@operation(1)
def _diag(v: Array, k: int) -> Any:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise located(ValueError, f"diag needs a 1-d or 2-d array, not {v.type}.")
    side = len(v) + abs(k)
    zeros, start = filled(v.type.with_shape((side * side,)), 0), k if k >= 0 else -k * side
    return shapes.reshape(
        shapes.update_slice_p(zeros, v, start, steps=(side + 1,), mode="set"), (side, side)
    )


def diag(v: Any, k: int = 0) -> Any:
    return _diag(v, k)
