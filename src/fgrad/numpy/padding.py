"""`pad`, in all of NumPy's named modes."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.numpy import introspection, reductions, ufuncs
from fgrad.numpy.arguments import axis_number, cast, one_of, require
from fgrad.numpy.composite import Weak, composite
from fgrad.numpy.creation import linspace
from fgrad.numpy.quantiles import median
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import flip_axis, slice_axis

_STATISTICS = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": median,
}
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(("edge", "wrap", "empty")),
}


def _pairs(value: Any, ndim: int, name: str) -> Any:
    """A length for each side of each axis."""
    pairs = np.asarray(value)
    require(pairs.dtype.kind in "iu", f"`{name}` must hold integers.", TypeError)
    require((pairs >= 0).all(), f"`{name}` must not be negative.")
    return np.broadcast_to(pairs, (ndim, 2)).tolist()


def _continued(x: Array, axis: int, width: int, mode: str, odd: bool) -> Array:
    """What follows `x` when it is wrapped round or mirrored."""
    extent, grown = x.shape[axis], x
    while True:  # Each round doubles the length, and keeps whole periods.
        length, skipped = grown.shape[axis], int(mode == "reflect")
        count = min(extent + width - length, length - skipped)
        piece = slice_axis(
            grown if mode == "wrap" else flip_axis(grown, axis), axis, skipped, count
        )
        if odd:
            piece = convert(2 * slice_axis(grown, axis, length - 1, 1) - piece, x.dtype)
        if count == width:
            return piece
        grown = shapes.concatenate([grown, piece], axis)
        if grown.shape[axis] == extent + width:
            return slice_axis(grown, axis, extent, width)


def _margin(x: Array, axis: int, width: int, mode: str, option: Any) -> Any:
    """The padding after the end of an axis."""
    extent, shape = x.shape[axis], (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant":
        return shapes.broadcast(cast(option, x.dtype), shape)
    require(extent, f"cannot extend the empty axis {axis} in mode {mode!r}.")
    edge = slice_axis(x, axis, extent - 1, 1)
    if mode == "linear_ramp":
        ramp = linspace(option, edge.squeeze(axis), width, False, dtype=x.dtype, axis=axis)
        return flip_axis(ramp, axis)
    if mode in _STATISTICS:
        length = min(option, extent)
        edge = _STATISTICS[mode](slice_axis(x, axis, extent - length, length), axis, keepdims=True)
        edge = convert(
            edge if x.type.inexact or not edge.type.inexact else ufuncs.rint(edge), x.dtype
        )
    elif mode != "edge" and extent > 1:
        return _continued(x, axis, width, mode, option == "odd")
    return shapes.broadcast(edge, shape)


def _source(x: Array, axis: int, width: int, mode: str, option: Any, at_end: bool) -> Array:
    """The part of `x` that a margin is made from. Its gradient then touches no more than that."""
    extent = x.shape[axis]
    length = min(extent, max(option, 1) if mode in _STATISTICS else width + 1)
    return slice_axis(x, axis, extent - length if at_end != (mode == "wrap") else 0, length)


@composite
def _pad(
    array: Array,
    pad_width: Any,
    mode: str,
    constant_values: Weak | None = None,
    end_values: Array | None = None,
    stat_length: Any = None,
    reflect_type: str = "even",
) -> Array:
    widths = _pairs(pad_width, array.ndim, "pad_width")
    values = end_values if constant_values is None else constant_values
    if mode in ("constant", "empty") and (values is None or not values.ndim):
        return shapes.pad(array, widths, 0 if values is None else cast(values, array.dtype))
    options: Any = [(one_of("reflect_type", reflect_type, "even", "odd"),) * 2] * array.ndim
    if mode in _STATISTICS:
        lengths = 2**62 if stat_length is None else stat_length
        options = _pairs(lengths, array.ndim, "stat_length")
    elif mode in ("constant", "linear_ramp"):
        options = (
            [(0, 0)] * array.ndim if values is None else shapes.broadcast(values, (array.ndim, 2))
        )
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, options)):
        parts = [array]
        if before:
            start = flip_axis(_source(array, axis, before, mode, first, False), axis)
            parts.insert(0, flip_axis(_margin(start, axis, before, mode, first), axis))
        if after:
            parts.append(
                _margin(_source(array, axis, after, mode, last, True), axis, after, mode, last)
            )
        array = shapes.concatenate(parts, axis)
    return array


def pad(array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Any:
    """Like `np.pad`. `mode` cannot be a function."""
    allowed = _OPTIONS[one_of("mode", mode, *_OPTIONS)]
    for name in kwargs:
        require(name == allowed, f"pad's mode {mode!r} does not take `{name}`.")
    if isinstance(pad_width, dict):
        ndim = introspection.ndim(array)
        given = {axis_number(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(ndim)]
    return _pad(array, pad_width, mode, **kwargs)
