"""Compiling a function that the user did not ask to compile, as a solver does.

`jit` reads closed-over arrays and attributes once, which a caller of a solver would not expect.
Here the function is traced at every use, its data become arguments, and compiled code is found
again by the text of the program. So new data or a new closure compile nothing, and are seen.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from fgrad.compiler import compile_program, simplified
from fgrad.core.array import Array
from fgrad.core.conversion import compact, contiguous
from fgrad.core.errors import is_library_file
from fgrad.core.ir import Atom, Literal, Program, Runner, Var
from fgrad.core.staging import stage
from fgrad.core.tracing import BoundedCache
from fgrad.core.tree import exact_key
from fgrad.core.types import ArrayType
from fgrad.primitives.control import custom_p

# More scalars than this come from a Python loop over data, and would make a huge signature.
_MOST_SCALARS = 64

_programs: BoundedCache[Program] = BoundedCache(128)
_runners: BoundedCache[Runner] = BoundedCache(128)


def _parameter_key(value: Any) -> Hashable:
    if isinstance(value, Program):
        return _text(value)
    if type(value) is tuple:
        return tuple(map(_parameter_key, value))
    if type(value) is functools.partial:
        return _parameter_key((value.func, value.args, tuple(value.keywords.items())))
    if isinstance(value, FunctionType) and is_library_file(value.__code__.co_filename):
        closed = tuple(cell.cell_contents for cell in value.__closure__ or ())
        if not any(x is value for x in closed):
            return value.__code__, _parameter_key((closed, value.__defaults__))
    key = exact_key(value)
    try:
        hash(key)
    except TypeError:
        return object()
    return key


def _text(program: Program) -> Hashable:
    """A key that two programs share only if they do the same."""
    numbers = {var: number for number, var in enumerate(program.inputs)}

    def name(atom: Atom) -> Hashable:
        if isinstance(atom, Var):
            return numbers[atom]
        values = compact(atom.value)
        return atom.type, values.shape, hashlib.blake2b(values.tobytes()).digest()

    lines = []
    for primitive, inputs, outputs, params, source in program.equations:
        named_line = source if primitive.may_fail or primitive.has_effect else None
        options = _parameter_key(tuple(params.items()))
        lines.append((primitive, tuple(map(name, inputs)), options, named_line))
        numbers.update(zip(outputs, range(len(numbers), len(numbers) + len(outputs))))
    return program.input_types, tuple(lines), tuple(map(name, program.outputs))


def _compile_once(program: Program) -> Runner:
    key = _text(simplified(program)), os.environ.get("FGRAD_BACKEND")
    found = _runners.get(key)
    if found is None:
        if "compile" in os.environ.get("FGRAD_LOG", "").split(","):
            print("fgrad: compiling for a solver because the program is new", file=sys.stderr)
        found = _runners.store(key, compile_program(program))
    return found


def _data(program: Program) -> list[Literal]:
    """The constants that may differ next time. Small multiples of a half are taken to be part of
    the formula, where the compiler can use them: they are exponents, signs and the like."""
    atoms = [*(x for equation in program.equations for x in equation.inputs), *program.outputs]
    arrays, scalars = [], []
    for x in dict.fromkeys(x for x in atoms if isinstance(x, Literal)):
        value = x.uniform_value()
        if value is None:
            arrays.append(x)
        elif x.type.inexact and x.type.size == 1 and value not in np.arange(-4, 4.5, 0.5):
            scalars.append(x)
    return arrays + scalars if len(scalars) <= _MOST_SCALARS else arrays


def shared_program(
    function: Callable[..., Any], types: Sequence[ArrayType], name: str
) -> tuple[Program, list[Array]]:
    """Trace a function to a program of `(*arguments, *operands)`, and give those operands: the
    data and the traced values that it closed over. What is derived from the program is compiled."""
    traced, captured, *_ = stage(function, types, name)
    inputs: dict[int, tuple[Var, Literal]] = {}
    renamed: dict[Atom, Atom] = {}
    for x in _data(traced):
        renamed[x] = inputs.setdefault(id(x.value if x.type.ndim else x), (Var(x.type), x))[0]
    count = len(captured)
    program = Program(
        [*traced.inputs[count:], *traced.inputs[:count], *(var for var, _ in inputs.values())],
        [e._replace(inputs=tuple(renamed.get(x, x) for x in e.inputs)) for e in traced.equations],
        [renamed.get(x, x) for x in traced.outputs],
        _compile_once,
    )
    # A custom rule is a new closure at each call, which would only keep its data alive.
    if not any(equation.primitive is custom_p for equation in program.walk()):
        key = _text(program), os.environ.get("FGRAD_BACKEND")
        program = _programs.get(key) or _programs.store(key, program)
    return program, [*captured, *(contiguous(Array(x.value, x.type)) for _, x in inputs.values())]
