"""From a program's operators, which work on names, to the nodes of the shared graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat import graph
from fgrad.compat.arguments import listed
from fgrad.compat.fluid._kernels import bound, refusal
from fgrad.compat.fluid._static import Parameter
from fgrad.compat.fluid.core import EnforceNotMet
from fgrad.compat.fluid.framework import Block, Operator, Role
from fgrad.compat.graph.inference import strong
from fgrad.compat.graph.nodes import pick
from fgrad.core.errors import located


class ProgramPlan(graph.Plan):
    """A run gives the fetches, and makes every write to a persistable variable."""

    def __init__(self, block: Block, fed: Sequence[str], fetched: Sequence[str]) -> None:
        self.block = block
        self.latest = {name: graph.placeholder(*block.var(name).array_type, name) for name in fed}
        self.operators: dict[graph.Node, Operator] = {}
        self.writes: list[graph.Node] = []
        self.stopped = {
            name for op in block.ops if op.role is Role.BACKWARD for name in op.attributes[-1]
        }
        feeds = list(self.latest.values())
        for operator in block.ops:
            self.lower(operator)
        super().__init__([*map(self.node, fetched), graph.group(self.writes)], feeds)

    def node(self, name: str) -> graph.Node:
        """What a name stands for at this point of the program."""
        if name not in self.latest:
            variable = self.block.var(name)
            if variable.persistable:
                self.latest[name] = graph.Stored(name, *variable.array_type)
            else:
                self.latest[name] = graph.placeholder(*variable.array_type, name)
        return self.latest[name]

    def lower(self, operator: Operator) -> None:
        results = self.applied(operator) if operator.function else self.gradients(operator)
        for name, result in zip(operator.outputs, results, strict=True):
            variable = self.block.var(name)
            if variable.persistable:
                self.writes.append(graph.assign(graph.Stored(name, *variable.array_type), result))
            if isinstance(variable, Parameter):  # Its gradient is that of the stored variable.
                self.latest[name] = graph.Stored(name, *variable.array_type)
            else:
                self.latest[name] = result
                result.stops_gradient = name in self.stopped

    def applied(self, operator: Operator) -> list[graph.Node]:
        assert operator.function is not None
        call, inputs = bound(operator.function, operator.inputs, operator.attributes, self.node)
        source = graph.Node(lambda _, *values: list(map(strong, listed(call(*values)))), inputs)
        source.source, self.operators[source] = operator.source, operator
        types = [self.block.var(name).array_type for name in operator.outputs]
        return [pick(source, position, *each) for position, each in enumerate(types)]

    def gradients(self, operator: Operator) -> list[graph.Node]:
        ys, xs, seeds = (
            [None if name is None else self.node(name) for name in names]
            for names in operator.attributes[:3]
        )
        found = graph.gradients(ys, xs, seeds)  # type: ignore[arg-type]
        return [
            gradient or graph.operation(fnp.zeros_like, [x], shape=x.shape)  # type: ignore[list-item, union-attr]
            for x, gradient in zip(xs, found)
        ]

    def check(self, feeds: Sequence[Any]) -> None:
        for node, value in zip(self.feeds, feeds):
            variable = self.block.var(node.name)
            if not variable.need_check_feed:
                continue
            if not graph.fits(node.shape, value.shape):
                raise located(
                    ValueError,
                    f"The fed Variable {node.name!r} should have shape = "
                    f"{variable.shape}, but received fed shape {list(value.shape)}.",
                )
            if node.dtype != value.dtype:
                raise located(
                    ValueError,
                    f"The data type of fed Variable {node.name!r} must be '{node.dtype}', "
                    f"but received '{np.dtype(value.dtype)}'.",
                )

    def explained(self, error: graph.GraphError) -> BaseException:
        """The error that Fluid raises for this one."""
        name = error.node.name
        if isinstance(error, graph.Unfed):
            problem = f"the input Variable {name} is not initialized."
            return located(EnforceNotMet, problem, "Give it a value in `feed`.")
        if isinstance(error, graph.Uninitialized):
            advice = "Run the startup program, after optimizer.minimize and in the same scope."
            return located(EnforceNotMet, f"Variable {name} has not been initialized.", advice)
        assert error.__cause__ is not None
        operator = self.operators.get(error.node)
        kind, names = (operator.type, operator.input_arg_names) if operator else (name, [])
        return refusal(kind, names, error.__cause__, error.node.source)
