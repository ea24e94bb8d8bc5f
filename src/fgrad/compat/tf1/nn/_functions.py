"""Activations, normalization, dropout and cross entropies."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.tf1 import _math
from fgrad.compat.tf1._arrays import Name, axes_of, stop_gradient
from fgrad.compat.tf1._gradients import clip_by_norm
from fgrad.compat.tf1._indexing import gather
from fgrad.compat.tf1._random import drawn
from fgrad.compat.tf1._refusals import either, unsupported
from fgrad.compat.tf1._tensor import Tensor, alike, convert_to_tensor, of_kind, op, ops
from fgrad.core.errors import located
from fgrad.learning import activations, dense, losses
from fgrad.learning.arguments import along, class_indices

Function = Callable[..., Any]


def _activation(type: str, function: Function, kinds: str = "f") -> Function:
    return lambda features, name=None: _math.unary(type, function, kinds)(features, name)


relu = _activation("Relu", activations.relu, _math.REALS)
relu6, elu = _activation("Relu6", activations.relu6), _activation("Elu", activations.elu)
selu, swish = _activation("Selu", activations.selu), _activation("swish", activations.silu)
softplus = _activation("Softplus", activations.softplus)
softsign = _activation("Softsign", activations.soft_sign)


def leaky_relu(features: Any, alpha: Any = 0.2, name: Name = None) -> Any:
    inputs = alike(of_kind(features, "f", "leaky_relu"), alpha)
    return op("LeakyRelu", activations.leaky_relu, *inputs, name=name)


def _over_classes(type: str, function: Function) -> Function:
    def normalize(logits: Any, axis: Any = None, name: Name = None, dim: Any = None) -> Any:
        axis = either(axis, dim)
        apply = lambda x: function(x, -1 if axis is None else axis)
        return op(type, apply, of_kind(logits, "f", type), name=name)

    return normalize


softmax = _over_classes("Softmax", activations.softmax)
log_softmax = _over_classes("LogSoftmax", activations.log_softmax)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: Name = None) -> Any:
    def add(x: Any, bias: Any) -> Any:
        axis = 1 if (data_format or "").startswith("NC") else x.ndim - 1
        if bias.shape != (x.shape[axis],):
            raise ValueError("the bias must be a vector with one element for each channel.")
        return x + along(bias, axis, x, "bias")

    return op("BiasAdd", add, *alike(value, bias), name=name)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: Name = None) -> Any:
    return bias_add(_math.matmul(x, weights), biases, name=name)


def l2_loss(t: Any, name: Name = None) -> Any:
    return op(
        "L2Loss", lambda x: fnp.sum(x * x) / 2, of_kind(t, "f", "l2_loss"), name=name, shape=()
    )


def l2_normalize(
    x: Any, axis: Any = None, epsilon: float = 1e-12, name: Name = None, dim: Any = None
) -> Any:
    squares = _math.reduce_sum(_math.square(x), either(axis, dim), keepdims=True)
    return _math.multiply(x, _math.rsqrt(_math.maximum(squares, epsilon)), name)


def moments(
    x: Any, axes: Any, shift: Any = None, name: Name = None, keep_dims: Any = None,
    keepdims: Any = None,
) -> tuple[Any, ...]:  # fmt: skip
    def both(x: Any, axes: Any) -> Any:
        options = {"axis": axes_of(axes), "keepdims": bool(either(keepdims, keep_dims))}
        return [function(x, **options) for function in (fnp.mean, fnp.var)]

    inputs = of_kind(x, "f", "moments"), of_kind(axes, "iu", "axes")
    return tuple(ops("moments", both, 2, *inputs, name=name, static=[1]))


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any,
    name: Name = None,
) -> Any:  # fmt: skip
    def normalized(x: Any, mean: Any, variance: Any, offset: Any, scale: Any, epsilon: Any) -> Any:
        return (x - mean) * (scale / fnp.sqrt(variance + epsilon)) + offset

    affine = 0 if offset is None else offset, 1 if scale is None else scale
    return op(
        "batchnorm", normalized, *alike(x, mean, variance, *affine, variance_epsilon), name=name
    )


def dropout(
    x: Any, keep_prob: Any = None, noise_shape: Any = None, seed: int | None = None,
    name: Name = None, rate: Any = None,
) -> Any:  # fmt: skip
    if (keep_prob is None) == (rate is None):
        raise located(ValueError, "dropout needs either `rate` or `keep_prob`.")
    rate = 1 - keep_prob if rate is None else rate
    if not isinstance(rate, Tensor) and not 0 <= rate < 1:
        raise located(ValueError, f"the rate must be in [0, 1), and keep_prob in (0, 1]: {rate}")
    x, rate = alike(of_kind(x, "f", "dropout"), rate)
    rate.shape.assert_is_compatible_with([])
    options = {"name": name, "shape": x.node.shape, "dtype": x.node.dtype}
    if noise_shape is None:
        return drawn("dropout", dense.dropout, seed, x, rate, **options)

    def shared(key: Any, x: Any, rate: Any, sizes: Any) -> Any:
        shape = np.where(sizes < 0, x.shape[-len(sizes) :], sizes).tolist()
        return x * fnp.broadcast_to(dense.dropout(key, fnp.ones(shape, x.dtype), rate), x.shape)

    if isinstance(noise_shape, (list, tuple)):
        noise_shape = [-1 if size is None else size for size in noise_shape]
    return drawn("dropout", shared, seed, x, rate, noise_shape, static=[3], **options)


def embedding_lookup(
    params: Any, ids: Any, partition_strategy: str = "mod", name: Name = None,
    validate_indices: bool = True, max_norm: Any = None,
) -> Any:  # fmt: skip
    if isinstance(params, (list, tuple)):
        unsupported("embedding_lookup", **{"a list of several tables": len(params) != 1})
        params = params[0]
    rows = gather(params, ids, name=name or "embedding_lookup")
    if max_norm is None:
        return rows
    return clip_by_norm(rows, max_norm, range(1 - len(convert_to_tensor(params).shape), 0))


def _by_name(function: str, sentinel: Any, labels: Any, logits: Any) -> None:
    if sentinel is not None or labels is None or logits is None:
        problem = f"Only call `{function}` with named arguments (labels=..., logits=..., ...)"
        raise located(ValueError, problem)


def _same_shape(logits: Any, labels: Any) -> None:
    if logits.shape != labels.shape:
        raise ValueError("logits and labels must have the same shape.")


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: Any = None, name: Name = None, dim: Any = None
) -> Any:
    axis = either(axis, dim)

    def entropy(logits: Any, labels: Any) -> Any:
        classes = -1 if axis is None else axis
        return -fnp.sum(
            labels.astype(logits.dtype) * activations.log_softmax(logits, classes), classes
        )

    logits = of_kind(logits, "f", "logits")
    return op("softmax_cross_entropy_with_logits", entropy, logits, labels, name=name)


def softmax_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, dim: Any = None,
    name: Name = None, axis: Any = None,
) -> Any:  # fmt: skip
    """No gradient flows to the labels."""
    _by_name("softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    return softmax_cross_entropy_with_logits_v2(stop_gradient(labels), logits, axis, name, dim)


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: Name = None
) -> Any:
    def entropy(logits: Any, labels: Any) -> Any:
        if not logits.ndim or labels.shape != logits.shape[:-1]:
            raise ValueError("the labels must have the shape of the logits without the last axis.")
        count = logits.shape[-1]
        # No label that `class_indices` gives is -1, so none is ignored.
        flat = logits.reshape(-1, count), class_indices(labels, count, "labels").reshape(-1)
        return losses.cross_entropy(*flat, ignore_index=-1, reduction="none").reshape(labels.shape)

    _by_name("sparse_softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    inputs = of_kind(logits, "f", "logits"), of_kind(labels, "iu", "labels")
    return op("SparseSoftmaxCrossEntropyWithLogits", entropy, *inputs, name=name)


def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: Name = None,
    targets: Any = None,
) -> Any:  # fmt: skip
    def entropy(logits: Any, labels: Any, weight: Any = None) -> Any:
        _same_shape(logits, labels)
        return losses.binary_cross_entropy_with_logits(logits, labels, None, "none", weight)

    weights = [] if pos_weight is None else [pos_weight]
    return op(
        "logistic_loss", entropy, *alike(logits, either(labels, targets), *weights), name=name
    )


def sigmoid_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: Name = None
) -> Any:
    _by_name("sigmoid_cross_entropy_with_logits", _sentinel, labels, logits)
    return weighted_cross_entropy_with_logits(labels, logits, name=name)


def in_top_k(predictions: Any, targets: Any, k: Any, name: Name = None) -> Any:
    """A class that ties with the k-th counts. A row that is not finite never does."""

    def is_among(scores: Any, targets: Any, k: Any) -> Any:
        if scores.ndim != 2 or targets.shape != scores.shape[:1]:
            raise ValueError("it needs a matrix of scores, and one target for each row.")
        valid = (targets >= 0) & (targets < scores.shape[1])
        own = fnp.take_along_axis(scores, fnp.where(valid, targets, 0)[:, None], 1)
        return (fnp.sum(scores > own, 1) < k) & valid & fnp.isfinite(scores).all(1)

    return op("InTopKV2", is_among, predictions, of_kind(targets, "iu", "targets"), k, name=name)
