"""Gradients of random models, native against NumPy.

The models chain the patterns that fusion, grouping and layout act on. Each runs for another
vector width, and with the threshold for threads so low that small arrays are cut into blocks.
"""

import os

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from fgrad.compiler import native
from fgrad.compiler.cpu import llvm, program
from fgrad.compiler.loops import grouping, layout
from fgrad.compiler.loops.access import Machine
from fgrad.core.numpy_target import numpy_function
from fgrad.nn import conv2d

MACHINES = [Machine(32, 16), Machine(16, 16), Machine(64, 32), Machine(16, 32, False)]
SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 31, 32, 50, 64, 67, 130]


def dense(rng, x, weight):
    w = weight(x.shape[1], rng.choice(SIZES))
    return fnp.tanh(x @ w + weight(w.shape[1]))


def transposed(rng, x, weight):
    return (weight(rng.choice(SIZES), x.shape[0]) @ x).T


def softmax(rng, x, weight):
    axis = rng.integers(2)
    e = fnp.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True) + x


def attention(rng, x, weight):
    return fnp.sin(x @ x.T / x.shape[1]) @ x / len(x)


def stencil(rng, x, weight):
    around = sum(fnp.roll(x, rng.integers(-3, 4), axis) for axis in (0, 1, 1))
    return x + weight(*x.shape) * around


def differences(rng, x, weight):
    return fnp.concatenate([x[:1], (x[1:] - x[:-1]) ** 2, x[::-2]])


def regrouped(rng, x, weight):
    rows = rng.choice([n for n in range(1, x.size + 1) if x.size % n == 0])
    return fnp.sin(x.T if rng.integers(2) else x).reshape(rows, -1)[:130, :130]


def lookup(rng, x, weight):
    first, second = rng.integers(-len(x), len(x), (2, rng.choice(SIZES)))
    return x.at[first].add(x[first] * x[second]) if rng.integers(2) else x[first] * x[second]


def pairs(rng, x, weight):
    points = x[:, :3]
    return 1 / (1 + ((points[:, None] - points[None]) ** 2).sum(-1))


def convolution(rng, x, weight):
    channels, stride = rng.choice([1, 3, 8, 16]), rng.integers(1, 3)
    image = x[:20, :20] * weight(2, 3, 1, 1)
    y = conv2d(image, weight(channels, 3, 3, 3), stride=stride, padding=1)
    return y.reshape(2 * channels, -1)[:, :130]


def recurrence(rng, x, weight):
    w, u = weight(x.shape[1], x.shape[1]), weight(x.shape[1], x.shape[1])
    step = lambda h, row: (fnp.tanh(h @ w + row @ u),) * 2
    return fgrad.scan(step, x[0], x, reverse=bool(rng.integers(2)))[1]


def relaxation(rng, x, weight):
    rate = weight(*x.shape)

    def step(i, state):
        now, before = state
        new = now + 0.1 * rate * (fnp.roll(now, 1, 0) - before)
        return new.at[i % len(x)].add(now[0]), now

    return fgrad.fori_loop(0, 3, step, (x, x * x))[0]


def branch(rng, x, weight):
    w = weight(*x.shape)
    return fgrad.cond(x.sum() > 0.1, fgrad.checkpoint(lambda x: fnp.sin(x * w)), lambda x: x, x)


def running(rng, x, weight):
    return fnp.cumsum(x, rng.integers(2)) / len(x) + fnp.where(x > 0.1, x, x * x).mean(0)


LAYERS = [dense, dense, transposed, softmax, attention, stencil, differences, regrouped, lookup]
LAYERS += [pairs, convolution, recurrence, relaxation, branch, running]


def model(seed, dtype):
    """A loss of one flat array, from which the layers take their weights, and its arguments."""

    def loss(x, pool):
        rng = np.random.default_rng(seed)

        def weight(*shape):
            start, size = rng.integers(1000), int(np.prod(shape))
            return pool[start : start + size].reshape(shape) / float(max(shape)) ** 0.5

        for _ in range(rng.integers(1, 5)):
            x = LAYERS[rng.integers(len(LAYERS))](rng, x, weight)[:130, :130]
        return fnp.mean(fnp.sin(x)), x

    rng = np.random.default_rng(seed + 1)
    x, pool = rng.normal(size=rng.choice(SIZES, 2)), rng.normal(size=18_000)
    return fgrad.value_and_grad(loss, (0, 1), has_aux=True), (x.astype(dtype), pool.astype(dtype))


@pytest.mark.parametrize("seed", range(24 * int(os.environ.get("FGRAD_TEST_EFFORT", "1"))))
def test_native_gradients_match_numpy(seed, monkeypatch):
    target = llvm.current_target()._replace(machine=MACHINES[seed % 4])
    monkeypatch.setattr(native, "current_target", lambda: target)
    for module in (grouping, layout, program):
        monkeypatch.setattr(module, "LEAST_GROUP_CYCLES", [50, 1000, 32_000][seed % 3])
    dtype, tolerance = (np.float32, 2e-3) if seed % 5 == 0 else (np.float64, 1e-9)
    function, arguments = model(seed, dtype)

    expected = numpy_function(fgrad.make_ir(function)(*arguments))(*arguments)
    results = []
    for threads in ("1", "3")[: 1 + seed % 2]:
        monkeypatch.setenv("FGRAD_THREADS", str(int(threads) + 1 - seed % 2))
        results.append([np.asarray(x) for x in fgrad.tree.leaves(fgrad.jit(function)(*arguments))])

    for actual, again, wanted in zip(results[0], results[-1], expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 0, tolerance * max(np.abs(wanted).max(), 1e-3))
        assert actual.tobytes() == again.tobytes()
