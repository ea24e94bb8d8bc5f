"""Decaying rates: a variable in a program, and an object for the optimizer in dygraph mode."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.fluid import _decay
from fgrad.compat.fluid._kernels import compute
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.framework import default_main_program, in_dygraph_mode
from fgrad.compat.fluid.layers._creation import create_global_var, increment
from fgrad.core.array import Array

_COUNTER = "@LR_DECAY_COUNTER@"


def _scheduled(decay: _decay.LearningRateDecay, *operands: Any) -> Any:
    """The rate at each run of the default program. All of its schedules share one count."""
    if in_dygraph_mode():
        return decay

    def learning_rate(count: Array, *values: Array) -> Any:
        rate = decay.at(fnp.astype(count + decay.step_num, np.float64), *values)
        return fnp.broadcast_to(fnp.astype(fnp.asarray(rate), np.float32), (1,))

    block = default_main_program().global_block()
    with block.program.training_role():
        if not block.has_var(_COUNTER):
            increment(create_global_var([1], -1, "int64", True, name=_COUNTER))
        rate = compute(learning_rate, (block.var(_COUNTER), *operands))
    rate.stop_gradient = True
    return rate


def _by_periods(kind: type[_decay.PeriodicDecay]) -> Callable[..., Any]:
    def decay(
        learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
    ) -> Any:
        return _scheduled(kind(learning_rate, decay_steps, decay_rate, staircase))

    return decay


exponential_decay = _by_periods(_decay.ExponentialDecay)
natural_exp_decay = _by_periods(_decay.NaturalExpDecay)
inverse_time_decay = _by_periods(_decay.InverseTimeDecay)


def polynomial_decay(
    learning_rate: float, decay_steps: int, end_learning_rate: float = 1e-4, power: float = 1.0,
    cycle: bool = False,
) -> Any:  # fmt: skip
    settings = learning_rate, decay_steps, end_learning_rate, power, cycle
    return _scheduled(_decay.PolynomialDecay(*settings))


def piecewise_decay(boundaries: Any, values: Any) -> Any:
    return _scheduled(_decay.PiecewiseDecay(boundaries, values, 0))


def cosine_decay(learning_rate: float, step_each_epoch: int, epochs: int) -> Any:
    return _scheduled(_decay.CosineDecay(learning_rate, step_each_epoch, epochs))


def noam_decay(d_model: int, warmup_steps: int, learning_rate: float = 1.0) -> Any:
    return _scheduled(_decay.NoamDecay(d_model, warmup_steps, learning_rate=learning_rate))


def linear_lr_warmup(learning_rate: Any, warmup_steps: int, start_lr: float, end_lr: float) -> Any:
    """A line from `start_lr` to `end_lr`, and then `learning_rate`, which may be a schedule."""
    begin = int(in_dygraph_mode())  # Fluid's two modes count differently here.
    decay = _decay.LinearLrWarmup(learning_rate, warmup_steps, start_lr, end_lr, begin)
    return _scheduled(decay, *[learning_rate] * isinstance(learning_rate, Variable))
