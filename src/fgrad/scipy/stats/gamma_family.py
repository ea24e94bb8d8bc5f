"""Distributions whose tails are incomplete gamma and beta functions."""

import math
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.numpy import where
from fgrad.scipy import special
from fgrad.scipy.special import betaln, gammaln, xlog1py, xlogy
from fgrad.scipy.special.beta_family import student_log_density, upper_beta
from fgrad.scipy.stats.distribution import Distribution, Function
from fgrad.scipy.stats.univariate import HALF_LINE, INFINITY, continuous

# ---- functions of a gamma variable


def _from_gamma(
    name: str, shape: str, to_gamma: Function, back: Function, logpdf: Function, order: int = 1
) -> Distribution:
    """`to_gamma(z, shape)` gives the arguments of `gammainc`, and `back` undoes it."""
    lower, upper = (special.gammainc, special.gammaincc)[::order]
    lower_inverse, upper_inverse = (special.gammaincinv, special.gammainccinv)[::order]
    return continuous(
        name,
        shape,
        HALF_LINE,
        logpdf=logpdf,
        cdf=lambda z, a: lower(*to_gamma(z, a)),
        sf=lambda z, a: upper(*to_gamma(z, a)),
        ppf=lambda q, a: back(lower_inverse(to_gamma(q, a)[0], q)),
        isf=lambda q, a: back(upper_inverse(to_gamma(q, a)[0], q)),
    )


def _gamma_log_density(z: Array, a: Array) -> Any:
    return xlogy(a - 1, z) - z - gammaln(a)


def _inverse_gamma_log_density(z: Array, a: Array) -> Any:
    inverse = 1 / where(z == 0, 1, z)
    return where(z == 0, -INFINITY, (a + 1) * fnp.log(inverse) - inverse - gammaln(a))


gamma = _from_gamma("gamma", "a", lambda z, a: (a, z), lambda x: x, _gamma_log_density)
invgamma = _from_gamma(
    "invgamma", "a", lambda z, a: (a, 1 / z), lambda x: 1 / x, _inverse_gamma_log_density, -1
)
chi2 = _from_gamma(
    "chi2",
    "df",
    lambda z, df: (df / 2, z / 2),
    lambda x: 2 * x,
    lambda z, df: _gamma_log_density(z / 2, df / 2) - math.log(2),
)
chi = _from_gamma(
    "chi",
    "df",
    lambda z, df: (df / 2, z**2 / 2),
    lambda x: fnp.sqrt(2 * x),
    lambda z, df: xlogy(df - 1, z) - z**2 / 2 - ((df / 2 - 1) * math.log(2) + gammaln(df / 2)),
)


def _generalized_normal_cdf(z: Array, beta: Array) -> Any:
    tail = 0.5 * special.gammaincc(1 / beta, abs(where(z == 0, 1, z)) ** beta)
    # At the centre, the chain rule through |z|**beta would give 0 times infinity.
    centre = 0.5 + 0.5 * z * special.rgamma(1 + 1 / beta)
    return where(z == 0, centre, where(z < 0, tail, 1 - tail))


def _generalized_normal_ppf(q: Array, beta: Array) -> Any:
    tail = where(q == 0.5, 0.25, where(q < 0.5, q, 1 - q))
    size = special.gammainccinv(1 / beta, 2 * tail) ** (1 / beta)
    centre = (2 * q - 1) * special.gamma(1 + 1 / beta)
    return where(q == 0.5, centre, where(q < 0.5, -size, size))


gennorm = continuous(
    "gennorm",
    "beta",
    symmetric=True,
    logpdf=lambda z, beta: fnp.log(beta / 2) - gammaln(1 / beta) - where(z < 0, -z, z) ** beta,
    cdf=_generalized_normal_cdf,
    ppf=_generalized_normal_ppf,
)


# ---- functions of a beta variable


def _f_ratio(q: Array, dfn: Array, dfd: Array, inverse: Function, other: Function) -> Any:
    return dfd / dfn * inverse(dfn / 2, dfd / 2, q) / other(dfd / 2, dfn / 2, q)


beta = continuous(
    "beta",
    "a b",
    (0, 1),
    logpdf=lambda z, a, b: xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: upper_beta(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
)
f = continuous(
    "f",
    "dfn dfd",
    HALF_LINE,
    logpdf=lambda z, n, d: (
        xlogy(n / 2 - 1, z)
        - (n + d) / 2 * fnp.log1p(z * (n / d))
        + (n / 2 * fnp.log(n / d) - betaln(n / 2, d / 2))
    ),
    cdf=lambda z, n, d: special.betainc(n / 2, d / 2, n * z / (n * z + d)),
    sf=lambda z, n, d: special.betainc(d / 2, n / 2, d / (n * z + d)),
    ppf=lambda q, n, d: _f_ratio(q, n, d, special.betaincinv, special.betainccinv),
    isf=lambda q, n, d: _f_ratio(q, n, d, special.betainccinv, special.betaincinv),
)
t = continuous(
    "t",
    "df",
    symmetric=True,
    logpdf=lambda z, df: student_log_density(df, z),
    cdf=lambda z, df: special.stdtr(df, z),
    ppf=lambda q, df: special.stdtrit(df, q),
)
