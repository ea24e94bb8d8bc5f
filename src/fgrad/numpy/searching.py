"""Functions whose results have as many elements as a mask has true ones.

Uncompiled, they count. Under `jit` and `vmap` they take `size`, to which the result is cut, or
filled with `fill_value`.
"""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import borrow, filled
from fgrad.core.types import BOOL, INT64, array_type
from fgrad.numpy import introspection, ufuncs
from fgrad.numpy.arguments import axis_number, cast, require, value_for_shape
from fgrad.numpy.composite import Weak, composite
from fgrad.numpy.creation import asarray
from fgrad.numpy.manipulation import atleast_1d, ravel, stack
from fgrad.numpy.reductions import cumsum
from fgrad.numpy.selection import take
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import convert, select


@composite
def true_places(mask: Array, size: int) -> Any:
    """The flat positions of the first `size` true elements. Where there are too few, -1."""
    mask = ravel(convert(mask, BOOL))
    slots = select(mask, ufuncs.minimum(cumsum(mask) - 1, size), size)
    places = filled(array_type((size + 1,), INT64), -1)
    return places.at[slots].set(shapes.positions(mask.shape, 0))[:size]


@composite
def _nonzero(a: Array, size: int, fill_value: Any) -> tuple[Array, ...]:
    fills = fill_value if type(fill_value) is tuple else (fill_value or 0,) * a.ndim
    require(len(fills) == a.ndim, f"`fill_value` needs one index for each axis of {a.type}.")
    places = rest = true_places(a, size)
    found = []
    for extent in a.shape[:0:-1]:
        rest, index = rest // max(extent, 1), rest % max(extent, 1)
        found.append(index)
    return tuple(select(places < 0, fill, x) for x, fill in zip([rest, *found[::-1]], fills))


def nonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> Any:
    require(introspection.ndim(a), "nonzero needs an array with at least one axis.")
    if size is not None:
        return _nonzero(a, size, fill_value)
    return tuple(map(borrow, np.nonzero(value_for_shape(a, "nonzero"))))


def flatnonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> Any:
    return nonzero(ravel(a), size=size, fill_value=fill_value)[0]


def argwhere(a: Any, *, size: int | None = None, fill_value: Any = None) -> Any:
    places = stack(nonzero(atleast_1d(a), size=size, fill_value=fill_value), 1)
    return places if introspection.ndim(a) else places[:, :0]


def where(
    condition: Any,
    x: Any = None,
    y: Any = None,
    /,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """Choose from `x` where `condition` holds, and else from `y`. With neither, `nonzero`.

    The branch that is not chosen adds nothing to a derivative, even if its slope is NaN.
    """
    if x is None and y is None:
        return nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None or size is not None or fill_value is not None:
        require(False, "where takes both of `x` and `y`, or neither and then perhaps `size`.")
    return ufuncs.where(condition, x, y)


@composite
def _compress(condition: Array, a: Array, axis: int, size: int, fill_value: Weak) -> Any:
    shape, fill = (*a.shape[:axis], size, *a.shape[axis + 1 :]), cast(fill_value, a.dtype)
    if not a.shape[axis]:
        return shapes.broadcast(fill, shape)
    places = true_places(condition, size)
    found = shapes.expand(places >= 0, shapes.without(range(a.ndim), [axis]), shape)
    return ufuncs.where(found, take(a, places, axis), fill)


def compress(
    condition: Any,
    a: Any,
    axis: int | None = None,
    out: None = None,
    *,
    size: int | None = None,
    fill_value: Any = 0,
) -> Any:
    require(introspection.ndim(condition) == 1, "the condition must have one axis.")
    a = ravel(a) if axis is None else atleast_1d(a)
    axis = axis_number(axis or 0, a.ndim)
    if size is not None and out is None:
        return _compress(condition, a, axis, size, fill_value)
    mask = value_for_shape(condition, "compress")
    if axis == 0 and len(mask) == len(a) and out is None:
        return a[mask.astype(bool, copy=False)]
    return take(a, np.flatnonzero(mask), axis, out)


def extract(condition: Any, arr: Any, *, size: int | None = None, fill_value: Any = 0) -> Any:
    if size is None:  # Unless a mask has long runs, its positions are quicker to use than it is.
        return take(arr, flatnonzero(value_for_shape(condition, "extract")))
    return compress(ravel(condition), arr, size=size, fill_value=fill_value)


def ix_(*args: Any) -> tuple[Array, ...]:
    def line(axis: int, given: Any) -> Array:
        x = asarray(given, INT64 if isinstance(given, (list, tuple)) and not given else None)
        require(x.ndim == 1, "each index of ix_ must have one axis.")
        x = flatnonzero(x) if x.dtype == BOOL else x
        return shapes.reshape(x, [x.size if each == axis else 1 for each in range(len(args))])

    return tuple(line(axis, given) for axis, given in enumerate(args))
