"""Solving linear systems, inverses and determinants."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT64, real_dtype
from fgrad.numpy.arguments import axis_numbers, static_axis
from fgrad.numpy.linalg.operands import (
    from_triangle,
    matrices,
    right_sides,
    same_stacks,
    solve_with,
    square_matrices,
)
from fgrad.primitives import determinant, least_squares, linalg
from fgrad.primitives.contraction import matrix_product
from fgrad.primitives.elementwise import conjugate, convert
from fgrad.primitives.shapes import broadcast, reshape, slice_axis, transpose, without

NOT_GIVEN: Any = object()


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@operation(2)
def _solve(a: Array, b: Array) -> Array:
    return solve_with("solve", linalg.solve, square_matrices("solve", a), b)


def solve(a: Any, b: Any) -> Any:
    return _solve(a, b)


@operation(1)
def _inv(a: Array) -> Array:
    return linalg.inverse(square_matrices("inv", a))


def inv(a: Any) -> Any:
    return _inv(a)


@operation(1)
def _det(a: Array) -> Any:
    return determinant.det(square_matrices("det", a))


def det(a: Any) -> Any:
    """Like NumPy's. Its derivatives are right at singular matrices too."""
    return _det(a)


@operation(1)
def _slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(*linalg.slogdet(square_matrices("slogdet", a)))


def slogdet(a: Any) -> Any:
    return _slogdet(a)


@operation(2)
def _tensorsolve(a: Array, b: Array, axes: Any) -> Array:
    last = () if axes is None else axis_numbers(axes, a.ndim)
    a = transpose(a, [*without(range(a.ndim), last), *last])
    shape = a.shape[b.ndim :]
    if a.size != b.size**2 or math.prod(shape) != b.size:
        problem = f"tensorsolve: shapes {a.shape} and {b.shape} do not make a square system."
        raise located(LinAlgError, problem)
    return reshape(solve(reshape(a, (b.size, b.size)), reshape(b, (b.size,))), shape)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    return _tensorsolve(a, b, static_axis(axes))


@operation(1)
def _tensorinv(a: Array, ind: int) -> Array:
    if ind < 1:
        raise located(ValueError, f"tensorinv: ind must be positive, not {ind}.")
    rows, columns = a.shape[:ind], a.shape[ind:]
    return reshape(inv(reshape(a, (math.prod(rows), math.prod(columns)))), columns + rows)


def tensorinv(a: Any, ind: int = 2) -> Any:
    return _tensorinv(a, operator.index(ind))


def rank_cutoff(a: Array) -> float:
    """The usual share of the largest singular value below which the others are taken as zero."""
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def pinv_factors(a: Array, cutoff: Any, hermitian: bool = False) -> list[Array]:
    cutoff = broadcast(convert(cutoff, real_dtype(a.dtype)), a.shape[:-2])
    return least_squares.truncated(a, cutoff, hermitian=hermitian)


def pinv_from_factors(core: Array, _: Array, u: Array, vh: Array) -> Array:
    if u.shape[-2] < vh.shape[-1]:  # The product with the smaller factor comes first.
        return matrix_product(linalg.adjoint(vh), matrix_product(core, linalg.adjoint(u)))
    return matrix_product(matrix_product(linalg.adjoint(vh), core), linalg.adjoint(u))


@operation(2)
def _pinv(a: Array, cutoff: Array, scaled: bool, hermitian: bool) -> Array:
    a = matrices("pinv", a, square=hermitian)
    a = from_triangle(a, lower=True) if hermitian else a
    return pinv_from_factors(
        *pinv_factors(a, cutoff * rank_cutoff(a) if scaled else cutoff, hermitian)
    )


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NOT_GIVEN) -> Any:
    """Like NumPy's. The derivative is that of the truncated inverse, at any rank."""
    if rcond is not None and rtol is not NOT_GIVEN:
        raise located(ValueError, "pinv takes rcond or rtol, not both.")
    if rcond is None:
        rcond = 1e-15 if rtol is NOT_GIVEN else rtol
    return _pinv(a, 1.0 if rcond is None else rcond, rcond is None, bool(hermitian))


@operation(3)
def least_squares_fit(a: Array, b: Array, cutoff: Array, scaled: bool) -> tuple[Array, ...]:
    """The solution, its squared residuals, the rank and the singular values."""
    a = matrices("lstsq", a)
    a, columns = same_stacks(a, right_sides("lstsq", a, b, a.shape[-2]))
    cutoff = convert(cutoff * rank_cutoff(a) if scaled else cutoff, FLOAT64)
    x, rank, s = least_squares.lstsq(a, columns, broadcast(cutoff, a.shape[:-2]))
    misfit = columns - matrix_product(a, x)
    residuals = convert(linalg.column_products(conjugate(misfit), misfit), s.dtype)
    if a.shape[-2] <= a.shape[-1]:
        residuals = slice_axis(residuals, residuals.ndim - 1, 0, 0)
    return reshape(x, x.shape[:-1]) if b.ndim == 1 else x, residuals, convert(rank, np.int32), s


def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    """Like NumPy's, and for stacks too. A tall matrix has residuals whatever its rank, since a
    shape cannot depend on values."""
    return least_squares_fit(a, b, 1.0 if rcond is None else rcond, rcond is None)
