"""Primitives that rearrange elements without computing, and the sum that undoes a broadcast."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array, filled
from fgrad.core.errors import located
from fgrad.core.numpy_target import window
from fgrad.core.primitive import Linear, Primitive, Rule
from fgrad.core.types import INT64, ArrayType, Shape


def linear(name: str, data: int | None = 1, **rules: Any) -> Primitive:
    """A primitive that is linear in its first `data` operands (None: in all), and so is its own
    derivative. Its transpose must work on booleans too, which is how masks cross it."""

    def jvp(tangents: Sequence[Any], out: Any, *operands: Array, **params: Any) -> Any:
        pairs = list(zip(tangents, operands))[:data]
        dense = [filled(x.type, 0) if dx is None else dx for dx, x in pairs]
        return primitive(*dense, *operands[len(dense) :], **params)

    primitive = Primitive(name, **{"jvp": jvp, "masks": "move", **rules})
    return primitive


def shifted(axes: Sequence[int]) -> tuple[int, ...]:
    """The same axes once a batch axis stands before them."""
    return tuple(axis + 1 for axis in axes)


def without(shape: Sequence[int], axes: Sequence[int]) -> Shape:
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def all_mapped(mapped: Sequence[bool], operands: Sequence[Array]) -> list[Array]:
    """Give the batch axis to the operands that lack it."""
    size = next(x.shape[0] for x, is_mapped in zip(operands, mapped) if is_mapped)
    return [
        x if is_mapped else broadcast(x, (size, *x.shape)) for x, is_mapped in zip(operands, mapped)
    ]


def batch_leading_axes(primitive: Callable[[], Primitive]) -> Rule:
    """The batching rule of a primitive that already maps over its operands' leading axes."""
    return lambda mapped, *operands, **params: primitive()(*all_mapped(mapped, operands), **params)


# ---- reshape


def _reshape_type(x: ArrayType, shape: Shape) -> ArrayType:
    if math.prod(shape) != x.size:
        raise located(ValueError, f"cannot reshape an array of shape {x.shape} into shape {shape}.")
    return x.with_shape(shape)


reshape_p: Primitive = linear(
    "reshape",
    infer=_reshape_type,
    prepare=lambda _, shape: (lambda x: x.reshape(shape)) if shape else (lambda x: x.flat[0]),
    transpose=lambda cotangent, x, shape: [reshape(cotangent, x.type.shape)],
    batch=lambda _, x, shape: reshape(x, (x.shape[0], *shape)),
)


def reshape(x: Array, shape: Sequence[int]) -> Array:
    return x if x.shape == tuple(shape) else reshape_p(x, shape=tuple(shape))


def expand(x: Array, axes: Sequence[int], shape: Shape) -> Array:
    """Broadcast to `shape`, of which `axes` are the axes that `x` lacks."""
    return broadcast(reshape(x, [1 if axis in axes else n for axis, n in enumerate(shape)]), shape)


# ---- transpose

transpose_p: Primitive = linear(
    "transpose",
    infer=lambda x, axes: x.with_shape(tuple(x.shape[axis] for axis in axes)),
    prepare=lambda _, axes: lambda x: x.transpose(axes),
    transpose=lambda cotangent, x, axes: [transpose(cotangent, inverse_permutation(axes))],
    batch=lambda _, x, axes: transpose(x, (0, *shifted(axes))),
)


def inverse_permutation(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


def transpose(x: Array, axes: Sequence[int]) -> Array:
    return x if list(axes) == list(range(x.ndim)) else transpose_p(x, axes=tuple(axes))


def move_axis(x: Array, source: int, destination: int) -> Array:
    axes = list(range(x.ndim))
    axes.insert(destination, axes.pop(source))
    return transpose(x, axes)


# ---- broadcast and sum


def _broadcast_type(x: ArrayType, shape: Shape) -> ArrayType:
    if x.ndim > len(shape) or any(n not in (1, m) for n, m in zip(x.shape[::-1], shape[::-1])):
        raise located(ValueError, f"cannot broadcast shape {x.shape} to shape {shape}.")
    return x.with_shape(shape)


def _prepare_broadcast(source: ArrayType, shape: Shape) -> Rule:
    dtype, new = source.dtype, len(shape) - source.ndim
    dense = [math.prod(source.shape[axis + 1 :]) * dtype.itemsize for axis in range(source.ndim)]
    strides = (0,) * new + tuple(0 if n == 1 else step for n, step in zip(source.shape, dense))

    def run(x: Any) -> Any:
        if x.flags.c_contiguous:  # Several times faster than np.broadcast_to.
            return np.ndarray(shape, dtype, x, 0, strides)
        return np.broadcast_to(x, shape)

    return run


def _broadcast_transpose(cotangent: Array, x: Linear, shape: Shape) -> list[Array]:
    aligned = (1,) * (len(shape) - x.type.ndim) + x.type.shape
    axes = [axis for axis, extent in enumerate(aligned) if extent != shape[axis]]
    return [reshape(reduce_sum(cotangent, axes), x.type.shape)]


def _broadcast_batch(mapped: Any, x: Array, shape: Shape) -> Array:
    size, *inner = x.shape
    return broadcast(reshape(x, (size, *[1] * (len(shape) - len(inner)), *inner)), (size, *shape))


broadcast_p = linear(
    "broadcast",
    infer=_broadcast_type,
    prepare=_prepare_broadcast,
    transpose=_broadcast_transpose,
    batch=_broadcast_batch,
)


def broadcast(x: Array, shape: Sequence[int]) -> Array:
    return x if x.shape == tuple(shape) else broadcast_p(x, shape=tuple(shape))


def reduction_rules(ufunc: np.ufunc, primitive: Callable[[], Primitive]) -> dict[str, Any]:
    """The rules that all reductions share. The dtype never changes: a sum of booleans is "any"."""
    return {
        "infer": lambda x, axes: x.with_shape(without(x.shape, axes)),
        "prepare": lambda source, axes: lambda x: ufunc.reduce(x, axes, source.dtype),
        "batch": lambda _, x, axes: primitive()(x, axes=shifted(axes)),
        "fresh": True,
    }


sum_p: Primitive = linear(
    "sum",
    **reduction_rules(np.add, lambda: sum_p),
    transpose=lambda cotangent, x, axes: [expand(cotangent, axes, x.type.shape)],
)


def reduce_sum(x: Array, axes: Sequence[int]) -> Array:
    return sum_p(x, axes=tuple(sorted(axes))) if axes else x


# ---- slice and update_slice
# The starts are operands, so that slices at different places share one cached program. They are
# always in range, and are constants by the time that a program is compiled.


def _slice_transpose(
    cotangent: Array, x: Linear, *starts: Array, sizes: Shape, steps: Shape
) -> Any:
    zeros = filled(x.type, 0)
    return [update_slice_p(zeros, cotangent, *starts, steps=steps, mode="add")]


slice_p: Primitive = linear(
    "slice",
    infer=lambda x, *starts, sizes, steps: x.with_shape(sizes),
    numpy=lambda x, *starts, sizes, steps: x[window(starts, sizes, steps)],
    transpose=_slice_transpose,
    batch=lambda _, x, *starts, sizes, steps: slice_p(
        x, 0, *starts, sizes=(x.shape[0], *sizes), steps=(1, *steps)
    ),
)


def slice_axis(x: Array, axis: int, start: int, size: int, step: int = 1) -> Array:
    """`size` elements along one axis, from `start` on."""
    if (start, size, step) == (0, x.shape[axis], 1):
        return x

    def along(value: int, others: Sequence[int]) -> Shape:
        return (*others[:axis], value, *others[axis + 1 :])

    starts = along(start if size else 0, [0] * x.ndim)
    sliced: Array = slice_p(x, *starts, sizes=along(size, x.shape), steps=along(step, [1] * x.ndim))
    return sliced


def flip_axis(x: Array, axis: int) -> Array:
    return slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def update_slice_in_place(x: Any, update: Any, *starts: Any, steps: Shape, mode: str) -> Any:
    key = window(starts, update.shape, steps)
    if mode == "add":
        x[key] += update
    else:
        x[key] = update
    return x


def _update_slice_transpose(
    cotangent: Array, x: Any, update: Any, *starts: Array, steps: Shape, mode: str
) -> list[Any]:
    kept = taken = None
    if isinstance(x, Linear):
        kept = cotangent
        if mode == "set":
            zeros = filled(kept.type.with_shape(update.type.shape), 0)
            kept = update_slice_p(kept, zeros, *starts, steps=steps, mode=mode)
    if isinstance(update, Linear):
        taken = slice_p(cotangent, *starts, sizes=update.type.shape, steps=steps)
    return [kept, taken]


update_slice_p: Primitive = linear(
    "update_slice",
    data=2,
    infer=lambda x, update, *starts, steps, mode: x,
    numpy=lambda x, *rest, **params: update_slice_in_place(np.array(x, order="C"), *rest, **params),
    transpose=_update_slice_transpose,
    batch=lambda mapped, x, update, *starts, steps, mode: update_slice_p(
        *all_mapped(mapped[:2], [x, update]), 0, *starts, steps=(1, *steps), mode=mode
    ),
    fresh=True,
)


def pad(x: Array, widths: Sequence[tuple[int, int]], fill: Any = 0) -> Array:
    """Surround with a scalar of the same dtype; `widths` has (before, after) for each axis."""
    shape = tuple(before + n + after for n, (before, after) in zip(x.shape, widths))
    if shape == x.shape:
        return x
    base = (
        broadcast(fill, shape)
        if isinstance(fill, Array)
        else filled(x.type.with_shape(shape), fill)
    )
    starts = [before for before, _ in widths]
    padded: Array = update_slice_p(base, x, *starts, steps=(1,) * x.ndim, mode="set")
    return padded


# ---- concatenate


def _concatenate_type(*parts: ArrayType, axis: int) -> ArrayType:
    first = parts[0]
    for part in parts:
        if part.ndim != first.ndim or without(part.shape, [axis]) != without(first.shape, [axis]):
            problem = f"cannot join shapes {first.shape} and {part.shape} along axis {axis}."
            raise located(ValueError, problem, "They must match on every other axis.")
    length = sum(part.shape[axis] for part in parts)
    return first.with_shape((*first.shape[:axis], length, *first.shape[axis + 1 :]))


def _concatenate_transpose(cotangent: Array, *parts: Any, axis: int) -> list[Array | None]:
    sizes = [part.type.shape[axis] for part in parts]
    return [
        slice_axis(cotangent, axis, start, size) if isinstance(part, Linear) else None
        for part, start, size in zip(parts, itertools.accumulate(sizes, initial=0), sizes)
    ]


concatenate_p: Primitive = linear(
    "concatenate",
    data=None,
    infer=_concatenate_type,
    numpy=lambda *parts, axis: np.concatenate(parts, axis),
    transpose=_concatenate_transpose,
    batch=lambda mapped, *parts, axis: concatenate(all_mapped(mapped, parts), axis + 1),
    fresh=True,
)


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    return parts[0] if len(parts) == 1 else concatenate_p(*parts, axis=axis)


def stack(parts: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


def positions(shape: Shape, axis: int) -> Array:
    """An array of this shape in which each element is its own index along one axis."""
    others = [other for other in range(len(shape)) if other != axis]
    return expand(as_array(np.arange(shape[axis], dtype=INT64)), others, shape)
