"""Functions of one variable, element by element, and softmax."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.fluid._kernels import layer
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning import activations
from fgrad.primitives.elementwise import stop_gradient_p

# What `act=` may name.
_BY_NAME: dict[str, Callable[..., Any]] = {}
# Fluid's softmax counts no logit as further than this below the largest, so no result is zero.
_LOWEST_LOGIT = -64.0


def activate(x: Array, act: str | None) -> Any:
    if act is not None and act not in _BY_NAME:
        raise located(ValueError, f"`act` must be one of {', '.join(_BY_NAME)}, not {act!r}.")
    return x if act is None else _BY_NAME[act](x)


def _activation(function: Callable[..., Any]) -> Any:
    _BY_NAME[function.__name__] = function
    return layer(1)(function)


def _plain(name: str, function: Callable[[Any], Any]) -> Any:
    def kernel(x: Array) -> Any:
        return function(x)

    kernel.__name__ = name
    return _activation(kernel)


def _round_away_from_zero(x: Array) -> Any:
    whole = fnp.trunc(x)
    return whole + fnp.trunc(2 * fnp.where(fnp.isinf(x), 0, x - whole))


abs, sign = _plain("abs", fnp.abs), _plain("sign", fnp.sign)
exp, log = _plain("exp", fnp.exp), _plain("log", fnp.log)
sin, cos, tanh = _plain("sin", fnp.sin), _plain("cos", fnp.cos), _plain("tanh", fnp.tanh)
asin, acos = _plain("asin", fnp.arcsin), _plain("acos", fnp.arccos)
atan = _plain("atan", fnp.arctan)
ceil, floor = _plain("ceil", fnp.ceil), _plain("floor", fnp.floor)
round = _plain("round", _round_away_from_zero)
sqrt, square = _plain("sqrt", fnp.sqrt), _plain("square", fnp.square)
rsqrt = _plain("rsqrt", lambda x: 1 / fnp.sqrt(x))
reciprocal = _plain("reciprocal", fnp.reciprocal)
relu, sigmoid = _plain("relu", activations.relu), _plain("sigmoid", activations.sigmoid)
logsigmoid = _plain("logsigmoid", activations.log_sigmoid)
softplus = _plain("softplus", activations.softplus)
softsign = _plain("softsign", activations.soft_sign)
selu = _plain("selu", activations.selu)


@_activation
def leaky_relu(x: Array, alpha: float = 0.02) -> Any:
    return activations.leaky_relu(x, alpha)


@_activation
def elu(x: Array, alpha: float = 1.0) -> Any:
    return activations.elu(x, alpha)


@_activation
def relu6(x: Array, threshold: float = 6.0) -> Any:
    return activations.hard_tanh(x, 0.0, threshold)


@_activation
def brelu(x: Array, t_min: float = 0.0, t_max: float = 24.0) -> Any:
    return activations.hard_tanh(x, t_min, t_max)


@_activation
def gelu(x: Array, approximate: bool = False) -> Any:
    return activations.gelu(x, approximate)


@_activation
def swish(x: Array, beta: float = 1.0) -> Any:
    return x * activations.sigmoid(beta * x)


@_activation
def hard_sigmoid(x: Array, slope: float = 0.2, offset: float = 0.5) -> Any:
    return activations.hard_tanh(slope * x + offset, 0.0, 1.0)


@_activation
def hard_swish(x: Array, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Any:
    return x * activations.hard_tanh(x + offset, 0.0, threshold) / scale


def floored_logits(x: Array, axis: int) -> Any:
    """The logits that Fluid's softmax sees. One that is raised to the floor keeps its slope."""
    shifted = activations.below_maximum(x, axis)
    finite = fnp.where(shifted == -np.inf, 0, shifted)
    return fnp.maximum(stop_gradient_p(shifted), _LOWEST_LOGIT) + (finite - stop_gradient_p(finite))


@_activation
def softmax(input: Array, use_cudnn: bool = False, name: Any = None, axis: int = -1) -> Any:
    return activations.softmax(floored_logits(input, axis), axis)


@layer(1)
def log_softmax(input: Array, axis: int | None = None) -> Any:
    axis = -1 if axis is None else axis
    return activations.log_softmax(floored_logits(input, axis), axis)
