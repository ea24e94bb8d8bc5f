"""Update rules, with PyTorch's formulas and defaults.

A formula sees one parameter, its gradient, its slots (arrays of the same shape, such as a momentum)
and the settings. `Rule.apply` runs it on all parameters as one operation.
"""

from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning.rule import Rule, is_used
from fgrad.primitives.elementwise import convert, select

Slots = dict[str, Any]


def _times(scalar: Any, x: Array) -> Any:
    """Scalars are worked out in float64, and rounded once, when they meet an array."""
    return convert(scalar, x.dtype) * x


def _decayed(gradient: Array, x: Array, weight_decay: Any) -> Any:
    return gradient if weight_decay is None else gradient + _times(weight_decay, x)


def _average(old: Array, new: Array, keep: Any) -> Any:
    return _times(keep, old) + _times(1 - keep, new)


def _sgd(
    x: Array, gradient: Array, slots: Slots, step: Any, *, lr: Any, nesterov: bool,
    momentum: Any = None, dampening: Any = None, weight_decay: Any = None,
) -> Any:  # fmt: skip
    direction = gradient = _decayed(gradient, x, weight_decay)
    if momentum is not None:
        push = (
            gradient if dampening is None else _times(select(step == 1, 1, 1 - dampening), gradient)
        )
        velocity = slots["momentum_buffer"] = _times(momentum, slots["momentum_buffer"]) + push
        direction = gradient + _times(momentum, velocity) if nesterov else velocity
    return x - _times(lr, direction)


def _adam(
    x: Array, gradient: Array, slots: Slots, step: Any, *, lr: Any, beta1: Any, beta2: Any,
    eps: Any, decoupled: bool, weight_decay: Any = None,
) -> Any:  # fmt: skip
    if decoupled and weight_decay is not None:
        x = _times(1 - lr * weight_decay, x)
    else:
        gradient = _decayed(gradient, x, weight_decay)
    mean = slots["exp_avg"] = _average(slots["exp_avg"], gradient, beta1)
    square = slots["exp_avg_sq"] = _average(slots["exp_avg_sq"], gradient * gradient, beta2)
    if "max_exp_avg_sq" in slots:
        square = slots["max_exp_avg_sq"] = fnp.maximum(slots["max_exp_avg_sq"], square)
    spread = _times(1 / fnp.sqrt(1 - beta2**step), fnp.sqrt(square)) + convert(eps, x.dtype)
    return x - _times(lr / (1 - beta1**step), mean / spread)


def _rmsprop(
    x: Array, gradient: Array, slots: Slots, step: Any, *, lr: Any, alpha: Any, eps: Any,
    momentum: Any = None, weight_decay: Any = None,
) -> Any:  # fmt: skip
    gradient = _decayed(gradient, x, weight_decay)
    square = slots["square_avg"] = _average(slots["square_avg"], gradient * gradient, alpha)
    if "grad_avg" in slots:
        mean = slots["grad_avg"] = _average(slots["grad_avg"], gradient, alpha)
        square = fnp.maximum(square - mean * mean, 0)  # Rounding can make it negative.
    direction = gradient / (fnp.sqrt(square) + convert(eps, x.dtype))
    if momentum is not None:
        direction = _times(momentum, slots["momentum_buffer"]) + direction
        slots["momentum_buffer"] = direction
    return x - _times(lr, direction)


def _adagrad(
    x: Array, gradient: Array, slots: Slots, step: Any, *, lr: Any, eps: Any,
    lr_decay: Any = None, weight_decay: Any = None,
) -> Any:  # fmt: skip
    gradient = _decayed(gradient, x, weight_decay)
    total = slots["sum"] = slots["sum"] + gradient * gradient
    rate = lr if lr_decay is None else lr / (1 + (step - 1) * lr_decay)
    return x - _times(rate, gradient / (fnp.sqrt(total) + convert(eps, x.dtype)))


def sgd(
    lr: Any = 1e-3,
    momentum: Any = 0,
    dampening: Any = 0,
    weight_decay: Any = 0,
    nesterov: bool = False,
    maximize: bool = False,
) -> Rule:
    """Gradient descent, with heavy-ball or Nesterov momentum."""
    if nesterov and (not is_used(momentum) or is_used(dampening)):
        raise located(ValueError, "Nesterov momentum needs a momentum and no dampening.")
    settings = {
        "lr": lr,
        "momentum": momentum,
        "dampening": dampening,
        "weight_decay": weight_decay,
    }
    slots = {"momentum_buffer": 0.0} if is_used(momentum) else {}
    return Rule(_sgd, settings, slots, maximize, nesterov=bool(nesterov))


def adam(
    lr: Any = 1e-3,
    betas: tuple[Any, Any] = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    amsgrad: bool = False,
    maximize: bool = False,
    decoupled_weight_decay: bool = False,
) -> Rule:
    """Adam. Unless it is decoupled, weight decay is added to the gradient."""
    beta1, beta2 = betas
    settings = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps, "weight_decay": weight_decay}
    names = ["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * bool(amsgrad)]
    slots = dict.fromkeys(names, 0.0)
    return Rule(_adam, settings, slots, maximize, decoupled=bool(decoupled_weight_decay))


def adamw(
    lr: Any = 1e-3,
    betas: tuple[Any, Any] = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 1e-2,
    amsgrad: bool = False,
    maximize: bool = False,
) -> Rule:
    """Adam with weight decay that shrinks the parameters directly."""
    return adam(lr, betas, eps, weight_decay, amsgrad, maximize, decoupled_weight_decay=True)


def rmsprop(
    lr: Any = 1e-2,
    alpha: Any = 0.99,
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    momentum: Any = 0,
    centered: bool = False,
    maximize: bool = False,
) -> Rule:
    """Steps divided by the running root mean square of the gradient."""
    settings = {
        "lr": lr,
        "alpha": alpha,
        "eps": eps,
        "weight_decay": weight_decay,
        "momentum": momentum,
    }
    names = [
        "square_avg",
        *["grad_avg"] * bool(centered),
        *["momentum_buffer"] * is_used(momentum),
    ]
    return Rule(_rmsprop, settings, dict.fromkeys(names, 0.0), maximize)


def adagrad(
    lr: Any = 1e-2,
    lr_decay: Any = 0,
    weight_decay: Any = 0,
    initial_accumulator_value: float = 0,
    eps: Any = 1e-10,
    maximize: bool = False,
) -> Rule:
    """Steps divided by the root of the sum of all squared gradients so far."""
    if initial_accumulator_value < 0:
        raise located(ValueError, "`initial_accumulator_value` must not be negative.")
    settings = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
    return Rule(_adagrad, settings, {"sum": initial_accumulator_value}, maximize)
