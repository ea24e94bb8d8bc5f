"""Checking and broadcasting the matrices that linear algebra takes."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.numpy.arguments import inexact, promoted
from fgrad.primitives.elementwise import broadcast_shapes, select
from fgrad.primitives.linalg import (
    adjoint,
    as_column,
    diagonal_offsets,
    solve_as_columns,
    with_tangent_of,
)
from fgrad.primitives.shapes import broadcast, reshape


def require_matrices(name: str, a: Array, square: bool = False) -> None:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise located(LinAlgError, f"{name} needs {wanted}, not shape {a.shape}.")


def matrices(name: str, a: Array, square: bool = False) -> Array:
    """A stack of matrices in a dtype that LAPACK has."""
    require_matrices(name, a, square)
    if a.dtype == np.float16:
        raise located(
            TypeError, f"{name} does not take float16.", "Convert with astype(np.float32)."
        )
    return inexact(a)


def square_matrices(name: str, a: Array) -> Array:
    return matrices(name, a, square=True)


def from_triangle(a: Array, lower: bool, mirror: Callable[[Array], Array] = adjoint) -> Array:
    """The Hermitian matrix that one triangle stands for. As for `cholesky` and `eigh`, the
    derivative takes both triangles to change together."""
    offsets, mean = diagonal_offsets(a), (a + mirror(a)) * 0.5
    whole = select(offsets == 0, mean, select(offsets < 0 if lower else offsets > 0, a, mirror(a)))
    result: Array = with_tangent_of(whole, mean)
    return result


def same_stacks(*stacks: Array) -> list[Array]:
    """Stacks of matrices with one dtype and the same leading axes."""
    batch = broadcast_shapes(*[x.shape[:-2] for x in stacks])
    return [broadcast(x, batch + x.shape[-2:]) for x in promoted(*stacks)]


def right_sides(name: str, a: Array, b: Array, rows: int) -> Array:
    """`b` as a stack of matrices. A 1-d `b` is one right-hand side."""
    columns = as_column(b) if b.ndim == 1 else b
    if columns.ndim < 2 or columns.shape[-2] != rows:
        problem = (
            f"{name}: a matrix of shape {a.shape} does not fit a right side of shape {b.shape}."
        )
        raise located(LinAlgError, problem)
    return matrices(name, columns)


def solve_with(name: str, solver: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """Broadcast a system for `solver`, which takes two stacks with the same leading axes."""
    a, columns = promoted(a, right_sides(name, a, b, a.shape[-1]))

    def solved(columns: Array) -> Array:
        if columns.ndim > a.ndim:
            return solve_as_columns(solved, columns)
        return solver(*same_stacks(a, columns))

    x = solved(columns)
    return reshape(x, x.shape[:-1]) if b.ndim == 1 else x
