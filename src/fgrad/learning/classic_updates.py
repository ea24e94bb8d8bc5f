"""Update rules in the forms that the static-graph frameworks use, which follow the papers."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.learning.rule import Rule
from fgrad.learning.updates import Slots, _average, _times
from fgrad.primitives.elementwise import convert


def _graves_rmsprop(
    x: Array, gradient: Array, slots: Slots, step: Any, *, lr: Any, alpha: Any, eps: Any,
    momentum: Any = None,
) -> Any:  # fmt: skip
    square = slots["square_avg"] = _average(slots["square_avg"], gradient * gradient, alpha)
    if "grad_avg" in slots:
        mean = slots["grad_avg"] = _average(slots["grad_avg"], gradient, alpha)
        square = square - mean * mean
    push = _times(lr, gradient) / fnp.sqrt(square + convert(eps, x.dtype))
    if momentum is not None:
        push = _times(momentum, slots["momentum_buffer"]) + push
    slots["momentum_buffer"] = push
    return x - push


def _adadelta(
    x: Array, gradient: Array, slots: Slots, step: Any, *, lr: Any, rho: Any, eps: Any
) -> Any:
    small = convert(eps, x.dtype)
    square = slots["square_avg"] = _average(slots["square_avg"], gradient * gradient, rho)
    change = fnp.sqrt(slots["acc_delta"] + small) / fnp.sqrt(square + small) * gradient
    slots["acc_delta"] = _average(slots["acc_delta"], change * change, rho)
    return x - _times(lr, change)


def graves_rmsprop(lr: Any, alpha: Any, eps: Any, momentum: Any, centered: bool = False) -> Rule:
    """RMSProp with `eps` under the root, and the rate applied before the momentum."""
    settings = {"lr": lr, "alpha": alpha, "eps": eps, "momentum": momentum}
    names = ["square_avg", *["grad_avg"] * bool(centered), "momentum_buffer"]
    return Rule(_graves_rmsprop, settings, dict.fromkeys(names, 0.0), False)


def adadelta(lr: Any, rho: Any, eps: Any) -> Rule:
    """Steps scaled by the ratio of the running sizes of earlier steps and of the gradients."""
    slots = {"square_avg": 0.0, "acc_delta": 0.0}
    return Rule(_adadelta, {"lr": lr, "rho": rho, "eps": eps}, slots, False)
