"""`scipy.stats` at the edges of each support, in the tails, and with parameters at their limits."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.stats

import fgrad
import fgrad.numpy as fnp
from fgrad.scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF, NAN = math.inf, math.nan

ONE_SHAPE = [(0.5,), (1.0,), (2.0,), (3.5,)]
SHAPES = {
    "cauchy expon gumbel_l gumbel_r halfcauchy halfnorm laplace logistic norm rayleigh uniform": [
        ()
    ],
    "chi chi2 gamma gennorm invgamma lognorm pareto t weibull_min": [*ONE_SHAPE, (-1.0,)],
    "beta f": [(0.5, 0.5), (1.0, 1.0), (2.0, 1.0), (3.0, 2.0), (0.0, 1.0)],
    "genextreme genpareto": [(-2.0,), (-1.0,), (-0.5,), (0.0,), (1e-9,), (0.5,), (1.0,)],
    "truncnorm": [(0.0, 1.0), (-INF, 0.5), (0.5, INF), (-INF, INF), (1.0, 0.0)],
    "skewnorm": [(-2.0,), (0.0,)],
    "wrapcauchy": [(0.5,), (1.5,)],
    "bernoulli geom": [(0.3,), (1.0,), (1.5,)],
    "poisson": [(0.0,), (2.5,), (-1.0,)],
    "binom": [(2, 0.0), (2, 1.0), (0, 0.5), (3, 0.3), (2.5, 0.3)],
    "nbinom": [(2.5, 1.0), (1.0, 0.3), (0.0, 0.3)],
    "betabinom": [(0, 1.0, 2.0), (3, 0.5, 0.5), (3, -1.0, 1.0)],
}
CASES = [(name, shapes) for names, shapes in SHAPES.items() for name in names.split()]
POINTS = np.array([-3, -1, -0.5, 0, 1e-5, 0.5, 1, 2, 3, 6, NAN])


def methods_of(name):
    return [method for method in vars(getattr(stats, name)) if not method.startswith("_")]


def close(actual, expected, rtol=1e-11, atol=0):
    np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False)


@pytest.mark.parametrize(("name", "shapes"), CASES, ids=[name for name, _ in CASES])
def test_edges_and_bad_parameters_match_scipy(name, shapes):
    own, judge, columns = getattr(stats, name), getattr(scipy.stats, name), np.array(shapes).T
    for method in methods_of(name):
        points = np.array([-0.1, 0, 1e-3, 0.5, 1, 1.1, NAN]) if method in ("ppf", "isf") else POINTS
        actual, expected = (getattr(d, method)(points[:, None], *columns) for d in (own, judge))
        if method == "logcdf":  # SciPy's discrete logcdf alone forgets to check the parameters.
            expected[np.isnan(judge.cdf(points[:, None], *columns))] = NAN
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-15, err_msg=method)


@pytest.mark.parametrize(("name", "shapes"), CASES, ids=[name for name, _ in CASES])
def test_points_at_infinity_and_outside_the_support_add_nothing_to_a_derivative(name, shapes):
    """As with censored data, or the outer cut points of an ordinal model."""
    own = getattr(stats, name)
    discrete = hasattr(own, "pmf")
    low, high = getattr(scipy.stats, name).support(*shapes[0])
    points = np.array([-INF, low - 1, high + 1, INF])
    limits = {"pdf": [0, 0, 0, 0], "pmf": [0, 0, 0, 0], "cdf": [0, 0, 1, 1], "sf": [1, 1, 0, 0]}
    methods = [method for method in limits if hasattr(own, method)]
    results = lambda p: fnp.stack([getattr(own, method)(points, *p) for method in methods])
    parameters = np.array([*shapes[0], *([0.0] if discrete else [0.0, 1.0])])
    close(results(parameters), [limits[method] for method in methods])
    total = lambda p: fnp.sum(results(p))
    close(fgrad.jacfwd(total)(parameters), 0)
    close(fgrad.hessian(total)(parameters), 0)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_points_outside_the_support_give_no_warnings():
    for name in ("beta", "f"):
        assert getattr(stats, name).logpdf(-1, 2, 3) == getattr(stats, name).logcdf(0, 2, 3) == -INF
    for name in ("gamma", "lognorm", "invgamma", "pareto", "weibull_min", "chi"):
        close(getattr(stats, name).logpdf([-1, 0, INF], 2), -INF)
    close(stats.poisson.logpmf([-1, 0.5, 1], 0), -INF)


@pytest.mark.parametrize(
    ("function", "x", "derivatives"),
    [
        (lambda p: stats.bernoulli.pmf(1, p), 0.0, [1, 0]),
        (lambda p: stats.bernoulli.logpmf(1, p), 1.0, [1, -1]),
        (lambda p: stats.binom.pmf(2, 3, p), 0.0, [0, 6]),
        (lambda p: stats.binom.pmf(2, 3, p), 1.0, [-3, -12]),
        (lambda p: stats.binom.logpmf(0, 3, p), 0.0, [-3, -3]),
        (lambda p: stats.binom.cdf(0, 3, p), 0.0, [-3, 6]),
        (lambda p: stats.geom.pmf(2, p), 1.0, [-1, -2]),
        (lambda p: stats.nbinom.logpmf(0, 2, p), 1.0, [2, -2]),
        (lambda p: stats.multinomial.pmf([1, 1], 2, [p, 1 - p]), 0.0, [2, -4]),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, [1, -2]),
        (lambda mu: stats.poisson.logpmf(0, mu), 0.0, [-1, 0]),
        (lambda mu: stats.poisson.cdf(0, mu), 0.0, [-1, 1]),
        (lambda a: stats.beta.logpdf(0.3, a, 1), 1.0, [math.log(0.3) + 1, -1]),
        (lambda b: stats.beta.logpdf(0, 1, b), 1.0, [1, -1]),
        (lambda a: stats.gamma.logpdf(1, a), 1.0, [np.euler_gamma, -(math.pi**2) / 6]),
        (lambda a: stats.dirichlet.logpdf([0.3, 0.7], [a, 1]), 1.0, [math.log(0.3) + 1, -1]),
        (lambda s: stats.gamma.pdf(0, 1.5, scale=s), 2.0, [0, 0]),
        (lambda s: stats.gamma.logpdf(0, 1, scale=s), 2.0, [-1 / 2, 1 / 4]),
        (lambda s: stats.lognorm.pdf(0, s), 2.0, [0, 0]),
        (lambda k: stats.vonmises.logpdf(1, k), 0.0, [math.cos(1), -1 / 2]),
        (lambda c: stats.genpareto.logsf(2, c), 0.0, [2, -16 / 3]),
        (lambda c: stats.genextreme.ppf(math.exp(-math.e), c), 0.0, [-1 / 2, -1 / 3]),
        (lambda x: stats.gennorm.logpdf(x, 2), 0.0, [0, -2]),
        (lambda x: stats.gennorm.cdf(x, 2), 0.0, [math.pi**-0.5, 0]),
        (lambda x: stats.t.cdf(x, 1), 0.0, [1 / math.pi, 0]),
        (stats.logistic.logpdf, 0.0, [0, -1 / 2]),
        (stats.laplace.cdf, 0.0, [1 / 2]),
        (stats.cauchy.logpdf, 1e200, [-2e-200]),
        (stats.cauchy.ppf, 0.5, [math.pi, 0]),
        (stats.norm.logsf, 1e6, [-1e6 - 1e-6, -1 + 1e-12]),
        # The slope of an infinite bound is not finite, but it adds nothing.
        (lambda s: stats.truncnorm.logpdf(1, -INF / s, INF / s, 0, s), 1.0, [0, -2]),
        (lambda s: stats.truncnorm.logpdf(1, 0 / s, INF / s, 0, s), 1.0, [0, -2]),
    ],
)
def test_closed_forms_at_awkward_points(function, x, derivatives):
    backward = forward = function
    for expected in derivatives:
        backward, forward = fgrad.grad(backward), fgrad.jacfwd(forward)
        close([backward(x), forward(x)], expected, atol=0 if expected else 1e-14)


def test_far_tails_keep_their_digits():
    with mp.workdps(400):
        mass = mp.ncdf(-40) - mp.ncdf(-41)
        close(stats.truncnorm.logpdf(40.5, 40, 41), float(mp.log(mp.npdf(40.5) / mass)))
        close(stats.truncnorm.sf(40.5, 40, 41), float((mp.ncdf(-40.5) - mp.ncdf(-41)) / mass))
        close(stats.halfnorm.logsf(1e-12), float(mp.log(2 * mp.ncdf(-1e-12))))
    close(stats.truncnorm.cdf(stats.truncnorm.ppf(0.3, 40, 41), 40, 41), 0.3, 1e-9)
    close(stats.gamma.logcdf(100, 1), -math.exp(-100))
    close(stats.gumbel_r.sf(100), math.exp(-100))
    close(stats.laplace.logsf(1e4), -1e4 - math.log(2))
    close(stats.logistic.logpdf(-1e4), -1e4)
    close(stats.t.logpdf(0.7, [1e15, INF]), stats.norm.logpdf(0.7))


def test_an_invalid_parameter_gives_nan_for_the_slope_too():
    for function in (lambda s: stats.norm.logpdf(1, 0, s), lambda mu: stats.poisson.pmf(1, mu)):
        assert np.isnan(fgrad.value_and_grad(function)(-1.0)).all()


@pytest.mark.parametrize(("name", "shapes"), CASES, ids=[name for name, _ in CASES])
def test_every_method_keeps_float32_and_has_the_slope_of_scipys(name, shapes):
    own, judge = getattr(stats, name), getattr(scipy.stats, name)
    discrete, counted = hasattr(own, "pmf"), name in ("binom", "betabinom")
    # A discrete distribution moves only in its real parameters.
    start = np.array([0.4, 0.7][: len(shapes[0]) - counted] + ([] if discrete else [-0.6, 1.1]))
    direction = np.cos(np.arange(start.size))

    def results(distribution, parameters):
        x = {"pareto": 0.7, "truncnorm": 0.05, "bernoulli": 0}.get(name, 2 if discrete else 0.25)
        return [getattr(distribution, m)(x, *[5] * counted, *parameters) for m in methods_of(name)]

    narrow = (start.astype(np.float32),), (direction.astype(np.float32),)
    values, slopes = fgrad.jvp(lambda parameters: results(own, parameters), *narrow)
    assert {y.dtype.name for y in values + slopes} == {"float32"}
    ahead, behind = (results(judge, start + step * direction) for step in (1e-6, -1e-6))
    close(np.array(slopes), np.subtract(ahead, behind) / 2e-6, 1e-3, 1e-5)


def test_arguments_are_scipys():
    close(stats.gamma.cdf(x=2, scale=3, a=1.5), scipy.stats.gamma.cdf(2, 1.5, 0, 3))
    close(stats.poisson.pmf(k=2, mu=3), scipy.stats.poisson.pmf(2, 3))
    close(stats.t(3, scale=2).isf(0.1), scipy.stats.t(3, scale=2).isf(0.1))
    for call in (lambda: stats.gamma.cdf(2), lambda: stats.norm.cdf(2, 1, loc=1)):
        with pytest.raises(TypeError, match="loc=0, scale=1"):
            call()
    with pytest.raises(AttributeError, match=r"fgrad\.random"):
        stats.norm.rvs()


def test_multivariate_normal_takes_every_form_of_covariance():
    x, cov = np.array([[0.1, 2], [-1, 0.5], [3, 3]]), np.array([[2, 0.5], [0.5, 1]])
    for arguments in ((x, [1, 2], 3), (x, [1, 2], [3, 4]), (x, None, cov), (x[0], 1, 2), (0.5,)):
        expected = scipy.stats.multivariate_normal.logpdf(*arguments)
        actual = stats.multivariate_normal.logpdf(*arguments)
        assert actual.shape == np.shape(expected)
        close(actual, expected)
    covs = np.stack([cov, 2 * cov, np.eye(2)])
    expected = [scipy.stats.multivariate_normal.logpdf(x[0], *pair) for pair in zip(x, covs)]
    close(stats.multivariate_normal.logpdf(x[0], x, covs), expected)
    with pytest.raises(ValueError, match="dimension"):
        stats.multivariate_normal.logpdf(x, np.zeros(3), np.eye(3))


def test_vectors_outside_the_support():
    close(stats.dirichlet.logpdf([[0.5, -0.1], [0.6, 1.1]], [2, 3]), -INF)
    close(stats.multinomial.pmf([[1, 1], [-1, 4], [1.5, 1.5]], 3, [0.5, 0.5]), 0)
    assert np.isnan(stats.multinomial.logpmf([1, 2], 3, [0.5, 0.6]))
