"""Batch and layer normalization. The classes of dygraph mode share their parts."""

import math
from collections.abc import Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.fluid import initializer
from fgrad.compat.fluid._kernels import (
    check_floating,
    compute,
    kernel,
    plain,
    when_testing,
)
from fgrad.compat.fluid._parameters import Owner
from fgrad.compat.fluid.layers._activations import activate
from fgrad.compat.fluid.layers._math import as_matrix, same_dtype
from fgrad.compat.fluid.layers._spatial import channel_axis
from fgrad.compat.fluid.param_attr import ParamAttr
from fgrad.core.array import Array
from fgrad.learning import normalization


@kernel
def _batch_norm(
    x: Array, scale: Array, shift: Array, mean: Array, variance: Array, momentum: float,
    epsilon: float, axis: int, act: str | None,
) -> Any:  # fmt: skip
    same_dtype(x, scale)
    count = x.size // x.shape[axis]
    if count == 1:  # Fluid passes a lone example through.
        return activate(x, act), mean, variance
    zeros = fnp.zeros_like(mean)
    out, seen_mean, seen_variance = normalization.batch_norm(
        fnp.moveaxis(x, axis, 1), zeros, zeros, scale, shift, True, 1.0, epsilon
    )
    # Fluid's running variance is the biased one.
    pairs = (mean, seen_mean), (variance, seen_variance * ((count - 1) / count))
    moved = [old * momentum + seen * (1 - momentum) for old, seen in pairs]
    return activate(fnp.moveaxis(out, 1, axis), act), *moved


@kernel
def _running_batch_norm(
    x: Array, scale: Array, shift: Array, mean: Array, variance: Array, epsilon: float, axis: int,
    act: str | None,
) -> Any:  # fmt: skip
    same_dtype(x, scale)
    first = fnp.moveaxis(x, axis, 1)
    out = normalization.batch_norm(first, mean, variance, scale, shift, eps=epsilon)[0]
    return activate(fnp.moveaxis(out, 1, axis), act)


def scale_and_shift(owner: Owner, size: int, dtype: Any, param_attr: Any, bias_attr: Any) -> Any:
    scale = owner.parameter(param_attr, (size,), dtype, default=initializer.Constant(1.0))
    return scale, owner.parameter(bias_attr, (size,), dtype, True)


def running_statistics(owner: Owner, size: int, dtype: Any, *names: str | None) -> list[Any]:
    """The mean and the variance."""
    made = []
    for name, first in zip(names, (0.0, 1.0)):
        attr = ParamAttr(name, initializer.Constant(first), trainable=False)
        made.append(owner.parameter(attr, (size,), dtype))
        made[-1].stop_gradient = True
    return made


def normalize_batch(
    operands: Sequence[Any], is_test: bool, momentum: float, *attributes: Any, name: str
) -> Any:
    if is_test:
        return compute(_running_batch_norm, operands, *attributes, name=name)
    into = None, *operands[3:]
    out = compute(_batch_norm, operands, plain(momentum), *attributes, name=name, into=into)[0]
    when_testing(_running_batch_norm, operands, *attributes)
    return out


def batch_norm(
    input: Any, act: str | None = None, is_test: bool = False, momentum: float = 0.9,
    epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None,
    data_layout: str = "NCHW", in_place: bool = False, name: str | None = None,
    moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False,
) -> Any:  # fmt: skip
    check_floating("batch_norm", input)
    owner, axis = Owner("batch_norm", name), channel_axis(data_layout)
    form = owner, input.shape[axis], input.dtype
    learned = scale_and_shift(*form, param_attr, bias_attr)
    running = running_statistics(*form, moving_mean_name, moving_variance_name)
    settings = is_test or use_global_stats, momentum, plain(epsilon), axis, act
    return normalize_batch((input, *learned, *running), *settings, name=owner.name)


@kernel
def normalize_rows(
    x: Array, scale: Array | None, shift: Array | None, start: int, epsilon: float, act: str | None
) -> Any:
    same_dtype(x, scale, shift)
    rows = as_matrix(x, start)
    out = normalization.layer_norm(rows, rows.shape[1], scale, shift, epsilon)
    return activate(fnp.reshape(out, x.shape), act)


def layer_norm(
    input: Any, scale: bool = True, shift: bool = True, begin_norm_axis: int = 1,
    epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    check_floating("layer_norm", input)
    owner, size = Owner("layer_norm", name), math.prod(input.shape[begin_norm_axis:])
    attrs = param_attr if scale else False, bias_attr if shift else False
    operands = input, *scale_and_shift(owner, size, input.dtype, *attrs)
    return compute(normalize_rows, operands, begin_norm_axis, plain(epsilon), act, name=owner.name)
