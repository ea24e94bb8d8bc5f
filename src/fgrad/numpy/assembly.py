"""Building arrays from parts and copies, and cutting them up."""

import itertools
import operator
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.operation import apply
from fgrad.core.types import INT64
from fgrad.numpy import introspection
from fgrad.numpy.arguments import (
    axis_number,
    integers,
    is_abstract,
    operand,
    require,
    value_for_shape,
)
from fgrad.numpy.composite import Arrays, composite, numpy_if_large
from fgrad.numpy.creation import array
from fgrad.numpy.manipulation import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_to,
    concatenate,
    moveaxis,
    ravel,
)
from fgrad.numpy.reductions import cumsum
from fgrad.numpy.selection import take
from fgrad.primitives import shapes
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import select
from fgrad.primitives.searching import searchsorted_p


@composite
def hstack(tup: Arrays, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    axis = int(bool(tup) and tup[0].ndim > 1)
    return concatenate(map(atleast_1d, tup), axis, dtype=dtype, casting=casting)


@composite
def vstack(tup: Arrays, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return concatenate(map(atleast_2d, tup), 0, dtype=dtype, casting=casting)


row_stack = vstack


@composite
def dstack(tup: Arrays) -> Any:
    return concatenate(map(atleast_3d, tup), 2)


@composite
def column_stack(tup: Arrays) -> Any:
    return concatenate([x if x.ndim > 1 else shapes.reshape(x, (x.size, 1)) for x in tup], 1)


@composite
def append(arr: Array, values: Array, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


def _nesting(arrays: Any, leaves: list[Any]) -> tuple[Any, int]:
    """The lists as tuples of leaf numbers, and their depth."""
    require(type(arrays) is not tuple, "block takes nested lists, not tuples.", TypeError)
    if type(arrays) is not list:
        leaves.append(arrays)
        return len(leaves) - 1, 0
    require(arrays, "the lists given to block cannot be empty.")
    parts, depths = zip(*[_nesting(part, leaves) for part in arrays])
    require(len(set(depths)) == 1, "the lists given to block must all have one depth.")
    return parts, depths[0] + 1


def _block(*arguments: Any) -> Any:
    *leaves, nesting, depth = arguments
    rank = max(depth, *(x.ndim for x in leaves))

    def join(part: Any, depth: int) -> Any:
        if not depth:
            return array(leaves[part], ndmin=rank)
        return concatenate([join(each, depth - 1) for each in part], -depth)

    return join(nesting, depth)


def block(arrays: Any) -> Any:
    leaves: list[Any] = []
    return apply(_block, leaves, _nesting(arrays, leaves))


@composite
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis, cuts = axis_number(axis, ary.ndim), indices_or_sections
    if type(cuts) is not tuple:
        require(cuts > 0, "the number of sections must be positive.")
        length, longer = divmod(ary.shape[axis], int(cuts))
        cuts = [part * length + min(part, longer) for part in range(1, int(cuts))]
    spans = [range(ary.shape[axis])[a:b] for a, b in itertools.pairwise([0, *cuts, None])]
    return [shapes.slice_axis(ary, axis, span.start, len(span)) for span in spans]


@composite
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Any:
    extent, count = ary.shape[axis_number(axis, ary.ndim)], indices_or_sections
    if type(count) is not tuple and count > 0:
        require(extent % count == 0, f"{extent} elements do not split into {count} equal parts.")
    return array_split(ary, count, axis)


@composite
def hsplit(ary: Array, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@composite
def vsplit(ary: Array, indices_or_sections: Any) -> Any:
    require(ary.ndim >= 2, f"vsplit needs at least two axes, not {ary.type}.")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 2)


@composite
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


@composite
def tile(A: Array, reps: Any) -> Array:
    reps = (1,) * (A.ndim - len(integers(reps))) + integers(reps)
    shape = (1,) * (len(reps) - A.ndim) + A.shape
    interleaved = list(itertools.chain(*zip(reps, shape)))
    copies = shapes.expand(A, range(0, len(interleaved), 2), tuple(interleaved))
    return shapes.reshape(copies, list(map(operator.mul, reps, shape)))


@composite
def resize(a: Array, new_shape: Any) -> Any:
    result = a.type.with_shape(integers(new_shape))
    if not a.size or not result.size:
        return filled(result, 0)
    return tile(ravel(a), -(-result.size // a.size))[: result.size].reshape(result.shape)


def _along(a: Any, axis: int | None) -> tuple[Array, int]:
    a = ravel(a) if axis is None else atleast_1d(a)
    return a, axis_number(axis or 0, a.ndim)


@composite
def _repeat_evenly(a: Array, count: int, axis: int | None) -> Array:
    a, axis = _along(a, axis)
    before, extent, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    copies = shapes.expand(a, [axis + 1], (*before, extent, count, *after))
    return shapes.reshape(copies, (*before, extent * count, *after))


@composite
def _repeat_to_length(a: Array, repeats: Array, axis: int | None, length: int) -> Any:
    a, axis = _along(a, axis)
    repeats = checked(repeats >= 0, repeats, problem="`repeats` must not be negative.")
    ends = cumsum(broadcast_to(repeats, a.shape[axis]), dtype=INT64)
    sources = searchsorted_p(ends, shapes.positions((length,), 0), side="right")
    return take(a, sources, axis, mode="clip")


def _repeat(a: Any, repeats: Any, axis: int | None) -> Any:
    if type(repeats) is not int:
        advice = "The length of its result depends on `repeats`: pass total_repeat_length=."
        repeats = value_for_shape(repeats, "repeat", advice)
        if repeats.size != 1:
            a, axis = _along(a, axis)
            return take(
                a, np.repeat(np.arange(a.shape[axis]), repeats if repeats.size else 0), axis
            )
        repeats = repeats.item()
    return _repeat_evenly(a, repeats, axis)


_repeat_elements = numpy_if_large(_repeat, np.repeat)


def repeat(
    a: Any, repeats: Any, axis: int | None = None, *, total_repeat_length: int | None = None
) -> Any:
    """Like `np.repeat`. Traced `repeats` need `total_repeat_length`, to which the result is cut,
    or filled with the last element."""
    if total_repeat_length is not None:
        return _repeat_to_length(a, repeats, axis, total_repeat_length)
    # NumPy's first copies a read-only array, which only shows when it then moves whole rows.
    moves_rows = axis not in (None, -1, introspection.ndim(a) - 1)
    return (_repeat if moves_rows else _repeat_elements)(a, repeats, axis)


def _places(obj: Any, function: str) -> Any:
    if isinstance(obj, slice) or (isinstance(obj, (list, tuple)) and not obj):
        return obj
    advice = "Its positions cannot be traced. To blank elements instead, use where or x.at[i].set."
    return value_for_shape(obj, function, advice)


@numpy_if_large
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    arr, axis = _along(arr, axis)
    extent = arr.shape[axis]
    if is_abstract(obj) and obj.ndim == 0:
        before, after = (shapes.slice_axis(arr, axis, start, extent - 1) for start in (0, 1))
        places = shapes.positions((extent,), 0)
        is_before = shapes.reshape(
            places[:-1] < places[obj], (extent - 1, *[1] * (arr.ndim - axis - 1))
        )
        return select(is_before, before, after)
    places = _places(obj, "delete")
    if isinstance(places, np.integer):
        start = range(extent)[places]
        return concatenate(array_split(arr, (start, start + 1), axis)[::2], axis)
    return take(arr, np.delete(np.arange(extent), places), axis)


@numpy_if_large
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, axis = _along(arr, axis)
    extent, places = arr.shape[axis], _places(obj, "insert")
    places = np.arange(extent)[places] if isinstance(places, slice) else np.asarray(places)
    places = np.flatnonzero(places) if places.dtype == bool else places
    require(places.dtype.kind in "iu" or not places.size, "positions must be integers.", IndexError)
    require(np.all(abs(places) <= extent), f"a position is past the length, {extent}.", IndexError)
    values = array(values, arr.dtype, ndmin=arr.ndim)
    if places.ndim == 0:
        values = moveaxis(values, 0, axis)
    count = values.shape[axis] if places.size == 1 else places.size
    values = broadcast_to(values, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    if places.size == 1:
        before, after = array_split(arr, (places.item(),), axis)
        return concatenate([before, values, after], axis)
    sources = np.insert(np.arange(extent), places.astype(INT64), extent + np.arange(count))
    return take(concatenate([arr, values], axis), sources, axis)


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    x, trim = operand(filt), trim.lower()
    require(trim in ("fb", "bf", "f", "b"), f"`trim` must be 'f', 'b' or both, not {trim!r}.")
    advice = "The shape of its result depends on the values, so it cannot be compiled or mapped."
    nonzero = value_for_shape(x, "trim_zeros", advice) != 0
    key = [slice(None)] * x.ndim
    for each in range(x.ndim) if axis is None else [axis_number(i, x.ndim) for i in integers(axis)]:
        kept = np.flatnonzero(nonzero.any(shapes.without(range(x.ndim), [each])))
        start, stop = (int(kept[0]), int(kept[-1]) + 1) if kept.size else (0, 0)
        key[each] = slice(start if "f" in trim else 0, stop if "b" in trim or not stop else None)
    return x[tuple(key)]
