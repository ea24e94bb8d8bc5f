"""Discrete Fourier transforms along one axis, with no cropping or padding."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.primitive import Linear, Primitive
from fgrad.core.types import ArrayType, real_dtype
from fgrad.primitives.elementwise import conjugate, unmasked
from fgrad.primitives.linalg import masked_like
from fgrad.primitives.shapes import linear

# The `norm` under which the opposite transform is scaled alike.
OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _type(x: ArrayType, kind: str, axis: int, length: int, norm: str) -> ArrayType:
    shape = (*x.shape[:axis], length // 2 + 1 if kind == "rfft" else length, *x.shape[axis + 1 :])
    dtype = real_dtype(x.dtype) if kind == "irfft" else np.promote_types(x.dtype, np.complex64)
    return x.with_shape(shape).with_dtype(dtype)


def _multiplicities(half: Array, axis: int, length: int) -> Any:
    """How often each term of a real signal's half spectrum appears in the whole."""
    counts = np.ones(half.shape[axis], real_dtype(half.dtype))
    counts[1 : (length + 1) // 2] = 2
    return counts.reshape(-1, *[1] * (half.ndim - axis - 1))


def _transpose(
    cotangent: Any, x: Linear, kind: str, axis: int, length: int, norm: str
) -> list[Any]:
    share = unmasked(cotangent)
    opposite = {"axis": axis, "length": length, "norm": OPPOSITE_NORM[norm]}
    if kind == "rfft":
        halved = conjugate(share) * (1 / _multiplicities(share, axis, length))
        share = fft(halved, kind="irfft", **opposite)
    elif kind == "irfft":
        share = conjugate(fft(share, kind="rfft", **opposite))
        share = share * _multiplicities(share, axis, length)
    else:  # The matrix of a complex transform is symmetric.
        share = fft(share, kind=kind, axis=axis, length=length, norm=norm)
    return [masked_like(cotangent, share, axis)]


# `kind` names NumPy's function: "fft", "ifft", "rfft" or "irfft". `length` is the signal's.
# The operand is real for "rfft" and complex for the others.
fft: Primitive = linear(
    "fft",
    infer=_type,
    numpy=lambda x, kind, axis, length, norm: getattr(np.fft, kind)(x, length, axis, norm),
    transpose=_transpose,
    batch=lambda _, x, axis, **params: fft(x, axis=axis + 1, **params),
    masks="own",
    fresh=True,
)
