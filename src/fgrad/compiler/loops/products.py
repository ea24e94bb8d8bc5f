"""The plans for a matrix product, or a convolution: tiles of accumulators in registers.

One operand is read as vectors, along one of its own axes. The other is read as scalars, along
the tile's second axis. A cost model picks the tile's size for the shapes at hand, and an operand
that would be read badly is first copied into panels.
"""

import itertools
import math
from functools import cache

from fgrad.compiler.loops.access import Machine, Panel, Plan, block_extents, points, stride
from fgrad.compiler.loops.expressions import Expression, axes_of
from fgrad.compiler.loops.statements import Buffer, Kernel, Schedule

# A multiply-add takes four cycles and two can start in each, as can two loads.
_LATENCY = 4
_FIRST_CACHE_BYTES = 24 << 10
_SECOND_CACHE_SHARE = 96 << 10


def _pieces(extent: int, step: int) -> list[tuple[int, int]]:
    """The sizes into which steps cut an extent, with how many there are of each."""
    return [
        (size, count)
        for size, count in ((step, extent // step), (extent % step, 1))
        if size and count
    ]


@cache
def _best_tile(
    columns: int,
    rows: int,
    depth: int,
    lanes: int,
    registers: int,
    whole: tuple[bool, bool],
    is_dot: bool,
) -> tuple[float, int, int]:
    """The cycles for each multiply-add, the width and the height of the best tile.

    `whole` says which of the two must divide its extent. With `is_dot` the columns are summed too.
    """
    tiles = []
    for count, height in itertools.product(
        (1,) if is_dot else (1, 2, 3, 4, 6, 8), (1, 2, 3, 4, 5, 6, 7, 8, 12, 14)
    ):
        width, height = min(count * lanes, columns), min(height, rows)
        if (
            count * height + min(count, height) + 1 > registers
            or (whole[0] and columns % width)
            or (whole[1] and rows % height)
        ):
            continue
        total = 0.0
        for (wide, across), (tall, down) in itertools.product(
            _pieces(columns, width), _pieces(rows, height)
        ):
            vectors = math.ceil(wide / lanes)
            loads = vectors + tall + bin(wide % lanes).count("1") // 2 * 2
            # Vectors may come from the second cache, which is slower than the arithmetic.
            step = (
                max(vectors * tall / 2, loads / 2, _LATENCY * 1.04)
                + 0.015 * tall
                + 0.02 * vectors**2
            )
            finish = (6 * tall * width / columns if is_dot else vectors * tall) + 4
            total += across * down * (step + finish / depth)
        tiles.append((total / (columns * rows), width, height))
    return min(tiles, default=(math.inf, 1, 1))


class _Product:
    def __init__(self, kernel: Kernel, block: int, machine: Machine, fixed: set[Buffer]) -> None:
        self.fixed = fixed
        self.kernel, self.machine, self.extents = kernel, machine, block_extents(kernel, block)
        (self.store,) = kernel.stores
        self.axes, self.itemsize = axes_of(kernel.extents), self.store.buffer.dtype.itemsize
        self.summed = [p for p in range(len(self.axes)) if not self.store.index_axes >> p & 1]
        self.depth = math.prod(self.extents[p] for p in self.summed)
        offsets = {x: x.data.offset(x.arguments) for x in self.store.value.arguments}
        self.strides = {
            x: [stride(offset, each) for each in self.axes] for x, offset in offsets.items()
        }

    def own_axes(self, other: Expression) -> list[int]:
        """The axes of one operand alone: those that the other lacks."""
        own = self.store.value.axes & self.store.index_axes & ~other.axes
        return [position for position in range(len(self.axes)) if own >> position & 1]

    def is_scattered(self, x: Expression, reuse: float) -> bool:
        """Whether successive steps of the sum are so far apart that they evict each other."""
        gap = min(abs(self.strides[x][p] or 0) for p in self.summed) * self.itemsize
        return (
            gap >= 512
            and gap * self.depth > 2 * _FIRST_CACHE_BYTES
            and reuse >= (16 if gap % 512 else 4)
        )

    def plan(self, wide: Expression, narrow: Expression, vector: int, other: int | None) -> Plan:
        extents, whole, is_dot = self.extents, self.kernel.extents, vector in self.summed
        each, width, height = _best_tile(
            extents[vector],
            1 if other is None else extents[other],
            self.depth // extents[vector] if is_dot else self.depth,
            self.machine.vector_bytes // self.itemsize,
            self.machine.registers,
            (vector == self.kernel.split, other is not None and other == self.kernel.split),
            is_dot,
        )
        size, copied = math.prod(whole), list[tuple[Expression, Panel | None]]()
        cycles = each * size

        def reuse(x: Expression, step: int) -> float:
            return size / points(whole, x.axes) / step

        if not is_dot and (
            self.strides[wide][vector] != 1 or self.is_scattered(wide, reuse(wide, height))
        ):
            copied.append((wide, (vector, width)))
            each = (
                0.05 * self.itemsize
                if self.strides[wide][vector] == 1
                else 0.12 * self.itemsize
                if 1 in self.strides[wide]
                else 1.2
            )
            cycles += each * points(whole, wide.axes) * (wide.data not in self.fixed)
        if (
            other is not None
            and self.strides[narrow][other] == 1
            and self.is_scattered(narrow, reuse(narrow, width))
        ):
            copied.append((narrow, (other, height)))
            cycles += 0.5 * points(whole, narrow.axes)
        buffer, index = self.store.buffer, self.store.index
        if (
            not is_dot
            and buffer.order is not None
            and stride(buffer.offset(index), self.axes[vector]) != 1
        ):
            cycles += 1.5 * size / self.depth
        elif not index[-1].axes >> vector & 1:
            # Other things being equal, keep the program's layout.
            cycles *= 1.02
        steps = {vector: width} | ({} if other is None else {other: height})
        return Plan(
            cycles, Schedule(self.order(wide, narrow, vector, other), vector, steps), tuple(copied)
        )

    def order(
        self, wide: Expression, narrow: Expression, vector: int, other: int | None
    ) -> tuple[int, ...]:
        columns = sorted(self.own_axes(narrow), key=lambda position: position == vector)
        rows = sorted(self.own_axes(wide), key=lambda position: position == other)
        batch = [p for p in range(len(self.axes)) if p not in (*columns, *rows, *self.summed)]
        summed = sorted(
            self.summed,
            key=lambda p: (p == vector, self.extents[p] > 4, -abs(self.strides[narrow][p] or 0)),
        )
        # The vector operand is read again for each tile of rows, unless it is too large for that.
        wide_bytes = math.prod(self.extents[p] for p in (*columns, *summed)) * self.itemsize
        return (
            *batch,
            *(columns + rows if wide_bytes > _SECOND_CACHE_SHARE else rows + columns),
            *summed,
        )


def product_plans(kernel: Kernel, block: int, machine: Machine, fixed: set[Buffer]) -> list[Plan]:
    """`fixed` are the operands that a surrounding loop does not change, so are copied only once."""
    product = _Product(kernel, block, machine, fixed)
    best: dict[int, Plan] = {}
    for wide, narrow in itertools.permutations(product.store.value.arguments):
        dots = [
            p for p in product.summed if product.strides[wide][p] == product.strides[narrow][p] == 1
        ]
        others: list[int | None] = [*product.own_axes(wide)] or [None]
        for vector, other in itertools.product(product.own_axes(narrow)[::-1] + dots, others[::-1]):
            plan = product.plan(wide, narrow, vector, other)
            if vector not in best or plan.cycles < best[vector].cycles:
                best[vector] = plan
    return list(best.values())
