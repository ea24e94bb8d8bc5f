"""Planning memory: a place in one reused arena for every buffer, shared if they never meet."""

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fgrad.compiler.loops.statements import Block, Buffer, Control, Group, Swap, flattened

Lifetimes = dict[Buffer, list[int]]  # The first and the last moment of each buffer's use.


class MemoryPlan(NamedTuple):
    offsets: dict[Buffer, int]
    size: int
    # The buffers that are local to a group are in a scratch area, of which each thread has one.
    scratch_offsets: dict[Buffer, int]
    scratch_size: int


def plan_memory(body: Block) -> MemoryPlan:
    lifetimes: Lifetimes = {}
    loops: list[tuple[Control, int, int]] = []
    _note_block(body, 0, lifetimes, loops)
    for (
        loop,
        start,
        end,
    ) in loops:  # What is also used outside a loop must outlast all of its steps.
        for span in (
            lifetimes[buffer] for buffer in loop.reads | loop.writes if buffer in lifetimes
        ):
            if span[0] <= start or span[1] > end:
                span[:] = min(span[0], start), max(span[1], end)
    swaps = [statement for statement in flattened(body) if isinstance(statement, Swap)]
    groups = [statement for statement in flattened(body) if isinstance(statement, Group)]
    is_settled = False
    while not is_settled:  # Swapped buffers may be in each other's memory, so all of it is kept.
        is_settled = True
        for a, b in ([lifetimes[buffer] for buffer in swap.pair] for swap in swaps):
            is_settled = is_settled and a == b
            a[:] = b[:] = min(a[0], b[0]), max(a[1], b[1])
    scratch: dict[Buffer, int] = {}
    scratch_size = 0
    for group in groups:
        local: Lifetimes = {}
        for moment, kernel in enumerate(group.kernels):
            _note(local, group.local.keys() & kernel.accesses.keys(), moment)
        offsets, size = _place(local)
        scratch.update(offsets)
        scratch_size = max(scratch_size, size)
    return MemoryPlan(*_place(lifetimes), scratch, scratch_size)


def _note(lifetimes: Lifetimes, buffers: Iterable[Buffer], moment: int) -> None:
    for buffer in sorted(buffers, key=lambda buffer: buffer.name):
        if not buffer.external:
            lifetimes.setdefault(buffer, [moment, moment])[1] = moment


def _note_block(
    block: Block, moment: int, lifetimes: Lifetimes, loops: list[tuple[Control, int, int]]
) -> int:
    for statement in block:
        start = moment = moment + 1
        if isinstance(statement, Control):
            _note(lifetimes, [statement.scalar] if statement.scalar else [], moment)
            for inner in statement.blocks:
                moment = _note_block(inner, moment, lifetimes, loops)
            loops.append((statement, start, moment))
        else:
            _note(lifetimes, statement.reads | statement.writes, moment)
    return moment


def _place(lifetimes: Lifetimes) -> tuple[dict[Buffer, int], int]:
    """First fit, in order of first use."""
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # Start, end and last moment, by start.
    size, moment = 0, -1
    for buffer, (first, last) in sorted(
        lifetimes.items(), key=lambda item: (item[1][0], -item[0].nbytes)
    ):
        if first != moment:
            live, moment = [entry for entry in live if entry[2] >= first], first
        if buffer.nbytes <= 16:  # Scalars are not worth a search, and there may be thousands.
            continue
        length = _padded(buffer.nbytes)
        offsets[buffer] = _gap(live, length)
        bisect.insort(live, (offsets[buffer], offsets[buffer] + length, last))
        size = max(size, offsets[buffer] + length)
    for buffer in lifetimes:
        if buffer not in offsets:
            offsets[buffer], size = size, size + 16
    return offsets, -(-size // 64) * 64


def _padded(nbytes: int) -> int:
    """Whole cache lines; and large buffers are staggered so that they do not share cache sets."""
    return -(-nbytes // 64) * 64 + (320 if nbytes >= 4096 else 0)


def _gap(live: Sequence[tuple[int, int, int]], length: int) -> int:
    offset = 0
    for start, end, _ in live:
        if start - offset >= length:
            break
        offset = end
    return offset
