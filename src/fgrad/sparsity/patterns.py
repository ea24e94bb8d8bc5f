"""Patterns, and the algebra on them, which refuses a result that is too large before making it.

A pattern is a boolean CSR matrix. It has a row for each element of a tangent, and a column for
each element of the input; an entry says that the one may depend on the other.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from fgrad.core.types import Shape

Pattern = Any
Numbers = np.ndarray[Any, Any]

# A pattern may have this many entries, or if that is more, so many for each row or column.
MOST_ENTRIES = 50_000_000
MOST_PER_LINE = 128
MOST_ROWS = 2**28
_SAMPLE = 5
_FEW_LINKS = 16


class TooDense(Exception):
    def __init__(self, entries: int) -> None:
        self.entries = entries
        self.equation: Any = None


def limit(*shape: int) -> int:
    return min(max(MOST_ENTRIES, MOST_PER_LINE * max(shape)), np.iinfo(np.int32).max)


def check(entries: Any, *shape: int) -> None:
    if entries > limit(*shape):
        raise TooDense(int(entries))


def numbered(shape: Shape, start: int = 0) -> Numbers:
    """An array in which each element is its own row number."""
    return np.arange(start, start + math.prod(shape), dtype=np.int32).reshape(shape)


def _assembled(indices: Numbers, indptr: Numbers, width: int) -> Pattern:
    return csr_array((np.ones(len(indices), bool), indices, indptr), (len(indptr) - 1, width))


def identity(size: int, start: int, width: int) -> Pattern:
    return _assembled(numbered((size,), start), numbered((size + 1,)), width)


def empty(size: int, width: int) -> Pattern:
    return csr_array((size, width), dtype=bool)


def widened(pattern: Pattern, width: int) -> Pattern:
    return csr_array((pattern.data, pattern.indices, pattern.indptr), (pattern.shape[0], width))


def from_pairs(rows: Numbers, columns: Numbers, shape: Shape) -> Pattern:
    return csr_array((np.ones(rows.size, bool), (rows.ravel(), columns.ravel())), shape)


def stacked(patterns: Sequence[Pattern]) -> Pattern:
    shape = sum(x.shape[0] for x in patterns), patterns[0].shape[1]
    check(sum(x.nnz for x in patterns), *shape)
    return patterns[0] if len(patterns) == 1 else vstack(patterns, format="csr")


def union(patterns: Iterable[Pattern | None]) -> Pattern | None:
    distinct = {id(x): x for x in patterns if x is not None}
    if not distinct:
        return None
    total = functools.reduce(operator.add, distinct.values())
    check(total.nnz, *total.shape)
    return total


def taken(pattern: Pattern, rows: Numbers) -> Pattern:
    """The given rows, where -1 stands for an empty one."""
    rows, width = rows.ravel(), pattern.shape[1]
    indptr = np.append(pattern.indptr, pattern.indptr[-1])
    check(np.diff(indptr)[rows].sum(dtype=np.int64), len(rows), width)
    return _assembled(pattern.indices, indptr, width)[rows]


def product(links: Pattern, pattern: Pattern) -> Pattern:
    """For each row of `links`, the union of the rows of `pattern` that it names."""
    shape = links.shape[0], pattern.shape[1]
    lengths = np.diff(pattern.indptr)[links.indices]
    if lengths.sum(dtype=np.int64) <= limit(*shape):
        return links @ pattern
    # The rows may overlap. The result has at least the longest of each union; beyond that, only
    # computing it in pieces tells.
    check(np.maximum.reduceat(lengths, links.indptr[:-1][np.diff(links.indptr) > 0]).sum(), *shape)
    work = np.append(0, np.cumsum(lengths))[links.indptr]
    cuts = np.searchsorted(work, np.arange(0, work[-1], limit(*shape) // 4))
    pieces, entries = [], 0
    for start, stop in itertools.pairwise(np.unique([*cuts, shape[0]])):
        pieces.append(links[start:stop] @ pattern)
        entries += pieces[-1].nnz
        check(entries, *shape)
    return stacked(pieces)


def merged(pattern: Pattern, targets: Numbers, size: int) -> Pattern:
    """`size` rows, each the union of the rows whose target it is."""
    return product(from_pairs(targets, numbered(targets.shape), (size, targets.size)), pattern)


def groups(shape: Shape, axes: Iterable[int]) -> Numbers:
    """A number for each element, shared by those whose positions differ only along `axes`."""
    return np.broadcast_to(numbered(collapsed(shape, axes)), shape)


def collapsed(shape: Shape, axes: Iterable[int]) -> Shape:
    chosen = set(axes)
    return tuple(1 if axis in chosen else extent for axis, extent in enumerate(shape))


def reduced(pattern: Pattern, shape: Shape, axes: Sequence[int]) -> Pattern:
    size = math.prod(collapsed(shape, axes))
    return pattern if size == pattern.shape[0] else merged(pattern, groups(shape, axes), size)


def through(start: Pattern, links: Pattern, end: Pattern, most_links: float = math.inf) -> Pattern:
    """The product of `start`, any number of `links`, and `end`.

    Each round doubles that number. The rounds commute, so each goes to the smaller side: the left
    stays small for a running total, and the right for a recurrence with few parameters.
    """
    sides = [start, end]
    while links.nnz:
        side = int(sides[1].nnz < sides[0].nnz)
        before = sides[side]
        sides[side] = union([before, product(links, before) if side else product(before, links)])
        if sides[side].nnz == before.nnz:
            break
        if links.nnz > most_links:
            raise TooDense(links.nnz)
        links = product(links, links)
    return product(*sides)


def check_sample(start: Pattern, links: Pattern, end: Pattern) -> None:
    """Refuse early a result of `through` in which most rows are far too long."""
    shape = start.shape[0], end.shape[1]
    if shape[0] > _SAMPLE**2 and math.prod(shape) > limit(*shape):
        sample = through(start[:: shape[0] // _SAMPLE], links, end)
        check(np.median(np.diff(sample.indptr)) * shape[0] / 4, *shape)


def reachable(links: Pattern, end: Pattern) -> Pattern:
    """The product of any number of `links`, which may form cycles, and `end`, or more than that."""
    count, labels = connected_components(links, connection="strong")
    rows, columns = links.tocoo().coords
    between = from_pairs(labels[rows], labels[columns], (count, count))
    try:
        whole = through(
            identity(count, 0, count), between, merged(end, labels, count), _FEW_LINKS * count
        )
    except TooDense:  # Long chains are taken to run both ways.
        count, labels = connected_components(links, connection="weak")
        whole = merged(end, labels, count)
    return taken(whole, labels)
