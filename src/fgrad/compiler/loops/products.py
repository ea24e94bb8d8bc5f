"""Scheduling matrix products, convolutions included, as tiles of accumulators in registers.

One operand is read as vectors, along one of its own axes. The other is read as scalars, along
the tile's second axis. A cost model picks those axes and the tile's size for the shapes at hand,
and an operand that would be read badly is first copied into panels.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fgrad.compiler.loops.access import Machine, reordered, stride
from fgrad.compiler.loops.expressions import Expression, axes_of, compute
from fgrad.compiler.loops.statements import Kernel, Schedule

# A multiply-add takes four cycles and two can start in each, as can two loads.
_LATENCY = 4
_FIRST_CACHE_BYTES = 24 << 10
_SECOND_CACHE_SHARE = 64 << 10


class _Tile(NamedTuple):
    cycles: float
    vector: int  # The axis along which vectors are loaded.
    width: int
    other: int | None  # The axis along which scalars are loaded.
    height: int
    wide: Expression  # The operand that is read as vectors.
    narrow: Expression


def _pieces(extent: int, step: int) -> list[tuple[int, int]]:
    """The sizes into which steps cut an extent, with how many there are of each."""
    return [
        (size, count)
        for size, count in ((step, extent // step), (extent % step, 1))
        if size and count
    ]


class _Product:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.kernel, self.machine, self.extents = kernel, machine, kernel.extents
        (self.store,) = kernel.stores
        self.axes, self.points = axes_of(kernel.extents), math.prod(kernel.extents)
        self.lanes = machine.vector_bytes // self.store.buffer.dtype.itemsize
        self.summed = [p for p in range(len(self.axes)) if not self.store.index_axes >> p & 1]
        self.depth = math.prod(self.extents[p] for p in self.summed)

    def step(self, x: Expression, position: int) -> int | None:
        return stride(x.data.offset(x.arguments), self.axes[position])

    def size(self, x: Expression) -> int:
        return math.prod(extent for p, extent in enumerate(self.extents) if x.axes >> p & 1)

    def own_axes(self, x: Expression, other: Expression) -> list[int]:
        return [
            p for p in range(len(self.axes)) if not other.axes >> p & 1 and p not in self.summed
        ]

    def store_cycles(self, vector: int) -> float:
        buffer, index = self.store.buffer, self.store.index
        if buffer.order is None or stride(buffer.offset(index), self.axes[vector]) == 1:
            # Later kernels are likelier to suit the layout that the program's own shapes suggest.
            return self.points / self.depth * (0 if index[-1].axes >> vector & 1 else 0.3)
        return 1.5 * self.points / self.depth

    def tiles(self, wide: Expression, narrow: Expression) -> Iterator[_Tile]:
        others = self.own_axes(narrow, wide)
        for vector in self.own_axes(wide, narrow) + self.summed:
            is_summed = vector in self.summed
            if is_summed and not self.step(wide, vector) == self.step(narrow, vector) == 1:
                continue
            fixed = 0 if is_summed else self.store_cycles(vector)
            fixed += 0 if self.step(wide, vector) == 1 else 1.2 * self.size(wide)
            for other, count in itertools.product(
                others or [None], (1,) if is_summed else (1, 2, 3, 4, 6, 8)
            ):
                rows = 1 if other is None else self.extents[other]
                room = (self.machine.registers - 1 - min(count, 3)) // count
                for height in {min(rows, h) for h in (1, 2, 3, 4, 5, 6, 7, 8, 12) if h <= room}:
                    width = min(count * self.lanes, self.extents[vector])
                    yield _Tile(
                        fixed + self.cycles(vector, width, rows, height),
                        vector,
                        width,
                        other,
                        height,
                        wide,
                        narrow,
                    )

    def cycles(self, vector: int, width: int, rows: int, height: int) -> float:
        total = 0.0
        for (columns, across), (tall, down) in itertools.product(
            _pieces(self.extents[vector], width), _pieces(rows, height)
        ):
            count = math.ceil(columns / self.lanes)
            loads = count + tall + bin(columns % self.lanes).count("1") // 2 * 2
            step = max(count * tall / 2, loads / 2, _LATENCY) + 0.06 * loads
            finish = count * tall * (6 if vector in self.summed else 1) + 6
            depth = self.depth / self.extents[vector] if vector in self.summed else self.depth
            total += (
                across
                * down
                * (
                    step
                    + (finish / depth if vector not in self.summed else finish * width / self.depth)
                )
            )
        # A height that divides the usual blocks of rows lets more kernels run in one group.
        awkward = 1.03 if rows >= 32 and height & (height - 1) else 1
        return total * awkward * self.points / (self.extents[vector] * rows)

    def is_scattered(self, x: Expression, reuse: float) -> bool:
        """Whether successive steps of the sum are so far apart that they evict each other."""
        gap = min(abs(self.step(x, p) or 0) for p in self.summed) * x.dtype.itemsize
        return gap >= 512 and gap * self.depth > 2 * _FIRST_CACHE_BYTES and reuse >= 4


def tile(kernel: Kernel, machine: Machine) -> list[Kernel]:
    """The product with its schedule, after any kernels that copy its operands into panels."""
    product = _Product(kernel, machine)
    x, y = product.store.value.arguments
    best = min(
        itertools.chain(product.tiles(y, x), product.tiles(x, y)), key=lambda each: each.cycles
    )
    wide, narrow = best.wide, best.narrow

    def tile_last(positions: list[int], last: int | None) -> list[int]:
        return sorted(positions, key=lambda position: position == last)

    columns, rows = (
        tile_last(product.own_axes(wide, narrow), best.vector),
        tile_last(product.own_axes(narrow, wide), best.other),
    )
    batch = [p for p in range(len(kernel.extents)) if p not in (*columns, *rows, *product.summed)]
    summed = sorted(
        product.summed, key=lambda p: (p == best.vector, -abs(product.step(narrow, p) or 0))
    )
    # The vector operand is read again for each tile of rows, unless it is too large for that.
    wide_bytes = (
        product.size(wide) * wide.dtype.itemsize / math.prod(kernel.extents[p] for p in batch)
    )
    order = (
        batch + (columns + rows if wide_bytes > _SECOND_CACHE_SHARE else rows + columns) + summed
    )
    steps = {best.vector: best.width} | ({} if best.other is None else {best.other: best.height})
    copies = []
    reuse = product.points / product.size(wide) / best.height
    if best.vector not in summed and (
        product.step(wide, best.vector) != 1 or product.is_scattered(wide, reuse)
    ):
        copy, wide = reordered(wide, kernel.extents, order, (best.vector, best.width))
        copies.append(copy)
    reuse = product.points / product.size(narrow) / best.width
    if (
        best.other is not None
        and product.step(narrow, best.other) == 1
        and product.is_scattered(narrow, reuse)
    ):
        copy, narrow = reordered(narrow, kernel.extents, order, (best.other, best.height))
        copies.append(copy)
    store = product.store._replace(value=compute("multiply", wide.dtype, wide, narrow))
    return [
        *copies,
        replace(kernel, stores=(store,), schedule=Schedule(tuple(order), best.vector, steps)),
    ]
