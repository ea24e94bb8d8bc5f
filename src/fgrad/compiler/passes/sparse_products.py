"""A product with a constant sparse matrix becomes gathers and sums, which compile and fuse.

Rows are padded to one width, so that they can be summed side by side, in vectors and on threads.
What the few longer rows have beyond that width is added by a scatter.
"""

from typing import Any

import numpy as np

from fgrad.compiler.passes.rewrites import Sweep
from fgrad.core.conversion import borrow, filled
from fgrad.core.ir import Atom, Literal
from fgrad.core.types import INT64
from fgrad.primitives.arithmetic import multiply
from fgrad.primitives.elementwise import convert_p, select
from fgrad.primitives.indexing import gather, scatter
from fgrad.primitives.shapes import broadcast_p, reshape_p, sum_p
from fgrad.primitives.sparse import matrix_maker, sparse_product_p


def _tables(matrix: Any) -> list[Literal]:
    """The padded rows' values, columns and which of those are entries, each (width, rows); then
    the values, columns and rows of the remaining entries."""
    counts = np.diff(matrix.indptr)
    width = int(np.quantile(counts, 0.75, method="lower"))
    rows = np.repeat(np.arange(len(counts), dtype=counts.dtype), counts)
    ranks = np.arange(len(rows)) - matrix.indptr[rows]
    fits = ranks < width
    places, padded, rest = (ranks[fits], rows[fits]), [], []
    for entries in (matrix.data[: len(rows)], matrix.indices[: len(rows)]):
        padded.append(np.zeros((width, len(counts)), entries.dtype))
        padded[-1][places] = entries[fits]
        rest.append(entries[~fits])
    is_entry = np.arange(width)[:, None] < counts
    is_entry = np.broadcast_to(True, is_entry.shape) if is_entry.all() else is_entry
    return [Literal(x, borrow(x).type) for x in (*padded, is_entry, *rest, rows[~fits])]


def expand_sparse_product(sweep: Sweep, x: Atom, *arrays: Atom, **params: Any) -> Atom | None:
    values = [each.value for each in arrays if isinstance(each, Literal)]
    if len(values) < len(arrays):
        return None
    (out,) = sparse_product_p.output_types([x, *arrays], params)
    total: Atom = Literal(filled(out, 0).value, out)
    if not x.type.size or not out.size:
        return total
    key = (_tables, arrays, *params.items())
    if key not in sweep.seen:
        sweep.seen[key] = _tables(matrix_maker(**params)(*values).tocsr())
    data, columns, is_entry, rest_data, rest_columns, rest_rows = sweep.seen[key]
    trailing = x.type.shape[1:]

    def spread(table: Atom) -> Atom:
        if not trailing:
            return table
        aligned = sweep.apply(reshape_p, table, shape=table.type.shape + (1,) * len(trailing))
        return sweep.apply(broadcast_p, aligned, shape=table.type.shape + trailing)

    def index(table: Atom) -> Atom:
        return table if table.type.dtype == INT64 else sweep.apply(convert_p, table, to=INT64)

    def terms(data: Atom, columns: Atom) -> Atom:
        return sweep.apply(multiply, spread(data), sweep.apply(gather, x, index(columns)))

    if data.type.size:
        padded = terms(data, columns)
        # Padding is left out, not multiplied by zero: the element that it reads may be infinite.
        zeros = Literal(filled(padded.type, 0).value, padded.type)
        total = sweep.apply(sum_p, sweep.apply(select, spread(is_entry), padded, zeros), axes=(0,))
    if rest_data.type.size:
        remaining = terms(rest_data, rest_columns)
        total = sweep.apply(scatter, total, remaining, index(rest_rows), mode="add")
    return total
