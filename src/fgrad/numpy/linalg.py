"""`numpy.linalg`, on stacks of matrices."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.numpy.arguments import inexact, promoted
from fgrad.primitives import linalg
from fgrad.primitives.elementwise import broadcast_shapes
from fgrad.primitives.shapes import broadcast, reshape

__all__ = ["LinAlgError", "cholesky", "inv", "slogdet", "solve"]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def square_matrices(name: str, a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise located(LinAlgError, f"{name} needs square matrices, not shape {a.shape}.")
    if a.dtype == np.float16:
        raise located(
            TypeError, f"{name} does not take float16.", "Convert with astype(np.float32)."
        )
    return inexact(a)


def solve_with(primitive: Any, a: Array, b: Array, **params: Any) -> Array:
    """Broadcast a system for one of the solving primitives. A 1-d `b` is one right-hand side."""
    a, columns = promoted(
        square_matrices("solve", a), inexact(reshape(b, (*b.shape, 1)) if b.ndim == 1 else b)
    )
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-1]:
        raise located(
            ValueError,
            f"cannot solve a system of shape {a.shape} for a right side of shape {b.shape}.",
        )
    batch = broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    x: Array = primitive(
        broadcast(a, batch + a.shape[-2:]), broadcast(columns, batch + columns.shape[-2:]), **params
    )
    return reshape(x, x.shape[:-1]) if b.ndim == 1 else x


@operation(2)
def solve(a: Array, b: Array, /) -> Array:
    return solve_with(linalg.solve, a, b)


@operation(1)
def inv(a: Array, /) -> Any:
    a = square_matrices("inv", a)
    return linalg.solve(a, linalg.identity_like(a))


@operation(1)
def _cholesky(a: Array, upper: bool) -> Any:
    a = square_matrices("cholesky", a)
    return linalg.adjoint(linalg.cholesky(linalg.adjoint(a))) if upper else linalg.cholesky(a)


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    """Like NumPy's. The derivative takes `a` to stay Hermitian, so gradients are Hermitian too."""
    return _cholesky(a, upper)


@operation(1)
def slogdet(a: Array, /) -> SlogdetResult:
    return SlogdetResult(*linalg.slogdet(square_matrices("slogdet", a)))
