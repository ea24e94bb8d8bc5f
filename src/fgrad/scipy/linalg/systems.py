"""Solving linear systems and matrix equations, inverses, determinants and norms."""

from functools import partial
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import INT64
from fgrad.numpy import linalg as numpy_linalg
from fgrad.numpy.arguments import one_of, require
from fgrad.numpy.composite import composite
from fgrad.numpy.linalg.operands import (
    from_triangle,
    matrices,
    same_stacks,
    solve_with,
    square_matrices,
)
from fgrad.numpy.linalg.systems import (
    least_squares_fit,
    pinv_factors,
    pinv_from_factors,
    rank_cutoff,
)
from fgrad.primitives import linalg, scipy_factors
from fgrad.primitives.elementwise import conjugate, convert, select, stop_gradient_p
from fgrad.primitives.indexing import inverse_order
from fgrad.primitives.least_squares import kept_values
from fgrad.primitives.shapes import broadcast, reduce_sum, reshape
from fgrad.primitives.spectra import singular_values
from fgrad.scipy.linalg.options import scipy_composite

_TRANSPOSES = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}
_GENERAL = None, "gen", "general", "banded"


@scipy_composite
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Array:
    a = square_matrices("solve_triangular", a)
    trans = _TRANSPOSES[one_of("trans", trans, *_TRANSPOSES)]
    if trans:
        a, lower = linalg.adjoint(a) if trans == 2 else linalg.matrix_transpose(a), not lower
    if unit_diagonal:
        a = select(linalg.diagonal_offsets(a) == 0, 1, a)
    return solve_with("solve_triangular", partial(linalg.solve_triangular, lower=bool(lower)), a, b)


@scipy_composite
def _cho_solve(c: Array, b: Array, lower: bool, check_finite: bool) -> Any:
    half = solve_triangular(c, b, 0 if lower else 2, lower)
    if b.ndim == 1:  # Under a stack of factors, `half` is no longer 1-d.
        return solve_triangular(c, linalg.as_column(half), 2 if lower else 0, lower)[..., 0]
    return solve_triangular(c, half, 2 if lower else 0, lower)


def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = False
) -> Any:
    return _cho_solve(c_and_lower[0], b, c_and_lower[1], check_finite)


@composite
def _row_order(lu: Array, pivots: Array) -> Any:
    lu = square_matrices("lu_solve", lu)
    fits = pivots.shape == lu.shape[:-1] and pivots.dtype.kind in "iu"
    require(fits, f"lu_solve: {pivots.type} are not the pivots of {lu.type}.")
    return scipy_factors.row_order(pivots, rows=lu.shape[-1])


@scipy_composite
def _lu_solve(lu: Array, order: Array, b: Array, trans: Any, check_finite: bool) -> Array:
    lu, trans = square_matrices("lu_solve", lu), _TRANSPOSES[one_of("trans", trans, *_TRANSPOSES)]

    def solver(lu: Array, b: Array) -> Any:
        rows = broadcast(order, lu.shape[:-1])
        if not trans:
            half = solve_triangular(lu, scipy_factors.take_rows(b, rows), 0, True, True)
            return solve_triangular(lu, half)
        x = solve_triangular(lu, solve_triangular(lu, b, trans), trans, True, True)
        return scipy_factors.take_rows(x, inverse_order(rows))

    return solve_with("lu_solve", solver, lu, b)


def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: bool = False, check_finite: bool = False
) -> Any:
    # Apart from the order, the solve runs as native code, and wakes no second pool of BLAS threads.
    return _lu_solve(lu_and_piv[0], _row_order(*lu_and_piv), b, trans, check_finite)


def _bands(a: Array, reach: int) -> Array:
    """The diagonals within `reach` of the main one, as `solve_banded` takes them."""
    columns = np.arange(a.shape[-1])
    rows = columns + np.arange(-reach, reach + 1)[:, None]
    bands: Array = a[..., rows.clip(0, a.shape[-1] - 1), columns]
    return bands


@scipy_composite
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a = square_matrices("solve", a)
    if assume_a in ("upper triangular", "lower triangular"):
        return solve_triangular(a, b, int(transposed), assume_a == "lower triangular")
    if assume_a in ("pos", "positive definite"):
        a = linalg.matrix_transpose(a) if transposed else a
        lower = bool(lower) != bool(transposed)
        return cho_solve((numpy_linalg.cholesky(a, upper=not lower), lower), b)
    if assume_a in ("diagonal", "tridiagonal"):
        reach = int(assume_a == "tridiagonal")
        bands = _bands(linalg.matrix_transpose(a) if transposed else a, reach)
        return solve_banded((reach, reach), bands, b)
    if assume_a in ("sym", "symmetric"):
        a = from_triangle(a, lower, linalg.matrix_transpose)
    elif assume_a in ("her", "hermitian"):
        a = from_triangle(a, lower)
    else:
        require(assume_a in _GENERAL, f"solve: {assume_a!r} is not a kind of matrix.")
    return numpy_linalg.solve(linalg.matrix_transpose(a) if transposed else a, b)


@scipy_composite
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Array:
    (lower, upper), ab = l_and_u, matrices("solve_banded", ab)
    fits = min(lower, upper) >= 0 and ab.shape[-2] == lower + upper + 1
    require(fits, f"solve_banded: {ab.shape[-2]} rows do not hold the bands {l_and_u}.")
    return solve_with("solve_banded", partial(scipy_factors.solve_banded, upper=upper), ab, b)


@scipy_composite
def solve_sylvester(a: Array, b: Array, q: Array) -> Any:
    """The `x` for which `a @ x + x @ b = q`."""
    a, b = square_matrices("solve_sylvester", a), square_matrices("solve_sylvester", b)
    fits = q.shape[-2:] == (a.shape[-1], b.shape[-1])
    require(fits, f"a right side of shape {q.shape} does not fit shapes {a.shape} and {b.shape}.")
    return scipy_factors.sylvester(*same_stacks(a, b, matrices("solve_sylvester", q)))


@scipy_composite
def solve_continuous_lyapunov(a: Array, q: Array) -> Any:
    """The `x` for which `a @ x + x @ a' = q`."""
    return solve_sylvester(a, linalg.adjoint(square_matrices("solve_continuous_lyapunov", a)), q)


@scipy_composite
def solve_discrete_lyapunov(a: Array, q: Array, method: Any = None) -> Any:
    """The `x` for which `a @ x @ a' - x + q = 0`."""
    a, q = same_stacks(*[square_matrices("solve_discrete_lyapunov", x) for x in (a, q)])
    require(a.shape == q.shape, f"solve_discrete_lyapunov: shapes {a.shape} and {q.shape} differ.")
    batch, size = a.shape[:-2], a.shape[-1]
    if one_of("method", method, None, "direct", "bilinear") == "direct" or (
        not method and size < 10
    ):
        pairs = a[..., :, None, :, None] * conjugate(a)[..., None, :, None, :]
        system = reshape(pairs, (*batch, size**2, size**2))
        x = linalg.solve(linalg.identity_like(system) - system, reshape(q, (*batch, size**2, 1)))
        return reshape(x, a.shape)
    # Cayley's transform turns the equation into a continuous one.
    inverse = linalg.inverse(a + linalg.identity_like(a))
    sides = -2 * inverse @ q @ linalg.adjoint(inverse)
    return solve_continuous_lyapunov(linalg.identity_like(a) - 2 * inverse, sides)


@scipy_composite
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = False,
    *,
    assume_a: Any = None,
    lower: bool = False,
) -> Any:
    a = square_matrices("inv", a)
    return solve(a, linalg.identity_like(a), lower, assume_a=assume_a)


@scipy_composite
def det(a: Array, overwrite_a: bool = False, check_finite: bool = False) -> Any:
    """In double precision, as SciPy's is, because determinants soon overflow."""
    a = square_matrices("det", a)
    return numpy_linalg.det(convert(a, np.promote_types(a.dtype, float)))


@scipy_composite
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = False
) -> Any:
    if a.ndim != 1 or not a.size or ord not in (None, 2) or axis is not None or keepdims:
        return numpy_linalg.norm(a, ord, axis, keepdims)
    # Unlike NumPy, SciPy finds the length of a vector whose squares would overflow.
    largest = stop_gradient_p(numpy_linalg.norm(a, np.inf))
    scale = select((largest > 0) & (largest < np.inf), largest, 1)
    return numpy_linalg.norm(a / scale) * scale


@scipy_composite
def lstsq(
    a: Array,
    b: Array,
    cond: Array | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
    lapack_driver: Any = None,
) -> Any:
    """Like SciPy's. A tall matrix has residues whatever its rank."""
    one_of("lapack_driver", lapack_driver, None, "gelsd", "gelss")
    dtype = np.result_type(*[x.dtype if x.type.inexact else float for x in (a, b)])
    cutoff = float(np.finfo(dtype).eps) if cond is None else cond
    x, residues, rank, s = least_squares_fit(a, b, cutoff, False)
    return (
        x,
        residues[..., 0] if b.ndim == 1 and residues.shape[-1] else residues,
        convert(rank, INT64),
        s,
    )


def _pseudo_inverse(a: Array, atol: Any, rtol: Any, return_rank: bool, hermitian: bool) -> Any:
    cutoff = filled(a.type.with_shape(()), rank_cutoff(a)) if rtol is None else rtol
    if atol is not None and a.size:
        largest = singular_values(a)[..., 0]
        cutoff = cutoff + atol / select(largest == 0, 1, largest)
    factors = pinv_factors(a, cutoff, hermitian)
    rank = reduce_sum(convert(kept_values(factors[0]), INT64), [a.ndim - 2])
    return (pinv_from_factors(*factors), rank) if return_rank else pinv_from_factors(*factors)


@scipy_composite
def pinv(
    a: Array,
    *,
    atol: Array | None = None,
    rtol: Array | None = None,
    return_rank: bool = False,
    check_finite: bool = False,
) -> Any:
    return _pseudo_inverse(matrices("pinv", a), atol, rtol, return_rank, False)


@scipy_composite
def pinvh(
    a: Array,
    atol: Array | None = None,
    rtol: Array | None = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = False,
) -> Any:
    a = from_triangle(square_matrices("pinvh", a), lower)
    return _pseudo_inverse(a, atol, rtol, return_rank, True)
