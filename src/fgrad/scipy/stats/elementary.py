"""Continuous distributions whose formulas are elementary functions."""

import math
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.numpy import where
from fgrad.primitives.expansions import log1p_ratio, piecewise
from fgrad.scipy import special
from fgrad.scipy.special import xlogy
from fgrad.scipy.stats.distribution import Distribution, Function
from fgrad.scipy.stats.univariate import HALF_LINE, INFINITY, continuous

_LOG_TWO = math.log(2)

uniform = continuous(
    "uniform",
    support=(0, 1),
    logpdf=lambda z: 0 * z,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
)


# ---- those whose survival function is exp(-hazard), for a cumulative hazard with an inverse


def _by_hazard(
    name: str, shapes: str, support: Any, hazard: Function, inverse: Function, **others: Any
) -> Distribution:
    return continuous(
        name,
        shapes,
        support,
        logsf=lambda *arguments: -hazard(*arguments),
        ppf=lambda q, *shapes: inverse(-fnp.log1p(-q), *shapes),
        isf=lambda q, *shapes: inverse(-fnp.log(q), *shapes),
        **others,
    )


def _generalized_log(z: Array, c: Array) -> Any:
    """log(1 + c z) / c, which is smooth through c = 0."""
    return z * log1p_ratio(c * z)


def _generalized_exp(h: Array, c: Array) -> Any:
    return h * special.exprel(c * h)


def _reciprocal(c: Array) -> Any:
    return 1 / where(c == 0, 1, c)


def _generalized_pareto_log_density(z: Array, c: Array) -> Any:
    end = c * z == -1
    inside = -(c + 1) * _generalized_log(where(end, 0, z), c)
    return where(end, xlogy(c + 1, 0), inside)


expon = _by_hazard("expon", "", HALF_LINE, lambda z: z, lambda h: h, logpdf=lambda z: -z)
rayleigh = _by_hazard(
    "rayleigh",
    "",
    HALF_LINE,
    lambda z: 0.5 * z**2,
    lambda h: fnp.sqrt(2 * h),
    logpdf=lambda z: xlogy(1, z) - 0.5 * z**2,
)
weibull_min = _by_hazard(
    "weibull_min",
    "c",
    HALF_LINE,
    lambda z, c: z**c,
    lambda h, c: h ** (1 / c),
    logpdf=lambda z, c: fnp.log(c) + xlogy(c - 1, z) - z**c,
)
pareto = _by_hazard(
    "pareto",
    "b",
    (1, INFINITY),
    lambda z, b: b * fnp.log(z),
    lambda h, b: fnp.exp(h / b),
    logpdf=lambda z, b: fnp.log(b) - (b + 1) * fnp.log(z),
)
genpareto = _by_hazard(
    "genpareto",
    "c",
    lambda c: (0, where(c < 0, -_reciprocal(c), INFINITY)),
    _generalized_log,
    _generalized_exp,
    valid=fnp.isfinite,
    logpdf=_generalized_pareto_log_density,
)


# ---- extreme values


def _gumbel_log_density(z: Array) -> Any:
    return -z - fnp.exp(-z)


gumbel_l = _by_hazard(
    "gumbel_l",
    "",
    (-INFINITY, INFINITY),
    fnp.exp,
    fnp.log,
    logpdf=lambda z: _gumbel_log_density(-z),
)
gumbel_r = continuous(
    "gumbel_r",
    support=(-INFINITY, INFINITY),
    logpdf=_gumbel_log_density,
    logcdf=lambda z: -fnp.exp(-z),
    ppf=lambda q: -fnp.log(-fnp.log(q)),
    isf=lambda q: -fnp.log(-fnp.log1p(-q)),
)


def _extreme_log_density(z: Array, c: Array) -> Any:
    end = c * z == 1
    gumbel = _generalized_log(where(end, 0, z), -c)
    return where(end, xlogy(1 - c, 0), _gumbel_log_density(gumbel) + c * gumbel)


genextreme = continuous(
    "genextreme",
    "c",
    lambda c: (where(c < 0, _reciprocal(c), -INFINITY), where(c > 0, _reciprocal(c), INFINITY)),
    fnp.isfinite,
    logpdf=_extreme_log_density,
    logcdf=lambda z, c: -fnp.exp(-_generalized_log(z, -c)),
    ppf=lambda q, c: _generalized_exp(-fnp.log(-fnp.log(q)), -c),
    isf=lambda q, c: _generalized_exp(-fnp.log(-fnp.log1p(-q)), -c),
)


# ---- others


def _cauchy_log_density(z: Array) -> Any:
    far = lambda z: 2 * fnp.log(abs(z)) + fnp.log1p((1 / z) ** 2)  # The square would overflow.
    near = lambda z: fnp.log1p(z**2)
    return -math.log(math.pi) - piecewise(abs(z) > 1, z, (far, 1), (near, 0))


def _cauchy_ppf(q: Array) -> Any:
    tail = lambda q: where(q < 0.5, -1 / fnp.tan(math.pi * q), 1 / fnp.tan(math.pi * (1 - q)))
    centre = lambda q: fnp.tan(math.pi * (q - 0.5))
    return piecewise(abs(q - 0.5) > 0.25, q, (tail, 0.25), (centre, 0.5))


def _laplace_logcdf(z: Array) -> Any:
    upper = lambda z: fnp.log1p(-0.5 * fnp.exp(-z))
    return piecewise(z < 0, z, (lambda z: z - _LOG_TWO, 0), (upper, 0))


cauchy = continuous(
    "cauchy",
    symmetric=True,
    logpdf=_cauchy_log_density,
    cdf=lambda z: fnp.arctan2(1, -z) / math.pi,
    ppf=_cauchy_ppf,
)
halfcauchy = continuous(
    "halfcauchy",
    support=HALF_LINE,
    logpdf=lambda z: _cauchy_log_density(z) + _LOG_TWO,
    cdf=lambda z: fnp.arctan(z) * (2 / math.pi),
    sf=lambda z: fnp.arctan2(1, z) * (2 / math.pi),
    ppf=lambda q: fnp.tan(math.pi / 2 * q),
    isf=lambda q: 1 / fnp.tan(math.pi / 2 * q),
)
laplace = continuous(
    "laplace",
    symmetric=True,
    logpdf=lambda z: -abs(z) - _LOG_TWO,
    logcdf=_laplace_logcdf,
    ppf=lambda q: where(q < 0.5, fnp.log(2 * q), -fnp.log(2 - 2 * q)),
)
logistic = continuous(
    "logistic",
    symmetric=True,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
)
vonmises = continuous(
    "vonmises",
    "kappa",
    valid=lambda kappa: kappa >= 0,
    # The slope of |kappa| cancels that of i0e's own factor, even at 0.
    logpdf=lambda z, kappa: (
        -2 * kappa * fnp.sin(z / 2) ** 2
        + (kappa - abs(kappa) - fnp.log(2 * math.pi * special.i0e(kappa)))
    ),
)
wrapcauchy = continuous(
    "wrapcauchy",
    "c",
    (0, 2 * math.pi),
    lambda c: (c > 0) & (c < 1),
    logpdf=lambda z, c: fnp.log(
        (1 - c) * (1 + c) / (2 * math.pi * ((1 - c) ** 2 + 4 * c * fnp.sin(z / 2) ** 2))
    ),
)
