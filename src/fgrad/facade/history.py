"""What the tape keeps for variables beyond what `grad` needs: names, hooks, times of writes, and
enough of each operation's inputs to differentiate its backward pass."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fgrad.core.errors import located
from fgrad.core.graph import Node
from fgrad.core.ir import Program, Var, dependents, derivation, drop_dead_code, live_equations
from fgrad.core.threads import cached_property
from fgrad.core.tracing import call
from fgrad.facade.holder import Holder
from fgrad.transforms.cotangents import as_arrays, bare
from fgrad.transforms.effects import silenced
from fgrad.transforms.flags import Flags, chosen
from fgrad.transforms.tape import Linearization


class AfterBackward(NamedTuple):
    """As a leaf's hook: calls a method once, after `backward` has filled in every `grad`."""

    method: weakref.WeakMethod[Callable[[], None]]

    def __call__(self, gradient: Any) -> None:
        pass


class Notes:
    """What to do when a cotangent reaches a node. It never refers to the node itself."""

    # The order of the latest write to any value on the tape. Newer nodes need no check.
    latest_write = math.inf

    def __init__(self) -> None:
        self.hooks: tuple[Callable[[Any], Any], ...] = ()
        self.keepers: tuple[weakref.ref[Any], ...] = ()  # Variables that retain this gradient.
        self.divert: Callable[[Any], None] | None = None  # Takes it in the parents' place.
        self.written = math.inf

    def stamp(self, order: float) -> None:
        self.written, Notes.latest_write = order, min(order, Notes.latest_write)


def notes_of(node: Node) -> Notes:
    if node.notes is None:
        node.notes = Notes()
    notes: Notes = node.notes
    return notes


class Replayable(Linearization):
    """Keeps the inputs that its residuals come from, so that they can be put on the tape again."""

    def __init__(self, program: Program, tracked: Flags, name: str) -> None:
        self.tracked, self.name = tracked, name
        super().__init__(program, tracked)

    def keep(self, forward: Program, linear: Program) -> tuple[Program, Program]:
        residuals = forward.outputs[self.output_count :]
        sources = chosen(forward.inputs, self.tracked)
        moving = dependents(forward.equations, sources) - set(sources)
        own = forward.outputs[0] if self.simple else None
        self.inner = [x for x in residuals if x in moving and x is not own and x.type.inexact]
        read = {x for e in live_equations(forward.equations, self.inner) for x in e.inputs}
        self.needed = [x for x in forward.inputs if x in read]
        extra = [x for x in self.needed if x not in residuals]
        self.residuals, self.sources, self.own = [*residuals, *extra], sources, own
        # PyTorch's elementwise functions save their output if they can, and otherwise the inputs.
        self.watches_output = (
            own in residuals and len(forward.inputs) == 1 and own.type is sources[0].type
        )
        self.watched = [x in residuals and not self.watches_output for x in sources]
        unused = [Var(x.type) for x in extra]
        return forward.replace(outputs=[*forward.outputs, *extra]), linear.replace(
            inputs=[*linear.inputs[: len(residuals)], *unused, *linear.inputs[len(residuals) :]]
        )

    @cached_property
    def replay(self) -> Program:
        return drop_dead_code(
            silenced(self.forward).replace(inputs=self.needed, outputs=self.inner)
        )

    def connect(self, node: Node) -> Sequence[Any]:
        """The residuals as variables, for a backward pass that is itself recorded."""
        nodes: dict[Any, Node] = {self.own: node, **dict(zip(self.sources, node.parents))}
        values = {
            x: Holder.plain_class._make(value, x.type, nodes[x]) if x in nodes else value
            for x, value in zip(self.residuals, node.residuals)
        }
        if self.inner:
            inputs = as_arrays([values[x] for x in self.needed], self.replay.input_types)
            values.update(zip(self.inner, map(bare, call(self.replay, inputs))))
        return [values[x] for x in self.residuals]

    def check_writes(self, node: Node) -> None:
        """Saved values never change, so the gradient would be right. But it would be that of the
        old value, which is seldom what the writer meant, and PyTorch raises here too."""
        for saved in [node] if self.watches_output else chosen(node.parents, self.watched):
            if saved.notes is not None and saved.notes.written < node.order:
                raise located(
                    RuntimeError,
                    "one of the variables needed for gradient computation has been modified by "
                    f"an inplace operation: `{self.name}` saved it, and it was written later.",
                    "Write y = y + x for y += x, write to a clone(), or call backward() first.",
                )


@derivation
def replayable(program: Program, tracked: Flags, name: str) -> Replayable:
    return Replayable(program, tracked, name)


class GradFn:
    """A node of the graph, as users see it."""

    def __init__(self, node: Node) -> None:
        # One of several outputs stands for the operation that made them all.
        is_output = node.derivative is not None and not hasattr(node.derivative, "name")
        self.node: Node = node.parents[0] if is_output else node

    def name(self) -> str:
        return "accumulate" if self.node.derivative is None else str(self.node.derivative.name)

    @property
    def next_functions(self) -> tuple[tuple[GradFn, int], ...]:
        """For each operand that needs a gradient, what made it and which output it was."""
        pairs = [(GradFn(parent), parent) for parent in self.node.parents]
        return tuple((made, 0 if made.node is own else own.residuals) for made, own in pairs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradFn) and other.node is self.node

    def __hash__(self) -> int:
        return id(self.node)

    def __repr__(self) -> str:
        return f"<{self.name()}>"
