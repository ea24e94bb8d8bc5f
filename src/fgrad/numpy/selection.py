"""Functions that pick or replace elements by position or by mask.

NumPy's `put`, `place` and the like write into their argument. Here they need `inplace=False` and
return the result, so that code written for NumPy fails instead of losing its write.
"""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import BOOL
from fgrad.numpy import ufuncs
from fgrad.numpy.arguments import (
    axis_number,
    cast,
    integers,
    one_of,
    operand,
    promoted,
    require,
)
from fgrad.numpy.composite import Arrays, Weak, WeakArrays, composite, numpy_if_large
from fgrad.numpy.creation import asarray
from fgrad.numpy.indexing import as_int64
from fgrad.numpy.manipulation import atleast_1d, broadcast_arrays, ravel
from fgrad.numpy.reductions import cumsum
from fgrad.primitives import elementwise, shapes
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert

# Beyond this many, a pass over the data for each choice costs too much.
_FEW_CHOICES = 8


def _positions(indices: Array, extent: int, mode: str) -> Any:
    is_integer = indices.dtype.kind in "biu" or not indices.size
    require(is_integer, f"indices must be integers, not {indices.dtype}.", TypeError)
    indices = as_int64(indices)
    if one_of("mode", mode, "raise", "wrap", "clip") == "raise" or not extent:
        return indices
    return indices % extent if mode == "wrap" else ufuncs.clip(indices, 0, extent - 1)


def _positive_positions(indices: Array, extent: int, mode: str) -> Any:
    places = _positions(indices, extent, mode)
    if mode != "raise":
        return places
    problem = f"an index is outside the range from 0 to {extent - 1}."
    return checked((places >= 0) & (places < extent), places, problem=problem)


@numpy_if_large
@composite
def take(
    a: Array, indices: Array, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Any:
    a = ravel(a) if axis is None else atleast_1d(a)
    axis = axis_number(axis or 0, a.ndim)
    return a[(slice(None),) * axis + (_positions(indices, a.shape[axis], mode),)]


def _key_along(a: Array, indices: Array, axis: int) -> tuple[Any, ...]:
    require(
        indices.dtype.kind in "iu", f"indices must be integers, not {indices.type}.", IndexError
    )
    require(indices.ndim == a.ndim, f"{a.type} and its indices {indices.type} differ in rank.")
    key: list[Any] = list(np.indices((*a.shape[:axis], 1, *a.shape[axis + 1 :]), sparse=True))
    key[axis] = indices
    return tuple(key)


@composite
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Any:
    arr = ravel(arr) if axis is None else arr
    return arr[_key_along(arr, indices, axis_number(axis or 0, arr.ndim))]


def refuse_in_place(function: str, inplace: bool) -> None:
    if inplace:
        raise located(
            TypeError,
            f"{function} would write into an array, but fgrad's arrays cannot be changed.",
            f"Write x = fgrad.numpy.{function}(x, ..., inplace=False), or use x.at[i].set(y).",
        )


@composite
def put_along_axis(
    arr: Array, indices: Array, values: Weak, axis: int | None, *, inplace: bool = True
) -> Any:
    refuse_in_place("put_along_axis", inplace)
    target = ravel(arr) if axis is None else arr
    key = _key_along(target, indices, axis_number(axis or 0, target.ndim))
    return target.at[key].set(values).reshape(arr.shape)


def _cycled(values: Array, places: Any, dtype: Any) -> Any:
    """`values`, repeated as often as needed, at these places."""
    if values.size == 1:
        return shapes.reshape(cast(values, dtype), ())
    return take(cast(values, dtype), places, mode="wrap")


@composite
def put(a: Array, ind: Array, v: Weak, mode: str = "raise", *, inplace: bool = True) -> Any:
    refuse_in_place("put", inplace)
    if not v.size:
        return a
    values = _cycled(v, np.arange(ind.size), a.dtype)
    return ravel(a).at[_positions(ravel(ind), a.size, mode)].set(values).reshape(a.shape)


def _mask_for(a: Array, mask: Array) -> Array:
    require(mask.size == a.size, f"the mask {mask.type} and the array {a.type} differ in size.")
    return shapes.reshape(convert(mask, BOOL), a.shape)


@composite
def putmask(a: Array, mask: Array, values: Weak, *, inplace: bool = True) -> Any:
    refuse_in_place("putmask", inplace)
    mask, places = _mask_for(a, mask), np.arange(a.size).reshape(a.shape)
    return elementwise.where(mask, _cycled(values, places, a.dtype), a) if values.size else a


@composite
def place(arr: Array, mask: Array, vals: Weak, *, inplace: bool = True) -> Any:
    refuse_in_place("place", inplace)
    mask = _mask_for(arr, mask)
    if not vals.size:
        return checked(~mask, arr, problem="cannot insert from an empty array.")
    places = cumsum(mask).reshape(arr.shape) - 1
    return elementwise.where(mask, _cycled(vals, places, arr.dtype), arr)


@composite
def fill_diagonal(a: Array, val: Weak, wrap: bool = False, *, inplace: bool = True) -> Any:
    refuse_in_place("fill_diagonal", inplace)
    require(
        a.ndim == 2 or (a.ndim and len(set(a.shape)) == 1 < a.ndim), f"{a.type} has no diagonal."
    )
    step = sum(math.prod(a.shape[axis + 1 :]) for axis in range(a.ndim))
    span = slice(None, a.shape[1] ** 2 if a.ndim == 2 and not wrap else None, step)
    values = _cycled(val, np.arange(len(range(a.size)[span])), a.dtype)
    return ravel(a).at[span].set(values).reshape(a.shape)


@composite
def choose(a: Array, choices: WeakArrays, out: None = None, mode: str = "raise") -> Any:
    require(choices, "choose needs at least one choice.")
    index = _positive_positions(a, len(choices), mode)
    if len(choices) > _FEW_CHOICES:
        table = shapes.stack(broadcast_arrays(*promoted(*choices)))
        return table[(index, *np.indices(table.shape[1:], sparse=True))]
    index, *options = broadcast_arrays(index, *promoted(*choices))
    # A mask for each choice, unlike a gather, keeps the others' slopes out of the derivative.
    result = options[0]
    for number, option in enumerate(options[1:], 1):
        result = elementwise.where(index == number, option, result)
    return result


@composite
def select(condlist: Arrays, choicelist: WeakArrays, default: Weak | None = None) -> Any:
    """Like `np.select`. `default` is 0 by default."""
    require(len(condlist) == len(choicelist) > 0, "select needs one choice for each condition.")
    require(all(c.dtype == BOOL for c in condlist), "the conditions must be boolean.", TypeError)
    *choices, result = promoted(*choicelist, operand(0) if default is None else default)
    for condition, choice in zip(condlist[::-1], choices[::-1]):
        result = elementwise.where(condition, choice, result)
    return result


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """Like NumPy's, but each function sees all of `x`, so it must work element by element."""
    x = asarray(x)
    conditions = [operand(c) for c in condlist] if isinstance(condlist, (list, tuple)) else None
    if conditions is None or (x.ndim and conditions and not conditions[0].ndim):
        whole = operand(condlist)
        conditions = [whole] if whole.ndim <= x.ndim else list(whole)
    count = len(conditions)
    require(len(funclist) in (count, count + 1), f"{count} conditions need as many functions.")

    def piece(function: Any) -> Any:
        with np.errstate(all="ignore"):  # It also sees the elements outside its domain.
            return asarray(function(x, *args, **kw) if callable(function) else function, x.dtype)

    result = shapes.broadcast(piece(funclist[count] if len(funclist) > count else 0), x.shape)
    for condition, function in zip(conditions, funclist):
        result = ufuncs.where(condition, piece(function), result)
    return result


@composite
def ravel_multi_index(multi_index: Arrays, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    dims = integers(dims)
    modes = mode if type(mode) is tuple else (mode,) * len(dims)
    require(len(multi_index) == len(dims) == len(modes), f"shape {dims} needs an index per axis.")
    require(0 < math.prod(dims) < 2**63, f"cannot number the elements of shape {dims}.")
    axes = list(zip(multi_index, dims, modes))
    flat: Any = 0
    for index, extent, each in axes if one_of("order", order, "C", "F") == "C" else axes[::-1]:
        flat = flat * extent + _positive_positions(index, extent, each)
    return flat


@numpy_if_large
@composite
def unravel_index(indices: Array, shape: Any, order: str = "C") -> tuple[Array, ...]:
    step = -1 if one_of("order", order, "C", "F") == "C" else 1
    shape = integers(shape)
    rest, found = _positive_positions(indices, math.prod(shape), "raise"), []
    for extent in shape[::step][:-1]:
        quotient = rest // extent
        found.append(rest - quotient * extent)
        rest = quotient
    return tuple([*found, rest][::step]) if shape else ()
