"""Grouping kernels that can run on the same block of rows, for the cache and for threads.

A softmax, a dense layer with its gradient, or a gather, a product and a scatter, each become one
pass over the rows. What only the group reads is never stored whole: one block of it is.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from fgrad.compiler.loops.clustering import cluster
from fgrad.compiler.loops.expressions import (
    Expression,
    Index,
    affine,
    axes_of,
    axis,
    compute,
    load,
    number,
    terms_of,
)
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Group,
    Kernel,
    Schedule,
    Statement,
    Store,
    flattened,
    identity,
    map_blocks,
)

# Less work than this, about 12 microseconds, does not repay waking another thread.
_LEAST_GROUP_CYCLES = 32_000
_BLOCK_BYTES = 96 << 10
_MOST_PARTS = 64
Row = tuple[int, int]  # Which of a buffer's axes a row index selects along, and how many elements.


def group(body: Block) -> Block:
    users = Counter(
        b for s in flattened(body) if not hasattr(s, "blocks") for b in s.reads | s.writes
    )

    def group_block(block: Block) -> Block:
        if sum(s.cycles for s in block if isinstance(s, Kernel)) < _LEAST_GROUP_CYCLES:
            return block
        clusters = cluster(tuple(_with_splits(block)), _rows, _can_group, lambda level: [level])
        return tuple(statement for each in clusters for statement in _grouped(each, users))

    return map_blocks(body, group_block)


def _rows(statement: Statement) -> int | None:
    is_split = isinstance(statement, Kernel) and statement.split is not None
    return statement.extents[statement.split] if is_split else None  # type: ignore[union-attr, index]


def _row_of_index(index: Index, along: Expression) -> Row | None:
    for place, x in enumerate(index):
        factor = terms_of(x)[0].get(along, 0)
        if factor > 0:
            rest = affine([(x, 1), (along, -factor)])
            return (place, factor) if rest.low >= 0 and rest.high < factor else None
    return None


def _row(kernel: Kernel, buffer: Buffer, position: int) -> Row | None:
    """The row of a buffer within which a kernel stays, at one value of an axis."""
    along = axis(position, kernel.extents[position])
    rows = {_row_of_index(index, along) for index in kernel.accesses[buffer]}
    return rows.pop() if len(rows) == 1 else None


def _summed_across(kernel: Kernel, position: int) -> set[Buffer]:
    """The buffers in which different values of an axis combine into the same element."""
    return {
        store.buffer
        for store in kernel.stores
        if store.combine
        and not (
            store.index_axes >> position & 1
            if store.fresh
            else _row(kernel, store.buffer, position)
        )
    }


def _can_split(kernel: Kernel, position: int) -> bool:
    if position in kernel.ordered or (
        kernel.ordered and not all(_row(kernel, b, position) for b in kernel.writes)
    ):
        return False
    # Each part needs its own copy of a sum across the axis, which has to be small beside the work.
    summed = sum(buffer.nbytes for buffer in _summed_across(kernel, position))
    if kernel.is_product:
        return 2 * summed <= sum(x.data.nbytes for x in kernel.loads)
    return summed <= math.prod(kernel.extents)


def _with_splits(block: Block) -> Iterator[Statement]:
    """Split each kernel along the rows of its largest operand, or else along its first long axis."""
    produced: dict[Buffer, tuple[Row | None, int]] = {}
    for kernel in block:
        if not isinstance(kernel, Kernel):
            yield kernel
            continue

        def merit(position: int, kernel: Kernel = kernel) -> tuple[int, ...]:
            extent = kernel.extents[position]
            shared = [
                b
                for b in kernel.reads
                if b in produced and produced[b] == (_row(kernel, b, position), extent)
            ]
            is_long = (
                extent
                >= 8 * (kernel.schedule.steps.get(position, 1) if kernel.schedule else 1) ** 0.5
            )
            follows = (
                sum(buffer.nbytes for buffer in shared)
                * 8
                // max(b.nbytes for b in kernel.accesses)
            )
            is_deep = kernel.is_product and extent >= 8 * max(
                kernel.extents[:position] + kernel.extents[position + 1 :]
            )
            return is_long, follows, is_deep, -position if is_long else extent

        split = max(
            (p for p in range(len(kernel.extents)) if _can_split(kernel, p)),
            key=merit,
            default=None,
        )
        if split is not None:
            rows = {buffer: _row(kernel, buffer, split) for buffer in kernel.writes}
            produced.update({b: (row, kernel.extents[split]) for b, row in rows.items() if row})
        yield replace(kernel, split=split)


def _can_group(first: Kernel, second: Kernel) -> bool:
    assert first.split is not None and second.split is not None
    shared = (first.writes & second.accesses.keys()) | (second.writes & first.reads)
    return all(
        (row := _row(first, b, first.split)) and row == _row(second, b, second.split)
        for b in shared
    )


def _grouped(kernels: list[Kernel], users: Counter[Buffer]) -> list[Statement]:
    rows, cycles = _rows(kernels[0]), sum(kernel.cycles for kernel in kernels)
    if rows is None or cycles < _LEAST_GROUP_CYCLES:
        return [replace(k, split=None) if isinstance(k, Kernel) else k for k in kernels]
    local = _local_buffers(kernels, users)
    summed = {
        buffer: k
        for k in kernels
        for buffer in sorted(_summed_across(k, k.split), key=lambda b: b.name)
    }  # type: ignore[arg-type]
    # More parts balance the threads better, but each costs a copy of the sums and a hand-over.
    affordable = cycles / (_LEAST_GROUP_CYCLES + 8 * sum(buffer.nbytes for buffer in summed))
    parts = min(_MOST_PARTS, 2 ** max(1, int(math.log2(max(affordable, 1)))))
    block = _block_rows(kernels, rows, parts, local)
    parts = min(parts, -(-rows // block))
    if rows <= block:
        return [replace(kernel, split=None) for kernel in kernels]
    for buffer, (place, factor) in local.items():
        buffer.shape = (*buffer.shape[:place], block * factor, *buffer.shape[place + 1 :])
    own = {buffer: replace(buffer, name=f"{buffer}_part", external=False) for buffer in summed}
    partials, resets, totals = {}, [], []
    for buffer, kernel in summed.items():
        store = next(store for store in kernel.stores if store.buffer is buffer)
        partials[own[buffer]], reset, total = _partial_sums(store, own[buffer], parts)
        resets.append(reset)
        totals.append(total)
    redirected = lambda s: s._replace(buffer=own[s.buffer], fresh=False) if s.buffer in own else s
    members = tuple(kernel.with_stores(map(redirected, kernel.stores)) for kernel in kernels)
    return [Group(members, rows, block, parts, local, partials, tuple(resets)), *totals]


def _local_buffers(kernels: list[Kernel], users: Counter[Buffer]) -> dict[Buffer, Row]:
    """Those that are made and used up within the group, one row at a time."""
    inside = Counter(buffer for kernel in kernels for buffer in kernel.accesses)
    rows: dict[Buffer, Row | None] = {}
    for kernel in kernels:
        for buffer in kernel.accesses:
            row = _row(kernel, buffer, kernel.split)  # type: ignore[arg-type]
            if rows.setdefault(buffer, None if buffer in kernel.reads else row) != row:
                rows[buffer] = None
    return {b: row for b, row in rows.items() if row and inside[b] == users[b] and not b.external}


def _block_rows(kernels: list[Kernel], rows: int, parts: int, local: dict[Buffer, Row]) -> int:
    granule, least = 1, 1
    row_bytes = {}
    for kernel in kernels:
        assert kernel.schedule is not None and kernel.split is not None
        is_vector = kernel.split == kernel.schedule.vector
        granule = math.lcm(
            granule, kernel.schedule.steps.get(kernel.split, 8 if is_vector and rows >= 16 else 1)
        )
        row_bytes.update(
            {b: b.nbytes / rows for b in kernel.accesses if _row(kernel, b, kernel.split)}
        )
        if (
            kernel.is_product
        ):  # Whatever has no rows is read once for each block, so must pay its way.
            fixed = sum(b.nbytes for b in kernel.accesses if not _row(kernel, b, kernel.split))
            least = max(least, math.ceil(fixed * rows / kernel.cycles / 2))
    cached = (
        _BLOCK_BYTES / max(1, sum(sorted(row_bytes.values())[-3:])) if len(kernels) > 1 else rows
    )
    wanted = min(max(cached, least, 1), rows / parts)
    granule = math.lcm(granule, 32) if wanted >= 128 else granule
    # Equal blocks, and the same number of them in each part.
    blocks = parts * math.ceil(rows / wanted / parts)
    return granule * math.ceil(rows / blocks / granule)


def _partial_sums(store: Store, own: Buffer, parts: int) -> tuple[Buffer, Kernel, Kernel]:
    """The buffer of all parts' sums, a kernel that resets one part's, and one that totals them."""
    assert store.combine is not None
    size, dtype = math.prod(own.shape), own.dtype
    line = -(-own.nbytes // 64) * 64 // dtype.itemsize  # No two parts share a cache line.
    partials = Buffer(f"{store.buffer}_parts", dtype, (parts, line), (0, 1))

    def elementwise(extents: tuple[int, ...], order: list[int], made: Store) -> Kernel:
        return Kernel(
            extents, (made,), schedule=Schedule(tuple(order), order[-1] if size > 1 else None, {})
        )

    index, order = tuple(axes_of(own.shape)), [p for p in own.order or () if own.shape[p] > 1]
    reset = elementwise(own.shape, order, Store(own, index, identity(store.combine, dtype)))
    shares = [load(partials, [number(part), own.offset(index)]) for part in range(parts)]
    total = reduce(partial(compute, store.combine, dtype), shares)
    return (
        partials,
        reset,
        elementwise(
            own.shape,
            order,
            Store(store.buffer, index, total, None if store.fresh else store.combine),
        ),
    )
