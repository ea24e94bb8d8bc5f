"""Gradients in a program."""

from collections.abc import Sequence
from typing import Any

from fgrad.compat.arguments import listed
from fgrad.compat.fluid._static import StaticVariable
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.framework import Block, Operator, Role
from fgrad.core.errors import located


def names_of(variables: Any) -> list[str]:
    given = [] if variables is None else variables
    given = [given] if isinstance(given, (str, Variable)) else given
    return [each if isinstance(each, str) else each.name for each in given]


def _reached(block: Block, targets: Sequence[str], no_grad: set[str]) -> tuple[set[str], set[str]]:
    """The names that get a gradient from the targets, and the computed ones that stop it."""
    passed: set[str] = set()
    stopped: set[str] = set()

    def reach(names: Sequence[str]) -> None:
        for variable in map(block.var, names):
            if "FP" in variable.dtype.name:
                stops = variable.stop_gradient or variable.name in no_grad
                (stopped if stops else passed).add(variable.name)

    reach(targets)
    for operator in reversed(block.ops):
        if not passed.isdisjoint(operator.outputs) and operator.role is not Role.TRAINING:
            reach(operator.input_arg_names)
    return passed, stopped & {name for op in block.ops for name in op.outputs}


def _check_agreement(block: Block, passed: set[str], stopped: set[str]) -> None:
    """One forward pass serves all of a program's gradients, so they stop at the same places."""
    for operator in block.ops:
        if operator.role is Role.BACKWARD:
            *_, earlier_passed, earlier_stopped = operator.attributes
            if disputed := passed & earlier_stopped | stopped & earlier_passed:
                problem = f"{min(disputed)} stops one gradient of this program, but not another."
                advice = "Take each in its own clone of the program."
                raise located(NotImplementedError, problem, advice)


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None
) -> list[Any]:
    """The gradient of the sum of the targets in each input, or None where there is none."""
    targets = listed(targets)
    if not all(isinstance(each, StaticVariable) for each in (*targets, *listed(inputs))):
        raise located(TypeError, "gradients takes variables of a program.", "See dygraph.grad.")
    block, ys, xs = targets[0].block, names_of(targets), names_of(inputs)
    weights = [None] * len(ys) if target_gradients is None else listed(target_gradients)
    if len(weights) != len(ys):
        raise located(ValueError, "Should have the same number of target_gradients as targets.")
    passed, stopped = _reached(block, ys, set(names_of(no_grad_set)))
    _check_agreement(block, passed, stopped)
    made: dict[str, StaticVariable] = {}
    for x in [block.var(name) for name in dict.fromkeys(xs) if name in passed]:
        name = f"{x.name}@GRAD"
        while block.has_var(name):
            name += "_0"
        made[x.name] = block.create_var(name, *x.array_type)
    seeds = tuple([None if weight is None else weight.name for weight in weights])
    attributes = tuple(ys), tuple(made), seeds, passed, stopped
    outputs = tuple(names_of(made.values()))
    if outputs:
        block.add(Operator("gradients", None, (*ys, *seeds), attributes, outputs, Role.BACKWARD))
    return list(map(made.get, xs))


def append_backward(
    loss: Any, parameter_list: Any = None, no_grad_set: Any = None
) -> list[tuple[Any, Any]]:
    """Pairs of each parameter that the loss depends on and its gradient."""
    if not isinstance(loss, StaticVariable):
        raise located(TypeError, f"the loss must be a Variable, not {type(loss).__name__}.")
    if any(length != 1 for length in loss.shape):
        problem = f"The loss.shape should be (1,), but that of {loss.name} is {loss.shape}."
        raise located(AssertionError, problem, "Maybe you should call fluid.layers.mean on it.")
    trainable = [each for each in loss.block.all_parameters() if each.trainable]
    parameters = list(map(loss.block.var, names_of(parameter_list or trainable)))
    found = gradients(loss, parameters, no_grad_set=no_grad_set)
    return [pair for pair in zip(parameters, found) if pair[1] is not None]
