"""Grouping, branches and loops."""

from collections.abc import Callable, Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat import graph as lazy
from fgrad.compat.graph import control
from fgrad.compat.tf1._arrays import Name, stop_gradient
from fgrad.compat.tf1._graph import Graph, get_default_graph
from fgrad.compat.tf1._refusals import either
from fgrad.compat.tf1._tensor import (
    Operation,
    Tensor,
    convert_to_tensor,
    graph_of,
    named,
    of_kind,
    op,
    with_outputs,
)
from fgrad.compat.tf1._types import TensorShape
from fgrad.core import tree
from fgrad.core.errors import located

Function = Callable[..., Any]


def group(*inputs: Any, name: Name = None) -> Operation:
    leaves = tree.flatten(inputs)[0]
    graph = graph_of(leaves)
    node = lazy.group(graph.as_graph_element(x).node for x in leaves)
    return Operation(graph, node, "NoOp", name or "group_deps")


def no_op(name: Name = None) -> Operation:
    return group(name=name or "NoOp")


def _tensors(nested: Any) -> tuple[list[Tensor], tree.Structure]:
    leaves, structure = tree.flatten(nested)
    return list(map(convert_to_tensor, leaves)), structure


def _inside(structure: tree.Structure, nodes: Sequence[lazy.Node]) -> Any:
    return structure.unflatten([named(node, "Identity") for node in nodes])


def _matching(returned: Any, like: Sequence[Tensor], what: str) -> list[lazy.Node]:
    leaves = tree.flatten(returned)[0]
    if len(leaves) != len(like):
        raise located(ValueError, f"{what} must return {len(like)} tensors, not {len(leaves)}.")
    return [convert_to_tensor(x, before.dtype).node for x, before in zip(leaves, like)]


def cond(
    pred: Any, true_fn: Any = None, false_fn: Any = None, strict: bool = False, name: Name = None,
    fn1: Any = None, fn2: Any = None,
) -> Any:  # fmt: skip
    """What a branch's function makes is computed only if that branch is taken."""
    structures = []

    def branch(function: Any) -> control.Body:
        if not callable(function):
            raise located(TypeError, "the branches of cond must be functions.")

        def build() -> list[lazy.Node]:
            leaves, structure = tree.flatten(function())
            if not leaves:
                raise located(ValueError, "the branches of cond must have a return value.")
            structures.append(structure)
            return [
                lazy.group([x.node]) if isinstance(x, Operation) else convert_to_tensor(x).node
                for x in leaves
            ]

        return control.Body(build)

    if isinstance(pred, bool):
        raise located(TypeError, "pred must not be a Python bool")
    pred = of_kind(pred, "b", "cond")
    with pred.graph.as_default():
        bodies = branch(either(true_fn, fn1)), branch(either(false_fn, fn2))
    first, second = ([str(x.dtype) for x in body.results] for body in bodies)
    if first != second:
        problem = f"Outputs of true_fn and false_fn must have the same type: {first}, {second}"
        raise located(ValueError, problem)
    nodes = control.cond(pred.node, *bodies)
    result = structures[0].unflatten(with_outputs(pred.graph, nodes, "cond", name))
    is_single = not strict and type(result) in (list, tuple) and len(result) == 1
    return result[0] if is_single else result


def while_loop(
    cond: Function, body: Function, loop_vars: Any, shape_invariants: Any = None,
    parallel_iterations: int = 10, back_prop: bool = True, swap_memory: bool = False,
    name: Name = None, maximum_iterations: Any = None, return_same_structure: bool = False,
) -> Any:  # fmt: skip
    if maximum_iterations is not None:
        counted = while_loop(
            lambda count, values: (count < maximum_iterations) & cond(*values),
            lambda count, values: (count + 1, body(*values)),
            (0, loop_vars),
            None if shape_invariants is None else (TensorShape([]), shape_invariants),
            back_prop=back_prop,
            name=name,
        )[1]
        return counted[0] if len(counted) == 1 and not return_same_structure else counted
    graph = graph_of(tree.flatten(loop_vars)[0])
    with graph.as_default():
        initial, structure = _tensors(loop_vars)
        given = [x.shape for x in initial] if shape_invariants is None else shape_invariants
        shapes = [TensorShape(x).partial for x in tree.flatten(given)[0]]
        like = [
            lazy.placeholder(shape, x.node.dtype) for shape, x in zip(shapes, initial, strict=True)
        ]
        verdict = lambda *xs: [of_kind(cond(*_inside(structure, xs)), "b", "the condition").node]
        advance = lambda *xs: _matching(body(*_inside(structure, xs)), initial, "the body")
        test, step = (control.Body(build, like, repeats=True) for build in (verdict, advance))
    for x, shape, after in zip(initial, shapes, step.results):
        if not lazy.fits(shape, after.shape):
            raise located(
                ValueError,
                f"Input tensor '{x.name}' enters the loop with shape {TensorShape(shape)}, "
                f"but has shape {TensorShape(after.shape)} after one iteration.",
                "To let it change, give `shape_invariants`.",
            )
    nodes = control.while_loop(test, step, [x.node for x in initial])
    result = _results(graph, nodes, "while", name, back_prop)
    is_single = len(result) == 1 and not return_same_structure
    return result[0] if is_single else structure.unflatten(result)


def _results(graph: Graph, nodes: list[lazy.Node], type: str, name: Name, back_prop: bool) -> Any:
    made = with_outputs(graph, nodes, type, name)
    return made if back_prop else list(map(stop_gradient, made))


def scanned(
    step: Function, initial: Any, sequences: Any, type: str, name: Name = None,
    reverse: bool = False, back_prop: bool = True,
) -> tuple[Any, Any]:  # fmt: skip
    """`carry, output = step(carry, row)` for each row: the last carry, and the outputs stacked."""
    with graph_of(tree.flatten((initial, sequences))[0]).as_default():
        carry, carry_structure = _tensors(initial)
        rows, row_structure = _tensors(sequences)
        if not rows or any(x.shape.ndims == 0 for x in rows):
            raise located(ValueError, f"{type} needs tensors with at least one axis to step along.")
        structures = []

        def build(*nodes: lazy.Node) -> list[lazy.Node]:
            before = _inside(carry_structure, nodes[: len(carry)])
            after, output = step(before, _inside(row_structure, nodes[len(carry) :]))
            outputs, structure = _tensors(output)
            structures.append(structure)
            return [*_matching(after, carry, "each step"), *(x.node for x in outputs)]

        nodes = control.scan(build, [x.node for x in carry], [x.node for x in rows], reverse)
        made = _results(get_default_graph(), nodes, type, name, back_prop)
    return carry_structure.unflatten(made[: len(carry)]), structures[0].unflatten(
        made[len(carry) :]
    )


def map_fn(
    fn: Function, elems: Any, dtype: Any = None, parallel_iterations: Any = None,
    back_prop: bool = True, swap_memory: bool = False, infer_shape: bool = True, name: Name = None,
) -> Any:  # fmt: skip
    def step(_: Any, row: Any) -> Any:
        if dtype is None:
            return (), fn(row)
        leaves, structure = tree.flatten(fn(row))
        return (), structure.unflatten(map(convert_to_tensor, leaves, tree.flatten(dtype)[0]))

    return scanned(step, (), elems, "map", name, back_prop=back_prop)[1]


def _folded(
    fn: Function, elems: Any, start: Any, reverse: bool, back_prop: bool, name: Name
) -> Any:
    """The last value and all values. Without a `start`, the first row is the first value."""
    step = lambda carry, row: (fn(carry, row),) * 2
    if start is not None:
        return scanned(step, start, elems, "scan", name, reverse, back_prop)
    end, others = (-1, slice(-1)) if reverse else (0, slice(1, None))
    start = tree.map_leaves(lambda x: convert_to_tensor(x)[end], elems)
    rest = tree.map_leaves(lambda x: convert_to_tensor(x)[others], elems)
    last, later = scanned(step, start, rest, "scan", name, reverse, back_prop)
    join = lambda row, rows: fnp.concatenate([rows, row[None]] if reverse else [row[None], rows])
    return last, tree.map_leaves(lambda *parts: op("ConcatV2", join, *parts), start, later)


def scan(
    fn: Function, elems: Any, initializer: Any = None, parallel_iterations: int = 10,
    back_prop: bool = True, swap_memory: bool = False, infer_shape: bool = True,
    reverse: bool = False, name: Name = None,
) -> Any:  # fmt: skip
    return _folded(fn, elems, initializer, reverse, back_prop, name)[1]


def _fold(reverse: bool) -> Function:
    def fold(
        fn: Function, elems: Any, initializer: Any = None, parallel_iterations: int = 10,
        back_prop: bool = True, swap_memory: bool = False, name: Name = None,
    ) -> Any:  # fmt: skip
        return _folded(fn, elems, initializer, reverse, back_prop, name)[0]

    return fold


foldl, foldr = _fold(False), _fold(True)
