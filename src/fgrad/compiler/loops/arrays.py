"""Lowering the primitives that move, reduce or multiply arrays.

A rule takes the scope, the equation's output and its operands and parameters. It returns the
output's expression, or None if only the primitive's NumPy rule can compute it.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from fgrad.compiler.loops.domains import SHORT_AXIS
from fgrad.compiler.loops.elementwise import is_native
from fgrad.compiler.loops.expressions import (
    Expression,
    Index,
    affine,
    after_checks,
    at,
    axes_of,
    below,
    bounded,
    checked,
    clamp,
    compute,
    constant,
    divided,
    flat_index,
    load,
    loads_in,
    node,
    number,
    select,
    shifted,
    substitute,
)
from fgrad.compiler.loops.scope import Lowering, Scope, whole
from fgrad.compiler.loops.statements import Buffer, Site, Store, identity
from fgrad.core.ir import Atom, Literal, Var
from fgrad.core.types import BOOL, FLOAT32, FLOAT64, INT64, Shape
from fgrad.primitives.contraction import Labels, label_extents
from fgrad.primitives.shapes import inverse_permutation, without

_MOST_INLINE_PARTS = 8
_MOST_PATCHED_WORK = 48
# A longer float32 sum is added up in float64, to be as accurate as NumPy's pairwise sum.
_LONGEST_FLOAT32_SUM = 4096


def _axes(atom: Atom) -> list[Expression]:
    return axes_of(atom.type.shape)


def _reshape(scope: Scope, out: Var, x: Atom, shape: Shape) -> Expression:
    rest, index = flat_index(_axes(out), shape), []
    for extent in reversed(x.type.shape[1:]):
        rest, digit = divided(rest, extent)
        index.append(digit)
    return at(scope[x], [rest, *index[::-1]])


def _transpose(scope: Scope, out: Var, x: Atom, axes: Shape) -> Expression:
    return at(scope[x], [_axes(out)[place] for place in inverse_permutation(axes)])


def _broadcast(scope: Scope, out: Var, x: Atom, shape: Shape) -> Expression:
    times = out.type.size / x.type.size
    # Along a long last axis, the inner loop takes the value as it is, once for the whole row.
    is_hoisted = x.type.shape[-1:] == (1,) and shape[-1] == times >= 32 and scope[x].work <= 8
    return at(scope.reused(x, 1 if is_hoisted else times), _axes(out)[len(shape) - x.type.ndim :])


def _window(starts: Sequence[Atom], steps: Shape, axes: Index) -> list[Expression] | None:
    if not all(isinstance(start, Literal) for start in starts):
        return None
    return [shifted(x, int(start.value), step) for x, start, step in zip(axes, starts, steps)]  # type: ignore[union-attr]


def _slice(
    scope: Scope, out: Var, x: Atom, *starts: Atom, sizes: Shape, steps: Shape
) -> Expression | None:
    window = _window(starts, steps, _axes(out))
    return None if window is None else at(scope[x], window)


def _placed(value: Expression, shape: Shape, axes: Index, starts: Sequence[int]) -> Expression:
    """A part that starts somewhere in a larger array. Outside it, the nearest element is read."""
    return at(
        value, [clamp(shifted(x, -start), 0, n - 1) for x, start, n in zip(axes, starts, shape)]
    )


def _update_slice(
    scope: Scope, out: Var, x: Atom, update: Atom, *starts: Atom, steps: Shape, mode: str
) -> Any:
    shape, window = update.type.shape, _window(starts, steps, _axes(update))
    if not update.type.size:
        return scope[x]
    if window is None or (mode == "add" and not is_native(x.type.dtype)):
        return None
    # A small patch on an array in memory is written there; otherwise one pass makes the whole.
    is_large = update.type.size * _MOST_INLINE_PARTS >= x.type.size
    is_lazy = scope[x].operation != "load" and scope[x].work <= _MOST_PATCHED_WORK
    if all(step == 1 for step in steps) and (is_large or is_lazy):
        corner, base = [index.low for index in window], scope[x]
        value = _placed(scope[update], shape, _axes(out), corner)
        if mode == "add":
            value = compute("add", base.dtype, base, value)
        for position, start, size in zip(_axes(out), corner, shape):
            value = select(
                below(position, start), base, select(below(position, start + size), value, base)
            )
        return value
    buffer = scope.writable(x, out, [update])
    scope.run(
        shape,
        [
            Store(
                buffer,
                buffer.place(window, x.type.shape),
                scope[update],
                "add" if mode == "add" else None,
            )
        ],
    )
    return whole(buffer, x.type.shape)


def _concatenate(scope: Scope, out: Var, *parts: Atom, axis: int) -> Expression:
    parts = tuple(part for part in parts if part.type.size)
    starts = list(itertools.accumulate([part.type.shape[axis] for part in parts], initial=0))
    corners = [
        [start if place == axis else 0 for place in range(out.type.ndim)] for start in starts
    ]
    if len(parts) <= _MOST_INLINE_PARTS:
        values = [
            _placed(scope[x], x.type.shape, _axes(out), corner) for x, corner in zip(parts, corners)
        ]
        joined = values[-1]
        for value, end in zip(values[-2::-1], starts[-2::-1]):
            joined = select(below(_axes(out)[axis], end), value, joined)
        return joined
    buffer = scope.new_buffer(out)
    for part, corner in zip(parts, corners):
        index = buffer.place(list(map(shifted, _axes(part), corner)), out.type.shape)
        scope.run(part.type.shape, [Store(buffer, index, scope[part])])
    return whole(buffer, out.type.shape)


def _positions(scope: Scope, x: Atom, indices: Sequence[Atom], taken: Atom) -> list[Expression]:
    """Where in `x` each element of what is gathered or scattered lies."""
    found = []
    for place, (index, extent) in enumerate(zip(indices, x.type.shape)):
        message = f"index {{}} is out of bounds for axis {place} with size {extent}."
        found.append(
            checked(
                scope[index], extent, scope.shared.site(Site(IndexError, message, scope.source))
            )
        )
    return found + _axes(taken)[indices[0].type.ndim :]


def _keep_rows_whole(buffer: Buffer) -> None:
    """What is looked up by row must have each row in one place."""
    buffer.order = buffer.order or tuple(range(len(buffer.shape)))


def _gather(scope: Scope, out: Var, x: Atom, *indices: Atom) -> Expression | None:
    if not x.type.size:
        return None
    positions = _positions(scope, x, indices, out)
    value = at(scope.reused(x, 4 * out.type.size / x.type.size), positions)
    for read in loads_in([value]):
        if any(index.operation == "checked" for index in read.arguments):
            _keep_rows_whole(read.data)
    # A read of a constant array does not look at its index.
    unread = [
        p
        for place, p in enumerate(positions)
        if p.operation == "checked" and not scope[x].axes >> place & 1
    ]
    return after_checks(value, unread)


def _scatter(
    scope: Scope, out: Var, x: Atom, updates: Atom, *indices: Atom, mode: str
) -> Expression | None:
    if not indices[0].type.size:
        return scope[x]
    if not x.type.size or (mode != "set" and not is_native(x.type.dtype)):
        return None
    if mode in ("divide", "power"):  # Stores combine only in ways that can be regrouped.
        return None
    view = scope.writable_view(x, out, [updates, *indices])
    buffer = view.data
    index = tuple(
        substitute(view.arguments, dict(enumerate(_positions(scope, x, indices, updates))))
    )
    # As in `_keep_rows_whole`, but by the axes of the view.
    places = sorted(range(len(buffer.shape)), key=lambda place: view.arguments[place].axes)
    buffer.order = buffer.order or tuple(places)
    in_turn = frozenset(range(indices[0].type.ndim) if mode == "set" else ())
    scope.run(
        updates.type.shape,
        [Store(buffer, index, scope[updates], None if mode == "set" else mode)],
        ordered=in_turn,
    )
    return view


def _window_index(patches: Atom, strides: Shape, dilations: Shape) -> list[Expression]:
    axes, rank = _axes(patches), len(strides)
    pairs = zip(axes[-2 * rank : -rank], strides, axes[-rank:], dilations)
    return axes[: -2 * rank] + [
        affine([(count, stride), (offset, gap)]) for count, stride, offset, gap in pairs
    ]


def _windows(scope: Scope, out: Var, x: Atom, sizes: Shape, **spacing: Shape) -> Expression:
    return at(
        scope.stored(x) if out.type.size > x.type.size else scope[x], _window_index(out, **spacing)
    )


def _overlap_add(
    scope: Scope, out: Var, x: Atom, extents: Shape, **spacing: Shape
) -> Expression | None:
    if not is_native(x.type.dtype):
        return None
    buffer, shape = scope.new_buffer(out), out.type.shape
    scope.write(buffer, constant(0, buffer.dtype), shape)
    scope.run(
        x.type.shape,
        [Store(buffer, buffer.place(_window_index(x, **spacing), shape), scope[x], "add")],
    )
    return whole(buffer, shape)


def reduction(
    scope: Scope,
    out: Atom,
    value: Expression,
    extents: Shape,
    reduced: Sequence[int],
    combine: str,
    **options: Any,
) -> Expression:
    """Combine `value`, an expression in axes of the given extents, along the reduced ones."""
    kept, count = (
        without(range(len(extents)), reduced),
        math.prod(extents[place] for place in reduced),
    )
    if not count:
        return identity(combine, value.dtype)
    if count <= SHORT_AXIS:
        outer = dict(zip(kept, axes_of(without(extents, reduced))))
        points = itertools.product(*[range(extents[place]) for place in reduced])
        terms = [
            substitute([value], {**outer, **dict(zip(reduced, map(number, point)))})[0]
            for point in points
        ]
        return reduce(partial(compute, combine, value.dtype), terms)
    # Along a kept axis on which the value does not depend, the result is a broadcast.
    extents = tuple(
        n if place in reduced or value.axes >> place & 1 else 1 for place, n in enumerate(extents)
    )
    shape = without(extents, reduced)
    buffer = scope.new_buffer(out if shape == out.type.shape else Var(out.type.with_shape(shape)))
    index = buffer.place([axes_of(extents)[place] for place in kept], shape)
    scope.run(extents, [Store(buffer, index, value, combine, fresh=True)], **options)
    return whole(buffer, shape)


def _reduce(combine: str, scope: Scope, out: Var, x: Atom, axes: Shape) -> Expression | None:
    if not is_native(x.type.dtype):
        return None
    if (
        combine == "add"
        and x.type.dtype == FLOAT32
        and x.type.size > _LONGEST_FLOAT32_SUM * out.type.size
    ):
        wide, terms = Var(out.type.with_dtype(FLOAT64)), compute("convert", FLOAT64, scope[x])
        return compute(
            "convert", FLOAT32, reduction(scope, wide, terms, x.type.shape, axes, combine)
        )
    total = reduction(scope, out, scope[x], x.type.shape, axes, combine)
    if combine == "add" and total.dtype.kind == "f" and x.type.size <= SHORT_AXIS * out.type.size:
        return compute("add", total.dtype, total, constant(0, total.dtype))  # A sum is never -0.0.
    return total


def _position_of(combine: str, scope: Scope, out: Var, x: Atom, axis: int) -> Expression | None:
    """The first position that holds the extremum, or a NaN."""
    if not is_native(x.type.dtype):
        return None
    value, shape = scope.stored(x), x.type.shape
    best = reduction(scope, Var(out.type.with_dtype(value.dtype)), value, shape, [axis], combine)
    is_best = compute("equal", BOOL, value, at(best, without(_axes(x), [axis])))  # type: ignore[arg-type]
    is_best = compute("add", BOOL, is_best, compute("not_equal", BOOL, value, value))
    return reduction(
        scope,
        out,
        select(is_best, _axes(x)[axis], constant(shape[axis], INT64)),
        shape,
        [axis],
        "minimum",
    )


def _in_turn(scope: Scope, out: Var, x: Atom, axis: int, step: Any) -> Expression | None:
    """Along an axis, the first element of `x`, and then `step` of the result before."""
    if not is_native(x.type.dtype):
        return None
    buffer, shape, axes = scope.new_buffer(out), x.type.shape, _axes(x)
    before = [
        clamp(shifted(each, -1), 0, shape[axis] - 1) if place == axis else each
        for place, each in enumerate(axes)
    ]
    total = step(load(buffer, buffer.place(before, shape)))
    value = select(below(axes[axis], 1), scope[x], total)
    scope.run(shape, [Store(buffer, buffer.place(axes, shape), value)], ordered=frozenset([axis]))
    return whole(buffer, shape)


def _running(combine: str, scope: Scope, out: Var, x: Atom, axis: int) -> Expression | None:
    return _in_turn(scope, out, x, axis, lambda last: compute(combine, last.dtype, last, scope[x]))


def _recurrence(scope: Scope, out: Var, factors: Atom, terms: Atom, axis: int) -> Expression | None:
    def step(last: Expression) -> Expression:
        carried = compute("multiply", last.dtype, scope[factors], last)
        return compute("add", last.dtype, carried, scope[terms])

    return _in_turn(scope, out, terms, axis, step)


def _contract(scope: Scope, out: Var, x: Atom, y: Atom, /, **labels: Labels) -> Expression | None:
    if not is_native(x.type.dtype):
        return None
    left, right, kept = labels["left"], labels["right"], labels["out"]
    sizes = label_extents(x.type, y.type, left, right)
    order = [*kept, *(label for label in left if label not in kept)]
    extents = tuple(sizes[label] for label in order)
    points, axes = math.prod(extents), dict(zip(order, axes_of(extents)))
    if not points:
        return constant(0, x.type.dtype)
    is_product = (
        points > max(x.type.size, y.type.size, SHORT_AXIS * out.type.size)
        and x.type.dtype.kind == "f"
    )
    factors = [
        at(
            scope.stored(atom) if is_product else scope.reused(atom, points / atom.type.size),
            [axes[k] for k in own],
        )
        for atom, own in ((x, left), (y, right))
    ]
    value, summed = compute("multiply", x.type.dtype, *factors), range(len(kept), len(order))
    return reduction(scope, out, value, extents, summed, "add", is_product=is_product)


def _searchsorted(
    scope: Scope, out: Var, table: Atom, values: Atom, side: str
) -> Expression | None:
    """A binary search without branches. As in a sort, NaN comes after every number."""
    length = table.type.shape[-1]
    if not is_native(table.type.dtype) or not length:
        return None
    entries, value, row = (
        scope.stored(table),
        scope.stored(values),
        _axes(out)[: table.type.ndim - 1],
    )

    def step(start: Expression, offset: int, distance: int) -> Expression:
        entry = at(entries, [*row, shifted(bounded(start, length - offset), offset)])
        first, second = (entry, value) if side == "left" else (value, entry)
        is_number = compute("equal", BOOL, first, first)
        is_before = compute(
            "multiply",
            BOOL,
            is_number,
            compute("invert", BOOL, compute("less_equal", BOOL, second, first)),
        )
        moves = (distance, 0) if side == "left" else (0, distance)
        return node("add", INT64, (start, select(is_before, *map(number, moves))))

    start, left = number(0), length
    while left > 1:
        start, left = step(start, left // 2 - 1, left // 2), left - left // 2
    return step(start, 0, 1)


RULES: dict[str, Lowering] = {
    "after": lambda scope, out, x, proof: scope[x],
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast": _broadcast,
    "slice": _slice,
    "update_slice": _update_slice,
    "concatenate": _concatenate,
    "gather": _gather,
    "scatter": _scatter,
    "windows": _windows,
    "overlap_add": _overlap_add,
    "contract": _contract,
    "recurrence": _recurrence,
    "searchsorted": _searchsorted,
    "argmax": partial(_position_of, "maximum"),
    "argmin": partial(_position_of, "minimum"),
}
for _name, _combine in {
    "sum": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
}.items():
    RULES[_name], RULES[f"cum{_name}"] = partial(_reduce, _combine), partial(_running, _combine)
