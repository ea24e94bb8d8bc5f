"""Losses, with PyTorch's names and defaults. `reduction` is "mean", "sum" or "none"."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.learning.activations import log_softmax, softplus
from fgrad.learning.arguments import along, apply_optional, class_indices, floating, one_of
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import broadcast_shapes, convert, select, stop_gradient_p
from fgrad.primitives.indexing import gather, take_along_axis
from fgrad.primitives.shapes import reshape
from fgrad.transforms.custom import custom_jvp

Optional = Array | None


def _reduced(losses: Array, reduction: str) -> Any:
    one_of("reduction", reduction, "mean", "sum", "none")
    if reduction == "none":
        return losses
    return fnp.mean(losses) if reduction == "mean" else fnp.sum(losses)


def _paired(prediction: Array, target: Array, strict: bool = False) -> tuple[Array, Array]:
    """Shapes such as (n, 1) and (n,) broadcast to compare every pair of examples."""
    shape = broadcast_shapes(prediction.shape, target.shape)
    if math.prod(shape) != prediction.size or (strict and target.shape != prediction.shape):
        error = located(
            ValueError,
            f"the prediction has shape {prediction.shape}, but the target has {target.shape}.",
            "Reshape one of them, so that each prediction meets its own target.",
        )
        if strict:
            raise error
        warnings.warn(str(error), stacklevel=2)
    prediction = floating(prediction)
    return prediction, target if target.type.inexact else convert(target, prediction.dtype)


@operation(2)
def _of_difference(
    prediction: Array, target: Array, reduction: str, cost: Callable[..., Array], *settings: float
) -> Any:
    prediction, target = _paired(prediction, target)
    return _reduced(cost(prediction - target, *settings), reduction)


def _square(error: Array) -> Array:
    return error**2


def _huber(error: Array, width: float, scale: float) -> Any:
    if width == 0:
        return abs(error)
    near = abs(error) < width
    return select(near, (0.5 * scale / width) * error**2, scale * (abs(error) - 0.5 * width))


def mse_loss(prediction: Any, target: Any, reduction: str = "mean") -> Any:
    """The squared error."""
    return _of_difference(prediction, target, reduction, _square)


def l1_loss(prediction: Any, target: Any, reduction: str = "mean") -> Any:
    """The absolute error."""
    return _of_difference(prediction, target, reduction, abs)


def smooth_l1_loss(prediction: Any, target: Any, reduction: str = "mean", beta: float = 1.0) -> Any:
    """A parabola for errors below `beta`, continued with slope 1."""
    if beta < 0:
        raise located(ValueError, f"`beta` must not be negative, got {beta}.")
    return _of_difference(prediction, target, reduction, _huber, float(beta), 1.0)


def huber_loss(prediction: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Any:
    """Half the squared error below `delta`, continued with slope `delta`."""
    if delta <= 0:
        raise located(ValueError, f"`delta` must be positive, got {delta}.")
    return _of_difference(prediction, target, reduction, _huber, float(delta), float(delta))


def _class_loss(
    scores: Array,
    target: Array,
    weight: Optional,
    ignore_index: int,
    reduction: str,
    smoothing: float,
    are_logits: bool,
) -> Any:
    scores, axis = floating(scores), min(scores.ndim - 1, 1)
    soft = are_logits and target.type.inexact and target.shape == scores.shape
    if not scores.ndim or not (soft or target.shape == scores.shape[:axis] + scores.shape[2:]):
        raise located(
            ValueError,
            f"scores of shape {scores.shape} do not match a target of shape {target.shape}.",
            "They are (batch, classes, ...) and integers of (batch, ...).",
        )
    if not 0 <= smoothing <= 1:
        raise located(ValueError, f"label_smoothing must be between 0 and 1, not {smoothing}.")
    classes = scores.shape[axis]
    logs = log_softmax(scores, axis) if are_logits else scores
    weighted = logs if weight is None else logs * along(weight, axis, scores, "weight")
    if soft:
        target = target * (1 - smoothing) + smoothing / classes if smoothing else target
        weighted = select((target == 0) & (logs == -math.inf), 0, weighted)  # A masked class.
        return _reduced(-fnp.sum(weighted * target, axis), reduction)

    ignored = target == ignore_index
    chosen = class_indices(select(ignored, 0, target), classes, "target")

    def picked(x: Array) -> Array:
        return reshape(take_along_axis(x, fnp.expand_dims(chosen, axis), axis), target.shape)

    if are_logits:
        # Picked from the logits, so that the log-probabilities of all classes are never stored.
        largest = stop_gradient_p(fnp.max(scores, axis, keepdims=True))
        total = fnp.sum(fnp.exp(scores - largest), axis)
        losses = fnp.log(total) - (picked(scores) - reshape(largest, target.shape))
    else:
        losses = -picked(scores)
    shares = convert(~ignored, scores.dtype)
    if weight is not None:
        shares = shares * gather(weight, chosen)
        losses = losses * shares
    if smoothing:
        losses = (1 - smoothing) * losses - (smoothing / classes) * fnp.sum(weighted, axis)
    losses = select(ignored, 0, losses)
    return fnp.sum(losses) / fnp.sum(shares) if reduction == "mean" else _reduced(losses, reduction)


def cross_entropy(
    logits: Any,
    target: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """-log(softmax(logits)) at the target, with classes on axis 1.

    The target holds class numbers, or probabilities in the shape of the logits. `weight` has one
    number for each class. The mean leaves out the targets that equal `ignore_index`.
    """
    static = ignore_index, reduction, float(label_smoothing), True
    return apply_optional(_class_loss, (logits, target, weight), *static)


def nll_loss(
    log_probabilities: Any,
    target: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Any:
    """`cross_entropy` for scores that are already log-probabilities."""
    operands = log_probabilities, target, weight
    return apply_optional(_class_loss, operands, ignore_index, reduction, 0.0, False)


def _floored_logs(p: Array) -> tuple[Any, Any]:
    """log(p) and log(1 - p), no lower than -100, so that a saturated output has a finite loss."""
    inside = select(p == 0, 1, p), select(p == 1, 0, -p)
    logs = fnp.maximum(fnp.log(inside[0]), -100), fnp.maximum(fnp.log1p(inside[1]), -100)
    return select(p == 0, -100, logs[0]), select(p == 1, -100, logs[1])


def _bernoulli_loss(p: Array, target: Array) -> Any:
    yes, no = _floored_logs(p)
    return (target - 1) * no - target * yes


def _bernoulli_loss_jvp(primals: Any, tangents: Any) -> Any:
    """The slope stays finite, and not zero, where the logarithms are floored."""
    (p, target), (dp, dtarget) = primals, tangents
    yes, no = _floored_logs(p)
    floor = max(float(np.float32(1e-12)), float(np.finfo(p.dtype).tiny))
    slope = (p - target) / fnp.maximum(p * (1 - p), floor)
    return _bernoulli(p, target), dp * slope + dtarget * (no - yes)


_bernoulli: Any = custom_jvp(_bernoulli_loss)
_bernoulli.defjvp(_bernoulli_loss_jvp)


def _binary_loss(
    scores: Array,
    target: Array,
    weight: Optional,
    pos_weight: Optional,
    reduction: str,
    are_logits: bool,
) -> Any:
    scores, target = _paired(scores, target, strict=True)
    if are_logits:
        positive = 1 if pos_weight is None else 1 + (pos_weight - 1) * target
        losses = (1 - target) * scores + positive * softplus(-scores)
    else:
        is_outside = (scores < 0) | (scores > 1)
        problem = "a probability is outside [0, 1]. For logits, use the loss that takes logits."
        losses = _bernoulli(checked(~is_outside, scores, problem=problem), target)
    return _reduced(losses if weight is None else losses * weight, reduction)


def binary_cross_entropy(
    probabilities: Any, target: Any, weight: Any = None, reduction: str = "mean"
) -> Any:
    """-(t log(p) + (1 - t) log(1 - p)). A probability outside [0, 1] raises ValueError."""
    return apply_optional(_binary_loss, (probabilities, target, weight, None), reduction, False)


def binary_cross_entropy_with_logits(
    logits: Any, target: Any, weight: Any = None, reduction: str = "mean", pos_weight: Any = None
) -> Any:
    """`binary_cross_entropy` of sigmoid(logits), accurate for any logit."""
    return apply_optional(_binary_loss, (logits, target, weight, pos_weight), reduction, True)


@operation(2)
def _kl_div(logs: Array, target: Array, reduction: str, log_target: bool) -> Any:
    logs, target = _paired(logs, target)
    if log_target:
        losses = fnp.exp(target) * (target - logs)
    else:
        losses = target * (fnp.log(select(target == 0, 1, target)) - logs)
        losses = select(target == 0, 0, losses)
    if reduction == "batchmean":
        return fnp.sum(losses) / (len(losses) if losses.ndim else 1)
    return _reduced(losses, reduction)


def kl_div(
    log_probabilities: Any, target: Any, reduction: str = "mean", log_target: bool = False
) -> Any:
    """t (log(t) - log_probabilities). With reduction="batchmean" it is the KL divergence."""
    return _kl_div(log_probabilities, target, reduction, bool(log_target))
