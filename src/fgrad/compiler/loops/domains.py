"""Shaping a new kernel's axes: split those that an index divides, and unroll the short ones."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fgrad.compiler.loops.expressions import (
    Expression,
    affine,
    axes_of,
    compute,
    number,
    substitute,
    terms_of,
)
from fgrad.compiler.loops.statements import Kernel, Store, map_stores
from fgrad.primitives.shapes import without

SHORT_AXIS = 4
_MOST_COPIES = 16
_MOST_UNROLLED_COST = 640


def normalized(kernel: Kernel) -> Kernel:
    if 1 in kernel.extents:
        kernel = _with_axes(kernel, [[extent] * (extent > 1) for extent in kernel.extents])
    split_off: set[int] = set()
    while (found := _division(kernel)) is not None:
        position, inner = found
        factors = [[extent] for extent in kernel.extents]
        factors[position] = [kernel.extents[position] // inner, inner]
        kernel = _with_axes(kernel, factors)
        split_off = {p + (p >= position) for p in split_off} | {position + 1}
    if kernel.is_product and not _reuses_both_factors(kernel):
        kernel = replace(kernel, is_product=False)
    if kernel.is_product or kernel.ordered:
        return kernel
    return _unrolled(kernel, _short_axes(kernel, split_off))


def _reuses_both_factors(kernel: Kernel) -> bool:
    """Whether each factor is a load with an axis of its own, which a broadcast one may lack."""
    (store,) = kernel.stores
    if store.value.operation != "multiply" or any(
        x.operation != "load" for x in store.value.arguments
    ):
        return False
    x, y = store.value.arguments
    return bool(x.axes & ~y.axes & store.index_axes and y.axes & ~x.axes & store.index_axes)


def _with_axes(kernel: Kernel, factors: Sequence[Sequence[int]]) -> Kernel:
    """Replace each axis by a list of axes whose extents multiply to its own."""
    extents = tuple(itertools.chain(*factors))
    new, ordered, replacements, start = axes_of(extents), set(), {}, 0
    for position, own in enumerate(factors):
        replacements[position] = affine(
            (new[start + k], math.prod(own[k + 1 :])) for k in range(len(own))
        )
        ordered |= set(range(start, start + len(own))) if position in kernel.ordered else set()
        start += len(own)
    stores = map_stores(kernel.stores, lambda roots: substitute(roots, replacements))
    return replace(kernel, extents=extents, stores=tuple(stores), ordered=frozenset(ordered))


def _division(kernel: Kernel) -> tuple[int, int] | None:
    """An axis, and a factor of its extent at which splitting it makes a division exact."""
    for x in kernel.nodes:
        if x.operation in ("quotient", "residue"):
            for atom, factor in terms_of(x.arguments[0])[0].items():
                if atom.operation == "axis":
                    position, extent = atom.data
                    inner = math.gcd(x.data // math.gcd(x.data, factor), extent)
                    if 1 < inner < extent:
                        return position, inner
    return None


def _runs_on(kernel: Kernel, outer: Expression, inner: Expression) -> bool:
    """Whether two axes could be one loop, because every access treats them as one."""
    both, extent = outer.axes | inner.axes, inner.data[1]
    for buffer, indices in kernel.accesses.items():
        for index in indices:
            varying = [(place, x) for place, x in enumerate(index) if x.axes & both]
            if [x for _, x in varying] == [outer, inner] and buffer.shape[varying[1][0]] == extent:
                continue
            for _, x in varying:
                terms = terms_of(x)[0]
                if inner not in terms or terms.get(outer) != terms[inner] * extent:
                    return False
    return not any(x.operation == "below" and x.axes & both for x in kernel.nodes)


def _short_axes(kernel: Kernel, split_off: set[int]) -> list[int]:
    """The short axes that are last, or that were split off another. Writing them out leaves a
    long axis to be vectorized, and lets kernels over (n,) and (n, 3) be fused."""
    extents, keep = kernel.extents, len(kernel.extents)
    budget = min(_MOST_COPIES, _MOST_UNROLLED_COST // kernel.cost)
    while keep and extents[keep - 1] <= SHORT_AXIS and math.prod(extents[keep - 1 :]) <= budget:
        keep -= 1
    pairs = itertools.pairwise(axes_of(extents)[keep - 1 :])
    follows = any(buffer.is_unrolled for buffer in kernel.reads)
    if keep and not follows and all(_runs_on(kernel, *pair) for pair in pairs):
        return []
    short = list(range(keep, len(extents)))
    for position in sorted(split_off - set(short)):
        if (
            extents[position] <= SHORT_AXIS
            and math.prod(extents[p] for p in (*short, position)) <= budget
        ):
            short.append(position)
    return short


def _unrolled(kernel: Kernel, short: list[int]) -> Kernel:
    if not short:
        return kernel
    extents = without(kernel.extents, short)
    for buffer in kernel.writes:
        buffer.is_unrolled = bool(extents) and buffer.order is None
    kept = dict(zip(without(range(len(kernel.extents)), short), axes_of(extents)))
    stores: dict[object, Store] = {}
    for point in itertools.product(*[range(kernel.extents[position]) for position in short]):
        axes = {**kept, **dict(zip(short, map(number, point)))}
        for store in map_stores(kernel.stores, partial(substitute, axes=axes)):
            earlier = stores.get((store.buffer, store.index))
            if earlier is not None:
                store = store._replace(
                    value=compute(store.combine, store.value.dtype, earlier.value, store.value)
                )
            stores[store.buffer, store.index] = store

    # A reduction that has no axis left to reduce is a plain store.
    def is_done(store: Store) -> bool:
        return store.fresh and store.index_axes == (1 << len(extents)) - 1

    plain = [s._replace(combine=None, fresh=False) if is_done(s) else s for s in stores.values()]
    return replace(kernel, extents=extents, stores=tuple(plain))
