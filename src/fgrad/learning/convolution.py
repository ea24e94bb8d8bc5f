"""Convolution, as a product with sliding windows. Arrays are (batch, channels, *space)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import Shape
from fgrad.learning.arguments import along, apply_optional, one_of, per_axis
from fgrad.numpy.arguments import promoted
from fgrad.primitives.contraction import contract
from fgrad.primitives.indexing import overlap_add, windows
from fgrad.primitives.shapes import concatenate, flip_axis, pad, reshape, slice_axis

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
Widths = list[tuple[int, int]]


def _padding_widths(
    padding: Shape | str, window: Shape, strides: Shape, dilations: Shape
) -> Widths:
    if not isinstance(padding, str):
        if min(padding) < 0:
            raise located(ValueError, f"padding must not be negative, got {padding}.")
        return [(width, width) for width in padding]
    one_of("padding", padding, "valid", "same")
    if padding == "valid":
        return [(0, 0)] * len(window)
    if set(strides) != {1}:
        raise located(ValueError, "padding='same' needs a stride of 1.", "Give the width instead.")
    totals = [dilation * (size - 1) for size, dilation in zip(window, dilations)]
    return [(total // 2, total - total // 2) for total in totals]


def _padded(x: Array, widths: Widths, mode: str) -> Array:
    one_of("padding_mode", mode, *PADDING_MODES)
    if mode == "zeros":
        return pad(x, [(0, 0), (0, 0), *widths])
    for axis, (before, after) in enumerate(widths, 2):
        length = x.shape[axis]
        if mode != "replicate" and max(before, after) > length - (mode == "reflect"):
            raise located(ValueError, f"{mode} padding {before, after} is too wide for {x.type}.")
        if mode == "replicate":
            ends = (
                [slice_axis(x, axis, 0, 1)] * before,
                [slice_axis(x, axis, length - 1, 1)] * after,
            )
        elif mode == "circular":
            ends = [slice_axis(x, axis, length - before, before)], [slice_axis(x, axis, 0, after)]
        else:
            inner = slice_axis(flip_axis(x, axis), axis, 1, after)
            ends = [slice_axis(x, axis, before, before, -1)], [inner]
        x = concatenate([*ends[0], x, *ends[1]], axis)
    return x


def _batched(x: Array, w: Array, rank: int, groups: int, transposed: bool) -> list[Array]:
    """The input with a batch axis and the weights, checked and in one dtype."""
    if (
        groups < 1
        or x.ndim not in (rank + 1, rank + 2)
        or w.ndim != rank + 2
        or x.shape[-rank - 1] != (len(w) if transposed else w.shape[1] * groups)
        or len(w) % groups
    ):
        layout = "channels, outputs / groups" if transposed else "outputs, channels / groups"
        raise located(
            ValueError,
            f"cannot convolve an input of shape {x.shape} with weights of shape {w.shape}.",
            f"They are (batch, channels, *space) and ({layout}, *window), "
            f"with {rank} axes of space and groups={groups}.",
        )
    return promoted(reshape(x, (1,) * (rank + 2 - x.ndim) + x.shape), w)


def _finished(out: Array, bias: Array | None, ndim: int) -> Array:
    if bias is not None:
        out = out + along(bias, 1, out, "bias")
    return reshape(out, out.shape[-ndim:])


def _labels(rank: int) -> tuple[list[str], list[str]]:
    return [f"x{axis}" for axis in range(rank)], [f"k{axis}" for axis in range(rank)]


def _convolve(
    given: Array,
    w: Array,
    bias: Array | None,
    strides: Shape,
    padding: Shape | str,
    dilations: Shape,
    groups: int,
    padding_mode: str,
) -> Array:
    x, w = _batched(given, w, len(strides), groups, False)
    x = _padded(x, _padding_widths(padding, w.shape[2:], strides, dilations), padding_mode)
    patches = windows(x, sizes=w.shape[2:], strides=strides, dilations=dilations)
    space, window = _labels(len(strides))
    out = contract(
        reshape(patches, (len(x), groups, w.shape[1], *patches.shape[2:])),
        reshape(w, (groups, len(w) // groups, *w.shape[1:])),
        ["batch", "group", "in", *space, *window],
        ["group", "out", "in", *window],
        ["batch", "group", "out", *space],
    )
    return _finished(reshape(out, (len(x), len(w), *out.shape[3:])), bias, given.ndim)


def _convolve_transposed(
    given: Array,
    w: Array,
    bias: Array | None,
    strides: Shape,
    padding: Shape,
    output_padding: Shape,
    dilations: Shape,
    groups: int,
) -> Array:
    x, w = _batched(given, w, len(strides), groups, True)
    full = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1
    sizes = full + output_padding - 2 * np.array(padding)
    if min(strides + dilations) < 1 or min(padding + output_padding) < 0 or min(sizes) < 1:
        raise located(
            ValueError,
            f"stride {strides}, dilation {dilations}, padding {padding} and output_padding "
            f"{output_padding} give no output for an input of shape {given.shape}.",
        )
    if (output_padding >= np.maximum(strides, dilations)).any():
        raise located(ValueError, "output_padding must be smaller than the stride or the dilation.")
    space, window = _labels(len(strides))
    patches = contract(
        reshape(x, (len(x), groups, len(w) // groups, *x.shape[2:])),
        reshape(w, (groups, len(w) // groups, *w.shape[1:])),
        ["batch", "group", "in", *space],
        ["group", "in", "out", *window],
        ["batch", "group", "out", *space, *window],
    )
    patches = reshape(patches, (len(x), groups * w.shape[1], *patches.shape[3:]))
    out = overlap_add(patches, extents=tuple(full.tolist()), strides=strides, dilations=dilations)
    out = pad(out, [(0, 0), (0, 0), *[(0, extra) for extra in output_padding]])
    for axis, (start, size) in enumerate(zip(padding, sizes.tolist()), 2):
        out = slice_axis(out, axis, start, size)
    return _finished(out, bias, given.ndim)


def _convolution(rank: int) -> Callable[..., Any]:
    def convolve(
        x: Any,
        w: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
    ) -> Any:
        """Cross-correlate `x` (batch, channels, *space) with `w` (outputs, channels / groups,
        *window). `padding` is a width, one for each axis, "valid" or "same"."""
        widths = padding if isinstance(padding, str) else per_axis(padding, rank)
        spacing = per_axis(stride, rank), widths, per_axis(dilation, rank)
        return apply_optional(_convolve, (x, w, bias), *spacing, groups, padding_mode)

    convolve.__name__ = convolve.__qualname__ = f"conv{rank}d"
    return convolve


def _transposed_convolution(rank: int) -> Callable[..., Any]:
    def convolve(
        x: Any,
        w: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Any:
        """The adjoint of the convolution with `w` (channels, outputs / groups, *window)."""
        spacing = [per_axis(each, rank) for each in (stride, padding, output_padding, dilation)]
        return apply_optional(_convolve_transposed, (x, w, bias), *spacing, groups)

    convolve.__name__ = convolve.__qualname__ = f"conv_transpose{rank}d"
    return convolve


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed_convolution, (1, 2, 3))
