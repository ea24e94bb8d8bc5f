"""Between a tree of parameters and the one real vector that a solver works on."""

import itertools
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array, Tracer
from fgrad.core.conversion import as_array
from fgrad.core.errors import TracedValueError, located
from fgrad.core.stateful import unwrapped
from fgrad.core.types import FLOAT64
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reshape
from fgrad.primitives.vectors import from_real_vector, real_vector

Vector = np.ndarray[Any, Any]


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _is_numbers(x: Any) -> bool:
    """Whether it is a list or a tuple that SciPy would read as an array."""
    if type(x) not in (list, tuple):
        return False
    if all(type(item) is list for item in x):
        return len(set(map(len, x))) == 1 and all(map(_is_numbers, x))
    return not any(tree.node_kind(type(item)) or np.ndim(item) for item in x)


def joined(value: Any) -> Array:
    """The elements of all the leaves in one real vector, imaginary parts after real ones."""
    leaves = list(map(as_array, tree.flatten(value)[0]))
    if any(x.dtype.kind == "c" for x in leaves) and _is_numbers(value):
        leaves = [fnp.array(value)]
    if not leaves:
        raise located(TypeError, f"the function must return numbers, but it returned {value!r}.")
    return real_vector(leaves)


def known(x: Any, solver: str) -> Any:
    """A value for one of SciPy's solvers, whose results are NumPy's and carry no derivative."""
    if not isinstance(x := unwrapped(x), Tracer):
        return x
    raise located(
        TracedValueError,
        f"{solver} runs SciPy's solver, so it cannot be used under grad, jit or vmap.",
        "Nor can it start from arrays on a GPU.",
        "To differentiate an optimum, apply root to the gradient: root(grad(f), x0, args).x.",
    )


class Layout:
    """Where each leaf of a starting point lies in the vector."""

    def __init__(self, start: Any, name: str) -> None:
        given, self.structure = tree.flatten(fnp.array(start) if _is_numbers(start) else start)
        arrays = list(map(as_array, given))
        self.leaves = [x if x.type.inexact else convert(x, FLOAT64) for x in arrays]
        sizes = [x.size * (2 if x.dtype.kind == "c" else 1) for x in self.leaves]
        self.edges = list(itertools.accumulate(sizes, initial=0))
        self.size = self.edges[-1]
        if not self.size:
            raise located(ValueError, f"{name} holds no parameters.")

    def rebuilt(self, vector: Array) -> Any:
        """The tree, of fgrad's arrays."""
        return self.structure.unflatten(from_real_vector(vector, self.leaves))


class Parameters(Layout):
    """The layout for one of SciPy's solvers: real, known, and in double precision."""

    def __init__(self, start: Any, name: str, solver: str) -> None:
        super().__init__(start, name)
        if any(x.dtype.kind == "c" for x in self.leaves):
            raise located(ValueError, f"{name} must be real.", "Fit real and imaginary parts.")
        self.leaves = [convert(known(x, solver), FLOAT64) for x in self.leaves]
        self.is_vector = self.structure.kind is None and self.leaves[0].ndim <= 1
        if self.is_vector:  # As in SciPy, a lone number is a vector of one.
            self.leaves = [reshape(self.leaves[0], (self.size,))]
        self.start = np.array(joined(self.leaves))
        if not np.isfinite(self.start).all():
            problem = f"{self.name(name, np.isfinite(self.start).argmin())} is not finite."
            raise located(ValueError, problem)

    def name(self, whole: str, position: Any) -> str:
        """Such as `p0['rates'][2]`, for an element of the vector."""
        leaf = int(np.searchsorted(self.edges, position, "right")) - 1
        index = np.unravel_index(position - self.edges[leaf], self.leaves[leaf].shape)
        return whole + self.structure.paths()[leaf] + "".join(f"[{i}]" for i in index)

    def _blocks(self, x: Vector, axis: int) -> list[Vector]:
        return [
            part.reshape((*x.shape[:axis], *like.shape, *x.shape[axis + 1 :]))[()]
            for like, part in zip(self.leaves, np.split(x, self.edges[1:-1], axis))
        ]

    def tree(self, x: Any) -> Any:
        """A vector as a tree of NumPy values, or a Jacobian as `jacfwd` arranges it."""
        if self.is_vector or not isinstance(x, np.ndarray):
            return x
        return self.structure.unflatten(self._blocks(x, x.ndim - 1))

    def square(self, matrix: Any) -> Any:
        """A matrix over pairs of parameters, as `hessian` arranges it."""
        if self.is_vector or not isinstance(matrix, np.ndarray):
            return matrix
        return self.structure.unflatten(map(self.tree, self._blocks(matrix, 0)))

    def columns(self, jacobian: Any) -> Any:
        """The inverse of `tree` for a Jacobian. A gradient gives one row."""
        if self.is_vector:
            return jacobian
        pairs = zip(self.structure.flatten_up_to(jacobian), self.leaves)
        return np.hstack([np.asarray(x).reshape(-1, like.size) for x, like in pairs if like.size])

    def vector(self, gradient: Any) -> Any:
        return gradient if self.is_vector else self.columns(gradient).reshape(self.size)

    def matrix(self, hessian: Any) -> Any:
        """The inverse of `square`."""
        if self.is_vector:
            return hessian
        return np.vstack([self.columns(row) for row in self.structure.flatten_up_to(hessian)])

    def result(self, result: Any) -> Any:
        """A copy of one of SciPy's results, with trees for its vectors over the parameters."""
        made = type(result)(result)
        for name in made.keys() & {"x", "jac", "grad", "lagrangian_grad", "active_mask"}:
            made[name] = self.tree(made[name])
        for name in made.keys() & {"hess", "hess_inv"}:
            made[name] = self.square(made[name])
        if "allvecs" in made:
            made["allvecs"] = list(map(self.tree, made["allvecs"]))
        return made
