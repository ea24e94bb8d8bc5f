"""Affine maps, embeddings and dropout."""

from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad import random
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT32
from fgrad.learning.arguments import apply_optional, class_indices
from fgrad.numpy.arguments import inexact, promoted
from fgrad.primitives.contraction import contract
from fgrad.primitives.elementwise import convert, select, stop_gradient_p
from fgrad.primitives.indexing import gather
from fgrad.primitives.shapes import reshape


def _linear(x: Array, weight: Array, bias: Array | None) -> Any:
    if not x.ndim or weight.ndim not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise located(
            ValueError,
            f"cannot multiply an input of shape {x.shape} by weights of shape {weight.shape}.",
            "They are (..., in_features) and (out_features, in_features).",
        )
    batch, made = range(x.ndim - 1), ["out"] * (weight.ndim - 1)
    x, weight = promoted(x, weight)
    out = contract(x, weight, [*batch, "in"], [*made, "in"], [*batch, *made])
    return out if bias is None else out + bias


def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """x @ weight.T + bias, with `weight` of shape (out_features, in_features)."""
    return apply_optional(_linear, (x, weight, bias))


def _bilinear(x1: Array, x2: Array, weight: Array, bias: Array | None) -> Any:
    out = fnp.einsum("...i,oij,...j->...o", x1, weight, x2)
    return out if bias is None else out + bias


def bilinear(x1: Any, x2: Any, weight: Any, bias: Any = None) -> Any:
    """x1 @ weight[k] @ x2 + bias[k] for each output k."""
    return apply_optional(_bilinear, (x1, x2, weight, bias))


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise located(ValueError, f"padding_idx {padding_idx} is not among the {rows} rows.")
    return None if padding_idx is None else padding_idx % rows


def without_padding_slope(rows: Array, indices: Array, padding_idx: int, count: int) -> Any:
    is_padding = reshape(indices == padding_row(padding_idx, count), (*indices.shape, 1))
    return select(is_padding, stop_gradient_p(rows), rows)


@operation(2)
def _embedding(indices: Array, weight: Array, padding_idx: int | None) -> Any:
    if weight.ndim != 2:
        raise located(ValueError, f"an embedding table has two axes, but this is {weight.type}.")
    indices = class_indices(indices, len(weight), "indices")
    rows = gather(weight, indices)
    if padding_idx is None:
        return rows
    return without_padding_slope(rows, indices, padding_idx, len(weight))


def embedding(indices: Any, weight: Any, padding_idx: int | None = None) -> Any:
    """The rows of `weight` at `indices`. The row `padding_idx` gets no gradient."""
    return _embedding(indices, weight, padding_idx)


def check_probability(p: Any) -> None:
    if isinstance(p, (int, float, np.number)) and not 0 <= p <= 1:
        raise located(ValueError, f"a dropout probability must be between 0 and 1, not {p}.")


@operation(3)
def _dropout(key: Array, x: Array, p: Array, shared_axes: int) -> Any:
    x = inexact(x)
    shape = x.shape[: x.ndim - shared_axes] + (1,) * shared_axes
    kept = random.uniform(key, shape, FLOAT32) >= convert(p, FLOAT32)
    return x * (convert(kept, x.dtype) * convert(1 / select(p == 1, 1, 1 - p), x.dtype))


def dropout(key: Any, x: Any, p: Any = 0.5, shared_axes: int = 0) -> Any:
    """Zero each element with probability `p`, and scale the others by 1 / (1 - p).

    One draw covers the last `shared_axes` axes, so 2 drops whole channels of images.
    """
    check_probability(p)
    return _dropout(key, x, p, shared_axes)
