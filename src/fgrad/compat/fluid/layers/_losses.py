"""Losses and accuracy. Classes lie on the last axis, and a loss has one value for each example."""

from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.fluid._kernels import layer
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid.layers._activations import floored_logits
from fgrad.compat.fluid.layers._math import as_matrix, at_least_one_axis, same_dtype
from fgrad.compat.fluid.layers._shapes import topk
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning import activations, losses

# Fluid's value for -log(0).
_LARGEST_LOSS = 1e20


def _check_labels(scores: Array, label: Array) -> None:
    if label.shape not in (scores.shape[:-1], (*scores.shape[:-1], 1)):
        problem = f"scores of shape {scores.shape} do not match labels of shape {label.shape}."
        raise located(ValueError, problem, "There is one label for each row of scores.")


def _picked(scores: Array, label: Array, ignore_index: int) -> Any:
    """Each label's score, or 0 for one that is ignored."""
    _check_labels(scores, label)
    rows, flat = as_matrix(scores, scores.ndim - 1), fnp.ravel(label)
    return fnp.reshape(-losses.nll_loss(rows, flat, None, ignore_index, "none"), label.shape)


def _weighted(logs: Array, label: Array) -> Any:
    same_dtype(logs, label)
    if label.shape != logs.shape:
        raise located(ValueError, f"soft labels need the shape {logs.shape}, not {label.shape}.")
    return fnp.sum(label * logs, -1, keepdims=True)


def _log(p: Array) -> Any:
    return fnp.where(p == 0, -_LARGEST_LOSS, fnp.log(fnp.where(p == 0, 1, p)))


@layer(2)
def cross_entropy(
    input: Array, label: Array, soft_label: bool = False, ignore_index: int = -100
) -> Any:
    """`input` holds probabilities, not logits."""
    if soft_label:
        return -_weighted(_log(input), label)
    return fnp.where(label == ignore_index, 0, -_log(_picked(input, label, ignore_index)))


@layer(2)
def softmax_with_cross_entropy(
    logits: Array, label: Array, soft_label: bool = False, ignore_index: int = -100,
    numeric_stable_mode: bool = True, return_softmax: bool = False, axis: int = -1,
) -> Any:  # fmt: skip
    if label.ndim != logits.ndim:
        problem = f"labels of shape {label.shape} need as many axes as logits of {logits.shape}."
        raise located(ValueError, problem)
    logs = activations.log_softmax(floored_logits(logits, axis), axis)
    last = fnp.moveaxis(logs, axis, -1), fnp.moveaxis(label, axis, -1)
    loss = -fnp.moveaxis(_weighted(*last) if soft_label else _picked(*last, ignore_index), -1, axis)
    return (loss, fnp.exp(logs)) if return_softmax else loss


@layer(2)
def sigmoid_cross_entropy_with_logits(
    x: Array, label: Array, ignore_index: int = -100, name: Any = None, normalize: bool = False
) -> Any:
    same_dtype(x, label)
    counts = label != ignore_index
    loss = fnp.where(counts, losses.binary_cross_entropy_with_logits(x, label, None, "none"), 0)
    return loss / fnp.maximum(fnp.sum(counts, dtype=x.dtype), 1) if normalize else loss


@layer(2)
def square_error_cost(input: Array, label: Array) -> Any:
    same_dtype(input, label)
    return losses.mse_loss(input, label, "none")


@layer(2)
def mse_loss(input: Array, label: Array) -> Any:
    return at_least_one_axis(fnp.mean(square_error_cost.kernel(input, label)))


@layer(4)
def smooth_l1(
    x: Array, y: Array, inside_weight: Any = None, outside_weight: Any = None, sigma: Any = None
) -> Any:
    same_dtype(x, y, inside_weight, outside_weight)
    if inside_weight is not None:
        x, y = x * inside_weight, y * inside_weight
    loss = losses.smooth_l1_loss(x, y, "none", 1 / (sigma or 1) ** 2)
    loss = loss if outside_weight is None else loss * outside_weight
    return fnp.sum(as_matrix(loss, 1), 1, keepdims=True)


@layer(2)
def huber_loss(input: Array, label: Array, delta: float) -> Any:
    same_dtype(input, label)
    return losses.huber_loss(input, label, "none", delta)


@layer(2)
def log_loss(input: Array, label: Array, epsilon: float = 1e-4) -> Any:
    same_dtype(input, label)
    return -label * fnp.log(input + epsilon) - (1 - label) * fnp.log(1 - input + epsilon)


@layer(2)
def kldiv_loss(x: Array, target: Array, reduction: str = "mean") -> Any:
    same_dtype(x, target)
    return at_least_one_axis(losses.kl_div(x, target, reduction))


@layer(2)
def label_smooth(
    label: Array, prior_dist: Any = None, epsilon: float = 0.1, dtype: Any = "float32"
) -> Any:
    prior = 1 / label.shape[-1] if prior_dist is None else fnp.ravel(prior_dist)
    return fnp.astype((1 - epsilon) * label + epsilon * prior, dtype)


@layer(2)
def accuracy(input: Array, label: Array, k: int = 1, correct: Any = None, total: Any = None) -> Any:
    """The share of examples whose label is among the `k` highest scores."""
    unsupported("layers.accuracy", correct=correct, total=total)
    _check_labels(input, label)
    hits = topk.kernel(input, k)[1] == fnp.reshape(label, (*input.shape[:-1], 1))
    return at_least_one_axis(fnp.mean(fnp.any(hits, -1), dtype=np.float32))
