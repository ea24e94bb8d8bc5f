"""Attention. A query that may attend to no key gets zeros, not NaN."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning.activations import softmax, softmax_or_zeros
from fgrad.learning.arguments import apply_optional, floating
from fgrad.learning.dense import check_probability, dropout, linear
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.shapes import expand, reshape, slice_axis

Optional = Array | None


def _share_heads(x: Array, heads: int) -> Array:
    """Repeat each head of keys or values for the queries that share it."""
    *batch, own, length, features = x.shape
    if heads % own:
        raise located(ValueError, f"{heads} heads of queries cannot share {own} heads of keys.")
    repeated = expand(x, [x.ndim - 2], (*batch, own, heads // own, length, features))
    return reshape(repeated, (*batch, heads, length, features))


def _attend(
    query: Array,
    key: Array,
    value: Array,
    masks: list[Optional],
    scale: Optional,
    noise: tuple[Optional, Optional],
    causal: bool,
) -> tuple[Any, Any]:
    """The result and the weights. Arrays end in (length, features).

    A boolean mask is true where attention is allowed, and any other is added to the scores.
    """
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise located(
            ValueError,
            f"cannot attend with queries {query.shape}, keys {key.shape} and values {value.shape}.",
            "Queries and keys share their features, and keys and values their length.",
        )
    query = floating(query)
    query = query * (query.shape[-1] ** -0.5 if scale is None else convert(scale, query.dtype))
    scores = query @ fnp.swapaxes(key, -1, -2)
    if causal:
        scores = select(np.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
    given = [mask for mask in masks if mask is not None]
    for mask in given:
        if mask.dtype.kind in "iu":
            problem = f"an attention mask is boolean or floating-point, not {mask.dtype}."
            raise located(TypeError, problem, "For a mask of ones and zeros, write mask != 0.")
        allows = mask.dtype.kind == "b"
        scores = select(mask, scores, -math.inf) if allows else scores + convert(mask, scores.dtype)
    weights = softmax_or_zeros(scores, -1) if given else softmax(scores)
    if noise[0] is not None:
        weights = dropout(noise[0], weights, noise[1])
    return weights @ value, weights


def _scaled_attention(
    query: Array, key: Array, value: Array, mask: Optional, scale: Optional,
    dropout_key: Optional, p: Optional, causal: bool, grouped: bool,
) -> Any:  # fmt: skip
    if grouped:
        key, value = (_share_heads(x, query.shape[-3]) for x in (key, value))
    return _attend(query, key, value, [mask], scale, (dropout_key, p), causal)[0]


def _noise(key: Any, p: float) -> tuple[Any, Any]:
    check_probability(p)
    if p and key is None:
        raise located(ValueError, "dropout needs a random key.", "Pass it as dropout_key.")
    return (key, p) if p else (None, None)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
    *,
    dropout_key: Any = None,
) -> Any:
    """softmax(scale * query @ key.T) @ value, on arrays of (..., heads, length, features).

    A boolean mask is true where attention is allowed, and any other is added to the scores.
    `enable_gqa` lets several heads of queries share each head of keys and values.
    """
    operands = query, key, value, attn_mask, scale, *_noise(dropout_key, dropout_p)
    return apply_optional(_scaled_attention, operands, bool(is_causal), bool(enable_gqa))


def _attention_by_position(
    query: Array, key: Array, value: Array, bias: Optional, mask: Optional, scale: Optional,
    causal: bool,
) -> Any:  # fmt: skip
    query, key, value = (fnp.swapaxes(x, -3, -2) for x in (query, key, value))
    key, value = (_share_heads(x, query.shape[-3]) for x in (key, value))
    out = _attend(query, key, value, [bias, mask], scale, (None, None), causal)[0]
    return fnp.swapaxes(out, -3, -2)


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    scale: Any = None,
    is_causal: bool = False,
) -> Any:
    """Attention in JAX's layout, (batch, length, heads, features)."""
    operands = query, key, value, bias, mask, scale
    return apply_optional(_attention_by_position, operands, bool(is_causal))


def _multi_head(*arguments: Any) -> Any:
    *sources, in_bias, out_weight, out_bias, mask, padding, dropout_key, p = arguments[:-4]
    heads, causal, batch_first, weights_wanted = arguments[-4:]
    inputs, projections = sources[:3], sources[3:]
    if {x.ndim for x in inputs} not in ({2}, {3}):
        shapes = ", ".join(str(x.shape) for x in inputs)
        raise located(ValueError, f"query, key and value need 2 axes each or 3, got {shapes}.")
    size, batched = len(out_weight), inputs[0].ndim == 3
    if size % heads:
        raise located(ValueError, f"cannot split {size} features into {heads} equal heads.")
    if len(projections) == 1:
        projections = [slice_axis(projections[0], 0, part * size, size) for part in range(3)]

    def by_head(part: int) -> Any:
        bias = None if in_bias is None else slice_axis(in_bias, 0, part * size, size)
        x = linear(inputs[part], projections[part], bias)
        x = x[None] if not batched else x if batch_first else fnp.swapaxes(x, 0, 1)
        return fnp.swapaxes(reshape(x, (*x.shape[:2], heads, size // heads)), 1, 2)

    query, key, value = map(by_head, range(3))
    batch, lengths = len(query), (query.shape[2], key.shape[2])
    masks = [
        _blocking(
            mask,
            "attn_mask",
            {lengths: lengths, (batch * heads, *lengths): (batch, heads, *lengths)},
        ),
        _blocking(
            padding,
            "key_padding_mask",
            {(batch,) * batched + lengths[1:]: (batch, 1, 1, lengths[1])},
        ),
    ]
    out, weights = _attend(query, key, value, masks, None, (dropout_key, p), causal)
    out = linear(reshape(fnp.swapaxes(out, 1, 2), (batch, lengths[0], size)), out_weight, out_bias)
    out = out[0] if not batched else out if batch_first else fnp.swapaxes(out, 0, 1)
    if weights_wanted is None:
        return out, None
    weights = fnp.mean(weights, 1) if weights_wanted == "mean" else weights
    return out, weights if batched else weights[0]


def _blocking(mask: Optional, name: str, shapes: dict[Any, Any]) -> Optional:
    """A mask that is true where attention is forbidden, as `_attend` takes it."""
    if mask is None:
        return None
    if mask.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise located(ValueError, f"`{name}` has shape {mask.shape}, but should have {allowed}.")
    return reshape(~mask if mask.dtype.kind == "b" else mask, shapes[mask.shape])


def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    out_proj_weight: Any,
    out_proj_bias: Any,
    *,
    attn_mask: Any = None,
    key_padding_mask: Any = None,
    is_causal: bool = False,
    batch_first: bool = False,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    dropout_p: float = 0.0,
    dropout_key: Any = None,
) -> tuple[Any, Any]:
    """Project, attend with each head, and project back. Returns the result and the weights.

    `in_proj_weight` stacks the projections of queries, keys and values, or is a tuple of the
    three. Here a boolean mask is true where attention is forbidden, as in PyTorch's layer.
    """
    projections = in_proj_weight if isinstance(in_proj_weight, tuple) else (in_proj_weight,)
    out, weights = apply_optional(
        _multi_head,
        (
            *(query, key, value, *projections, in_proj_bias, out_proj_weight, out_proj_bias),
            *(attn_mask, key_padding_mask, *_noise(dropout_key, dropout_p)),
        ),
        *(num_heads, bool(is_causal), bool(batch_first)),
        ("mean" if average_attn_weights else "each") if need_weights else None,
    )
    return out, weights
