"""Normalization. Channels are on axis 1, and variances divide by the number of values."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT32, Shape
from fgrad.learning.arguments import along, apply_optional, floating
from fgrad.numpy.arguments import integers, static_axis
from fgrad.primitives.elementwise import convert, select, stop_gradient_p
from fgrad.primitives.shapes import reshape

Optional = Array | None


def _widened(x: Array) -> Array:
    """Squares overflow float16 from 256 on."""
    return convert(x, FLOAT32) if x.dtype == np.float16 else floating(x)


def _standardized(x: Array, axis: Any, eps: float) -> tuple[Any, Any, Any]:
    """The normalized values, with the mean and the variance that they had."""
    wide = _widened(x)
    mean = fnp.mean(wide, axis, keepdims=True)
    centred = wide - mean
    variance = fnp.mean(centred**2, axis, keepdims=True)
    return convert(centred * (1 / fnp.sqrt(variance + eps)), floating(x).dtype), mean, variance


@operation(1)
def _standardize(x: Array, axis: Any, eps: float) -> Any:
    return _standardized(x, axis, eps)[0]


def standardize(x: Any, axis: Any = -1, *, epsilon: float = 1e-5) -> Any:
    """(x - mean) / sqrt(variance + epsilon) along the given axes."""
    return _standardize(x, static_axis(axis), float(epsilon))


def _trailing_norm(
    x: Array, weight: Optional, bias: Optional, shape: Shape, eps: float | None, centre: bool
) -> Any:
    shapes = [x.shape[-len(shape) :], *[each.shape for each in (weight, bias) if each is not None]]
    if set(shapes) != {shape}:
        raise located(
            ValueError,
            f"cannot normalize {x.type} over trailing axes of shape {shape}.",
            "The input must end in that shape, and the weight and the bias must have it.",
        )
    axes, dtype = tuple(range(-len(shape), 0)), floating(x).dtype
    eps = float(np.finfo(dtype).eps) if eps is None else eps
    if centre:
        out = _standardized(x, axes, eps)[0]
    else:
        wide = _widened(x)
        out = convert(wide * (1 / fnp.sqrt(fnp.mean(wide**2, axes, keepdims=True) + eps)), dtype)
    out = out if weight is None else out * weight
    return out if bias is None else out + bias


def layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """Standardize over the trailing axes of the given shape, then scale and shift."""
    shape = integers(normalized_shape)
    return apply_optional(_trailing_norm, (x, weight, bias), shape, float(eps), True)


def rms_norm(x: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    """Divide by the root mean square over the trailing axes. `eps` defaults to the dtype's."""
    shape, eps = integers(normalized_shape), None if eps is None else float(eps)
    return apply_optional(_trailing_norm, (x, weight, None), shape, eps, False)


def _channel_count(x: Array) -> int:
    if x.ndim < 2:
        raise located(ValueError, f"expected an array of (batch, channels, ...), got {x.type}.")
    return x.shape[1]


def _per_channel(x: Array, weight: Optional, bias: Optional) -> Array:
    x = x if weight is None else x * along(weight, 1, x, "weight")
    return x if bias is None else x + along(bias, 1, x, "bias")


def _group_norm(x: Array, weight: Optional, bias: Optional, groups: int | None, eps: float) -> Any:
    channels = _channel_count(x)
    groups = channels if groups is None else groups
    if groups < 1 or channels % groups:
        raise located(ValueError, f"cannot split {channels} channels into {groups} equal groups.")
    grouped = reshape(x, (len(x), groups, math.prod(x.shape[1:]) // groups))
    return _per_channel(reshape(_standardized(grouped, 2, eps)[0], x.shape), weight, bias)


def group_norm(
    x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """Standardize each group of channels of each example, then scale and shift each channel."""
    return apply_optional(_group_norm, (x, weight, bias), num_groups, float(eps))


def instance_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    """`group_norm` with one channel in each group."""
    return apply_optional(_group_norm, (x, weight, bias), None, float(eps))


def _normalize_by_batch(
    x: Array, mean: Optional, var: Optional, weight: Optional, bias: Optional, momentum: Array,
    eps: float,
) -> Any:  # fmt: skip
    count = x.size // _channel_count(x)
    if count < 2:
        raise located(
            ValueError,
            f"batch statistics need more than one value for each channel, got {x.type}.",
            "Use a larger batch, or call eval() to use the running statistics.",
        )
    out, batch_mean, batch_var = _standardized(x, (0, *range(2, x.ndim)), eps)

    def moved(running: Optional, seen: Array, name: str) -> Optional:
        if running is None:
            return None
        along(running, 1, x, name)
        seen = convert(reshape(stop_gradient_p(seen), running.shape), running.dtype)
        kept, taken = convert(1 - momentum, running.dtype), convert(momentum, running.dtype)
        return kept * running + taken * seen

    return (
        _per_channel(out, weight, bias),
        moved(mean, batch_mean, "running_mean"),
        moved(var, batch_var * (count / (count - 1)), "running_var"),
    )


def _normalize_by_running(
    x: Array, mean: Array, var: Array, weight: Optional, bias: Optional, eps: float
) -> Any:
    _channel_count(x)
    scale = 1 / fnp.sqrt(along(var, 1, x, "running_var") + eps)
    scale = scale if weight is None else scale * along(weight, 1, x, "weight")
    return _per_channel((x - along(mean, 1, x, "running_mean")) * scale, None, bias)


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> tuple[Any, Any, Any]:
    """Standardize each channel. Returns the result, and the running mean and variance after it.

    Training uses the batch's statistics, and moves the running ones, which may be None, towards
    them by `momentum`. Otherwise the running statistics are used and returned as they are.
    """
    operands = x, running_mean, running_var, weight, bias
    if training:
        out, mean, var = apply_optional(_normalize_by_batch, (*operands, momentum), float(eps))
        return out, mean, var
    if running_mean is None or running_var is None:
        raise located(ValueError, "batch_norm needs running statistics unless training=True.")
    return apply_optional(_normalize_by_running, operands, float(eps)), running_mean, running_var


def vector_norm(x: Array, p: float, axis: Any) -> Any:
    """The p-norm with its axes kept, and slope 0 at the origin."""
    if p == math.inf:
        return fnp.max(abs(x), axis, keepdims=True)
    if not p > 0:
        raise located(ValueError, f"the order of the norm must be positive, not {p}.")
    total = fnp.sum(x**2 if p == 2 else abs(x) ** p, axis, keepdims=True)
    safe = select(total == 0, 1, total)
    return select(total == 0, 0, fnp.sqrt(safe) if p == 2 else safe ** (1 / p))


@operation(1)
def _normalize(x: Array, p: float, axis: Any, eps: float) -> Any:
    wide = _widened(x)
    return convert(wide / fnp.maximum(vector_norm(wide, p, axis), eps), floating(x).dtype)


def normalize(x: Any, p: float = 2.0, axis: Any = 1, eps: float = 1e-12) -> Any:
    """Scale to a p-norm of 1 along an axis. A norm below `eps` counts as `eps`."""
    return _normalize(x, float(p), static_axis(axis), float(eps))


@operation(2)
def _cosine_similarity(x1: Array, x2: Array, axis: int, eps: float) -> Any:
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    first, second = (normalize(fnp.broadcast_to(x, shape), 2, axis, eps) for x in (x1, x2))
    return fnp.sum(first * second, axis)


def cosine_similarity(x1: Any, x2: Any, axis: int = 1, eps: float = 1e-8) -> Any:
    """The cosine of the angle between vectors that lie along an axis."""
    return _cosine_similarity(x1, x2, axis, float(eps))
