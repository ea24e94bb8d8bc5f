"""One-dimensional convolution. Composed from windows, it would copy each element once per tap."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.primitive import Linear, Primitive
from fgrad.core.types import FLOAT32
from fgrad.primitives.arithmetic import not_linear
from fgrad.primitives.elementwise import Masked, accumulate, convert, unmasked, where
from fgrad.primitives.shapes import batch_leading_axes, flip_axis


def _convolve_line(x: Any, y: Any, start: int, size: int) -> Any:
    long, short = (x, y) if len(x) >= len(y) else (y, x)
    if size >= len(long):
        return np.convolve(long, short)[start : start + size]
    first, last = start - len(short) + 1, start + size
    needed = long[max(first, 0) : last]
    if first < 0 or last > len(long):
        needed = np.pad(needed, (max(-first, 0), max(last - len(long), 0)))
    return np.convolve(needed, short, "valid")


def _convolve(x: Any, y: Any, start: int, size: int) -> Any:
    if x.ndim == 1:
        return _convolve_line(x, y, start, size)
    out = np.empty((*x.shape[:-1], size), x.dtype)
    for row in np.ndindex(x.shape[:-1]):
        out[row] = _convolve_line(x[row], y[row], start, size)
    return out


def _jvp(tangents: Sequence[Any], _: Array, x: Array, y: Array, **span: int) -> Any:
    pairs = [
        (a, b) for a, b in ((tangents[0], y), (x, tangents[1])) if a is not None and b is not None
    ]
    return reduce(accumulate, [convolve_p(a, b, **span) for a, b in pairs])


def _transpose(cotangent: Any, x: Any, y: Any, start: int, size: int) -> list[Any]:
    if isinstance(x, Linear) and isinstance(y, Linear):
        raise not_linear("convolve")
    own, other = (x, y) if isinstance(x, Linear) else (y, x)

    def back(outer: Array, through: Array, target: Any) -> Any:
        mirrored, begin = flip_axis(through, through.ndim - 1), through.shape[-1] - 1 - start
        return convolve_p(outer, mirrored, start=begin, size=target.type.shape[-1])

    def reached(through: Any, target: Any) -> Any:
        ones = filled(through.type.with_dtype(FLOAT32), 1)
        return back(convert(cotangent.mask, FLOAT32), ones, target) > 0

    if isinstance(cotangent, Masked):  # Missing data that no selected output reads may be NaN.
        share = back(unmasked(cotangent), where(reached(own, other), other, 0), own)
        share = Masked(share, reached(other, own))
    else:
        share = back(cotangent, other, own)
    return [share, None] if own is x else [None, share]


# (..., n), (..., m) -> (..., size): part of the full convolution, from `start` on.
convolve_p: Primitive = Primitive(
    "convolve",
    infer=lambda x, y, start, size: x.with_shape((*x.shape[:-1], size)),
    numpy=_convolve,
    jvp=_jvp,
    transpose=_transpose,
    batch=batch_leading_axes(lambda: convolve_p),
    masks="own",
    fresh=True,
)
