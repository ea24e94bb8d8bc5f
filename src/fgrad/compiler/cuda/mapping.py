"""Which thread computes which point of a kernel.

A kernel's axes are flattened into two: points, which are independent of each other, and turns,
which are reduced or must run in order. Every choice depends on shapes alone, so a reduction adds
its terms in the same order on every run and on every GPU.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fgrad.compiler.loops.access import points
from fgrad.compiler.loops.expressions import (
    Expression,
    affine,
    axes_of,
    axis,
    bounded,
    compute,
    divided,
    flat_index,
    load,
    loads_in,
    number,
    substitute,
    terms_of,
)
from fgrad.compiler.loops.nests import flat_stores
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Control,
    Kernel,
    Store,
    map_blocks,
    map_stores,
    roots_of,
)
from fgrad.core.threads import cached_property
from fgrad.core.types import INT64

THREADS, WARP = 256, 32
# The positions of a grid's axes.
POINT, TURN, PART = range(3)
# About as many threads as a large GPU runs at once.
_ENOUGH_THREADS = 1 << 17
# A thread adds its terms one by one: too many lose accuracy, and too few do not repay the tree.
_FEWEST_TERMS, _MOST_TERMS = 4, 512
# A second kernel, to total the parts, costs about as much as this many terms.
_TERMS_WORTH_PARTS = 32
_MOST_PARTS = 1024
_MOST_ORDERED_WRITES = 64
# A stride at which no two threads share a cache line.
_FAR = 64


@dataclass(frozen=True, eq=False)
class Grid:
    """A kernel laid over blocks of threads. Each index, and each load's, is one flat offset.

    A point's turns are dealt to `lanes` threads in each of `parts` blocks. The lanes combine
    their results in a tree, and each part stores its own.
    """

    stores: tuple[Store, ...]
    points: int
    turns: int = 1
    lanes: int = 1
    parts: int = 1
    lanes_are_adjacent: bool = False  # Or else neighbouring threads have neighbouring points.
    is_ordered: bool = False

    @property
    def blocks(self) -> int:
        return -(-self.points * self.lanes // THREADS) * self.parts

    @cached_property
    def writes(self) -> set[Buffer]:
        return {store.buffer for store in self.stores}

    @cached_property
    def reads(self) -> set[Buffer]:
        return {x.data for x in loads_in(roots_of(self.stores))}

    @cached_property
    def contended(self) -> set[Buffer]:
        """The buffers in which two threads may update one element."""
        if self.points * self.lanes * self.parts == 1:
            return set()
        updates = [store for store in self.stores if store.combine and not store.fresh]
        axes = axes_of((self.points, self.turns))
        return {
            buffer
            for buffer in {store.buffer for store in updates}
            if not _are_apart([s.index[0] for s in updates if s.buffer is buffer], axes)
        }


def _are_apart(offsets: Sequence[Expression], axes: Sequence[Expression]) -> bool:
    """Whether no two values of the axes give the same offset. It may miss some such cases."""
    (terms, _), starts = terms_of(offsets[0]), [terms_of(x)[1] for x in offsets]
    if any(terms_of(x)[0] != terms for x in offsets):
        return False
    digits = {atom: abs(factor) for atom, factor in terms.items() if atom.axes}
    span = max(starts) - min(starts)
    for atom in sorted(digits, key=digits.__getitem__):
        if digits[atom] <= span:
            return False
        span += digits[atom] * (atom.high - atom.low)
    # The offset gives each digit, so it is enough that the digits give each axis.
    known = set(digits)
    while wholes := {
        x.arguments[0]
        for x in known
        for y in known
        if (x.operation, y.operation) == ("quotient", "residue")
        and (x.arguments, x.data) == (y.arguments, y.data)
        and x.arguments[0] not in known
    }:
        known |= wholes
    return all(x in known for x in axes if x.axes)


def on_grids(body: Block) -> Block:
    """Fused loops with a `Grid` or several for each kernel."""

    def change(block: Block) -> Iterator[Any]:
        for statement in block:
            if isinstance(statement, Kernel):
                yield from _grids(statement)
            elif isinstance(statement, Control) and statement.kind == "for":
                yield from _counted(statement)
            else:
                yield statement

    return map_blocks(body, lambda block: tuple(change(block)))


def _counted(loop: Control) -> Iterator[Any]:
    """The GPU keeps the counter itself, so that every step is the same launches."""
    counter: Any = loop.scalar
    index = counter.place((), ())
    following = compute("add", INT64, load(counter, index), number(loop.steps.step))
    yield from _grids(Kernel((), (Store(counter, index, number(loop.steps.start)),)))
    step: Any = (*loop.blocks[0], *_grids(Kernel((), (Store(counter, index, following),))))
    yield replace(loop, blocks=(step,))


def _grids(kernel: Kernel) -> Iterator[Grid]:
    if kernel.ordered:
        yield from _ordered(kernel)
        return
    stores = flat_stores(kernel)
    order = _memory_order(kernel.extents, stores)
    # Fusion may join sums along different axes, which need different threads. The stores that
    # are not sums come last, because they may overwrite what the others read.
    shares: dict[int, list[Store]] = {}
    for store in stores:
        if store.fresh:
            shares.setdefault(store.index_axes, []).append(store)
    last = max(shares, key=lambda kept: points(kernel.extents, kept), default=-1)
    shares[last] = shares.pop(last, []) + [store for store in stores if not store.fresh]
    for kept, own in shares.items():
        yield from _reduction(_flattened(kernel.extents, own, order, kept), order, kept)


def _digits(flat: Expression, extents: Sequence[int], order: Sequence[int]) -> dict[int, Any]:
    """The axes in `order`, from the outermost in, in terms of one that runs through them all."""
    found = {}
    for position in reversed(order):
        flat, found[position] = divided(flat, extents[position])
    return found


def _flattened(extents: Sequence[int], stores: list[Store], order: list[int], kept: int) -> Grid:
    groups = [[p for p in order if kept >> p & 1 == is_kept] for is_kept in (1, 0)]
    sizes = [math.prod(extents[p] for p in group) for group in groups]
    axes: dict[int, Expression] = {}
    for flat, group in zip(axes_of(sizes), groups):
        axes |= _digits(flat, extents, group)
    return Grid(
        tuple(map_stores(stores, lambda roots: substitute(roots, axes))), sizes[0], sizes[1]
    )


def _memory_order(extents: Sequence[int], stores: list[Store]) -> list[int]:
    """The axes from the outermost in. Along the last, the large accesses take short strides."""
    offsets = [s.index[0] for s in stores] + [x.arguments[0] for x in loads_in(roots_of(stores))]

    def distance(position: int) -> tuple[float, float]:
        weights, strides = [], []
        for offset in offsets:
            moving = [
                _FAR if loads_in([atom]) else abs(factor)
                for atom, factor in terms_of(offset)[0].items()
                if atom.axes >> position & 1
            ]
            if moving:
                weights.append(points(extents, offset.axes))
                strides.append(min(moving))

        def mean(limit: float) -> float:
            logs = [w * math.log2(min(s, limit)) for w, s in zip(weights, strides)]
            return round(sum(logs) / sum(weights), 6) if weights else math.inf

        return mean(_FAR), mean(math.inf)

    return sorted((p for p, n in enumerate(extents) if n > 1), key=distance, reverse=True)


def _power_of_two(least: float) -> int:
    return 1 << (max(1, math.ceil(least)) - 1).bit_length()


def _reduction(grid: Grid, order: list[int], kept: int) -> Iterator[Grid]:
    if grid.turns == 1:
        yield grid
        return
    is_adjacent = not kept >> order[-1] & 1
    wanted = max(_ENOUGH_THREADS / grid.points, grid.turns / _MOST_TERMS)
    threads = _power_of_two(min(wanted, grid.turns / _FEWEST_TERMS))
    if is_adjacent:
        lanes = min(THREADS, max(threads, min(WARP, _power_of_two(grid.turns / 2))))
    else:
        lanes = min(threads, THREADS // min(WARP, _power_of_two(grid.points)))
    grid = replace(grid, lanes=lanes, lanes_are_adjacent=is_adjacent)
    parts = min(threads // lanes, _MOST_PARTS)
    if parts < 2 or grid.turns <= _TERMS_WORTH_PARTS * lanes:
        yield grid
        return
    point, stores, totals = axis(POINT, grid.points), [], []
    for store in grid.stores:
        if store.fresh:
            partials = Buffer(f"{store.buffer}_parts", store.buffer.dtype, (grid.points * parts,))
            written, read = (affine([(point, parts), (axis(p, parts), 1)]) for p in (PART, TURN))
            totals.append(store._replace(value=load(partials, [read])))
            store = store._replace(buffer=partials, index=(written,))
        stores.append(store)
    yield replace(grid, stores=tuple(stores), parts=parts)
    lanes = min(THREADS, _power_of_two(parts / 2))
    yield Grid(tuple(totals), grid.points, parts, lanes, lanes_are_adjacent=True)


def _ordered(kernel: Kernel) -> Iterator[Grid]:
    turns = sorted(kernel.ordered)
    extents = [kernel.extents[position] for position in turns]
    if kernel.reads.isdisjoint(kernel.writes) and math.prod(extents) > _MOST_ORDERED_WRITES:
        for each in _last_write_wins(kernel, turns, extents):
            yield from _grids(each)
        return
    stores = flat_stores(kernel)
    order = [p for p in _memory_order(kernel.extents, stores) if p not in turns]
    kept = sum(1 << position for position in order)
    yield replace(_flattened(kernel.extents, stores, order + turns, kept), is_ordered=True)


def _last_write_wins(kernel: Kernel, turns: list[int], extents: list[int]) -> Iterator[Kernel]:
    """A scatter in parallel: find the last turn that writes each element, and have every writer
    store that turn's value."""
    (store,) = kernel.stores
    last = Buffer(f"{store.buffer}_last", INT64, store.buffer.shape)
    turn = flat_index([axes_of(kernel.extents)[position] for position in turns], extents)
    winner = bounded(load(last, store.index), math.prod(extents))
    (value,) = substitute([store.value], _digits(winner, kernel.extents, turns))
    yield Kernel(kernel.extents, (Store(last, store.index, number(0)),))
    yield Kernel(kernel.extents, (Store(last, store.index, turn, "maximum"),))
    yield Kernel(kernel.extents, (store._replace(value=value),))
