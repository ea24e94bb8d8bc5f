"""Giving each group its memory: buffers of one block for what stays inside it, and partial sums."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from fgrad.compiler.loops.expressions import axes_of, axis, load
from fgrad.compiler.loops.grouping import Row, alone, row_of, summed_across
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Control,
    Group,
    Kernel,
    Schedule,
    Statement,
    Store,
    flattened,
    identity,
    map_blocks,
)


def localize(body: Block) -> Block:
    leaves = [s for s in flattened(body) if not isinstance(s, Control)]
    users = Counter(buffer for s in leaves for buffer in s.reads | s.writes)
    users.update(s.scalar for s in flattened(body) if isinstance(s, Control) and s.scalar)

    def localized(block: Block) -> Iterator[Statement]:
        for statement in block:
            yield from (
                _with_memory(statement, users) if isinstance(statement, Group) else [statement]
            )

    return map_blocks(body, lambda block: tuple(localized(block)))


def _with_memory(group: Group, users: Counter[Buffer]) -> list[Statement]:
    rows: dict[Buffer, Row | None] = {}
    for kernel in group.kernels:
        for buffer in kernel.accesses:
            row = row_of(kernel, buffer, kernel.split)
            if rows.setdefault(buffer, None if buffer in kernel.reads else row) != row:
                rows[buffer] = None
    local = {b: row for b, row in rows.items() if row and users[b] == 1 and not b.external}
    for buffer, (place, factor) in local.items():
        buffer.shape = (*buffer.shape[:place], group.block * factor, *buffer.shape[place + 1 :])
    kernels, partial, resets, totals = [], {}, [], []
    for kernel in group.kernels:
        own = {
            b: replace(b, name=f"{b}_part", external=False)
            for b in summed_across(kernel, kernel.split)
        }
        for store in {
            store.buffer: store for store in kernel.stores if store.buffer in own
        }.values():
            partial[own[store.buffer]], reset, total = _partial_sums(
                store, own[store.buffer], group.parts
            )
            resets.append(reset)
            totals.append(alone(total))
        redirected = [
            s._replace(buffer=own[s.buffer], fresh=False) if s.buffer in own else s
            for s in kernel.stores
        ]
        kernels.append(kernel.with_stores(redirected))
    return [
        replace(group, kernels=tuple(kernels), local=local, partial=partial, resets=tuple(resets)),
        *totals,
    ]


def _partial_sums(store: Store, own: Buffer, parts: int) -> tuple[Buffer, Kernel, Kernel]:
    """The buffer of all parts' sums, a kernel that resets one part's, and one that totals them."""
    assert store.combine is not None
    line = math.ceil(own.nbytes / 64) * 64 // own.dtype.itemsize  # No two parts share a cache line.
    partials = Buffer(f"{store.buffer}_parts", own.dtype, (parts, line), (0, 1))
    index, order = tuple(axes_of(own.shape)), tuple(p for p in own.order or () if own.shape[p] > 1)
    vector, last = order[-1] if order else None, len(own.shape)
    start = Store(own, index, identity(store.combine, own.dtype))
    total = store._replace(
        index=index, value=load(partials, [axis(last, parts), own.offset(index)])
    )
    return (
        partials,
        Kernel(own.shape, (start,), schedule=Schedule(order, vector, {})),
        Kernel((*own.shape, parts), (total,), schedule=Schedule((*order, last), vector, {})),
    )
