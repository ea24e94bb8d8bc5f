"""One program for all traces that differ only in their numbers.

A solver that is called without `jit` traces the user's function at each call, so that it sees
today's values of whatever that function reads. This lets it compile only when the code changes.
"""

from collections.abc import Hashable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import compact
from fgrad.core.errors import is_library_file
from fgrad.core.ir import Atom, Literal, Program, Var
from fgrad.core.tracing import BoundedCache
from fgrad.core.tree import exact_key

# Each keeps its compiled code alive.
_programs: BoundedCache[Program] = BoundedCache(32)
_bodies: BoundedCache[Program] = BoundedCache(32)
_MOST_KEPT_BYTES = 1 << 16


def canonical(program: Program) -> tuple[Program, list[Array]]:
    """A shared program of the same form, and the constants that it takes before its inputs."""
    lifted: dict[Atom, Var] = {}

    def lift(atom: Atom) -> Atom:
        # A lone integer is likely to be an index, of which the compiler makes good use.
        if isinstance(atom, Var) or not (atom.type.inexact or compact(atom.value).size > 1):
            return atom
        return lifted.setdefault(atom, Var(atom.type))

    equations = [e._replace(inputs=tuple(map(lift, e.inputs))) for e in program.equations]
    outputs = list(map(lift, program.outputs))
    general = Program([*lifted.values(), *program.inputs], equations, outputs)
    key = form(general)
    constants = [Array(atom.value, atom.type) for atom in lifted if isinstance(atom, Literal)]
    return _programs.get(key) or _programs.store(key, general), constants


def reused(program: Program) -> Program:
    """An equal program from before, with all that has been derived from it, if there is one.

    For a loop's body outside `jit`, which is traced at every call. One that holds much data, or a
    function that may, is not kept.
    """
    equations = list(program.walk())
    atoms = [*program.outputs, *(atom for equation in equations for atom in equation.inputs)]
    values = [atom.value for atom in atoms if isinstance(atom, Literal)]
    if any(
        not isinstance(x, (np.ndarray, np.generic)) or compact(x).nbytes > _MOST_KEPT_BYTES
        for x in values
    ) or any(callable(x) for equation in equations for x in equation.params.values()):
        return program
    key = form(program)
    return _bodies.get(key) or _bodies.store(key, program)


def form(program: Program, every_line: bool = True) -> Hashable:
    """A key that two programs share only if they do the same. Without `every_line`, it holds only
    those of the user's lines that running the program may report."""
    numbers: dict[Atom, int] = {var: number for number, var in enumerate(program.inputs)}

    def named(atom: Atom) -> Hashable:
        if isinstance(atom, Var):
            return numbers[atom]
        return atom.type, compact(atom.value).shape, compact(atom.value).tobytes()

    steps = []
    for primitive, inputs, outputs, params, source in program.equations:
        line = source if every_line or primitive.may_fail or primitive.has_effect else None
        options = _param_form(tuple(params.items()), every_line)
        steps.append((primitive, line, *map(named, inputs), options))
        numbers.update({var: len(numbers) + n for n, var in enumerate(outputs)})
    return program.input_types, *steps, *map(named, program.outputs)


def _param_form(value: Any, every_line: bool) -> Hashable:
    if type(value) is Program:
        return form(value, every_line)
    if type(value) is tuple:
        return tuple([_param_form(each, every_line) for each in value])
    # fgrad's own closures, such as the makers of errors, are new at each trace but never change.
    if type(value) is partial:
        return _param_form((value.func, value.args, tuple(value.keywords.items())), every_line)
    if type(value) is FunctionType and is_library_file(value.__code__.co_filename):
        closed = tuple([cell.cell_contents for cell in value.__closure__ or ()])
        if not any(each is value for each in closed):
            return value.__code__, _param_form((closed, value.__defaults__), every_line)
    key = exact_key(value)
    try:
        hash(key)
    except TypeError:
        return object()
    return key
