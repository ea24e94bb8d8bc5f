"""The NumPy target: a program becomes a straight-line Python function of NumPy calls.

Uncompiled operations and their pullbacks run this way, and so does `jit` without llvmlite.
Only numbered names appear in the generated text; functions and constants are passed in.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.ir import Atom, Equation, Literal, Program, Runner, Var, live_equations
from fgrad.core.types import Shape

# From this size on, freeing and reusing temporaries saves more than it costs.
_LARGE_BYTES = 1 << 15

# On floats these give the ufunc's own result, many times sooner if the operands are scalars.
_OPERATORS = {
    "add": "{} + {}",
    "accumulate": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
}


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
            if equation.outputs[0].type.shape:  # A ufunc would make each scalar an array again.
                for place, atom in enumerate(equation.inputs):
                    if isinstance(atom, Literal) and not atom.type.shape:
                        arguments[place] = provide(np.array(atom.value))
            spare = [x for x in spent if x in private and x.type is equation.outputs[0].type]
            arguments += [f"out={name(x)}" for x in spare[:1]]
            private.update(equation.outputs)
        elif primitive.fresh:
            private.update(equation.outputs)
        else:
            private.difference_update(equation.inputs)
        targets = ", ".join(map(name, equation.outputs))
        targets = f"[{targets}]" if primitive.multiple_outputs else targets
        expression = _expression(equation, arguments, provide)
        lines.append(f" {targets} = {expression or provide(function) + _listed(arguments)}")
        lines += [f" del {name(atom)}" for atom in spent]
    lines.append(f" return ({''.join(f'{name(atom)}, ' for atom in program.outputs)})")
    exec(compile("\n".join(lines), "<fgrad program>", "exec"), scope)
    run: Runner = scope.pop("run")
    return run


def _listed(arguments: list[str]) -> str:
    return f"({', '.join(arguments)})"


def _expression(
    equation: Equation, arguments: list[str], provide: Callable[[Any], str]
) -> str | None:
    """Python's own spelling of an equation, where that is quicker than calling its rule."""
    name, params = equation.primitive.name, equation.params
    if name == "slice" and all(isinstance(start, Literal) for start in equation.inputs[1:]):
        starts = [int(start.value) for start in equation.inputs[1:]]  # type: ignore[union-attr]
        return f"{arguments[0]}[{provide(window(starts, params['sizes'], params['steps']))}]"
    types = [atom.type for atom in (*equation.inputs, *equation.outputs)]
    if name == "reshape" and types[0].ndim == 1 and not types[1].shape:
        return f"{arguments[0]}[0]"
    if name == "convert" and not types[1].shape and types[1].dtype.kind == "f":
        return provide(params["to"].type) + _listed(arguments)
    if any(type.dtype.kind != "f" for type in types):
        return None
    if name == "small_power" and params["exponent"] == 2:
        return f"{arguments[0]} * {arguments[0]}"
    is_scalar = name in _OPERATORS and not any(type.shape for type in types)
    return _OPERATORS[name].format(*arguments) if is_scalar else None


def window(starts: Sequence[Any], sizes: Shape, steps: Shape) -> tuple[slice, ...]:
    """The key that takes `sizes` elements, `steps` apart, from `starts` on."""
    return tuple(
        [
            slice(start, None if start + size * step < 0 else start + size * step, step)
            for start, size, step in zip(map(int, starts), sizes, steps)
        ]
    )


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
