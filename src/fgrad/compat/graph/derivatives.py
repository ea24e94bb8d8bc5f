"""Gradient nodes, and the tapes that record a run's forward pass for them.

The forward pass is recorded as it is computed, so it is computed once however many gradients read
it. Gradients share one tape, unless one is taken of another: that needs a tape further out.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from contextlib import ExitStack
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.graph.nodes import Node, Stored, ancestors, pick
from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.graph import Node as TapeNode
from fgrad.core.staging import StagingTrace
from fgrad.transforms.cotangents import bare, finished
from fgrad.transforms.tape import TapeTrace, backward


def _identity(node: Node) -> Hashable:
    return node.key if isinstance(node, Stored) else node


def _is_inexact(node: Node) -> bool:
    return node.dtype is None or node.dtype.kind in "fc"


def _differentiable_inputs(node: Node) -> Sequence[Node]:
    return () if node.stops_gradient else list(filter(_is_inexact, node.inputs))


def influences(ys: Sequence[Node]) -> list[Node]:
    """The nodes that derivatives of `ys` flow back to."""
    return ancestors(filter(_is_inexact, ys), parents=_differentiable_inputs)


class Gradients(Node):
    """Its inputs are the `ys`, the seeds that were given for them, and the `xs`."""

    def __init__(self, ys: Sequence[Node], xs: Sequence[Node], seeds: Sequence[Node | None]):
        given = [seed for seed in seeds if seed is not None]
        super().__init__(self._pull, [*ys, *given, *xs], name="gradients")
        self.ys, self.xs, self.seeds = ys, xs, seeds

    def _pull(self, run: Any, *values: Array) -> list[Array]:
        found = dict(zip(self.inputs, values))
        seeds = [None if seed is None else found[seed] for seed in self.seeds]
        gradients: list[Array] = run.tapes.pull(self, found, seeds)
        return gradients


def gradients(
    ys: Sequence[Node], xs: Sequence[Node], seeds: Sequence[Node | None] | None = None
) -> list[Node | None]:
    """The gradient of the sum of all `ys`, weighted by `seeds`, for each of the `xs`.

    It is None for an x that no y depends on through floating-point values.
    """
    identities = set(map(_identity, influences(ys)))
    connected = list(dict.fromkeys(x for x in xs if _identity(x) in identities))
    source = Gradients(ys, connected, seeds or [None] * len(ys))
    made = {x: pick(source, n, x.shape, x.dtype) for n, x in enumerate(connected)}
    return list(map(made.get, xs))


class Tapes:
    """The tapes of one run. Tape `n` serves the gradients that are taken of `n` others."""

    def __init__(
        self, nodes: Sequence[Node], given: Container[Node], trace: StagingTrace, stack: ExitStack
    ) -> None:
        self.trace = trace
        self.depths: dict[Node, int] = {}
        self.wanted: dict[Hashable, set[int]] = {}
        self.leaves: dict[tuple[Hashable, int], TapeNode] = {}
        asked = [node for node in nodes if isinstance(node, Gradients)]
        # Other nodes stay off the tapes, so they need not have derivatives.
        roots = [x for node in asked for x in (*node.ys, *filter(None, node.seeds))]
        self.recorded = set(ancestors(roots, given, _differentiable_inputs))
        for node in sorted(nodes, key=lambda node: node.number):
            below = [self.depths.get(x, 0) for x in _differentiable_inputs(node)]
            self.depths[node] = max(below, default=0) + isinstance(node, Gradients)
        for node in asked:
            for x in node.xs:
                self.wanted.setdefault(_identity(x), set()).add(self.depths[node] - 1)
        count = max((self.depths[node] for node in asked), default=0)
        self.tapes = [stack.enter_context(TapeTrace()) for _ in range(count)][::-1]

    def without(self, x: Any, count: int | None = None) -> Any:
        """A value as it is outside the innermost `count` tapes, or outside all."""
        if isinstance(x, list):
            return [self.without(each, count) for each in x]
        for tape in self.tapes[:count]:
            x = tape.untrack(x)
        return x

    def watch(self, node: Node, x: Any) -> Any:
        """Add to a value a zero that the tapes follow, if its gradient is wanted.

        Unlike making it a leaf, this lets derivatives go on to what the value came from.
        """
        for depth in sorted(self.wanted.get(_identity(node), ())):
            leaf = self.leaves.setdefault((_identity(node), depth), TapeNode(None, (), ()))
            zero = self.trace.lift(filled(x.type, -0.0))  # Adding this one changes no bit.
            x = x + self.tapes[depth].track(zero, x.type, leaf)
        return x

    def pull(
        self, node: Gradients, values: dict[Node, Array], seeds: Sequence[Array | None]
    ) -> list[Array]:
        if node not in self.depths:
            raise ValueError("gradients cannot be taken inside a branch or the body of a loop.")
        depth, starts = self.depths[node] - 1, []
        for y, seed in zip(node.ys, seeds):
            output = self.without(values[y], depth)
            if output.owner is self.tapes[depth]:
                weight = filled(output.type, 1) if seed is None else self.without(seed, depth + 1)
                weight = fnp.broadcast_to(weight, output.shape)
                starts.append((output.node, bare(self.trace.lift(weight))))
        reached = backward(starts)
        leaves = [self.leaves.get((_identity(x), depth)) for x in node.xs]
        return [
            finished(reached[leaf]) if leaf in reached else filled(values[x].type, 0)
            for x, leaf in zip(node.xs, leaves)
        ]
