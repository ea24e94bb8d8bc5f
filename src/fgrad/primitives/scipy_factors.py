"""Factorizations and solves that NumPy lacks. Importing this module needs SciPy."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy  # It imports scipy.linalg when that is first used, which takes a while.

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.primitive import Primitive
from fgrad.core.types import INT64, ArrayType
from fgrad.primitives.contraction import matrix_product
from fgrad.primitives.elementwise import accumulate
from fgrad.primitives.indexing import gather
from fgrad.primitives.linalg import (
    as_column,
    matrix_primitive,
    matrix_transpose,
    one_at_a_time,
    system_rules,
    triangle,
)
from fgrad.primitives.shapes import concatenate, pad, positions, slice_axis
from fgrad.primitives.spectra import leading_columns
from fgrad.primitives.triangular_factors import (
    completed_qr_tangents,
    leading_rows,
    lu_tangents,
    qr_types,
    unit_lower,
)


def _lapack(*arguments: Any) -> Any:
    return scipy.linalg.get_lapack_funcs(*arguments)


# ---- LU


def _swapped(pivots: Any, rows: int) -> list[int]:
    order = list(range(rows))
    for row, pivot in enumerate(pivots.tolist()):
        order[row], order[pivot] = order[pivot], order[row]
    return order


def _row_order(pivots: Any, rows: int) -> Any:
    orders = np.empty((*pivots.shape[:-1], rows), INT64)
    if pivots.size and not 0 <= pivots.min() <= pivots.max() < rows:
        raise located(IndexError, f"a pivot is out of bounds for a matrix of {rows} rows.")
    for index in np.ndindex(pivots.shape[:-1]):
        orders[index] = _swapped(pivots[index], rows)
    return orders


# The order of the rows after LAPACK's swaps.
row_order = matrix_primitive(
    "row_order",
    infer=lambda pivots, rows: pivots.with_shape((*pivots.shape[:-1], rows)).with_dtype(INT64),
    numpy=_row_order,
)


def take_rows(x: Array, order: Array) -> Array:
    taken: Array = gather(x, *[positions(order.shape, n) for n in range(order.ndim - 1)], order)
    return taken


def unpacked_lu(packed: Array) -> tuple[Array, Array]:
    count = min(packed.shape[-2:])
    return unit_lower(leading_columns(packed, count)), triangle(leading_rows(packed, count), False)


def _lu_types(a: ArrayType, ordered: bool) -> list[ArrayType]:
    pivots = a.with_shape((*a.shape[:-2], min(a.shape[-2:]))).with_dtype(np.int32)
    return [a, pivots, *[a.with_shape(a.shape[:-1]).with_dtype(INT64)] * ordered]


def _lu(a: Any, ordered: bool) -> list[Any]:
    packed, pivots = _lapack("getrf", [a])(a)[:2]
    return [packed, pivots, _swapped(pivots, len(a))] if ordered else [packed, pivots]


def _lu_jvp(operands: Sequence[Array], tangents: Sequence[Array], ordered: bool) -> Any:
    outputs, shape = lu(*operands, ordered=True), operands[0].shape
    parts = lu_tangents(*unpacked_lu(outputs[0]), take_rows(tangents[0], outputs[2]))
    padded = [pad(x, [(0, n - m) for n, m in zip(shape, x.shape)]) for x in parts]
    return outputs[: 2 + ordered], [accumulate(*padded), *[None] * (1 + ordered)]


# Both factors in one matrix, and the pivots, as from `scipy.linalg.lu_factor`; if `ordered`, also
# their `row_order`. The pullback then needs no call into Python, so it can run as native code.
lu: Primitive = one_at_a_time(
    "lu", _lu_types, _lu, joint_jvp=_lu_jvp, multiple_outputs=True, may_fail=False
)


# ---- QR with pivoting


def _pivoted_qr_types(a: ArrayType, mode: str) -> list[ArrayType]:
    return [*qr_types(a, mode), a.with_shape((*a.shape[:-2], a.shape[-1])).with_dtype(INT64)]


def _pivoted_qr(a: Any, mode: str) -> Any:
    own = {"complete": "full", "reduced": "economic", "r": "raw"}[mode]
    return scipy.linalg.qr(a, mode=own, pivoting=True, check_finite=False)[mode == "r" :]


def _pivoted_qr_jvp(operands: Sequence[Array], tangents: Sequence[Array], mode: str) -> Any:
    q, r, order = pivoted_qr(*operands, mode="reduced" if mode == "r" else mode)
    da, first = matrix_transpose(take_rows(matrix_transpose(tangents[0]), order)), int(mode == "r")
    return [q, r, order][first:], [*completed_qr_tangents(q, r, da), None][first:]


# The factors in one of NumPy's modes, and the order of the columns. The matrix is not empty.
pivoted_qr: Primitive = one_at_a_time(
    "pivoted_qr",
    _pivoted_qr_types,
    _pivoted_qr,
    joint_jvp=_pivoted_qr_jvp,
    multiple_outputs=True,
    may_fail=False,
)


# ---- Sylvester's equation


def narrowed(x: Any) -> Any:
    """Real if its values are, which makes LAPACK several times faster."""
    return x if x.dtype.kind == "c" and x.imag.any() else x.real


def product(*matrices: Any) -> Any:
    """By SciPy's BLAS. NumPy's has threads of its own, which would spin against SciPy's."""
    multiply = scipy.linalg.get_blas_funcs("gemm", matrices)
    return reduce(lambda x, y: multiply(1, x, y), matrices)


def _sylvester(a: Any, b: Any, q: Any) -> Any:
    if not (q.size and np.isfinite(a).all() and np.isfinite(b).all()):
        return np.nan
    if not any(narrowed(x).dtype.kind == "c" for x in (a, b, q)):
        a, b, q = a.real, b.real, q.real
    r, u = scipy.linalg.schur(a)
    s, v = (r, u) if np.array_equal(a, b) else scipy.linalg.schur(b)
    y, scale, _ = _lapack("trsyl", [q])(r, s, product(u.conj().T, q, v))
    return product(u, y / scale, v.conj().T)


def _sylvester_jvp(tangents: Sequence[Any], x: Array, a: Array, b: Array, q: Array) -> Any:
    da, db, dq = tangents
    sides = [
        -matrix_product(y, z) for y, z in ((da, x), (x, db)) if y is not None and z is not None
    ]
    return sylvester(a, b, reduce(accumulate, sides if dq is None else [dq, *sides]))


# `(a, b, q) -> x`, where `a @ x + x @ b = q`.
sylvester: Primitive = one_at_a_time(
    "sylvester",
    lambda a, b, q: q,
    _sylvester,
    jvp=_sylvester_jvp,
    transpose=lambda cotangent, a, b, q: [
        None,
        None,
        sylvester(matrix_transpose(a), matrix_transpose(b), cotangent),
    ],
)


# ---- banded systems
# Row `upper + d` of `bands` holds the diagonal that is `d` below the main one, by its columns.


def _shifted(x: Array, axis: int, distance: int) -> Array:
    """Moved towards the end of an axis, with zeros coming in."""
    lost = min(abs(distance), x.shape[axis])
    kept = slice_axis(x, axis, lost if distance < 0 else 0, x.shape[axis] - lost)
    widths = (0, lost) if distance < 0 else (lost, 0)
    return pad(kept, [widths if other == axis else (0, 0) for other in range(x.ndim)])


def _solve_banded_jvp(tangents: Sequence[Any], x: Array, bands: Array, b: Array, upper: int) -> Any:
    dbands, db = tangents
    sides = [] if db is None else [db]
    for row in range(0 if dbands is None else bands.shape[-2]):
        sides.append(_shifted(as_column(dbands[..., row, :]) * -x, x.ndim - 2, row - upper))
    return solve_banded(bands, reduce(accumulate, sides), upper=upper)


def _solve_transposed_bands(bands: Array, b: Array, upper: int) -> Any:
    axis = bands.ndim - 2
    rows = [slice_axis(bands, axis, row, 1) for row in range(bands.shape[axis])]
    moved = [_shifted(x, axis + 1, row - upper) for row, x in enumerate(rows)]
    return solve_banded(concatenate(moved[::-1], axis), b, upper=len(rows) - upper - 1)


solve_banded: Primitive = one_at_a_time(
    "solve_banded",
    lambda bands, b, upper: b,
    lambda bands, b, upper: scipy.linalg.solve_banded(
        (len(bands) - upper - 1, upper), bands, b, check_finite=False
    ),
    jvp=_solve_banded_jvp,
    **system_rules(lambda: solve_banded, _solve_transposed_bands),
)
