"""Distributions on the integers."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.scipy import special
from fgrad.scipy.special import betaln
from fgrad.scipy.special.beta_family import upper_beta
from fgrad.scipy.special.logarithms import Powers
from fgrad.scipy.stats.univariate import HALF_LINE, INFINITY, discrete


def _is_probability(p: Array) -> Any:
    return (p >= 0) & (p <= 1)


def _is_count(n: Array) -> Any:
    return (n >= 0) & (n == fnp.floor(n))


def _log_choose(n: Array, k: Array) -> Any:
    return -fnp.log1p(n) - betaln(n - k + 1, k + 1)


bernoulli = discrete(
    "bernoulli",
    "p",
    (0, 1),
    _is_probability,
    lambda k, p: Powers(0, p, k, 1 - k),
    cdf=lambda k, p: k + (1 - p),
    sf=lambda k, p: k + p,
)
binom = discrete(
    "binom",
    "n p",
    lambda n, p: (0, n),
    lambda n, p: _is_count(n) & _is_probability(p),
    lambda k, n, p: Powers(_log_choose(n, k), p, k, n - k),
    cdf=lambda k, n, p: upper_beta(k + 1, n - k, p),
    sf=lambda k, n, p: special.betainc(k + 1, n - k, p),
)
poisson = discrete(
    "poisson",
    "mu",
    HALF_LINE,
    lambda mu: mu >= 0,
    lambda k, mu: Powers(-mu - special.gammaln(k + 1), mu, k),
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
)
geom = discrete(
    "geom",
    "p",
    (1, INFINITY),
    lambda p: (p > 0) & (p <= 1),
    lambda k, p: Powers(fnp.log(p), p, 0, k - 1),
    sf=lambda k, p: Powers(0, p, 0, k).value(),
    cdf=lambda k, p: fnp.where(
        p < 0.5, -fnp.expm1(k * fnp.log1p(-p)), 1 - Powers(0, p, 0, k).value()
    ),
    logsf=lambda k, p: special.xlog1py(k, -p),
)
nbinom = discrete(
    "nbinom",
    "n p",
    HALF_LINE,
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    lambda k, n, p: Powers(-fnp.log(n + k) - betaln(n, k + 1), p, n, k),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: upper_beta(n, k + 1, p),
)
betabinom = discrete(
    "betabinom",
    "n a b",
    lambda n, a, b: (0, n),
    lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    lambda k, n, a, b: Powers(_log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b), a, 0),
)
