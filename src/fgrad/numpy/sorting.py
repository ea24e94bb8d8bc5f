"""Sorting, and searching sorted arrays. Every sort is stable."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import INT64
from fgrad.numpy import ufuncs
from fgrad.numpy.arguments import axis_number, integers, one_of, promoted, reject, require
from fgrad.numpy.composite import Arrays, Function, composite, numpy_if_large
from fgrad.numpy.manipulation import flip, moveaxis, ravel
from fgrad.numpy.reductions import all, along, sum
from fgrad.numpy.selection import take_along_axis
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.reductions import argsort_p, sort_p
from fgrad.primitives.searching import argpartition_p, partition_p, searchsorted_p

# Up to this many pairs, comparing them all is quicker than a call to NumPy from compiled code.
FEW_PAIRS = 1024


def _check_kind(function: str, kind: str | None, order: Any) -> None:
    one_of("kind", kind, None, "quicksort", "mergesort", "heapsort", "stable", "introselect")
    reject(function, order=order)


@composite
def sort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Any:
    _check_kind("sort", kind, order)
    axis = axis if axis is None else axis_number(axis, a.ndim)
    if descending:
        return flip(along(sort_p, flip(a, axis), axis), axis)
    return along(sort_p, a, axis)


@composite
def argsort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Any:
    _check_kind("argsort", kind, order)
    if not descending:
        return along(argsort_p, a, axis)
    places = along(argsort_p, flip(a, axis), axis)
    return places.shape[axis or 0] - 1 - flip(places, axis)


@composite
def sort_complex(a: Array) -> Array:
    single = a.dtype == np.complex64 or a.dtype.char in "bhBH"
    return convert(sort(a), np.complex64 if single else np.complex128)


@composite
def lexsort(keys: Arrays, axis: int = -1) -> Any:
    require(keys, "lexsort needs at least one key.", TypeError)
    require(len({key.shape for key in keys}) == 1, "the keys must all have one shape.")
    if not keys[0].ndim:
        return filled(keys[0].type.with_dtype(INT64), 0)
    order = argsort(keys[0], axis)
    for key in keys[1:]:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def _partial_sort(name: str, primitive: Function) -> Function:
    def function(
        a: Array, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
    ) -> Any:
        _check_kind(name, kind, order)
        lines = ravel(a) if axis is None else moveaxis(a, axis, -1)
        extent = lines.shape[-1]
        for rank in integers(kth):
            require(not a.size or -extent <= rank < extent, f"kth={rank} is out of bounds.")
        return moveaxis(primitive(lines, ranks=integers(kth)), -1, axis or 0)

    function.__name__ = function.__qualname__ = name
    return composite(function)


partition = _partial_sort("partition", partition_p)
argpartition = _partial_sort("argpartition", argpartition_p)


@composite
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array | None = None) -> Any:
    one_of("side", side, "left", "right")
    require(a.ndim == 1, f"the sorted array must have one axis, but is {a.type}.")
    if sorter is not None:
        require(sorter.shape == a.shape, "`sorter` must have the shape of the array.")
        a = a[sorter]
    a, v = promoted(a, v)
    if a.size * v.size > FEW_PAIRS or a.dtype.kind == "c":
        return searchsorted_p(a, v, side=side)
    v = v[..., None]  # NaN sorts last.
    return sum((a <= v) | (v != v) if side == "right" else ~(a >= v) & (a == a), -1)


@numpy_if_large
@composite
def digitize(x: Array, bins: Array, right: bool = False) -> Any:
    require("c" not in x.dtype.kind + bins.dtype.kind, "digitize takes real numbers.", TypeError)
    require(bins.ndim == 1, f"`bins` must have one axis, but is {bins.type}.")
    rising, falling = all(bins[1:] >= bins[:-1]), all(bins[1:] <= bins[:-1])
    rising = checked(rising | falling, rising, problem="`bins` must rise or fall throughout.")
    places = searchsorted(select(rising, bins, flip(bins)), x, "left" if right else "right")
    return ufuncs.where(rising, places, len(bins) - places)
