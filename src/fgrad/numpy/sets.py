"""Unique values and sets. The results are sorted. Under `jit` and `vmap` they need `size`."""

import math
from typing import Any, NamedTuple

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import BOOL
from fgrad.numpy import introspection
from fgrad.numpy.arguments import one_of, promoted, value_for_shape
from fgrad.numpy.composite import composite
from fgrad.numpy.manipulation import concatenate, moveaxis, ravel
from fgrad.numpy.reductions import any, cumsum
from fgrad.numpy.searching import compress, flatnonzero
from fgrad.numpy.sorting import FEW_PAIRS, argsort, lexsort, searchsorted, sort
from fgrad.primitives.searching import isin_p
from fgrad.primitives.shapes import pad, positions, reshape


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


@composite
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    one_of("kind", kind, None, "sort", "table")
    if element.size * test_elements.size <= FEW_PAIRS:
        found = any(element[..., None] == ravel(test_elements), -1)
    else:
        found = isin_p(ravel(test_elements), element)
    return ~found if invert else found


@composite
def _starts_of_runs(ordered: Array, equal_nan: bool) -> Array:
    """Which items of a sorted array differ from the one before."""
    if not len(ordered):
        return filled(ordered.type.with_shape((0,)).with_dtype(BOOL), False)
    before, after = ordered[:-1], ordered[1:]
    differs = after != before
    if equal_nan and ordered.type.inexact:
        differs = differs & (before == before)  # NaN sorts last, so only NaN follows it.
    return pad(any(differs, tuple(range(1, ordered.ndim))), [(1, 0)], True)


def _kept(mask: Array, ordered: Array, size: int | None, fill_value: Any) -> Any:
    """By default the least item fills the result up, as in JAX."""
    if size is None:
        value_for_shape(mask, "unique, like each of the set functions,")
    elif fill_value is None:
        fill_value = compress(mask, ordered, 0, size=1)
    return compress(mask, ordered, 0, size=size, fill_value=fill_value)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    items = ravel(ar) if axis is None else moveaxis(ar, axis, 0)
    count, width = len(items), math.prod(items.shape[1:])
    order: Any = None
    if items.ndim > 1:
        order = lexsort(reshape(items, (count, width)).T[::-1]) if width else positions((count,), 0)
    elif return_index or return_inverse:
        order = argsort(items)
    ordered = sort(items) if order is None else items[order]
    starts = _starts_of_runs(ordered, equal_nan and items.ndim == 1)
    results = [moveaxis(_kept(starts, ordered, size, fill_value), 0, axis or 0)]
    if return_index:
        results.append(_kept(starts, order, size, None))
    if return_inverse:
        inverse = filled(order.type, 0).at[order].set(cumsum(starts) - 1)
        results.append(reshape(inverse, introspection.shape(ar)) if axis is None else inverse)
    if return_counts:
        edges = flatnonzero(
            pad(starts, [(0, 1)], True), size=size if size is None else size + 1, fill_value=count
        )
        results.append(edges[1:] - edges[:-1])
    return tuple(results) if len(results) > 1 else results[0]


def unique_values(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> Any:
    return unique(x, equal_nan=False, size=size, fill_value=fill_value)


def unique_all(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> UniqueAllResult:
    found = unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueAllResult(*found)


def unique_counts(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> Any:
    found = unique(x, return_counts=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueCountsResult(*found)


def unique_inverse(x: Any, /, *, size: int | None = None, fill_value: Any = None) -> Any:
    found = unique(x, return_inverse=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueInverseResult(*found)


def union1d(ar1: Any, ar2: Any, *, size: int | None = None, fill_value: Any = None) -> Any:
    return unique(concatenate([ar1, ar2], None), size=size, fill_value=fill_value)


def setdiff1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    items = ravel(ar1) if assume_unique else sort(ar1, None)
    sought, others = promoted(items, sort(ar2, None))
    absent = ~_is_at(others, searchsorted(others, sought), sought)
    mask = absent if assume_unique else absent & _starts_of_runs(items, True)
    return _kept(mask, items, size, fill_value)


def intersect1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    first, second = promoted(ravel(ar1), ravel(ar2))
    items, others = sort(first), sort(second)
    places = searchsorted(others, items)
    mask = _starts_of_runs(items, True) & _is_at(others, places, items)
    common = _kept(mask, items, size, fill_value)
    if not return_indices:
        return common
    sources = argsort(first), pad(argsort(second), [(0, 1)])[places]
    return common, *(_kept(mask, source, size, None) for source in sources)


@composite
def _is_at(ordered: Array, places: Array, items: Array) -> Any:
    return (places < len(ordered)) & (pad(ordered, [(0, 1)])[places] == items)


def setxor1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    first, second = (sort(x) for x in promoted(ravel(ar1), ravel(ar2)))
    items = sort(concatenate([first, second]))
    in_first, in_second = (_is_at(x, searchsorted(x, items), items) for x in (first, second))
    return _kept(_starts_of_runs(items, False) & ~(in_first & in_second), items, size, fill_value)
