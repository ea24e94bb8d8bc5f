"""Grouping kernels that can run on the same block of rows, for the cache and for threads.

A softmax, a dense layer with its gradient, or a gather, a product and a scatter, each become one
pass over the rows. What only the group reads is never stored whole: one block of it is.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from fgrad.compiler.loops.access import stride
from fgrad.compiler.loops.clustering import cluster
from fgrad.compiler.loops.expressions import Expression, Index, affine, axis, terms_of
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Group,
    Kernel,
    Statement,
    Store,
    map_blocks,
)

# Less work than this, about 12 microseconds, does not repay waking another thread.
LEAST_GROUP_CYCLES = 32_000
_BLOCK_BYTES = 96 << 10
# About 0.1 s: Ctrl-C is noticed only between blocks.
_MOST_BLOCK_CYCLES = 250_000_000
_MOST_PARTS = 64
_FEWEST_ROWS = 8
Row = tuple[int, int]  # Which of a buffer's axes a row index selects along, and how many elements.


def group(body: Block) -> Block:
    def group_block(block: Block) -> Block:
        if sum(s.cycles for s in block if isinstance(s, Kernel)) < LEAST_GROUP_CYCLES:
            return block
        clusters = cluster(tuple(_with_splits(block)), _rows, _can_group, lambda level: [level])
        return tuple(statement for each in clusters for statement in _grouped(each))

    return map_blocks(body, group_block)


def alone(kernel: Kernel) -> Statement:
    """A kernel that is already scheduled, spread over the threads if it is worth it."""
    assert kernel.schedule is not None
    order, vector, steps = kernel.schedule

    def unit(position: int) -> int:
        return steps.get(position, 64 if position == vector else 1)

    choices = [
        p for p in order if kernel.extents[p] >= 2 * unit(p) and not summed_across(kernel, p)
    ]
    if kernel.cycles < LEAST_GROUP_CYCLES / 2 or not choices:
        return kernel
    split = next((p for p in choices if kernel.extents[p] >= _FEWEST_ROWS * unit(p)), choices[0])
    rows, parts = kernel.extents[split], _parts(kernel.cycles, 0)
    block = unit(split) * math.ceil(rows / parts / unit(split))
    return Group((replace(kernel, split=split),), rows, block, math.ceil(rows / block))


def _rows(statement: Statement) -> int | None:
    if isinstance(statement, Kernel) and statement.split is not None:
        return statement.extents[statement.split]
    return None


def _row_of_index(index: Index, along: Expression) -> Row | None:
    for place, x in enumerate(index):
        factor = terms_of(x)[0].get(along, 0)
        if factor > 0:
            rest = affine([(x, 1), (along, -factor)])
            return (place, factor) if rest.low >= 0 and rest.high < factor else None
    return None


def row_of(kernel: Kernel, buffer: Buffer, position: int | None) -> Row | None:
    """The row of a buffer within which a kernel stays, at one value of an axis."""
    assert position is not None
    along = axis(position, kernel.extents[position])
    rows = {_row_of_index(index, along) for index in kernel.accesses[buffer]}
    return rows.pop() if len(rows) == 1 else None


def summed_across(kernel: Kernel, position: int | None) -> list[Buffer]:
    """The buffers in which different values of an axis combine into the same element."""
    assert position is not None

    def is_apart(s: Store) -> object:
        return s.index_axes >> position & 1 if s.fresh else row_of(kernel, s.buffer, position)

    return list(dict.fromkeys(s.buffer for s in kernel.stores if s.combine and not is_apart(s)))


def _can_split(kernel: Kernel, position: int) -> bool:
    if kernel.ordered:
        return position not in kernel.ordered and all(
            row_of(kernel, b, position) for b in kernel.writes
        )
    # Each part needs its own copy of a sum across the axis, which has to be small beside the work.
    summed = sum(buffer.nbytes for buffer in summed_across(kernel, position))
    if kernel.is_product:
        return 4 * summed <= sum(kernel.footprints[x.data] for x in kernel.loads)
    return 2 * summed <= math.prod(kernel.extents) * kernel.stores[0].buffer.dtype.itemsize


def _bytes_along(kernel: Kernel, position: int) -> int:
    """How much of a kernel's data is read in whole rows of an axis, and so only once."""
    return sum(size for b, size in kernel.footprints.items() if row_of(kernel, b, position))


def _cuts_rows(kernel: Kernel, position: int | None) -> bool:
    """Whether a split would take a sliver from every row of a large array whose layout is fixed."""
    assert position is not None
    along, total = axis(position, kernel.extents[position]), sum(kernel.footprints.values())
    fixed = [
        b for b, size in kernel.footprints.items() if b.order and 32 * size >= total > _BLOCK_BYTES
    ]
    offsets = [b.offset(index) for b in fixed for index in kernel.accesses[b]]
    return not kernel.is_product and any(
        x.axes != along.axes and stride(x, along) == 1 for x in offsets
    )


def _with_splits(block: Block) -> Iterator[Statement]:
    """Split each kernel along the rows in which its operands were made, or else lie in memory."""
    produced: dict[Buffer, tuple[Row | None, int]] = {}

    def merit(kernel: Kernel, position: int) -> tuple[int, ...]:
        extent = kernel.extents[position]
        followed = [
            b for b in kernel.reads if produced.get(b) == (row_of(kernel, b, position), extent)
        ]
        is_long, total = extent >= _FEWEST_ROWS, sum(kernel.footprints.values())
        indirect = max((x.axes for x in kernel.nodes if x.operation == "checked"), default=0)
        if indirect and 1 << position > indirect:  # It would cut the rows that are looked up.
            is_long = False
        is_long = is_long and not _cuts_rows(kernel, position)
        follows = sum(kernel.footprints[buffer] for buffer in followed)
        along = _bytes_along(kernel, position) / total
        # To follow a small operand is not worth reading a large one once for each block.
        is_led = follows * 64 >= total or along >= 0.5
        if kernel.is_product:  # The summed axis is best only if the result is tiny beside it.
            along = (
                0 < 16 * sum(buffer.nbytes for buffer in summed_across(kernel, position)) <= total
            )
        return is_long, follows * is_led, round(2 * along), -position if is_long else extent

    for kernel in block:
        if not isinstance(kernel, Kernel):
            yield kernel
            continue
        merits = {p: merit(kernel, p) for p in range(len(kernel.extents)) if _can_split(kernel, p)}
        split = max(merits, key=merits.__getitem__, default=None)
        if split is not None:
            rows = {buffer: row_of(kernel, buffer, split) for buffer in kernel.writes}
            produced.update({b: (row, kernel.extents[split]) for b, row in rows.items() if row})
        yield replace(kernel, split=split)


def _can_group(first: Kernel, second: Kernel) -> bool:
    shared = (first.writes & second.accesses.keys()) | (second.writes & first.reads)
    return all(
        (row := row_of(first, b, first.split)) and row == row_of(second, b, second.split)
        for b in shared
    )


def _parts(cycles: float, summed_bytes: int) -> int:
    """More parts balance the threads better, but each costs a hand-over and a copy of the sums."""
    affordable = cycles / (4 * LEAST_GROUP_CYCLES + 16 * summed_bytes)
    return int(min(_MOST_PARTS, 2 ** max(1, int(math.log2(max(affordable, 1))))))


def _grouped(kernels: list[Kernel]) -> list[Statement]:
    rows, cycles = _rows(kernels[0]), sum(kernel.cycles for kernel in kernels)
    if rows is not None and cycles >= LEAST_GROUP_CYCLES:
        parts = _parts(cycles, sum(b.nbytes for k in kernels for b in summed_across(k, k.split)))
        block = _block_rows(kernels, rows, parts, cycles)
        if block < rows:
            return [Group(tuple(kernels), rows, block, min(parts, math.ceil(rows / block)))]
    return [replace(k, split=None) if isinstance(k, Kernel) else k for k in kernels]


def _block_rows(kernels: list[Kernel], rows: int, parts: int, cycles: float) -> int:
    """Few enough rows to stay in the cache, and enough to repay reading what has no rows."""
    row_bytes, fixed_bytes, least = {}, 0, 1.0
    for kernel in kernels:
        in_rows = [buffer for buffer in kernel.accesses if row_of(kernel, buffer, kernel.split)]
        row_bytes.update({buffer: kernel.footprints[buffer] / rows for buffer in in_rows})
        if kernel.is_product:
            fixed_bytes += sum(size for b, size in kernel.footprints.items() if b not in in_rows)
        if _cuts_rows(kernel, kernel.split):  # Then at least take whole cache lines.
            least = max(least, 64)
        if math.prod(kernel.extents) < 8 * rows:  # Only the rows can fill its vectors.
            least = max(least, 8 * min(1, 20 * kernel.cycles / cycles))
    least = max(least, 2 * fixed_bytes * rows / cycles)
    cached = _BLOCK_BYTES / max(1, sum(sorted(row_bytes.values())[-3:]))
    is_cached = len(kernels) > 1 or kernels[0].is_product
    wanted = min(max(cached if is_cached else rows, least), max(rows / parts, least), rows / 2)
    wanted = min(wanted, max(rows * _MOST_BLOCK_CYCLES / cycles, least))
    # Whole vectors and tiles; then equal blocks, with the same number of them in each part.
    count = max(2, round(rows / wanted))
    count = parts * round(count / parts) if count >= parts else 2 ** round(math.log2(count))
    sizes = [granule * math.ceil(rows / count / granule) for granule in (32, 16, 8, 4, 2, 1)]
    # The coarsest that wastes little: some thread has to do whole blocks for half of the rows.
    longest = [size * math.ceil(rows / size / 2) for size in sizes]
    slack = 1.03 if wanted >= 16 else 1.2
    return next(
        s for s, n in zip(sizes, longest) if n <= slack * min(longest) and s <= 1.5 * sizes[-1]
    )
