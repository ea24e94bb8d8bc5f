"""Counting values into bins. Counts are flat in the values, and linear in the weights."""

import math
import operator
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import FLOAT64, INT64, array_type
from fgrad.numpy import reductions
from fgrad.numpy.arguments import inexact, operand, require, value_for_shape
from fgrad.numpy.composite import Arrays, composite, numpy_if_large
from fgrad.numpy.creation import asarray, linspace
from fgrad.numpy.manipulation import ravel
from fgrad.numpy.sorting import searchsorted
from fgrad.numpy.ufuncs import isfinite, minimum
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.shapes import reshape

_NEGATIVE = "bincount takes no negative values."


def _tally(slots: Array, weights: Array | None, length: int) -> Any:
    zeros = filled(array_type((length,), INT64 if weights is None else weights.dtype), 0)
    return zeros.at[slots].add(1 if weights is None else weights)


@composite
def _bincount(x: Array, weights: Array | None = None, length: int = 0, fits: bool = False) -> Any:
    require(weights is None or weights.shape == x.shape, "the weights must have the shape of x.")
    slots, weights = convert(x, INT64), None if weights is None else convert(weights, FLOAT64)
    if fits:
        return _tally(slots, weights, length)
    slots = checked(slots >= 0, minimum(slots, length), problem=_NEGATIVE)
    return _tally(slots, weights, length + 1)[:length]


@numpy_if_large
def bincount(
    x: Any, /, weights: Any = None, minlength: int = 0, *, length: int | None = None
) -> Any:
    """Like NumPy's. Under `jit` it needs `length`, and leaves out values that are not below it."""
    x = x if isinstance(x, np.ndarray) else operand(x)
    require(x.ndim == 1 and minlength >= 0, "bincount takes one axis, and no negative `minlength`.")
    require(x.dtype.kind in "biu" or not x.size, "bincount takes integers.", TypeError)
    if length is not None:
        return _bincount(x, weights, length)
    values = value_for_shape(x, "bincount", "Its length depends on the values: pass length=.")
    require(values.min(initial=0) >= 0, _NEGATIVE)
    return _bincount(x, weights, max(minlength, int(values.max()) + 1 if x.size else 0), True)


@composite
def _even_edges(a: Array, count: int, limits: Array | None = None) -> Any:
    require(count > 0, "the number of bins must be positive.")
    dtype = inexact(a).dtype
    if limits is None and not a.size:
        return linspace(0, 1, count + 1, dtype=dtype)
    low, high = map(inexact, (reductions.min(a), reductions.max(a)) if limits is None else limits)
    valid = (low <= high) & isfinite(low) & isfinite(high)
    low = checked(valid, low, problem="the range of a histogram must be finite and not reversed.")
    margin = convert(low == high, low.dtype) / 2
    return linspace(low - margin, high + margin, count + 1, dtype=dtype)


@composite
def _rising(edges: Array) -> Any:
    require(edges.ndim == 1 and edges.size, "`bins` must be a number, a name or a list of edges.")
    return checked(reductions.all(edges[1:] >= edges[:-1]), edges, problem="`bins` must rise.")


def _is_list(bins: Any) -> bool:
    return isinstance(bins, (list, tuple, range)) or getattr(bins, "ndim", 0) > 0


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str):
        advice = "The number of bins depends on the values: pass that number, or the edges."
        require(weights is None, "the number of bins cannot be estimated with weights.", TypeError)
        bins = len(np.histogram_bin_edges(value_for_shape(a, "histogram", advice), bins, range)) - 1
    return _rising(bins) if _is_list(bins) else _even_edges(a, operator.index(bins), range)


def _bin_numbers(x: Array, edges: Array, even: bool) -> tuple[Any, Any]:
    """Each value's bin, and whether it has one. The last bin includes its upper edge."""
    count, inside = len(edges) - 1, (x >= edges[0]) & (x <= edges[-1])
    if not even:
        return searchsorted(edges[1:-1], x, "right"), inside
    scaled = select(inside, (x - edges[0]) * (count / (edges[-1] - edges[0])), 0)
    guess = minimum(convert(scaled, INT64), count - 1)
    # Rounding may have put a value that lies at an edge in the bin beside its own.
    upper = edges[1:].at[-1].set(math.inf)
    return guess - (x < edges[guess]) + (x >= upper[guess]), inside


@composite
def _histogram(
    columns: Arrays, edges: Arrays, even: Any, density: bool, weights: Array | None = None
) -> Any:
    shape = tuple(len(each) - 1 for each in edges)
    slots, inside = _bin_numbers(ravel(columns[0]), edges[0], even[0])
    for column, each, is_even in zip(columns[1:], edges[1:], even[1:]):
        numbers, fits = _bin_numbers(column, each, is_even)
        slots, inside = slots * (len(each) - 1) + numbers, inside & fits
    if weights is not None:
        require(weights.shape == columns[0].shape, "there must be one weight for each value.")
    size, weights = math.prod(shape), None if weights is None else ravel(weights)
    counts = reshape(_tally(select(inside, slots, size), weights, size + 1)[:size], shape)
    if not density:
        return counts
    result = counts / reductions.sum(counts)
    for axis, each in enumerate(edges):
        widths = convert(each[1:] - each[:-1], FLOAT64)
        result = result / reshape(widths, (len(widths), *[1] * (len(shape) - axis - 1)))
    return result


@numpy_if_large
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    edges = histogram_bin_edges(a, bins, range, weights)
    return _histogram([a], [edges], [not _is_list(bins)], bool(density), weights), edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    points = asarray(sample)
    is_table = points.ndim == 2 and hasattr(sample, "shape")
    columns = [points] if points.ndim == 1 else list(points.T if is_table else points)
    bins = bins if _is_list(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    require(len(bins) == len(ranges) == len(columns), "give bins and a range for each coordinate.")
    edges = list(map(histogram_bin_edges, columns, bins, ranges))
    weights = None if weights is None else asarray(weights, FLOAT64)
    counts = _histogram(columns, edges, [not _is_list(n) for n in bins], bool(density), weights)
    return convert(counts, FLOAT64), edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, ...]:
    require(len(x) == len(y), "x and y must have the same length.")
    if _is_list(bins) and len(bins) not in (1, 2):
        bins = [bins, bins]
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
