"""`scipy.stats`: densities, distribution functions and quantiles that can be traced."""

# ruff: noqa: I001
# fmt: off
from fgrad.scipy.stats.discrete import bernoulli, betabinom, binom, geom, nbinom, poisson
from fgrad.scipy.stats.elementary import (
    cauchy, expon, genextreme, genpareto, gumbel_l, gumbel_r, halfcauchy, laplace, logistic, pareto,
    rayleigh, uniform, vonmises, weibull_min, wrapcauchy,
)
from fgrad.scipy.stats.gamma_family import beta, chi, chi2, f, gamma, gennorm, invgamma, t
from fgrad.scipy.stats.multivariate import (
    dirichlet, multinomial, multivariate_normal, multivariate_t,
)
from fgrad.scipy.stats.normal_family import halfnorm, lognorm, norm, skewnorm, truncnorm

__all__ = [
    "bernoulli", "beta", "betabinom", "binom", "cauchy", "chi", "chi2", "dirichlet", "expon", "f",
    "gamma", "genextreme", "gennorm", "genpareto", "geom", "gumbel_l", "gumbel_r", "halfcauchy",
    "halfnorm", "invgamma", "laplace", "logistic", "lognorm", "multinomial", "multivariate_normal",
    "multivariate_t", "nbinom", "norm", "pareto", "poisson", "rayleigh", "skewnorm", "t",
    "truncnorm", "uniform", "vonmises", "weibull_min", "wrapcauchy",
]
