"""Fluid's optimizers, for both modes, on fgrad's update rules."""

from __future__ import annotations

from typing import Any

from fgrad.compat.fluid._optimizing import Optimizer
from fgrad.compat.fluid._refusals import missing_names, unsupported
from fgrad.compat.graph import training
from fgrad.learning import classic_updates, updates

__getattr__ = missing_names(__name__)


class SGDOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, parameter_list: Any = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        rule = lambda rate, _: updates.sgd(rate)
        super().__init__(rule, learning_rate, parameter_list, regularization, grad_clip)


class MomentumOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, momentum: float, parameter_list: Any = None,
        use_nesterov: bool = False, regularization: Any = None, grad_clip: Any = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        rule = lambda rate, _: updates.sgd(rate, momentum, nesterov=use_nesterov and momentum != 0)
        super().__init__(rule, learning_rate, parameter_list, regularization, grad_clip)


class AdamOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any = 0.001, beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-8, parameter_list: Any = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None, lazy_mode: bool = False,
    ) -> None:  # fmt: skip
        unsupported("Adam", lazy_mode=lazy_mode)
        rule = lambda rate, taken: training.adam(rate, beta1, beta2, epsilon, taken)
        super().__init__(rule, learning_rate, parameter_list, regularization, grad_clip)


class AdagradOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, epsilon: float = 1e-6, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:  # fmt: skip
        rule = lambda rate, _: updates.adagrad(rate, 0, 0, initial_accumulator_value, epsilon)
        super().__init__(rule, learning_rate, parameter_list, regularization, grad_clip)


class RMSPropOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, rho: float = 0.95, epsilon: float = 1e-6, momentum: float = 0.0,
        centered: bool = False, parameter_list: Any = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        settings = rho, epsilon, momentum, centered
        rule = lambda rate, _: classic_updates.graves_rmsprop(rate, *settings)
        super().__init__(rule, learning_rate, parameter_list, regularization, grad_clip)


class AdadeltaOptimizer(Optimizer):
    """As in Fluid, and in the paper, the learning rate has no effect."""

    def __init__(
        self, learning_rate: Any, epsilon: float = 1e-6, rho: float = 0.95,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        rule = lambda *_: classic_updates.adadelta(1.0, rho, epsilon)
        super().__init__(rule, learning_rate, parameter_list, regularization, grad_clip)


SGD, Momentum, Adam = SGDOptimizer, MomentumOptimizer, AdamOptimizer
Adagrad, RMSProp, Adadelta = AdagradOptimizer, RMSPropOptimizer, AdadeltaOptimizer
