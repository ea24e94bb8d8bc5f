"""Programs as plain values. An operator is saved as its kernel's name, so loading runs no code."""

from collections.abc import Sequence
from typing import Any

from fgrad.compat import graph
from fgrad.compat.fluid._kernels import KERNELS, operator_type
from fgrad.compat.fluid._static import Parameter, StaticVariable
from fgrad.compat.fluid.framework import Operator, Program
from fgrad.core.errors import located

_RANDOM_KEY = ("random key",)


def pruned(program: Program, feeds: Sequence[str], targets: Sequence[str]) -> Program:
    """A clone for testing, with only what leads from the feeds to the targets."""
    block = program.clone(for_test=True).global_block()
    needed, kept = set(targets) - set(feeds), []
    for operator in reversed(block.ops):
        if not needed.isdisjoint(operator.outputs):
            kept.append(operator)
            needed.difference_update(operator.outputs)
            needed.update(set(operator.input_arg_names) - set(feeds))
    if unfed := sorted(name for name in needed if not block.var(name).persistable):
        problem = f"the targets depend on {', '.join(unfed)}, which feeded_var_names lacks."
        raise located(ValueError, problem)
    block.ops = kept[::-1]
    used = [*feeds, *sorted(needed), *[name for op in block.ops for name in op.outputs]]
    block.vars = {name: block.var(name) for name in used}
    for name in block.vars.keys() - needed:
        block.var(name).persistable = False  # It has no value to save.
    return block.program


def described(program: Program) -> dict[str, Any]:
    block = program.global_block()
    variables = [
        (x.name, x.array_type[0], x.array_type[1].name, x.persistable, x.need_check_feed,
         isinstance(x, Parameter))
        for x in block.vars.values()
    ]  # fmt: skip
    operators = []
    for op in block.ops:
        assert op.function is not None
        inputs = [_RANDOM_KEY if isinstance(x, graph.Node) else x for x in op.inputs]
        operators.append((operator_type(op.function), inputs, op.attributes, op.outputs))
    return {"variables": variables, "operators": operators}


def rebuilt(description: dict[str, Any]) -> Program:
    block = Program().global_block()
    for name, shape, dtype, persists, is_checked, is_parameter in description["variables"]:
        kind = Parameter if is_parameter else StaticVariable
        variable = block.create_var(name, shape, dtype, persistable=persists, kind=kind)
        variable.need_check_feed = is_checked
    for name, saved, attributes, outputs in description["operators"]:
        inputs = [graph.random_key() if type(x) is tuple else x for x in saved]
        block.add(Operator(name, KERNELS[name], tuple(inputs), attributes, outputs))
    return block.program
