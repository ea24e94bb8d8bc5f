"""Matrix and tensor products. As in PyTorch, their operands must have one dtype."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.torch._dtypes import promoted
from fgrad.compat.torch._elementwise import scaled
from fgrad.compat.torch._translation import Function, shared
from fgrad.core.array import Array
from fgrad.core.errors import located


def _alike(*arrays: Array) -> tuple[Array, ...]:
    if len({x.dtype for x in arrays}) > 1:
        listed = " and ".join(str(x.dtype) for x in arrays)
        problem = f"a product's operands must have the same dtype, not {listed}."
        raise located(ValueError, problem, "Convert one of them, with .float() or .double().")
    return arrays


def _product(name: str, compute: Function, *ranks: int) -> Function:
    def body(input: Array, other: Array) -> Any:
        if ranks and (input.ndim, other.ndim) != ranks:
            problem = f"{name} takes tensors of {ranks[0]} and {ranks[1]} dimensions, not shapes"
            raise located(ValueError, f"{problem} {input.shape} and {other.shape}.")
        return compute(*_alike(input, other))

    shared(name)(body)
    return body


def _added(product: Function) -> Function:
    def body(
        input: Array,
        mat1: Array,
        mat2: Array,
        *,
        beta: Array | None = None,
        alpha: Array | None = None,
    ) -> Any:
        """With a `beta` of 0, not even a NaN in `input` counts."""
        start = input if beta is None else fnp.where(beta == 0, 0, scaled(input, beta))
        return start + scaled(product(mat1, mat2), alpha)

    return body


matmul = _product("matmul", fnp.matmul)
_product("dot", fnp.matmul, 1, 1)
_product("vdot", fnp.vdot, 1, 1)
_product("inner", fnp.inner)
shared("addmm")(_added(_product("mm", fnp.matmul, 2, 2)))
shared("addmv")(_added(_product("mv", fnp.matmul, 2, 1)))
shared("baddbmm")(_added(_product("bmm", fnp.matmul, 3, 3)))


@shared("outer", "ger")
def _outer(input: Array, vec2: Array) -> Any:
    return fnp.outer(*promoted(input, vec2))


@shared()
def _kron(input: Array, other: Array) -> Any:
    return fnp.kron(*promoted(input, other))


@shared()
def _cross(input: Array, other: Array, dim: int | None = None) -> Any:
    return fnp.cross(*_alike(input, other), axis=input.shape.index(3) if dim is None else dim)


@shared()
def _trace(input: Array) -> Any:
    if input.ndim != 2:
        raise located(ValueError, f"trace takes a matrix, not shape {input.shape}.")
    return fnp.trace(input)


@shared(method=False)
def _tensordot(a: Array, b: Array, dims: Any = 2) -> Any:
    a, b = _alike(a, b)
    return fnp.tensordot(a, b, dims)


@shared(method=False)
def _einsum(equation: str, *operands: Array) -> Any:
    return fnp.einsum(equation, *promoted(*operands))
