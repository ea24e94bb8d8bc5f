"""Reductions other than the sum, running totals, and sorting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.primitive import Primitive
from fgrad.core.types import INT64, ArrayType, Shape, array_type
from fgrad.primitives.elementwise import Masked, accumulate, convert, select, unmasked
from fgrad.primitives.indexing import take_along_axis
from fgrad.primitives.ordering import stable_order
from fgrad.primitives.shapes import (
    all_mapped,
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
    without,
)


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


def _shift(x: Array, axis: int, fill: int) -> Array:
    """Move elements one place towards the end of an axis."""
    widths = [(int(other == axis), 0) for other in range(x.ndim)]
    return pad(slice_axis(x, axis, 0, x.shape[axis] - 1), widths, fill) if x.size else x


def _prod_jvp(tangents: Sequence[Array], out: Array, x: Array, axes: Shape) -> Array | None:
    """The product rule on a tree of pairs. It never divides, so zeros are right at any order."""
    if x.size == 0:
        return None
    dx = tangents[0]
    for axis in sorted(axes):
        while x.shape[axis] > 1:
            half, odd = divmod(x.shape[axis], 2)
            a, da, b, db = (
                slice_axis(y, axis, start, half) for start in (0, half) for y in (x, dx)
            )
            x, dx = (
                concatenate([pairs, slice_axis(y, axis, 2 * half, 1)], axis) if odd else pairs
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


argmax_p = _position("argmax", np.argmax)
argmin_p = _position("argmin", np.argmin)
argsort_p = _along_axis(
    "argsort",
    infer=lambda x, axis: array_type(x.shape, INT64),
    numpy=stable_order,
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


def _recurrence(factors: Any, terms: Any, axis: int) -> Any:
    """Over spans that double in length, so that NumPy is called only a few times."""
    scales, totals = (np.array(np.moveaxis(x, axis, 0)) for x in (factors, terms))
    span = 1
    while span < len(totals):
        totals[span:] += scales[span:] * totals[:-span]
        scales[2 * span :] *= scales[span:-span]
        span *= 2
    return np.moveaxis(totals, 0, axis)


def _recurrence_jvp(
    tangents: Sequence[Any], out: Array, factors: Array, _: Array, axis: int
) -> Any:
    dfactors, dterms = tangents
    if dfactors is not None:
        carried = dfactors * _shift(out, axis, 0)
        dterms = carried if dterms is None else accumulate(dterms, carried)
    return recurrence_p(factors, dterms, axis=axis)


def _recurrence_transpose(cotangent: Any, factors: Array, _: Any, axis: int) -> list[Any]:
    def backwards(factors: Array) -> Array:
        later = _shift(flip_axis(factors, axis), axis, 1)
        return flip_axis(recurrence_p(later, flip_axis(unmasked(cotangent), axis), axis=axis), axis)

    if not isinstance(cotangent, Masked):
        return [None, backwards(factors)]
    reached = flip_axis(cumsum_p(flip_axis(cotangent.mask, axis), axis=axis), axis)
    return [None, Masked(backwards(select(reached, factors, 0)), reached, applied=True)]


# `(factors, terms)`: out[0] = terms[0], and out[i] = factors[i] * out[i - 1] + terms[i].
recurrence_p: Primitive = Primitive(
    "recurrence",
    infer=lambda factors, terms, axis: terms,
    numpy=_recurrence,
    jvp=_recurrence_jvp,
    transpose=_recurrence_transpose,
    batch=lambda mapped, *xs, axis: recurrence_p(*all_mapped(mapped, xs), axis=axis + 1),
    masks="own",
    fresh=True,
)


def _cumprod_jvp(tangents: Sequence[Array], out: Array, x: Array, axis: int) -> Any:
    """The product rule, one factor after another. Like `_prod_jvp`, it never divides."""
    return recurrence_p(x, tangents[0] * _shift(out, axis, 1), axis=axis)


def _running_extremum_jvp(tangents: Sequence[Array], out: Array, x: Array, axis: int) -> Array:
    """The latest element to reach the extremum takes its slope."""
    reached = select(x == out, positions(x.shape, axis), 0)
    return take_along_axis(tangents[0], cummax_p(reached, axis=axis), axis)


cumprod_p = _along_axis("cumprod", **_running_rules(np.multiply), jvp=_cumprod_jvp)
cummax_p: Primitive = _along_axis("cummax", **_running_rules(np.maximum), jvp=_running_extremum_jvp)
cummin_p = _along_axis("cummin", **_running_rules(np.minimum), jvp=_running_extremum_jvp)
