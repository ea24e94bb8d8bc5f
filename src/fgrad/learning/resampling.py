"""Resizing the spatial axes of (batch, channels, *space) arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.learning.arguments import along, floating, one_of

_LINEAR_MODES = {"linear": 1, "bilinear": 2, "trilinear": 3}


def _resized(x: Any, axis: int, count: int, step: float, mode: str, align_corners: bool) -> Any:
    """`step` is the distance in the input between neighbours in the output."""
    last, places = x.shape[axis] - 1, np.arange(count)
    if mode not in _LINEAR_MODES:
        # In single precision, so that a source on a boundary falls on the side that PyTorch's does.
        nearest = np.float32(places + 0.5 * (mode == "nearest-exact")) * np.float32(step)
        return fnp.take(x, np.minimum(nearest.astype(int), last), axis)
    sources = places * last / max(count - 1, 1) if align_corners else (places + 0.5) * step - 0.5
    lower, fraction = np.divmod(np.clip(sources, 0, last), 1)
    before, after = (fnp.take(x, np.minimum(lower + n, last).astype(int), axis) for n in (0, 1))
    weight = along(fnp.asarray(fraction, x.dtype), axis, before, "weight")
    return before * (1 - weight) + after * weight


@operation(1)
def _interpolate(x: Array, size: Any, scale_factor: Any, mode: str, align_corners: bool) -> Any:
    one_of("mode", mode, "nearest", "nearest-exact", *_LINEAR_MODES)
    space = x.shape[2:]
    if (size is None) == (scale_factor is None):
        raise located(ValueError, "interpolate needs exactly one of size and scale_factor.")
    given = np.ravel(scale_factor if size is None else size).tolist()
    if (
        not space
        or _LINEAR_MODES.get(mode, len(space)) != len(space)
        or len(given) not in (1, len(space))
    ):
        raise located(ValueError, f"cannot resize {x.type} by {given} in the mode {mode!r}.")
    if align_corners and mode not in _LINEAR_MODES:
        raise located(ValueError, f"align_corners has no meaning in the mode {mode!r}.")
    x = floating(x) if mode in _LINEAR_MODES else x
    for axis, (extent, each) in enumerate(zip(space, given * len(space)), 2):
        count = int(extent * each) if size is None else each
        if count < 1:
            raise located(ValueError, f"resizing by {given} leaves nothing of axis {axis}.")
        x = _resized(
            x, axis, count, 1 / each if size is None else extent / each, mode, align_corners
        )
    return x


def interpolate(
    x: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Any:
    """Resize to `size`, or by `scale_factor`, with PyTorch's nearest or linear modes."""
    static = [tuple(each) if isinstance(each, Sequence) else each for each in (size, scale_factor)]
    return _interpolate(x, *static, mode, bool(align_corners))
