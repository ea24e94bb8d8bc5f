"""The memory that a variable and its aliases share, which compiled code reads and writes."""

import itertools
from typing import Any, ClassVar

from fgrad.core.array import Tracer
from fgrad.core.types import ArrayType

versions = itertools.count(1)


class Memory:
    """A write rebinds `value`, unless nothing else can see the old one.

    `value` is a NumPy value or a tracer. If `shared`, NumPy code may write to it at any time.
    A variable that last saw the version `stamp` can be used as it is, so for traced and shared
    values, which need care, the stamp is None.
    """

    __slots__ = ("notes", "pinned", "shared", "stamp", "type", "value", "version")

    # Compiled code pins the memory that it uses, and takes for granted how each variable is
    # joined to its memory and to the graph, for as long as this stays the same.
    wiring: ClassVar[list[int]] = [0]

    def __init__(self, value: Any, type: ArrayType, shared: bool = False) -> None:
        self.value, self.type, self.shared, self.version = value, type, shared, 0
        self.stamp = None if shared or isinstance(value, Tracer) else 0
        self.pinned = False
        self.notes: Any = None  # Those of the node from which an alias was detached.

    def rebind(self, value: Any) -> None:
        self.value, self.version = value, next(versions)
        self.stamp = None if self.shared or isinstance(value, Tracer) else self.version

    def rewire(self) -> None:
        if self.pinned:
            rewire()


def rewire() -> None:
    """Make all compiled code look at its variables again."""
    Memory.wiring[0] = next(versions)
