"""Activations, with the names and defaults of `jax.nn`. Slopes at kinks are PyTorch's."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import BOOL, FLOAT32, DType, checked_dtype
from fgrad.learning.arguments import along, apply_optional, floating
from fgrad.learning.gaussian import normal_cdf
from fgrad.numpy.arguments import axis_number, static_axis
from fgrad.primitives import elementwise
from fgrad.primitives.arithmetic import logistic
from fgrad.primitives.elementwise import convert, select, stop_gradient_p
from fgrad.primitives.shapes import reshape, slice_axis

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@operation(1)
def relu(x: Any) -> Any:
    """max(x, 0), with slope 0 at 0."""
    return select(x <= 0, 0, x)


@operation(3)
def _clamp(x: Array, low: Any, high: Any) -> Any:
    x = floating(x)
    low, high = convert(low, x.dtype), convert(high, x.dtype)
    return select(x <= low, low, select(x >= high, high, x))


def hard_tanh(x: Any, min_val: Any = -1.0, max_val: Any = 1.0) -> Any:
    """`x` clipped to the bounds, with slope 0 on them."""
    return _clamp(x, min_val, max_val)


@operation(1)
def relu6(x: Any) -> Any:
    """`x` clipped to [0, 6]."""
    return _clamp(x, 0.0, 6.0)


@operation(1)
def hard_sigmoid(x: Any) -> Any:
    """relu6(x + 3) / 6."""
    return relu6(x + 3) / 6


@operation(1)
def hard_silu(x: Any) -> Any:
    """x * hard_sigmoid(x)."""
    return x * hard_sigmoid(x)


@operation(1)
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    return logistic(floating(x))


@operation(1)
def softplus(x: Any) -> Any:
    """log(1 + exp(x)), without overflow and with every derivative right at 0."""
    return fnp.logaddexp(floating(x), 0)


@operation(3)
def scaled_softplus(x: Any, beta: Any, threshold: Any) -> Any:
    """softplus(beta * x) / beta, and `x` itself where beta * x exceeds the threshold."""
    x = floating(x)
    return select(x * beta > threshold, x, softplus(x * beta) / beta)


@operation(1)
def log_sigmoid(x: Any) -> Any:
    """log(sigmoid(x)), without underflow."""
    return -softplus(-floating(x))


@operation(1)
def soft_sign(x: Any) -> Any:
    """x / (1 + |x|)."""
    return x / (1 + abs(x))


@operation(1)
def silu(x: Any) -> Any:
    """x * sigmoid(x)."""
    return floating(x) * sigmoid(x)


@operation(1)
def mish(x: Any) -> Any:
    """x * tanh(softplus(x))."""
    return floating(x) * fnp.tanh(softplus(x))


swish, hard_swish, tanh = silu, hard_silu, fnp.tanh


@operation(2)
def _leaky_relu(x: Array, slope: Array) -> Any:
    x = floating(x)
    return select(x > 0, x, x * convert(slope, x.dtype))


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Any:
    """`x` where it is positive, and negative_slope * x elsewhere."""
    return _leaky_relu(x, negative_slope)


@operation(2)
def prelu(x: Any, weight: Any) -> Any:
    """`leaky_relu` with one slope, or one for each channel on axis 1."""
    shared = weight.size == 1 or x.ndim < 2
    return _leaky_relu(x, reshape(weight, ()) if shared else along(weight, 1, x, "weight"))


@operation(2)
def _exponential_unit(x: Array, alpha: Array, smooth: bool) -> Any:
    x = floating(x)
    alpha, negative = convert(alpha, x.dtype), select(x > 0, 0, x)
    return select(x > 0, x, alpha * fnp.expm1(negative / alpha if smooth else negative))


def elu(x: Any, alpha: Any = 1.0) -> Any:
    """`x` where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return _exponential_unit(x, alpha, False)


def celu(x: Any, alpha: Any = 1.0) -> Any:
    """`x` where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    return _exponential_unit(x, alpha, True)


@operation(1)
def selu(x: Any) -> Any:
    """The scaling of `elu` that keeps mean 0 and variance 1."""
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


@operation(1)
def _gelu(x: Array, approximate: bool) -> Any:
    x = floating(x)
    if not approximate:
        return x * normal_cdf(x)
    if x.dtype == np.float16:  # The slope of the cube overflows beyond 147.
        return convert(_gelu(convert(x, FLOAT32), True), x.dtype)
    return x * (0.5 + 0.5 * fnp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def gelu(x: Any, approximate: bool = True) -> Any:
    """`x` times the normal distribution function, or by default that function's tanh form."""
    if not isinstance(approximate, (bool, np.bool_)):
        raise located(TypeError, f"`approximate` is True or False, not {approximate!r}.")
    return _gelu(x, approximate)


@operation(1)
def _glu(x: Array, axis: int) -> Any:
    axis = axis_number(axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise located(ValueError, f"glu halves axis {axis} of {x.type}, but its length is odd.")
    return slice_axis(x, axis, 0, half) * sigmoid(slice_axis(x, axis, half, half))


def glu(x: Any, axis: int = -1) -> Any:
    """The first half of an axis, times the sigmoid of its second half."""
    return _glu(x, axis)


def below_maximum(x: Array, axis: Any) -> Any:
    """Logits shifted so that exp cannot overflow. No softmax depends on the shift."""
    return x - stop_gradient_p(fnp.max(x, axis, keepdims=True))


def softmax_or_zeros(x: Array, axis: Any) -> Any:
    """A softmax that gives zeros, not NaN, where every logit is -inf."""
    powers, total = _masked_terms(x, axis)[1:]
    return powers / total


def _masked_terms(x: Array, axis: Any) -> tuple[Any, Any, Any]:
    largest = stop_gradient_p(fnp.max(x, axis, keepdims=True))
    empty = largest == -math.inf
    shifted = x - select(empty, 0, largest)
    powers = fnp.exp(shifted)
    return shifted, powers, select(empty, 1, fnp.sum(powers, axis, keepdims=True))


def _softmax(x: Array, where: Array | None, axis: Any, log: bool) -> Any:
    x = floating(x)
    if not x.size:
        return x
    if where is None:
        shifted = below_maximum(x, axis)
        powers = fnp.exp(shifted)
        total = fnp.sum(powers, axis, keepdims=True)
    else:
        included = elementwise.where(convert(where, BOOL), x, -math.inf)
        shifted, powers, total = _masked_terms(included, axis)
    return shifted - fnp.log(total) if log else powers / total


def softmax(x: Any, axis: Any = -1, where: Any = None) -> Any:
    """exp(x) / sum(exp(x)). Elements that `where` leaves out get 0."""
    return apply_optional(_softmax, (x, where), static_axis(axis), False)


def log_softmax(x: Any, axis: Any = -1, where: Any = None) -> Any:
    """x - log(sum(exp(x))). Elements that `where` leaves out get -inf."""
    return apply_optional(_softmax, (x, where), static_axis(axis), True)


@operation(1)
def _one_hot(x: Array, count: int, dtype: DType, axis: int) -> Any:
    hot = convert(fnp.expand_dims(x, -1) == np.arange(count), dtype)
    return fnp.moveaxis(hot, -1, axis)


def one_hot(x: Any, num_classes: int, *, dtype: Any = float, axis: int = -1) -> Any:
    """A new axis with 1 at each index in `x`. An index out of range gives all zeros."""
    return _one_hot(x, num_classes, checked_dtype(dtype), axis)
