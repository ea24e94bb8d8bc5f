"""Layers as functions of variables: those that draw random numbers or write to their arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.facade.base import BaseVariable
from fgrad.facade.modes import no_grad
from fgrad.facade.operations import run
from fgrad.facade.randomness import next_key
from fgrad.facade.sparse import take_rows
from fgrad.learning import dense, normalization
from fgrad.learning.arguments import class_indices, without_gaps


def compute(function: Callable[..., Any], operands: Sequence[Any], *static: Any) -> Any:
    """A pure function as one operation on variables of any dialect. An operand may be None."""
    return run(*without_gaps(function, operands, static))


def elementwise(function: Callable[..., Any], x: Any, inplace: bool, *settings: Any) -> Any:
    """`function(x, *settings)`, written back to `x` if `inplace`."""
    if not inplace or not isinstance(x, BaseVariable):
        return run(function, (x,), settings)
    # The backward pass may keep the input, which must not be the memory that is overwritten.
    return x.assign(run(function, (x.result_class.wrap(x),), settings))


def _dropout(x: Array, key: Array, p: Array, shared_axes: int) -> Any:
    return dense.dropout(key, x, p, shared_axes)


def dropout(
    input: Any,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    shared_axes: int = 0,
) -> Any:
    """While training, zero each element with probability `p` and scale up the others."""
    dense.check_probability(p)
    if not training or (isinstance(p, (int, float)) and p == 0):
        return input
    out = run(_dropout, (input, next_key(), p), (shared_axes,))
    return input.assign(out) if inplace and isinstance(input, BaseVariable) else out


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """`dropout` of whole channels of (batch, channels, ...)."""
    return dropout(input, p, training, inplace, shared_axes=max(input.ndim - 2, 0))


def _training_batch_norm(*arguments: Any) -> Any:
    x, mean, var, weight, bias, momentum, eps = arguments
    return normalization.batch_norm(x, mean, var, weight, bias, True, momentum, eps)


def _running_batch_norm(*arguments: Any) -> Any:
    x, mean, var, weight, bias, eps = arguments
    return normalization.batch_norm(x, mean, var, weight, bias, eps=eps)[0]


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Standardize each channel. Training writes to the running statistics, which may be None."""
    if not training:
        return compute(_running_batch_norm, (input, running_mean, running_var, weight, bias), eps)
    running = running_mean, running_var
    arrays = [None if each is None else each.array for each in running]
    out, *moved = compute(_training_batch_norm, (input, *arrays, weight, bias, momentum), eps)
    with no_grad():
        for variable, value in zip(running, moved):
            if variable is not None:
                variable.assign(value.array)
    return out


def _row_numbers(indices: Array, rows: int) -> Array:
    return class_indices(indices, rows, "indices")


def embedding(
    input: Any, weight: Any, padding_idx: int | None = None, *, sparse: bool = False
) -> Any:
    """The rows of `weight` at `input`. If `sparse`, its gradient holds those rows alone."""
    if not sparse:
        return run(dense.embedding, (input, weight), (padding_idx,))
    indices = run(_row_numbers, (input,), (len(weight),)).array
    rows = take_rows(weight, indices)
    if padding_idx is None:
        return rows
    return run(dense.without_padding_slope, (rows, indices), (padding_idx, len(weight)))
