"""Operators between fgrad's arrays and constant SciPy sparse matrices.

SciPy knows neither `__array_ufunc__` nor `__array_priority__` here. `A @ x` first converts `x`
with `np.asanyarray`, and leaves the product to `x.__rmatmul__` only if that gives a 0-d array of
objects. So `__array__` gives one, to that caller alone.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.operation import Operation, apply
from fgrad.core.types import FLOAT32, Shape
from fgrad.numpy.arguments import require
from fgrad.numpy.ufuncs import OPERATIONS
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import move_axis, reshape, without
from fgrad.primitives.sparse import STRUCTURES, sparse_product_p

# The shape of the array of objects that each of SciPy's methods must see. COO's `dot` rejects a
# 0-d one, and otherwise ignores it and goes on to `@`.
_STAND_INS = {"_matmul_dispatch": (), "dot": (0,)}


def deferring(to_numpy: Callable[..., Any]) -> Callable[..., Any]:
    """An `__array__` method that makes SciPy's sparse matrices hand their products over."""

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        caller = sys._getframe(1)
        shape = _STAND_INS.get(caller.f_code.co_name)
        if shape is not None and caller.f_globals.get("__package__") == "scipy.sparse":
            _check_rank(caller.f_locals["self"])
            return np.empty(shape, object)
        return to_numpy(self, dtype, copy)

    return __array__


def _check_rank(matrix: Any) -> None:
    require(len(matrix.shape) <= 2, "fgrad multiplies only by sparse arrays of one or two axes.")


def sparse_operator(operation: Operation, a: Any, b: Any) -> Any:
    """An operator's result if it is a product with a sparse matrix, or else NotImplemented."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not (sparse.issparse(a) or sparse.issparse(b)):
        return NotImplemented
    on_left = sparse.issparse(a)
    matrix, x = (a, b) if on_left else (b, a)
    # For SciPy's older matrix classes, `*` is the matrix product too.
    is_star = operation is OPERATIONS[np.multiply] and sparse.isspmatrix(matrix)
    if operation is not OPERATIONS[np.matmul] and not is_star:
        return NotImplemented
    _check_rank(matrix)
    shape = tuple(map(int, matrix.shape))
    if len(shape) == 1:
        matrix = matrix.tocoo().reshape((1, -1) if on_left else (-1, 1))
    elif matrix.format not in STRUCTURES:
        matrix = matrix.tocsr()
    dtype = np.promote_types(matrix.dtype, x.dtype)
    # Converted now, so that a compiled program sees a constant. SciPy has no float16.
    data = matrix.data.astype(FLOAT32 if dtype == np.float16 else dtype, copy=False)
    structure = [getattr(matrix, name) for name in STRUCTURES[matrix.format]]
    return apply(sparse_matmul, (x, data, *structure), (matrix.format, shape, on_left))


def sparse_matmul(x: Array, data: Array, *rest: Any) -> Array:
    *structure, format, shape, on_left = rest
    require(x.ndim > 0, "a product with a sparse matrix does not take a scalar. Scale its result.")
    axis = max(x.ndim - 2, 0) if on_left else x.ndim - 1
    shapes = f"{shape} and {x.shape}" if on_left else f"{x.shape} and {shape}"
    is_aligned = x.shape[axis] == shape[-1 if on_left else 0]
    require(is_aligned, f"matmul: shapes {shapes} are not aligned.")
    whole: Shape = shape if len(shape) == 2 else (1, *shape) if on_left else (*shape, 1)
    columns = move_axis(convert(x, data.dtype), axis, 0)
    product = sparse_product_p(
        columns, data, *structure, format=format, shape=whole, transposed=not on_left
    )
    if len(shape) == 1:
        return reshape(product, without(x.shape, [axis]))
    return move_axis(product, 0, axis)
