"""Factorizations and solves, on stacks of matrices whose leading axes already agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.primitive import Linear, Primitive
from fgrad.core.types import ArrayType, real_dtype
from fgrad.primitives.arithmetic import not_linear
from fgrad.primitives.contraction import contract, matrix_product
from fgrad.primitives.elementwise import conjugate, convert, imag, make_complex, select
from fgrad.primitives.shapes import batch_leading_axes, broadcast, positions, transpose

# Up to this size LAPACK substitutes; above it, matrix products do most of the work.
_SUBSTITUTION_BLOCK = 48


def matrix_transpose(x: Array) -> Array:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def adjoint(x: Array) -> Array:
    return conjugate(matrix_transpose(x))


def diagonal_offsets(x: Array) -> Array:
    """Column minus row, for each element of one of the matrices."""
    return positions(x.shape[-2:], 1) - positions(x.shape[-2:], 0)


def triangle(x: Array, lower: bool, strict: bool = False) -> Array:
    offsets = diagonal_offsets(x)
    kept: Array = select(offsets <= -int(strict) if lower else offsets >= int(strict), x, 0)
    return kept


def identity_like(x: Array) -> Array:
    return broadcast(convert(diagonal_offsets(x) == 0, x.dtype), x.shape)


def _solve_tangent(da: Array | None, db: Array | None, out: Array) -> Array:
    """The right-hand side whose solution is the tangent of `out`."""
    if da is None:
        assert db is not None
        return db
    change = matrix_product(da, out)
    return -change if db is None else db - change


def _transposed_system(a: Any) -> Array:
    if isinstance(a, Linear):
        raise not_linear("a linear solve")
    return matrix_transpose(a)


solve: Primitive = Primitive(
    "solve",
    infer=lambda a, b: b,
    numpy=np.linalg.solve,
    jvp=lambda tangents, out, a, b: solve(a, _solve_tangent(*tangents, out)),
    transpose=lambda cotangent, a, b: [None, solve(_transposed_system(a), cotangent)],
    batch=batch_leading_axes(lambda: solve),
    masks=2,
    fresh=True,
    may_fail=True,
)


def _back_substitute(a: Any, b: Any) -> Any:
    size = a.shape[-1]
    if size <= _SUBSTITUTION_BLOCK:
        # An upper triangle needs no elimination, so this is plain back substitution.
        return np.linalg.solve(np.triu(a), b)
    half = size // 2
    bottom = _back_substitute(a[..., half:, half:], b[..., half:, :])
    top = _back_substitute(a[..., :half, :half], b[..., :half, :] - a[..., :half, half:] @ bottom)
    return np.concatenate([top, bottom], axis=-2)


def _solve_triangular(a: Any, b: Any, lower: bool) -> Any:
    if not lower:
        return _back_substitute(a, b)
    flipped = _back_substitute(np.ascontiguousarray(a[..., ::-1, ::-1]), b[..., ::-1, :])
    return np.ascontiguousarray(flipped[..., ::-1, :])


def _solve_triangular_jvp(
    tangents: Sequence[Any], out: Array, a: Array, b: Array, lower: bool
) -> Any:
    da, db = tangents
    change = _solve_tangent(None if da is None else triangle(da, lower), db, out)
    return solve_triangular(a, change, lower=lower)


# Reads only one triangle of its matrix.
solve_triangular: Primitive = Primitive(
    "solve_triangular",
    infer=lambda a, b, lower: b,
    numpy=_solve_triangular,
    jvp=_solve_triangular_jvp,
    transpose=lambda cotangent, a, b, lower: [
        None,
        solve_triangular(_transposed_system(a), cotangent, lower=not lower),
    ],
    batch=batch_leading_axes(lambda: solve_triangular),
    masks=2,
    fresh=True,
    may_fail=True,
)


def _cholesky_jvp(tangents: Sequence[Array], factor: Array, a: Array) -> Array:
    """With a = L L', dL = L phi(inv(L) da inv(L)'), where phi keeps the lower triangle and halves
    the diagonal. The tangent is made Hermitian first, so gradients are symmetric, as JAX's are."""
    da = (tangents[0] + adjoint(tangents[0])) * 0.5
    half = solve_triangular(factor, da, lower=True)
    whole = solve_triangular(factor, adjoint(half), lower=True)
    halved = select(diagonal_offsets(a) == 0, whole * 0.5, whole)
    return matrix_product(factor, triangle(halved, lower=True))


cholesky: Primitive = Primitive(
    "cholesky",
    infer=lambda a: a,
    numpy=np.linalg.cholesky,
    jvp=_cholesky_jvp,
    batch=batch_leading_axes(lambda: cholesky),
    fresh=True,
    may_fail=True,
)


def _slogdet_types(a: ArrayType) -> list[ArrayType]:
    sign = a.with_shape(a.shape[:-2])
    return [sign, sign.with_dtype(real_dtype(a.dtype))]


def _slogdet_jvp(tangents: Sequence[Array], outputs: Sequence[Array], a: Array) -> list[Any]:
    batch = range(a.ndim - 2)
    inverse = solve(a, identity_like(a))
    trace = contract(inverse, tangents[0], [*batch, "i", "j"], [*batch, "j", "i"], batch)
    if a.dtype.kind != "c":
        return [None, trace]
    turn = make_complex(filled(outputs[1].type, 0), imag(trace))
    return [outputs[0] * turn, convert(trace, outputs[1].dtype)]


slogdet: Primitive = Primitive(
    "slogdet",
    infer=_slogdet_types,
    numpy=np.linalg.slogdet,
    jvp=_slogdet_jvp,
    batch=batch_leading_axes(lambda: slogdet),
    multiple_outputs=True,
    fresh=True,
)
