"""Nodes: values that are described now and computed by a later run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array, with_weakness
from fgrad.core.conversion import as_array
from fgrad.core.errors import user_source
from fgrad.core.types import DType

# None stands for an unknown extent, or for the whole shape if even the rank is unknown.
PartialShape = tuple[int | None, ...] | None

# The most elements of a value that is worked out while building, because it may become a shape.
MOST_SAMPLED = 64

numbers = itertools.count()


class Node:
    """`compute(run, *values of the inputs)`. Its shape is a forecast: each run has real ones.

    A node without a dtype has no value, or several that other nodes pick from.
    """

    # Derivatives do not flow back through it.
    stops_gradient = False
    # Its value, if it is known while building.
    value: Array | None = None
    # If it is small and follows from sizes: its value for each stand-in for the unknown ones.
    samples: Sequence[Array] | None = None
    # The variables that computing it changes.
    writes: tuple[Stored, ...] = ()

    def __init__(
        self,
        compute: Callable[..., Any] | None,
        inputs: Iterable[Node] = (),
        shape: PartialShape = None,
        dtype: DType | None = None,
        name: str = "",
    ) -> None:
        self.compute, self.inputs = compute, tuple(inputs)
        self.shape, self.dtype, self.name = shape, dtype, name
        self.after: tuple[Node, ...] = ()  # Computed first, though their values are not used.
        self.number, self.source = next(numbers), user_source()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {self.dtype}, shape {self.shape}>"


class Stored(Node):
    """A variable: what a run's store holds under `key` at the moment when a node reads it."""

    # Makes the value for a store that lacks one. Without it, reading there is an error.
    default: Callable[[], Any] | None = None

    def __init__(self, key: Hashable, shape: PartialShape, dtype: Any) -> None:
        super().__init__(None, (), shape, np.dtype(dtype), str(key))
        self.key = key


class GraphError(Exception):
    """A run failed at `node`. Each dialect turns this into the error that its users know."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.node = node


class Unfed(GraphError):
    """A placeholder that the run needs was given no value."""


class Uninitialized(GraphError):
    """A variable that the run reads is not in the store."""


class NodeFailed(GraphError):
    """A node refused its inputs. The reason is the `__cause__`."""


def placeholder(shape: PartialShape, dtype: Any, name: str = "") -> Node:
    return Node(None, (), shape, np.dtype(dtype), name)


def constant(value: Any, name: str = "") -> Node:
    array = with_weakness(as_array(value), False)
    node = Node(lambda run: array, (), array.shape, array.dtype, name)
    node.value = array
    return node


def pick(source: Node, position: int, shape: PartialShape, dtype: DType | None) -> Node:
    """One of the values of a node that has several."""
    return Node(lambda run, values: values[position], [source], shape, dtype, source.name)


def fits(shape: PartialShape, other: PartialShape) -> bool:
    """Whether one array could have both shapes."""
    if shape is None or other is None:
        return True
    return len(shape) == len(other) and all(
        a is None or b is None or a == b for a, b in zip(shape, other)
    )


def common_shape(shape: PartialShape, other: PartialShape) -> PartialShape:
    """What is known of a value that may have either shape."""
    if shape is None or other is None or len(shape) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(shape, other))


def ancestors(
    roots: Iterable[Node],
    given: Container[Node] = (),
    parents: Callable[[Node], Iterable[Node]] = lambda node: node.inputs + node.after,
) -> list[Node]:
    """The roots and all that they need, as far back as the `given` nodes, in the order made."""
    found = set(roots)
    frontier = list(found)
    while frontier:
        node = frontier.pop()
        if node not in given:
            new = set(parents(node)) - found
            found |= new
            frontier += new
    return sorted(found, key=lambda node: node.number)
