"""The determinant, whose derivatives of every order exist at singular matrices too."""

from typing import Any

import numpy as np

from fgrad.core.conversion import compact
from fgrad.primitives.linalg import matrix_primitive, trace_of_product, with_derivatives


def _products_of_others(x: Any) -> Any:
    """For each element, the product of the others on the last axis, without dividing."""
    before, after = np.ones_like(x), np.ones_like(x)
    np.cumprod(x[..., :-1], -1, out=before[..., 1:])
    np.cumprod(x[..., :0:-1], -1, out=after[..., -2::-1])
    return before * after


def _diagonalized(a: Any) -> tuple[Any, Any, Any, Any]:
    """`left @ a @ right` is `diag(s)`, and `det(a)` is `phase * prod(s)`."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    phase = np.where(finite, np.linalg.det(u @ vh)[..., None, None], np.nan)
    return u.mT.conj(), s, vh.mT.conj(), phase


def _plain_adjugate(a: Any) -> Any:
    """`det(a) * inv(a)`, which is accurate however nearly singular `a` is, since both factors come
    from the same elimination. The SVD takes over where either one leaves the range of floats."""
    determinant = np.linalg.det(a)[..., None, None]
    usable = np.abs(determinant) >= np.finfo(float).tiny
    result = np.linalg.inv(a if usable.all() else np.where(usable, a, np.eye(a.shape[-1])))
    result *= determinant
    if not (usable.all() and np.isfinite(result).all()):
        rest = ~(usable & np.isfinite(result)).all((-2, -1))
        left, s, right, phase = _diagonalized(a[rest])
        result[rest] = phase * (right * _products_of_others(s)[..., None, :]) @ left
    return result


def _adjugate_derivative(a: Any, *directions: Any) -> Any:
    size = a.shape[-1]
    left, s, right, phase = _diagonalized(a)
    if len(directions) == 1:
        on_diagonal = np.eye(size, dtype=bool)
        pairs = np.where(
            on_diagonal, 0, _products_of_others(np.where(on_diagonal, 1, s[..., None, :]))
        )
        e = left @ directions[0] @ right
        change = np.where(on_diagonal, pairs @ e.diagonal(0, -2, -1)[..., None], -pairs * e)
        return phase * (right @ change @ left)
    # The derivative one order lower is a polynomial along the last direction, so a mean over
    # points of a circle gives its slope exactly. The radius is where its terms are of like size.
    *others, last = directions
    length = np.linalg.norm(last, axis=(-2, -1), keepdims=True)
    scale = s[..., max(size - len(directions) - 2, 0), None, None]
    radius = np.where(scale == 0, 1, scale) / np.where(length == 0, 1, length)
    steps = [radius * np.exp(2j * np.pi * turn / size) for turn in range(size)]
    mean = sum(_adjugate_derivative(a + step * last, *others) / step for step in steps) / size
    return np.where(length == 0, 0, mean if a.dtype.kind == "c" else mean.real)


def _adjugate(a: Any, *directions: Any) -> Any:
    if a.shape[-1] <= len(directions) or not a.size:  # Past the polynomial's degree.
        return np.zeros(a.shape, a.dtype)
    # Under vmap, as in a Hessian, one matrix is repeated for all directions: factorize it once.
    distinct = np.broadcast_to(compact(a), compact(a).shape[:-2] + a.shape[-2:])
    wide = distinct.astype(np.promote_types(a.dtype, float), copy=False)
    with np.errstate(all="ignore"):
        result = _adjugate_derivative(wide, *directions) if directions else _plain_adjugate(wide)
    return np.array(np.broadcast_to(result, a.shape), a.dtype)


adjugate = with_derivatives("adjugate", _adjugate, may_fail=False)

det = matrix_primitive(
    "det",
    infer=lambda a: a.with_shape(a.shape[:-2]),
    numpy=np.linalg.det,
    jvp=lambda tangents, out, a: trace_of_product(adjugate(a), tangents[0]),
    may_fail=False,
)
