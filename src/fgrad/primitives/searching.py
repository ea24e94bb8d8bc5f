"""Searching sorted arrays, and partial sorting.

All work along the last axis. Composed from other primitives, each would cost a full sort or more.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.primitive import Primitive, Rule
from fgrad.core.types import BOOL, INT64, DType
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.indexing import inverse_order, take_along_axis
from fgrad.primitives.reductions import argsort_p
from fgrad.primitives.shapes import all_mapped, batch_leading_axes, expand, reduce_sum

# Up to this many ranks, comparing each with every element is cheaper than an argsort.
_FEW_RANKS = 8


def _lookup(name: str, search: Rule, dtype: DType) -> Primitive:
    """(..., n), (..., *any) -> (..., *any): look each value up in the table of its row."""

    def numpy(table: Any, values: Any, **params: Any) -> Any:
        if table.ndim == 1:
            return search(table, values, **params).astype(dtype, copy=False)[()]
        found = np.empty(values.shape, dtype)
        for row in np.ndindex(table.shape[:-1]):
            found[row] = search(table[row], values[row], **params)
        return found

    def batch(mapped: Sequence[bool], table: Array, values: Array, **params: Any) -> Any:
        if not mapped[0] and table.ndim == 1:
            return primitive(table, values, **params)
        return primitive(*all_mapped(mapped, [table, values]), **params)

    infer = lambda table, values, **_: values.with_dtype(dtype)
    primitive: Primitive = Primitive(name, infer, numpy, batch=batch, fresh=True)
    return primitive


searchsorted_p = _lookup("searchsorted", np.searchsorted, INT64)
isin_p = _lookup("isin", lambda table, values: np.isin(values, table), BOOL)

argpartition_p: Primitive = Primitive(
    "argpartition",
    infer=lambda x, ranks: x.with_dtype(INT64),
    numpy=lambda x, ranks: np.argpartition(x, ranks).astype(INT64, copy=False),
    batch=batch_leading_axes(lambda: argpartition_p),
    fresh=True,
)


def _partition_jvp(operands: Sequence[Array], tangents: Sequence[Array], ranks: Any) -> Any:
    """NumPy's partition and argpartition may order the elements differently, so this matches
    each result with its source through their common sorted order."""
    (x,), last = operands, operands[0].ndim - 1
    out = partition_p(x, ranks=ranks)
    places = inverse_order(argsort_p(out, axis=last))
    sources = take_along_axis(argsort_p(x, axis=last), places, last)
    return [out], [take_along_axis(tangents[0], sources, last)]


partition_p: Primitive = Primitive(
    "partition",
    infer=lambda x, ranks: x,
    numpy=lambda x, ranks: np.partition(x, ranks),
    joint_jvp=_partition_jvp,
    batch=batch_leading_axes(lambda: partition_p),
    fresh=True,
)


def _order_statistic_jvp(tangents: Sequence[Any], out: Array, x: Array, ranks: Array) -> Any:
    last = x.ndim - 1
    if ranks.shape[last] > _FEW_RANKS:
        sources = take_along_axis(argsort_p(x, axis=last), ranks, last)
        return take_along_axis(tangents[0], sources, last)
    # As for max, the elements that tie for a rank share its slope evenly.
    pairs = (*ranks.shape, x.shape[last])
    tied = expand(x, [last], pairs) == expand(out, [last + 1], pairs)
    shares = reduce_sum(select(tied, expand(tangents[0], [last], pairs), 0), [last + 1])
    ties = reduce_sum(convert(tied, INT64), [last + 1])
    return shares / convert(select(ties == 0, 1, ties), x.dtype)


# (..., n), (..., m) -> (..., m): the elements that sorting would put at these places.
order_statistic: Primitive = Primitive(
    "order_statistic",
    infer=lambda x, ranks: x.with_shape(ranks.shape),
    numpy=lambda x, ranks: np.take_along_axis(np.sort(x), ranks, -1),
    jvp=_order_statistic_jvp,
    batch=batch_leading_axes(lambda: order_statistic),
    fresh=True,
)
