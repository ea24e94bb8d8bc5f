"""Embedding tables."""

from collections.abc import Callable, Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.fluid._eager import VarBase
from fgrad.compat.fluid._kernels import check_variables, compute, kernel
from fgrad.compat.fluid._parameters import Owner
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid.layers._shapes import without_last_axis
from fgrad.core.array import Array
from fgrad.facade.sparse import take_rows
from fgrad.learning import dense
from fgrad.learning.arguments import class_indices


@kernel
def _row_numbers(ids: Array, rows: int, is_column: bool) -> Any:
    return class_indices(without_last_axis(ids) if is_column else ids, rows, "ids")


@kernel
def _without_padding(rows: Array, ids: Array, padding: int) -> Any:
    return fnp.where((ids == padding)[..., None], 0, rows)


@kernel
def _lookup_table(ids: Array, table: Array, is_column: bool, padding: int | None) -> Any:
    ids = _row_numbers(ids, len(table), is_column)
    rows = table[ids]
    return rows if padding is None else _without_padding(rows, ids, padding)


def look_up(
    ids: Any, table: Any, is_sparse: bool, padding_idx: int | None, is_column: bool = False
) -> Any:
    """The rows of `table`, and zeros for `padding_idx`. A program's gradients are always dense."""
    check_variables("embedding", input=ids)
    padding = dense.padding_row(padding_idx, table.shape[0])
    if not is_sparse or not isinstance(table, VarBase):
        return compute(_lookup_table, (ids, table), is_column, padding)
    ids = compute(_row_numbers, (ids,), len(table), is_column)
    rows = take_rows(table, ids)
    return rows if padding is None else compute(_without_padding, (rows, ids), padding)


def _embedding(is_column: bool) -> Callable[..., Any]:
    def embedding(
        input: Any, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
        padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
    ) -> Any:  # fmt: skip
        """`layers.embedding` replaces a last axis of length 1; `fluid.embedding` adds an axis."""
        unsupported("embedding", is_distributed=is_distributed)
        table = Owner("embedding").parameter(param_attr, size, dtype)
        return look_up(input, table, is_sparse, padding_idx, is_column)

    return embedding


embedding, embedding_v2 = _embedding(True), _embedding(False)
