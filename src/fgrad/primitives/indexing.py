"""Reading and writing at positions given by integer arrays, and sliding windows.

The indices all have one shape and address the leading axes; the other axes are taken whole.
Negative indices count from the end, and one that is out of range raises IndexError.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array, filled
from fgrad.core.errors import located
from fgrad.core.primitive import Linear, Primitive
from fgrad.core.types import INT64, ArrayType, Shape, array_type
from fgrad.primitives.arithmetic import log, power
from fgrad.primitives.elementwise import accumulate, convert, select
from fgrad.primitives.shapes import (
    all_mapped,
    expand,
    linear,
    move_axis,
    positions,
    reshape,
)

SCATTER_UFUNCS = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "minimum": np.minimum,
    "maximum": np.maximum,
}


def _gather_type(x: ArrayType, *indices: ArrayType) -> ArrayType:
    assert all(index is indices[0] and index.dtype == INT64 for index in indices)
    return x.with_shape(indices[0].shape + x.shape[len(indices) :])


def _gather(x: Any, *indices: Any) -> Any:
    try:
        if len(indices) == 1 and indices[0].shape and x.flags.c_contiguous and x.size:
            return x.take(indices[0], 0)  # Faster than indexing, for short rows.
        return x[indices]
    except IndexError as error:
        raise located(IndexError, f"{error}.") from None


def _gather_batch(mapped: Sequence[bool], x: Array, *indices: Array) -> Any:
    if not any(mapped[1:]):
        return move_axis(gather(move_axis(x, 0, len(indices)), *indices), indices[0].ndim, 0)
    lanes = all_mapped(mapped[1:], indices)
    return gather(x, positions(lanes[0].shape, 0), *lanes) if mapped[0] else gather(x, *lanes)


gather: Primitive = linear(
    "gather",
    infer=_gather_type,
    numpy=_gather,
    transpose=lambda cotangent, x, *indices: [
        scatter(filled(x.type, 0), cotangent, *indices, mode="add")
    ],
    batch=_gather_batch,
    may_fail=True,
)


def scatter_in_place(x: Any, updates: Any, *indices: Any, mode: str) -> Any:
    try:
        if mode == "set":
            x[indices] = updates
        elif not indices[0].shape:
            x[indices] = SCATTER_UFUNCS[mode](x[indices], updates)
        elif len(indices) == 1 and x.ndim > 1 and x.flags.c_contiguous and updates.size > 64:
            # NumPy's `at` is many times faster on a vector than on rows.
            rows = x.reshape(len(x), math.prod(x.shape[1:]))
            rows[indices[0], 0]  # Checks the indices, before they are scaled.
            places = indices[0][..., None] * rows.shape[1] + np.arange(rows.shape[1])
            SCATTER_UFUNCS[mode].at(x.reshape(-1), places.reshape(-1), updates.reshape(-1))
        else:
            SCATTER_UFUNCS[mode].at(x, indices, updates)
    except IndexError as error:
        raise located(IndexError, f"{error}.") from None
    return x


def _scatter_type(x: ArrayType, updates: ArrayType, *indices: ArrayType, mode: str) -> ArrayType:
    assert updates is _gather_type(x, *indices)
    return x


def _scatter_jvp(
    tangents: Sequence[Any], out: Array, x: Array, updates: Array, *indices: Array, mode: str
) -> Any:
    dx, dupdates = (
        filled(y.type, 0) if dy is None else dy for dy, y in zip(tangents, (x, updates))
    )
    if mode in ("set", "add"):
        return scatter(dx, dupdates, *indices, mode=mode)
    if mode == "multiply":
        return _scatter_product_jvp(dx, dupdates, x, updates, indices)
    if mode == "divide":
        shrinking = scatter(filled(x.type, 0), dupdates / updates, *indices, mode="add")
        share = dx * scatter(filled(x.type, 1), updates, *indices, mode="divide")
        return share if tangents[1] is None else accumulate(share, shrinking * -out)
    if mode == "power":
        return _scatter_power_jvp(dx, tangents[1], out, x, updates, indices)
    # The values that tie for an extremum share its slope evenly.
    kept, won = x == out, updates == gather(out, *indices)
    ties = scatter(convert(kept, x.dtype), convert(won, x.dtype), *indices, mode="add")
    return scatter(select(kept, dx, 0), select(won, dupdates, 0), *indices, mode="add") / ties


def _scatter_product_jvp(
    dx: Array, dupdates: Array, x: Array, updates: Array, indices: Sequence[Array]
) -> Any:
    """Each factor's slope is the product of the others, which division gives only if it is not
    zero. So the first zero factor of each element is set apart: out = x * rest * apart."""
    ones = filled(x.type, 1)
    zero, order = updates == 0, _update_order(updates, indices)
    last = filled(x.type.with_dtype(INT64), indices[0].size)
    first = scatter(last, select(zero, order, indices[0].size), *indices, mode="minimum")
    is_apart = order == gather(first, *indices)
    others = select(is_apart, 1, updates)
    rest = scatter(ones, others, *indices, mode="multiply")
    zeros = filled(x.type, 0)
    apart = scatter(zeros, select(is_apart, updates, 0), *indices, mode="add")
    apart = select(first == last, 1, apart)
    relative = select(zero, 0, dupdates) / select(zero, 1, updates)
    drest = scatter(zeros, relative, *indices, mode="add") * (x * rest * apart)
    dapart = scatter(zeros, select(is_apart, dupdates, 0), *indices, mode="add") * (x * rest)
    return accumulate(accumulate(dx * (rest * apart), drest), dapart)


def _scatter_power_jvp(
    dx: Array,
    dupdates: Array | None,
    out: Array,
    x: Array,
    updates: Array,
    indices: Sequence[Array],
) -> Any:
    """Powers of a power are one power, but for a constant factor if they cross a branch cut."""
    ones, zeros = filled(x.type, 1), filled(x.type, 0)
    exponent = scatter(ones, updates, *indices, mode="multiply")
    touched = scatter(zeros, filled(updates.type, 1), *indices, mode="set") != 0
    single = power(x, exponent)
    crossed = (abs(out - single) > 1e-3 * abs(out)) | ((single != single) & (out == out))
    lowered = power(select(crossed | ~touched | ((x == 0) & (exponent == 0)), 1, x), exponent - 1)
    share = dx * (exponent * select(crossed, out / select(crossed, x, 1), lowered))
    if dupdates is None:
        return share
    slope = select(crossed, np.nan, out * log(select(touched & (x != 0), x, 1)))
    dexponent = _scatter_product_jvp(zeros, dupdates, ones, updates, indices)
    return accumulate(share, dexponent * select(touched, slope, 0))


def _update_order(updates: Array, indices: Sequence[Array]) -> Array:
    """For each element of the updates, the turn at which it is written."""
    turns = reshape(as_array(np.arange(indices[0].size, dtype=INT64)), indices[0].shape)
    return expand(turns, range(turns.ndim, updates.ndim), updates.shape)


def _scatter_transpose(cotangent: Array, x: Any, updates: Any, *indices: Array, mode: str) -> Any:
    kept, taken = cotangent, gather(cotangent, *indices)
    if mode == "set":
        kept = scatter(cotangent, filled(taken.type, 0), *indices, mode="set")
        if indices[0].size > 1:  # Of several writes to one element, only the last is kept.
            turns = _update_order(indices[0], indices)
            unwritten = filled(array_type(cotangent.shape[: len(indices)], INT64), 0)
            is_last = gather(scatter(unwritten, turns, *indices, mode="set"), *indices) == turns
            taken = select(expand(is_last, range(turns.ndim, taken.ndim), taken.shape), taken, 0)
    return [kept, taken]


def _scatter_batch(
    mapped: Sequence[bool], x: Array, updates: Array, *indices: Array, mode: str
) -> Any:
    if any(mapped[2:]):
        x, updates, *lanes = all_mapped(mapped, [x, updates, *indices])
        return scatter(x, updates, positions(lanes[0].shape, 0), *lanes, mode=mode)
    x, updates = all_mapped(mapped[:2], [x, updates])
    x, updates = move_axis(x, 0, len(indices)), move_axis(updates, 0, indices[0].ndim)
    return move_axis(scatter(x, updates, *indices, mode=mode), len(indices), 0)


# `mode` is "set", where the last write to an element wins, or a key of SCATTER_UFUNCS.
scatter: Primitive = Primitive(
    "scatter",
    infer=_scatter_type,
    numpy=lambda x, *rest, mode: scatter_in_place(np.array(x, order="C"), *rest, mode=mode),
    jvp=_scatter_jvp,
    transpose=_scatter_transpose,
    batch=_scatter_batch,
    masks="move",
    fresh=True,
    may_fail=True,
)


def take_along_axis(x: Array, index: Array, axis: int) -> Array:
    """`index` has the shape of `x` on every other axis."""
    indices = [index if other == axis else positions(index.shape, other) for other in range(x.ndim)]
    taken: Array = gather(x, *indices)
    return taken


def inverse_order(order: Array) -> Array:
    """The permutations that undo those along the last axis."""
    *lines, places = (positions(order.shape, axis) for axis in range(order.ndim))
    inverse: Array = scatter(filled(order.type, 0), places, *lines, order, mode="set")
    return inverse


# ---- sliding windows over the trailing axes, from which convolution and pooling are composed


def _windows_type(x: ArrayType, sizes: Shape, strides: Shape, dilations: Shape) -> ArrayType:
    lead = x.ndim - len(sizes)
    spans = [dilation * (size - 1) + 1 for size, dilation in zip(sizes, dilations)]
    if min(sizes + strides + dilations) < 1:
        raise located(ValueError, "a window's size, stride and dilation must be positive.")
    if any(span > extent for span, extent in zip(spans, x.shape[lead:])):
        raise located(
            ValueError, f"a window spanning {tuple(spans)} does not fit in {x.shape[lead:]}."
        )
    counts = [(n - span) // stride + 1 for n, span, stride in zip(x.shape[lead:], spans, strides)]
    return x.with_shape((*x.shape[:lead], *counts, *sizes))


def _prepare_windows(source: ArrayType, sizes: Shape, strides: Shape, dilations: Shape) -> Any:
    shape, lead = _windows_type(source, sizes, strides, dilations).shape, source.ndim - len(sizes)

    def run(x: Any) -> Any:
        steps = [math.prod(pair) for pair in zip(x.strides[lead:] * 2, strides + dilations)]
        return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:lead], *steps))

    return run


def _overlap_add(x: Any, extents: Shape, strides: Shape, dilations: Shape) -> Any:
    rank = len(extents)
    counts, sizes = x.shape[-2 * rank : -rank], x.shape[-rank:]
    out: Any = np.zeros(x.shape[: -2 * rank] + extents, x.dtype)
    for offset in itertools.product(*map(range, sizes)):
        starts = [position * dilation for position, dilation in zip(offset, dilations)]
        window = [slice(a, a + n * step, step) for a, n, step in zip(starts, counts, strides)]
        out[(..., *window)] += x[(..., *offset)]
    return out


def _windows_transpose(cotangent: Array, x: Linear, sizes: Shape, **spacing: Shape) -> list[Array]:
    return [overlap_add(cotangent, extents=x.type.shape[-len(sizes) :], **spacing)]


# (..., *extents) -> (..., *counts, *sizes)
windows: Primitive = linear(
    "windows",
    infer=_windows_type,
    prepare=_prepare_windows,
    transpose=_windows_transpose,
    batch=lambda _, x, **params: windows(x, **params),
)
# (..., *counts, *sizes) -> (..., *extents), adding where windows overlap
overlap_add: Primitive = linear(
    "overlap_add",
    infer=lambda x, extents, **_: x.with_shape(x.shape[: -2 * len(extents)] + extents),
    numpy=_overlap_add,
    transpose=lambda cotangent, x, extents, **spacing: [
        windows(cotangent, sizes=x.type.shape[-len(extents) :], **spacing)
    ],
    batch=lambda _, x, **params: overlap_add(x, **params),
    fresh=True,
)
