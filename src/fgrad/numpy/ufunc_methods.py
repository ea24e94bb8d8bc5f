"""The methods of ufuncs with two operands: reduce, accumulate, reduceat, outer and at."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.numpy import reductions, statistics, ufuncs
from fgrad.numpy.arguments import axis_number, cast, reject, require, value_for_shape
from fgrad.numpy.composite import Function, Weak, composite, numpy_if_large
from fgrad.numpy.creation import asarray
from fgrad.numpy.manipulation import concatenate, moveaxis, stack
from fgrad.numpy.selection import refuse_in_place
from fgrad.numpy.ufuncs import IMPLEMENTATIONS
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import convert
from fgrad.primitives.reductions import cummax_p, cummin_p, cumprod_p, cumsum_p
from fgrad.transforms.loops import scan

_REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.logical_or: partial(reductions.sum, dtype=bool),
    np.logical_and: partial(reductions.prod, dtype=bool),
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.fmax: statistics.nanmax,
    np.fmin: statistics.nanmin,
}
_RUNNING: dict[np.ufunc, Function] = {
    np.add: cumsum_p,
    np.multiply: cumprod_p,
    np.logical_or: cumsum_p,
    np.logical_and: cumprod_p,
    np.maximum: cummax_p,
    np.minimum: cummin_p,
}
_UPDATES: dict[np.ufunc, str] = {
    np.add: "add", np.subtract: "subtract", np.multiply: "multiply", np.divide: "divide",
    np.power: "power", np.maximum: "max", np.minimum: "min",
}  # fmt: skip


def _is_associative(original: np.ufunc) -> bool:
    return original.identity is not None or original in _REDUCTIONS or original is np.lcm


def _in_loop_dtype(original: np.ufunc, a: Array, dtype: Any) -> Array:
    if dtype is None and original in (np.logical_and, np.logical_or, np.logical_xor):
        dtype = bool
    return convert(a, original.reduce(np.ones(1, a.dtype), dtype=dtype).dtype)


def _in_pairs(combine: Function, rows: Array) -> Any:
    while len(rows) > 1:
        half = len(rows) // 2
        pairs = combine(rows[:half], rows[half : 2 * half])
        rows = concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    return rows[0]


def _running_in_pairs(combine: Function, rows: Array) -> Any:
    """The running totals of the pairs are those at the odd places, and give the even ones."""
    if len(rows) < 2:
        return rows
    odd = _running_in_pairs(combine, combine(rows[:-1:2], rows[1::2]))
    return rows.at[1::2].set(odd).at[2::2].set(combine(odd[: (len(rows) - 1) // 2], rows[2::2]))


def _in_turn(combine: Function, rows: Array) -> Any:
    if len(rows) < 2:
        return rows
    if combine is ufuncs.subtract:  # Adding the negatives gives the same bits.
        return cumsum_p(concatenate([rows[:1], -rows[1:]]), axis=0)
    step = lambda total, row: (convert(combine(total, row), rows.dtype),) * 2
    return concatenate([rows[:1], scan(step, rows[0], rows[1:])[1]])


@composite
def reduce(
    original: Any,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Weak | None = None,
    where: Array | None = None,
) -> Any:
    array = _in_loop_dtype(original, array, dtype)
    if original in _REDUCTIONS:
        options = {"dtype": array.dtype} if original in (np.add, np.multiply) else {}
        function = _REDUCTIONS[original]
        return function(array, axis, keepdims=keepdims, initial=initial, where=where, **options)
    axes, name = reductions.reduced_axes(axis, array.ndim), original.__name__
    require(len(axes) < 2 or _is_associative(original), f"{name} reduces one axis at a time.")
    identity = (
        None if original.identity is None else np.array(original.identity).astype(array.dtype)
    )
    if where is not None:
        require(identity is not None, f"{name} has no identity, so it does not take `where`.")
        array = ufuncs.where(shapes.broadcast(where, array.shape), array, identity)
    shape = shapes.without(array.shape, axes)
    count = math.prod(array.shape[each] for each in axes)
    rows = shapes.reshape(moveaxis(array, axes, range(len(axes))), (count, *shape))
    first = identity if initial is None else cast(initial, array.dtype)
    if initial is not None or (first is not None and count < 2):
        rows = concatenate([shapes.broadcast(asarray(first), (1, *shape)), rows])
    require(len(rows), f"{name} has no identity, so it cannot reduce no elements.")
    combine = IMPLEMENTATIONS[original]
    result = _in_pairs(combine, rows) if _is_associative(original) else _in_turn(combine, rows)[-1]
    return reductions.kept(result, array.shape, axes, keepdims)


@composite
def accumulate(
    original: Any, array: Array, axis: int = 0, dtype: Any = None, out: None = None
) -> Any:
    require(array.ndim, "cannot accumulate on a scalar.", TypeError)
    array, axis = _in_loop_dtype(original, array, dtype), axis_number(axis, array.ndim)
    if original in _RUNNING:
        return _RUNNING[original](array, axis=axis)
    running = _running_in_pairs if _is_associative(original) else _in_turn
    return moveaxis(running(IMPLEMENTATIONS[original], moveaxis(array, axis, 0)), 0, axis)


def reduceat(
    original: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: None = None
) -> Any:
    reject("reduceat", out=out)
    rows = moveaxis(_in_loop_dtype(original, asarray(array), dtype), axis, 0)
    starts = value_for_shape(indices, "reduceat", "For traced segments, use x.at[segments].add(y).")
    require(((starts >= 0) & (starts < len(rows))).all(), "an index is out of range.", IndexError)
    starts = starts.astype(np.int64)
    lengths = np.maximum(np.diff(starts, append=len(rows)), 1)
    if original in _UPDATES or not len(starts):
        segments = np.repeat(np.arange(len(starts)), lengths - 1)
        skipped = np.cumsum(lengths - 1) - (lengths - 1)
        later = (starts + 1 - skipped)[segments] + np.arange(len(segments))
        totals = getattr(rows[starts].at[segments], _UPDATES.get(original, "add"))(rows[later])
    else:
        totals = stack(
            [
                reduce(original, rows[a : a + n]) if n > 1 else rows[a]
                for a, n in zip(starts, lengths)
            ]
        )
    return moveaxis(totals, 0, axis)


def outer(original: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return IMPLEMENTATIONS[original](shapes.reshape(a, a.shape + (1,) * b.ndim), b, **options)


def at(original: np.ufunc, a: Any, indices: Any, b: Any, /, *, inplace: bool = True) -> Any:
    refuse_in_place(f"{original.__name__}.at", inplace)
    require(original in _UPDATES, f"fgrad has no {original.__name__}.at.", TypeError)
    return getattr(asarray(a).at[indices], _UPDATES[original])(b)


@cache
def methods_of(original: np.ufunc) -> dict[str, Function]:
    if (original.nin, original.nout) != (2, 1) or original.signature:
        return {}
    methods: dict[str, Function] = {f.__name__: partial(f, original) for f in (outer, at)}
    for f in (reduce, accumulate, reduceat):
        methods[f.__name__] = numpy_if_large(partial(f, original), getattr(original, f.__name__))
    return methods
