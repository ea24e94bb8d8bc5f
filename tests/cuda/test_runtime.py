"""Compiled functions on a GPU: launches, graphs, control flow and errors."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from gpus import on_gpu
from judges import assert_close

SIZES = pytest.mark.parametrize("size", [5, 3000], ids=["one block", "many blocks"])


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def test_a_step_is_captured_once_and_replayed_on_new_arrays(counts):
    f, rng = fgrad.jit(softmax), np.random.default_rng(0)
    xs = [rng.normal(size=(100, 70)) for _ in range(4)]
    results = [f(x) for x in on_gpu(xs)]
    first_launches = counts["launch"]
    assert (counts["module"], counts["capture"], counts["replay"]) == (1, 1, 3)
    assert counts["download"] == 0  # Nothing can fail, so nothing waits for the GPU.
    assert_close(results, list(map(softmax, xs)))
    f(on_gpu(xs[0].T).T)
    assert counts["launch"] == first_launches > 1


def test_large_products_go_to_cublas_between_graphs(counts):
    f = lambda a, b: softmax(softmax(a) @ b.T)
    a, b = np.random.default_rng(0).normal(size=(2, 256, 256))
    compiled = fgrad.jit(f)
    for _ in range(2):
        assert_close(compiled(*on_gpu((a, b))), f(a, b))
    assert (counts["matmul"], counts["capture"]) == (2, 2)


def test_products_in_a_loop_share_graphs_and_do_not_wait_for_checks(counts):
    def f(a, index):
        return fgrad.scan(lambda x, _: (softmax(x @ a), None), a[index], None, length=6)[0]

    a, index = np.random.default_rng(0).normal(size=(256, 256)), np.arange(256)[::-1]
    compiled = fgrad.jit(f)
    results = [compiled(*on_gpu((a, index))) for _ in range(2)]
    assert (counts["matmul"], counts["download"]) == (12, 2)
    assert counts["capture"] <= 3
    assert_close(results, [f(fnp.asarray(a), index)] * 2)
    with pytest.raises(IndexError):
        compiled(*on_gpu((a, index + 1)))


def test_a_failed_check_is_raised_before_a_factorization_of_its_rubbish(gpu):
    f = fgrad.jit(lambda a, index: np.linalg.cholesky(a[index]))
    with pytest.raises(IndexError):
        f(*on_gpu((np.eye(20), np.arange(20) + 99)))


def test_a_long_loop_of_small_steps_is_one_launch(counts):
    def f(x):
        step = lambda x, t: (fgrad.cond(x.sum() > 0, np.cos, np.sin, x - t), x.max())
        return fgrad.scan(step, x, np.linspace(0, 1, 300))

    x = np.linspace(-1, 1, 40)
    assert_close(fgrad.jit(f)(on_gpu(x)), f(fnp.asarray(x)))
    assert counts["launch"] == 1


@SIZES
@pytest.mark.parametrize("steps", [0, 3, 2100])
def test_scans(gpu, size, steps):
    def f(x):
        step = lambda x, t: (np.roll(x, 1) + t, x[0])
        return fgrad.scan(step, x, np.arange(steps), reverse=True)

    x = np.arange(size)
    assert_close(fgrad.jit(f)(on_gpu(x)), f(fnp.asarray(x)), 0)


@pytest.mark.parametrize(("size", "steps"), [(5, 0), (5, 4096), (5, 4099), (3000, 7)])
def test_while_loops(gpu, size, steps):
    def f(x, steps):
        return fgrad.while_loop(
            lambda s: s[0] < steps, lambda s: (s[0] + 1, s[1][::-1] + 1), (0, x)
        )

    x = np.arange(size)
    count, result = fgrad.jit(f)(on_gpu(x), steps)
    assert count == steps
    assert_close(result, x[:: (-1) ** steps] + steps, 0)


@SIZES
def test_only_the_chosen_branch_runs(gpu, size):
    branches = [lambda x, i: x * 2, lambda x, i: x + x[i], lambda x, i: x / x.sum()]
    f, x = fgrad.jit(lambda k, x, i: fgrad.switch(k, branches, x, i)), np.arange(size) + 1.0
    for k in (0, 2):
        assert_close(f(*on_gpu((np.int64(k), x)), size), branches[k](x, 0))
    with pytest.raises(IndexError):
        f(*on_gpu((np.int64(1), x)), size)


@pytest.mark.parametrize("size", [5, 20_000])
def test_reverse_mode_through_a_while_loop(gpu, size):
    def f(x):
        return fgrad.while_loop(
            lambda y: y.mean() < 9, lambda y: y * 1.2 + np.cos(y * x) / 20, x
        ).sum()

    x = np.linspace(1, 2, size)
    compiled = fgrad.jit(fgrad.grad(f))
    for scale in (1, 0.5):
        assert_close(compiled(on_gpu(x * scale)), fgrad.grad(f)(x * scale), 1e-7)


@SIZES
def test_an_index_out_of_range_raises_and_the_next_call_works(gpu, run, size):
    x, index = np.arange(size) * 2.0, np.arange(size)
    for function in (lambda x, i: x[i], lambda x, i: x.at[i].add(1), lambda x, i: x.at[i].set(1)):
        f = fgrad.jit(function) if run.__name__ == "_compiled" else function
        for culprit in (size, -(2**62)):
            with pytest.raises(IndexError, match=rf"index {culprit} is out .*\n.*test_runtime.py"):
                f(*on_gpu((x, np.where(index == 3, culprit, index))))
        assert_close(f(*on_gpu((x, index))), function(fnp.asarray(x), index))


@SIZES
def test_a_failed_check_ends_a_while_loop(gpu, size):
    def f(x):
        return fgrad.while_loop(lambda s: s[1][s[0]] > 0, lambda s: (s[0] + 1000, s[1] + 1), (0, x))

    with pytest.raises(IndexError):
        fgrad.jit(f)(on_gpu(np.ones(size)))


def test_callbacks_run_in_order_on_the_host(gpu, capsys):
    def f(x):
        fgrad.debug.print("{}", x.sum())
        y = fgrad.callback(np.flip, fgrad.ShapeDtypeStruct(x.shape, x.dtype), x + 1)
        fgrad.debug.print("{}", y[0])
        return y * 2

    assert_close(fgrad.jit(f)(on_gpu(np.arange(3.0))), np.array([6.0, 4.0, 2.0]))
    assert capsys.readouterr().out.split() == ["3.0", "3.0"]


def test_arrays_that_a_function_closes_over_are_not_traced_again(gpu):
    table, traces = on_gpu(np.arange(4.0)), []

    @fgrad.jit
    def f(scale):
        traces.append(None)
        return table * scale

    assert [float(f(scale).sum()) for scale in (1.0, 2.0, 3.0)] == [6, 12, 18]
    table = on_gpu(np.ones(4))
    assert (f(2.0).device, float(f(2.0).sum()), len(traces)) == ("cuda:0", 8, 2)


def test_one_function_serves_every_device(gpu):
    f = fgrad.jit(lambda x: x + len(x.device))
    for device in ("cpu", "cuda:0", "cpu", "cuda:0"):
        y = f(fnp.zeros(3, device=device))
        assert (y.device, y.tolist()) == (device, [len(device)] * 3)


def test_threads_share_a_function(gpu):
    f, xs = fgrad.jit(softmax), np.random.default_rng(0).normal(size=(12, 100, 70))
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda x: f(on_gpu(x)), xs)), list(map(softmax, xs)))


def test_a_dropped_function_frees_its_memory(gpu):
    x = on_gpu(np.ones((1000, 70)))
    gc.collect()
    before, f = fgrad.cuda.memory_allocated(), fgrad.jit(softmax)
    f(x)
    assert fgrad.cuda.memory_allocated() > before
    del f
    gc.collect()
    assert fgrad.cuda.memory_allocated() == before
