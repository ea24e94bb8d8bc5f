"""Choosing few products from which every entry of a pattern can be read.

Columns that share no row can have one colour, and one forward-mode product gives them all. Rows
that share no column can share a reverse-mode product.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fgrad.core.array import Array
from fgrad.sparsity.patterns import Numbers, Pattern, numbered, taken
from fgrad.transforms.jit import jit
from fgrad.transforms.loops import fori_loop

_COLOURS_PER_ROUND = 64
_LEAST_PADDING = 4096


class Colouring(NamedTuple):
    reverse: bool  # Whether it colours rows, for reverse mode.
    colours: Numbers  # Of each column, or row; -1 for one that these products leave out.
    gives: Numbers | None  # The entries that it gives, as flags in CSR order, unless it gives all.

    @property
    def products(self) -> int:
        return int(self.colours.max(initial=-1)) + 1


@jit
def _first_fit(indptr: Array, rows: Array, count: Array, used: Array, bits: Array) -> Any:
    """Give each column the lowest bit that none of its rows has used, or none if all are."""

    def colour(column: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        used, bits = state
        start, stop = indptr[column], indptr[column + 1]
        busy = fori_loop(start, stop, lambda k, busy: busy | used[rows[k]], np.uint64(0))
        bit = ~busy & (busy + 1)
        used = fori_loop(start, stop, lambda k, used: used.at[rows[k]].add(bit), used)
        return used, bits.at[column].set(bit)

    return fori_loop(0, count, colour, (used, bits))[1]


def _padded(size: int) -> int:
    """A size that many patterns share, so that they share compiled code."""
    return max(_LEAST_PADDING, 1 << (size - 1).bit_length())


def colour_columns(pattern: Pattern) -> Numbers:
    """Columns that share a row get different colours. Empty ones get -1."""
    colours = np.full(pattern.shape[1], -1, np.int32)
    lengths = np.diff(pattern.indptr)
    waiting = np.flatnonzero(np.bincount(pattern.indices, minlength=len(colours)))
    if not len(waiting):
        return colours
    # For a band, or a nearly dense pattern, colours in rotation are about as few as any.
    starts = pattern.indptr[:-1][lengths > 0]
    first, last = (each.reduceat(pattern.indices, starts) for each in (np.minimum, np.maximum))
    span = int((last - first).max()) + 1
    if span <= lengths.max() * 9 // 8:
        colours[waiting] = (waiting - waiting[0]) % span
        return colours
    columns, offset = pattern.T.tocsr(), 0
    side, room = _padded(max(pattern.shape) + 1), _padded(pattern.nnz)
    while len(waiting):
        part = columns[waiting]
        indptr, rows = np.zeros(side, np.int64), np.zeros(room, np.int32)
        indptr[: len(waiting) + 1], rows[: part.nnz] = part.indptr, part.indices
        blank: Any = np.zeros(side, np.uint64)
        arguments: list[Any] = [indptr, rows, len(waiting), blank, blank]
        bits = np.asarray(_first_fit(*arguments))[: len(waiting)]
        fits = bits != 0
        colours[waiting[fits]] = offset + np.bitwise_count(bits[fits] - 1).astype(np.int32)
        waiting, offset = waiting[~fits], offset + _COLOURS_PER_ROUND
    return colours


def _thresholds(pattern: Pattern) -> list[tuple[int, int]]:
    """Ways to part the rows into short ones, whose columns are coloured, and long ones, which are
    coloured themselves: each a least number of products, and the length of the longest short row.
    """
    lengths = np.diff(pattern.indptr)
    classes = np.frexp(lengths)[1]
    found, counts = [], np.zeros(pattern.shape[1], np.int64)
    for level in np.unique(classes[lengths > 0])[::-1]:
        rows = np.flatnonzero(classes == level)
        longest = int(lengths[rows].max())
        found.append((longest + int(counts.max()), longest))
        counts += np.bincount(pattern[rows].indices, minlength=len(counts))
    return found


def _parted(pattern: Pattern, longest: int, reverse: bool) -> tuple[list[Colouring], Numbers]:
    is_short = np.diff(pattern.indptr) <= longest
    if is_short.all():
        return [Colouring(reverse, colour_columns(pattern), None)], is_short
    short, long = (
        taken(pattern, np.where(x, numbered(x.shape), -1)) for x in (is_short, ~is_short)
    )
    both = [(reverse, colour_columns(short)), (not reverse, colour_columns(long.T.tocsr()))]
    return [Colouring(*each, None) for each in both], is_short


def colourings(pattern: Pattern, can_reverse: Callable[[], bool]) -> list[Colouring]:
    """Forward mode, reverse mode, or one for a few long rows or columns and one for the rest."""
    if not pattern.nnz:
        return [Colouring(False, colour_columns(pattern), None)]
    sides = (pattern, pattern.T.tocsr())
    # Using both modes compiles twice, and evaluates the function twice.
    options = sorted(
        (least + 2 * (number > 0), reverse, longest)
        for reverse in (False, True)
        for number, (least, longest) in enumerate(_thresholds(sides[reverse]))
    )
    best: tuple[int, list[Colouring], Numbers] | None = None
    for least, reverse, longest in options[:3]:
        if best is not None and least >= best[0]:
            break
        is_forward = not reverse and longest == np.diff(pattern.indptr).max()
        if not is_forward and not can_reverse():
            return [Colouring(False, colour_columns(pattern), None)]
        found, is_short = _parted(sides[reverse], longest, reverse)
        cost = sum(each.products for each in found) + 2 * (len(found) > 1)
        if best is None or cost < best[0]:
            best = cost, found, is_short
    assert best is not None
    _, found, is_short = best
    if len(found) == 1:
        return found
    by_columns = found[0].reverse
    flags = is_short[pattern.indices] if by_columns else is_short.repeat(np.diff(pattern.indptr))
    return [found[0]._replace(gives=flags), found[1]._replace(gives=~flags)]
