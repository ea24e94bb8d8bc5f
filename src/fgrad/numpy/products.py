"""Matrix and tensor products, all of which are `contract`."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import apply, operation
from fgrad.numpy.arguments import axis_numbers, integers, promoted
from fgrad.numpy.manipulation import diagonal, ravel
from fgrad.numpy.ufuncs import ufunc
from fgrad.primitives.contraction import contract
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reduce_sum, reshape, transpose, without

Term = tuple[Array, list[Any]]  # An operand and its axes' labels.


def _prepared(x: Array, labels: list[Any], extents: dict[Any, int], needed: set[Any]) -> Term:
    """Take diagonals for repeated labels, drop broadcast axes, and sum what nothing else needs."""
    ones = [axis for axis, label in enumerate(labels) if x.shape[axis] != extents[label]]
    x, labels = reshape(x, without(x.shape, ones)), list(without(labels, ones))
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            x, labels = diagonal(x, 0, *pair), [*without(labels, pair), label]
    lone = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduce_sum(x, lone), list(without(labels, lone))


def labelled_product(terms: Sequence[Term], out: Sequence[Any], name: str) -> Array:
    """Einstein summation. At each step it multiplies the pair that leaves the least data."""
    extents: dict[Any, int] = {}
    for x, labels in terms:
        for label, extent in zip(labels, x.shape, strict=True):
            if 1 not in (extent, extents.get(label, 1)) and extents[label] != extent:
                listed = " and ".join(str(x.shape) for x, _ in terms)
                raise located(
                    ValueError,
                    f"{name}: shapes {listed} do not fit, as {extents[label]} != {extent}.",
                )
            extents[label] = extents.get(label, 1) if extent == 1 else extent
    real_labels = [
        [label for label, n in zip(labels, x.shape) if n == extents[label]] for x, labels in terms
    ]
    pending = [
        _prepared(x, labels, extents, {*out, *itertools.chain(*without(real_labels, [number]))})  # type: ignore[arg-type]
        for number, (x, (_, labels)) in enumerate(zip(promoted(*[x for x, _ in terms]), terms))
    ]

    def surviving(pair: tuple[int, int]) -> list[Any]:
        elsewhere = {
            *out,
            *(label for n, (_, labels) in enumerate(pending) if n not in pair for label in labels),
        }
        return [
            label
            for label in dict.fromkeys(pending[pair[0]][1] + pending[pair[1]][1])
            if label in elsewhere
        ]

    def growth(pair: tuple[int, int]) -> int:
        return math.prod(extents[label] for label in surviving(pair)) - sum(
            pending[n][0].size for n in pair
        )

    while len(pending) > 1:
        pair = min(itertools.combinations(range(len(pending)), 2), key=growth)
        kept = surviving(pair) if len(pending) > 2 else list(out)
        (y, right), (x, left) = pending.pop(pair[1]), pending.pop(pair[0])
        pending.append((contract(x, y, left, right, kept), kept))
    return transpose(pending[0][0], [pending[0][1].index(label) for label in out])


def _require_equal(
    name: str, a: Array, b: Array, first: Sequence[int], second: Sequence[int]
) -> None:
    if [a.shape[axis] for axis in first] != [b.shape[axis] for axis in second]:
        problem = f"{name}: shapes {a.shape} and {b.shape} are not aligned."
        raise located(
            ValueError,
            problem,
            f"Axes {list(first)} of the first must match axes {list(second)} of the second.",
        )


def _matmul(a: Array, b: Array) -> Array:
    if not a.ndim or not b.ndim:
        raise located(ValueError, "matmul does not take scalars.", "Use * to scale an array.")
    _require_equal("matmul", a, b, [a.ndim - 1], [max(b.ndim - 2, 0)])
    rows, columns = ["i"] * (a.ndim > 1), ["j"] * (b.ndim > 1)
    left, right = [*range(2 - a.ndim, 0), *rows, "k"], [*range(2 - b.ndim, 0), "k", *columns]
    return labelled_product(
        [(a, left), (b, right)], [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns], "matmul"
    )


matmul = ufunc(np.matmul, _matmul, promote=False)


@operation(2)
def _tensordot(a: Array, b: Array, first: Any, second: Any, name: str) -> Array:
    first, second = axis_numbers(first, a.ndim), axis_numbers(second, b.ndim)
    _require_equal(name, a, b, first, second)
    left = list(range(a.ndim))
    right = [
        first[second.index(axis)] if axis in second else a.ndim + axis for axis in range(b.ndim)
    ]
    dtype = np.result_type(a.dtype, b.dtype)
    return contract(
        convert(a, dtype),
        convert(b, dtype),
        left,
        right,
        [*without(left, first), *without(right, second)],
    )


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else axes
    return _tensordot(a, b, integers(first), integers(second), "tensordot")


@operation(2)
def _dot(a: Array, b: Array, name: str) -> Any:
    if not a.ndim or not b.ndim:
        return _tensordot(a, b, (), (), name)
    return _tensordot(a, b, (-1,), (-2 if b.ndim > 1 and name == "dot" else -1,), name)


def dot(a: Any, b: Any) -> Any:
    return _dot(a, b, "dot")


def inner(a: Any, b: Any, /) -> Any:
    return _dot(a, b, "inner")


def outer(a: Any, b: Any) -> Any:
    return tensordot(ravel(a), ravel(b), 0)


def _labels(subscript: str, ndim: int) -> list[Any]:
    """Letters label themselves, and the axes under "..." are numbered from the right."""
    before, dots, after = subscript.partition("...")
    hidden = ndim - len(before) - len(after)
    if (
        not all(letter.isalpha() for letter in before + after)
        or hidden < 0
        or (hidden and not dots)
    ):
        raise located(ValueError, f"einsum: the subscript {subscript!r} does not fit {ndim} axes.")
    return [*before, *range(-hidden, 0), *after]


def _einsum(*arguments: Any) -> Array:
    *operands, subscripts = arguments
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(operands):
        raise located(
            ValueError, f"einsum: {subscripts!r} does not describe {len(operands)} operand(s)."
        )
    terms = [(x, _labels(subscript, x.ndim)) for x, subscript in zip(operands, inputs.split(","))]
    used = [label for _, labels in terms for label in labels]
    hidden = len({label for label in used if isinstance(label, int)})
    if not arrow:
        output = "..." + "".join(
            sorted(x for x in used if isinstance(x, str) and used.count(x) == 1)
        )
    out = _labels(output, len(output.replace("...", "")) + hidden)
    if len(set(out)) < len(out) or not set(out) <= set(used):
        raise located(
            ValueError, f"einsum: each output label of {subscripts!r} must be an input's, once."
        )
    return labelled_product(terms, out, "einsum")


def einsum(subscripts: str, /, *operands: Any, optimize: Any = True) -> Any:
    """Like `np.einsum`. It always chooses the order of the products itself."""
    return apply(_einsum, operands, (subscripts,))
