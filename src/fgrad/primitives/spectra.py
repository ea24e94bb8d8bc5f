"""Eigenvalues and singular values, with their vectors.

Values that agree to within rounding are ties. Tied vectors turn as little as they can while
following the space that they span, and so do the columns that only complete a basis.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.primitive import Primitive
from fgrad.core.types import INT64, ArrayType, real_dtype
from fgrad.primitives.contraction import matrix_product
from fgrad.primitives.elementwise import (
    conjugate,
    convert,
    imag,
    make_complex,
    select,
    stop_gradient_p,
)
from fgrad.primitives.indexing import take_along_axis
from fgrad.primitives.linalg import (
    adjoint,
    as_column,
    as_row,
    column_products,
    diagonal_offsets,
    hermitian_part,
    inverse,
    matrix_primitive,
    matrix_transpose,
    per_matrix,
)
from fgrad.primitives.reductions import argmax_p, max_p
from fgrad.primitives.resolvent import halves, resolvent, stacked
from fgrad.primitives.shapes import concatenate, reduce_sum, slice_axis

# Gaps below this many roundings are ties.
_TIE_ROUNDINGS = 8


def leading_columns(x: Array, count: int) -> Array:
    return slice_axis(x, x.ndim - 1, 0, count)


def completed_tangent(basis: Array, dleading: Array) -> Array:
    """The tangent of an orthonormal basis, from that of its leading columns."""
    axis, count = basis.ndim - 1, dleading.shape[-1]
    if count == basis.shape[-1]:
        return dleading
    rest = slice_axis(basis, axis, count, basis.shape[-1] - count)
    drest = matrix_product(leading_columns(basis, count), matrix_product(adjoint(dleading), rest))
    return concatenate([dleading, -drest], axis)


def tie_width(pair_sizes: Any, largest: Any) -> Any:
    """LAPACK works in double precision, with errors in proportion to the largest value. Then each
    value is rounded to its own precision."""
    own = pair_sizes * (float(np.finfo(pair_sizes.dtype).eps) / 2)
    return _TIE_ROUNDINGS * (largest * (math.ulp(1.0) * math.sqrt(pair_sizes.shape[-1])) + own)


def _negligible(gaps: Array, values: Array) -> Array:
    sizes = abs(values)
    largest = per_matrix(max_p(sizes, axes=(sizes.ndim - 1,)))
    tiny: Array = abs(gaps) <= tie_width(as_row(sizes) + as_column(sizes), largest)
    return tiny


def _reciprocal(gaps: Array, left_out: Array) -> Array:
    weights: Array = select(left_out, 0, 1 / select(left_out, 1, gaps))
    return weights


def _eigenvector_tangents(a: Array, w: Array, v: Array, left: Array, moved: Array) -> Array:
    w = stop_gradient_p(w)
    gaps = as_column(w) - as_row(w)
    dv: Array = -resolvent(a, v, left, moved, _reciprocal(gaps, _negligible(gaps, w)))
    return dv


def _spectrum(name: str, tangents_of: Callable[..., list[Array]], **rules: Any) -> Primitive:
    """A primitive whose outputs are the values and then, if `vectors` is set, the vectors."""

    def joint_jvp(operands: Sequence[Array], tangents: Sequence[Array], **params: Any) -> Any:
        # The tangents of the values need the vectors too.
        outputs = primitive(*operands, **{**params, "vectors": True})
        count = len(outputs) if params["vectors"] else 1
        if not operands[0].size:
            return outputs[:count], [None] * count
        return outputs[:count], tangents_of(operands[0], tangents[0], *outputs)[:count]

    primitive = matrix_primitive(name, joint_jvp=joint_jvp, multiple_outputs=True, **rules)
    return primitive


# ---- Hermitian matrices


def _eigh_types(a: ArrayType, lower: bool, vectors: bool) -> list[ArrayType]:
    return [a.with_shape(a.shape[:-1]).with_dtype(real_dtype(a.dtype)), *[a] * vectors]


def _eigh(a: Any, lower: bool, vectors: bool) -> Any:
    triangle: Any = "L" if lower else "U"
    return np.linalg.eigh(a, triangle) if vectors else [np.linalg.eigvalsh(a, triangle)]


def _eigh_tangents(a: Array, da: Array, w: Array, v: Array) -> list[Array]:
    moved, left = matrix_product(hermitian_part(da), v), conjugate(v)
    dw = convert(column_products(left, moved), w.dtype)
    return [dw, _eigenvector_tangents(hermitian_part(a), w, v, left, moved)]


eigh = _spectrum("eigh", _eigh_tangents, infer=_eigh_types, numpy=_eigh)


# ---- general square matrices


def _eig_types(a: ArrayType, vectors: bool) -> list[ArrayType]:
    a = a.with_dtype(np.promote_types(a.dtype, np.complex64))
    return [a.with_shape(a.shape[:-1]), *[a] * vectors]


def _eig(a: Any, vectors: bool) -> list[Any]:
    outputs = np.linalg.eig(a) if vectors else [np.linalg.eigvals(a)]
    return [x.astype(np.promote_types(a.dtype, np.complex64), copy=False) for x in outputs]


def _eig_tangents(a: Array, da: Array, w: Array, v: Array) -> list[Array]:
    moved, left = matrix_product(convert(da, v.dtype), v), matrix_transpose(inverse(v))
    dv = _eigenvector_tangents(convert(a, v.dtype), w, v, left, moved)
    # LAPACK gives each vector unit length and makes its largest element real.
    stretch = convert(column_products(conjugate(v), dv), real_dtype(v.dtype))
    axis = v.ndim - 2
    largest = as_row(argmax_p(select(imag(v) == 0, abs(v), 0), axis=axis))
    turn = imag(take_along_axis(dv, largest, axis) / take_along_axis(v, largest, axis))
    return [column_products(left, moved), dv - v * make_complex(as_row(stretch), turn)]


# Complex, whatever the values: an output's dtype cannot depend on them.
eig = _spectrum("eig", _eig_tangents, infer=_eig_types, numpy=_eig)


# ---- singular values


def svd_types(a: ArrayType, full: bool, vectors: bool) -> list[ArrayType]:
    *batch, rows, columns = a.shape
    count = min(rows, columns)
    s = a.with_shape((*batch, count)).with_dtype(real_dtype(a.dtype))
    u = a.with_shape((*batch, rows, rows if full else count))
    vh = a.with_shape((*batch, columns if full else count, columns))
    return [s, u, vh] if vectors else [s]


def _svd(a: Any, full: bool, vectors: bool) -> list[Any]:
    if not vectors:
        return [np.linalg.svd(a, compute_uv=False)]
    u, s, vh = np.linalg.svd(a, full)
    return [s, u, vh]


def singular_vector_tangents(
    a: Array, da: Array, moved: Array, s: Array, u: Array, v: Array, kept: Array | None = None
) -> tuple[Array, Array]:
    """The tangents of the thin `u` and `v`, where `moved` is `da @ v`.

    With `kept`, the values that it marks count as one tie, and the others as zeros.
    """
    s = stop_gradient_p(s)
    gaps, sums = as_column(s) - as_row(s), as_column(s) + as_row(s)
    on_diagonal = diagonal_offsets(gaps) == 0
    if kept is None:
        tied, vanishing = _negligible(gaps, s), _negligible(sums, s)
    else:
        tied, vanishing = as_column(kept) == as_row(kept), ~(as_column(kept) | as_row(kept))
    is_zero = as_row(reduce_sum(vanishing & on_diagonal, [s.ndim - 1]))
    if a.dtype.kind != "c":  # A lone real pair cannot turn towards its own mirror image.
        alone = reduce_sum(convert(tied, INT64), [s.ndim - 1]) == 1
        vanishing = vanishing | (on_diagonal & as_row(alone))
    weights = (
        _reciprocal(gaps, tied),
        _reciprocal(-sums, vanishing),
        _reciprocal(-as_row(s), is_zero),
    )
    z = stacked(u, v) * math.sqrt(0.5)
    sides = stacked(moved, matrix_product(adjoint(da), u))
    return halves(-resolvent(a, z, conjugate(z), sides, *weights), a.shape[-2])


def _svd_tangents(a: Array, da: Array, s: Array, u: Array, vh: Array) -> list[Array]:
    v = adjoint(vh)
    thin_u, thin_v = leading_columns(u, s.shape[-1]), leading_columns(v, s.shape[-1])
    moved = matrix_product(da, thin_v)
    du, dv = singular_vector_tangents(a, da, moved, s, thin_u, thin_v)
    ds = convert(column_products(conjugate(thin_u), moved), s.dtype)
    return [ds, completed_tangent(u, du), adjoint(completed_tangent(v, dv))]


# The outputs are `s, u, vh`. `full` is only ever set together with `vectors`.
svd = _spectrum("svd", _svd_tangents, infer=svd_types, numpy=_svd)


def singular_values(a: Array) -> Array:
    s: Array = svd(a, full=False, vectors=False)[0]
    return s
