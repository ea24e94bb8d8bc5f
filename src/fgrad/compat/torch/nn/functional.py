"""`torch.nn.functional`: PyTorch's signatures for the functions of `fgrad.nn`."""

import warnings
from typing import Any

import fgrad.numpy as fnp
from fgrad import nn
from fgrad.compat.torch import _methods
from fgrad.compat.torch._dtypes import floating
from fgrad.compat.torch._elementwise import unary
from fgrad.compat.torch._random import next_key
from fgrad.compat.torch._reductions import vector_norm
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import known_values
from fgrad.compat.torch._translation import FUNCTIONS, Function, translate
from fgrad.compat.torch.nn._losses import *  # noqa: F403
from fgrad.compat.torch.nn._spatial import *  # noqa: F403
from fgrad.core.array import Array
from fgrad.facade.modules import functional as stateful
from fgrad.learning.activations import scaled_softplus
from fgrad.learning.arguments import class_indices, one_of

__getattr__ = missing_names(__name__)


def _or_in_place(function: Function, position: int = 0) -> Function:
    """Add `inplace`, which follows the input and `position` other arguments."""

    overwriting = _methods.in_place(function)

    def either(input: Any, *args: Any, inplace: bool = False, **options: Any) -> Any:
        if len(args) > position:
            *args, inplace = args  # type: ignore[assignment]
        return (overwriting if inplace else function)(input, *args, **options)

    return either


def _activation(name: str, compute: Function) -> Function:
    return translate(unary(compute), name)


def _with_alpha(compute: Function) -> Function:
    def body(input: Array, alpha: float = 1.0) -> Any:
        return compute(input, alpha)

    return _or_in_place(translate(body, compute.__name__), 1)


def _leaky_relu(input: Array, negative_slope: float = 0.01) -> Any:
    return nn.leaky_relu(input, negative_slope)


def _hardtanh(input: Array, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    return nn.hard_tanh(input, min_val, max_val)


def _threshold(input: Array, threshold: float, value: float) -> Any:
    return fnp.where(input <= threshold, value, input)


sigmoid, tanh = FUNCTIONS["sigmoid"], FUNCTIONS["tanh"]
relu, relu_ = _or_in_place(FUNCTIONS["relu"]), _methods.in_place(FUNCTIONS["relu"])
relu6, selu, silu, mish, hardsigmoid, hardswish = (
    _or_in_place(_activation(name.replace("_", ""), getattr(nn, name)))
    for name in ("relu6", "selu", "silu", "mish", "hard_sigmoid", "hard_swish")
)
logsigmoid = _activation("log_sigmoid", nn.log_sigmoid)
softsign = _activation("softsign", nn.soft_sign)
tanhshrink = _activation("tanhshrink", lambda x: x - fnp.tanh(x))
elu, celu = map(_with_alpha, (nn.elu, nn.celu))
leaky_relu = _or_in_place(translate(_leaky_relu), 1)
hardtanh = _or_in_place(translate(_hardtanh), 2)
threshold = _or_in_place(translate(_threshold), 2)


@translate
def softplus(input: Array, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return scaled_softplus(input, beta, threshold)


@translate
def gelu(input: Array, approximate: str = "none") -> Any:
    one_of("approximate", approximate, "none", "tanh")
    return nn.gelu(input, approximate == "tanh")


@translate
def glu(input: Array, dim: int = -1) -> Any:
    return nn.glu(input, dim)


@translate
def prelu(input: Array, weight: Array) -> Any:
    return nn.prelu(input, weight)


def _normalizing(function: Function) -> Function:
    def normalized(input: Any, dim: int | None = None, *, dtype: Any = None) -> Any:
        if dim is None:
            warnings.warn("An implicit dimension is deprecated: pass dim.", stacklevel=2)
            dim = int(input.ndim not in (0, 1, 3))
        return function(input, dim, dtype)

    return normalized


softmax, log_softmax = (_normalizing(FUNCTIONS[name]) for name in ("softmax", "log_softmax"))
softmin = _normalizing(lambda input, *others: FUNCTIONS["softmax"](-input, *others))


@translate
def linear(input: Array, weight: Array, bias: Array | None = None) -> Any:
    return nn.linear(input, weight, bias)


@translate
def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Any:
    return nn.bilinear(input1, input2, weight, bias)


@translate
def _one_hot(tensor: Array, num_classes: int) -> Any:
    return fnp.arange(num_classes)[
        class_indices(tensor, num_classes, "tensor"), None
    ] == fnp.arange(num_classes)


def one_hot(tensor: Any, num_classes: int = -1) -> Any:
    """A class out of range is an error, where `fgrad.nn.one_hot` gives zeros."""
    if num_classes == -1:
        num_classes = int(known_values(tensor, "one_hot with no num_classes").max()) + 1
    return _one_hot(tensor, num_classes).long()


embedding, batch_norm = stateful.embedding, stateful.batch_norm
dropout, dropout2d = stateful.dropout, stateful.dropout2d


@translate
def layer_norm(
    input: Array,
    normalized_shape: Any,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Any:
    return nn.layer_norm(input, normalized_shape, weight, bias, eps)


@translate
def rms_norm(
    input: Array, normalized_shape: Any, weight: Array | None = None, eps: Any = None
) -> Any:
    return nn.rms_norm(input, normalized_shape, weight, eps)


@translate
def group_norm(
    input: Array,
    num_groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Any:
    return nn.group_norm(input, num_groups, weight, bias, eps)


@translate
def instance_norm(
    input: Array, *, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Any:
    return nn.instance_norm(input, weight, bias, eps)


@translate
def normalize(input: Array, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Any:
    return nn.normalize(input, p, dim, eps)


@translate
def cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: float = 1e-8) -> Any:
    x1, x2 = floating(x1, x2)
    return nn.cosine_similarity(x1, x2, dim, eps)


@translate
def pairwise_distance(
    x1: Array, x2: Array, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Any:
    return vector_norm(x1 - x2 + eps, p, -1, keepdim)


@translate
def _attention(
    query: Array, key: Array, value: Array, mask: Array | None, seed: Array | None, options: Any
) -> Any:
    return nn.scaled_dot_product_attention(query, key, value, mask, *options, dropout_key=seed)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    seed = next_key(None) if dropout_p else None
    return _attention(query, key, value, attn_mask, seed, (dropout_p, is_causal, scale, enable_gqa))
