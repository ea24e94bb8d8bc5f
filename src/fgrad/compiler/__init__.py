"""From a program to something that runs: native code where llvmlite is present, or else NumPy."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.conversion import borrow
from fgrad.core.errors import located
from fgrad.core.ir import Program, Runner, derivation
from fgrad.core.operation import may_return_view
from fgrad.core.types import ArrayType


def backend() -> str:
    """The target that `jit` compiles for: "native" or "numpy"."""
    chosen = os.environ.get("FGRAD_BACKEND")
    if chosen not in (None, "", "native", "numpy"):
        raise located(ValueError, f'FGRAD_BACKEND must be "native" or "numpy", not {chosen!r}.')
    return chosen or ("native" if importlib.util.find_spec("llvmlite") else "numpy")


def compile_program(program: Program) -> Runner:
    """The program as a function from NumPy values to NumPy values."""
    return _on_numpy(program)


def entry_point(program: Program, types: Sequence[ArrayType]) -> Callable[..., Any]:
    """The program as a function from users' values to `Array`s.

    It reads its arguments in place, and returns None if one does not have the expected type.
    """
    run, copies = _on_numpy(program), may_return_view(program)

    def entry(*leaves: Any) -> Any:
        if any(
            isinstance(x, Tracer) or not isinstance(x, (Array, np.ndarray, float, int))
            for x in leaves
        ):
            return None
        arrays = list(map(borrow, leaves))
        if any(x.type is not type for x, type in zip(arrays, types)):
            return None
        results = run(*[x.value for x in arrays])
        return [Array(x.copy() if copies else x, t) for x, t in zip(results, program.output_types)]

    return entry


@derivation
def _on_numpy(program: Program) -> Runner:
    run = program.replace(compiler=None).run

    def quietly(*values: Any) -> Sequence[Any]:
        with np.errstate(all="ignore"):  # Native code does not warn either.
            return run(*values)

    return quietly
