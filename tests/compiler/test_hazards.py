"""Programs in which fusion, in-place updates or code motion could change an answer."""

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from fgrad.core.numpy_target import numpy_function

normal = np.random.default_rng(0).standard_normal
X, ORDER = np.arange(1.0, 21), np.random.default_rng(1).integers(0, 200, 200)


def chase(table, i):
    for _ in range(400):
        i = table[i]
    return i


def pooled(axis):
    return fgrad.grad(lambda x, w: fnp.sin((x @ w).mean(axis)).sum(), (0, 1))


def partly_replaced(state, matrix, order):
    return fgrad.fori_loop(0, 2, lambda _, s: s.at[order].set((matrix @ s)[order]), state)


def patched_and_kept(a, b):
    def step(state, i):
        patched = state[0].at[i].set(1.0 * i)
        return (patched, patched), state[1][5]

    return fgrad.scan(step, (a, b), np.arange(3))


CASES = {
    "a patched state that is also copied": (patched_and_kept, normal(200), normal(200)),
    "no steps of a product with a bad index": (
        lambda h, w, i, n: fgrad.fori_loop(0, n, lambda _, h: fnp.tanh(h @ w[i].T), h),
        normal((40, 64)),
        normal((3, 64, 64)),
        7,
        0,
    ),
    "sums of negative zeros": (
        lambda m: (1 / m[:3].sum(), 1 / fnp.zeros(9).at[:5].add(m[:5])),
        -0.0 * X,
    ),
    "two writes, then a read": (lambda x, i: (x * 2).at[i].set(-1).at[1].set(-2)[2] + 1, X, 2),
    "an update, a write, a read": (lambda x: x.cumsum().at[0].add(9).at[1].set(-2)[0] + 1, X),
    "an axis of one element": (lambda x, i: x.at[i].set(7)[0] + 1, X[:1], 0),
    "a state of one element": (
        lambda v: fgrad.fori_loop(0, 1, lambda i, s: s.at[i].set(s[i - 1] + v[i]), v),
        X[:1],
    ),
    "a long chain of reads": (chase, ORDER, 3),
    "a product pooled over rows": (pooled(0), normal((17, 35)), normal((35, 8))),
    "a product pooled over columns": (pooled(1), normal((200, 200)), normal((200, 200))),
    "a broadcast factor": (
        lambda v, w: fnp.broadcast_to(v[:, None], (4, 6, 35)).reshape(24, 35) @ w,
        normal((4, 35)),
        normal((35, 35)),
    ),
    "a scatter that looks like a copy": (partly_replaced, normal(200), normal((200, 200)), ORDER),
    "a running total of two in a block's last row": (
        lambda a, b: (a @ b).cumsum(1) * 2,
        np.arange(317 * 331, dtype=np.uint32).reshape(317, 331),
        np.ones((331, 2), np.uint32),
    ),
    "complex numbers put together across a join": (
        lambda x, y: fnp.concatenate([x.sum(0) - x.sum(0), y]),
        np.ones((1, 67), np.complex64),
        np.ones(3, np.complex64),
    ),
    "no steps of a negative power": (
        lambda a, b, n: fgrad.fori_loop(0, n, lambda _, s: s + a**b, np.int64(0)),
        np.int64(2),
        np.int64(-1),
        0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_native_code_matches_numpy(name):
    function, *arguments = CASES[name]
    actual = fgrad.jit(function)(*arguments)
    values = [fnp.asarray(x).value for x in fgrad.tree.leaves(arguments)]
    with np.errstate(all="ignore"):
        expected = numpy_function(fgrad.make_ir(function)(*arguments))(*values)
    for ours, theirs in zip(*map(fgrad.tree.leaves, (actual, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12)


def test_an_index_is_checked_when_its_value_comes_straight_from_a_write():
    with pytest.raises(IndexError, match="77"):
        fgrad.jit(lambda x, i: x.at[i].set(3.0)[i])(X, 77)
