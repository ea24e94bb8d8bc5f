"""Factorizations, eigenvalues and singular values."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.types import real_dtype
from fgrad.numpy import linalg as numpy_linalg
from fgrad.numpy.arguments import one_of, operand, reject, require, value_for_shape
from fgrad.numpy.linalg.operands import from_triangle, matrices, same_stacks, square_matrices
from fgrad.numpy.linalg.systems import pinv_factors, rank_cutoff
from fgrad.primitives import linalg, scipy_factors, triangular_factors
from fgrad.primitives.elementwise import convert
from fgrad.primitives.indexing import inverse_order
from fgrad.primitives.least_squares import kept_values, truncated
from fgrad.primitives.linalg import adjoint, matrix_transpose
from fgrad.primitives.shapes import positions
from fgrad.primitives.triangular_factors import padded_rows
from fgrad.scipy.linalg.options import scipy_composite
from fgrad.scipy.linalg.systems import solve_triangular


@scipy_composite
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = False
) -> Any:
    return numpy_linalg.cholesky(a, upper=not lower)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = False
) -> Any:
    """Like SciPy's, with zeros in the other triangle."""
    return cholesky(a, lower, overwrite_a, check_finite), lower


@scipy_composite
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = False) -> Any:
    return tuple(scipy_factors.lu(matrices("lu_factor", a), ordered=False))


@scipy_composite
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = False,
    p_indices: bool = False,
) -> Any:
    packed, _, order = scipy_factors.lu(matrices("lu", a), ordered=True)
    lower, upper = scipy_factors.unpacked_lu(packed)
    places = inverse_order(order if a.size else positions(order.shape, a.ndim - 2))
    if permute_l:
        return scipy_factors.take_rows(lower, places), upper
    if p_indices:
        return convert(places, np.int32), lower, upper
    chosen = linalg.as_column(places) == positions(a.shape[-2:-1], 0)
    return convert(chosen, real_dtype(packed.dtype)), lower, upper


@scipy_composite
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = False,
) -> Any:
    a, mode = matrices("qr", a), one_of("mode", mode, "full", "economic", "r")
    mode = {"full": "complete", "economic": "reduced", "r": "r"}[mode]
    if pivoting and a.size:
        *factors, order = scipy_factors.pivoted_qr(a, mode=mode)
    else:
        factors = triangular_factors.qr(a, mode=mode)
        order = positions(matrix_transpose(a).shape[:-1], a.ndim - 2)
    if mode == "r":
        factors = [padded_rows(factors[0], a.shape[-2])]
    return (*factors, convert(order, np.int32)) if pivoting else tuple(factors)


@scipy_composite
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = False,
    lapack_driver: str = "gesdd",
) -> Any:
    one_of("lapack_driver", lapack_driver, "gesdd")
    result = numpy_linalg.svd(a, full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@scipy_composite
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = False) -> Any:
    return numpy_linalg.svdvals(a)


@scipy_composite
def polar(a: Array, side: str = "right") -> Any:
    """Like SciPy's. At full rank it has derivatives even where singular values repeat."""
    a = matrices("polar", a)
    *_, u, vh = truncated(a)
    unitary = u @ vh
    right = one_of("side", side, "right", "left") == "right"
    return unitary, linalg.hermitian_part(adjoint(unitary) @ a if right else a @ adjoint(unitary))


def _range_and_rank(name: str, a: Array, rcond: Any) -> tuple[Array, int]:
    """Left singular vectors whose leading ones span the range, and the number of those."""
    require(a.ndim == 2, f"{name} takes one matrix, not shape {a.shape}.")
    core, _, u, _ = pinv_factors(a, operand(rank_cutoff(a) if rcond is None else rcond))
    advice = (
        "The size of the basis depends on the values. If you know the rank, slice svd's result."
    )
    return u, int(value_for_shape(kept_values(core), name, advice).sum())


def orth(A: Any, rcond: Any = None) -> Any:
    """A basis of the range. Its size depends on the values, so `jit` and `vmap` cannot take it."""
    u, rank = _range_and_rank("orth", matrices("orth", operand(A)), rcond)
    return u[:, :rank]


def null_space(A: Any, rcond: Any = None) -> Any:
    """A basis of the null space, whose size depends on the values like that of `orth`."""
    a = matrices("null_space", operand(A))
    square = padded_rows(a, max(a.shape[-2:]))  # Rows of zeros make the thin basis complete.
    v, rank = _range_and_rank("null_space", adjoint(square), rcond)
    return v[:, rank:]


def _standard_problem(a: Array, b: Array, lower: bool, type: int) -> tuple[Array, Array]:
    """A Hermitian matrix with the eigenvalues of a generalized problem, and `b`'s lower factor."""
    a, b = same_stacks(from_triangle(a, lower), square_matrices("eigh", b))
    require(a.shape == b.shape, f"eigh: shapes {a.shape} and {b.shape} differ.")
    factor = triangular_factors.cholesky(b if lower else adjoint(b))
    if type != 1:
        return adjoint(factor) @ a @ factor, factor
    half = solve_triangular(factor, a, lower=True)
    return solve_triangular(factor, adjoint(half), lower=True), factor


@scipy_composite
def eigh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = False,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    reject("eigh", subset_by_value=subset_by_value)
    one_of(
        "driver",
        driver,
        None,
        *(("ev", "evd", "evr", "evx") if b is None else ("gv", "gvd", "gvx")),
    )
    a, type = square_matrices("eigh", a), one_of("type", type, 1, 2, 3)
    chosen = slice(None)
    if subset_by_index is not None:
        first, last = subset_by_index
        fits = 0 <= first <= last < a.shape[-1]
        require(fits, f"eigh: the subset {subset_by_index} is not among {a.shape[-1]} eigenvalues.")
        chosen = slice(first, last + 1)
    if b is not None:
        a, factor = _standard_problem(a, b, lower, type)
    if eigvals_only:
        return numpy_linalg.eigvalsh(a, "L" if lower else "U")[..., chosen]
    w, v = (x[..., chosen] for x in numpy_linalg.eigh(a, "L" if lower else "U"))
    if b is not None:
        v = factor @ v if type == 3 else solve_triangular(factor, v, "C", lower=True)
    return w, v


def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    """The eigenvalues from `eigh`, whose options it takes."""
    return eigh(a, b, eigvals_only=True, **options)


def _ordinary_problem(a: Array, b: Array | None) -> Any:
    return a if b is None else numpy_linalg.solve(b, square_matrices("eig", a))


@scipy_composite
def eig(
    a: Array,
    b: Array | None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Any:
    """Like SciPy's, but always complex, and `b` must be invertible."""
    if not left and not right:
        return eigvals(a, b)
    w, v = numpy_linalg.eig(_ordinary_problem(a, b))
    if not left:
        return w, v
    duals = adjoint(numpy_linalg.inv(v if b is None else b @ v))
    return w, duals / numpy_linalg.norm(duals, axis=-2, keepdims=True), *[v] * bool(right)


@scipy_composite
def eigvals(
    a: Array, b: Array | None = None, overwrite_a: bool = False, check_finite: bool = False
) -> Any:
    return numpy_linalg.eigvals(_ordinary_problem(a, b))
