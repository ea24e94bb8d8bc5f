"""Promises 6 and 7: an index out of range raises, and arrays never change."""

import tracemalloc

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_same

TABLE = np.arange(1.0, 7.0).reshape(3, 2)
USES = {
    "read": lambda x, i: x[i],
    "inner-axis": lambda x, i: x.T[0, i],
    "set": lambda x, i: x.at[i].set(0.0),
    "add": lambda x, i: x.at[i, 0].add(1.0),
    "gradient": fgrad.grad(lambda x, i: x[i].sum()),
    "loop": lambda x, i: fgrad.fori_loop(0, 2, lambda _, c: c.at[i].set(c[i] + 1), x),
    "branch": lambda x, i: fgrad.cond(x[0, 0] > 0, lambda: x[i].sum(), lambda: 0.0),
}


@pytest.mark.parametrize("shape", [(), (100_001,)], ids=["scalar", "long"])
@pytest.mark.parametrize("use", USES)
def test_an_index_out_of_range_raises_and_the_function_still_works(use, shape):
    compiled, good = fgrad.jit(USES[use]), np.full(shape, -3)
    for bad in (3, -4, 2**31, 2**61, 2**63 - 1, -(2**63)):
        index = good.copy()
        index.flat[-1] = bad
        for f in (USES[use], compiled):
            with pytest.raises(IndexError):
                f(fnp.asarray(TABLE), index)
    assert_close(compiled(TABLE, good), USES[use](fnp.asarray(TABLE), good))


def test_other_indices_out_of_range(run):
    for x, i in ((TABLE[:0], 0), (TABLE, np.uint64(2**64 - 1)), (TABLE, np.array([-4], np.int8))):
        with pytest.raises(IndexError):
            run(USES["read"], x, i)
    with pytest.raises(IndexError):
        run(lambda x: x[3], TABLE)


def test_what_does_not_run_does_not_raise(run):
    def f(x, i):
        guarded = lambda i: fgrad.cond(i < 3, lambda: x[i, 0], lambda: -1.0)
        return [
            guarded(i[1]),
            fgrad.vmap(guarded)(i),
            fgrad.vmap(guarded)(i[1:]),
            fgrad.fori_loop(0, 0, lambda _, c: c + x[i[1], 0], 0.0),
            fgrad.while_loop(lambda c: c > i[0], lambda c: c + x[i[1], 0], 0.0),
        ]

    expected = [-1.0, np.array([5.0, -1]), np.array([-1.0]), 0.0, 0.0]
    assert_close(run(f, TABLE, np.array([2, 99])), expected)
    slope = run(fgrad.grad(lambda x, i: f(x, i)[1].sum()), TABLE, np.array([2, 99]))
    assert_close(slope, 1.0 * (TABLE == 5))


RESULTS = {
    "asarray": fnp.asarray,
    "view": lambda x: fnp.reshape(x, -1),
    "broadcast": lambda x: fnp.broadcast_to(x, (2, *x.shape)),
    "stop_gradient": fgrad.stop_gradient,
    "jit": fgrad.jit(lambda x: x),
    "jit-view": fgrad.jit(lambda x: x.T[1:]),
    "jit-loop": fgrad.jit(lambda x: fgrad.fori_loop(0, 0, lambda i, c: c + 1, x)),
    "jit-closure": lambda x: fgrad.jit(lambda: x)(),
    "vmap": fgrad.vmap(lambda x: x),
    "jvp": lambda x: fgrad.jvp(lambda x: x, (x,), (x,))[1],
    "vjp": lambda x: fgrad.vjp(lambda x: x, x)[1](x)[0],
    "cond": lambda x: fgrad.cond(True, lambda: x, lambda: -x),
}


@pytest.mark.parametrize("size", [3, 20_000])
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_ignores_later_writes_to_the_argument(name, size):
    x = np.ones((size, 2))
    result = RESULTS[name](x)
    x[:] = 9
    assert_same(result, np.ones(result.shape))


@pytest.mark.parametrize("wrap", [lambda f: f, fgrad.jit, fgrad.checkpoint])
def test_a_pullback_ignores_later_writes(wrap):
    x, data = np.ones(20_000), np.ones(20_000)
    pullback = fgrad.vjp(lambda x: wrap(lambda x, y: (x * x) @ y)(x, data), x)[1]
    x[:], data[:] = 9, 9
    assert_close(pullback(1.0), (np.full(20_000, 2.0),))


def test_compiled_calls_change_neither_arguments_nor_earlier_results():
    f = fgrad.jit(lambda x: fgrad.fori_loop(0, 3, lambda i, c: c.at[i].add(1.0), x))
    x = np.zeros(50_000)
    first = f(x)
    second = f(first)
    assert [float(y.sum()) for y in (x, first, second, f(second))] == [0, 3, 6, 9]


def test_an_array_cannot_be_written_to():
    x = fnp.ones(3) * 2
    with pytest.raises(TypeError, match=r"\.at\["):
        x[0] = 5
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 5
    alias = x
    alias += 1
    np.array(x)[0] = 5
    assert_same(x, np.full(3, 2.0))


def test_arguments_of_a_compiled_call_are_not_copied():
    f, x = fgrad.jit(fnp.sum), np.ones(1_000_000)
    f(x)
    tracemalloc.start()
    try:
        assert f(x) == x.size
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10
    finally:
        tracemalloc.stop()
