"""Gradients that touch only a few rows, as an embedding's do."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.capture import here
from fgrad.core.conversion import as_array, filled
from fgrad.core.types import INT64, Shape
from fgrad.facade.history import notes_of
from fgrad.facade.operations import run
from fgrad.numpy.indexing import At
from fgrad.numpy.picking import rows
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.shapes import concatenate, reshape


@tree.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """An array of zeros, to which `values[k]` is added at row `indices[k]`. Rows may repeat."""

    indices: Array
    values: Array
    shape: Shape = field(metadata={"static": True})

    def to_dense(self) -> Array:
        zeros = filled(self.values.type.with_shape(self.shape), 0)
        dense: Array = At(zeros, self.indices).add(self.values)
        return dense

    def joined(self, other: SparseRows) -> SparseRows:
        indices = concatenate([self.indices, other.indices], 0)
        return SparseRows(indices, concatenate([self.values, other.values], 0), self.shape)


def take_rows(weight: Any, indices: Any) -> Any:
    """`weight[indices]`. If `weight` is a leaf, `backward` gives it `SparseRows` as its `grad`."""
    taken, leaf = run(rows, (weight, indices)), here(weight)
    if taken._node is not None and leaf.is_leaf:
        flat = convert(as_array(getattr(indices, "array", indices)), INT64).reshape(-1)
        flat, shape = select(flat < 0, flat + len(leaf), flat), leaf._type.shape
        notes_of(taken._node).divert = lambda gradient: leaf._accumulate(
            SparseRows(flat, reshape(gradient, (flat.size, *shape[1:])), shape)
        )
    return taken
