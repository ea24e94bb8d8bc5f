"""The records that reverse mode keeps. They are here so that `apply` can make them directly."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array, DerivativeTracer, Trace
from fgrad.core.ir import Program
from fgrad.core.types import ArrayType

countdown = itertools.count(0, -1)


class Node:
    """One operation on the tape, or a leaf if it has no derivative.

    `order` falls as nodes are made, so the least is the one that no other depends on. A node
    with `notes` asks for attention when a cotangent reaches it.
    """

    __slots__ = ("derivative", "notes", "order", "parents", "place", "residuals")
    place: Any  # The user's line. Only a debugger sets it.

    def __init__(self, derivative: Any, residuals: Any, parents: Sequence[Node]) -> None:
        self.derivative, self.residuals, self.parents = derivative, residuals, parents
        self.order = next(countdown)
        self.notes: Any = None


class TapeTracer(DerivativeTracer):
    __slots__ = ("node",)

    def __init__(self, trace: Trace, value: Any, type: ArrayType, node: Node) -> None:
        self.owner, self.value, self.type, self.node = trace, value, type, node


class KnownTapeTracer(TapeTracer):
    """Its value is NumPy's, and not another tracer."""

    __slots__ = ()


class Tape(Trace):
    """A trace that records nodes."""

    def derivative(self, program: Program, tracked: tuple[bool, ...]) -> Any:
        """The program's `Linearization` in the flagged operands."""
        raise NotImplementedError

    def call_custom(self, one: Any, leaves: Sequence[Array]) -> list[Array] | None:
        """Run a function's custom rule as plain Python, or give None if it must be traced."""
        return None
