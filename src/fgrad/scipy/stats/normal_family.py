"""The normal distribution, and those made from it."""

import math
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.numpy import where
from fgrad.primitives.expansions import LOG_ROOT_TWO_PI, piecewise
from fgrad.scipy import special
from fgrad.scipy.stats.univariate import HALF_LINE, INFINITY, continuous

_ROOT_HALF = math.sqrt(0.5)


def _log_density(z: Array) -> Any:
    return -0.5 * z**2 - LOG_ROOT_TWO_PI


def _half_log_tail(z: Array) -> Any:
    near = lambda z: fnp.log1p(-special.erf(z * _ROOT_HALF))
    return piecewise(z < 1, z, (near, 0), (lambda z: special.log_ndtr(-z) + math.log(2), 1))


norm = continuous(
    "norm",
    symmetric=True,
    logpdf=_log_density,
    cdf=special.ndtr,
    logcdf=special.log_ndtr,
    ppf=special.ndtri,
)
halfnorm = continuous(
    "halfnorm",
    support=HALF_LINE,
    logpdf=lambda z: _log_density(z) + math.log(2),
    cdf=lambda z: special.erf(z * _ROOT_HALF),
    logsf=_half_log_tail,
    ppf=lambda q: special.erfinv(q) / _ROOT_HALF,
    isf=lambda q: -special.ndtri(q / 2),
)


def _lognormal_log_density(z: Array, s: Array) -> Any:
    log_z = fnp.log(where(z == 0, 1, z))
    return where(z == 0, -INFINITY, _log_density(log_z / s) - log_z - fnp.log(s))


lognorm = continuous(
    "lognorm",
    "s",
    HALF_LINE,
    logpdf=_lognormal_log_density,
    logcdf=lambda z, s: special.log_ndtr(fnp.log(z) / s),
    logsf=lambda z, s: special.log_ndtr(-fnp.log(z) / s),
    ppf=lambda q, s: fnp.exp(s * special.ndtri(q)),
    isf=lambda q, s: fnp.exp(-s * special.ndtri(q)),
)
# Its tails are left out: the formula for them, with Owen's T, cancels on the thin side.
skewnorm = continuous(
    "skewnorm",
    "a",
    (-INFINITY, INFINITY),
    fnp.isfinite,
    logpdf=lambda z, a: _log_density(z) + special.log_ndtr(a * z) + math.log(2),
)


def _log_mass(low: Array, high: Array) -> Any:
    """The logarithm of the normal mass between two points, each of which may be infinite."""
    mirrored = low > -high  # The lower tail is the accurate one.
    low, high = where(mirrored, -high, low), where(mirrored, -low, high)
    log_low, log_high = norm.logcdf(low), norm.logcdf(high)
    return log_high + special.xlogy(1, -fnp.expm1(log_low - log_high))


def _truncated_quantile(below: Array, above: Array, a: Array, b: Array) -> Any:
    """The point with these shares of the mass below it and above it."""

    def log_tail(start: Array, share: Array) -> Any:
        return fnp.logaddexp(norm.logcdf(start), fnp.log(share) + _log_mass(a, b))

    lower, upper = log_tail(a, below), log_tail(-b, above)
    z = special.ndtri_exp(where(lower < upper, lower, upper))
    return where(lower < upper, z, -z)


truncnorm = continuous(
    "truncnorm",
    "a b",
    lambda a, b: (a, b),
    lambda a, b: a < b,
    logpdf=lambda z, a, b: _log_density(z) - _log_mass(a, b),
    logcdf=lambda z, a, b: special.log_expit(_log_mass(a, z) - _log_mass(z, b)),
    logsf=lambda z, a, b: special.log_expit(_log_mass(z, b) - _log_mass(a, z)),
    ppf=lambda q, a, b: _truncated_quantile(q, 1 - q, a, b),
    isf=lambda q, a, b: _truncated_quantile(1 - q, q, a, b),
)
