"""Gathering statements of one kind into as few clusters as their dependences allow.

Fusion and grouping both use it. For each kind in turn, a statement's level is the number of
times that a path to it must leave that kind; statements on one level can always be joined.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from fgrad.compiler.loops.statements import Block, Buffer, Statement

# Each kind costs one sweep of the block, so only the heaviest are tried.
_MOST_KINDS = 24
_NEVER = 1 << 60


def dependences(block: Sequence[Statement]) -> list[set[int]]:
    """For each statement, the earlier ones that must run before it."""
    writers: dict[Buffer, int] = {}
    readers: defaultdict[Buffer, list[int]] = defaultdict(list)
    before = []
    for number, statement in enumerate(block):
        earlier = {writers[b] for b in (*statement.reads, *statement.writes) if b in writers}
        for buffer in statement.reads:
            readers[buffer].append(number)
        for buffer in statement.writes:
            earlier.update(readers.pop(buffer, ()))
            writers[buffer] = number
        before.append(earlier - {number})
    return before


def cluster(
    block: Block,
    kind_of: Callable[[Any], Hashable | None],
    can_join: Callable[[Any, Any], bool],
    divide: Callable[[list[Any]], Iterable[list[Any]]],
) -> list[list[Any]]:
    """The block's statements as clusters, in an order in which they can run.

    `can_join(a, b)` says whether `b`, which depends on `a`, can be in its cluster, and `divide`
    cuts the statements of one level into the clusters that are worth having.
    """
    kinds = [kind_of(statement) for statement in block]
    weights: Counter[Hashable] = Counter()
    for kind, statement in zip(kinds, block):
        weights[kind] += statement.cycles  # type: ignore[assignment]
    counts = Counter(kinds)
    numbers = {statement: number for number, statement in enumerate(block)}
    before, leaders = dependences(block), list(range(len(block)))
    members, order = {number: [number] for number in leaders}, list(leaders)
    for kind in [k for k, _ in weights.most_common() if k is not None and counts[k] > 1][
        :_MOST_KINDS
    ]:
        own = [each == kind for each in kinds]
        # A step along an edge that leaves the kind, or cannot be joined, is one level.
        edges = {
            b: {
                leaders[a]: int(own[a] and not (own[b] and can_join(block[a], block[b])))
                for m in members[b]
                for a in before[m]
                if leaders[a] != b
            }
            for b in order
        }
        levels: defaultdict[int, list[Statement]] = defaultdict(list)
        for number, level in _levels(order, edges, own).items():
            if own[number]:
                levels[level].append(block[number])
        for statements in levels.values():
            for joined in divide(sorted(statements, key=numbers.__getitem__)):
                first, *others = map(numbers.__getitem__, joined)
                for number in others:
                    leaders[number] = first
                    members[first] += members.pop(number)
        order = _topological_order(members, before, leaders)
    return [[block[number] for number in members[leader]] for leader in order]


def _levels(order: list[int], edges: dict[int, dict[int, int]], own: list[bool]) -> dict[int, int]:
    levels: dict[int, int] = {}
    for b in order:
        levels[b] = max((levels[a] + step for a, step in edges[b].items()), default=0)
    # One that joins nothing before it moves later, if it can then join one of its readers.
    latest: defaultdict[int, int] = defaultdict(lambda: _NEVER)
    joinable: defaultdict[int, set[int]] = defaultdict(set)
    for b in reversed(order):
        if (
            own[b]
            and latest[b] in joinable[b]
            and not any(own[a] and levels[a] == levels[b] for a in edges[b])
        ):
            levels[b] = latest[b]
        for a, step in edges[b].items():
            latest[a] = min(latest[a], (levels[b] if own[b] else latest[b]) - step)
            if own[b] and not step:
                joinable[a].add(levels[b])
    return levels


def _topological_order(
    members: dict[int, list[int]], before: list[set[int]], leaders: list[int]
) -> list[int]:
    """As near to the original order as can be, which keeps lifetimes as short as they were."""
    order, seen = [], set()
    pending = [(leader, False) for leader in sorted(members, key=lambda n: -members[n][-1])]
    while pending:
        leader, ready = pending.pop()
        if ready:
            order.append(leader)
        elif leader not in seen:
            seen.add(leader)
            pending.append((leader, True))
            needed = {leaders[a] for member in members[leader] for a in before[member]}
            pending += [(a, False) for a in sorted(needed - seen, reverse=True)]
    return order
