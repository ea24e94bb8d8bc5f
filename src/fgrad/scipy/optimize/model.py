"""A user's function as SciPy's solvers want it: with its derivatives, on NumPy vectors."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array
from fgrad.core.errors import TracedValueError, located
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build
from fgrad.core.threads import cached_property
from fgrad.core.tracing import call
from fgrad.core.types import FLOAT64, ArrayType, array_type
from fgrad.primitives.elementwise import convert
from fgrad.scipy.optimize.layout import Parameters, Vector, joined, known
from fgrad.sparsity.derivatives import sparse_jacobian
from fgrad.transforms.forward import jvp
from fgrad.transforms.jacobians import hessian, jacfwd, jacrev
from fgrad.transforms.reverse import grad, value_and_grad
from fgrad.transforms.sharing import shared_program

Function = Callable[..., Any]

# Each quantity takes a function from a vector to a vector, then a point, and gives a list.


def _scalar(f: Function) -> Function:
    def objective(x: Array) -> Any:
        value = f(x)
        if value.size != 1:
            problem = f"the objective must return one real number, not {value.size}."
            raise located(ValueError, problem, "Sum them, or use least_squares.")
        return value[0]

    return objective


def values(f: Function, x: Array) -> list[Array]:
    return [f(x)]


def value_and_gradient(f: Function, x: Array) -> list[Array]:
    return list(value_and_grad(_scalar(f))(x))


def wide_jacobian(f: Function, x: Array) -> list[Array]:
    return [jacrev(f)(x)]


def tall_jacobian(f: Function, x: Array) -> list[Array]:
    return [jacfwd(f)(x)]


def whole_hessian(f: Function, x: Array) -> list[Array]:
    return [hessian(_scalar(f))(x)]


def hessian_product(f: Function, x: Array, direction: Array) -> list[Array]:
    return [jvp(grad(_scalar(f)), (x,), (direction,))[1]]


def weighted_hessian_product(f: Function, x: Array, weights: Array, direction: Array) -> Any:
    return hessian_product(lambda x: (f(x) @ weights)[None], x, direction)


@derivation
def _derived(program: Program, quantity: Function, *types: ArrayType) -> Program:
    def compute(*arrays: Array) -> Any:
        data = arrays[len(types) :]
        return quantity(lambda x: call(program, [x, *data])[0], *arrays[: len(types)])

    return build(compute, [*types, *program.input_types[1:]], like=program)


@derivation
def _sparse_jacobian(program: Program) -> Function:
    return sparse_jacobian(lambda *operands: call(program, operands)[0])


class Model:
    """`function(tree of parameters)`, compiled unless it needs the parameters' values."""

    def __init__(self, solver: str, function: Function, parameters: Parameters) -> None:
        self.solver, self.function, self.parameters = solver, function, parameters
        self.runners: dict[Function, Function] = {}

    def flat(self, x: Array) -> Array:
        return convert(joined(self.function(self.parameters.rebuilt(x))), FLOAT64)

    @cached_property
    def traced(self) -> tuple[Program, list[Array]] | None:
        types = [array_type((self.parameters.size,), FLOAT64)]
        try:
            return shared_program(self.flat, types, self.solver)
        except TracedValueError:  # If it cannot run under grad either, that error says why.
            return None

    @cached_property
    def size(self) -> int:
        """How many numbers the function returns."""
        if self.traced:
            return self.traced[0].output_types[0].size
        return self.values(self.parameters.start).size

    def known(self, arrays: list[Array]) -> list[Any]:
        return [known(x, self.solver).value for x in arrays]

    def runner(self, quantity: Function, types: list[ArrayType]) -> Function:
        if self.traced:
            program, data = self.traced[0], self.known(self.traced[1])
            try:
                run = _derived(program, quantity, *types).run
                return lambda *vectors: run(*vectors, *data)
            except TracedValueError:  # A custom rule may need values where its function does not.
                pass

        def uncompiled(*vectors: Vector) -> list[Any]:
            with np.errstate(all="ignore"):
                return self.known(quantity(self.flat, *map(as_array, vectors)))

        return uncompiled

    def compute(self, quantity: Function, *vectors: Any) -> list[Any]:
        arrays = [np.ascontiguousarray(x, float).ravel() for x in vectors]
        if quantity not in self.runners:
            types = [array_type(x.shape, FLOAT64) for x in arrays]
            self.runners[quantity] = self.runner(quantity, types)
        return [x.copy() for x in self.runners[quantity](*arrays)]  # SciPy writes into results.

    def values(self, x: Vector) -> Vector:
        found: Vector = self.compute(values, x)[0]
        return found

    def jacobian(self, x: Vector) -> Vector:
        found: Vector = self.compute(wide_jacobian if self.size < x.size else tall_jacobian, x)[0]
        return found

    def sparse_jacobian(self, x: Vector) -> Any:
        if not self.traced:
            problem = "a sparse Jacobian needs a function that does not branch on its parameters."
            raise located(TracedValueError, problem, "Use where, or pass jac='2-point'.")
        return _sparse_jacobian(self.traced[0])(x, *self.known(self.traced[1]))


def with_trees(callback: Function | None, parameters: Parameters) -> Function | None:
    """A callback that is given trees. SciPy tells its two forms apart by their signatures."""
    if callback is None or parameters.is_vector:
        return callback

    def seen(x: Any) -> Any:
        return parameters.result(x) if isinstance(x, dict) else parameters.tree(x)

    if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
        return lambda intermediate_result: callback(intermediate_result=seen(intermediate_result))
    return lambda *given: callback(*map(seen, given))
