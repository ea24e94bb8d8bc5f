"""Nodes that change the store: assignments and random streams."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fgrad.compat.graph.nodes import Node, Stored
from fgrad.core.array import Array
from fgrad.random import fold_in

_WORD = np.dtype("uint64")


def assign(variable: Stored, value: Node, name: str = "") -> Node:
    """A node that stores `value`, of any shape, and gives it. Later nodes read the new value."""

    def compute(run: Any, new: Array) -> Array:
        run.write(variable, new)
        return new

    node = Node(compute, [value], value.shape, value.dtype, name)
    node.writes, node.stops_gradient = (variable,), True
    return node


def group(nodes: Iterable[Node], name: str = "") -> Node:
    """A node without a value, which makes a run compute all of these."""
    node = Node(lambda run: None, name=name)
    node.after = tuple(nodes)
    return node


def random_key(seeds: Sequence[int] | None = None) -> Node:
    """A key for `fgrad.random` that is new each time that it is computed.

    Each store goes through the same keys for the same seeds, and through its own without any.
    """
    entropy = None if seeds is None else [int(seed) % 2**128 for seed in seeds]
    stream = Stored(object(), (), _WORD)
    stream.default = lambda: np.random.SeedSequence(entropy).generate_state(1, _WORD)[0]

    def compute(run: Any, position: Array) -> Any:
        run.write(stream, position + np.uint64(1))
        return fold_in(position, 0)

    node = Node(compute, [stream], (), _WORD, "random_key")
    node.writes = (stream,)
    return node
