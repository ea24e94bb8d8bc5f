"""Fusing kernels over the same axes into one loop, and dropping the stores that nothing reads."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fgrad.compiler.loops.clustering import cluster
from fgrad.compiler.loops.expressions import (
    Expression,
    after_checks,
    axes_of,
    flat_index,
    known_value,
    rewrite,
    walk,
)
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Control,
    Kernel,
    Statement,
    Store,
    Swap,
    flattened,
    map_blocks,
    map_stores,
)

# Past this, in additions, a loop runs out of registers and LLVM's time grows faster than its size.
_MOST_FUSED_COST = 600
_LEAST_SWAPPED_BYTES = 1024


def fuse(body: Block, swaps: bool = True) -> Block:
    """Without `swaps`, every buffer stays at one address."""

    def fuse_block(block: Block) -> Block:
        clusters = cluster(block, _domain, _can_fuse, _connected)
        return tuple(each[0] if len(each) == 1 else _fused(each) for each in clusters)

    fused = drop_dead_stores(map_blocks(drop_dead_stores(body), fuse_block))
    return map_blocks(fused, _swap_in_loops) if swaps else fused


def _domain(statement: Statement) -> tuple[int, ...] | None:
    is_plain = isinstance(statement, Kernel) and not statement.is_product and not statement.ordered
    return statement.extents if is_plain else None  # type: ignore[union-attr]


def _can_fuse(first: Kernel, second: Kernel) -> bool:
    """Whether each point of the second needs only the same point of the first to have run."""
    for buffer in first.writes & second.accesses.keys():
        stores = [store for store in first.stores if store.buffer is buffer]
        if any(store.combine for store in stores) or (first.extents and buffer in second.writes):
            return False
        # A load is given the stored value. Scalars at fixed places plainly overlap or do not.
        written = {s.index for s in stores}
        wanted = [x.arguments for x in second.loads if x.data is buffer]
        if all(known_value(x) is not None for index in (*written, *wanted) for x in index):
            continue
        is_exact = written.issuperset(wanted) and (bool(first.extents) or len(written) == 1)
        if buffer in second.writes or not is_exact:
            return False
    if not first.extents:
        return True
    for buffer in first.reads & second.writes:
        stores = [store for store in second.stores if store.buffer is buffer]
        if any(store.combine for store in stores) or not {s.index for s in stores}.issuperset(
            first.accesses[buffer]
        ):
            return False
    return True


def _connected(kernels: list[Kernel]) -> Iterator[list[Kernel]]:
    """Kernels gain from one loop if they share an array. Scalars always do."""
    groups: dict[Kernel, list[Kernel]] = {}
    sharers: dict[Buffer | None, Kernel] = {}
    for kernel in kernels:
        groups[kernel] = [kernel]
        varying = [
            b
            for b, indices in kernel.accesses.items()
            if any(x.axes for index in indices for x in index)
        ]
        for buffer in [*varying, *kernel.writes] if kernel.extents else [None]:
            large, small = groups[sharers.setdefault(buffer, kernel)], groups[kernel]
            if large is not small:
                large, small = (large, small) if len(large) >= len(small) else (small, large)
                large += small
                groups.update(dict.fromkeys(small, large))
    chunks: dict[int, tuple[list[Kernel], int]] = {}
    for kernel in kernels:
        chunk, cost = chunks.get(id(groups[kernel]), ([], 0))
        if chunk and cost + kernel.cost > _MOST_FUSED_COST:
            yield chunk
            chunk, cost = [], 0
        chunk.append(kernel)
        # Its store and its loads of earlier values are likely to vanish.
        chunks[id(groups[kernel])] = chunk, cost + kernel.cost - len(kernel.loads) // 2
    yield from (chunk for chunk, _ in chunks.values())


def _fused(kernels: list[Kernel]) -> Kernel:
    stores: list[Store] = []
    values: dict[tuple[Buffer, tuple[Expression, ...]], Expression] = {}

    def forwarded(x: Expression) -> Expression | None:
        value = values.get((x.data, x.arguments)) if x.operation == "load" else None
        return value and after_checks(
            value, [y for y in walk(x.arguments) if y.operation == "checked"]
        )

    for kernel in kernels:
        own = map_stores(kernel.stores, lambda roots: rewrite(roots, forwarded))
        values.update(
            {(store.buffer, store.index): store.value for store in own if not store.combine}
        )
        stores += own
    return kernels[0].with_stores(stores)


def drop_dead_stores(body: Block) -> Block:
    while True:
        read: set[Buffer] = set()
        for statement in flattened(body):
            read |= {statement.scalar} if isinstance(statement, Control) else statement.reads  # type: ignore[arg-type]
        kernels = [statement for statement in flattened(body) if isinstance(statement, Kernel)]
        dead = {
            buffer for kernel in kernels for buffer in kernel.writes - read if not buffer.external
        }
        if not dead:
            return body
        body = map_blocks(body, lambda block: tuple(_without(block, dead)))  # noqa: B023


def _without(block: Block, dead: set[Buffer]) -> Iterator[Statement]:
    for statement in block:
        if not isinstance(statement, Kernel) or dead.isdisjoint(statement.writes):
            yield statement
        elif not dead.issuperset(statement.writes):
            yield statement.with_stores(
                store for store in statement.stores if store.buffer not in dead
            )


def _swap_in_loops(block: Block) -> Block:
    return tuple(_swapping(s) if isinstance(s, Control) and s.state else s for s in block)


def _swapping(loop: Control) -> Control:
    """A new state that could not be computed in place is swapped with the old, not copied."""
    kept: list[Statement] = []
    swaps: list[Swap] = []
    last_use = {buffer: s for s in loop.blocks[-1] for buffer in (*s.reads, *s.writes)}
    made = {buffer for s in loop.blocks[-1] for buffer in s.writes} - {*loop.state}
    for statement in loop.blocks[-1]:
        pair = _copied(statement)
        if pair and pair[0] in loop.state and last_use[pair[0]] is statement and pair[1] in made:
            pair[0].order = pair[1].order = tuple(range(len(pair[0].shape)))
            swaps.append(Swap(pair))
            made.remove(pair[1])
        else:
            kept.append(statement)
    return replace(loop, blocks=(*loop.blocks[:-1], (*kept, *swaps)))


def _copied(statement: Statement) -> tuple[Buffer, Buffer] | None:
    """The target and the source, if the statement only copies one large buffer to another."""
    if not isinstance(statement, Kernel) or len(statement.stores) > 1:
        return None
    target, index, value, combine, _ = statement.stores[0]
    if (
        value.operation != "load"
        or value.arguments != index
        or combine
        or target.nbytes < _LEAST_SWAPPED_BYTES
    ):
        return None
    source = value.data
    in_order = flat_index(index, target.shape) is flat_index(
        axes_of(statement.extents), statement.extents
    )
    is_whole = (
        in_order
        and source.shape == target.shape
        and math.prod(statement.extents) == math.prod(target.shape)
    )
    return (target, source) if is_whole and not target.external and not source.external else None
