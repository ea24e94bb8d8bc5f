"""Choosing each kernel's loop order and vector axis, and from those, the layouts of what it writes.

Kernels are taken in program order. Each adapts to the layouts of its operands and decides those
of its results, so a good layout, such as channels last after a convolution, carries on by itself.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from fgrad.compiler.loops.access import Machine, lanes_for, reordered, stride, with_layouts
from fgrad.compiler.loops.expressions import Expression, axes_of, rewrite
from fgrad.compiler.loops.products import tile
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Control,
    Kernel,
    Schedule,
    Statement,
    map_stores,
)

# An operand is copied into a better layout if each of its elements is read this many times.
_REUSE_WORTH_A_COPY = 8


def arrange(block: Block, machine: Machine) -> Block:
    return tuple(_arranged(block, machine, set()))


def _arranged(block: Block, machine: Machine, copies: set[Statement]) -> Iterator[Statement]:
    for statement in block:
        if isinstance(statement, Kernel):
            *made, kernel = (
                tile(statement, machine) if statement.is_product else _planned(statement, machine)
            )
            copies.update(made)
            yield from map(with_layouts, (*made, kernel))
        elif isinstance(statement, Control):
            blocks = [tuple(_arranged(inner, machine, copies)) for inner in statement.blocks]
            if statement.kind in ("for", "while"):  # Copy a fixed operand once, before the loop.
                ahead = [
                    s for s in blocks[-1] if s in copies and s.reads.isdisjoint(statement.writes)
                ]
                blocks[-1] = tuple(s for s in blocks[-1] if s not in ahead)
                yield from ahead
            yield replace(statement, blocks=tuple(blocks))
        else:
            yield statement


Access = tuple[
    Buffer, Expression | None, int
]  # With its offset, if its layout is known, and its axes.


def _accesses(kernel: Kernel) -> list[Access]:
    found = [(x.data, x.arguments) for x in kernel.loads] + [
        (s.buffer, s.index) for s in kernel.stores
    ]
    return [
        (
            buffer,
            None if buffer.order is None else buffer.offset(index),
            _union(x.axes for x in index),
        )
        for buffer, index in found
    ]


def _union(masks: Iterator[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total


def _points(kernel: Kernel, axes: int) -> int:
    return math.prod(
        extent for position, extent in enumerate(kernel.extents) if axes >> position & 1
    )


def _run(kernel: Kernel, accesses: list[Access], position: int) -> int:
    """How many points are contiguous with an axis, counting outer axes that continue it."""
    axes, length = axes_of(kernel.extents), kernel.extents[position]
    for outer in reversed(range(position)):
        for _, offset, varies in accesses:
            if offset is None:
                continues = (varies >> outer & 1) == (varies >> position & 1)
            else:
                step = stride(offset, axes[position])
                continues = step is not None and stride(offset, axes[outer]) == step * length
            if not continues:
                return length
        length *= kernel.extents[outer]
    return length


def _is_worth_copying(kernel: Kernel, access: Access) -> bool:
    reuse = math.prod(kernel.extents) / _points(kernel, access[2])
    return (
        reuse >= _REUSE_WORTH_A_COPY
        and math.prod(kernel.extents) >= 256
        and access[0] not in kernel.writes
    )


def _cost(kernel: Kernel, accesses: list[Access], position: int, lanes: int) -> float:
    """The time of one point, in additions, if this axis is the vector axis."""
    axis, length = axes_of(kernel.extents)[position], _run(kernel, accesses, position)
    cost = float(sum(x.cost for x in kernel.nodes if x.axes >> position & 1))
    for access in accesses:
        buffer, offset, varies = access
        step = 1 if offset is None else stride(offset, axis)
        if not varies >> position & 1:
            continue
        if step in (1, -1):
            cost += 1
        elif step is not None and _is_worth_copying(kernel, access):
            cost += 1 + 2 * lanes * _points(kernel, varies) / math.prod(kernel.extents)
        elif step is not None and abs(step) <= 4 and buffer not in kernel.writes:
            cost += 1.5 * abs(step)
        else:
            cost += 2 * lanes * (1 if step is not None and abs(step) <= 64 else 2)
    vectors = math.ceil(length / lanes) + (length % lanes > 2) / 2
    # A sum along the axis ends by adding the lanes together; and each row has a cost of its own.
    row = 3 + sum(
        8 for store in kernel.stores if store.combine and not store.index_axes >> position & 1
    )
    row += sum(
        x.cost + (x.operation == "load")
        for x in kernel.nodes
        if x.axes and not x.axes >> position & 1
    )
    return (cost * vectors + row) / length


def _planned(kernel: Kernel, machine: Machine) -> list[Kernel]:
    """The kernel with its schedule, after any kernels that copy its operands for it."""
    accesses, axes = _accesses(kernel), axes_of(kernel.extents)
    lanes = lanes_for(kernel, machine)
    free = [position for position in reversed(range(len(axes))) if position not in kernel.ordered]
    vector = min(free, key=lambda position: _cost(kernel, accesses, position, lanes), default=None)
    if kernel.ordered and vector is not None and vector < max(kernel.ordered):
        vector = None
    order = list(range(len(axes)))
    laid_out = [
        (_points(kernel, varies), offset) for _, offset, varies in accesses if offset is not None
    ]
    if laid_out and not kernel.ordered:  # Walk the largest operand in the order of its memory.
        size, largest = max(laid_out, key=lambda pair: pair[0])
        places = [p for p in order if stride(largest, axes[p])]
        for place, position in zip(
            places, sorted(places, key=lambda p: -abs(stride(largest, axes[p]) or 0))
        ):
            order[place] = position
    if vector is not None:
        order.append(order.pop(order.index(vector)))
    schedule = Schedule(tuple(order), vector, {})
    copies: dict[Expression, tuple[Kernel, Expression]] = {}
    for x, access in zip(kernel.loads, accesses):
        is_strided = (
            vector is not None
            and access[1] is not None
            and stride(access[1], axes[vector]) not in (0, 1, -1, None)
        )
        if (
            is_strided
            and _is_worth_copying(kernel, access)
            and not any(y.operation == "checked" for y in kernel.nodes)
        ):
            copies[x] = reordered(x, kernel.extents, order)
    if copies:
        new = {x: pair[1] for x, pair in copies.items()}
        kernel = kernel.with_stores(
            map_stores(kernel.stores, lambda roots: rewrite(roots, new.get))
        )
    return [*(pair[0] for pair in copies.values()), replace(kernel, schedule=schedule)]
