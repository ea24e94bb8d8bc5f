"""Matrix and tensor products, all of which are `contract`."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.numpy.arguments import axis_numbers, integers, promoted, reject, require
from fgrad.numpy.composite import composite
from fgrad.numpy.manipulation import diagonal, moveaxis, ravel, stack
from fgrad.numpy.ufuncs import IMPLEMENTATIONS, ufunc
from fgrad.primitives.contraction import contract
from fgrad.primitives.elementwise import conjugate, convert
from fgrad.primitives.shapes import reduce_sum, reshape, transpose, without

Term = tuple[Array, list[Any]]  # An operand and its axes' labels.
# Trying every order takes a time that grows faster than the factorial of the number of operands.
_MOST_FOR_FULL_SEARCH = 5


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


def labelled_product(
    terms: Sequence[Term], out: Sequence[Any], name: str, path: Any = None
) -> Array:
    """Einstein summation, as products of pairs. `path` is their order, as in `np.einsum_path`."""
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

    for step in path or _cheapest_path([labels for _, labels in pending], out, extents):
        x, left = pending.pop(max(step))
        for number in sorted(step, reverse=True)[1:]:
            y, right = pending.pop(number)
            needed = {*out, *(label for _, labels in pending for label in labels)}
            kept = [n for n in dict.fromkeys(right + left) if n in needed] if pending else list(out)
            x, left = contract(y, x, right, left, kept), kept
        pending.append((x, left))
    require(len(pending) == 1, f"{name}: the path {path} does not use up the operands.")
    return transpose(pending[0][0], [pending[0][1].index(label) for label in out])


def _cheapest_path(terms: list[list[Any]], out: Sequence[Any], extents: dict[Any, int]) -> Any:
    if len(terms) <= 2:
        return [range(len(terms))]
    numbers = {label: number for number, label in enumerate(extents)}
    arguments: list[Any] = []
    for labels in terms:
        stand_in = np.broadcast_to(False, [extents[label] for label in labels])
        arguments += [stand_in, [numbers[label] for label in labels]]
    search: Any = ("optimal" if len(terms) <= _MOST_FOR_FULL_SEARCH else "greedy", sys.maxsize)
    return np.einsum_path(*arguments, [numbers[label] for label in out], optimize=search)[0][1:]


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


def dot(a: Any, b: Any, out: None = None) -> Any:
    if out is not None:
        reject("dot", out=out)
    return _dot(a, b, "dot")


def inner(a: Any, b: Any, /) -> Any:
    return _dot(a, b, "inner")


@composite
def outer(a: Array, b: Array, out: None = None) -> Any:
    return ravel(a)[:, None] * ravel(b)


@composite
def vdot(a: Array, b: Array) -> Any:
    return _dot(conjugate(ravel(a)), ravel(b), "vdot")


def _has_axes(name: str, a: Array, b: Array, first: int, second: int) -> None:
    require(a.ndim >= first and b.ndim >= second, f"{name}: {a.type} or {b.type} lacks an axis.")


def _matvec(a: Array, x: Array) -> Any:
    _has_axes("matvec", a, x, 2, 1)
    return _matmul(a, x[..., None])[..., 0]


def _vecmat(x: Array, a: Array) -> Any:
    _has_axes("vecmat", x, a, 1, 2)
    return _matmul(conjugate(x)[..., None, :], a)[..., 0, :]


matvec, vecmat = ufunc(np.matvec, _matvec), ufunc(np.vecmat, _vecmat)


@composite
def vecdot(x1: Array, x2: Array, *, axis: int = -1, keepdims: bool = False) -> Any:
    x1, x2 = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    _require_equal("vecdot", x1, x2, [x1.ndim - 1], [x2.ndim - 1])
    terms = [(x, list(range(-x.ndim, 0))) for x in (conjugate(x1), x2)]
    product = labelled_product(terms, range(-max(x1.ndim, x2.ndim), -1), "vecdot")
    return moveaxis(product[..., None], -1, axis) if keepdims else product


IMPLEMENTATIONS[np.vecdot] = vecdot


@composite
def kron(a: Array, b: Array) -> Any:
    rank = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, [n for extent in outer for n in (extent, 1)])
    b = reshape(b, [n for extent in inner for n in (1, extent)])
    return reshape(a * b, [m * n for m, n in zip(outer, inner)])


@composite
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = (list(moveaxis(x, each, 0)) for x, each in zip(promoted(a, b), (axisa, axisb)))
    require({len(u), len(v)} <= {2, 3}, "cross takes vectors of length 2 or 3.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]

    def term(i: int, j: int) -> Any:
        return u[i] * v[j] if i < len(u) and j < len(v) else 0

    parts = [term(i, j) - term(j, i) for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, axisc)
