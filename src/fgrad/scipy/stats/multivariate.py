"""Distributions of vectors."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.numpy import where
from fgrad.numpy.arguments import require
from fgrad.primitives.expansions import LOG_ROOT_TWO_PI
from fgrad.primitives.linalg import solve_triangular
from fgrad.scipy.special import betaln, gammaln, xlogy
from fgrad.scipy.stats.distribution import REQUIRED, Distribution, Function, densities, nan_unless


def _whitened(x: Array, centre: Array, spread: Array) -> tuple[int, Any, Any]:
    """The dimension, the squared Mahalanobis distance, and half the log-determinant.

    The spread is a variance, a vector of variances or a stack of matrices.
    """
    size = centre.shape[-1] if centre.ndim else spread.shape[-1] if spread.ndim else 1
    if size == 1 and x.shape != (1,) and x.ndim < 2:
        x = x[..., None]
    require(
        x.shape[-1:] == (size,) and spread.shape[-2:] in ((), (size,), (size, size)),
        f"points of shape {x.shape}, a centre of shape {centre.shape} and a covariance of shape "
        f"{spread.shape} do not have one dimension.",
    )
    offset = x - centre
    if spread.ndim < 2:
        variances = fnp.broadcast_to(nan_unless(spread > 0, spread), (size,))
        return size, fnp.sum(offset**2 / variances, -1), 0.5 * fnp.sum(fnp.log(variances))
    factor = fnp.linalg.cholesky(spread)
    # One inverse serves every point, through a matrix product.
    identity = fnp.broadcast_to(fnp.eye(size, dtype=x.dtype), factor.shape)
    whitening = fnp.swapaxes(solve_triangular(factor, identity, lower=True), -1, -2)
    white = (
        offset @ whitening if spread.ndim == 2 else (offset[..., None, :] @ whitening)[..., 0, :]
    )
    return size, fnp.sum(white**2, -1), fnp.sum(fnp.log(fnp.diagonal(factor, 0, -2, -1)), -1)


def _normal_logpdf(x: Array, mean: Array, cov: Array) -> Any:
    size, distance, half_log_determinant = _whitened(x, mean, cov)
    return -0.5 * distance - (half_log_determinant + size * LOG_ROOT_TWO_PI)


def _student_logpdf(x: Array, loc: Array, shape: Array, df: Array) -> Any:
    size, distance, half_log_determinant = _whitened(x, loc, shape)
    normal = df == math.inf
    df = where(normal, 1, nan_unless(df > 0, df))
    constant = math.lgamma(size / 2) - betaln(df / 2, size / 2) - size / 2 * fnp.log(math.pi * df)
    finite = constant - (df + size) / 2 * fnp.log1p(distance / df)
    return where(normal, -0.5 * distance - size * LOG_ROOT_TWO_PI, finite) - half_log_determinant


def _is_off_simplex(x: Array, axis: int) -> Any:
    tolerance = max(1e-6, math.sqrt(np.finfo(x.dtype).eps))
    return fnp.any(x < 0, axis) | (abs(fnp.sum(x, axis) - 1) > tolerance)


def _dirichlet_logpdf(x: Array, alpha: Array) -> Any:
    require(
        alpha.ndim == 1 and x.ndim and alpha.size - len(x) in (0, 1),
        f"alpha must be a vector, and the first axis of x as long or one shorter, but their shapes "
        f"are {alpha.shape} and {x.shape}.",
    )
    if len(x) < alpha.size:
        x = fnp.concatenate([x, 1 - fnp.sum(x, 0, keepdims=True)])
    alpha = nan_unless(alpha > 0, alpha)
    constant = gammaln(fnp.sum(alpha)) - fnp.sum(gammaln(alpha))
    powers = fnp.sum(xlogy(fnp.reshape(alpha - 1, (-1,) + (1,) * (x.ndim - 1)), x), 0)
    return where(_is_off_simplex(x, 0), -math.inf, powers + constant)


def _multinomial(logarithm: bool) -> Function:
    def formula(x: Array, n: Array, p: Array) -> Any:
        require(
            p.ndim and x.shape[-1:] == p.shape[-1:],
            f"counts of shape {x.shape} and probabilities of shape {p.shape} need one last axis.",
        )
        fractional = fnp.any((x < 0) | (fnp.floor(x) < x), -1)
        outside = fractional | (abs(fnp.sum(x, -1) - n) > 0)
        x = where(outside[..., None], 0, x)
        total = gammaln(n + 1) - fnp.sum(gammaln(x + 1), -1)
        if logarithm:
            result = where(outside, -math.inf, total + fnp.sum(xlogy(x, p), -1))
        else:  # A probability of 0 is kept out of the logarithm, where its slope would be lost.
            edges = fnp.prod(where(p == 0, p, 1) ** x, -1)
            inner = fnp.exp(total + fnp.sum(xlogy(x, where(p == 0, 1, p)), -1))
            result = where(outside, 0, edges * inner)
        return nan_unless(~_is_off_simplex(p, -1) & (n >= 0), result)

    return formula


multivariate_normal = Distribution(
    "multivariate_normal", {"mean": 0, "cov": 1}, **densities(_normal_logpdf)
)
multivariate_t = Distribution(
    "multivariate_t", {"loc": 0, "shape": 1, "df": 1}, **densities(_student_logpdf)
)
dirichlet = Distribution("dirichlet", {"alpha": REQUIRED}, **densities(_dirichlet_logpdf))
multinomial = Distribution(
    "multinomial",
    {"n": REQUIRED, "p": REQUIRED},
    logpmf=_multinomial(True),
    pmf=_multinomial(False),
)
