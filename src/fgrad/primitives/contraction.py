"""`contract`: the sum of products behind matmul, einsum and convolution.

Each axis has an integer label. A label appears in at least two of the left operand, the right
operand and the output, and once in each; those missing from the output are summed over.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.primitive import Linear, Primitive, Rule
from fgrad.core.types import ArrayType
from fgrad.primitives.arithmetic import not_linear
from fgrad.primitives.elementwise import Masked, accumulate, unmasked, where
from fgrad.primitives.shapes import expand, inverse_permutation, reduce_sum, transpose

Labels = tuple[int, ...]


def label_extents(x: ArrayType, y: ArrayType, left: Labels, right: Labels) -> dict[int, int]:
    extents = dict(zip(left, x.shape, strict=True))
    for label, extent in zip(right, y.shape, strict=True):
        assert extents.setdefault(label, extent) == extent, f"cannot contract {x} with {y}"
    return extents


def _type(x: ArrayType, y: ArrayType, left: Labels, right: Labels, out: Labels) -> ArrayType:
    assert x.dtype == y.dtype
    extents = label_extents(x, y, left, right)
    return x.with_shape(tuple(extents[label] for label in out))


def _prepare(x: ArrayType, y: ArrayType, left: Labels, right: Labels, out: Labels) -> Rule:
    """Arrange both operands as stacks of matrices for np.matmul."""
    extents = label_extents(x, y, left, right)
    batch = [label for label in out if label in left and label in right]
    rows = [label for label in out if label not in right]
    columns = [label for label in out if label not in left]
    summed = [label for label in left if label not in out]
    if out and out[-1] in rows and columns:  # The transposed product comes out in order.
        swapped = _prepare(y, x, right, left, out)
        return lambda x, y: swapped(y, x)

    def arrange(labels: Labels, *groups: list[int]) -> Rule | None:
        order = [labels.index(label) for group in (batch, *groups) for label in group]
        shape = [extents[label] for label in batch]
        shape += [math.prod(extents[label] for label in group) for group in groups]
        if shape != [extents[labels[axis]] for axis in order]:
            return lambda x: x.transpose(order).reshape(shape)
        return None if order == sorted(order) else lambda x: x.transpose(order)

    first, second = arrange(left, rows, summed), arrange(right, summed, columns)
    made = batch + rows + columns
    shape, order = [extents[label] for label in made], [made.index(label) for label in out]
    product = np.matmul if summed else np.multiply
    in_order = len(rows) == len(columns) == 1 and order == sorted(order)
    if in_order and not first and not second:
        return lambda x, y: product(x, y)

    def run(x: Any, y: Any) -> Any:
        x, y = first(x) if first else x, second(y) if second else y
        # BLAS cannot read broadcast operands, and NumPy's own loop is far slower than a copy.
        result = product(x.copy() if 0 in x.strides else x, y.copy() if 0 in y.strides else y)
        return result if in_order else result.reshape(shape).transpose(order)[()]

    return run


def _jvp(tangents: Sequence[Any], _: Array, x: Array, y: Array, **labels: Labels) -> Any:
    dx, dy = tangents
    pairs = [(a, b) for a, b in ((dx, y), (x, dy)) if a is not None and b is not None]
    return reduce(accumulate, [contract_p(a, b, **labels) for a, b in pairs])


def _spread(mask: Array, labels: Labels, target: Labels, shape: tuple[int, ...]) -> Array:
    """Which elements of an operand meet any element of the output that counts."""
    mask = reduce_sum(mask, [axis for axis, label in enumerate(labels) if label not in target])
    places = [target.index(label) for label in labels if label in target]
    missing = [axis for axis in range(len(target)) if axis not in places]
    return expand(transpose(mask, inverse_permutation(places)), missing, shape)


def _transpose(cotangent: Any, x: Any, y: Any, left: Labels, right: Labels, out: Labels) -> Any:
    if isinstance(x, Linear) and isinstance(y, Linear):
        raise not_linear("a matrix product")
    on_left = isinstance(x, Linear)
    own, own_labels, other, other_labels = (x, left, y, right) if on_left else (y, right, x, left)
    if isinstance(cotangent, Masked):  # A row of missing data that nothing selected may be NaN.
        other = where(_spread(cotangent.mask, out, other_labels, other.shape), other, 0)
    result: Any = contract(unmasked(cotangent), other, out, other_labels, own_labels)
    if isinstance(cotangent, Masked):
        result = Masked(result, _spread(cotangent.mask, out, own_labels, own.type.shape))
    return [result, None] if on_left else [None, result]


def _batch(
    mapped: Sequence[bool], x: Array, y: Array, left: Labels, right: Labels, out: Labels
) -> Any:
    return contract(x, y, (-1,) * mapped[0] + left, (-1,) * mapped[1] + right, (-1, *out))


contract_p: Primitive = Primitive(
    "contract",
    infer=_type,
    prepare=_prepare,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    masks="own",
    fresh=True,
)


def contract(
    x: Array, y: Array, left: Sequence[Any], right: Sequence[Any], out: Sequence[Any]
) -> Array:
    """Labels may be anything hashable; they are numbered so that equal products look equal."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*left, *right]))}
    left, right, out = (tuple(numbers[label] for label in labels) for labels in (left, right, out))
    product: Array = contract_p(x, y, left=left, right=right, out=out)
    return product


def matrix_product(x: Array, y: Array) -> Array:
    """The product of two stacks of matrices with the same leading axes."""
    batch = range(x.ndim - 2)
    return contract(x, y, [*batch, "i", "k"], [*batch, "k", "j"], [*batch, "i", "j"])
