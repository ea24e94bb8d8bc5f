"""Promise 4: `jit` does not change answers. `test_primitives.py` covers the special values."""

import math

import numpy as np
import pytest
import scipy.special

import fgrad
import fgrad.numpy as fnp
from interpreters import run_script
from judges import assert_same

COUNT = 20_000
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def spread(dtype, seed):
    """Numbers of every exponent and of ordinary size, and the neighbours of zeros and poles."""
    rng, size = np.random.default_rng(seed), np.dtype(dtype).itemsize
    parts = [
        np.frombuffer(rng.bytes(COUNT * size), dtype),
        *(rng.uniform(-scale, scale, COUNT) for scale in (1, 10, 110, 750, 1e6)),
        1 + rng.uniform(-1, 1, COUNT) * 10 ** rng.uniform(-16, 0, COUNT),
        np.arange(COUNT) * (np.pi / 2),
    ]
    return np.concatenate(parts).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "names", ["exp exp2 expm1", "log log2 log10 log1p", "sin cos tan", "sinh cosh tanh", "power"]
)
def test_math_functions_are_within_four_ulp(names, dtype):
    functions = [getattr(np, name) for name in names.split()]
    xs = [spread(dtype, seed) for seed in range(functions[0].nin)]
    wide = [x.astype(np.longdouble if dtype is np.float64 else np.float64) for x in xs]
    results = fgrad.jit(lambda *xs: [f(*xs) for f in functions])(*xs)
    for f, found in zip(functions, results):
        assert_same(found, f(*wide).astype(dtype), f.__name__, ulp=4, operands=xs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_within_four_ulp(dtype):
    x = spread(dtype, 0)[: 3 * COUNT]
    expected = np.array([math.erf(value) for value in x.tolist()], dtype)
    assert_same(fgrad.jit(lambda x: scipy.special.erf(x))(x), expected, ulp=4, operands=[x])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_elementwise_arithmetic_is_not_rewritten(dtype):
    def f(a, b, c):
        fused = [a * b + c, a * b - b * a, (a + b) + c, a * 3 * 7, a + 0.1 + 0.2, a * c + b * c]
        return [*fused, a / 3, a / b * b, a + 0.0, 0.0 - a, a * 0, a - a, -(a - b), (a + b) - b]

    edges = np.array([0.0, -0.0, np.inf, np.nan, np.finfo(dtype).smallest_subnormal], dtype)
    xs = [np.concatenate([edges, spread(dtype, seed)[::97]]) for seed in range(3)]
    for number, (found, expected) in enumerate(zip(fgrad.jit(f)(*xs), f(*xs))):
        assert_same(found, expected, number, operands=xs)


def test_sums_and_products_are_about_as_accurate_as_numpy():
    x = np.random.default_rng(0).uniform(1, 2, (4, 500_000)).astype(np.float32)
    f = lambda x: [x.sum(), x.sum(1), (x * x).mean(), x[0] @ x[1], x @ x.T]
    for found, own, exact in zip(fgrad.jit(f)(x), f(x), f(x.astype(float))):
        error = lambda y, exact=exact: np.max(abs(np.asarray(y) / exact - 1))
        assert error(found) <= max(4 * error(own), 1e-6)


THREADED = """
import hashlib
import numpy as np
import fgrad

rng = np.random.default_rng(0)
x, w = rng.normal(size=(6001, 101)).astype("float32"), rng.normal(size=(101, 33)).astype("float32")
rows = rng.integers(0, 101, 200_000)

def loss(w, x):
    return np.tanh(x @ w).sum() + np.sin(w[rows, 0]).sum() + (x.sum(0) ** 2).sum() + x.var()

f = fgrad.jit(fgrad.value_and_grad(loss, (0, 1)))
for _ in range(3):
    leaves = fgrad.tree.leaves(f(w, x))
    print(hashlib.sha256(b"".join(np.asarray(y).tobytes() for y in leaves)).hexdigest())
"""


def test_the_same_bits_on_every_run_and_for_any_number_of_threads():
    outputs = [run_script(THREADED, FGRAD_THREADS=count).split() for count in ("1", "2", "5")]
    assert len(outputs[0]) == 3
    assert len({digest for output in outputs for digest in output}) == 1


def test_constants_are_computed_as_arguments_are():
    f = lambda x: fnp.sqrt(x) / 3 + x * 1e-310
    x = np.array([-1.0, 0.0, -0.0, 2.0])
    assert_same(fgrad.jit(lambda: f(fnp.asarray(x)))(), fgrad.jit(f)(x))
