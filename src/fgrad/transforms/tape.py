"""The tape: a graph with one node for each operation that reverse mode has seen.

An operation's program is linearized and transposed once for each set of operand types. After
that, on known values, its forward and backward passes are plain functions of NumPy values. On
traced values the same programs run through the tracing path, which gives higher derivatives,
`vmap` and `jit`. On the tape a known value is a bare NumPy value, and any other is a `Tracer`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any, Self

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.errors import located, raise_hidden_advice
from fgrad.core.graph import KnownTapeTracer, Node, Tape, TapeTracer
from fgrad.core.ir import Program, derivation
from fgrad.core.tracing import STATE, call, must_record
from fgrad.core.types import ArrayType
from fgrad.core.watching import WATCH
from fgrad.primitives.elementwise import Masked
from fgrad.transforms.cotangents import (
    LARGE_SIZE,
    Scattered,
    add_shares,
    as_arrays,
    bare,
    dense,
    sparse_runner,
    wrapped,
)
from fgrad.transforms.flags import Flags, chosen, spread
from fgrad.transforms.forward import jvp_program
from fgrad.transforms.splitting import defer_slopes, split_program
from fgrad.transforms.transposition import Form, Forms, form_of, pack, transpose_program, unpack

KNOWN = frozenset({np.ndarray, np.float64, np.float32})


class Derivative:
    """A linear map, given the residuals that its forward pass kept.

    The cotangent of a node with several outputs is a dict from output number to cotangent.
    """

    # For known residuals and a plain cotangent, if not None: `(*residuals, cotangent) -> shares`.
    run_plain: Callable[..., Sequence[Any]] | None = None
    # Whether the residuals hold arrays, which a backward pass may free.
    saves: bool = False

    def pull(self, residuals: Any, cotangent: Any) -> Sequence[Any]:
        """A share of the cotangent, or None, for each parent."""
        raise NotImplementedError

    def push(self, residuals: Any, tangents: Sequence[Any]) -> Any:
        """The node's tangent from its parents', where None stands for zero."""
        raise NotImplementedError


class _Output(Derivative):
    """Picks one output of a node that has several. The residual is the output's number."""

    def pull(self, residuals: int, cotangent: Any) -> Sequence[Any]:
        return ({residuals: cotangent},)

    def push(self, residuals: int, tangents: Sequence[Any]) -> Any:
        return None if tangents[0] is None else tangents[0][residuals]


def output_nodes(node: Node, count: int) -> list[Node]:
    return [Node(_OUTPUT, number, (node,)) for number in range(count)]


_OUTPUT = _Output()


class LinearMap(Derivative):
    """The derivative that a linear program `(*residuals, *tangents) -> tangents` describes."""

    def __init__(self, linear: Program, residual_count: int) -> None:
        self.linear, self.residual_count = linear, residual_count
        self.flags = tuple(position >= residual_count for position in range(len(linear.inputs)))
        self.single = len(linear.outputs) == 1
        self.runners: dict[Forms, Callable[..., Sequence[Any]]] = {}
        self.run_plain, self.saves = None, residual_count > 0

    def pull(self, residuals: Any, cotangent: Any) -> Sequence[Any]:
        # Residuals are a tuple when all of them are known, and otherwise a list.
        if type(residuals) is tuple and self.single and not WATCH.watcher:
            if type(cotangent) is Scattered:
                cotangent = cotangent.dense()
            if type(cotangent) in KNOWN and self.run_plain:
                return self.run_plain(*residuals, cotangent)
            if type(cotangent) is Masked and type(cotangent.value) is np.ndarray:
                runner = self.runners.get((form_of(cotangent),))
                if runner and type(cotangent.mask) is np.ndarray:
                    return runner(*residuals, cotangent.value, cotangent.mask)
        types = self.linear.output_types
        arrived = [cotangent] if self.single else map(cotangent.get, range(len(types)))
        cotangents = list(map(dense, arrived))
        forms = tuple(map(form_of, cotangents))
        arguments = [*residuals, *pack(cotangents, types, forms)]
        transposed, out_forms = transpose_program(self.linear, self.flags, forms)
        if any(isinstance(x, Tracer) for x in arguments) or WATCH.watcher:
            shares = call(transposed, as_arrays(arguments, transposed.input_types))
            return unpack(map(bare, shares), out_forms)
        if forms not in self.runners:
            self.runners[forms] = sparse_runner(transposed, out_forms)
            self.run_plain = self.runners.get((Form.PLAIN,))
        return self.runners[forms](*arguments)

    def push(self, residuals: Any, tangents: Sequence[Any]) -> Any:
        types = self.linear.input_types
        forms = [Form.PLAIN] * len(tangents)
        arguments = [*residuals, *pack(tangents, types[self.residual_count :], forms)]
        results = call(self.linear, as_arrays(arguments, types))
        return results[0] if self.single else results


class Linearization(LinearMap):
    """A program's forward pass, `operands -> (*outputs, *residuals)`, and its derivative."""

    def __init__(self, program: Program, tracked: Flags) -> None:
        both, self.out_tracked = jvp_program(program, tracked)
        self.output_count = len(program.outputs)
        unknown = (False,) * len(tracked) + (True,) * sum(tracked)
        force = (False,) * self.output_count + (True,) * sum(self.out_tracked)
        split = split_program(both, unknown, force, defer_slopes)
        assert split.out_unknown == force, "an output depends on a tangent"
        self.simple = self.out_tracked == (True,)
        self.forward, linear = self.keep(split.known, split.unknown)
        super().__init__(linear, len(self.forward.outputs) - self.output_count)

    def keep(self, forward: Program, linear: Program) -> tuple[Program, Program]:
        """A subclass may add residuals of its own."""
        return forward, linear

    def record(
        self, values: Sequence[Any], parents: Sequence[Node]
    ) -> tuple[Any, list[Node | None]]:
        """Run the forward pass. Returns the outputs, and for each its node or None."""
        results: Sequence[Any]
        if any(isinstance(x, Tracer) for x in values) or must_record(self.forward):
            results = list(
                map(bare, call(self.forward, as_arrays(values, self.forward.input_types)))
            )
        else:
            results = self.forward.run(*values)
        return results[: self.output_count], self.output_nodes(results, parents)

    def output_nodes(self, results: Sequence[Any], parents: Sequence[Node]) -> list[Node | None]:
        """Given the results of the forward pass, the node of each output, or None."""
        node = Node(self, results[self.output_count :], parents)
        nodes = [node] if self.single else output_nodes(node, sum(self.out_tracked))
        return spread(nodes, self.out_tracked)


@derivation
def linearization(program: Program, tracked: Flags) -> Linearization:
    return Linearization(program, tracked)


class TapeTrace(Tape):
    name = "grad"

    def __enter__(self) -> Self:
        self.outer, STATE.tape = STATE.tape, self
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.alive, STATE.tape = False, self.outer
        if error is not None:
            raise_hidden_advice(error)

    def derivative(self, program: Program, tracked: Flags) -> Linearization:
        return linearization(program, tracked)

    def track(self, value: Any, type: ArrayType, node: Node | None) -> Array:
        if node is None:
            return wrapped(value, type)
        return (TapeTracer if isinstance(value, Tracer) else KnownTapeTracer)(
            self, value, type, node
        )

    def untrack(self, x: Any) -> Any:
        return wrapped(x.value, x.type) if isinstance(x, Array) and x.owner is self else x

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        values, parents, tracked, known = [], [], [], True
        for x in operands:
            mine = x.owner is self
            tracked.append(mine)
            if mine:
                parents.append(x.node)
            value = x.value if mine or type(x) is Array else x
            values.append(value)
            if isinstance(value, Tracer):
                known = False
        flags = tuple(tracked)
        derivative = program.derived.get(flags)
        if derivative is None:  # The flags alone are the quickest key, for the hottest lookup.
            derivative = program.derived[flags] = linearization(program, flags)
        if known and derivative.simple and not program.has_effect:
            results = derivative.forward.run(*values)
            node = Node(derivative, results[1:], parents)
            return [KnownTapeTracer(self, results[0], program.output_types[0], node)]
        outputs, nodes = derivative.record(values, parents)
        return list(map(self.track, outputs, program.output_types, nodes))


def check_saved(node: Node) -> None:
    if node.residuals is None and node.derivative.saves:
        raise located(
            RuntimeError,
            "Trying to backward through the graph a second time, but its saved values are freed.",
            "Pass retain_graph=True to the earlier pass, or detach() what is reused.",
        )


def backward(
    seeds: Iterable[tuple[Node, Any]],
    attend: Callable[[Node, Any], Sequence[Any]] | None = None,
    since: float = math.inf,
    release: bool = False,
) -> dict[Node, Any]:
    """Send cotangents back through the graph, and return those that reach its leaves.

    Args:
        attend: Gives the shares of each node that has notes, or is older than the order `since`.
        release: Free each node's residuals once they have been used.
    """
    if WATCH.watcher and not hasattr(attend, "is_watched"):
        return WATCH.watcher.backward(seeds, attend, release)  # type: ignore[no-any-return]
    pending: dict[Node, Any] = {}
    queue: list[tuple[int, Node]] = []
    parents: Sequence[Node]
    shares: Sequence[Any]
    parents, shares = tuple(zip(*seeds)) or ((), ())
    # A branch that was not selected may compute with NaN, which is no cause for a warning.
    with np.errstate(all="ignore"):
        while True:
            position = 0  # Quicker than zip, for so few.
            for parent in parents:
                share = shares[position]
                position += 1
                if share is None:
                    continue
                if parent not in pending:
                    pending[parent] = share
                    if parent.derivative is not None:
                        heappush(queue, (parent.order, parent))
                elif type(share) is type(pending[parent]) in KNOWN and share.size < LARGE_SIZE:
                    pending[parent] = pending[parent] + share
                else:
                    pending[parent] = add_shares(pending[parent], share)
            if not queue:
                return pending
            order, node = heappop(queue)
            cotangent, derivative, residuals = pending.pop(node), node.derivative, node.residuals
            run = derivative.run_plain
            if attend is not None and (node.notes is not None or order > since):
                shares = attend(node, cotangent)
            elif run is not None and type(cotangent) in KNOWN and type(residuals) is tuple:
                shares = run(*residuals, cotangent)
            else:
                check_saved(node)
                shares = derivative.pull(residuals, cotangent)
            if release and derivative.saves:
                node.residuals = None
            parents = node.parents


def push_forward(outputs: Sequence[Node], tangents: dict[Node, Any]) -> dict[Node, Any]:
    """Send the leaves' tangents forward through the graph, as far as `outputs`."""
    reached, frontier = set(outputs), list(outputs)
    while frontier:
        new = set(frontier.pop().parents) - reached
        reached |= new
        frontier += new
    tangents = dict(tangents)
    inner = chosen(reached, [node.derivative for node in reached])
    for node in sorted(inner, key=lambda node: -node.order):
        assert node.derivative is not None
        tangents[node] = node.derivative.push(node.residuals, list(map(tangents.get, node.parents)))
    return tangents
