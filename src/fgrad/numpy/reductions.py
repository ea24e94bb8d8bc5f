"""Sums, extrema, means and running totals."""

import builtins
import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.primitive import Primitive
from fgrad.core.types import BOOL, FLOAT32, INT64, DType, Shape, real_dtype
from fgrad.numpy import ufuncs
from fgrad.numpy.arguments import axis_number, axis_numbers, cast, inexact, require
from fgrad.numpy.composite import Function, Weak, composite, numpy_if_large
from fgrad.numpy.manipulation import atleast_1d, diagonal, ravel
from fgrad.primitives import arithmetic, elementwise, reductions
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.shapes import broadcast, pad, reshape, sum_p, without

_WIDEST = {"b": INT64, "i": INT64, "u": np.dtype("uint64")}


def _for_totals(a: Array, dtype: Any) -> Array:
    """Sums and products of small integers are 64 bits wide."""
    return convert(a, _WIDEST.get(a.dtype.kind, a.dtype) if dtype is None else dtype)


def reduced_axes(axis: Any, ndim: int) -> Shape:
    """NumPy lets a 0-d array be reduced over axis 0 or -1."""
    return () if ndim == 0 and axis in (0, -1) else tuple(sorted(axis_numbers(axis, ndim)))


def kept(x: Array, shape: Shape, axes: Shape, keepdims: bool) -> Array:
    return reshape(x, [1 if axis in axes else n for axis, n in enumerate(shape)]) if keepdims else x


def _masked(a: Array, where: Array | None, neutral: Any) -> Any:
    if where is None:
        return a
    require(where.dtype == BOOL, f"`where` must be boolean, not {where.dtype}.", TypeError)
    return elementwise.where(broadcast(where, a.shape), a, neutral)


def _reduce(primitive: Primitive, a: Array, axis: Any, keepdims: bool) -> Array:
    axes = reduced_axes(axis, a.ndim)
    return kept(primitive(a, axes=axes) if axes else a, a.shape, axes, keepdims)


def _total(name: str, primitive: Primitive, combine: Function, neutral: int) -> Function:
    def total(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Weak | None = None,
        where: Array | None = None,
    ) -> Any:
        result = _reduce(primitive, _masked(_for_totals(a, dtype), where, neutral), axis, keepdims)
        return result if initial is None else combine(cast(initial, result.dtype), result)

    total.__name__ = total.__qualname__ = name
    return composite(total)


sum = _total("sum", sum_p, ufuncs.add, 0)
prod = _total("prod", reductions.prod_p, ufuncs.multiply, 1)


def bound(dtype: DType, highest: bool) -> Any:
    """The greatest or the least value of a dtype."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if highest else np.iinfo(dtype).min
    infinity = math.inf if highest else -math.inf
    return {"b": highest, "f": infinity, "c": complex(infinity, infinity)}[dtype.kind]


def _extremum(name: str, primitive: Primitive, combine: Function) -> Function:
    def extremum(
        a: Array,
        axis: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Weak | None = None,
        where: Array | None = None,
    ) -> Any:
        if initial is None:
            require(where is None, f"{name} has no identity, so `where` needs `initial`.")
            return _reduce(primitive, a, axis, keepdims)
        initial, axes = cast(initial, a.dtype), reduced_axes(axis, a.ndim)
        if not a.size:
            return kept(broadcast(initial, without(a.shape, axes)), a.shape, axes, keepdims)
        a = _masked(a, where, bound(a.dtype, name == "min"))
        return combine(initial, _reduce(primitive, a, axis, keepdims))

    extremum.__name__ = extremum.__qualname__ = name
    return composite(extremum)


amax = max = _extremum("max", reductions.max_p, ufuncs.maximum)
amin = min = _extremum("min", reductions.min_p, ufuncs.minimum)


@composite
def ptp(a: Array, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def any(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Any:
    return sum(a, axis, bool, out, keepdims, None, where)


def all(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Any:
    return prod(a, axis, bool, out, keepdims, None, where)


@numpy_if_large
@composite
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(convert(a, BOOL), axis, keepdims=keepdims)


def _count(a: Array, axis: Any, keepdims: bool, where: Array | None) -> Any:
    if where is None:
        return math.prod(a.shape[each] for each in axis_numbers(axis, a.ndim))
    return sum(broadcast(where, a.shape), axis, keepdims=keepdims)


def _divided(total: Array, count: Any) -> Array:
    """In the total's dtype. A count may be too large for float16."""
    working = np.promote_types(inexact(total).dtype, FLOAT32)
    count = convert(count, real_dtype(working)) if isinstance(count, Array) else count
    return convert(convert(total, working) / count, total.dtype)


@composite
def mean(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
) -> Array:
    result = inexact(a).dtype if dtype is None else np.dtype(dtype)
    total = sum(a, axis, FLOAT32 if result == np.float16 else result, None, keepdims, None, where)
    return convert(_divided(total, _count(a, axis, keepdims, where)), result)


_mean = mean  # `var` and `std` have a parameter of that name.


def _spread(name: str, finish: Function) -> Function:
    def spread(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Array | None = None,
        mean: Weak | None = None,
        correction: float | None = None,
    ) -> Any:
        require(correction is None or ddof == 0, "give `ddof` or `correction`, not both.")
        centred = a - (_mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean)
        squares = centred.real**2 + centred.imag**2 if a.dtype.kind == "c" else centred**2
        freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
        freedom = builtins.max(freedom, 0) if where is None else ufuncs.maximum(freedom, 0)
        return finish(_divided(sum(squares, axis, dtype, None, keepdims, None, where), freedom))

    spread.__name__ = spread.__qualname__ = name
    return composite(spread)


def root_of_squares(total: Array) -> Any:
    """The square root of a sum of squares. Like that of `abs`, its slope at zero is zero."""
    root = arithmetic.sqrt(select(total == 0, 1, inexact(total)))
    return convert(select(total == 0, 0, root), total.dtype)


var = _spread("var", lambda variance: variance)
std = _spread("std", root_of_squares)


def along(primitive: Primitive, a: Array, axis: int | None) -> Array:
    """Apply a primitive that works along one axis; with no axis, on the flattened array."""
    a = ravel(a) if axis is None else atleast_1d(a)
    result: Array = primitive(a, axis=axis_number(axis or 0, a.ndim))
    return result


@composite
def argmax(a: Array, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Array:
    return kept(along(reductions.argmax_p, a, axis), a.shape, reduced_axes(axis, a.ndim), keepdims)


@composite
def argmin(a: Array, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Array:
    return kept(along(reductions.argmin_p, a, axis), a.shape, reduced_axes(axis, a.ndim), keepdims)


@composite
def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return along(reductions.cumsum_p, _for_totals(a, dtype), axis)


@composite
def cumprod(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return along(reductions.cumprod_p, _for_totals(a, dtype), axis)


def _cumulative(name: str, running: Function, neutral: int) -> Function:
    def cumulative(
        x: Array,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: None = None,
        include_initial: bool = False,
    ) -> Array:
        require(axis is not None or x.ndim < 2, f"{name} of {x.type} needs an `axis`.")
        totals = running(x, axis, dtype)
        axis = axis_number(axis or 0, totals.ndim)
        widths = [(int(include_initial and each == axis), 0) for each in range(totals.ndim)]
        return pad(totals, widths, neutral)

    cumulative.__name__ = cumulative.__qualname__ = name
    return composite(cumulative)


cumulative_sum = _cumulative("cumulative_sum", cumsum, 0)
cumulative_prod = _cumulative("cumulative_prod", cumprod, 1)


@composite
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Any:
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)
