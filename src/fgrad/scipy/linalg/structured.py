"""Matrices built from vectors and from other matrices."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array, filled
from fgrad.numpy.arguments import inexact, require
from fgrad.numpy.composite import Arrays, composite
from fgrad.numpy.linalg.operands import same_stacks
from fgrad.primitives import linalg
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import conjugate, convert
from fgrad.primitives.indexing import windows
from fgrad.primitives.shapes import concatenate, flip_axis, pad, reshape


def _at_least(x: Array, ndim: int) -> Array:
    return reshape(x, (1,) * (ndim - x.ndim) + x.shape)


@composite
def _block_diag(blocks: Arrays) -> Array:
    if not blocks:
        return as_array(np.zeros((1, 0)))
    blocks = same_stacks(*[_at_least(x, 2) for x in blocks])
    rows, before, width = [], 0, sum(x.shape[-1] for x in blocks)
    for x in blocks:
        rows.append(pad(x, [*[(0, 0)] * (x.ndim - 1), (before, width - before - x.shape[-1])]))
        before += x.shape[-1]
    return concatenate(rows, rows[0].ndim - 2)


def block_diag(*arrs: Any) -> Any:
    return _block_diag(arrs)


def _sliding(start: Array, end: Array, rows: int, columns: int) -> Array:
    """The matrix whose row i begins at element i of the two vectors, joined."""
    parts = same_stacks(linalg.as_row(start), linalg.as_row(end))
    values = concatenate(parts, parts[0].ndim - 1)[..., 0, :]
    if not rows or not columns:
        return filled(values.type.with_shape((*values.shape[:-1], rows, columns)), 0)
    slid: Array = windows(values, sizes=(columns,), strides=(1,), dilations=(1,))
    return slid


@composite
def toeplitz(c: Array, r: Array | None = None) -> Array:
    c = _at_least(c, 1)
    r = conjugate(c) if r is None else _at_least(r, 1)
    mirrored = _sliding(r[..., :0:-1], c, c.shape[-1], r.shape[-1])
    return flip_axis(mirrored, mirrored.ndim - 1)


@composite
def hankel(c: Array, r: Array | None = None) -> Array:
    c = _at_least(c, 1)
    r = filled(c.type, 0) if r is None else _at_least(r, 1)
    return _sliding(c, r[..., 1:], c.shape[-1], r.shape[-1])


@composite
def circulant(c: Array) -> Any:
    c = _at_least(c, 1)
    return toeplitz(c, concatenate([c[..., :1], c[..., :0:-1]], c.ndim - 1))


@composite
def companion(a: Array) -> Array:
    require(a.ndim and a.shape[-1] > 1, f"companion needs two coefficients or more, not {a.type}.")
    a, size = inexact(a), a.shape[-1] - 1
    problem = "companion: the first coefficient must not be zero."
    top = linalg.as_row(-a[..., 1:] / checked(a[..., :1] != 0, a[..., :1], problem=problem))
    rest = convert(as_array(np.eye(size - 1, size)), a.dtype)
    return concatenate(same_stacks(top, rest), a.ndim - 1)


@composite
def khatri_rao(a: Array, b: Array) -> Array:
    fits = min(a.ndim, b.ndim) > 1 and a.shape[-1] == b.shape[-1]
    require(fits, f"khatri_rao needs matrices with as many columns, not {a.shape} and {b.shape}.")
    products = a[..., :, None, :] * b[..., None, :, :]
    return reshape(products, (*products.shape[:-3], a.shape[-2] * b.shape[-2], a.shape[-1]))
