"""Rearranging, joining, picking and sorting."""

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.arguments import listed
from fgrad.compat.fluid._kernels import check_variables, compute, kernel, layer, plain
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid.layers._activations import activate
from fgrad.compat.fluid.layers._math import as_matrix, same_dtype
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import INT64, Shape
from fgrad.learning import activations
from fgrad.learning.arguments import class_indices
from fgrad.numpy.arguments import axis_number


def _with_copied_lengths(shape: Shape, lengths: Sequence[int]) -> list[int]:
    if 0 in shape[len(lengths) :]:
        raise located(ValueError, f"a 0 in the shape {shape} lies beyond the input's last axis.")
    return [length or lengths[axis] for axis, length in enumerate(shape)]


@kernel
def _reshape(x: Array, shape: Shape, act: str | None) -> Any:
    return activate(fnp.reshape(x, _with_copied_lengths(shape, x.shape)), act)


def reshape(
    x: Any, shape: Any, actual_shape: Any = None, act: str | None = None, inplace: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """A 0 copies the input's length at that place. `inplace` only ever saved memory."""
    unsupported("layers.reshape", actual_shape=actual_shape)
    check_variables("reshape", x=x)
    shape = tuple(listed(plain(shape)))
    # Whether an unknown batch fits the shape shows only in a run.
    declared = _with_copied_lengths(shape, x.shape) if -1 in x.shape else None
    return compute(_reshape, (x,), shape, act, name=name, shape=declared)


@layer(1)
def flatten(x: Array, axis: int = 1) -> Any:
    if not 0 <= axis <= x.ndim:
        raise located(ValueError, f"`axis` must be in [0, {x.ndim}], not {axis}.")
    return as_matrix(x, axis)


@layer(1)
def transpose(x: Array, perm: Shape) -> Any:
    return fnp.transpose(x, perm)


@layer(1)
def squeeze(input: Array, axes: Shape) -> Any:
    return fnp.squeeze(input, axes or None)


@layer(1)
def unsqueeze(input: Any, axes: Shape | int) -> Any:
    for axis in listed(axes):
        input = fnp.expand_dims(input, axis)
    return input


@layer(1)
def expand(x: Array, expand_times: Shape) -> Any:
    if len(expand_times) != x.ndim:
        raise located(ValueError, f"`expand_times` needs {x.ndim} numbers, not {expand_times}.")
    return fnp.tile(x, expand_times)


@layer(1)
def reverse(x: Array, axis: Shape | int) -> Any:
    return fnp.flip(x, axis)


@layer(1)
def pad(x: Array, paddings: Shape, pad_value: float = 0.0) -> Any:
    if len(paddings) != 2 * x.ndim:
        raise located(ValueError, f"`paddings` needs two numbers for each axis, not {paddings}.")
    return fnp.pad(x, list(zip(paddings[::2], paddings[1::2])), constant_values=pad_value)


@kernel
def _join(*arguments: Any) -> Any:
    *parts, axis, on_new_axis = arguments
    same_dtype(*parts)
    return (fnp.stack if on_new_axis else fnp.concatenate)(parts, axis)


def concat(input: Sequence[Any], axis: int = 0, name: str | None = None) -> Any:
    return compute(_join, listed(input), plain(axis), False, name=name)


def stack(x: Sequence[Any], axis: int = 0) -> Any:
    return compute(_join, listed(x), plain(axis), True)


@layer(1)
def split(input: Array, num_or_sections: Any, dim: int = -1) -> Any:
    if isinstance(num_or_sections, int):
        return list(fnp.split(input, num_or_sections, dim))
    length = input.shape[axis_number(dim, input.ndim)]
    rest = length - sum(n for n in num_or_sections if n != -1)
    sizes = [rest if n == -1 else n for n in num_or_sections]
    if sum(sizes) != length or min(sizes) < 0:
        raise located(ValueError, f"sections {num_or_sections} do not make a length of {length}.")
    return list(fnp.split(input, list(itertools.accumulate(sizes[:-1])), dim))


@layer(1)
def unstack(x: Array, axis: int = 0, num: int | None = None) -> Any:
    parts = list(fnp.unstack(x, axis=axis))
    if num not in (None, len(parts)):
        raise located(ValueError, f"axis {axis} has length {len(parts)}, not {num}.")
    return parts


@layer(1)
def slice(input: Array, axes: Shape, starts: Shape, ends: Shape) -> Any:
    key = [builtins.slice(None)] * input.ndim
    for axis, start, end in zip(axes, starts, ends, strict=True):
        key[axis_number(axis, input.ndim)] = builtins.slice(start, end)
    return input[tuple(key)]


def without_last_axis(indices: Array) -> Any:
    """Fluid's older operations take a column of indices, of shape [..., 1]."""
    if indices.shape[-1:] != (1,):
        raise located(
            ValueError, f"the last dimension must be 1, but the shape is {indices.shape}."
        )
    return indices[..., 0]


@layer(2)
def gather(input: Array, index: Array, overwrite: bool = True) -> Any:
    """The slopes of a repeated index add up, whatever `overwrite` says."""
    rows = index if index.ndim == 1 else without_last_axis(index)
    return input[class_indices(rows, len(input), "index")]


@layer(1)
def one_hot_v2(input: Array, depth: int, allow_out_of_range: bool = False) -> Any:
    """A new last axis with a 1 at each index."""
    if not allow_out_of_range:  # A gather checks its indices, compiled or not.
        input = fnp.arange(depth)[class_indices(input, depth, "input")]
    return activations.one_hot(input, depth, dtype=np.float32)


@layer(1)
def one_hot(input: Array, depth: int, allow_out_of_range: bool = False) -> Any:
    """Like `fluid.one_hot`, but the new axis replaces a last axis of length 1."""
    return one_hot_v2.kernel(without_last_axis(input), depth, allow_out_of_range)


@layer(1)
def shape(input: Array) -> Any:
    return fnp.asarray(input.shape, np.int32)


@layer(1)
def argmax(x: Array, axis: int = 0) -> Any:
    return fnp.astype(fnp.argmax(x, axis), INT64)


@layer(1)
def argmin(x: Array, axis: int = 0) -> Any:
    return fnp.astype(fnp.argmin(x, axis), INT64)


@layer(1)
def argsort(input: Array, axis: int = -1, descending: bool = False) -> Any:
    """The sorted values, and where they came from."""
    order = fnp.astype(fnp.argsort(-input if descending else input, axis), INT64)
    return fnp.take_along_axis(input, order, axis), order


@layer(1)
def topk(input: Array, k: int) -> Any:
    """The largest values on the last axis, and where they came from."""
    if not 1 <= k <= input.shape[-1]:
        raise located(ValueError, f"`k` must be in [1, {input.shape[-1]}], not {k}.")
    if k > 1:
        return tuple(each[..., :k] for each in argsort.kernel(input, descending=True))
    place = fnp.astype(fnp.argmax(input, -1, keepdims=True), INT64)
    return fnp.take_along_axis(input, place, -1), place
