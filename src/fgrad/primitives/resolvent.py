"""The linear solve behind the derivatives of eigenvectors and singular vectors.

An eigenvector `v` of `a` with eigenvalue `w` changes by `-y`, where `(a - w) y = da v` once the
eigenvectors that tie with `v` are projected out of both sides. `resolvent` solves that for all
columns at once in the basis of eigenvectors. But its own derivative is written in terms of `da`,
not of that basis, so a column depends only on itself and on its ties. Hence an eigenvector, or the
space that a group of tied ones spans, has correct derivatives of every order, whatever ties there
are among the others.

Singular vectors are the eigenvectors `[u, v] / sqrt(2)` of `[[0, a], [a', 0]]`, whose other
eigenvectors are their mirror images `[u, -v] / sqrt(2)` and a null space.

The operands are `a`; the eigenvectors `right`; `left`, with `left.T @ right` the identity; the
right-hand sides `b`; and weights, which are the reciprocal gaps between eigenvalues, with zero for
what is projected out. The weights follow from `a`, so their own tangents are not needed. For
singular vectors there are three: to each other, to the mirror images, and to the null space.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.primitive import Primitive
from fgrad.primitives.contraction import matrix_product
from fgrad.primitives.elementwise import accumulate, conjugate, select
from fgrad.primitives.linalg import adjoint, matrix_primitive, matrix_transpose
from fgrad.primitives.shapes import concatenate, slice_axis


def halves(z: Array, rows: int) -> tuple[Array, Array]:
    """The `u` and the `v` of stacked singular vectors."""
    axis = z.ndim - 2
    return slice_axis(z, axis, 0, rows), slice_axis(z, axis, rows, z.shape[axis] - rows)


def stacked(top: Array, bottom: Array) -> Array:
    return concatenate([top, bottom], top.ndim - 2)


def _resolve(a: Any, right: Any, left: Any, b: Any, *weights: Any) -> Any:
    if len(weights) == 1:
        return right @ (weights[0] * (left.mT @ b))
    parts = slice(a.shape[-2]), slice(a.shape[-2], None)
    top, bottom = (left[..., part, :].mT @ b[..., part, :] for part in parts)
    direct, mirrored = weights[0] * (top + bottom), weights[1] * (top - bottom)
    y = np.empty(b.shape, b.dtype)
    for part, own, sums in zip(parts, (top, bottom), (direct + mirrored, direct - mirrored)):
        vectors, out = right[..., part, :], y[..., part, :]
        has_null_space = vectors.shape[-2] > vectors.shape[-1]
        np.matmul(vectors, sums - 2 * own * weights[2] if has_null_space else sums, out=out)
        if has_null_space:
            out += b[..., part, :] * weights[2]
    return y


def _jvp(
    tangents: Sequence[Any],
    y: Array,
    a: Array,
    right: Array,
    left: Array,
    b: Array,
    *weights: Array,
) -> Any:
    da, dright, dleft, db = tangents[:4]
    rows = a.shape[-2]

    def changed(z: Array) -> Array:
        if len(weights) == 1:
            return matrix_product(da, z)
        u, v = halves(z, rows)
        return stacked(matrix_product(da, v), matrix_product(adjoint(da), u))

    def mirror(z: Array) -> Array:
        u, v = halves(z, rows)
        return stacked(u, -v)

    def through_ties(outer: Array, dual: Array, z: Array, gaps: Array) -> Array:
        return matrix_product(
            outer, select(gaps == 0, matrix_product(matrix_transpose(dual), z), 0)
        )

    sides = [] if db is None else [db]
    outside = []
    if da is not None:
        sides += [through_ties(y, left, changed(right), weights[0]), -changed(y)]
    views: list[Callable[[Array], Array]] = [lambda z: z, mirror]
    for view, gaps in zip(views, weights):
        if dright is not None:
            sides.append(-through_ties(view(dright), view(left), b, gaps))
        if dleft is not None:
            outside.append(-through_ties(view(right), view(dleft), y, gaps))
    inside = [resolvent(a, right, left, reduce(accumulate, sides), *weights)] if sides else []
    return reduce(accumulate, inside + outside) if inside + outside else None


def _transpose(cotangent: Array, a: Array, right: Array, left: Array, _: Any, *weights: Any) -> Any:
    transposed = matrix_transpose(a) if len(weights) == 1 else conjugate(a)
    return [None, None, None, resolvent(transposed, left, right, cotangent, *weights)]


resolvent: Primitive = matrix_primitive(
    "resolvent",
    infer=lambda a, right, left, b, *weights: b,
    numpy=_resolve,
    jvp=_jvp,
    transpose=_transpose,
    may_fail=False,
)
