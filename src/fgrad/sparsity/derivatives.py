"""`sparse_jacobian` and `sparse_hessian` as users call them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.conversion import as_array, contiguous
from fgrad.core.errors import located
from fgrad.core.ir import Program, derivation
from fgrad.core.stateful import unwrapped
from fgrad.core.types import ArrayType
from fgrad.sparsity.evaluation import SparseJacobian
from fgrad.transforms.forward import not_inexact
from fgrad.transforms.jit import Jitted
from fgrad.transforms.matrices import FixedMatrix
from fgrad.transforms.reverse import grad
from fgrad.transforms.signatures import Call, Place, static_places
from fgrad.transforms.wrapper import Transformed, Wrapper, positions_of

Function = Callable[..., Any]
Numbers = int | Sequence[int]


@derivation
def _jacobian(program: Program, varied: tuple[int, ...]) -> SparseJacobian:
    return SparseJacobian(program.replace(compiler=None), varied)


def _real_scalar(function: Function, args: Any, kwargs: Any) -> Any:
    """Refuses what `grad` would, in the name of the function that the user called."""
    result = function(*args, **kwargs)
    leaves, structure = tree.flatten(result)
    found = structure if structure.kind is not None else as_array(leaves[0]).type
    if not isinstance(found, ArrayType) or found.shape or found.dtype.kind != "f":
        raise located(
            TypeError,
            f"sparse_hessian needs a function that returns a real scalar, not {found}.",
            "Reduce the output with sum or mean, or use sparse_jacobian for first derivatives.",
        )
    return result


class SparseDerivative(Wrapper):
    """It traces as `jit` does, and so notices the same changes."""

    def __init__(
        self, function: Function, argnums: Numbers, places: tuple[Place, ...], is_hessian: bool
    ) -> None:
        super().__init__(function)
        self._argnums, self._places, self._is_hessian = argnums, places, is_hessian
        self._name = "sparse_hessian" if is_hessian else "sparse_jacobian"
        traced = grad(Transformed(_real_scalar, function), argnums) if is_hessian else function
        self._jitted = Jitted(traced, places)

    def recipe(self) -> tuple[Any, ...]:
        return SparseDerivative, (self.__wrapped__, self._argnums, self._places, self._is_hessian)

    def _varied(self, this: Call) -> tuple[int, ...]:
        """The numbers of the leaves of the arguments in `argnums`."""
        positions = positions_of(self._argnums, len(this.args), "argnums")
        if not this.static.keys().isdisjoint(positions):
            raise located(TypeError, f"{self._name} cannot differentiate by a static argument.")
        if any(FixedMatrix in tree.flatten(this.args[n])[1].classes() for n in positions):
            problem = f"{self._name} cannot differentiate by a sparse matrix."
            raise located(TypeError, problem, "Pass it in an argument that is not in argnums.")
        starts = list(itertools.accumulate((len(tree.flatten(x)[0]) for x in this.args), initial=0))
        varied = tuple(n for place in positions for n in range(starts[place], starts[place + 1]))
        for number in varied:
            if not this.arrays[number].type.inexact:
                name = f"`{this.names()[number]}`"
                raise not_inexact(self._name, this.arrays[number].type, name)
        return varied

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # The result holds plain numbers, so a variable counts for its value alone.
        args, kwargs = tree.map_leaves(unwrapped, (args, kwargs))
        this = Call(self._jitted.__wrapped__, args, kwargs, self._places)
        varied = self._varied(this)
        program, state = self._jitted.pure_program(this, self._name)
        operands = [*this.arrays, *map(unwrapped, state)]
        advice = "It returns a SciPy matrix, so call it outside jit, grad and vmap."
        for x in operands:
            x.exported_value(self._name, advice)
        types = [*(program.input_types[number] for number in varied), *program.output_types]
        if any(type.dtype.kind == "c" for type in types):
            problem = f"{self._name} needs real inputs and outputs."
            raise located(TypeError, problem, "Pass and return the real and imaginary parts.")
        return _jacobian(program, varied)([contiguous(x).value for x in operands], self._name)


def sparse_jacobian(
    fun: Function, argnums: Numbers = 0, *, static_argnums: Numbers = ()
) -> Function:
    """Make the function that gives the Jacobian of `fun` as a `scipy.sparse.csr_array`.

    It has a row for each element of the output, and a column for each element of the arguments in
    `argnums`, in C order and one leaf after another. `fun` is traced as by `jit`. The pattern holds
    for all floating-point arguments, so some stored entries may be zero.
    """
    return SparseDerivative(fun, argnums, static_places(fun, static_argnums, ()), False)


def sparse_hessian(
    fun: Function, argnums: Numbers = 0, *, static_argnums: Numbers = ()
) -> Function:
    """Like `sparse_jacobian`, for the matrix of second derivatives of a scalar-valued `fun`."""
    return SparseDerivative(fun, argnums, static_places(fun, static_argnums, ()), True)
