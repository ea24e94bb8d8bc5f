"""The gamma distribution, and those made from it. All have derivatives in their parameters."""

import math
import operator
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT64, DType, Shape
from fgrad.numpy.arguments import require
from fgrad.primitives.arithmetic import logistic
from fgrad.primitives.elementwise import convert, select, stop_gradient_p
from fgrad.primitives.expansions import gamma_quantile_slope
from fgrad.random.continuous import open_uniform, standard_normal
from fgrad.random.generator import static_shape, subkey
from fgrad.random.sampling import (
    as_quantile,
    draw,
    float_dtype,
    optional_shape,
    real_parameter,
    sample_shape,
    until_accepted,
)

log_gamma_quantile = as_quantile("log_gamma_quantile", gamma_quantile_slope)


def _log_gamma(key: Array, shape: Shape, dtype: DType, a: Array) -> Any:
    """Marsaglia and Tsang's method (2000). Logarithms keep the samples of a small `a` apart."""
    a = convert(a, FLOAT64)
    usable = (a > 0) & (a < math.inf)
    moving = select(usable, a, 1)
    fixed = stop_gradient_p(moving)
    centre = select(fixed < 1, fixed + 1, fixed) - 1 / 3

    def propose(key: Array) -> tuple[Any, Any]:
        normal = standard_normal(key, shape, FLOAT64)
        step = normal / fnp.sqrt(9 * centre)
        log_cube = 3 * fnp.log1p(select(step > -1, step, 0))
        bound = 0.5 * normal**2 + centre * (log_cube - step * (3 + step * (3 + step)))
        return log_cube, (step > -1) & (fnp.log(open_uniform(key, shape, FLOAT64, 2)) < bound)

    log_cube = until_accepted(key, propose, fnp.zeros(shape), fnp.zeros(shape, bool))
    # Below 1, a sample for a + 1 is scaled down.
    shrinking = select(fixed < 1, fnp.log(open_uniform(key, shape, FLOAT64)) / fixed, 0)
    sample = log_gamma_quantile(fnp.log(centre) + log_cube + shrinking, moving)
    limit = select(a == 0, -math.inf, select(a > 0, stop_gradient_p(a), math.nan))
    return select(usable, sample, limit)


def loggamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Any:
    """The logarithm of `gamma(key, a)`, finite even where that underflows."""
    return draw(_log_gamma, key, shape, float_dtype(dtype), a)


def _gamma(key: Array, shape: Shape, dtype: DType, a: Array) -> Any:
    return fnp.exp(_log_gamma(key, shape, dtype, a))


def gamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Gamma, with shape parameter `a` and scale 1."""
    return draw(_gamma, key, shape, float_dtype(dtype), a)


def _log_ratio(key: Array, shape: Shape, dtype: DType, a: Array, b: Array) -> Any:
    return _log_gamma(subkey(key, 1), shape, dtype, a) - _log_gamma(subkey(key, 2), shape, dtype, b)


def _beta(key: Array, shape: Shape, dtype: DType, a: Array, b: Array) -> Any:
    return logistic(_log_ratio(key, shape, dtype, a, b))


def beta(key: Any, a: Any, b: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Beta, on [0, 1]."""
    return draw(_beta, key, shape, float_dtype(dtype), a, b)


def _chisquare(key: Array, shape: Shape, dtype: DType, df: Array) -> Any:
    return 2 * _gamma(key, shape, dtype, df / 2)


def chisquare(key: Any, df: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Chi-square, with `df` degrees of freedom."""
    return draw(_chisquare, key, shape, float_dtype(dtype), df)


def _f(key: Array, shape: Shape, dtype: DType, above: Array, below: Array) -> Any:
    return fnp.exp(_log_ratio(key, shape, dtype, above / 2, below / 2)) * (below / above)


def f(key: Any, dfnum: Any, dfden: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Fisher's F, the ratio of two chi-square numbers, each over its degrees of freedom."""
    return draw(_f, key, shape, float_dtype(dtype), dfnum, dfden)


def _t(key: Array, shape: Shape, dtype: DType, df: Array) -> Any:
    half = select(df == math.inf, 1, df / 2)
    log_variance = fnp.log(half) - _log_gamma(subkey(key, 1), shape, dtype, half)
    return standard_normal(key, shape, dtype) * fnp.exp(select(df == math.inf, 0, log_variance / 2))


def t(key: Any, df: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Student's t, with `df` degrees of freedom."""
    return draw(_t, key, optional_shape(shape) or None, float_dtype(dtype), df)


def _maxwell(key: Array, shape: Shape, dtype: DType) -> Any:
    plane = -2 * fnp.log(open_uniform(key, shape, dtype, 2))
    return fnp.sqrt(plane + standard_normal(key, shape, dtype) ** 2)


def maxwell(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """The length of a standard normal vector in space."""
    return draw(_maxwell, key, shape, float_dtype(dtype))


def _generalized_normal(key: Array, shape: Shape, dtype: DType, p: Array) -> Any:
    size = fnp.exp(_log_gamma(key, shape, dtype, 1 / p) / p)
    return select(open_uniform(key, shape, dtype, 1) < 0.5, -size, size)


def generalized_normal(key: Any, p: Any, shape: Any = (), dtype: Any = None) -> Any:
    """With a density proportional to `exp(-abs(x) ** p)`."""
    return draw(_generalized_normal, key, optional_shape(shape) or None, float_dtype(dtype), p)


@operation(2)
def _ball(key: Array, p: Array, shape: Shape, dtype: DType) -> Any:
    """The construction of Barthe, Guedon, Mendelson and Naor (2005)."""
    require(not p.shape, f"p must be a scalar, not {p.type}.")
    p = real_parameter(p, FLOAT64)
    point = _generalized_normal(key, shape, FLOAT64, p)
    slack = -fnp.log(open_uniform(key, (*shape[:-1], 1), FLOAT64, 2))
    return convert(point / (fnp.sum(abs(point) ** p, -1, keepdims=True) + slack) ** (1 / p), dtype)


def ball(key: Any, d: int, p: Any = 2, shape: Any = (), dtype: Any = None) -> Any:
    """Uniform in the unit ball of the `p`-norm, with `d` coordinates along a new last axis."""
    return _ball(
        key, p, static_shape((*static_shape(shape), operator.index(d))), float_dtype(dtype)
    )


@operation(2)
def _dirichlet(key: Array, alpha: Array, shape: Shape | None, dtype: DType) -> Any:
    require(alpha.ndim, "alpha needs an axis, with one concentration for each component.")
    shape = (*sample_shape(shape, alpha.shape[:-1]), alpha.shape[-1])
    logarithms = _log_gamma(key, shape, dtype, real_parameter(alpha, FLOAT64))
    parts = fnp.exp(logarithms - fnp.max(stop_gradient_p(logarithms), -1, keepdims=True))
    return convert(parts / fnp.sum(parts, -1, keepdims=True), dtype)


def dirichlet(key: Any, alpha: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Points of the simplex, along the last axis. `shape` leaves that axis out."""
    return _dirichlet(key, alpha, optional_shape(shape), float_dtype(dtype))
