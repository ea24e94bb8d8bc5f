"""The losses of `torch.nn.functional`. PyTorch's `size_average` and `reduce` are absent."""

from typing import Any

from fgrad import nn
from fgrad.compat.torch._dtypes import floating
from fgrad.compat.torch._translation import Function, translate
from fgrad.core.array import Array

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "huber_loss",
    "kl_div", "l1_loss", "mse_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip


def _regression(loss: Function) -> Function:
    def body(input: Array, target: Array, *, reduction: str = "mean") -> Any:
        return loss(*floating(input, target), reduction)

    return translate(body, loss.__name__)


mse_loss, l1_loss = map(_regression, (nn.mse_loss, nn.l1_loss))


@translate
def smooth_l1_loss(
    input: Array, target: Array, *, reduction: str = "mean", beta: float = 1.0
) -> Any:
    input, target = floating(input, target)
    return nn.smooth_l1_loss(input, target, reduction, beta)


@translate
def huber_loss(input: Array, target: Array, reduction: str = "mean", delta: float = 1.0) -> Any:
    input, target = floating(input, target)
    return nn.huber_loss(input, target, reduction, delta)


@translate
def cross_entropy(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    return nn.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


@translate
def nll_loss(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Any:
    return nn.nll_loss(input, target, weight, ignore_index, reduction)


@translate
def binary_cross_entropy(
    input: Array, target: Array, weight: Array | None = None, *, reduction: str = "mean"
) -> Any:
    return nn.binary_cross_entropy(input, target, weight, reduction)


@translate
def binary_cross_entropy_with_logits(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Any:
    return nn.binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


@translate
def kl_div(
    input: Array, target: Array, *, reduction: str = "mean", log_target: bool = False
) -> Any:
    return nn.kl_div(input, target, reduction, log_target)
