"""`tf.losses`: weighted and reduced losses, which add themselves to a collection."""

from collections.abc import Callable
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.tf1 import _math
from fgrad.compat.tf1._arrays import Name, cast, shape, squeeze
from fgrad.compat.tf1._creation import constant
from fgrad.compat.tf1._graph import GraphKeys, add_to_collection, get_collection
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1._tensor import convert_to_tensor, op
from fgrad.compat.tf1._types import float32
from fgrad.compat.tf1.nn import _functions
from fgrad.learning import activations, losses
from fgrad.learning.arguments import one_of

Function = Callable[..., Any]


class Reduction:
    NONE, SUM, MEAN = "none", "weighted_sum", "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_DIVISORS: dict[str, Function] = {
    Reduction.SUM: lambda weights: 1,
    Reduction.MEAN: fnp.sum,
    Reduction.SUM_OVER_BATCH_SIZE: lambda weights: weights.size,
    Reduction.SUM_BY_NONZERO_WEIGHTS: fnp.count_nonzero,
}


def add_loss(loss: Any, loss_collection: Any = GraphKeys.LOSSES) -> None:
    if loss_collection:
        add_to_collection(loss_collection, loss)


def compute_weighted_loss(
    losses: Any, weights: Any = 1.0, scope: Name = None, loss_collection: Any = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:  # fmt: skip
    one_of("reduction", reduction, Reduction.NONE, *_DIVISORS)

    def reduce(values: Any, weights: Any) -> Any:
        if weights.ndim not in (0, values.ndim):
            raise ValueError("weights can not be broadcast to values.")
        weights = fnp.broadcast_to(weights.astype(values.dtype), values.shape)
        if reduction == Reduction.NONE:
            return values * weights
        divisor = fnp.asarray(_DIVISORS[reduction](weights), values.dtype)
        return _math.divide_or_zero(fnp.sum(values * weights), divisor)

    loss = op("weighted_loss", reduce, losses, weights, name=scope)
    loss.set_shape(None if reduction == Reduction.NONE else [])
    add_loss(loss, loss_collection)
    return loss


def _compared(type: str, function: Function, labels: Any, predictions: Any) -> Any:
    """As in TensorFlow, these losses are in float32."""
    labels, predictions = cast(labels, float32), cast(predictions, float32)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return op(type, function, predictions, labels)


def _of_errors(type: str, function: Function) -> Function:
    def loss(labels: Any, predictions: Any, *args: Any, **kwargs: Any) -> Any:
        return compute_weighted_loss(
            _compared(type, function, labels, predictions), *args, **kwargs
        )

    return loss


mean_squared_error = _of_errors("mean_squared_error", lambda x, y: losses.mse_loss(x, y, "none"))
absolute_difference = _of_errors("absolute_difference", lambda x, y: losses.l1_loss(x, y, "none"))


def huber_loss(
    labels: Any, predictions: Any, weights: Any = 1.0, delta: float = 1.0, *args: Any, **kwargs: Any
) -> Any:
    loss = _of_errors("huber_loss", lambda x, y: losses.huber_loss(x, y, "none", delta))
    return loss(labels, predictions, weights, *args, **kwargs)


def log_loss(
    labels: Any, predictions: Any, weights: Any = 1.0, epsilon: float = 1e-7, *args: Any,
    **kwargs: Any,
) -> Any:  # fmt: skip
    entropy = lambda p, y: -y * fnp.log(p + epsilon) - (1 - y) * fnp.log(1 - p + epsilon)
    return _of_errors("log_loss", entropy)(labels, predictions, weights, *args, **kwargs)


def hinge_loss(labels: Any, logits: Any, *args: Any, **kwargs: Any) -> Any:
    margin = lambda x, y: activations.relu(1 - (2 * y - 1) * x)
    return _of_errors("hinge_loss", margin)(labels, logits, *args, **kwargs)


def _smoothed(labels: Any, logits: Any, smoothing: float, classes: Any) -> Any:
    labels = cast(labels, logits.dtype)
    logits.shape.assert_is_compatible_with(labels.shape)
    return (
        labels * (1 - smoothing) + smoothing / cast(classes, logits.dtype) if smoothing else labels
    )


def softmax_cross_entropy(
    onehot_labels: Any, logits: Any, weights: Any = 1.0, label_smoothing: float = 0, *args: Any,
    **kwargs: Any,
) -> Any:  # fmt: skip
    logits = convert_to_tensor(logits)
    labels = _smoothed(onehot_labels, logits, label_smoothing, shape(logits)[-1])
    entropy = _functions.softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return compute_weighted_loss(entropy, weights, *args, **kwargs)


def sigmoid_cross_entropy(
    multi_class_labels: Any, logits: Any, weights: Any = 1.0, label_smoothing: float = 0,
    *args: Any, **kwargs: Any,
) -> Any:  # fmt: skip
    logits = convert_to_tensor(logits)
    labels = _smoothed(multi_class_labels, logits, label_smoothing, 2)
    entropy = _functions.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
    return compute_weighted_loss(entropy, weights, *args, **kwargs)


def sparse_softmax_cross_entropy(
    labels: Any, logits: Any, weights: Any = 1.0, *args: Any, **kwargs: Any
) -> Any:
    """Labels and weights may have a last axis of length one."""
    logits = convert_to_tensor(logits)
    labels, weights = (
        squeeze(x, [-1]) if x.shape and x.shape.ndims == logits.shape.ndims else x
        for x in map(convert_to_tensor, (labels, weights))
    )
    entropy = _functions.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return compute_weighted_loss(entropy, weights, *args, **kwargs)


def get_losses(scope: Name = None, loss_collection: Any = GraphKeys.LOSSES) -> list[Any]:
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: Name = None) -> list[Any]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: Name = None, name: str = "total_regularization_loss") -> Any:
    return _math.add_n(get_regularization_losses(scope) or [constant(0.0)], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: Name = None
) -> Any:
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return _math.add_n(get_losses(scope) + penalties, name)


__getattr__ = missing_names(__name__)
