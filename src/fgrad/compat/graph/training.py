"""Optimizer steps, from fgrad's update rules, and the clipping of gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.graph.nodes import Node, Stored
from fgrad.core.array import Array
from fgrad.learning import updates
from fgrad.learning.arguments import class_indices
from fgrad.learning.rule import Rule


def descend(
    rule: Callable[..., Rule],
    settings: Sequence[Node],
    gradient: Node,
    variable: Stored,
    slots: Sequence[Stored] = (),
    steps_taken: Node | None = None,
    rows: Node | None = None,
) -> Node:
    """A node without a value, which moves one variable and its slots by one step.

    `rule` makes the rule from the values of `settings`. `slots` are in the order of that rule's.
    `steps_taken` counts the earlier steps, for a rule that needs to know; the caller advances it.
    With `rows`, the gradient is for those rows alone, and the others and their slots stay put.
    """
    counts = [] if steps_taken is None else [steps_taken]
    indices = [] if rows is None else [rows]
    targets = (variable, *slots)

    def compute(run: Any, slope: Array, *values: Array) -> None:
        state, given = values[: len(targets)], values[len(targets) :]
        made = rule(*[fnp.reshape(x, ()) for x in given[: len(settings)]])
        count = fnp.reshape(given[-1], ()) if counts else np.int64(0)
        chosen = list(made.settings.values())
        if indices:
            named = class_indices(given[len(settings)], len(state[0]), "indices")
            named, _, *results = made.moved_rows(chosen, named, slope, count, *state)
        else:
            _, *results = made.apply(chosen, [slope, count, *state])
        write = partial(run.write_rows, named) if indices else run.write
        for target, old, new in zip(targets, state, results, strict=True):
            write(target, new.astype(old.dtype))

    node = Node(compute, [gradient, *targets, *settings, *indices, *counts], name=variable.name)
    node.writes, node.stops_gradient = targets, True
    return node


def within_norm(x: Array, norm: Any, limit: Any) -> Any:
    """`x`, scaled down by as much as `norm` exceeds `limit`."""
    return x * fnp.astype(limit / fnp.where(norm < limit, limit, norm), x.dtype)


def adam(rate: Any, beta1: Any, beta2: Any, epsilon: Any, steps_taken: Any) -> Rule:
    """Adam with `epsilon` added before the correction of the bias, not after it."""
    correction = 1 - fnp.astype(beta2, np.float64) ** (steps_taken + 1)
    return updates.adam(rate, (beta1, beta2), epsilon / fnp.sqrt(correction))
