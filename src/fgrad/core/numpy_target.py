"""The NumPy target: a program becomes a straight-line Python function of NumPy calls.

Uncompiled operations and their pullbacks run this way, and so does `jit` without llvmlite.
Only numbered names appear in the generated text; functions and constants are passed in.
"""

from collections import Counter
from typing import Any

import numpy as np

from fgrad.core.ir import Atom, Equation, Literal, Program, Runner, Var, live_equations

# From this size on, freeing and reusing temporaries saves more than it costs.
_LARGE_BYTES = 1 << 15


def numpy_function(program: Program) -> Runner:
    equations = live_equations(_skip_broadcasts(program.equations), program.outputs)
    scope: dict[str, Any] = {}
    names: dict[Atom, str] = {}

    def provide(value: Any) -> str:
        scope[f"k{len(scope)}"] = value
        return f"k{len(scope) - 1}"

    def name(atom: Atom) -> str:
        if atom not in names:
            names[atom] = provide(atom.value) if isinstance(atom, Literal) else f"v{len(names)}"
        return names[atom]

    readers = Counter(atom for equation in equations for atom in equation.inputs)
    readers.update(program.outputs)
    private: set[Atom] = set()  # Arrays made here, of which no view exists.
    lines = [f"def run({', '.join(map(name, program.inputs))}):"]
    for equation in equations:
        primitive, arguments = equation.primitive, [name(atom) for atom in equation.inputs]
        readers.subtract(equation.inputs)
        spent = [
            atom
            for atom in dict.fromkeys(equation.inputs)
            if not readers[atom] and isinstance(atom, Var) and atom.type.nbytes >= _LARGE_BYTES
        ]
        function = primitive.specialized([atom.type for atom in equation.inputs], equation.params)
        if isinstance(function, np.ufunc) and primitive.elementwise:
            spare = [x for x in spent if x in private and x.type is equation.outputs[0].type]
            arguments += [f"out={name(x)}" for x in spare[:1]]
            private.update(equation.outputs)
        elif primitive.fresh:
            private.update(equation.outputs)
        else:
            private.difference_update(equation.inputs)
        targets = ", ".join(map(name, equation.outputs))
        targets = f"[{targets}]" if primitive.multiple_outputs else targets
        lines.append(f" {targets} = {provide(function)}({', '.join(arguments)})")
        lines += [f" del {name(atom)}" for atom in spent]
    lines.append(f" return ({''.join(f'{name(atom)}, ' for atom in program.outputs)})")
    exec(compile("\n".join(lines), "<fgrad program>", "exec"), scope)
    run: Runner = scope.pop("run")
    return run


def _skip_broadcasts(equations: tuple[Equation, ...]) -> list[Equation]:
    """Let elementwise equations read what was broadcast, since NumPy broadcasts by itself."""
    origins: dict[Atom, Atom] = {}
    rewritten = []
    for equation in equations:
        if equation.primitive.name == "broadcast":
            origins[equation.outputs[0]] = equation.inputs[0]
        elif equation.primitive.elementwise and len(equation.inputs) > 1:
            inputs = [origins.get(atom) or _as_scalar(atom) for atom in equation.inputs]
            shape, shapes = equation.outputs[0].type.shape, [atom.type.shape for atom in inputs]
            if shape not in shapes and np.broadcast_shapes(*shapes) != shape:
                inputs[0] = equation.inputs[0]
            equation = equation._replace(inputs=tuple(inputs))
        rewritten.append(equation)
    return rewritten


def _as_scalar(atom: Atom) -> Atom:
    value = atom.uniform_value() if isinstance(atom, Literal) else None
    return atom if value is None else Literal(value, atom.type.with_shape(()))
