"""How a pattern crosses each primitive that can act on a tangent, other than loops and branches.

Derivative rules have already run, so these are the linear primitives. A rule takes the equation
and what is known of its operands, and gives its output's pattern. Any rule may overestimate.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.ir import Equation
from fgrad.core.numpy_target import window
from fgrad.core.types import ArrayType, Shape
from fgrad.primitives.contraction import label_extents
from fgrad.primitives.indexing import windows
from fgrad.sparsity import patterns
from fgrad.sparsity.facts import FIRST_INDEX, Fact, everywhere
from fgrad.sparsity.patterns import Numbers, Pattern, numbered, taken, union


def _only(pattern: Pattern | None, flags: Any) -> Pattern | None:
    if pattern is None or flags is None:
        return pattern
    return taken(pattern, np.where(flags, numbered(flags.shape), -1))


def _elementwise(equation: Equation, *facts: Fact) -> Pattern | None:
    return union(x.pattern for x in facts)


def _multiply(equation: Equation, x: Fact, y: Fact) -> Pattern | None:
    return union(
        _only(a.pattern, b.nonzero()) for a, b in ((x, y), (y, x)) if a.pattern is not None
    )


def _choose(equation: Equation, condition: Fact, x: Fact, y: Fact) -> Pattern | None:
    is_fixed = condition.value is not None and not condition.sources
    otherwise = ~condition.value if is_fixed else None
    return union([_only(x.pattern, condition.nonzero()), _only(y.pattern, otherwise)])


def _moved(equation: Equation, data: Sequence[Fact], rest: Sequence[Any]) -> Pattern:
    """For a primitive that copies elements: run it on their row numbers."""
    rows, start = [], 0
    for x in data:
        is_blank = x.pattern is None
        shape = x.type.shape
        rows.append(np.broadcast_to(np.int32(-1), shape) if is_blank else numbered(shape, start))
        start += 0 if is_blank else x.type.size
    whole = patterns.stacked([x.pattern for x in data if x.pattern is not None])
    return taken(whole, np.asarray(equation.primitive.numpy(*rows, *rest, **equation.params)))


def _rearrange(equation: Equation, *facts: Fact) -> Pattern:
    return _moved(equation, facts, ())


def _slice(equation: Equation, x: Fact, *starts: Fact) -> Pattern:
    return _moved(equation, [x], [start.value for start in starts])


def _update_slice(equation: Equation, x: Fact, update: Fact, *starts: Fact) -> Pattern | None:
    corner = [start.value for start in starts]
    if equation.params["mode"] == "set":
        return _moved(equation, [x, update], corner)
    if update.pattern is None:
        return x.pattern
    rows = np.full(x.type.shape, -1, np.int32)
    rows[window(corner, update.type.shape, equation.params["steps"])] = numbered(update.type.shape)
    return union([x.pattern, taken(update.pattern, rows)])


def _addressed(shape: Shape, indices: Sequence[Fact]) -> tuple[list[int], Numbers]:
    """The axes whose index could be anything, and the addressed rows once those are collapsed.

    An index out of range wraps: if that code really runs, evaluation raises.
    """
    free = [axis for axis, index in enumerate(indices) if index.value is None]
    key = [
        np.zeros(index.type.shape, np.int8) if index.value is None else index.value % extent
        for index, extent in zip(indices, shape)
    ]
    return free, np.asarray(numbered(patterns.collapsed(shape, free))[tuple(key)])


def _gather(equation: Equation, x: Fact, *indices: Fact) -> Pattern:
    free, rows = _addressed(x.type.shape, indices)
    return taken(patterns.reduced(x.pattern, x.type.shape, free), rows)


def scattered(shape: Shape, updates: Fact, indices: Sequence[Fact]) -> Pattern | None:
    """The updates' share of a scatter into an array of this shape."""
    if updates.pattern is None or not math.prod(shape):
        return None
    free, rows = _addressed(shape, indices)
    written = patterns.merged(updates.pattern, rows, math.prod(patterns.collapsed(shape, free)))
    return taken(written, patterns.groups(shape, free)) if free else written


def _scatter(equation: Equation, x: Fact, updates: Fact, *indices: Fact) -> Pattern | None:
    if equation.params["mode"] == "set" and all(index.value is not None for index in indices):
        wrapped = [index.value % extent for index, extent in zip(indices, x.type.shape)]
        return _moved(equation, [x, updates], wrapped)
    return union([x.pattern, scattered(x.type.shape, updates, indices)])


def _sum(equation: Equation, x: Fact) -> Pattern:
    return patterns.reduced(x.pattern, x.type.shape, equation.params["axes"])


def _overlap_add(equation: Equation, x: Fact) -> Pattern:
    spacing, out = dict(equation.params), equation.outputs[0].type
    sizes = x.type.shape[-len(spacing.pop("extents")) :]
    targets = windows.numpy(numbered(out.shape), sizes=sizes, **spacing)
    return patterns.merged(x.pattern, targets, out.size)


def _cumsum(equation: Equation, x: Fact) -> Pattern:
    """A column that enters a line stays to its end."""
    axis, shape = equation.params["axis"], x.type.shape
    length, stride = shape[axis], math.prod(shape[axis + 1 :])
    rows, columns = x.pattern.tocoo().coords
    places = rows // stride % length
    lines = (rows - places * stride).astype(np.int64)
    first = np.unique(lines * x.pattern.shape[1] + columns, return_index=True)[1]
    runs = length - places[first].astype(np.int64)
    patterns.check(runs.sum(), *x.pattern.shape)
    steps = np.arange(runs.sum()) - np.repeat(np.cumsum(runs) - runs, runs)
    reached = np.repeat(rows[first], runs) + (steps * stride).astype(np.int32)
    return patterns.from_pairs(reached, np.repeat(columns[first], runs), x.pattern.shape)


def _mixed(x: Fact, axes: Sequence[int], out: ArrayType, out_axes: Sequence[int]) -> Pattern:
    """Each element along `out_axes` depends on all of those along `axes`."""
    lines = patterns.reduced(x.pattern, x.type.shape, axes)
    return taken(lines, patterns.groups(out.shape, out_axes))


def _fft(equation: Equation, x: Fact) -> Pattern:
    axes = [equation.params["axis"]]
    return _mixed(x, axes, equation.outputs[0].type, axes)


def mix_all(equation: Equation, facts: Sequence[Fact], out: ArrayType) -> Pattern | None:
    """For a primitive without a rule. Only the matrices of a stack are kept apart."""
    stack = facts[0].type.shape[:-2] if equation.primitive.masks == 2 else ()
    atoms = (*equation.inputs, *equation.outputs)
    is_stacked = all(x.type.shape[: len(stack)] == stack for x in atoms)
    lead = len(stack) if is_stacked else 0
    return union(
        _mixed(x, range(lead, x.type.ndim), out, range(lead, out.ndim))
        for x in facts
        if x.pattern is not None
    )


def _solve(equation: Equation, a: Fact, b: Fact) -> Pattern | None:
    if a.pattern is not None:
        return mix_all(equation, [a, b], b.type)
    return _mixed(b, [b.type.ndim - 2], b.type, [b.type.ndim - 2])


def _contract(equation: Equation, x: Fact, y: Fact) -> Pattern | None:
    left, right, out = (equation.params[name] for name in ("left", "right", "out"))
    extents = label_extents(x.type, y.type, left, right)
    out_type = equation.outputs[0].type

    def arranged(array: Any, labels: Shape, *parts: list[int]) -> Any:
        order = [labels.index(label) for part in parts for label in part]
        return array.transpose(order).reshape([math.prod(map(extents.get, p)) for p in parts])  # type: ignore[arg-type]

    def share(own: Fact, labels: Shape, other: Fact, others: Shape) -> Pattern:
        batch = [label for label in labels if label in others and label in out]
        summed = [label for label in labels if label not in out]
        kept = [label for label in labels if label not in others]
        added = [label for label in others if label not in labels]
        sources = arranged(numbered(own.type.shape), labels, batch, summed, kept)
        targets = arranged(numbered(out_type.shape), out, batch, added, kept)
        flags, shape = other.nonzero(), (out_type.size, own.type.size)
        if flags is not None and np.count_nonzero(flags) * sources.shape[2] <= patterns.limit(
            *shape
        ):
            lane, row, column = np.nonzero(arranged(flags, others, batch, added, summed))
            links = patterns.from_pairs(targets[lane, row], sources[lane, column], shape)
            return patterns.product(links, own.pattern)
        axes = [labels.index(label) for label in summed]
        lines = arranged(patterns.groups(own.type.shape, axes), labels, batch, summed, kept)
        rows = np.empty(out_type.size, np.int32)
        rows[targets] = lines[:, :1]
        return taken(patterns.reduced(own.pattern, own.type.shape, axes), rows)

    sides = ((x, left, y, right), (y, right, x, left))
    return union(share(*side) for side in sides if side[0].pattern is not None)


def _convolve(equation: Equation, x: Fact, y: Fact) -> Pattern | None:
    out = equation.outputs[0].type
    places = numbered((equation.params["size"], 1), equation.params["start"])

    def share(own: Fact, other: Fact) -> Pattern:
        length, flags = own.type.shape[-1], everywhere(other.nonzero(), other.type)
        is_tap = flags.any(tuple(range(flags.ndim - 1)))
        taps = np.flatnonzero(is_tap).astype(np.int32)
        patterns.check(out.size * min(len(taps), length), out.size, own.type.size)
        read = places - taps if len(taps) < length else np.tile(numbered((length,)), places.shape)
        tap = places - read
        meets = (read >= 0) & (read < length) & (tap >= 0) & (tap < len(is_tap))
        meets &= is_tap.take(tap, mode="clip")
        targets = numbered(out.shape)[..., np.nonzero(meets)[0]]
        sources = numbered(own.type.shape)[..., read[meets]]
        links = patterns.from_pairs(targets, sources, (out.size, own.type.size))
        return patterns.product(links, own.pattern)

    return union(share(a, b) for a, b in ((x, y), (y, x)) if a.pattern is not None)


_RULES: dict[str, Callable[..., Pattern | None]] = {
    **dict.fromkeys(("transpose", "broadcast", "concatenate", "windows"), _rearrange),
    **dict.fromkeys(("where", "select"), _choose),
    **dict.fromkeys(("solve", "solve_triangular", "solve_banded"), _solve),
    **dict.fromkeys(("reshape", "after"), lambda equation, x, *_: x.pattern),
    "multiply": _multiply,
    "slice": _slice,
    "update_slice": _update_slice,
    "gather": _gather,
    "scatter": _scatter,
    "sum": _sum,
    "overlap_add": _overlap_add,
    "cumsum": _cumsum,
    "fft": _fft,
    "contract": _contract,
    "convolve": _convolve,
}


def pattern_of(equation: Equation, facts: Sequence[Fact], out: ArrayType) -> Pattern | None:
    name = equation.primitive.name
    rule = _RULES.get(name, _elementwise if equation.primitive.elementwise else None)
    if name.endswith("slice") and any(x.value is None for x in facts[FIRST_INDEX[name] :]):
        rule = None
    return rule(equation, *facts) if rule else mix_all(equation, facts, out)
