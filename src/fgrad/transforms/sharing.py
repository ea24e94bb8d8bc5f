"""Compiling a function that the user did not ask to compile, as a solver does.

`jit` reads closed-over arrays and attributes once, which a caller of a solver would not expect.
Here the function is traced at every use, its data become arguments, and compiled code is found
again by the form of the program. So new data or a new closure are seen, and compile nothing.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from fgrad.compiler import compile_program, simplified
from fgrad.core.array import Array
from fgrad.core.canonical import canonical, form
from fgrad.core.conversion import contiguous
from fgrad.core.ir import Program, Runner, derivation
from fgrad.core.staging import stage
from fgrad.core.tracing import BoundedCache
from fgrad.core.types import ArrayType
from fgrad.core.watching import is_logging_compiles

_runners: BoundedCache[Runner] = BoundedCache(128)


def _compile_once(program: Program) -> Runner:
    """Programs that differ in their custom rules, which are new at each trace, or in their lines,
    are still alike once simplified."""
    key = form(simplified(program), every_line=False)
    found = _runners.get(key)
    if found is None:
        if is_logging_compiles():
            print("fgrad: compiling for a solver because the program is new", file=sys.stderr)
        found = _runners.store(key, compile_program(program))
    return found


@derivation
def _arguments_first(program: Program, operands: int) -> Program:
    inputs = program.inputs[operands:] + program.inputs[:operands]
    return program.replace(inputs=inputs, compiler=_compile_once)


def shared_program(
    function: Callable[..., Any],
    types: Sequence[ArrayType],
    name: str,
    input_names: Callable[[], Sequence[str]] = tuple,
) -> tuple[Program, list[Array]]:
    """Trace a function to a program of `(*arguments, *operands)`, and give those operands: the
    data and the traced values that it closed over. What is derived from the program is compiled."""
    staged = stage(function, types, name, input_names)
    program, data = canonical(staged.program)
    operands = [*map(contiguous, data), *staged.captured]
    return _arguments_first(program, len(operands)), operands
