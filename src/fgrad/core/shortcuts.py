"""Shortcuts: an uncompiled operation on known values, as a few lines of generated code.

Finding the trace, the derivative and the types costs several times what NumPy takes on a small
array. For given classes and types of operands the answers never change, so they are written out.
"""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.graph import Node, countdown
from fgrad.core.ir import Program
from fgrad.core.tree import Structure
from fgrad.core.types import DTYPES, PYTHON_SCALAR_TYPES, ArrayType, array_type
from fgrad.core.watching import WATCH
from fgrad.core.writing import FunctionWriter

Shortcut = Callable[..., Any]

# Past this, as in the join of a long list, the code would cost more to write than it saves.
MOST_OPERANDS = 64
# The type of each class of scalar.
SCALARS: dict[type, ArrayType] = {
    **{dtype.type: array_type((), dtype) for dtype in DTYPES},
    **PYTHON_SCALAR_TYPES,
}


class ShortcutWriter(FunctionWriter):
    """Writes `shortcut(x0, x1, ...)`, which calls `detour` with the same operands if it must."""

    def __init__(self, count: int, detour: Shortcut) -> None:
        super().__init__()
        self.scope.update(new=object.__new__, countdown=countdown, detour=detour)
        self.names = [f"x{number}" for number in range(count)]
        # For each operand so far: its type, the text of its value, and that of its node or None.
        self.types: list[ArrayType] = []
        self.values: list[str] = []
        self.nodes: list[str | None] = []

    def detour_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return detour({', '.join(self.names)})")

    def take(self, type: ArrayType, value: str, node: str | None = None) -> None:
        self.types.append(type)
        self.values.append(value)
        self.nodes.append(node)

    def take_constant(self, name: str, x: Any) -> bool:
        """Take an `Array` or a scalar. False for anything else."""
        kind = type(x)
        if kind is Array:
            self.take(x.type, f"{name}.value")
        elif kind in PYTHON_SCALAR_TYPES:
            if kind is int:
                self.detour_if(f"{name}.bit_length() > 63")
            self.take(SCALARS[kind], f"{self.provide(SCALARS[kind].dtype.type)}({name})")
        elif kind in SCALARS:
            self.take(SCALARS[kind], name)
        return kind is Array or kind in SCALARS

    def make(self, kind: type, **attributes: str) -> str:
        """Make an object, without the cost of calling its `__init__`."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = new({self.provide(kind)})")
        self.lines += [f"{name}.{attribute} = {text}" for attribute, text in attributes.items()]
        return name

    def finish(
        self,
        program: Program,
        structure: Structure | None,
        derive: Callable[[Program, tuple[bool, ...]], Any],
        wrap: Callable[[str, str, str | None], str],
    ) -> Shortcut:
        """`derive` gives a `Linearization`. `wrap(value, type, node)` makes one result."""
        if WATCH.watcher:
            return self.scope["detour"]  # type: ignore[no-any-return]
        tracked = tuple([node is not None for node in self.nodes])
        is_recorded = any(tracked) and any(type.inexact for type in program.output_types)
        derivative = derive(program, tracked) if is_recorded else None
        run = self.provide((derivative.forward if derivative else program).run)
        self.lines.append(f"results = {run}({', '.join(self.values)})")
        parents = "(" + "".join(f"{node}, " for node in self.nodes if node) + ")"
        nodes: Sequence[str | None] = [None] * len(program.outputs)
        if derivative and derivative.simple:
            fields = {"residuals": "results[1:]", "order": "next(countdown)", "notes": "None"}
            nodes = [
                self.make(Node, derivative=self.provide(derivative), parents=parents, **fields)
            ]
        elif derivative:
            self.lines.append(
                f"nodes = {self.provide(derivative)}.output_nodes(results, {parents})"
            )
            nodes = [f"nodes[{n}]" if has else None for n, has in enumerate(derivative.out_tracked)]
        outputs = [
            wrap(f"results[{number}]", self.provide(type), node)
            for number, (type, node) in enumerate(zip(program.output_types, nodes))
        ]
        result = outputs[0] if structure is None else self.rebuilt(structure, iter(outputs))
        return self.function("shortcut", self.names, result)
