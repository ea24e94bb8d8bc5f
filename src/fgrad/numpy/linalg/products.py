"""Products and powers of matrices, and the Array API's forms of NumPy's own products."""

import operator
from typing import Any

from numpy.linalg import LinAlgError

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import apply, operation
from fgrad.numpy import manipulation, products, reductions
from fgrad.numpy.arguments import axis_number, reject
from fgrad.numpy.linalg.operands import require_matrices
from fgrad.numpy.linalg.systems import inv
from fgrad.primitives import linalg


@operation(1)
def _matrix_power(a: Array, exponent: int) -> Any:
    require_matrices("matrix_power", a, square=True)
    if exponent == 0:
        return linalg.identity_like(a)
    result = base = inv(a) if exponent < 0 else a
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def matrix_power(a: Any, n: int) -> Any:
    return _matrix_power(a, operator.index(n))


def _multi_dot(*arrays: Array) -> Any:
    if len(arrays) < 2:
        raise located(ValueError, "multi_dot needs at least two arrays.")
    if len(arrays) == 2:
        return products.dot(*arrays)
    if any(x.ndim != 2 for x in arrays[1:-1]) or {arrays[0].ndim, arrays[-1].ndim} - {1, 2}:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise located(
            LinAlgError, f"multi_dot needs matrices, or vectors at the ends, not {shapes}."
        )
    edges = [1 if arrays[0].ndim == 1 else len(arrays[0]), *map(len, arrays[1:])]
    edges.append(1 if arrays[-1].ndim == 1 else arrays[-1].shape[1])
    # For each run of arrays: the fewest multiplications that it takes, and where to cut it.
    best = {(start, start + 1): (0, 0) for start in range(len(arrays))}
    for count in range(2, len(arrays) + 1):
        for start, stop in zip(range(len(arrays)), range(count, len(edges))):
            outer = edges[start] * edges[stop]
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + outer * edges[cut], cut)
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Any:
        cut = best[start, stop][1]
        return product(start, cut) @ product(cut, stop) if cut else arrays[start]

    return product(0, len(arrays))


def multi_dot(arrays: Any, *, out: None = None) -> Any:
    """The product of a chain of matrices, in the order that takes the fewest multiplications."""
    reject("multi_dot", out=out)
    return apply(_multi_dot, list(arrays))


@operation(2)
def _cross(x1: Array, x2: Array, axis: int) -> Any:
    if any(x.shape[axis_number(axis, x.ndim)] != 3 for x in (x1, x2)):
        problem = f"cross needs 3 elements on axis {axis}, not shapes {x1.shape} and {x2.shape}."
        raise located(ValueError, problem)
    return products.cross(x1, x2, axis=axis)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return _cross(x1, x2, operator.index(axis))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return products.vecdot(x1, x2, axis=axis)


@operation(2)
def outer(x1: Array, x2: Array, /) -> Any:
    if x1.ndim != 1 or x2.ndim != 1:
        raise located(ValueError, f"outer needs two vectors, not shapes {x1.shape} and {x2.shape}.")
    return products.outer(x1, x2)


def matrix_transpose(x: Any, /) -> Any:
    return manipulation.matrix_transpose(x)


def matmul(x1: Any, x2: Any, /) -> Any:
    return products.matmul(x1, x2)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return products.tensordot(x1, x2, axes)


def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return manipulation.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return reductions.trace(x, offset, -2, -1, dtype)
