"""Packing booleans into bytes."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.numpy.arguments import one_of, require
from fgrad.numpy.composite import composite, numpy_if_large
from fgrad.numpy.manipulation import atleast_1d, moveaxis, ravel
from fgrad.numpy.reductions import sum
from fgrad.primitives.shapes import pad, reshape


def _bit_values(bitorder: str) -> Any:
    values = np.uint8(1) << np.arange(8, dtype=np.uint8)
    return values[::-1] if one_of("bitorder", bitorder, "big", "little") == "big" else values


def _lines(a: Array, axis: int | None) -> Any:
    return ravel(a) if axis is None else moveaxis(atleast_1d(a), axis, -1)


def _filled_to(lines: Array, length: int) -> Array:
    return pad(lines, [*[(0, 0)] * (lines.ndim - 1), (0, max(length - lines.shape[-1], 0))])


@numpy_if_large
@composite
def packbits(a: Array, axis: int | None = None, bitorder: str = "big") -> Any:
    require(a.dtype.kind in "biu", "packbits takes integers or booleans.", TypeError)
    bits = _lines(a != 0, axis)
    count = -(-bits.shape[-1] // 8)
    octets = reshape(_filled_to(bits, 8 * count), (*bits.shape[:-1], count, 8))
    return moveaxis(sum(octets * _bit_values(bitorder), -1, np.uint8), -1, axis or 0)


@numpy_if_large
@composite
def unpackbits(
    a: Array, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Any:
    require(a.dtype == np.uint8, "unpackbits takes uint8.", TypeError)
    octets = _lines(a, axis)
    bits = (octets[..., None] & _bit_values(bitorder) != 0).astype(np.uint8)
    bits = reshape(bits, (*octets.shape[:-1], 8 * octets.shape[-1]))
    require(-(count or 0) <= bits.shape[-1], "`count` removes more bits than there are.")
    return moveaxis(_filled_to(bits, count or 0)[..., :count], -1, axis or 0)
