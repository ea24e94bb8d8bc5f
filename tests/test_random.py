"""`fgrad.random`: seeded tests of each distribution, and one stream under every transform."""

import math
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from scipy import stats

import fgrad
import fgrad.numpy as fnp
from fgrad import random
from fgrad.core.conversion import compact
from fgrad.core.ir import Literal

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
KEY, INF = random.key(7), math.inf
COUNT = 20_000
LEVEL = 1e-4  # Of each test of fit. The seeds are fixed, so a pass is a pass on every run.

CONTINUOUS = [
    ("uniform", {}, stats.uniform()),
    ("uniform", {"minval": -2, "maxval": 5}, stats.uniform(-2, 7)),
    ("normal", {}, stats.norm()),
    ("exponential", {}, stats.expon()),
    ("gumbel", {}, stats.gumbel_r()),
    ("laplace", {}, stats.laplace()),
    ("logistic", {}, stats.logistic()),
    ("cauchy", {}, stats.cauchy()),
    ("maxwell", {}, stats.maxwell()),
    ("lognormal", {"sigma": 0.5}, stats.lognorm(0.5)),
    ("pareto", {"b": 3.0}, stats.pareto(3)),
    ("rayleigh", {"scale": 2.0}, stats.rayleigh(0, 2)),
    ("weibull_min", {"scale": 2.0, "concentration": 0.7}, stats.weibull_min(0.7, 0, 2)),
    ("triangular", {"left": 1.0, "mode": 2.0, "right": 5.0}, stats.triang(0.25, 1, 4)),
    ("wald", {"mean": 2.0}, stats.invgauss(2)),
    *[
        ("truncated_normal", {"lower": a, "upper": b}, stats.truncnorm(a, b))
        for a, b in ((-2.0, 2.0), (0.5, INF), (-INF, -9.0), (50.0, 50.1))
    ],
    *[("gamma", {"a": a}, stats.gamma(a)) for a in (0.2, 1.0, 4.5, 1e6)],
    ("loggamma", {"a": 1e-3}, stats.loggamma(1e-3)),
    ("beta", {"a": 0.5, "b": 3.0}, stats.beta(0.5, 3)),
    ("chisquare", {"df": 3.0}, stats.chi2(3)),
    ("f", {"dfnum": 3.0, "dfden": 7.0}, stats.f(3, 7)),
    ("t", {"df": 2.5}, stats.t(2.5)),
    ("generalized_normal", {"p": 1.5}, stats.gennorm(1.5)),
]
WEIGHTS = np.array([0.1, 0, 0.6, 0.3])
WEIGHTED = stats.rv_discrete(values=(range(4), WEIGHTS))
DISCRETE = [
    ("bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("bits", {"dtype": np.uint8}, stats.randint(0, 256)),
    ("randint", {"minval": 2, "maxval": 9}, stats.randint(2, 9)),
    ("randint", {"minval": -500, "maxval": 500, "dtype": np.int8}, stats.randint(-128, 128)),
    ("rademacher", {}, stats.rv_discrete(values=([-1, 1], [0.5, 0.5]))),
    ("geometric", {"p": 0.2}, stats.geom(0.2)),
    *[("poisson", {"lam": lam}, stats.poisson(lam)) for lam in (0.1, 9.9, 10.0, 300.0, 1e9)],
    *[
        ("binomial", {"n": n, "p": p}, stats.binom(n, p))
        for n, p in ((5, 0.3), (19, 0.5), (20, 0.5), (1000, 0.995), (1000, 0.8), (10**9, 0.3))
    ],
    ("categorical", {"logits": scipy.special.xlogy(1, WEIGHTS) + 1e3}, WEIGHTED),
    ("choice", {"a": 4, "p": WEIGHTS * 7}, WEIGHTED),
    ("choice", {"a": [3, 4, 5]}, stats.randint(3, 6)),
]
COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
VECTORS = [
    ("dirichlet", {"alpha": np.array([0.5, 2, 3])}),
    ("multinomial", {"n": 30, "p": WEIGHTS}),
    ("multivariate_normal", {"mean": np.array([1.0, -1]), "cov": COVARIANCE}),
    ("ball", {"d": 3}),
    ("orthogonal", {"n": 3}),
]


def ids(cases):
    return [case[0] for case in cases]


def assert_fits(sample, distribution):
    assert stats.kstest(np.asarray(sample, float), distribution.cdf).pvalue > LEVEL


def assert_uniform(counts):
    assert stats.chisquare(counts).pvalue > LEVEL


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("name", "parameters", "distribution"), CONTINUOUS, ids=ids(CONTINUOUS))
def test_continuous_samples_fit(name, parameters, distribution, dtype):
    sample = getattr(random, name)(KEY, shape=(COUNT,), dtype=dtype, **parameters)
    assert (sample.dtype, sample.shape) == (dtype, (COUNT,))
    assert_fits(sample, distribution)


@pytest.mark.parametrize(("name", "parameters", "distribution"), DISCRETE, ids=ids(DISCRETE))
def test_discrete_samples_fit(name, parameters, distribution):
    sample = np.asarray(getattr(random, name)(KEY, shape=(5 * COUNT,), **parameters), float)
    assert (distribution.pmf(np.unique(sample)) > 0).all()
    # Spreading each value over its step of the distribution function makes the sample uniform.
    values, places = np.unique(sample, return_inverse=True)
    spread = np.random.default_rng(0).random(sample.size) * distribution.pmf(values)[places]
    assert_fits(distribution.cdf(values)[places] - spread, stats.uniform())


def test_every_sampler_is_tested():
    keys = {"PRNGKey", "clone", "fold_in", "key", "key_data", "split", "wrap_key_data"}
    tested = {*ids(CONTINUOUS), *ids(DISCRETE), *ids(VECTORS), "permutation"}
    assert set(random.__all__) == keys | tested


SAMPLERS = list({case[0]: case[:2] for case in (*CONTINUOUS, *DISCRETE, *VECTORS)}.values())


@pytest.mark.parametrize(("name", "parameters"), SAMPLERS, ids=ids(SAMPLERS))
def test_one_stream_uncompiled_compiled_and_mapped(name, parameters):
    sample = lambda key: getattr(random, name)(key, shape=(5, 4), **parameters)
    keys = random.split(KEY, 3)
    expected = np.stack([np.asarray(sample(key)) for key in keys])
    np.testing.assert_array_equal(fgrad.vmap(sample)(keys), expected, strict=True)
    compiled = fgrad.jit(fgrad.vmap(sample))(keys)
    np.testing.assert_allclose(compiled, expected, 1e-11, 1e-13, strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_everyday_samplers_compile_to_the_same_bits(dtype):
    def sample(key):
        first, second = random.split(random.fold_in(key, 3))
        return (
            random.uniform(first, (300, 301), dtype, -1, 2),
            random.bernoulli(second, dtype(0.3), (70_001,)),
            random.randint(second, (99,), -5, 2**40),
            random.permutation(first, 99),
        )

    for compiled, uncompiled in zip(fgrad.jit(sample)(KEY), sample(KEY)):
        np.testing.assert_array_equal(compiled, uncompiled, strict=True)


def test_the_stream_is_the_documented_hash():
    def word(key, counter):
        start = (key * 0xD1342543DE82EF95 + 1) % 2**64
        x = start + counter
        for odd, shift in (
            (0x9E3779B97F4A7C15, 30),
            (0xBF58476D1CE4E5B9, 27),
            (0x94D049BB133111EB, 31),
        ):
            x = x * odd % 2**64
            x ^= x >> shift
        x = (x ^ start) * 0xD1342543DE82EF95 % 2**64
        return x ^ x >> 32

    assert random.bits(KEY, (5,)).tolist() == [word(7, counter) for counter in range(5)]
    assert int(random.bits(KEY)) == word(7, 0)
    assert int(fgrad.jit(lambda key: random.bits(key, (300, 300))[299, 5])(KEY)) == word(7, 89_705)


def test_the_stream_does_not_depend_on_the_shape_and_no_counters_are_kept():
    stream = np.asarray(random.bits(KEY, (1_000_003,)))
    for shape in ((60_000,), (300, 301), (333_333, 3), (2, 500_000)):
        assert (np.ravel(random.bits(KEY, shape)) == stream[: math.prod(shape)]).all()
    program = fgrad.make_ir(lambda key: random.bits(key, (10**8,)))(KEY)
    constants = [x for each in program.equations for x in each.inputs if isinstance(x, Literal)]
    assert 0 < sum(compact(x.value).nbytes for x in constants) < 1e6


def test_both_forms_of_key_agree():
    pair = random.PRNGKey(-3)
    assert (pair.dtype, pair.shape, random.split(pair, (4, 5)).shape) == (
        np.uint32,
        (2,),
        (4, 5, 2),
    )
    for derive in (random.clone, lambda k: random.split(k)[1], lambda k: random.fold_in(k, 9)):
        scalar = derive(random.key(-3))
        np.testing.assert_array_equal(random.key_data(scalar), derive(pair), strict=True)
        assert random.wrap_key_data(derive(pair)) == scalar
        assert random.normal(scalar) == random.normal(np.asarray(derive(pair)))
    np.testing.assert_array_equal(fgrad.jit(random.PRNGKey)(-3), pair)


@pytest.mark.parametrize(
    "keys",
    [
        lambda n: fgrad.vmap(random.key)(np.arange(n)),
        lambda n: fgrad.vmap(random.key)(np.arange(n) << 48),
        lambda n: random.split(KEY, n),
        lambda n: fgrad.vmap(lambda i: random.fold_in(KEY, i))(np.arange(n)),
    ],
    ids=["seeds", "high seeds", "split", "fold_in"],
)
def test_related_keys_give_unrelated_streams(keys):
    words = np.asarray(fgrad.vmap(lambda key: random.bits(key, (16,)))(keys(4096)))
    assert np.unique(words).size == words.size
    for changes in (words, words[1:] ^ words[:-1], words[:, 1:] ^ words[:, :-1]):
        octets = changes.view(np.uint8).reshape(-1, 8)
        assert_uniform(np.bincount((octets + 256 * np.arange(8)).ravel()))


def test_split_fold_in_and_bits_share_no_words():
    folded = fgrad.vmap(lambda i: random.fold_in(KEY, i))(np.arange(99))
    words = np.concatenate([random.bits(KEY, (99,)), random.split(KEY, 99), folded])
    assert np.unique(words).size == words.size


def test_intervals_leave_out_their_ends():
    for sample in (
        random.uniform(KEY, (COUNT,), np.float16),
        random.uniform(KEY, 999, "f2", 9, 10),
    ):
        assert sample.dtype == np.float16
        assert sample.max() < np.ceil(sample.mean(dtype=float))
    sample = random.truncated_normal(KEY, 1, 1.01, (999,), np.float16)
    assert 1 < sample.min() <= sample.max() < np.float16(1.01)
    assert np.isfinite(random.uniform(KEY, (99,), None, -1.7e308, 1.7e308)).all()
    assert not random.bernoulli(KEY, 0, (999,)).any()
    assert random.bernoulli(KEY, 1, (999,)).all()


def test_truncated_normal_is_the_exact_quantile():
    lower = np.array([-INF, -2, -1e-3, 3, 7.9, 30, 38, 1e3])[:, None]
    sample = np.asarray(random.truncated_normal(KEY, lower, INF, (8, 500)))
    u = np.asarray(random.uniform(KEY, (8, 500)))
    log_tail = scipy.special.log_ndtr(-lower) + np.log1p(-u)
    np.testing.assert_allclose(sample, -scipy.special.ndtri_exp(log_tail), 1e-12, 1e-12)


def test_randint_over_wide_ranges():
    for low, high, dtype in ((0, 3 * 2**62, np.uint64), (-(2**63), 2**63, np.int64)):
        sample = np.asarray(random.randint(KEY, (COUNT,), low, high, dtype))
        assert_fits(sample, stats.uniform(float(low), float(high - low)))
        assert_uniform(np.bincount(sample.view(np.uint64).astype(np.uint8)))
    traced = fgrad.jit(lambda high: random.randint(KEY, (9,), 3, high))(1000)
    np.testing.assert_array_equal(traced, random.randint(KEY, (9,), 3, 1000))
    assert random.randint(KEY, (2,), [5, 5], [6, 2]).tolist() == [5, 5]


def test_every_order_is_equally_likely():
    keys = random.split(KEY, 6000)
    for shuffle in (
        lambda key: random.permutation(key, 4),
        lambda key: random.permutation(key, np.arange(4)[None], axis=1)[0],
        lambda key: random.permutation(key, np.tile(np.arange(4), (2, 1)), -1, independent=True)[1],
        lambda key: random.choice(key, 4, (4,), replace=False),
    ):
        orders, counts = np.unique(
            np.asarray(fgrad.vmap(shuffle)(keys)), axis=0, return_counts=True
        )
        assert (np.sort(orders) == np.arange(4)).all()
        assert len(orders) == 24
        assert_uniform(counts)


def test_weighted_draws_without_replacement():
    expected = np.outer(WEIGHTS / (1 - WEIGHTS), WEIGHTS) * (1 - np.eye(4))
    for draw in (
        lambda key: random.choice(key, 4, (2,), False, WEIGHTS),
        lambda key: random.categorical(key, scipy.special.xlogy(1, WEIGHTS), 0, (2,), False),
    ):
        pairs = np.asarray(fgrad.vmap(draw)(random.split(KEY, COUNT)))
        counts, possible = np.bincount(pairs @ [4, 1], minlength=16), expected.ravel() > 0
        assert stats.chisquare(counts[possible], COUNT * expected.ravel()[possible]).pvalue > LEVEL


def test_vector_samples_fit():
    shares = random.dirichlet(KEY, [0.5, 2, 3], (COUNT,))
    np.testing.assert_allclose(shares.sum(-1), 1)
    assert_fits(shares[:, 0], stats.beta(0.5, 5))
    assert np.isfinite(random.dirichlet(KEY, np.full(3, 1e-5), (99,))).all()

    counts = random.multinomial(KEY, 30, WEIGHTS, shape=(COUNT, 4))
    assert (counts.sum(-1) == 30).all()
    np.testing.assert_allclose(np.cov(counts.T), stats.multinomial(30, WEIGHTS).cov(), 0.06)

    for method in ("cholesky", "eigh", "svd"):
        points = random.multivariate_normal(KEY, [1, -1], COVARIANCE, (COUNT,), method=method)
        assert_fits(points @ np.array([1, 2]), stats.norm(-1, math.sqrt(8.4)))
    line = random.multivariate_normal(KEY, [0, 0], [[1, 3], [3, 9]], (9,), method="eigh")
    np.testing.assert_allclose(line[:, 1], 3 * line[:, 0])

    assert_fits(np.sum(abs(random.ball(KEY, 3, 1, (COUNT,))), -1) ** 3, stats.uniform())
    frames = np.asarray(random.orthogonal(KEY, 2, (2000,), m=3))
    np.testing.assert_allclose(frames @ frames.mT - np.eye(2), 0, atol=1e-14)
    assert_fits(frames[:, 0, 0], stats.uniform(-1, 2))
    assert_fits(random.normal(KEY, (COUNT,), complex).imag, stats.norm(0, math.sqrt(0.5)))


def test_gamma_moves_as_its_quantile_does():
    a = np.array([0.05, 0.5, 1, 2.5, 40, 3e3]).repeat(5)
    sample = lambda a: random.gamma(KEY, a)
    level, step = scipy.special.gammainc(a, np.asarray(sample(a))), 1e-4 * a
    below, middle, above = (scipy.special.gammaincinv(a + h, level) for h in (-step, 0, step))
    slope = fgrad.grad(lambda a: fnp.sum(sample(a)))
    np.testing.assert_allclose(fgrad.jit(slope)(a), (above - below) / (2 * step), 1e-4)
    second = fgrad.jvp(slope, (a,), (np.ones_like(a),))[1]
    np.testing.assert_allclose(second, (above - 2 * middle + below) / step**2, 1e-3, 1e-6)


@pytest.mark.parametrize(
    ("sample", "mean"),
    [
        (lambda p: random.gamma(KEY, p, (COUNT,)), lambda p: p),
        (lambda p: random.beta(KEY, p, 2, (COUNT,)), lambda p: p / (p + 2)),
        (lambda p: random.dirichlet(KEY, [p, 1, 2], (COUNT,))[:, 0], lambda p: p / (p + 3)),
        (lambda p: random.wald(KEY, p, (COUNT,)), lambda p: p),
        (lambda p: random.uniform(KEY, (COUNT,), None, p, 3), lambda p: p / 2),
        (
            lambda p: random.truncated_normal(KEY, p, INF, (COUNT,)),
            lambda p: stats.truncnorm.mean(p, INF),
        ),
    ],
    ids=["gamma", "beta", "dirichlet", "wald", "uniform", "truncated_normal"],
)
def test_the_slope_of_a_sample_mean_is_that_of_the_mean(sample, mean):
    expected = (mean(0.7001) - mean(0.6999)) / 2e-4
    np.testing.assert_allclose(fgrad.grad(lambda p: sample(p).mean())(0.7), expected, 0.03)


def test_parameters_at_their_limits():
    np.testing.assert_array_equal(random.gamma(KEY, [0, INF, -1, np.nan]), [0, INF, np.nan, np.nan])
    assert random.poisson(KEY, 0) == 0
    assert random.binomial(KEY, [0, 50, 50], [0.5, 0, 1]).tolist() == [0, 0, 50]
    assert random.geometric(KEY, 1) == 1
    assert random.t(KEY, INF) == random.normal(KEY)
    assert np.isnan(random.truncated_normal(KEY, [1, np.nan], 0)).all()
    for sampler in (random.gamma, random.poisson, random.bernoulli, random.choice):
        assert sampler(KEY, 1, (0, 3)).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: random.normal(0), TypeError, "from a seed"),
        (lambda: random.normal(random.split(KEY)), TypeError, "vmap"),
        (lambda: random.key(0.5), TypeError, "integer"),
        (lambda: random.normal(KEY, (-1,)), ValueError, "negative"),
        (lambda: random.uniform(KEY, (), int), ValueError, "floating-point"),
        (lambda: random.bernoulli(KEY, [0.5, 0.5], (1,)), ValueError, "broadcast"),
        (lambda: random.randint(KEY, (), 0, 2.5), TypeError, "integers"),
        (lambda: random.choice(KEY, 3, (4,), replace=False), ValueError, "without replacement"),
        (lambda: random.choice(KEY, 2, p=[1, -1]), ValueError, "negative"),
        (lambda: random.choice(KEY, 2, (2,), False, [1, 0]), ValueError, "enough"),
        (lambda: random.choice(KEY, 0), ValueError, "0 elements"),
        (lambda: fgrad.jit(random.poisson)(KEY, np.nan), ValueError, "lam must"),
        (lambda: random.poisson(KEY, 1e3, (), np.int8), ValueError, "does not fit"),
        (lambda: random.binomial(KEY, 3, 1.5), ValueError, "p must"),
    ],
)
def test_misuse_raises(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_scipy_is_not_needed():
    program = """
import sys
sys.modules["scipy"] = None
import fgrad
from fgrad import random
sample = lambda a: random.gamma(random.key(0), a) + random.truncated_normal(random.key(0), a, 3)
print(fgrad.grad(sample)(1.5), random.poisson(random.key(0), 50))
"""
    slope, count = subprocess.check_output([sys.executable, "-c", program]).split()
    assert float(slope) > 0
    assert int(count) == random.poisson(random.key(0), 50)
