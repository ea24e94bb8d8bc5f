"""Branches and loops. Their bodies are parts of the graph, which are traced inside fgrad's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.graph import nodes
from fgrad.compat.graph.evaluation import Run
from fgrad.compat.graph.nodes import Node, Stored, ancestors, common_shape, pick, placeholder
from fgrad.core.array import Array, Tracer
from fgrad.transforms import branches, loops

Builder = Callable[..., Sequence[Node]]
Values = list[Array]


class Body:
    """The nodes that `build` makes from stand-ins for `like`. Earlier nodes are captured.

    If it `repeats`, nodes that would be the same at each step are captured too.
    """

    def __init__(self, build: Builder, like: Sequence[Node] = (), repeats: bool = False) -> None:
        first = next(nodes.numbers)
        self.parameters = [placeholder(x.shape, x.dtype, "a value inside a loop") for x in like]
        self.results = list(build(*self.parameters))
        needs: Any = lambda node: node.inputs + node.after if node.number > first else ()
        reached = ancestors(self.results, parents=needs)
        made = [node for node in reached if node.number > first and node.compute]
        self.writes = list(dict.fromkeys(x for node in made for x in node.writes))
        varying = {*self.parameters, *self.writes}
        for node in made:
            if not repeats or node.writes or not varying.isdisjoint(needs(node)):
                varying.add(node)
        self.nodes = [node for node in made if node in varying]
        used = [*self.results, *(x for node in self.nodes for x in needs(node))]
        self.captured = [x for x in used if x not in varying]


class _Call:
    """One tracing of the bodies of a node. What they assign goes in and out beside their values."""

    def __init__(self, run: Run, node: Node, values: Sequence[Any]) -> None:
        self.run, self.writes = run, node.writes
        self.values = {x: value for x, value in zip(node.inputs, values) if x not in node.writes}
        self.state = [run.read(variable) for variable in node.writes]

    def __call__(self, body: Body, arguments: Values, state: Values) -> tuple[Values, Values]:
        run, outside = self.run, self.run.written
        run.written = outside | {x.key: value for x, value in zip(self.writes, state)}
        try:
            values = self.values | dict(zip(body.parameters, arguments))
            run.evaluate(body.nodes, values, inner=True)
            return [run.value(x, values) for x in body.results], list(map(run.read, self.writes))
        finally:
            run.written = outside


def _compound(
    function: Callable[..., tuple[Values, Values]],
    operands: Sequence[Node],
    bodies: Sequence[Body],
    name: str,
) -> Node:
    """A node for `function(call, *operands)`, which gives its values and the state after it."""

    def compute(run: Run, *values: Any) -> Values:
        results, state = function(_Call(run, node, values), *values[: len(operands)])
        for variable, value in zip(node.writes, state):
            run.write(variable, value)
        return results

    writes: list[Stored] = list(dict.fromkeys(x for body in bodies for x in body.writes))
    captured = dict.fromkeys(x for body in bodies for x in [*body.captured, *writes])
    node = Node(compute, [*operands, *captured], name=name)
    node.writes = tuple(writes)
    return node


def cond(predicate: Node, on_true: Body, on_false: Body, name: str = "") -> list[Node]:
    """The results of one of two bodies. The other is not computed, and assigns nothing."""

    def choose(call: _Call, truth: Array) -> Any:
        truth = fnp.reshape(truth, ())
        taken = [lambda body=body: call(body, [], call.state) for body in (on_true, on_false)]
        if isinstance(truth, Tracer):
            try:
                return branches.cond(truth, *taken)
            except TypeError:  # The shapes of the results differ, so each gets its own program.
                pass
        return call(on_true if call.run.known(truth) else on_false, [], call.state)

    node = _compound(choose, [predicate], [on_true, on_false], name)
    pairs = enumerate(zip(on_true.results, on_false.results, strict=True))
    return [pick(node, n, common_shape(a.shape, b.shape), a.dtype) for n, (a, b) in pairs]


def while_loop(test: Body, step: Body, initial: Sequence[Node], name: str = "") -> list[Node]:
    """The values after `step` has been applied to them for as long as `test` holds."""

    def repeat(call: _Call, *values: Array) -> Any:
        run, start = call.run, (list(values), call.state)
        holds: Any = lambda carry: fnp.reshape(call(test, *carry)[0][0], ())
        try:
            return loops.while_loop(holds, lambda carry: call(step, *carry), start)
        except TypeError:  # The shapes change from step to step, so each is traced.
            while run.known(holds(start)):
                start = call(step, *start)
            return start

    if test.writes:
        raise ValueError("a loop's condition cannot assign to a variable or draw random numbers.")
    node = _compound(repeat, initial, [test, step], name)
    return [pick(node, n, x.shape, x.dtype) for n, x in enumerate(step.parameters)]


def scan(
    step: Builder,
    initial: Sequence[Node],
    sequences: Sequence[Node],
    reverse: bool = False,
    name: str = "",
) -> list[Node]:
    """`step(*carry, *rows)` gives the next carry and any outputs. These are the last carry, and
    the outputs stacked."""
    rows = [placeholder(x.shape and x.shape[1:], x.dtype) for x in sequences]
    body, carries = Body(step, [*initial, *rows], repeats=True), len(initial)

    def repeat(call: _Call, *values: Array) -> Any:
        def advance(carry: tuple[Values, Values], row: Values) -> Any:
            results, state = call(body, [*carry[0], *row], carry[1])
            return (results[:carries], state), results[carries:]

        start = list(values[:carries]), call.state
        (last, state), stacked = loops.scan(advance, start, values[carries:], reverse=reverse)
        return [*last, *stacked], state

    node = _compound(repeat, [*initial, *sequences], [body], name)
    length = next((x.shape[0] for x in sequences if x.shape and x.shape[0] is not None), None)
    shapes = [x.shape for x in body.results[:carries]]
    shapes += [None if x.shape is None else (length, *x.shape) for x in body.results[carries:]]
    return [pick(node, n, shapes[n], x.dtype) for n, x in enumerate(body.results)]
