"""`scipy.special` at awkward points, judged by mpmath and by closed forms."""

import math
import os
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import fgrad
import fgrad.numpy as fnp
from fgrad.scipy import special, stats
from fgrad.scipy.special.accelerating import BLOCK, LEAST_SIZE

# SciPy's own functions give no warnings, so neither may the branches that a rule discards.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
INF = math.inf


def slopes(function, position=0):
    return fgrad.grad(lambda *xs: fnp.sum(function(*xs)), position)


def forward_slopes(function, position=0):
    def derivative(*xs):
        moved = lambda x: function(*xs[:position], x, *xs[position + 1 :])
        return fgrad.jvp(moved, (xs[position],), (np.ones(np.shape(xs[position])),))[1]

    return derivative


def close(actual, expected, rtol=1e-12, atol=0):
    np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def lower_gamma(a, x):
    """Up to a constant: the smaller tail, whose digits a slope needs."""
    if x < a:
        return mp.gammainc(a, 0, x, regularized=True)
    return -mp.gammainc(a, x, mp.inf, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    return lower_beta(df / 2, 0.5, df / (df + t * t)) / 2 * (1 if t < 0 else -1)


GAMMA_POINTS = [
    (1e-6, 0.7), (1e-6, 3), (0.01, 1e-40), (0.3, 1.4), (0.3, 1.6), (2.6, 1.51), (2.4, 1.51),
    (7, 0.01), (7, 60), (30, 2), (30, 31), (500, 470), (500, 800), (1e4, 9999),
]  # fmt: skip
BETA_POINTS = [
    (0.01, 0.02, 0.3), (0.02, 3, 1e-20), (1, 1, 0.2), (2, 3, 1e-9), (2, 30, 0.9), (40, 60, 0.45),
    (300, 2, 0.99),
]  # fmt: skip
BESSEL_POINTS = [(0.3, 1e-6), (1, 2), (-2.5, 0.5), (3, 40), (25, 3)]
# The name, mpmath's function, which argument moves, the points, and the digits of each order.
CASES = [
    ("log_ndtr", log_ndtr, 0, [-1e8, -150, -8.01, -7.99, -1, 0, 6, 30], 13, 11),
    ("ndtr", mp.ncdf, 0, [-37, -8, 0.5, 9], 12, 12),
    ("erfcx", lambda x: mp.exp(x * x) * mp.erfc(x), 0, [-5, 0, 8.9, 9.1, 1e3, 1e9], 12, 10),
    (
        "dawsn",
        lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
        0,
        [-1e6, 9.1, 8],
        12,
        10,
    ),
    ("rgamma", mp.rgamma, 0, [-7, -3, -2.5, 0, 0.49, 0.5, 3], 13, 12),
    ("log_expit", lambda x: -mp.log1p(mp.exp(-x)), 0, [-60, -1, 0, 40, 700], 14, 14),
    ("exprel", lambda x: mp.hyp1f1(1, 2, x), 0, [-30, -0.3, 0, 1e-9, 0.24, 3], 13, 12),
    ("spence", lambda x: mp.polylog(2, 1 - x).real, 0, [0.1, 1, 1 + 1e-9, 1.26], 13, 12),
    ("j1", lambda x: mp.besselj(1, x), 0, [1e-9, 0.24, 0.26, -3], 13, 12),
    ("i1", lambda x: mp.besseli(1, x), 0, [1e-9, 0.24, -0.26, 30], 13, 12),
    ("i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), 0, [1e-9, -0.2, 30], 12, 10),
    ("ellipk", mp.ellipk, 0, [0, 1e-12, -30, 0.999], 12, 12),
    ("ellipe", mp.ellipe, 0, [0, 1e-12, -30, 0.999], 12, 12),
    ("zeta", mp.zeta, 0, [-7.5, 0, 0.9, 1.001, 2, 50], 10, 9),
    ("zeta", mp.zeta, 0, [(1.01, 0.2), (40, 1), (3, 1e5)], 10, 9),
    ("betaln", lambda a, b: mp.log(mp.beta(a, b)), 0, [(1e12, 0.5), (11, 2), (9, 1e9)], 13, 12),
    ("poch", mp.rf, 0, [(0, 2.5), (-2, 3), (-4, 2), (1e9, 0.5)], 12, 12),
    ("binom", mp.binomial, 0, [(3, 5), (3, 2), (0, 1.5), (0.75, 2)], 12, 12),
    ("binom", mp.binomial, 1, [(3, 5), (3, -1), (3, 0), (4.5, 2)], 12, 12),
    (
        "boxcox",
        lambda x, e: mp.log(x) * mp.hyp1f1(1, 2, e * mp.log(x)),
        1,
        [(3, 0), (9, 2)],
        13,
        12,
    ),
    ("gammainc", lower_gamma, 0, GAMMA_POINTS, 10, 8),
    ("betainc", lower_beta, 0, BETA_POINTS, 10, 8),
    ("betainc", lower_beta, 1, BETA_POINTS, 10, 8),
    ("stdtr", student, 0, [(0.2, 3), (3, -1e4), (30, 9), (200, -1)], 10, 8),
    ("jv", mp.besselj, 0, [(0, 1), *BESSEL_POINTS], 10, 8),
    ("yv", mp.bessely, 0, BESSEL_POINTS, 10, 8),
    ("iv", mp.besseli, 0, BESSEL_POINTS, 10, 8),
    ("kv", mp.besselk, 0, BESSEL_POINTS, 10, 8),
]


@pytest.mark.parametrize(
    ("name", "exact", "position", "points", "first", "second"), CASES, ids=[c[0] for c in CASES]
)
def test_two_derivatives_match_mpmath(name, exact, position, points, first, second):
    rows = np.array(points, float).reshape(len(points), -1)
    with mp.workdps(90):
        expected = []
        for point in rows:
            point, step = list(map(mp.mpf, point)), mp.mpf(10) ** -15
            below, middle, above = (
                exact(*point[:position], point[position] + shift, *point[position + 1 :])
                for shift in (-step, 0, step)
            )
            expected.append([(above - below) / (2 * step), (above - 2 * middle + below) / step**2])
    expected = np.array(expected, float).T
    for derive in (slopes, forward_slopes):
        derivative = derive(getattr(special, name), position)
        close(derivative(*rows.T), expected[0], 10.0**-first)
        for again in (slopes, forward_slopes):
            close(again(derivative, position)(*rows.T), expected[1], 10.0**-second)


@pytest.mark.parametrize(
    ("function", "x", "derivatives"),
    [
        (special.j0, 0.0, [0, -1 / 2, 0, 3 / 8]),
        (special.i0, 0.0, [0, 1 / 2, 0, 3 / 8]),
        (lambda x: special.jv(2, x), 0.0, [0, 1 / 4, 0]),
        (lambda x: special.sici(x + 1e-300)[0], 0.0, [1, 0, -1 / 3]),
        (special.softplus, 0.0, [1 / 2, 1 / 4, 0, -1 / 8]),
        (special.erf, INF, [0, 0, 0]),
        (special.ndtr, -INF, [0, 0, 0]),
        (special.log_ndtr, INF, [0, 0]),
        (special.log_expit, -INF, [1, 0]),
        (lambda y: special.xlogy(0, y), 0.0, [0, 0]),
        (lambda y: special.xlog1py(0, y), -1.0, [0, 0]),
        (lambda y: special.rel_entr(0, y), 0.0, [0, 0]),
        (lambda y: special.kl_div(0, y), 0.0, [1, 0]),
        (lambda t: special.xlogy(t, 2 + t), 0.0, [math.log(2), 1]),
        (lambda t: special.xlog1py(t, 1 + t), 0.0, [math.log(2), 1]),
        (lambda x: special.gammainc(1, x), 0.0, [1, -1, 1]),
        (lambda x: special.gammainc(2, x), 0.0, [0, 1, -2]),
        (lambda x: special.gammainc(2, x), INF, [0, 0]),
        (lambda x: special.betainc(2, 1, x), 0.0, [0, 2]),
        (lambda x: special.betainc(1, 2, x), 1.0, [0, -2]),
        (lambda a: special.gammainc(a, np.array([0, INF])), 0.5, [0, 0]),
        (lambda a: special.betainc(a, a, np.array([0, 1.0])), 0.5, [0, 0]),
        (lambda df: special.stdtr(df, np.array([0, INF])), 3.0, [0, 0]),
        (lambda exponent: special.boxcox(0, exponent), 2.0, [1 / 4, -1 / 4]),
        (lambda r: special.pseudo_huber(2, r), 0.0, [0, 1]),
    ],
)
def test_closed_forms_at_awkward_points(function, x, derivatives):
    backward = forward = lambda x: fnp.sum(function(x))
    for expected in derivatives:
        backward, forward = fgrad.grad(backward), fgrad.jacfwd(forward)
        with np.errstate(over="ignore"):
            close([backward(x), forward(x)], expected, atol=1e-14)


def logarithmic(low, high):
    return lambda rng, size: np.exp(rng.uniform(math.log(low), math.log(high), size))


def uniform(low, high):
    return lambda rng, size: rng.uniform(low, high, size)


ORDERS, SHAPES = (uniform(-12, 12), logarithmic(0.01, 20)), [logarithmic(0.01, 99)] * 2


@pytest.mark.parametrize(
    ("function", "position", "samplers"),
    [
        (special.digamma, 0, [uniform(-5, 50)]),
        (special.rgamma, 0, [uniform(-20, 20)]),
        (special.ellipk, 0, [uniform(-3, 1)]),
        (special.ellipe, 0, [uniform(-3, 1)]),
        (special.zeta, 0, [uniform(-9, 30)]),
        (special.zeta, 0, [uniform(1, 30), logarithmic(0.01, 1e3)]),
        (special.binom, 1, [uniform(-9, 30)] * 2),
        (special.betainc, 0, [*SHAPES, uniform(0, 1)]),
        (special.betainc, 1, [*SHAPES, uniform(0, 1)]),
        (special.stdtr, 0, [logarithmic(0.1, 200), uniform(-9, 9)]),
        (stats.beta.sf, 0, [uniform(0, 1), *SHAPES]),
        *[(getattr(special, name), 0, ORDERS) for name in ("jv", "yv", "iv", "ive", "kv", "kve")],
        (lambda v, x: special.hankel2(v, x + 1j * (x > 3)).imag, 0, ORDERS),
    ],
)
@np.errstate(all="ignore")
def test_the_quick_formulas_for_large_arrays_match_the_general_ones(function, position, samplers):
    rng = np.random.default_rng(0)
    xs = np.array([sample(rng, BLOCK + 104) for sample in samplers])
    xs[:, :7] = [0, 1, -1, -3, 2, INF, math.nan]
    assert xs.shape[1] // 10 < LEAST_SIZE
    derivative = slopes(function, position)
    for f in (function, derivative):
        expected = np.concatenate([f(*part) for part in np.split(xs, 10, 1)])
        np.testing.assert_allclose(f(*xs), expected, 1e-7, 1e-280)
        assert np.nanmedian(abs(np.asarray(f(*xs)) / expected - 1)) < 1e-11


def test_the_quick_formulas_compile_and_have_derivatives():
    x = np.linspace(-2.3, 9, 2 * BLOCK).reshape(2, -1)
    for derivative, order in ((slopes(special.digamma), 1), (slopes(slopes(special.digamma)), 2)):
        close(fgrad.jit(fgrad.vmap(derivative))(x), scipy.special.polygamma(order, x))
    assert slopes(special.digamma)(x.astype(np.float32)).dtype == np.float32


def test_float32_keeps_its_precision_in_the_tails_and_in_shape_parameters():
    x = np.array([-300, -4.1, -3.9, 2], np.float32)
    a = np.array([0.1, 2, 9, 40], np.float32)
    for function, point in (
        (special.log_ndtr, x),
        (lambda a: special.gammainc(a, 9), a),
        (lambda a: special.betainc(a, 3, 0.5), a),
        (lambda v: special.kv(v, 9), a),
    ):
        narrow = slopes(function)(point)
        assert narrow.dtype == np.float32
        close(narrow, slopes(function)(point.astype(float)), 1e-4)


@np.errstate(invalid="ignore")  # The slope of logaddexp subtracts infinities.
def test_logsumexp_of_impossible_terms_to_second_order():
    mask = np.array([[-INF, -INF], [0, -INF], [0, 0]])
    x = np.log([[5.0, 6], [1, 7], [3, 4]])
    p = (np.exp(x + mask) / 8).ravel()
    for inner in (
        lambda y: special.logsumexp(y, 1),
        lambda y: special.logsumexp(y, 1, b=np.ones(2)),
        lambda y: special.logsumexp(y, 1, return_sign=True)[0],
        lambda y: fnp.logaddexp(y[:, 0], y[:, 1]),
    ):
        function = lambda x, inner=inner: special.logsumexp(inner(x + mask))
        close(function(x), math.log(8))
        close(fgrad.grad(function)(x).ravel(), p)
        for hessian in (fgrad.hessian(function), fgrad.jacrev(fgrad.grad(function))):
            close(hessian(x).reshape(6, 6), np.diag(p) - np.outer(p, p), atol=1e-15)


def test_logsumexp_weight_of_zero_has_a_slope_and_hides_its_term():
    a, b = np.array([0.0, 1, 2]), np.array([2.0, 0, 1])
    slope = fgrad.grad(lambda b: special.logsumexp(a, b=b))(b)
    close(slope, np.exp(a) / (b @ np.exp(a)))
    for hidden in (INF, 1e4, math.nan):
        value, slope = fgrad.value_and_grad(lambda a: special.logsumexp(a, b=[0, 2]))(
            np.array([hidden, 1])
        )
        close([value, *slope], [1 + math.log(2), 0, 1])


def test_log_sums_keep_terms_far_below_the_largest():
    close(special.logsumexp([0, -50.0]), math.exp(-50))
    close(special.log_softmax([1e3, 950.0]), [-math.exp(-50), -50])
    close(special.logsumexp(np.zeros((2, 0)), 1), [-INF, -INF])
    close(special.logsumexp([1e308, 1e308]), 1e308)


@pytest.mark.parametrize(
    "function",
    [
        lambda p: special.hyp1f1(p, 2, 0.3),
        lambda p: special.hyp2f1(1, 2, p, 0.3),
        lambda p: special.kn(p, 0.3),
        lambda p: special.expn(p, 0.3),
        lambda p: special.digamma(p + 1j).real,
    ],
)
def test_a_missing_derivative_raises(function):
    with pytest.raises(fgrad.NotDifferentiableError, match="no derivative of"):
        fgrad.grad(function)(2.0)


def test_scipy_itself_takes_traced_values():
    close(fgrad.jit(fgrad.grad(scipy.special.gammaln))(1.0), -np.euler_gamma)
    close(fgrad.grad(lambda q: scipy.special.zeta(2, q))(1.0), -2 * float(mp.zeta(3)))


def test_import_with_scipys_array_api_mode():
    program = "import fgrad, fgrad.scipy.stats as s; print(fgrad.grad(s.norm.cdf)(0.0))"
    environment = {**os.environ, "SCIPY_ARRAY_API": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    close(float(output), 1 / math.sqrt(2 * math.pi))
