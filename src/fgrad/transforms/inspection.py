"""`make_ir` and `eval_shape`: tracing a function as `jit` does, without running it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import borrow
from fgrad.core.ir import Program
from fgrad.core.types import ArrayType
from fgrad.transforms.matrices import with_fixed_matrices
from fgrad.transforms.signatures import Call, Place, static_places
from fgrad.transforms.state import stage_with_state
from fgrad.transforms.wrapper import Transformed

Function = Callable[..., Any]


def _make_ir(fun: Function, args: Any, kwargs: Any, places: tuple[Place, ...]) -> Program:
    return Call(fun, args, kwargs, places).stage("make_ir")[0].program


def make_ir(fun: Function, static_argnums: int | Sequence[int] = ()) -> Callable[..., Program]:
    """Make a function that returns the program that `fun` traces to. Print it to read it."""
    return Transformed(_make_ir, fun, static_places(fun, static_argnums, ()))


def eval_shape(fun: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The shape and dtype of each of `fun`'s outputs, without computing anything.

    An argument may be an array, or a result of an earlier `eval_shape`.
    """
    leaves, structure = tree.flatten(with_fixed_matrices((args, kwargs)))

    def flat(*arrays: Array) -> Any:
        positional, keywords = structure.unflatten(arrays)
        return fun(*positional, **keywords)

    types = [x if isinstance(x, ArrayType) else borrow(x).type for x in leaves]
    staged, plan = stage_with_state(flat, leaves, types, "eval_shape")
    return staged.structure.unflatten(staged.program.output_types[: len(plan.revivers)])
