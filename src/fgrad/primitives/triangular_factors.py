"""The Cholesky and QR factorizations, and the derivative of LU, which also serves QR's reflectors.

A pivot of zero is taken as one in these rules. It then spoils only the later columns, which have
no derivative, and nothing at all if it is the last pivot of a square matrix.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.primitive import Primitive
from fgrad.core.types import ArrayType
from fgrad.primitives.contraction import matrix_product
from fgrad.primitives.elementwise import select
from fgrad.primitives.linalg import (
    adjoint,
    as_column,
    diagonal_offsets,
    hermitian_part,
    identity_like,
    matrix_primitive,
    matrix_transpose,
    solve_triangular,
    triangle,
)
from fgrad.primitives.shapes import concatenate, pad, reduce_sum, slice_axis
from fgrad.primitives.spectra import completed_tangent, leading_columns

_CHOLESKY_BLOCK = 192


def leading_rows(x: Array, count: int) -> Array:
    return slice_axis(x, x.ndim - 2, 0, count)


def main_diagonal(x: Array) -> Array:
    return reduce_sum(select(diagonal_offsets(x) == 0, x, 0), [x.ndim - 2])


def unit_lower(packed: Array) -> Array:
    """The strict lower triangle, under a diagonal of ones."""
    ones = identity_like(packed)
    factor: Array = select(diagonal_offsets(packed) < 0, packed, ones)
    return factor


def padded_rows(x: Array, rows: int) -> Array:
    return pad(x, [*[(0, 0)] * (x.ndim - 2), (0, rows - x.shape[-2]), (0, 0)])


def _over_upper(x: Array, upper: Array) -> Array:
    """`x @ inv(upper)`, on the leading columns of both."""
    count = upper.shape[-2]
    square = matrix_transpose(leading_columns(upper, count))
    square = select((square == 0) & (diagonal_offsets(square) == 0), 1, square)
    sides = matrix_transpose(leading_columns(x, count))
    return matrix_transpose(solve_triangular(square, sides, lower=True))


def lu_tangents(lower: Array, upper: Array, da: Array) -> tuple[Array, Array]:
    """The tangents of the thin factors of `a = lower @ upper`."""
    axis, count = da.ndim - 2, upper.shape[-2]
    top = leading_rows(lower, count)
    eliminated = solve_triangular(top, leading_rows(da, count), lower=True)
    below = triangle(_over_upper(eliminated, upper), lower=True, strict=True)
    dupper = triangle(eliminated - matrix_product(below, upper), lower=False)
    dlower = matrix_product(top, below)
    if da.shape[axis] > count:
        rest, drest = (slice_axis(x, axis, count, da.shape[axis] - count) for x in (lower, da))
        dlower = concatenate(
            [dlower, _over_upper(drest - matrix_product(rest, dupper), upper)], axis
        )
    return dlower, dupper


def _cholesky_tangent(factor: Array, da: Array) -> Array:
    """With a = L L', dL = L phi(inv(L) da inv(L)'), where phi keeps the lower triangle and halves
    the diagonal. Large matrices go by halves, which skips most of the products with zeros."""
    size, axis = factor.shape[-1], factor.ndim - 2
    if size <= _CHOLESKY_BLOCK:
        half = solve_triangular(factor, da, lower=True)
        whole = solve_triangular(factor, adjoint(half), lower=True)
        halved = select(diagonal_offsets(da) == 0, whole * 0.5, whole)
        return matrix_product(factor, triangle(halved, lower=True))
    top, bottom = slice(size // 2), slice(size // 2, size)
    first, below = factor[..., top, top], factor[..., bottom, top]
    dfirst = _cholesky_tangent(first, da[..., top, top])
    sides = da[..., top, bottom] - matrix_product(dfirst, adjoint(below))
    dbelow = adjoint(solve_triangular(first, sides, lower=True))
    taken = matrix_product(dbelow, adjoint(below))
    drest = da[..., bottom, bottom] - (taken + adjoint(taken))
    dlast = _cholesky_tangent(factor[..., bottom, bottom], drest)
    corner = filled(sides.type, 0)
    return concatenate(
        [concatenate(row, axis + 1) for row in ([dfirst, corner], [dbelow, dlast])], axis
    )


def _cholesky_jvp(tangents: Sequence[Array], factor: Array, a: Array) -> Array:
    """The tangent is made Hermitian first, so gradients are symmetric, as JAX's are."""
    return _cholesky_tangent(factor, hermitian_part(tangents[0]))


cholesky = matrix_primitive(
    "cholesky", infer=lambda a: a, numpy=np.linalg.cholesky, jvp=_cholesky_jvp
)


def _qr_tangents(q: Array, r: Array, da: Array) -> tuple[Array, Array]:
    """The tangents of the thin factors. The diagonal of `r` stays real, as LAPACK has it."""
    rotated = matrix_product(adjoint(q), da)
    relative = _over_upper(rotated, r)
    below = triangle(relative, lower=True, strict=True)
    if q.dtype.kind == "c":
        below = select(diagonal_offsets(relative) == 0, relative * 0.5, below)
    turn = below - adjoint(below)
    dr = triangle(rotated - matrix_product(turn, r), lower=False)
    if q.shape[-2] == q.shape[-1]:
        return matrix_product(q, turn), dr
    return _over_upper(da - matrix_product(q, dr), r), dr


def completed_qr_tangents(q: Array, r: Array, da: Array) -> list[Array]:
    """The tangents of thin or of complete factors."""
    count = min(da.shape[-2:])
    dq, dr = _qr_tangents(leading_columns(q, count), leading_rows(r, count), da)
    return [completed_tangent(q, dq), padded_rows(dr, r.shape[-2])]


def qr_types(a: ArrayType, mode: str) -> list[ArrayType]:
    *batch, rows, columns = a.shape
    inner = rows if mode == "complete" else min(rows, columns)
    shapes = [(columns, rows), (inner,)] if mode == "raw" else [(rows, inner), (inner, columns)]
    return [a.with_shape((*batch, *shape)) for shape in shapes[mode == "r" :]]


def _reflector_tangents(h: Array, scales: Array, da: Array) -> list[Array]:
    """The reflectors are the lower LU factor of `identity - q`, and their scales the pivots."""
    count, packed = scales.shape[-1], matrix_transpose(h)
    lower, scales = unit_lower(leading_columns(packed, count)), as_column(scales)
    overlaps = scales * matrix_product(adjoint(lower), lower)
    overlaps = select(diagonal_offsets(overlaps) == 0, 1, overlaps)
    upper = solve_triangular(overlaps, scales * adjoint(leading_rows(lower, count)), lower=False)
    q = identity_like(lower) - matrix_product(lower, upper)
    dq, dr = _qr_tangents(q, triangle(leading_rows(packed, count), lower=False), da)
    dlower, dupper = lu_tangents(lower, upper, -dq)
    dh = padded_rows(matrix_transpose(dlower), h.shape[-2])
    return [dh + matrix_transpose(padded_rows(dr, h.shape[-1])), main_diagonal(dupper)]


def _qr_jvp(operands: Sequence[Array], tangents: Sequence[Array], mode: str) -> Any:
    (a,) = operands
    if mode == "raw":
        h, scales = qr(a, mode=mode)
        return [h, scales], _reflector_tangents(h, scales, tangents[0])
    q, r = qr(a, mode="complete" if mode == "complete" else "reduced")
    first = int(mode == "r")
    return [q, r][first:], completed_qr_tangents(q, r, tangents[0])[first:]


# `mode` is one of NumPy's: "reduced", "complete", "r" or "raw".
qr: Primitive = matrix_primitive(
    "qr",
    infer=qr_types,
    numpy=lambda a, mode: [np.linalg.qr(a, mode)] if mode == "r" else np.linalg.qr(a, mode),
    joint_jvp=_qr_jvp,
    multiple_outputs=True,
    may_fail=False,
)
