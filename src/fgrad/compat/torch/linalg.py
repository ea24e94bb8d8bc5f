"""`torch.linalg`, on `fgrad.numpy.linalg` and `fgrad.scipy.linalg`."""

from collections.abc import Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.torch import _products, _reductions
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._translation import (
    FUNCTIONS,
    Function,
    export,
    result_tuple,
    shared,
    translate,
)
from fgrad.core.array import Array
from fgrad.numpy import linalg
from fgrad.numpy.linalg import LinAlgError as LinAlgError

__getattr__ = missing_names(__name__)


def _scipy() -> Any:
    import fgrad.scipy.linalg

    return fgrad.scipy.linalg


def _of_matrix(name: str) -> Function:
    def body(A: Array) -> Any:
        return getattr(linalg, name)(A)

    return translate(body, name)


def _of_hermitian(name: str) -> Function:
    def body(A: Array, UPLO: str = "L") -> Any:
        return getattr(linalg, name)(A, UPLO)

    return translate(body, name)


inv, det, slogdet, svdvals, eig, eigvals = map(
    _of_matrix, ("inv", "det", "slogdet", "svdvals", "eig", "eigvals")
)
eigh, eigvalsh = map(_of_hermitian, ("eigh", "eigvalsh"))
vector_norm = translate(_reductions.vector_norm)
matmul = translate(_products.matmul, "matmul")


@translate
def cholesky(A: Array, upper: bool = False) -> Any:
    return linalg.cholesky(A, upper=upper)


@translate
def solve(A: Array, B: Array) -> Any:
    """Unlike in NumPy 2, a batch of vectors is told from a matrix by its shape."""
    if B.ndim > 1 and B.shape == A.shape[:-1]:
        return linalg.solve(A, B[..., None])[..., 0]
    return linalg.solve(A, B)


@translate
def solve_triangular(
    A: Array, B: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    x = _scipy().solve_triangular(
        A, B if left else B.mT, trans=int(not left), lower=not upper, unit_diagonal=unitriangular
    )
    return x if left else x.mT


@translate
def lstsq(A: Array, B: Array, rcond: float | None = None) -> Any:
    fields = "solution residuals rank singular_values"
    return result_tuple("linalg_lstsq", fields)(*linalg.lstsq(A, B, rcond))


@translate
def svd(A: Array, full_matrices: bool = True) -> Any:
    return linalg.svd(A, full_matrices)


@translate
def qr(A: Array, mode: str = "reduced") -> Any:
    if mode == "r":
        return result_tuple("linalg_qr", "Q R")(fnp.zeros(0, A.dtype), linalg.qr(A, mode))
    return linalg.qr(A, mode)


def _cutoff(A: Array, rtol: float | None) -> Any:
    return float(fnp.finfo(A.dtype).eps) * max(A.shape[-2:]) if rtol is None else rtol


@translate
def pinv(A: Array, *, rtol: float | None = None, hermitian: bool = False) -> Any:
    return linalg.pinv(A, rtol=_cutoff(A, rtol), hermitian=hermitian)


@translate
def matrix_rank(A: Array, *, rtol: float | None = None, hermitian: bool = False) -> Any:
    return linalg.matrix_rank(A, rtol=_cutoff(A, rtol), hermitian=hermitian)


@translate
def cond(A: Array, p: Any = None) -> Any:
    return linalg.cond(A, p)


@translate
def norm(
    A: Array, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    x = _reductions.require_floating("norm", _reductions.as_dtype(A, dtype))
    return linalg.norm(x, ord, dim, keepdim)


def matrix_norm(A: Any, ord: Any = "fro", dim: Any = (-2, -1), *args: Any, **options: Any) -> Any:
    return norm(A, ord, dim, *args, **options)


@shared()
def matrix_power(A: Array, n: int) -> Any:
    return linalg.matrix_power(A, n)


@shared()
def matrix_exp(A: Array) -> Any:
    return _scipy().expm(A)


@translate
def multi_dot(tensors: Sequence[Array]) -> Any:
    return linalg.multi_dot(tensors)


@translate
def vecdot(x: Array, y: Array, *, dim: int = -1) -> Any:
    return fnp.vecdot(x, y, axis=dim)


def cross(input: Any, other: Any, *, dim: int = -1) -> Any:
    return FUNCTIONS["cross"](input, other, dim)


def diagonal(A: Any, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    return A.diagonal(offset, dim1, dim2)


@shared()
def _cholesky_solve(input: Array, input2: Array, upper: bool = False) -> Any:
    return _scipy().cho_solve((input2, not upper), input)


@shared()
def _logdet(input: Array) -> Any:
    sign, size = linalg.slogdet(input)
    return size + fnp.log(sign)


@shared(method=False)
def _block_diag(*tensors: Array) -> Any:
    return _scipy().block_diag(*tensors)


for _name, _function in {
    "inverse": inv, "det": det, "slogdet": slogdet, "cholesky": cholesky, "pinverse": pinv,
}.items():  # fmt: skip
    export(_function, _name)
