"""Tracing one run: the nodes are computed in turn on traced values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fgrad.compat.graph.derivatives import Gradients, Tapes
from fgrad.compat.graph.inference import REFUSALS
from fgrad.compat.graph.nodes import Node, NodeFailed, Stored, Unfed, Uninitialized
from fgrad.core.array import Array, Tracer
from fgrad.core.staging import StagingTrace
from fgrad.primitives.indexing import scatter
from fgrad.transforms.branches import stop_gradient


class ValueNeeded(Exception):
    """Tracing cannot go on until this array has been computed."""

    def __init__(self, array: Array) -> None:
        self.array = array


class Run:
    """What a node's `compute` can use. Nothing here changes the store."""

    def __init__(
        self, trace: StagingTrace, tapes: Tapes, store: Mapping[Hashable, Any],
        known: Iterable[Any], as_input: Callable[[Any], Array],
    ) -> None:  # fmt: skip
        self.trace, self.tapes, self.store, self.as_input = trace, tapes, store, as_input
        self.answers = iter(known)
        self.answered: dict[Any, Any] = {}
        self.inputs: dict[Hashable, Array] = {}  # What the program takes from the store.
        self.written: dict[Hashable, Array] = {}
        # For what was written once, and only in some rows: their indices and their values.
        self.patches: dict[Hashable, list[Array]] = {}
        self.presence: dict[Hashable, bool] = {}  # The answers that `has` gave about the store.
        self.defaulted: list[Stored] = []

    def has(self, variable: Stored) -> bool:
        key = variable.key
        return key in self.written or self.presence.setdefault(key, key in self.store)

    def read(self, variable: Stored) -> Array:
        key = variable.key
        if key in self.written:
            return self.written[key]
        if key not in self.inputs:
            if variable.default is not None:
                self.defaulted.append(variable)
            elif key not in self.store:
                raise Uninitialized(variable)
            is_new = variable.default is not None and key not in self.store
            self.inputs[key] = self.as_input(variable.default() if is_new else self.store[key])  # type: ignore[misc]
        return self.inputs[key]

    def write(self, variable: Stored, value: Array) -> None:
        self.written[variable.key] = self.tapes.without(value)
        self.patches.pop(variable.key, None)

    def write_rows(self, indices: Array, variable: Stored, rows: Array) -> None:
        """The whole new table is computed only if the run goes on to read it."""
        is_first = variable.key not in self.written
        self.write(variable, scatter(self.read(variable), rows, indices, mode="set"))
        if is_first:
            self.patches[variable.key] = self.tapes.without([indices, rows])

    def known(self, x: Array) -> Any:
        """The NumPy value of `x`. The program that is being traced is for that value alone."""
        x = self.tapes.without(x)
        if not isinstance(x, Tracer):
            return x.value
        if x.owner is not self.trace:
            raise ValueError("a shape or an axis cannot be computed in a branch or a loop's body.")
        if x.value not in self.answered:
            self.answered[x.value] = next(self.answers, None)
        if self.answered[x.value] is None:
            raise ValueNeeded(x)
        return self.answered[x.value]

    def value(self, node: Node, values: Mapping[Node, Any]) -> Any:
        if node in values:
            return values[node]
        assert isinstance(node, Stored)
        return self.passed_on(node, self.read(node))

    def passed_on(self, node: Node, value: Any) -> Any:
        if node.stops_gradient and isinstance(value, Tracer):
            value = stop_gradient(value)
        return self.tapes.watch(node, value)

    def evaluate(self, nodes: Sequence[Node], values: dict[Node, Any], inner: bool = False) -> None:
        """Add each node's value to `values`. `inner` nodes are those of a branch or a body."""
        for node in nodes:
            if node in values or isinstance(node, Stored):
                continue
            if node.compute is None:
                raise Unfed(node)
            if not inner:
                self.trace.locate = lambda source=node.source: source  # type: ignore[misc]
            arguments = [self.value(x, values) for x in node.inputs]
            if not (inner or node in self.tapes.recorded or isinstance(node, Gradients)):
                arguments = self.tapes.without(arguments)
            try:
                with np.errstate(all="ignore"):
                    values[node] = self.passed_on(node, node.compute(self, *arguments))
            except REFUSALS as error:
                raise NodeFailed(node) from error
