"""Operators between fgrad's arrays and constant SciPy sparse matrices.

SciPy knows neither `__array_ufunc__` nor `__array_priority__` here. `A @ x` first converts `x`
with `np.asanyarray`, and leaves the product to `x.__rmatmul__` only if that gives a 0-d array of
objects. So `__array__` gives one, to that caller alone.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.core.graph import KnownTapeTracer
from fgrad.core.operation import Operation, apply
from fgrad.core.stateful import Stateful
from fgrad.core.types import FLOAT32, Shape, array_type
from fgrad.core.watching import WATCH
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
            if len(caller.f_locals["self"].shape) > 2:
                raise _too_many_axes()
            return np.empty(shape, object)
        return to_numpy(self, dtype, copy)

    return __array__


def _too_many_axes() -> ValueError:
    return located(ValueError, "fgrad multiplies only by sparse arrays of one or two axes.")


@cache
def _multiplies(operation: Operation, kind: type) -> bool:
    """Whether this operator of this class is a sparse matrix product."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not issubclass(kind, (sparse.sparray, sparse.spmatrix)):
        return False
    # For SciPy's older matrix classes, `*` is the matrix product too.
    is_star = operation is OPERATIONS[np.multiply] and issubclass(kind, sparse.spmatrix)
    return is_star or operation is OPERATIONS[np.matmul]


def sparse_operator(operation: Operation, a: Any, b: Any) -> Any:
    """An operator's result if it is a product with a sparse matrix, or else NotImplemented."""
    on_left = not isinstance(a, (Array, Stateful))
    matrix, x = (a, b) if on_left else (b, a)
    kind: type = type(matrix)
    if not _multiplies(operation, kind):
        return NotImplemented
    shape = matrix.shape
    if len(shape) > 2:
        raise _too_many_axes()
    # With nothing to record or convert, the product is SciPy's own.
    if on_left and type(x) is Array and type(value := x.value) is np.ndarray and not WATCH.watcher:
        is_plain = len(shape) == 2 and value.ndim <= 2 and value.shape[:1] == shape[1:]
        if is_plain and matrix.dtype is value.dtype and shape[0] > 1:
            product = matrix @ value
            return Array(product, array_type(product.shape, product.dtype))
    shape = tuple(map(int, shape))
    if len(shape) == 1:
        matrix = matrix.tocoo().reshape((1, -1) if on_left else (-1, 1))
    elif matrix.format not in STRUCTURES:
        matrix = matrix.tocsr()
    dtype = np.promote_types(matrix.dtype, x.dtype)
    # Converted now, so that a compiled program sees a constant. SciPy has no float16.
    data = matrix.data.astype(FLOAT32 if dtype == np.float16 else dtype, copy=False)
    format = matrix.format
    arrays = [data, *map(matrix.__getattribute__, STRUCTURES[format])]
    if type(x) is KnownTapeTracer:  # The tape copies them anyway, and so `apply` has a shortcut.
        arrays = list(map(as_array, arrays))
    return apply(sparse_matmul, (x, *arrays), (format, shape, on_left))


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
