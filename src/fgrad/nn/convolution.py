"""Convolution, as a product with sliding windows. Arrays are (batch, channels, *space)."""

from typing import Any

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import apply
from fgrad.core.types import Shape
from fgrad.numpy.arguments import integers, promoted
from fgrad.primitives.contraction import contract
from fgrad.primitives.indexing import windows
from fgrad.primitives.shapes import expand, pad, reshape


def per_axis(value: Any, rank: int) -> Shape:
    values = integers(value)
    if len(values) not in (1, rank):
        raise located(ValueError, f"expected one number or {rank}, got {value}.")
    return values * (rank // len(values))


def _convolve(*arguments: Any) -> Array:
    *arrays, strides, padding, dilations, groups = arguments
    x, w, *bias = promoted(*arrays)
    rank = len(strides)
    if (
        x.ndim != rank + 2
        or w.ndim != rank + 2
        or x.shape[1] != w.shape[1] * groups
        or len(w) % groups
    ):
        raise located(
            ValueError,
            f"cannot convolve an input of shape {x.shape} with weights of shape {w.shape}.",
            "They are (batch, channels, *space) and (outputs, channels / groups, *window).",
        )
    x = pad(x, [(0, 0), (0, 0), *[(width, width) for width in padding]])
    patches = windows(x, sizes=w.shape[2:], strides=strides, dilations=dilations)
    space, window = [f"x{axis}" for axis in range(rank)], [f"k{axis}" for axis in range(rank)]
    out = contract(
        reshape(patches, (len(x), groups, w.shape[1], *patches.shape[2:])),
        reshape(w, (groups, len(w) // groups, *w.shape[1:])),
        ["batch", "group", "in", *space, *window],
        ["group", "out", "in", *window],
        ["batch", "group", "out", *space],
    )
    out = reshape(out, (len(x), len(w), *out.shape[3:]))
    return out + expand(bias[0], [0, *range(2, out.ndim)], out.shape) if bias else out


def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Cross-correlate `x` (N, C, H, W) with `w` (outputs, C / groups, height, width)."""
    operands = (x, w) if bias is None else (x, w, bias)
    return apply(
        _convolve, operands, (*(per_axis(v, 2) for v in (stride, padding, dilation)), groups)
    )
