"""Pseudo-inverses and least squares, differentiable wherever the numerical rank stays the same."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import INT64, ArrayType
from fgrad.primitives.contraction import matrix_product
from fgrad.primitives.elementwise import accumulate, conjugate, convert
from fgrad.primitives.linalg import (
    adjoint,
    column_products,
    diagonal_offsets,
    hermitian_part,
    matrix_primitive,
    one_at_a_time,
)
from fgrad.primitives.shapes import reduce_sum
from fgrad.primitives.spectra import singular_vector_tangents, svd, svd_types


def _factor_types(
    a: ArrayType, cutoff: ArrayType, most: ArrayType, hermitian: bool
) -> list[ArrayType]:
    s, u, vh = svd_types(a, full=False, vectors=True)
    return [a.with_shape((*s.shape, s.shape[-1])), s, u, vh]


def _hermitian_svd(a: Any) -> tuple[Any, Any, Any]:
    """With whole bases, even for eigenvalues of zero."""
    w, v = np.linalg.eigh(a)
    order = np.argsort(-abs(w))
    w, v = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
    return v, abs(w), np.where(w[..., None, :] < 0, -v, v).conj().mT


def _factors(a: Any, cutoff: Any, most: Any, hermitian: bool) -> list[Any]:
    u, s, vh = _hermitian_svd(a) if hermitian else np.linalg.svd(a, full_matrices=False)
    places = np.arange(s.shape[-1])
    kept = (s > cutoff[..., None] * s[..., :1]) & (places < most[..., None])
    core = np.zeros((*s.shape, len(places)), a.dtype)
    core[..., places, places] = np.divide(1, s, out=np.zeros_like(s), where=kept)
    return [core, s, u, vh]


def kept_values(core: Array) -> Array:
    """Which singular values `pinv_factors` kept."""
    return reduce_sum((core != 0) & (diagonal_offsets(core) == 0), [core.ndim - 1])


def _factor_tangents(da: Array, a: Array, core: Array, s: Array, u: Array, vh: Array) -> list[Any]:
    if not a.size:
        return [None] * 4
    v = adjoint(vh)
    moved = matrix_product(da, v)
    du, dv = singular_vector_tangents(a, da, moved, s, u, v, kept_values(core))
    change = hermitian_part(matrix_product(adjoint(u), moved))
    return [-matrix_product(core, matrix_product(change, core)), None, du, adjoint(dv)]


# `(a, cutoff, most) -> core, s, u, vh`, where the pseudo-inverse is `vh' @ core @ u'`. It keeps the
# singular values above `cutoff` times the largest, but no more than `most`. For the derivative, the
# vectors follow only the spaces that the kept ones span, and `core` leaves the diagonal to make up
# for it. So nothing is divided by a gap between kept values. `s` serves that rule alone.
pinv_factors = matrix_primitive(
    "pinv_factors",
    infer=_factor_types,
    numpy=_factors,
    jvp=lambda tangents, outputs, a, cutoff, most, hermitian: (
        [None] * 4 if tangents[0] is None else _factor_tangents(tangents[0], a, *outputs)
    ),
    multiple_outputs=True,
)


def truncated(
    a: Array, cutoff: Array | None = None, most: Array | None = None, hermitian: bool = False
) -> list[Array]:
    """`pinv_factors`, without the limits that are not given."""
    each = svd_types(a.type, full=False, vectors=False)[0].with_shape(a.shape[:-2])
    cutoff = filled(each, 0) if cutoff is None else cutoff
    most = filled(each.with_dtype(INT64), min(a.shape[-2:])) if most is None else most
    factors: list[Array] = pinv_factors(a, cutoff, most, hermitian=hermitian)
    return factors


def _lstsq_types(a: ArrayType, b: ArrayType, cutoff: ArrayType) -> list[ArrayType]:
    x = b.with_shape((*b.shape[:-2], a.shape[-1], b.shape[-1]))
    return [x, cutoff.with_dtype(INT64), *svd_types(a, full=False, vectors=False)]


def _lstsq(a: Any, b: Any, cutoff: Any) -> list[Any]:
    x, _, rank, s = np.linalg.lstsq(a, b, cutoff)
    return [x, rank, s]


def _lstsq_jvp(
    tangents: Sequence[Any], outputs: Sequence[Array], a: Array, b: Array, _: Any
) -> Any:
    da, db = tangents[:2]
    if not a.size or (da is None and db is None):
        return [None] * 3
    core, s, u, vh = truncated(a, most=outputs[1])

    def solution(core: Array, u: Array, vh: Array, b: Array) -> Array:
        return matrix_product(adjoint(vh), matrix_product(core, matrix_product(adjoint(u), b)))

    shares = [] if db is None else [solution(core, u, vh, db)]
    if da is None:
        return [shares[0], None, None]
    dcore, _, du, dvh = _factor_tangents(da, a, core, s, u, vh)
    shares += [solution(dcore, u, vh, b), solution(core, du, vh, b), solution(core, u, dvh, b)]
    # The vectors above do not follow single values, as the second derivative of `s` needs.
    _, u, vh = svd(a, full=False, vectors=True)
    ds = column_products(conjugate(u), matrix_product(da, adjoint(vh)))
    return [reduce(accumulate, shares), None, convert(ds, s.dtype)]


# `(a, b, cutoff) -> x, rank, s`. It is much faster than applying `pinv_factors`.
lstsq = one_at_a_time("lstsq", _lstsq_types, _lstsq, jvp=_lstsq_jvp, multiple_outputs=True)
