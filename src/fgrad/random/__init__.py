"""Random numbers as pure functions of a key: the same compiled, uncompiled and under `vmap`."""

# ruff: noqa: I001
# fmt: off
from fgrad.random.continuous import (
    cauchy, exponential, gumbel, laplace, logistic, lognormal, normal, pareto, rayleigh, triangular,
    uniform, weibull_min,
)
from fgrad.random.counts import binomial, geometric, multinomial, poisson
from fgrad.random.discrete import bernoulli, categorical, choice, permutation, rademacher, randint
from fgrad.random.gamma_family import (
    ball, beta, chisquare, dirichlet, f, gamma, generalized_normal, loggamma, maxwell, t,
)
from fgrad.random.generator import (
    PRNGKey, bits, clone, fold_in, key, key_data, split, wrap_key_data,
)
from fgrad.random.matrices import multivariate_normal, orthogonal
from fgrad.random.normal_family import truncated_normal, wald

__all__ = [
    "PRNGKey", "ball", "bernoulli", "beta", "binomial", "bits", "categorical", "cauchy",
    "chisquare", "choice", "clone", "dirichlet", "exponential", "f", "fold_in", "gamma",
    "generalized_normal", "geometric", "gumbel", "key", "key_data", "laplace", "loggamma",
    "logistic", "lognormal", "maxwell", "multinomial", "multivariate_normal", "normal",
    "orthogonal", "pareto", "permutation", "poisson", "rademacher", "randint", "rayleigh", "split",
    "t", "triangular", "truncated_normal", "uniform", "wald", "weibull_min", "wrap_key_data",
]
