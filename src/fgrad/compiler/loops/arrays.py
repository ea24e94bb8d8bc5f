"""Lowering the primitives that move, index or search arrays.

A rule takes the scope, the equation's output and its operands and parameters. It returns the
output's expression, or None if only the primitive's NumPy rule can compute it.
"""

import itertools
from collections.abc import Sequence
from typing import Any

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
    loads_in,
    node,
    number,
    select,
    shifted,
    substitute,
)
from fgrad.compiler.loops.scope import Lowering, Scope, whole
from fgrad.compiler.loops.statements import Buffer, Site, Store
from fgrad.core.ir import Atom, Literal, Var
from fgrad.core.types import BOOL, INT64, Shape
from fgrad.primitives.shapes import inverse_permutation

_MOST_INLINE_PARTS = 8
_MOST_PATCHED_WORK = 48


def own_axes(atom: Atom) -> list[Expression]:
    return axes_of(atom.type.shape)


def _reshape(scope: Scope, out: Var, x: Atom, shape: Shape) -> Expression:
    rest, index = flat_index(own_axes(out), shape), []
    for extent in reversed(x.type.shape[1:]):
        rest, digit = divided(rest, extent)
        index.append(digit)
    return at(scope[x], [rest, *index[::-1]])


def _transpose(scope: Scope, out: Var, x: Atom, axes: Shape) -> Expression:
    return at(scope[x], [own_axes(out)[place] for place in inverse_permutation(axes)])


def _broadcast(scope: Scope, out: Var, x: Atom, shape: Shape) -> Expression:
    times = out.type.size / x.type.size
    # Along a long last axis, the inner loop takes the value as it is, once for the whole row.
    is_hoisted = x.type.shape[-1:] == (1,) and shape[-1] == times >= 32 and scope[x].work <= 8
    return at(
        scope.reused(x, 1 if is_hoisted else times), own_axes(out)[len(shape) - x.type.ndim :]
    )


def _window(starts: Sequence[Atom], steps: Shape, axes: Index) -> list[Expression] | None:
    if not all(isinstance(start, Literal) for start in starts):
        return None
    return [shifted(x, int(start.value), step) for x, start, step in zip(axes, starts, steps)]  # type: ignore[union-attr]


def _slice(
    scope: Scope, out: Var, x: Atom, *starts: Atom, sizes: Shape, steps: Shape
) -> Expression | None:
    window = _window(starts, steps, own_axes(out))
    return None if window is None else at(scope[x], window)


def _placed(value: Expression, shape: Shape, axes: Index, starts: Sequence[int]) -> Expression:
    """A part that starts somewhere in a larger array. Outside it, the nearest element is read."""
    return at(
        value, [clamp(shifted(x, -start), 0, n - 1) for x, start, n in zip(axes, starts, shape)]
    )


def _update_slice(
    scope: Scope, out: Var, x: Atom, update: Atom, *starts: Atom, steps: Shape, mode: str
) -> Any:
    shape, window = update.type.shape, _window(starts, steps, own_axes(update))
    if not update.type.size:
        return scope[x]
    if window is None or (mode == "add" and not is_native(x.type.dtype)):
        return None
    # A small patch on an array in memory is written there; otherwise one pass makes the whole.
    is_large = update.type.size * _MOST_INLINE_PARTS >= x.type.size
    is_lazy = scope[x].operation != "load" and scope[x].work <= _MOST_PATCHED_WORK
    if all(step == 1 for step in steps) and (is_large or is_lazy):
        corner, base = [index.low for index in window], scope[x]
        value = _placed(scope[update], shape, own_axes(out), corner)
        if mode == "add":
            value = compute("add", base.dtype, base, value)
        for position, start, size in zip(own_axes(out), corner, shape):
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
            _placed(scope[x], x.type.shape, own_axes(out), corner)
            for x, corner in zip(parts, corners)
        ]
        joined = values[-1]
        for value, end in zip(values[-2::-1], starts[-2::-1]):
            joined = select(below(own_axes(out)[axis], end), value, joined)
        return joined
    buffer = scope.new_buffer(out)
    for part, corner in zip(parts, corners):
        index = buffer.place(list(map(shifted, own_axes(part), corner)), out.type.shape)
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
    return found + own_axes(taken)[indices[0].type.ndim :]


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
    axes, rank = own_axes(patches), len(strides)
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


def _searchsorted(
    scope: Scope, out: Var, table: Atom, values: Atom, side: str
) -> Expression | None:
    """A binary search without branches. As in a sort, NaN comes after every number."""
    length = table.type.shape[-1]
    if not is_native(table.type.dtype) or not length:
        return None
    entries = scope.stored(table)
    value = scope.stored(values)
    row = own_axes(out)[: table.type.ndim - 1]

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
    "searchsorted": _searchsorted,
}
