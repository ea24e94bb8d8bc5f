"""One program for all traces that differ only in their numbers.

A solver that is called without `jit` traces the user's function at each call, so that it sees
today's values of whatever that function reads. This lets it compile only when the code changes.
"""

from collections.abc import Hashable
from typing import Any

from fgrad.core.array import Array
from fgrad.core.conversion import compact
from fgrad.core.ir import Atom, Literal, Program, Var
from fgrad.core.tracing import BoundedCache

# Each keeps its compiled code alive.
_programs: BoundedCache[Program] = BoundedCache(32)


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
    key = _form(general)
    constants = [Array(atom.value, atom.type) for atom in lifted if isinstance(atom, Literal)]
    return _programs.get(key) or _programs.store(key, general), constants


def _form(program: Program) -> Hashable:
    numbers: dict[Atom, int] = {var: number for number, var in enumerate(program.inputs)}

    def named(atom: Atom) -> Hashable:
        if isinstance(atom, Var):
            return numbers[atom]
        return atom.type, compact(atom.value).shape, compact(atom.value).tobytes()

    steps = []
    for primitive, inputs, outputs, params, source in program.equations:
        options = [(name, _param_form(value)) for name, value in params.items()]
        steps.append((primitive, source, *map(named, inputs), *options))
        numbers.update({var: len(numbers) + n for n, var in enumerate(outputs)})
    return program.input_types, *steps, *map(named, program.outputs)


def _param_form(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_param_form, value))
    return _form(value) if type(value) is Program else value
