"""Gathering and scattering, and the functions whose result's shape depends on values."""

from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.torch._dtypes import promoted
from fgrad.compat.torch._elementwise import choose
from fgrad.compat.torch._tensor import Tensor, known_values
from fgrad.compat.torch._translation import export, shared, translate
from fgrad.core.array import Array
from fgrad.core.conversion import borrow
from fgrad.core.errors import located
from fgrad.learning.arguments import class_indices
from fgrad.numpy.arguments import axis_number
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import positions

_COMBINERS = {None: "set", "add": "add", "sum": "add", "multiply": "multiply", "prod": "multiply"}
_COMBINERS |= {"amax": "max", "amin": "min"}


def _counted_from_start(index: Array, extent: int) -> Any:
    if index.dtype.kind != "i":
        raise located(ValueError, f"an index must be an integer tensor, not {index.dtype}.")
    return class_indices(index, extent, "index")


def _element_key(x: Array, dim: int, index: Array) -> tuple[Any, ...]:
    dim = axis_number(dim, x.ndim)
    if index.ndim != x.ndim:
        raise located(ValueError, f"an index of shape {index.shape} does not fit shape {x.shape}.")
    index = _counted_from_start(index, x.shape[dim])
    return tuple(index if axis == dim else positions(index.shape, axis) for axis in range(x.ndim))


def _slice_key(x: Array, dim: int, index: Array) -> tuple[Any, ...]:
    if index.ndim > 1:
        raise located(ValueError, f"the index must be a vector, not of shape {index.shape}.")
    dim = axis_number(dim, x.ndim)
    return (slice(None),) * dim + (_counted_from_start(fnp.ravel(index), x.shape[dim]),)


@shared()
def _gather(input: Array, dim: int, index: Array) -> Any:
    return input[_element_key(input, dim, index)]


@shared()
def _index_select(input: Array, dim: int, index: Array) -> Any:
    return input[_slice_key(input, dim, index)]


@shared()
def _take(input: Array, index: Array) -> Any:
    return fnp.ravel(input)[index]


@shared()
def _take_along_dim(input: Array, indices: Array, dim: int | None = None) -> Any:
    return fnp.take_along_axis(input, fnp.ravel(indices) if dim is None else indices, dim)


def _scattered(input: Array, dim: int, index: Array, src: Array, reduce: str | None) -> Any:
    if reduce not in _COMBINERS:
        raise located(ValueError, f"reduce must be one of {list(_COMBINERS)}, not {reduce!r}.")
    values = convert(src[tuple(map(slice, index.shape[: src.ndim]))], input.dtype)
    return getattr(input.at[_element_key(input, dim, index)], _COMBINERS[reduce])(values)


@shared()
def _scatter(
    input: Array,
    dim: int,
    index: Array,
    src: Array | None = None,
    *,
    value: Array | None = None,
    reduce: str | None = None,
) -> Any:
    source = value if src is None else src
    if source is None:
        raise located(TypeError, "scatter needs src or value.")
    return _scattered(input, dim, index, source, reduce)


@shared()
def _scatter_add(input: Array, dim: int, index: Array, src: Array) -> Any:
    return _scattered(input, dim, index, src, "add")


@shared()
def _scatter_reduce(input: Array, dim: int, index: Array, src: Array, reduce: str) -> Any:
    return _scattered(input, dim, index, src, reduce)


@shared()
def _index_add(input: Array, dim: int, index: Array, source: Array, *, alpha: float = 1) -> Any:
    return input.at[_slice_key(input, dim, index)].add(source if alpha == 1 else alpha * source)


@shared()
def _index_copy(input: Array, dim: int, index: Array, source: Array) -> Any:
    return input.at[_slice_key(input, dim, index)].set(source)


@shared()
def _index_fill(input: Array, dim: int, index: Array, value: Array) -> Any:
    return input.at[_slice_key(input, dim, index)].set(convert(value, input.dtype))


@shared(method=False)
def searchsorted(sorted_sequence: Array, input: Array, *, right: bool = False) -> Any:
    return fnp.searchsorted(*promoted(sorted_sequence, input), "right" if right else "left")


@shared(method=False)
def _isin(elements: Array, test_elements: Array, *, invert: bool = False) -> Any:
    return fnp.isin(elements, test_elements, invert=invert)


def _bucketize(input: Any, boundaries: Any, *, right: bool = False) -> Any:
    return searchsorted(boundaries, input, right=right)


export(_bucketize, method=False)


def _new(values: Any) -> Tensor:
    return Tensor.wrap(borrow(values))


@export
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    values = known_values(input, "nonzero")
    if as_tuple:
        return tuple(map(_new, np.nonzero(np.atleast_1d(values))))
    return _new(np.argwhere(values))


def _where(condition: Any, input: Any = None, other: Any = None, *, out: Any = None) -> Any:
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    return choose(condition, input, other, out=out)


export(_where, method=False)
export(lambda input: nonzero(input), "argwhere")


@export
def masked_select(input: Any, mask: Any) -> Any:
    shape = np.broadcast_shapes(input.shape, mask.shape)
    return input.expand(shape)[mask.bool().expand(shape)]


@export
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    values = known_values(input, "unique")
    found = np.unique(values, False, return_inverse, return_counts, dim, equal_nan=False)  # type: ignore[call-overload]
    return tuple(map(_new, found)) if isinstance(found, tuple) else _new(found)


@export
def bincount(input: Any, weights: Any = None, minlength: int = 0) -> Any:
    length = max(minlength, int(known_values(input, "bincount").max(initial=-1)) + 1)
    weights = input.new_ones(input.shape).long() if weights is None else weights
    return weights.new_zeros(length).index_add(0, input, weights)


def _repeated_evenly(input: Array, repeats: int, dim: int | None) -> Any:
    return fnp.repeat(input, repeats, dim)


_repeat_evenly = translate(_repeated_evenly, "repeat_interleave")


@export
def repeat_interleave(input: Any, repeats: Any, dim: int | None = None) -> Any:
    if not isinstance(repeats, Tensor):
        return _repeat_evenly(input, repeats, dim)
    input, dim = (input.flatten(), 0) if dim is None else (input, dim)
    counts = known_values(repeats, "repeat_interleave")
    return input.index_select(dim, np.arange(input.shape[dim]).repeat(counts))
