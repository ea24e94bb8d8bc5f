"""The product of a constant SciPy sparse matrix and an array.

The matrix arrives as the arrays that SciPy keeps for its format. They are ordinary operands, so
they are copied when a derivative keeps them, and no cache holds on to them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.primitive import Primitive, Rule
from fgrad.core.types import BOOL, ArrayType, Shape
from fgrad.primitives.shapes import linear, move_axis

# The attributes that say where each format's `data` lie.
STRUCTURES = {
    **dict.fromkeys(("csr", "csc", "bsr"), ("indices", "indptr")),
    "coo": ("row", "col"),
    "dia": ("offsets",),
}
_TRANSPOSED_FORMATS = {"csr": "csc", "csc": "csr"}


def matrix_maker(format: str, shape: Shape, transposed: bool) -> Callable[..., Any]:
    """A function from `(data, *structure)` to the SciPy matrix, or to its transpose.

    It fills in a copy of an empty matrix: SciPy's constructors take longer than a small product.
    """
    import scipy.sparse

    if transposed and format in _TRANSPOSED_FORMATS:
        return matrix_maker(_TRANSPOSED_FORMATS[format], shape[::-1], False)
    if transposed and format == "coo":
        make = matrix_maker(format, shape[::-1], False)
        return lambda data, row, column: make(data, column, row)
    empty = getattr(scipy.sparse, f"{format}_array")(shape)
    vars(empty).pop("indptr", None)  # It is as long as a side, and the result is cached.

    def filled_in(data: Any, *structure: Any) -> Any:
        matrix = object.__new__(type(empty))
        fields = {"coords": structure} if format == "coo" else zip(STRUCTURES[format], structure)
        vars(matrix).update(vars(empty))
        vars(matrix).update(fields, data=data)
        return matrix.T if transposed else matrix

    return filled_in


def _type(
    x: ArrayType, data: ArrayType, *_: ArrayType, format: str, shape: Shape, transposed: bool
) -> ArrayType:
    rows, columns = shape[::-1] if transposed else shape
    assert x.dtype == data.dtype and x.shape[0] == columns
    return x.with_shape((rows, *x.shape[1:]))


def _prepare(source: ArrayType, *types: ArrayType, **params: Any) -> Rule:
    make, shape = matrix_maker(**params), _type(source, *types, **params).shape
    flat = (source.shape[0], math.prod(shape[1:])) if source.ndim > 1 else source.shape
    # A COO matrix of one row gives a scalar, and so the result is always reshaped.
    return lambda x, *arrays: (make(*arrays) @ x.reshape(flat)).reshape(shape)


def _transpose(
    cotangent: Array, x: Any, data: Array, *structure: Array, transposed: bool, **params: Any
) -> list[Array]:
    if cotangent.dtype == BOOL:  # A mask, which reaches whatever a stored entry joins it to.
        data = filled(data.type.with_dtype(BOOL), True)
    return [sparse_product_p(cotangent, data, *structure, transposed=not transposed, **params)]


def _batch(mapped: Sequence[bool], x: Array, *arrays: Array, **params: Any) -> Array:
    assert not any(mapped[1:])
    product = sparse_product_p(move_axis(x, 0, x.ndim - 1), *arrays, **params)
    return move_axis(product, x.ndim - 1, 0)


# (columns, ...), data, *structure -> (rows, ...). `shape` is the matrix's before it is transposed.
sparse_product_p: Primitive = linear(
    "sparse_product", infer=_type, prepare=_prepare, transpose=_transpose, batch=_batch, fresh=True
)
