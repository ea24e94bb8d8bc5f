"""`scipy.stats`. One row calls several methods of a distribution, which so share a compilation."""

import numpy as np

from fgrad.scipy import stats
from functions.table import Data, area, between, real

row = area("fgrad.scipy.stats", "scipy.stats")


def doubles(low, high, shape=""):
    """SciPy computes every distribution in float64, so only that dtype can be compared."""
    return between(low, high, shape, "d")


def counts(low, high, shape="a"):
    return between(low, high, shape, "l")


def simplex(axis):
    def sample(rng, shape, dtype):
        parts = rng.uniform(0.2, 1, shape)
        return parts / parts.sum(axis, keepdims=True)

    return sample


def covariance(rng, shape, dtype):
    root = rng.standard_normal(shape)
    return root @ root.T + np.eye(shape[0])


SHAPE, PROBABILITY = doubles(0.5, 5), doubles(0.1, 0.9)
CONTINUOUS = {
    (): "cauchy expon gumbel_l gumbel_r halfcauchy halfnorm laplace logistic norm rayleigh uniform",
    (SHAPE,): "chi chi2 gamma gennorm invgamma lognorm pareto skewnorm t vonmises weibull_min",
    (SHAPE, SHAPE): "beta f",
    (doubles(-0.5, 0.5),): "genextreme genpareto",
    (PROBABILITY,): "wrapcauchy",
    (doubles(-2, 0.5), doubles(0.6, 3)): "truncnorm",
}
DISCRETE = {
    (PROBABILITY,): "bernoulli geom",
    (SHAPE,): "poisson",
    (counts(1, 7, ""), PROBABILITY): "binom",
    (SHAPE, PROBABILITY): "nbinom",
    (counts(1, 7, ""), SHAPE, SHAPE): "betabinom",
}


def distribution_row(name, *arguments):
    """Between them these methods use nearly every formula. test_stats.py has the others."""
    methods = [m for m in ("logpdf", "pmf", "logcdf", "ppf") if hasattr(getattr(stats, name), m)]

    def call(distribution, x, q, *parameters):
        return [getattr(distribution, m)(q if m == "ppf" else x, *parameters) for m in methods]

    return row(name, *arguments).but(call=call, large=40_000)


def symmetrized(distribution, x, centre, matrix, *others):
    frozen = distribution(centre, (matrix + matrix.T) / 2, *others)
    return frozen.logpdf(x), frozen.pdf(x)


POINTS = (real("a n", "d"), real("n", "d"), Data("n n", covariance, "d"))
ROWS = [
    *[
        distribution_row(
            name,
            doubles(-1, 3, "a"),
            doubles(0.1, 0.9, "a"),
            *shapes,
            doubles(-1, 0),
            doubles(1, 3),
        )
        for shapes, names in CONTINUOUS.items()
        for name in names.split()
    ],
    *[
        distribution_row(name, counts(-1, 7), None, *shapes, 1)
        for shapes, names in DISCRETE.items()
        for name in names.split()
    ],
    row("multivariate_normal", *POINTS).but(call=symmetrized, shortest=2, large=10_000),
    row("multivariate_t", *POINTS, 3.5).but(call=symmetrized, shortest=2, large=10_000),
    row("dirichlet", Data("n a", simplex(0), "d"), doubles(0.5, 5, "n")).but(
        call=lambda f, x, alpha: (f.logpdf(x[:-1], alpha), f.pdf(x[:-1], alpha)), shortest=2
    ),
    row("multinomial", counts(0, 5, "a n"), doubles(0.2, 1, "n")).but(
        call=lambda f, x, p: [m(x, x.sum(-1), p / p.sum()) for m in (f.logpmf, f.pmf)], shortest=2
    ),
]
