"""NaN for the derivatives that a repeated eigenvalue or singular value leaves undefined.

A change that couples two tied vectors makes them jump. The rules in `spectra` leave the jump out.
That is right for the space that they span, but not for a matrix rebuilt from values and vectors,
where the jump times the opening gap is a finite term. No linear rule can supply that term.

Forward mode cannot know what will be built, so it marks the vectors that jump. A pullback knows
whether the values are used, and marks nothing if they are not.

`vectors` are the eigenvectors, or the left and the right singular vectors, as columns.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.primitive import Primitive
from fgrad.core.types import ArrayType, array_type
from fgrad.primitives.elementwise import Masked, unmasked
from fgrad.primitives.linalg import matrix_primitive, per_matrix
from fgrad.primitives.shapes import broadcast, reduce_sum
from fgrad.primitives.spectra import tie_width


def _ties(values: Any, vectors: Sequence[Any]) -> tuple[Any, Any]:
    """The pairs of tied values, and the singular values that tie with a null space or a phase."""
    sizes = abs(values)
    widths = tie_width(sizes[..., None] + sizes[..., None, :], sizes.max(-1)[..., None, None])
    pairs = abs(values[..., None] - values[..., None, :]) <= widths
    pairs &= ~np.eye(values.shape[-1], dtype=bool)
    left, right = vectors[0], vectors[-1]
    if len(vectors) == 1 or (left.shape[-2] == right.shape[-2] and left.dtype.kind != "c"):
        return pairs, np.zeros(values.shape, bool)
    return pairs, 2 * sizes <= widths.diagonal(0, -2, -1)


def _matters(part: Any, whole: Any) -> Any:
    """Whether elements are more than rounding errors, for sums of the elements of `whole`."""
    return abs(part) > np.finfo(whole.dtype).eps ** 0.75 * abs(whole).max((-2, -1), keepdims=True)


def _split(operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """`(*vectors, *their tangents or cotangents)`."""
    return operands[: len(operands) // 2], operands[len(operands) // 2 :]


def _marked_tangents(da: Any, values: Any, dvalues: Any, *rest: Any) -> list[Any]:
    """NaN for the tied vectors whose tangents leave part of `da` unexplained."""
    (vectors, tangents), count = _split(rest), values.shape[-1]
    pairs, zeros = _ties(values, vectors)
    tied = pairs.any(-1) | zeros
    if not tied.any():
        return [dvalues, *tangents]
    thin = [(x[..., :count], dx[..., :count]) for x, dx in zip(vectors, tangents)]
    is_general = values.dtype.kind == "c"  # From `eig`, whose vectors need not be orthogonal.
    changes = [da, da.conj().mT] if is_general or len(vectors) > 1 else [(da + da.conj().mT) / 2]
    s, ds, marked = values[..., None, :], dvalues[..., None, :], list(map(np.array, tangents))
    for out, change, (u, du), (v, dv) in zip(marked, changes, thin, thin[::-1]):
        turn = np.linalg.solve(v, dv) if is_general else v.conj().mT @ dv
        lost = change @ v + (u * s) @ turn - du * s - u * ds
        jumps = tied & _matters(lost, change).any(-2)
        np.copyto(out[..., :count], np.nan, where=jumps[..., None, :])
    return [dvalues, *marked]


def _marked_cotangents(values: Any, weights: Any, *rest: Any) -> list[Any]:
    """NaN for a matrix's share, if the cotangents could be those of a matrix rebuilt at a tie."""
    (vectors, cotangents), count = _split(rest), values.shape[-1]
    pairs, zeros = _ties(values, vectors)
    share = np.zeros((*vectors[0].shape[:-1], vectors[-1].shape[-2]), vectors[0].dtype)
    if pairs.any() or zeros.any():
        row = weights[..., None, :]
        uneven = _matters(row.mT - row, row)
        for x, cotangent in zip(vectors, cotangents):
            uneven |= _matters(x[..., :count].mT @ cotangent[..., :count], cotangent)
        lost = (pairs & uneven).any(-1) | (zeros & _matters(row, row)[..., 0, :])
        np.copyto(share, np.nan, where=lost.any(-1)[..., None, None])
    return [share, weights, *cotangents]


def _matrix_type(vectors: Sequence[Any]) -> ArrayType:
    left, right = vectors[0], vectors[-1]
    return array_type((*left.shape[:-1], right.shape[-2]), left.dtype)


def _dense(given: Sequence[Any], types: Sequence[ArrayType]) -> list[Any]:
    return [filled(type, 0) if x is None else unmasked(x) for x, type in zip(given, types)]


def _masked_as(cotangents: Sequence[Any], shares: Sequence[Array]) -> list[Any]:
    pairs = zip(cotangents, shares)
    return [Masked(share, c.mask) if isinstance(c, Masked) else share for c, share in pairs]


def _transposed_tangents(cotangents: Sequence[Any], _: Any, values: Array, *rest: Any) -> list[Any]:
    (weights, *turns), vectors = cotangents, _split(rest[1:])[0]
    share = None
    if weights is not None and any(turn is not None for turn in turns):
        dense = _dense(cotangents, [x.type for x in (values, *vectors)])
        share, *passed = marked_cotangents(values, dense[0], *vectors, *dense[1:])
        if isinstance(weights, Masked):
            used = per_matrix(reduce_sum(weights.mask, [values.ndim - 1]))
            share = Masked(share, broadcast(used, share.shape))
        weights, *turns = _masked_as(cotangents, passed)
    return [share, None, weights, *[None] * len(turns), *turns]


def _transposed_cotangents(cotangents: Sequence[Any], values: Array, _: Any, *rest: Any) -> Any:
    vectors = _split(rest)[0]
    da, dvalues, *turns = _dense(
        cotangents, [_matrix_type(vectors), *[x.type for x in (values, *vectors)]]
    )
    passed = _masked_as(cotangents[1:], marked_tangents(da, values, dvalues, *vectors, *turns))
    return [None, passed[0], *[None] * len(turns), *passed[1:]]


def _cotangents_jvp(tangents: Sequence[Any], _: Any, values: Array, *rest: Array) -> Any:
    vectors, moved = _split(rest[1:])[0], [tangents[1], *_split(tangents[2:])[1]]
    if moved[0] is None or all(x is None for x in moved[1:]):
        return [None, *moved]
    weights, *turns = _dense(moved, [x.type for x in (values, *vectors)])
    return marked_cotangents(values, weights, *vectors, *turns)


def _watched_jvp(tangents: Sequence[Any], outputs: Sequence[Array], *operands: Array) -> Any:
    values, *vectors, a = operands
    if not a.size or any(tangent is None for tangent in tangents):
        return tangents[:-1]
    return marked_tangents(tangents[-1], values, tangents[0], *vectors, *tangents[1:-1])


_PASSING = {"multiple_outputs": True, "may_fail": False, "fresh": False}
# `(da, values, dvalues, *vectors, *dvectors) -> dvalues, *dvectors`
marked_tangents: Primitive = matrix_primitive(
    "marked_tangents",
    infer=lambda da, values, dvalues, *rest: [dvalues, *_split(rest)[1]],
    numpy=_marked_tangents,
    jvp=lambda tangents, *_: [tangents[2], *_split(tangents[3:])[1]],
    transpose=_transposed_tangents,
    masks="own",
    **_PASSING,
)
# Its transpose: `(values, weights, *vectors, *cotangents) -> a's share, weights, *cotangents`
marked_cotangents: Primitive = matrix_primitive(
    "marked_cotangents",
    infer=lambda values, weights, *rest: [_matrix_type(_split(rest)[0]), weights, *_split(rest)[1]],
    numpy=_marked_cotangents,
    jvp=_cotangents_jvp,
    transpose=_transposed_cotangents,
    masks="own",
    **_PASSING,
)
# `(values, *vectors, a) -> values, *vectors`, for the factors of `a` on their way to the user.
watched: Primitive = matrix_primitive(
    "watched",
    infer=lambda *types: types[:-1],
    numpy=lambda *operands: operands[:-1],
    jvp=_watched_jvp,
    is_identity=True,
    **_PASSING,
)
