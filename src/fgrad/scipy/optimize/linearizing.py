"""The Jacobian of a square system, as Newton's method and implicit derivatives use it."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.core.ir import Program, dependents
from fgrad.transforms.forward import jvp
from fgrad.transforms.jacobians import jacfwd

Function = Callable[..., Any]

# Several matrices of this size, at 800 MB each, are alive at once.
_MOST_COUPLED_UNKNOWNS = 10_000


class Coupled:
    """One system, with a dense Jacobian. The reductions give one number for the whole."""

    total: Function = staticmethod(fnp.sum)
    largest: Function = staticmethod(fnp.max)
    every: Function = staticmethod(fnp.all)

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    @classmethod
    def of(cls, f: Function, x: Array) -> "Coupled":
        if x.size > _MOST_COUPLED_UNKNOWNS:
            raise located(
                ValueError,
                f"{x.size} coupled unknowns need a dense Jacobian, and the limit for that is "
                f"{_MOST_COUPLED_UNKNOWNS}.",
                "For independent systems, use vmap. To iterate without derivatives, use "
                "fixed_point with method='iteration'.",
            )
        return cls(jacfwd(f)(x))

    def identity(self) -> Any:
        places = fnp.arange(len(self.matrix))
        return (places[:, None] == places).astype(self.matrix.dtype)

    def is_singular(self) -> Any:
        return fnp.linalg.slogdet(self.matrix)[0] == 0

    def column_sizes(self) -> Any:
        return fnp.max(abs(self.matrix), axis=0)

    def row_sizes(self) -> Any:
        return type(self)(self.matrix.T).column_sizes()

    def with_rows_divided(self, units: Array) -> "Coupled":
        return type(self)((self.matrix.T / units).T)

    def times(self, x: Array) -> Any:
        return self.matrix @ x

    def transposed_times(self, y: Array) -> Any:
        return y @ self.matrix

    def solve(self, y: Array) -> Any:
        return fnp.linalg.solve(self.matrix, y)

    def solve_or_nan(self, y: Array) -> Any:
        """A singular system, as a failed lane of a batch may have, gives NaN and no error."""
        unusable = ~self.every(fnp.isfinite(self.matrix)) | self.is_singular()
        safe = type(self)(fnp.where(unusable, self.identity(), self.matrix))
        return safe.solve(y) * fnp.where(unusable, np.nan, 1.0).astype(y.dtype)


class Separate(Coupled):
    """One equation for each unknown. `matrix` is the diagonal, and nothing is reduced."""

    total = largest = every = staticmethod(lambda x: x)

    @classmethod
    def of(cls, f: Function, x: Array) -> Coupled:
        return cls(jvp(f, (x,), (filled(x.type, 1),))[1])

    def identity(self) -> Any:
        return filled(self.matrix.type, 1)

    def is_singular(self) -> Any:
        return self.matrix == 0

    def column_sizes(self) -> Any:
        return abs(self.matrix)

    def times(self, x: Array) -> Any:
        return self.matrix * x

    def transposed_times(self, y: Array) -> Any:
        return self.matrix * y

    def solve(self, y: Array) -> Any:
        return y / self.matrix


def kind_of(residual: Program) -> type[Coupled]:
    """`Separate` if each output of `residual(x, *operands)` reads only its own element of `x`."""
    x = residual.inputs[0]
    reached = dependents(residual.equations, [x])
    steps = [each for each in residual.equations if not reached.isdisjoint(each.inputs)]
    in_place = all(each.primitive.elementwise or each.primitive.name == "reshape" for each in steps)
    same_size = all(atom.type.size == x.type.size for atom in reached)
    return Separate if x.type.size == 1 or (in_place and same_size) else Coupled
