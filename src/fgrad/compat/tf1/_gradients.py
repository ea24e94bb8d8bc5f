"""`gradients`, and clipping."""

from collections.abc import Callable
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat import graph as lazy
from fgrad.compat.arguments import listed
from fgrad.compat.graph.derivatives import influences
from fgrad.compat.graph.training import within_norm
from fgrad.compat.tf1._arrays import Name, axes_of, concat, reshape, shape
from fgrad.compat.tf1._creation import zeros_like
from fgrad.compat.tf1._math import larger, smaller
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._tensor import (
    IndexedSlices,
    Tensor,
    alike,
    convert_to_tensor,
    graph_of,
    op,
    with_outputs,
)
from fgrad.core.errors import located
from fgrad.learning import clipping
from fgrad.learning.arguments import one_of
from fgrad.learning.normalization import vector_norm


def _lookups(ys: list[Tensor], xs: list[Tensor]) -> dict[Tensor, list[tuple[Any, Any]]]:
    """For each variable that `ys` depend on only through rows of it: those, and their indices."""
    users: dict[lazy.Node, list[lazy.Node]] = {x.node: [] for x in xs}
    for node in influences([y.node for y in ys]):
        for used in [] if node.stops_gradient else users.keys() & node.inputs:
            users[used].append(node)
    known = ys[0].graph.lookups
    return {
        x: [known[node] for node in users[x.node]]
        for x in xs
        if users[x.node] and x not in ys and all(node in known for node in users[x.node])
    }


def _slices(table: Tensor, parts: list[tuple[Any, Any]]) -> IndexedSlices:
    flat = lambda values, table: values.reshape(-1, *table.shape[1:])
    known = table.node.shape and (None, *table.node.shape[1:])
    values = [op("Reshape", flat, values, table, shape=known) for values, _ in parts]
    indices = [reshape(indices, [-1]) for _, indices in parts]
    if len({x.dtype for x in indices}) > 1:
        indices = [op("Cast", lambda x: x.astype("int64"), x) for x in indices]
    return IndexedSlices(concat(values, 0), concat(indices, 0), shape(table))


def gradients(
    ys: Any, xs: Any, grad_ys: Any = None, name: str = "gradients",
    colocate_gradients_with_ops: bool = False, gate_gradients: Any = False,
    aggregation_method: Any = None, stop_gradients: Any = None, unconnected_gradients: str = "none",
) -> list[Any]:  # fmt: skip
    """A tensor, an `IndexedSlices` or None for each x: the gradient of the sum of `ys`."""
    unsupported("gradients (use tf.stop_gradient)", stop_gradients=stop_gradients)
    one_of("unconnected_gradients", unconnected_gradients, "none", "zero")
    ys, xs = listed(ys), listed(xs)
    graph = graph_of([*ys, *xs])
    with graph.as_default(), graph.name_scope(name):
        ys, xs = ([convert_to_tensor(x) for x in each] for each in (ys, xs))
        given = [None] * len(ys) if grad_ys is None else listed(grad_ys)
        if len(given) != len(ys):
            raise located(ValueError, f"Passed {len(given)} grad_ys for {len(ys)} ys")
        seeds = [None if seed is None else alike(y, seed)[1].node for y, seed in zip(ys, given)]
        lookups = _lookups(ys, xs)
        wanted = [x for x in xs if x not in lookups]
        wanted = list(dict.fromkeys(wanted + [x for each in lookups.values() for x, _ in each]))
        nodes = lazy.gradients([y.node for y in ys], [x.node for x in wanted], seeds)
        reached = {x: node for x, node in zip(wanted, nodes) if node is not None}
        made = with_outputs(graph, list(reached.values()), "Gradients", None) if reached else []
        found = dict(zip(reached, made))
        for x, parts in lookups.items():
            found[x] = _slices(x, [(found[rows], indices) for rows, indices in parts])
        if unconnected_gradients == "zero":
            found |= {x: zeros_like(x) for x in xs if x not in found}
    return list(map(found.get, xs))


def _values(x: Any) -> Any:
    return x.values if isinstance(x, IndexedSlices) else x


def _changed(
    x: Any, type: str, function: Callable[..., Any], *others: Any, name: Name = None
) -> Any:
    made = op(type, function, *alike(_values(x), *others), name=name)
    return IndexedSlices(made, x.indices, x.dense_shape) if isinstance(x, IndexedSlices) else made


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: Name = None) -> Any:
    clip = lambda x, low, high: larger(smaller(x, high), low)
    return _changed(t, "clip_by_value", clip, clip_value_min, clip_value_max, name=name)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: Name = None) -> Any:
    over = None if axes is None else axes_of(axes)
    clip = lambda x, limit: within_norm(x, vector_norm(x, 2, over), limit)
    return _changed(t, "clip_by_norm", clip, clip_norm, name=name)


def global_norm(t_list: Any, name: Name = None) -> Any:
    values = alike(*[_values(x) for x in t_list if x is not None])
    total = lambda *xs: clipping.global_norm(xs).astype(xs[0].dtype)
    return op("global_norm", total, *values, name=name, shape=())


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: Name = None
) -> tuple[list[Any], Any]:
    """If the norm is not finite, every element becomes NaN."""
    norm = global_norm(t_list) if use_norm is None else use_norm
    clip = lambda x, limit, norm: within_norm(x, fnp.where(norm < fnp.inf, norm, fnp.nan), limit)
    shrink: Any = lambda x: _changed(x, "clip_by_global_norm", clip, clip_norm, norm, name=name)
    return [None if x is None else shrink(x) for x in t_list], norm
