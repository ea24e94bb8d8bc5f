"""Differences, integrals, interpolation and convolution of sampled data."""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.types import BOOL, FLOAT64
from fgrad.numpy import reductions
from fgrad.numpy.arguments import (
    axis_number,
    axis_numbers,
    cast_safely,
    inexact,
    one_of,
    operand,
    promoted,
    require,
)
from fgrad.numpy.composite import Weak, WeakArrays, composite, numpy_if_large
from fgrad.numpy.manipulation import atleast_1d, concatenate, flip, ravel, stack
from fgrad.numpy.sorting import argsort, searchsorted
from fgrad.numpy.ufuncs import isfinite, where
from fgrad.primitives import shapes
from fgrad.primitives.convolution import convolve_p
from fgrad.primitives.elementwise import conjugate, convert, select


def _part(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def _as_line(x: Array, axis: int, ndim: int) -> Array:
    return shapes.reshape(x, [len(x) if each == axis else 1 for each in range(ndim)])


@composite
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    require(n >= 0, f"the order of a difference must not be negative, got {n}.")
    if n == 0:
        return a
    axis = axis_number(axis, a.ndim)
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [
        x if x.ndim else shapes.broadcast(x, edge) for x in (prepend, a, append) if x is not None
    ]
    a = concatenate(parts, axis)
    for _ in range(min(n, a.shape[axis])):
        later, earlier = _part(a, axis, 1, None), _part(a, axis, None, -1)
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


@composite
def ediff1d(ary: Array, to_end: Array | None = None, to_begin: Array | None = None) -> Any:
    parts = (to_begin, ravel(ary)[1:] - ravel(ary)[:-1], to_end)
    return concatenate(
        [cast_safely(x, ary.dtype, "same_kind") for x in parts if x is not None], None
    )


def _slopes(f: Array, spacing: Array, axis: int, edge_order: int) -> Any:
    require(f.shape[axis] > edge_order, f"gradient needs at least {edge_order + 1} points.")
    if spacing.ndim:
        require(spacing.shape == (f.shape[axis],), f"the coordinates do not fit axis {axis}.")
        steps = _as_line(diff(inexact(spacing)), axis, f.ndim)
        before, after = _part(steps, axis, None, -1), _part(steps, axis, 1, None)
        chords, span = diff(f, axis=axis) / steps, before + after
        inner = _part(chords, axis, None, -1) * (after / span) + _part(chords, axis, 1, None) * (
            before / span
        )
        first, last = _part(chords, axis, None, 1), _part(chords, axis, -1, None)
    else:
        inner = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (2 * spacing)
        ends = _part(f, axis, None, 2), _part(f, axis, -2, None)
        first, last = (diff(end, axis=axis) / spacing for end in ends)
    if edge_order == 2:  # A parabola's chord has the mean of the slopes at its ends.
        first, last = (
            2 * first - _part(inner, axis, None, 1),
            2 * last - _part(inner, axis, -1, None),
        )
    return concatenate([convert(part, f.dtype) for part in (first, inner, last)], axis)


@composite
def _gradient(f: Array, spacings: WeakArrays, axis: Any, edge_order: int) -> Any:
    one_of("edge_order", edge_order, 1, 2)
    require(f.dtype != BOOL, "gradient takes numbers, not booleans.", TypeError)
    axes, spacings = axis_numbers(axis, f.ndim), list(spacings or [operand(1.0)])
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    require(len(spacings) == len(axes), "give one spacing, or one for each axis.", TypeError)
    found = [_slopes(inexact(f), step, each, edge_order) for step, each in zip(spacings, axes)]
    return found[0] if len(found) == 1 else tuple(found)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    return _gradient(f, varargs, axis, edge_order)


@composite
def trapezoid(y: Array, x: Array | None = None, dx: Weak | None = None, axis: int = -1) -> Any:
    """Like NumPy's. `dx` is 1 by default."""
    own = axis_number(axis, y.ndim)
    widths: Any = 1.0 if dx is None else dx
    if x is not None:
        widths = _as_line(diff(x), own, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return reductions.sum(widths * (_part(y, own, 1, None) + _part(y, own, None, -1)) / 2.0, axis)


@composite
def unwrap(
    p: Array, discont: Weak | None = None, axis: int = -1, *, period: Weak | None = None
) -> Any:
    """Like NumPy's. `period` is 2 pi by default."""
    axis, period = axis_number(axis, p.ndim), operand(math.tau) if period is None else period
    steps = diff(p, axis=axis)
    dtype = promoted(steps, period)[0].dtype
    half = period / 2 if dtype.kind == "f" else period // 2
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    parts = _part(p, axis, None, 1), _part(p, axis, 1, None) + reductions.cumsum(jumps, axis)
    return concatenate([convert(part, dtype) for part in parts], axis)


@numpy_if_large
@composite
def interp(
    x: Array,
    xp: Array,
    fp: Array,
    left: Weak | None = None,
    right: Weak | None = None,
    period: Array | None = None,
) -> Any:
    require(xp.ndim == 1 and xp.size and fp.shape == xp.shape, "xp and fp must be equal lines.")
    x, xp = (cast_safely(each, FLOAT64, "safe") for each in (x, xp))
    fp = convert(fp, np.promote_types(fp.dtype, FLOAT64))
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = x % period, argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    below, above = (
        end if given is None else given for given, end in ((left, fp[0]), (right, fp[-1]))
    )
    if len(xp) == 1:
        return where(x < xp[0], below, where(x > xp[0], above, fp[0]))
    # Each knot starts a segment. The last one repeats the slope before it.
    usable = isfinite(fp[1:]) & isfinite(fp[:-1]) & (diff(xp) > 0)
    slopes = select(usable, diff(fp), 0) / select(usable, diff(xp), 1)
    slopes = concatenate([slopes, slopes[-1:]])
    # Beside an infinite value there is no slope, and all of the segment but its knot is infinite.
    between = concatenate([select(usable, fp[:-1], fp[:-1] + fp[1:]), fp[-1:]])
    segment = searchsorted(xp[1:], x, "right")
    offset = x - xp[segment]
    inner = slopes[segment] * offset + ravel(stack([fp, between], 1))[2 * segment + (offset != 0)]
    return where(x < xp[0], below, where(x > xp[-1], above, inner))


def _convolution(a: Array, v: Array, mode: str, late: bool) -> Any:
    """With `late`, a "same" result that cannot be centred starts one element later."""
    require(a.ndim == v.ndim == 1 and a.size and v.size, "both arrays must be lines with elements.")
    short, long = sorted((a.size, v.size))
    spans = {
        "full": (0, long + short - 1),
        "same": ((short - 1 + late) // 2, long),
        "valid": (short - 1, long - short + 1),
    }
    start, size = spans[one_of("mode", mode, *spans)]
    return convolve_p(*promoted(a, v), start=start, size=size)


@composite
def convolve(a: Array, v: Array, mode: str = "full") -> Any:
    return _convolution(atleast_1d(a), atleast_1d(v), mode, False)


@composite
def correlate(a: Array, v: Array, mode: str = "valid") -> Any:
    return _convolution(a, conjugate(flip(v)), mode, a.size < v.size)
