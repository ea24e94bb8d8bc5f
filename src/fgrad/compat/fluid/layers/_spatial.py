"""Convolution and pooling of images, with Fluid's forms of padding."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.fluid._kernels import kernel, layer
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid.layers._activations import activate
from fgrad.compat.fluid.layers._math import same_dtype
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import Shape
from fgrad.learning import convolution, pooling
from fgrad.learning.arguments import one_of, per_axis
from fgrad.learning.convolution import Widths
from fgrad.primitives.shapes import pad


def channel_axis(data_format: str) -> int:
    one_of("data_format", data_format, "NCHW", "NHWC")
    return 1 if data_format == "NCHW" else -1


def _channels_first(x: Array, data_format: str) -> Any:
    if x.ndim != 4:
        raise located(ValueError, f"images have 4 axes, but the input has shape {x.shape}.")
    return fnp.moveaxis(x, channel_axis(data_format), 1)


def _widths(padding: Any, x: Array, window: Shape, strides: Shape, data_format: str) -> Widths:
    """The padding before and after each axis of space."""
    if isinstance(padding, str):
        one_of("padding", padding.upper(), "SAME", "VALID")
        totals = [
            max((math.ceil(length / stride) - 1) * stride + size - length, 0)
            for length, size, stride in zip(x.shape[2:], window, strides)
        ]
        return [(n // 2, n - n // 2) if padding.upper() == "SAME" else (0, 0) for n in totals]
    numbers = np.array(padding)
    if numbers.shape == (4, 2) and not numbers[[0, channel_axis(data_format)]].any():
        numbers = np.delete(numbers, [0, channel_axis(data_format)], 0).ravel()
    if numbers.ndim > 1 or numbers.size not in (1, 2, 4) or numbers.min() < 0:
        raise located(ValueError, f"{padding} is no padding for the height and width of images.")
    top, bottom, left, right = np.repeat(numbers, 4 // numbers.size).tolist()
    return [(top, bottom), (left, right)]


@kernel
def convolve(
    x: Array, weight: Array, bias: Array | None, stride: Any, padding: Any, dilation: Any,
    groups: int, act: str | None, data_format: str,
) -> Any:  # fmt: skip
    same_dtype(x, weight, bias)
    x = _channels_first(x, data_format)
    widths = _widths(padding, x, weight.shape[2:], per_axis(stride, 2), data_format)
    if isinstance(padding, str) and padding.upper() == "SAME":
        dilation = 1  # As Fluid has it.
    padded = pad(x, [(0, 0), (0, 0), *widths])
    out = convolution.conv2d(padded, weight, bias, stride, 0, dilation, groups)
    return activate(fnp.moveaxis(out, 1, channel_axis(data_format)), act)


@kernel
def convolve_transposed(
    x: Array, weight: Array, bias: Array | None, output_size: Any, stride: Any, padding: Any,
    dilation: Any, groups: int, act: str | None, data_format: str,
) -> Any:  # fmt: skip
    same_dtype(x, weight, bias)
    unsupported("conv2d_transpose", padding=padding if isinstance(padding, str) else None)
    x = _channels_first(x, data_format)
    widths = np.array(_widths(padding, x, (), (), data_format))
    reach = (np.array(weight.shape[2:]) - 1) * dilation + 1
    least = (np.array(x.shape[2:]) - 1) * stride + reach - widths.sum(1)
    sizes = least if output_size is None else np.array(per_axis(output_size, 2))
    extra = (sizes - least).tolist()
    out = convolution.conv_transpose2d(x, weight, bias, stride, 0, extra, groups, dilation)
    rows, columns = map(slice, widths[:, 0].tolist(), (widths[:, 0] + sizes).tolist())
    return activate(fnp.moveaxis(out[:, :, rows, columns], 1, channel_axis(data_format)), act)


@layer(1)
def pool2d(
    input: Array, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1,
    pool_padding: Any = 0, global_pooling: bool = False, use_cudnn: bool = True,
    ceil_mode: bool = False, name: Any = None, exclusive: bool = True, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    """The maximum or the mean of each window. With `exclusive`, a mean leaves padding out."""
    one_of("pool_type", pool_type, "max", "avg")
    x = _channels_first(input, data_format)
    if global_pooling:
        return fnp.moveaxis(adaptive_pool2d.kernel(x, 1, pool_type), 1, channel_axis(data_format))
    window, strides = per_axis(pool_size, 2), per_axis(pool_stride, 2)
    if min(window + strides) < 1:
        raise located(ValueError, "pool_size and pool_stride must be positive.")
    widths = [(0, 0), (0, 0)]
    given = _widths(pool_padding, x, window, strides, data_format)
    for length, size, stride, (before, after) in zip(x.shape[2:], window, strides, given):
        widths.append((before, after + (size - length - before - after) % stride * ceil_mode))
    if pool_type == "max":
        out = pooling.max_pool2d(pad(x, widths, -math.inf), window, strides)
    else:
        out = pooling.avg_pool2d(pad(x, widths), window, strides)
        if exclusive and any(map(any, widths)):
            inside = np.pad(np.ones((1, 1, *x.shape[2:]), x.dtype), widths)
            out = out / pooling.avg_pool2d(inside, window, strides)
    return fnp.moveaxis(out, 1, channel_axis(data_format))


@layer(1)
def adaptive_pool2d(
    input: Array, pool_size: Any, pool_type: str = "max", require_index: bool = False
) -> Any:
    unsupported("layers.adaptive_pool2d", require_index=require_index)
    one_of("pool_type", pool_type, "max", "avg")
    pool = pooling.adaptive_max_pool2d if pool_type == "max" else pooling.adaptive_avg_pool2d
    return pool(_channels_first(input, "NCHW"), pool_size)
