"""Samplers that factorize a matrix."""

import operator
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.core.types import DType, Shape, checked_dtype
from fgrad.numpy.arguments import common_dtype, one_of, require
from fgrad.primitives.elementwise import convert
from fgrad.random.continuous import normal
from fgrad.random.generator import static_shape
from fgrad.random.sampling import (
    float_dtype,
    optional_shape,
    real_parameter,
    sample_shape,
    working_dtype,
)


def _square_root(cov: Array, method: str) -> Any:
    if one_of("method", method, "cholesky", "eigh", "svd") == "cholesky":
        return fnp.linalg.cholesky(cov)
    if method == "svd":
        vectors, variances, _ = fnp.linalg.svd(cov)
    else:
        variances, vectors = fnp.linalg.eigh(cov)
        # Rounding leaves the zero eigenvalues of a singular matrix a little on either side.
        noise = cov.shape[-1] * fnp.finfo(cov.dtype).eps * abs(variances[..., -1:])
        variances = fnp.where(abs(variances) <= noise, 0, variances)
    return vectors * fnp.sqrt(variances)[..., None, :]


@operation(3)
def _multivariate_normal(
    key: Array, mean: Array, cov: Array, shape: Shape | None, dtype: DType | None, method: str
) -> Any:
    require(
        mean.ndim and cov.shape[-2:] == mean.shape[-1:] * 2,
        f"mean and cov need shapes (..., n) and (..., n, n), not {mean.shape} and {cov.shape}.",
    )
    given = common_dtype([mean, cov])
    dtype = dtype or float_dtype(given if given.kind == "f" else None)
    mean, cov = (real_parameter(x, working_dtype(dtype)) for x in (mean, cov))
    shape = sample_shape(shape, mean.shape[:-1], cov.shape[:-2])
    noise = normal(key, (*shape, mean.shape[-1]), mean.dtype)
    mixing = fnp.swapaxes(_square_root(cov, method), -1, -2)
    mixed = noise @ mixing if cov.ndim == 2 else (noise[..., None, :] @ mixing)[..., 0, :]
    return convert(mean + mixed, dtype)


def multivariate_normal(
    key: Any, mean: Any, cov: Any, shape: Any = None, dtype: Any = None, method: str = "cholesky"
) -> Any:
    """Normal vectors, along the last axis. `shape` leaves that axis out.

    For a singular covariance, use the method "eigh" or "svd".
    """
    dtype = None if dtype is None else float_dtype(dtype)
    return _multivariate_normal(key, mean, cov, optional_shape(shape), dtype, method)


@operation(1)
def _orthogonal(key: Array, shape: Shape, rows: int, columns: int, dtype: DType) -> Any:
    tall = (*shape, max(rows, columns), min(rows, columns))
    q, r = fnp.linalg.qr(normal(key, tall, dtype if dtype.kind == "c" else working_dtype(dtype)))
    # LAPACK's choice of signs is not random, so it is undone.
    q = q * fnp.sign(fnp.diagonal(r, 0, -2, -1))[..., None, :]
    return convert(q if rows >= columns else fnp.swapaxes(q, -1, -2), dtype)


def orthogonal(key: Any, n: int, shape: Any = (), dtype: Any = None, m: int | None = None) -> Any:
    """Uniformly random `n` by `m` matrices, square by default, with orthonormal rows or columns."""
    dtype = float_dtype(None) if dtype is None else checked_dtype(dtype)
    require(dtype.kind in "fc", f"orthogonal needs a floating-point or complex dtype, not {dtype}.")
    rows, columns = static_shape((n, n if m is None else operator.index(m)))
    return _orthogonal(key, static_shape(shape), rows, columns, dtype)
