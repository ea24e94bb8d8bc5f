"""Weighted means, covariances, and the reductions that skip NaN."""

import inspect
import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.types import FLOAT64
from fgrad.numpy import reductions
from fgrad.numpy.arguments import axis_numbers, operand, require
from fgrad.numpy.composite import Function, composite, numpy_if_large
from fgrad.numpy.manipulation import atleast_2d, concatenate, diagonal, squeeze
from fgrad.numpy.ufuncs import clip, conjugate, isnan, maximum, rint, sqrt, where
from fgrad.primitives import shapes
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert, make_complex, select, stop_gradient_p


def weights_for(a: Array, weights: Array, axis: Any) -> Array:
    """Weights that were given for all of `a` or for the reduced axes, ready to broadcast."""
    if weights.shape == a.shape:
        return weights
    require(axis is not None, "weights of another shape than the array need an `axis`.", TypeError)
    axes = axis_numbers(axis, a.ndim)
    fits = weights.shape == tuple(a.shape[each] for each in axes)
    require(fits, f"weights of shape {weights.shape} do not fit axis {axis} of shape {a.shape}.")
    ordered = shapes.transpose(weights, shapes.inverse_permutation(axes))
    return shapes.reshape(ordered, [n if each in axes else 1 for each, n in enumerate(a.shape)])


@composite
def average(
    a: Array,
    axis: Any = None,
    weights: Array | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """Like NumPy's, but weights that sum to zero give NaN or infinity instead of an error."""
    if weights is None:
        result = reductions.mean(a, axis, keepdims=keepdims)
        total = operand(
            result.dtype.type(math.prod(a.shape[i] for i in axis_numbers(axis, a.ndim)))
        )
    else:
        dtype = np.result_type(a.dtype, weights.dtype, *[FLOAT64] * (not a.type.inexact))
        weights = convert(weights_for(a, weights, axis), dtype)
        total = reductions.sum(weights, axis, keepdims=keepdims)
        result = reductions.sum(a * weights, axis, keepdims=keepdims) / total
    return (result, shapes.broadcast(total, result.shape)) if returned else result


def _observation_weights(weights: Array, count: int, whole: bool) -> Any:
    require(weights.shape == (count,), f"{count} observations need as many weights.", RuntimeError)
    weights = convert(weights, FLOAT64)
    valid = (weights >= 0) & (weights == rint(weights)) if whole else weights >= 0
    problem = "weights must not be negative, and `fweights` must be whole numbers."
    return checked(valid, weights, problem=problem)


@composite
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [m] if y is None else [m, y]
    require(all(x.ndim <= 2 for x in given), "cov takes arrays of at most two axes.")
    dtype = np.result_type(*[x.dtype for x in given], FLOAT64) if dtype is None else dtype
    rows = [convert(x.T if x.ndim == 2 and not rowvar else atleast_2d(x), dtype) for x in given]
    data, ddof = concatenate(rows), int(not bias) if ddof is None else ddof
    count, weights = data.shape[1], None
    for each, whole in ((fweights, True), (aweights, False)):
        if each is not None:
            weights = _observation_weights(each, count, whole) * (1 if weights is None else weights)
    centre = average(data, 1, weights, keepdims=True)
    centred = data - centre
    if weights is None:
        return squeeze(centred @ conjugate(centred).T / max(count - ddof, 0))
    total = reductions.sum(weights)
    lost = ddof if aweights is None else ddof * reductions.sum(weights * aweights) / total
    return squeeze(centred @ conjugate(centred * weights).T / maximum(total - lost, 0))


def _within_one(x: Array) -> Any:
    """Undo rounding past -1 or 1. That is no kink, so the slope stays whole."""
    return x + stop_gradient_p(clip(x, -1, 1) - x)


@composite
def corrcoef(x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = sqrt(diagonal(covariance).real)
    result = covariance / spread[:, None] / spread
    if result.dtype.kind == "c":
        return make_complex(_within_one(result.real), _within_one(result.imag))
    return _within_one(result)


# ---- NaN as missing data. It is replaced with `where`, so it adds nothing to any derivative.


def _replaced(a: Array, fill: Any) -> Any:
    return where(isnan(a), fill, a) if a.type.inexact else a


def _present(a: Array, mask: Array | None) -> Any:
    if not a.type.inexact:
        return mask
    return a == a if mask is None else (a == a) & mask


def _skipping(reduce: Function, prepare: Function) -> Function:
    """`reduce`, with the same parameters, on the arguments that `prepare` makes of those given."""

    def skipping(**given: Any) -> Any:
        return prepare(reduce, **given)

    skipping.__name__ = skipping.__qualname__ = f"nan{reduce.__name__}"
    skipping.__signature__ = inspect.signature(reduce)  # type: ignore[attr-defined]
    return composite(skipping)


def _as(fill: Any) -> Function:
    return lambda reduce, a, **options: reduce(_replaced(a, fill), **options)


def _left_out(reduce: Function, a: Array, where: Array | None = None, **options: Any) -> Any:
    return reduce(a, where=_present(a, where), **options)


def _extremum(reduce: Function, a: Array, where: Array | None = None, **options: Any) -> Any:
    result = reduce(
        _replaced(a, reductions.bound(a.dtype, reduce is reductions.min)), where=where, **options
    )
    if not a.type.inexact or options.get("initial") is not None:
        return result
    absent = reductions.all(a != a, options.get("axis"), keepdims=options.get("keepdims", False))
    return select(absent, math.nan, result)


def _position(reduce: Function, a: Array, **options: Any) -> Any:
    found = reduce(_replaced(a, reductions.bound(a.dtype, reduce is reductions.argmin)), **options)
    if not a.type.inexact:
        return found
    return checked(reductions.any(a == a, **options), found, problem="a slice holds only NaN.")


def _spread(reduce: Function, a: Array, where: Array | None = None, **options: Any) -> Any:
    present = _present(a, where)
    result = reduce(a, where=present, **options)
    if not a.type.inexact:
        return result
    axis, keepdims = options.get("axis"), options.get("keepdims", False)
    count = reductions.sum(shapes.broadcast(present, a.shape), axis, keepdims=keepdims)
    return select(count > (options.get("correction") or options.get("ddof", 0)), result, math.nan)


nansum, nancumsum = _skipping(reductions.sum, _as(0)), _skipping(reductions.cumsum, _as(0))
nanprod, nancumprod = _skipping(reductions.prod, _as(1)), _skipping(reductions.cumprod, _as(1))
nanmax = numpy_if_large(_skipping(reductions.max, _extremum))
nanmin = numpy_if_large(_skipping(reductions.min, _extremum))
nanargmax = _skipping(reductions.argmax, _position)
nanargmin = _skipping(reductions.argmin, _position)
nanmean = _skipping(reductions.mean, _left_out)
nanvar, nanstd = _skipping(reductions.var, _spread), _skipping(reductions.std, _spread)
