"""The last step before code: a kernel's loops, with flat offsets, steps and ranges."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fgrad.compiler.loops.access import stride
from fgrad.compiler.loops.expressions import (
    Expression,
    axes_of,
    axis,
    loads_in,
    node,
    number,
    rewrite,
    substitute,
    terms_of,
    walk,
)
from fgrad.compiler.loops.statements import Kernel, Store, identity, map_stores, roots_of
from fgrad.core.types import Shape

# Separate code for the ranges between edges is written only while it stays below this size.
_MOST_SEGMENTED_NODES = 1200


class Nest(NamedTuple):
    extents: Shape
    stores: list[Store]  # Each index, and each load's, is one flat offset.
    order: Shape
    vector: int | None
    lanes: int
    steps: dict[int, int]
    split: int | None
    scale: int  # Elements of the split axis to a row, after merging.


def flat_stores(kernel: Kernel) -> list[Store]:
    """A kernel's stores, with each index and each load's as one flat offset."""

    def flat(x: Expression) -> Expression | None:
        return (
            node("load", x.dtype, (x.data.offset(x.arguments),), x.data)
            if x.operation == "load"
            else None
        )

    stores = map_stores(kernel.stores, lambda roots: rewrite(roots, flat))
    return [store._replace(index=(store.buffer.offset(store.index),)) for store in stores]


def flattened_nest(kernel: Kernel, lanes: int, block: int) -> Iterator[Nest]:
    """A kernel's nest, after one for each reduction that must first be reset in memory."""
    assert kernel.schedule is not None
    order, vector, steps = kernel.schedule
    stores = flat_stores(kernel)
    nest = Nest(kernel.extents, stores, order, vector, lanes, steps, kernel.split, 1)
    for turn, store in enumerate(stores):
        own = tuple(position for position in order if store.index_axes >> position & 1)
        if store.fresh and own != order[: len(own)]:  # It is not finished when its registers are.
            assert store.combine is not None
            start = Store(store.buffer, store.index, identity(store.combine, store.buffer.dtype))
            yield _stepped(
                nest._replace(stores=[start], order=own, vector=own[-1], steps={}), kernel, block
            )
            stores[turn] = store._replace(fresh=False)
    yield _stepped(nest, kernel, block)


def _merged(nest: Nest) -> Nest:
    """Join neighbouring loops that every offset runs through as one."""
    for place in reversed(range(len(nest.order) - 1)):
        outer, inner = nest.order[place : place + 2]
        if inner == nest.split or outer == nest.vector or {outer, inner} & nest.steps.keys():
            continue
        a, b = (axis(position, nest.extents[position]) for position in (outer, inner))
        nodes = walk(roots_of(nest.stores))
        users = [x for x in nodes if x.operation == "affine"] + [
            y for x in nodes if x.operation != "affine" for y in x.arguments
        ]
        sums = [terms_of(x)[0] for x in (*users, *roots_of(nest.stores))]
        if all(terms.get(a, 0) == terms.get(b, 0) * nest.extents[inner] for terms in sums):
            extents = list(nest.extents)
            extents[inner] *= extents[outer]
            joined = {outer: number(0), inner: axis(inner, extents[inner])}
            is_split = outer == nest.split
            nest = nest._replace(
                extents=tuple(extents),
                stores=map_stores(nest.stores, lambda roots: substitute(roots, joined)),  # noqa: B023
                order=nest.order[:place] + nest.order[place + 1 :],
                split=inner if is_split else nest.split,
                scale=nest.scale * (nest.extents[inner] if is_split else 1),
            )
    return nest


def _stepped(nest: Nest, kernel: Kernel, block: int) -> Nest:
    """Settle how much of each axis one pass takes. A block of rows must be whole passes."""
    merged = nest if kernel.ordered else _merged(nest)
    if (
        merged.split is None
        or merged.split != merged.vector
        or block * merged.scale % nest.lanes == 0
    ):
        nest = merged

    def whole(position: int, step: int) -> int:
        return math.gcd(step, block * nest.scale) if position == nest.split else step

    if nest.vector is None:
        # Each step of a running total waits for the last, so run several rows side by side.
        is_running = len(kernel.ordered) == 1 and not kernel.reads.isdisjoint(kernel.writes)
        return nest._replace(
            steps={
                p: whole(p, 4) for p in nest.order[-2:-1] if is_running and p not in kernel.ordered
            }
        )
    if nest.steps:
        given = {nest.vector: nest.lanes, **nest.steps}
        return nest._replace(
            steps={position: whole(position, step) for position, step in given.items()}
        )
    lanes = whole(nest.vector, nest.lanes)
    extent, steps = nest.extents[nest.vector], {nest.vector: lanes}
    if (across := _transposed_axis(nest)) is not None and not kernel.ordered and kernel.cost <= 24:
        steps[across] = whole(across, 4)
    elif math.prod(kernel.extents) >= 512 and not kernel.ordered and _is_light(nest):
        sums, outer = [store for store in nest.stores if store.combine], nest.order[-2:][0]
        is_across = all(store.index[0].axes >> nest.vector & 1 for store in sums)
        if (
            outer != nest.vector
            and sums
            and nest.extents[outer] >= 8
            and (extent < 16 * lanes or is_across)
        ):
            # Several rows' sums overlap in time, or share one update.
            steps[outer] = whole(outer, 4)
        elif extent >= 4 * lanes:
            steps[nest.vector] = whole(nest.vector, 4 * lanes)
    return nest._replace(lanes=lanes, steps=steps)


def _transposed_axis(nest: Nest) -> int | None:
    """An axis along which a load is contiguous although its lanes are far apart. Taking several
    steps of that axis at once lets the loads be transposed in registers."""
    axes = axes_of(nest.extents)
    for x in loads_in(roots_of(nest.stores)):
        # Between the edges, a clamped index moves with its axis.
        steps = {atom.axes: factor for atom, factor in terms_of(x.arguments[0])[0].items()}
        if nest.vector is not None and steps.get(axes[nest.vector].axes, 0) >= 4:
            return next(
                (p for p in nest.order if steps.get(axes[p].axes) == 1 and nest.extents[p] >= 8),
                None,
            )
    return None


def _is_light(nest: Nest) -> bool:
    """Whether one vector's work is too little to hide the loop's own, or a sum's latency."""
    assert nest.vector is not None
    nodes, along = walk(roots_of(nest.stores)), axes_of(nest.extents)[nest.vector]
    offsets = [
        *(store.index[0] for store in nest.stores),
        *(x.arguments[0] for x in nodes if x.operation == "load"),
    ]
    is_regular = all(stride(x, along) in (0, 1) for x in offsets) and not any(
        x.operation == "below" for x in nodes
    )
    cost = sum(x.cost for x in nodes if x.axes & along.axes) + len(offsets)
    return is_regular and cost <= 12


def segments(nest: Nest, position: int, stores: Sequence[Any]) -> Iterator[tuple[int, int, int]]:
    """The ranges of a loop that each get their own code: the start, the trips and the step."""
    extent, step = nest.extents[position], min(nest.steps.get(position, 1), nest.extents[position])
    whole = extent - extent % step
    nodes, edges = walk(roots_of(stores)), set()
    along = axis(position, extent)
    for x in nodes:
        if (
            x.operation == "below"
            and x.axes & along.axes
            and (factor := stride(x.arguments[0], along))
        ):
            terms, offset = terms_of(x.arguments[0])
            if len(terms) == 1:  # The first value at which the test changes.
                edge = (
                    -((offset - x.data) // factor)
                    if factor > 0
                    else (offset - x.data) // -factor + 1
                )
                edges |= {edge - edge % step, min(whole, edge + -edge % step)}
    cuts = sorted({0, whole} | {edge for edge in edges if 0 < edge < whole})
    if (len(cuts) - 1) * len(nodes) * (
        1 if position == nest.order[-1] else 3
    ) > _MOST_SEGMENTED_NODES * 3:
        cuts = [0, whole]
    for start, stop in itertools.pairwise(cuts):
        yield start, (stop - start) // step, step
    if whole < extent:
        yield whole, 1, extent - whole
