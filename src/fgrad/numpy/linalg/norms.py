"""Norms, condition numbers and ranks. Where a norm is zero, so is its slope."""

import math
from collections.abc import Callable
from typing import Any

from numpy.linalg import LinAlgError

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import INT64, Shape
from fgrad.numpy.arguments import axis_numbers, inexact, one_of, static_axis
from fgrad.numpy.linalg.decompositions import svd
from fgrad.numpy.linalg.operands import matrices
from fgrad.numpy.linalg.systems import rank_cutoff
from fgrad.primitives import linalg
from fgrad.primitives.arithmetic import length_root
from fgrad.primitives.contraction import contract
from fgrad.primitives.elementwise import (
    conjugate,
    convert,
    imag,
    real,
    select,
    where,
)
from fgrad.primitives.reductions import max_p, min_p
from fgrad.primitives.shapes import reduce_sum, reshape, transpose, without
from fgrad.primitives.spectra import singular_values

# From this size on, one product of a whole array with itself beats squaring and summing.
_PRODUCT_SIZE = 4096
_MATRIX_ORDERS = None, "fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf


def _flat_at_zero(function: Callable[[Array], Array], x: Array, value: float = 0) -> Array:
    """`function(x)`, which is `value` at zero, with a slope of zero there in place of infinity."""
    zero = x == 0
    result: Array = select(zero, value, function(select(zero, 1, x)))
    return result


def _extremum(x: Array, axes: Shape, largest: bool) -> Array:
    """Of sizes, so the largest of none is zero."""
    if largest and any(x.shape[axis] == 0 for axis in axes):
        return filled(x.type.with_shape(without(x.shape, axes)), 0)
    found: Array = (max_p if largest else min_p)(x, axes=tuple(sorted(axes))) if axes else x
    return found


def _length(x: Array, axes: Shape) -> Any:
    if len(axes) == x.ndim and x.size >= _PRODUCT_SIZE:
        total = contract(conjugate(x), x, range(x.ndim), range(x.ndim), ())
        return length_root(real(total) if x.dtype.kind == "c" else total)
    squares = real(x) ** 2 + imag(x) ** 2 if x.dtype.kind == "c" else x**2
    return length_root(reduce_sum(squares, axes))


def _of_vectors(x: Array, order: Any, axes: Shape) -> Any:
    if isinstance(order, str):
        raise located(ValueError, f"{order!r} is not an order of a vector norm.")
    if order in (None, 2):
        return _length(x, axes)
    sizes = abs(x)
    if order in (math.inf, -math.inf):
        return _extremum(sizes, axes, order > 0)
    if order in (0, 1):
        return reduce_sum(sizes if order else convert(x != 0, sizes.dtype), axes)
    if order >= 2:
        powers = sizes**order
    else:
        powers = _flat_at_zero(lambda y: y**order, sizes, 0 if order > 0 else math.inf)
    total = reduce_sum(powers, axes)
    return _flat_at_zero(lambda y: y ** (1 / order), total, 0 if order > 0 else math.inf)


def _of_matrices(x: Array, order: Any, axes: Shape) -> Any:
    one_of("the order of a matrix norm", order, *_MATRIX_ORDERS)
    if order in (None, "fro", "f"):
        return _length(x, axes)
    x = transpose(x, [*without(range(x.ndim), axes), *axes])
    last = (x.ndim - 2,)
    if order not in ("nuc", 2, -2):
        sums = reduce_sum(abs(x), [x.ndim - 2 if abs(order) == 1 else x.ndim - 1])
        return _extremum(sums, last, order > 0)
    s = _flat_at_zero(lambda y: y, singular_values(matrices("norm", x)))
    return reduce_sum(s, last) if order == "nuc" else _extremum(s, last, order > 0)


@operation(1)
def _norm(x: Array, order: Any, axis: Any, keepdims: bool, of: Any) -> Array:
    axes = axis_numbers(axis, x.ndim)
    if of is None:
        if len(axes) not in (1, 2) and (axis is not None or order is not None):
            raise located(
                ValueError,
                f"norm takes one axis or two, not {len(axes)}.",
                "For the norm of any axes as one vector, use vector_norm.",
            )
        of = _of_matrices if len(axes) == 2 else _of_vectors
    result: Array = of(inexact(x), order, axes)
    kept = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    return reshape(result, kept) if keepdims else result


def _order(order: Any) -> Any:
    """As a static argument, of which equal values must act alike."""
    return order if order is None or isinstance(order, str) else float(order)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return _norm(x, _order(ord), static_axis(axis), keepdims, None)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _norm(x, _order(ord), static_axis(axis), keepdims, _of_vectors)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(x, _order(ord), (-2, -1), keepdims, _of_matrices)


@operation(1)
def _cond(x: Array, order: Any) -> Any:
    by_values = order in (None, 2, -2)
    x = matrices("cond", x, square=not by_values)
    if 0 in x.shape[-2:]:
        raise located(LinAlgError, f"cond is not defined for empty matrices, of shape {x.shape}.")
    axes = x.ndim - 2, x.ndim - 1
    if by_values:
        s = singular_values(x)
        largest, least = (_extremum(s, axes[:1], which) for which in (True, False))
        above, below = (least, largest) if order == -2 else (largest, least)
        return where(below == 0, math.inf, above / select(below == 0, 1, below))
    singular = linalg.slogdet(x)[0] == 0
    inverse = linalg.inverse(select(linalg.per_matrix(singular), linalg.identity_like(x), x))
    return where(
        singular, math.inf, _of_matrices(x, order, axes) * _of_matrices(inverse, order, axes)
    )


def cond(x: Any, p: Any = None) -> Any:
    return _cond(x, _order(p))


@operation(2)
def _matrix_rank(a: Array, tolerance: Array, kind: str, hermitian: bool) -> Array:
    if a.ndim < 2:
        return convert(reduce_sum(a != 0, range(a.ndim)), INT64)
    a = matrices("matrix_rank", a)
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if kind != "absolute":
        tolerance = _extremum(s, (s.ndim - 1,), True) * (
            tolerance if kind == "relative" else rank_cutoff(a)
        )
    counted = convert(s > linalg.as_column(tolerance), INT64)
    return reduce_sum(counted, [counted.ndim - 1])


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise located(ValueError, "matrix_rank takes tol or rtol, not both.")
    if tol is not None:
        return _matrix_rank(A, tol, "absolute", bool(hermitian))
    if rtol is not None:
        return _matrix_rank(A, rtol, "relative", bool(hermitian))
    return _matrix_rank(A, 0.0, "default", bool(hermitian))
