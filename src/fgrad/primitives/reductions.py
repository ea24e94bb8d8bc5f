"""Reductions other than the sum, running totals, and sorting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.primitive import Primitive
from fgrad.core.types import INT64, ArrayType, Shape, array_type
from fgrad.primitives.elementwise import accumulate, convert, select
from fgrad.primitives.indexing import take_along_axis
from fgrad.primitives.shapes import (
    concatenate,
    expand,
    flip_axis,
    linear,
    pad,
    positions,
    reduce_sum,
    reduction_rules,
    reshape,
    slice_axis,
    transpose,
    without,
)

_LONG_LINE = 1024


def _nonempty_type(name: str, x: ArrayType, axes: Sequence[int]) -> ArrayType:
    if any(x.shape[axis] == 0 for axis in axes):
        raise located(ValueError, f"{name} of no elements has no value: the array is {x}.")
    return x.with_shape(without(x.shape, axes))


def _extremum_jvp(tangents: Sequence[Array], out: Array, x: Array, axes: Shape) -> Array:
    """The elements that tie for the extremum share its slope evenly."""
    won = (x == expand(out, axes, x.shape)) | (x != x)
    return reduce_sum(select(won, tangents[0], 0), axes) / reduce_sum(convert(won, x.dtype), axes)


def _extremum(name: str, ufunc: np.ufunc) -> Primitive:
    rules = reduction_rules(ufunc, lambda: primitive)
    rules["infer"] = lambda x, axes: _nonempty_type(name, x, axes)
    primitive: Primitive = Primitive(name, jvp=_extremum_jvp, **rules)
    return primitive


max_p = _extremum("max", np.maximum)
min_p = _extremum("min", np.minimum)


def _shift(x: Array, axis: int, distance: int, fill: int) -> Array:
    """Move elements towards the end of an axis."""
    widths = [(distance if other == axis else 0, 0) for other in range(x.ndim)]
    return pad(slice_axis(x, axis, 0, x.shape[axis] - distance), widths, fill)


def _prod_jvp(tangents: Sequence[Array], out: Array, x: Array, axes: Shape) -> Array | None:
    """The product rule on a tree of pairs. It never divides, so zeros are right at any order."""
    if x.size == 0:
        return None
    order = (*axes, *without(range(x.ndim), axes))
    x, dx = (
        reshape(transpose(y, order), (x.size // out.size, *out.shape)) for y in (x, tangents[0])
    )
    while x.shape[0] > 1:
        half, odd = divmod(x.shape[0], 2)
        a, da, b, db = (slice_axis(y, 0, start, half) for start in (0, half) for y in (x, dx))
        x, dx = (
            concatenate([pairs, slice_axis(y, 0, 2 * half, 1)], 0) if odd else pairs
            for pairs, y in ((a * b, x), (accumulate(da * b, a * db), dx))
        )
    return reshape(dx, out.shape)


prod_p: Primitive = Primitive("prod", jvp=_prod_jvp, **reduction_rules(np.multiply, lambda: prod_p))


def _along_axis(name: str, **rules: Any) -> Primitive:
    primitive: Primitive = Primitive(
        name, batch=lambda _, x, axis: primitive(x, axis=axis + 1), fresh=True, **rules
    )
    return primitive


def _position(name: str, function: Any) -> Primitive:
    return _along_axis(
        name,
        infer=lambda x, axis: _nonempty_type(name, x, [axis]).with_dtype(INT64),
        numpy=lambda x, axis: function(x, axis).astype(INT64, copy=False),
    )


def _stable_order(x: Any, axis: int) -> Any:
    """NumPy's unstable sort of long lines is several times faster, and the same if nothing ties."""
    if x.dtype.char in "fd" and x.shape[axis] >= _LONG_LINE:
        order = np.argsort(x, axis)
        lines = np.moveaxis(np.take_along_axis(x, order, axis), axis, 0)
        if (lines[:-1] < lines[1:]).all():
            return order
    return np.argsort(x, axis, kind="stable")


argmax_p = _position("argmax", np.argmax)
argmin_p = _position("argmin", np.argmin)
argsort_p = _along_axis(
    "argsort",
    infer=lambda x, axis: array_type(x.shape, INT64),
    numpy=lambda x, axis: _stable_order(x, axis).astype(INT64, copy=False),
)
sort_p = _along_axis(
    "sort",
    infer=lambda x, axis: x,
    numpy=lambda x, axis: np.sort(x, axis),
    jvp=lambda tangents, out, x, axis: take_along_axis(tangents[0], argsort_p(x, axis=axis), axis),
)


def _running_rules(ufunc: np.ufunc) -> dict[str, Any]:
    return {
        "infer": lambda x, axis: x,
        "numpy": lambda x, axis: ufunc.accumulate(x, axis, x.dtype),
    }


cumsum_p: Primitive = linear(
    "cumsum",
    **_running_rules(np.add),
    transpose=lambda cotangent, x, axis: [
        flip_axis(cumsum_p(flip_axis(cotangent, axis), axis=axis), axis)
    ],
    batch=lambda _, x, axis: cumsum_p(x, axis=axis + 1),
    fresh=True,
)


def _cumprod_jvp(tangents: Sequence[Array], out: Array, x: Array, axis: int) -> Array:
    """The product rule over spans that double in length. Like `_prod_jvp`, it never divides."""
    dx, span = tangents[0], 1
    while span < x.shape[axis]:
        before, dbefore = _shift(x, axis, span, 1), _shift(dx, axis, span, 0)
        x, dx, span = x * before, accumulate(dx * before, x * dbefore), 2 * span
    return dx


def _running_extremum_jvp(tangents: Sequence[Array], out: Array, x: Array, axis: int) -> Array:
    """The latest element to reach the extremum takes its slope."""
    reached = select(x == out, positions(x.shape, axis), 0)
    return take_along_axis(tangents[0], cummax_p(reached, axis=axis), axis)


cumprod_p = _along_axis("cumprod", **_running_rules(np.multiply), jvp=_cumprod_jvp)
cummax_p: Primitive = _along_axis("cummax", **_running_rules(np.maximum), jvp=_running_extremum_jvp)
cummin_p = _along_axis("cummin", **_running_rules(np.minimum), jvp=_running_extremum_jvp)
