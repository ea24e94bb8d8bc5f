"""Multi-head attention, and the layers of a transformer."""

import copy
from collections.abc import Callable
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.errors import located
from fgrad.facade import initialization
from fgrad.facade.modules.containers import ModuleList
from fgrad.facade.modules.dense import Dropout, Linear
from fgrad.facade.modules.functional import compute
from fgrad.facade.modules.module import Module
from fgrad.facade.modules.normalization import LayerNorm
from fgrad.facade.randomness import next_key
from fgrad.learning import activations, attention
from fgrad.learning.arguments import one_of
from fgrad.learning.dense import check_probability

_SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


def _attend(*arguments: Any) -> Any:
    query, key, value, packed, *separate = arguments[:7]
    in_bias, out_weight, out_bias, mask, padding, dropout_key, heads, options = arguments[7:]
    projections = tuple(separate) if packed is None else packed
    arrays = {"attn_mask": mask, "key_padding_mask": padding, "dropout_key": dropout_key}
    named: dict[str, Any] = arrays | dict(options)
    return attention.multi_head_attention(
        query, key, value, heads, projections, in_bias, out_weight, out_bias, **named
    )


class MultiheadAttention(Module):
    """Attention with `num_heads` heads, over (length, batch, features) unless `batch_first`."""

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, bias: bool = True, *,
        kdim: int | None = None, vdim: int | None = None, batch_first: bool = False,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        check_probability(dropout)
        if num_heads < 1 or embed_dim % num_heads:
            raise located(ValueError, f"num_heads={num_heads} must divide embed_dim={embed_dim}.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        sizes = embed_dim, self.kdim, self.vdim
        packed = len(set(sizes)) == 1
        self._add_parameters(
            device,
            dtype,
            in_proj_weight=(3 * embed_dim, embed_dim) if packed else None,
            **{name: None if packed else (embed_dim, n) for name, n in zip(_SEPARATE, sizes)},
            in_proj_bias=(3 * embed_dim,) if bias else None,
        )
        self.out_proj = self._variant(Linear)(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in [*self._parameters.values(), self.out_proj.bias]:
            if parameter is not None:
                is_bias = parameter.ndim == 1
                (initialization.zeros_ if is_bias else initialization.xavier_uniform_)(parameter)

    def forward(
        self, query: Any, key: Any, value: Any, key_padding_mask: Any = None,
        need_weights: bool = True, attn_mask: Any = None, average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> Any:  # fmt: skip
        """The result, and the weights or None. A boolean mask is true where it forbids."""
        p = self.dropout if self.training else 0.0
        weights = [getattr(self, name) for name in ("in_proj_weight", *_SEPARATE, "in_proj_bias")]
        out = self.out_proj.weight, self.out_proj.bias
        masks = attn_mask, key_padding_mask, next_key() if p else None
        options = {
            "is_causal": bool(is_causal),
            "batch_first": self.batch_first,
            "need_weights": need_weights,
            "average_attn_weights": average_attn_weights,
            "dropout_p": p,
        }
        operands = query, key, value, *weights, *out, *masks
        return compute(_attend, operands, self.num_heads, tuple(options.items()))


class _TransformerLayer(Module):
    """Sublayers that each add to their input: those in `attentions`, then a two-layer network."""

    attentions: tuple[str, ...]

    def __init__(
        self, d_model: int, nhead: int, dim_feedforward: int = 2048, dropout: float = 0.1,
        activation: Any = "relu", layer_norm_eps: float = 1e-5, batch_first: bool = False,
        norm_first: bool = False, bias: bool = True, device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if isinstance(activation, str):
            one_of("activation", activation, "relu", "gelu")
        common = {"bias": bias, "device": device, "dtype": dtype}
        make = self._variant(MultiheadAttention)
        for name in self.attentions:
            self.add_module(name, make(d_model, nhead, dropout, batch_first=batch_first, **common))
        self.linear1 = self._variant(Linear)(d_model, dim_feedforward, **common)
        self.dropout = self._variant(Dropout)(dropout)
        self.linear2 = self._variant(Linear)(dim_feedforward, d_model, **common)
        sublayers = range(1, len(self.attentions) + 2)
        for n in sublayers:
            self.add_module(f"norm{n}", self._variant(LayerNorm)(d_model, layer_norm_eps, **common))
        for n in sublayers:
            self.add_module(f"dropout{n}", self._variant(Dropout)(dropout))
        self.norm_first, self.activation = norm_first, activation

    def _feed_forward(self, x: Any) -> Any:
        x = self.linear1(x)
        if self.activation == "gelu":
            x = compute(activations.gelu, (x,), False)
        else:
            x = compute(activations.relu, (x,)) if self.activation == "relu" else self.activation(x)
        return self.linear2(self.dropout(x))

    def _through(self, x: Any, *attentions: Callable[[Any], Any]) -> Any:
        for n, sublayer in enumerate([*attentions, self._feed_forward], 1):
            norm, dropout = getattr(self, f"norm{n}"), getattr(self, f"dropout{n}")
            x = compute(fnp.add, (x, dropout(sublayer(norm(x) if self.norm_first else x))))
            x = x if self.norm_first else norm(x)
        return x


def _sublayer(layer: Module, memory: Any, mask: Any, padding: Any, causal: Any) -> Any:
    """Attention to `memory`, or without one to the input itself."""

    def attend(x: Any) -> Any:
        source = x if memory is None else memory
        return layer(x, source, source, padding, False, mask, is_causal=causal)[0]

    return attend


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward network."""

    attentions = ("self_attn",)

    def forward(
        self, src: Any, src_mask: Any = None, src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Any:  # fmt: skip
        masks = src_mask, src_key_padding_mask, is_causal
        return self._through(src, _sublayer(self.self_attn, None, *masks))


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to an encoder's output, and a feed-forward network."""

    attentions = ("self_attn", "multihead_attn")

    def forward(
        self, tgt: Any, memory: Any, tgt_mask: Any = None, memory_mask: Any = None,
        tgt_key_padding_mask: Any = None, memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False, memory_is_causal: bool = False,
    ) -> Any:  # fmt: skip
        own = _sublayer(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._through(tgt, own, _sublayer(self.multihead_attn, memory, *masks))


class _Copies(Module):
    def __init__(self, layer: Module, count: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = self._variant(ModuleList)(copy.deepcopy(layer) for _ in range(count))
        self.num_layers, self.norm = count, norm

    def _through(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Copies):
    """Copies of an encoder layer, and then an optional normalization.

    `enable_nested_tensor` only permits an optimization, which fgrad does not make.
    """

    def __init__(
        self, encoder_layer: Module, num_layers: int, norm: Module | None = None,
        enable_nested_tensor: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
    ) -> Any:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        return self._through(src, **masks, is_causal=bool(is_causal))


class TransformerDecoder(_Copies):
    """Copies of a decoder layer, whose arguments it takes, and then an optional normalization."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: Any, memory: Any, *masks: Any, **named: Any) -> Any:
        return self._through(tgt, memory, *masks, **named)
