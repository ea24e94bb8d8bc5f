"""`scipy.linalg`."""

from typing import Any

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.numpy.linalg.operands import solve_with, square_matrices
from fgrad.primitives import linalg
from fgrad.primitives.elementwise import select

__all__ = ["solve_triangular"]


@operation(2)
def _solve_triangular(a: Array, b: Array, trans: Any, lower: bool, unit_diagonal: bool) -> Array:
    a = square_matrices("solve_triangular", a)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise located(ValueError, f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")
    if trans not in (0, "N"):
        a, lower = linalg.adjoint(a) if trans in (2, "C") else linalg.matrix_transpose(a), not lower
    if unit_diagonal:
        a = select(linalg.diagonal_offsets(a) == 0, 1, a)
    return solve_with(
        "solve_triangular", lambda *system: linalg.solve_triangular(*system, lower=lower), a, b
    )


def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Any:
    return _solve_triangular(a, b, trans, bool(lower), bool(unit_diagonal))
