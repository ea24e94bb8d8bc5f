"""From a program to something that runs: native code where llvmlite is present, or else NumPy."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.compiler.exclusive import COMPILER_LOCK
from fgrad.compiler.passes.simplify import simplify
from fgrad.compiler.uncompiled import is_worth_compiling
from fgrad.core.array import Array, Tracer
from fgrad.core.conversion import borrow
from fgrad.core.errors import located
from fgrad.core.ir import Atom, Literal, Program, Runner, derivation
from fgrad.core.numpy_target import numpy_function
from fgrad.core.operation import may_return_view
from fgrad.core.types import ArrayType


def backend() -> str:
    """The target that `jit` compiles for: "native" or "numpy"."""
    chosen = os.environ.get("FGRAD_BACKEND")
    if chosen not in (None, "", "native", "numpy"):
        raise located(ValueError, f'FGRAD_BACKEND must be "native" or "numpy", not {chosen!r}.')
    return chosen or ("native" if importlib.util.find_spec("llvmlite") else "numpy")


simplified = derivation(simplify)


def _run_operation(program: Program) -> Runner:
    """How a program that nobody asked to compile runs."""
    if is_worth_compiling(program) and backend() == "native":
        return compile_program(program, is_operation=True)
    return numpy_function(program)


def compile_program(program: Program, is_operation: bool = False) -> Runner:
    """The program as a function from NumPy values, which never change, to NumPy values."""
    program = simplified(program)
    if backend() == "numpy":
        return _on_numpy(program)
    # A result that is an argument or a constant, as residuals often are, is passed on, not copied.
    given: list[Atom] = [*program.inputs, *(x for x in program.outputs if isinstance(x, Literal))]
    at_hand = set(given)
    computed = list(dict.fromkeys(x for x in program.outputs if x not in at_hand))
    if len(computed) < len(program.outputs):
        run = _natively(program.replace(outputs=computed), is_operation)
        constants = tuple(x.value for x in given if isinstance(x, Literal))
        places = {atom: place for place, atom in enumerate([*given, *computed])}
        order = [places[atom] for atom in program.outputs]
        return lambda *values: tuple(map((*values, *constants, *run(*values)).__getitem__, order))
    return _natively(program, is_operation)


def _natively(program: Program, is_operation: bool) -> Runner:
    types = program.input_types
    builtin = _native_function(program, types, range(len(program.outputs)), is_operation)

    def run(*values: Any) -> Sequence[Any]:
        results = builtin(*values)
        if results is None:  # Such as a Python number in place of a NumPy scalar.
            results = builtin(
                *[np.asarray(x, type.dtype) for x, type in zip(values, types, strict=True)]
            )
        assert results is not None, f"a compiled program was not given {types}"
        return results  # type: ignore[no-any-return]

    return run


def _native_function(*arguments: Any) -> Callable[..., Any]:
    with COMPILER_LOCK:  # Importing llvmlite takes a while, and a fork must not come midway.
        from fgrad.compiler.native import native_function

    return native_function(*arguments)


def entry_point(
    program: Program, types: Sequence[ArrayType], bare: Sequence[int] = ()
) -> Callable[..., Any]:
    """The program as a function from users' values to `Array`s, or to NumPy values for the
    results numbered in `bare`.

    It reads its arguments in place, and returns None if one does not have the expected type.
    """
    program = simplified(program)
    if backend() == "native":
        return _native_function(program, types, bare)
    run, copies = _on_numpy(program), may_return_view(program)

    def entry(*leaves: Any) -> Any:
        if any(
            isinstance(x, Tracer) or not isinstance(x, (Array, np.ndarray, np.generic, float, int))
            for x in leaves
        ):
            return None
        arrays = list(map(borrow, leaves))
        if any(x.type is not type for x, type in zip(arrays, types)):
            return None
        results = run(*[x.value for x in arrays])
        made = [Array(x.copy() if copies else x, t) for x, t in zip(results, program.output_types)]
        return [x.value if number in bare else x for number, x in enumerate(made)]

    return entry


def _on_numpy(program: Program) -> Runner:
    run = numpy_function(program)

    def quietly(*values: Any) -> Sequence[Any]:
        with np.errstate(all="ignore"):  # Native code does not warn either.
            return run(*values)

    return quietly


Program.default_compiler = _run_operation
