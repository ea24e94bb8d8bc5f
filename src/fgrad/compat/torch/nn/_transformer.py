"""`torch.nn.Transformer`: an encoder and a decoder of fgrad's, joined."""

import math
from typing import Any

from fgrad.compat.torch._creation import full
from fgrad.compat.torch.nn.modules import LAYERS, Module
from fgrad.nn.init import xavier_uniform_


class Transformer(Module):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        *,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        settings = dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first
        for half, count in (("Encoder", num_encoder_layers), ("Decoder", num_decoder_layers)):
            layer = LAYERS[f"Transformer{half}Layer"](d_model, nhead, *settings, **options)
            norm = LAYERS["LayerNorm"](d_model, layer_norm_eps, **options)
            self.add_module(half.lower(), LAYERS[f"Transformer{half}"](layer, count, norm))
        for parameter in self.parameters():
            if parameter.ndim > 1:
                xavier_uniform_(parameter)

    def forward(
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        *masks: Any,
        src_is_causal: bool | None = None,
        **named: Any,
    ) -> Any:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        return self.decoder(tgt, memory, tgt_mask, memory_mask, *masks, **named)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Any:
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
