"""The convolution, pooling, padding and resizing of `torch.nn.functional`."""

from typing import Any

import fgrad.numpy as fnp
from fgrad import nn
from fgrad.compat.torch._translation import Function, translate
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning import resampling
from fgrad.learning.arguments import one_of

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
    "interpolate", "max_pool1d", "max_pool2d", "max_pool3d", "pad", "pixel_shuffle",
]  # fmt: skip

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _convolution(compute: Function) -> Function:
    def body(
        input: Array,
        weight: Array,
        bias: Array | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Any:
        return compute(input, weight, bias, stride, padding, dilation, groups)

    return body


def _transposed(compute: Function) -> Function:
    def body(
        input: Array,
        weight: Array,
        bias: Array | None = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Any:
        return compute(input, weight, bias, stride, padding, output_padding, groups, dilation)

    return body


def _maximum(compute: Function) -> Function:
    def body(
        input: Array,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Any:
        return compute(input, kernel_size, stride, padding, dilation, ceil_mode)

    return body


def _average(compute: Function) -> Function:
    def body(
        input: Array,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        options = ceil_mode, count_include_pad, divisor_override
        return compute(input, kernel_size, stride, padding, *options)

    return body


def _adaptive(compute: Function) -> Function:
    def body(input: Array, output_size: Any) -> Any:
        return compute(input, output_size)

    return body


def _of_each_rank(stem: str, make: Function) -> list[Function]:
    return [translate(make(getattr(nn, f"{stem}{rank}d")), f"{stem}{rank}d") for rank in (1, 2, 3)]


conv1d, conv2d, conv3d = _of_each_rank("conv", _convolution)
conv_transpose1d, conv_transpose2d, conv_transpose3d = _of_each_rank("conv_transpose", _transposed)
max_pool1d, max_pool2d, max_pool3d = _of_each_rank("max_pool", _maximum)
avg_pool1d, avg_pool2d, avg_pool3d = _of_each_rank("avg_pool", _average)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _of_each_rank(
    "adaptive_max_pool", _adaptive
)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _of_each_rank(
    "adaptive_avg_pool", _adaptive
)


@translate
def pad(input: Array, pad: Any, mode: str = "constant", value: Array | None = None) -> Any:
    """The widths start at the last dimension, and a negative one crops."""
    one_of("mode", mode, *_PAD_MODES)
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise located(ValueError, f"the widths {pad} do not fit shape {input.shape}.")
    pairs = [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    fill = {} if value is None else {"constant_values": fnp.astype(value, input.dtype)}
    padded = fnp.pad(input, [(max(a, 0), max(b, 0)) for a, b in pairs], _PAD_MODES[mode], **fill)
    return padded[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in pairs)]


@translate
def interpolate(
    input: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Any:
    return resampling.interpolate(input, size, scale_factor, mode, align_corners)


@translate
def pixel_shuffle(input: Array, upscale_factor: int) -> Any:
    (*batch, _, height, width), n = input.shape, upscale_factor
    blocks = fnp.moveaxis(fnp.reshape(input, (*batch, -1, n, n, height, width)), (-4, -3), (-3, -1))
    return fnp.reshape(blocks, (*batch, -1, height * n, width * n))
