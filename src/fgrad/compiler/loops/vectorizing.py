"""The plans for an ordinary kernel: one for each axis that could be its vector axis."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fgrad.compiler.loops.access import Machine, Plan, block_extents, lanes_for, points, stride
from fgrad.compiler.loops.expressions import Expression, axes_of, walk
from fgrad.compiler.loops.statements import Kernel, Schedule

# An operand is copied into a better layout if each of its elements is read this many times.
_REUSE_WORTH_A_COPY = 6
_ADDITIONS_A_CYCLE = 2.5


class _Access(NamedTuple):
    load: Expression | None  # None for a store.
    axes: int
    strides: list[int | None] | None  # None while the buffer's layout is open.


def _accesses(kernel: Kernel) -> Iterator[_Access]:
    axes = axes_of(kernel.extents)
    places = [(x, x.data, x.arguments, x.axes) for x in kernel.loads]
    for load, buffer, index, varies in places + [
        (None, s.buffer, s.index, s.index_axes) for s in kernel.stores
    ]:
        if varies:
            offset = None if buffer.order is None else buffer.offset(index)
            yield _Access(load, varies, offset and [stride(offset, each) for each in axes])


class _Loops:
    def __init__(self, kernel: Kernel, block: int, machine: Machine) -> None:
        self.kernel, self.accesses = kernel, list(_accesses(kernel))
        self.extents, self.lanes = block_extents(kernel, block), lanes_for(kernel, machine)
        self.size = math.prod(kernel.extents)
        self.edges = [x.axes for x in kernel.nodes if x.operation == "below"]

    def order(self, vector: int | None) -> tuple[int, ...]:
        """The vector axis last, and the rest as the largest operand lies in memory."""
        order = list(range(len(self.extents)))
        known = [access for access in self.accesses if access.strides is not None]
        if known and not self.kernel.ordered:
            strides = max(known, key=lambda access: points(self.extents, access.axes)).strides or []
            places = [position for position in order if strides[position]]
            for place, position in zip(places, sorted(places, key=lambda p: -abs(strides[p] or 0))):
                order[place] = position
        return tuple(sorted(order, key=lambda position: position == vector))

    def run(self, order: tuple[int, ...]) -> int:
        """How many points the innermost loop has, with the loops outside it that continue it."""
        inner, length = order[-1], self.extents[order[-1]]
        for outer in order[-2::-1]:
            if inner == self.kernel.split or any(
                edge >> outer & 1 or edge >> inner & 1 for edge in self.edges
            ):
                break
            for _, varies, strides in self.accesses:
                if strides is None:
                    continues = (varies >> outer & 1) == (varies >> inner & 1)
                else:
                    continues = (
                        strides[inner] is not None
                        and strides[outer] == (strides[inner] or 0) * length
                    )
                if not continues:
                    return length
            length *= self.extents[outer]
        return length

    def is_worth_copying(self, access: _Access) -> bool:
        x = access.load
        if x is None or x.data in self.kernel.writes or self.size < 256:
            return False
        is_plain = all(y.operation in ("axis", "affine") or not y.axes for y in walk(x.arguments))
        return is_plain and self.size >= _REUSE_WORTH_A_COPY * points(
            self.kernel.extents, access.axes
        )

    def plan(self, vector: int) -> Plan:
        order, bit = self.order(vector), 1 << vector
        length = self.run(order)
        lanes = min(self.lanes, length)
        cost, copying, copied = float(sum(x.cost for x in self.kernel.nodes if x.axes & bit)), 0, []
        # Each row has a cost of its own, and a sum along it ends by adding the lanes together.
        row = 2 + sum(
            8 for store in self.kernel.stores if store.combine and not store.index_axes & bit
        )
        row += sum(x.cost for x in self.kernel.nodes if x.axes and not x.axes & bit)
        for access in self.accesses:
            step = 1 if access.strides is None else access.strides[vector]
            if not access.axes & bit:
                row += 1
            elif step in (1, -1):
                cost += 1
            elif step is None and any(edge & bit for edge in self.edges):
                # Regular between its edges.
                cost += (
                    1 + 4 * lanes * lanes / length
                    if self.clamped_stride(access, vector)
                    else 3 * lanes
                )
            elif step is not None and self.is_worth_copying(access):
                cost, copying = cost + 1, copying + 3 * points(self.kernel.extents, access.axes)
                copied.append((access.load, None))
            elif access.load and 1 in (access.strides or ()) and self.kernel.cost <= 24 and step:
                cost += 1.2 * lanes  # Transposed in registers.
            elif access.load and step and abs(step) <= 3:
                cost += 1.5 * abs(step)
            else:  # A lane at a time; and lanes that are far apart each need a cache line.
                cost += lanes * (3 if abs(step or 0) <= 64 else 6)
        vectors = math.ceil(length / lanes) + bin(length % lanes).count("1") // 2 / 2
        cycles = ((cost * vectors + row) * self.size / length + copying) / _ADDITIONS_A_CYCLE
        return Plan(cycles, Schedule(order, vector, {}), tuple(copied))  # type: ignore[arg-type]

    def clamped_stride(self, access: _Access, vector: int) -> bool:
        """Whether a load whose index is clamped at the edges is contiguous between them."""
        x = access.load
        if x is None:
            return False
        strides = x.data.strides()
        return all(
            step == 1 for step, index in zip(strides, x.arguments) if index.axes >> vector & 1
        )


def loop_plans(kernel: Kernel, block: int, machine: Machine) -> list[Plan]:
    positions = range(len(kernel.extents))
    first = max(kernel.ordered, default=-1) + 1  # Lanes must not overtake an ordered axis.
    if first == len(positions):
        return [Plan(kernel.cycles, Schedule(tuple(positions), None, {}))]
    loops = _Loops(kernel, block, machine)
    return [loops.plan(vector) for vector in reversed(positions[first:])]
