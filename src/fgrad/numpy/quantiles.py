"""Medians and quantiles, with and without NaN."""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array, filled
from fgrad.core.types import FLOAT64, INT64
from fgrad.numpy import reductions
from fgrad.numpy.arguments import axis_numbers, inexact, one_of, require
from fgrad.numpy.composite import Function, Weak, composite
from fgrad.numpy.manipulation import concatenate, moveaxis
from fgrad.numpy.selection import take_along_axis
from fgrad.numpy.sorting import argsort
from fgrad.numpy.statistics import weights_for
from fgrad.numpy.ufuncs import ceil, clip, floor, isinf, isnan, rint, where
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert
from fgrad.primitives.searching import order_statistic, searchsorted_p
from fgrad.primitives.shapes import broadcast, reshape, without


def _plotting_position(alpha: float, beta: float) -> Function:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _closest_observation(n: Any, q: Any) -> Any:
    place = n * q - 1.5
    return floor(place) + ((place != floor(place)) | (floor(place) % 2 == 0))


# For each method, the place among `n` sorted values of quantile `q` (Hyndman and Fan, 1996).
_EXACT: dict[str, Function] = {
    "inverted_cdf": lambda n, q: ceil(n * q - 1),
    "closest_observation": _closest_observation,
    "lower": lambda n, q: floor((n - 1) * q),
    "higher": lambda n, q: ceil((n - 1) * q),
    "nearest": lambda n, q: rint((n - 1) * q),
}
_INTERPOLATED: dict[str, Function] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (floor((n - 1) * q) + ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (ceil(n * q - 1) + floor(n * q - 1) + 1) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


class _Samples:
    """An array as rows, each of which holds the values that one result comes from."""

    def __init__(self, a: Array, axis: Any, skip_nan: bool) -> None:
        self.shape, self.axes = a.shape, axis_numbers(axis, a.ndim)
        self.rows = self.as_rows(a)
        self.count: Any = self.rows.shape[-1]
        self.undefined: Any = None
        if a.type.inexact and skip_nan:
            self.count = reductions.sum(~isnan(self.rows), -1, keepdims=True)
            self.undefined = self.count == 0
            # The same values, but what led to a NaN now adds nothing to a derivative.
            self.rows = where(isnan(self.rows), math.nan, self.rows)
        elif a.type.inexact:
            self.undefined = reductions.any(isnan(self.rows), -1, keepdims=True)

    def as_rows(self, a: Array) -> Array:
        length = math.prod(self.shape[axis] for axis in self.axes)
        moved = moveaxis(a, self.axes, range(-len(self.axes), 0))
        return reshape(moved, (*without(self.shape, self.axes), length))

    def ranked(self, places: Any) -> Any:
        shape = (*self.rows.shape[:-1], places.shape[-1])
        if not self.rows.shape[-1]:
            return filled(inexact(self.rows).type.with_shape(shape), math.nan)
        ranks = clip(convert(clip(places, None, self.count - 1), INT64), 0, None)
        return order_statistic(self.rows, broadcast(ranks, shape))

    def neighbours(self, places: Any) -> tuple[Any, Any]:
        both, count = self.ranked(places), places.shape[-1] // 2
        return both[..., :count], both[..., count:]

    def result(self, values: Array, leading: tuple[int, ...], keepdims: bool) -> Array:
        values = values if self.undefined is None else where(self.undefined, math.nan, values)
        kept = [1 if axis in self.axes else n for axis, n in enumerate(self.shape)]
        shape = kept if keepdims else without(self.shape, self.axes)
        return reshape(moveaxis(values, -1, 0), (*leading, *shape))


def _median(name: str, skip_nan: bool) -> Function:
    def median(
        a: Array,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        samples = _Samples(a, axis, skip_nan)
        middle = (samples.count - as_array(np.array([1, 0]))) // 2
        low, high = map(inexact, samples.neighbours(middle))
        return samples.result(where(samples.count % 2 == 1, low, (low + high) / 2), (), keepdims)

    median.__name__ = median.__qualname__ = name
    return composite(median)


def _weighted(samples: _Samples, q: Array, weights: Array, skip_nan: bool) -> Any:
    weights = checked(weights >= 0, weights, problem="the weights must not be negative.")
    rows, weights = samples.rows, convert(samples.as_rows(weights), FLOAT64)
    order = argsort(rows)
    weights = where(isnan(rows), 0, weights) if skip_nan else weights
    totals = reductions.cumsum(take_along_axis(weights, order), -1)
    shares = where(totals == 0, -1, totals / totals[..., -1:])
    wanted = broadcast(convert(q, FLOAT64), (*rows.shape[:-1], q.size))
    places = clip(searchsorted_p(shares, wanted, side="left"), 0, rows.shape[-1] - 1)
    return take_along_axis(rows, take_along_axis(order, places))


def _interpolated(samples: _Samples, places: Any, dtype: Any) -> Any:
    # The last value is reached from the one before it, so that `q` = 1 has a slope too.
    below = floor(places) - (places == samples.count - 1)
    low, high = (convert(x, dtype) for x in samples.neighbours(concatenate([below, below + 1], -1)))
    share = convert(places - below, dtype)
    low = where((share == 1) & isinf(low), high, low)
    return where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))


def _quantile(name: str, skip_nan: bool, whole: int) -> Function:
    def quantile(
        a: Array,
        q: Weak,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Array | None = None,
    ) -> Array:
        one_of("method", method, *_EXACT, *_INTERPOLATED)
        require(a.dtype.kind != "c", f"{name} takes real numbers.", TypeError)
        dtype = inexact(a).dtype if q.type.weak else np.result_type(a.dtype, inexact(q).dtype)
        problem = f"`q` must be in the range [0, {whole}]."
        flat = reshape(inexact(checked((q >= 0) & (q <= whole), q, problem=problem)), (q.size,))
        flat, samples = flat / whole, _Samples(a, axis, skip_nan)
        if weights is not None:
            require(method == "inverted_cdf", "only the method 'inverted_cdf' takes weights.")
            spread = broadcast(weights_for(a, weights, axis), a.shape)
            values = _weighted(samples, flat, spread, skip_nan)
        elif method in _EXACT:
            values = samples.ranked(_EXACT[method](samples.count, flat))
        else:
            values = _interpolated(samples, _INTERPOLATED[method](samples.count, flat), dtype)
        return samples.result(values, q.shape, keepdims)

    quantile.__name__ = quantile.__qualname__ = name
    return composite(quantile)


median, nanmedian = _median("median", False), _median("nanmedian", True)
quantile, nanquantile = _quantile("quantile", False, 1), _quantile("nanquantile", True, 1)
percentile = _quantile("percentile", False, 100)
nanpercentile = _quantile("nanpercentile", True, 100)
