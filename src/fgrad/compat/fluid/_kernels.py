"""How one function of arrays, a kernel, serves both modes.

In dygraph mode it runs at once as an operation of the facade. Otherwise it becomes an operator of
the default program. Its operands come first, and its attributes, which are plain values, after.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from fgrad.compat import graph
from fgrad.compat.arguments import listed
from fgrad.compat.fluid import unique_name
from fgrad.compat.fluid._eager import VarBase
from fgrad.compat.fluid._static import StaticVariable
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.core import EnforceNotMet, numpy_dtype
from fgrad.compat.fluid.framework import DEFAULTS, Block, Operator
from fgrad.core.array import Array
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.facade.operations import run
from fgrad.learning.arguments import without_gaps

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# The functions that a saved program may name.
KERNELS: dict[str, Callable[..., Any]] = {}
REFUSALS = (ValueError, TypeError, IndexError)
_SIMPLE = frozenset({int, float, bool, str, type(None)})


def operator_type(function: Callable[..., Any]) -> str:
    return function.__name__.lstrip("_")


def kernel(function: Kernel) -> Kernel:
    assert operator_type(function) not in KERNELS
    KERNELS[operator_type(function)] = function
    return function


def plain(value: Any) -> Any:
    """An attribute as numbers, strings and tuples, which can be compared and saved."""
    if type(value) in _SIMPLE:
        return value
    if isinstance(value, VarBase):
        return value.item() if value.shape == [1] else plain(value.numpy())
    if isinstance(value, Variable):
        problem = f"{value.name} is a Variable, where fgrad's Fluid dialect needs a constant."
        raise located(NotImplementedError, problem, "In a shape, write -1 or 0 for the batch.")
    if isinstance(value, (np.generic, np.ndarray)):
        return plain(value.tolist())
    if isinstance(value, (list, tuple, range)):
        return tuple([plain(each) for each in value])
    return numpy_dtype(value).name


def refusal(type: str, names: Sequence[str], error: BaseException, source: Any = None) -> Exception:
    """Fluid's error for an operator that cannot take its inputs."""
    problem, *rest = str(error).splitlines() or [""]
    problem = f"operator {type}({', '.join(names)}) failed: {problem}"
    advice = [line for line in rest if not line.startswith("  ")]  # Not the user's line again.
    return located(EnforceNotMet, problem, *advice, source=source)


def compute(
    function: Callable[..., Any], operands: Sequence[Any], *attributes: Any,
    name: str | None = None, into: Sequence[Any] = (), shape: Sequence[int] | None = None,
) -> Any:  # fmt: skip
    """`function(*operands, *attributes)` on variables. An operand may be None or a constant.

    Args:
        name: What the names of the results start with, in a program.
        into: For each result, a variable that takes it, or None for a new one.
        shape: The result's shape in a program, if unknown lengths keep it from being worked out.
    """
    if not DEFAULTS.is_dygraph:
        return _append(function, operands, attributes, name, into, shape)
    try:
        result = run(*without_gaps(function, operands, attributes))
    except REFUSALS as error:
        names = [x.name for x in operands if isinstance(x, Variable)]
        if any(isinstance(x, StaticVariable) for x in operands):
            problem = f"one of {', '.join(names)} belongs to a program, and has no value here."
            raise located(TypeError, problem) from None
        raise refusal(operator_type(function), names, error) from None
    if type(result) is VarBase and not into:
        return result
    results = [x if type(x) is VarBase else VarBase.wrap(x) for x in listed(result)]
    for position, target in enumerate(into):
        if target is not None:
            target.take_over(results[position])
            results[position] = target
    return type(result)(results) if isinstance(result, (list, tuple)) else results[0]


def _as_input(block: Block, operand: Any) -> Any:
    if isinstance(operand, VarBase):
        raise located(TypeError, f"{operand.name} can be used only in dygraph mode.")
    if not isinstance(operand, StaticVariable):
        is_kept = operand is None or isinstance(operand, (graph.Node, int, float))
        return operand if is_kept else as_array(operand)
    if not block.has_var(operand.name):
        if not operand.persistable:
            problem = f"Variable {operand.name} belongs to another program than the default one."
            raise located(ValueError, problem, "Build on it within that program's program_guard.")
        block.adopt(operand)
    return operand.name


def bound(
    function: Callable[..., Any], inputs: Sequence[Any], attributes: Sequence[Any],
    node_of: Callable[[str], graph.Node],
) -> tuple[Callable[..., Any], list[graph.Node]]:  # fmt: skip
    """An operator as a function of the values of some nodes, and those nodes."""

    def as_node(x: Any) -> Any:
        return node_of(x) if isinstance(x, str) else graph.constant(x) if type(x) is Array else x

    operands = list(map(as_node, inputs))

    def call(*values: Array) -> Any:
        given = iter(values)
        arrays = [next(given) if isinstance(x, graph.Node) else x for x in operands]
        return function(*[x if x is None else as_array(x) for x in arrays], *attributes)

    return call, [x for x in operands if isinstance(x, graph.Node)]


def _forecast(call: Callable[..., Any], nodes: list[graph.Node]) -> tuple[list[graph.Node], Any]:
    """Nodes with the shapes and dtypes of the results, and the results' container if any."""
    seen: list[Any] = [None]

    def first(*values: Array) -> Any:
        seen[0] = call(*values)
        return listed(seen[0])[0]

    nodes = [graph.placeholder(node.shape, node.dtype) for node in nodes]
    alone = graph.operation(first, nodes, dtype=nodes[0].dtype if nodes else "float32")
    if not isinstance(seen[0], (list, tuple)):
        return [alone], None
    return graph.operations(call, nodes, len(seen[0])), type(seen[0])


def _append(
    function: Callable[..., Any], operands: Sequence[Any], attributes: tuple[Any, ...],
    name: str | None, into: Sequence[Any], shape: Sequence[int] | None,
) -> Any:  # fmt: skip
    block, kind = DEFAULTS.main.global_block(), operator_type(function)
    inputs = tuple([_as_input(block, x) for x in operands])
    call, nodes = bound(
        function, inputs, attributes, lambda x: graph.placeholder(*block.var(x).array_type)
    )
    try:
        results, container = _forecast(call, nodes)
    except REFUSALS as error:
        if shape is None:
            raise refusal(kind, [x for x in inputs if isinstance(x, str)], error) from None
        results, container = [graph.placeholder(tuple(shape), nodes[0].dtype)], None
    prefix = name or unique_name.generate(kind)
    outputs = []
    for result, target in zip(results, [*into, *[None] * len(results)]):
        if target is None:
            found = shape if result.shape is None else result.shape
            target = block.create_var(_fresh_name(block, prefix), found, result.dtype, 0)
        elif target.array_type[0] is None:
            target.declare(result.shape, result.dtype)
        elif not graph.fits(target.array_type[0], result.shape) or (
            target.array_type[1] != result.dtype
        ):
            problem = f"{kind} gives {result.dtype} of shape {result.shape}, but {target.name}"
            raise located(EnforceNotMet, f"{problem} is {target.dtype} of shape {target.shape}.")
        outputs.append(target)
    names = tuple([_as_input(block, each) for each in outputs])
    block.add(Operator(kind, function, inputs, attributes, names, DEFAULTS.main.role))
    return container(outputs) if container else outputs[0]


def _fresh_name(block: Block, prefix: str) -> str:
    """A loaded program, or one built under another `unique_name.guard`, may have taken some."""
    while block.has_var(name := unique_name.generate(f"{prefix}.tmp")):
        pass
    return name


def check_variables(function: str, **operands: Any) -> None:
    for name, x in operands.items():
        if not isinstance(x, Variable):
            problem = f"`{name}` of {function} must be a Variable, not {type(x).__name__}."
            raise located(TypeError, problem, "Use dygraph.to_variable, or fluid.data and a feed.")


def check_floating(function: str, input: Any) -> None:
    check_variables(function, input=input)
    if "FP" not in input.dtype.name:
        problem = f"{function} needs floating-point input, but {input.name} is {input.dtype}."
        raise located(TypeError, problem)


def when_testing(function: Callable[..., Any], operands: Sequence[Any], *attributes: Any) -> None:
    """Say what a clone for testing runs in place of the last operator, for its first output."""
    if not DEFAULTS.is_dygraph:
        operators = DEFAULTS.main.global_block().ops
        last, inputs = operators[-1], tuple([getattr(x, "name", None) for x in operands])
        other = dataclasses.replace(
            last, function=function, inputs=inputs, attributes=attributes, outputs=last.outputs[:1]
        )
        operators[-1] = dataclasses.replace(last, for_test=other)


def layer(operand_count: int) -> Callable[[Callable[..., Any]], Any]:
    """Make a kernel with Fluid's signature into a function of variables, which also takes `name`.

    The kernel stays at hand as its attribute `kernel`.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        signature = inspect.signature(kernel(function))
        if "name" not in signature.parameters:
            last = inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
            signature = signature.replace(parameters=[*signature.parameters.values(), last])
        names, count = list(signature.parameters), function.__code__.co_argcount
        defaults = [each.default for each in signature.parameters.values()]

        @functools.lru_cache(64)
        def check_call(positional: int, *keywords: str) -> None:
            try:
                signature.bind(*range(positional), **dict.fromkeys(keywords))
            except TypeError as error:
                problem = f"in fgrad's Fluid dialect, {function.__name__}() {error}."
                raise located(TypeError, problem) from None

        @functools.wraps(function)
        def call(*given: Any, **named: Any) -> Any:
            check_call(len(given), *named)
            values = [*given, *map(named.get, names[len(given) :], defaults[len(given) :])]
            for name, x, default in zip(names, values[:operand_count], defaults):
                if not isinstance(x, Variable) and x is not default:
                    check_variables(function.__name__, **{name: x})
            attributes = map(plain, values[operand_count:count])
            prefix = values[names.index("name")]
            return compute(function, values[:operand_count], *attributes, name=prefix)

        vars(call).update(kernel=function, __signature__=signature)
        return call

    return decorate
