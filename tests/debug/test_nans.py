"""The NaN finder blames the line that ends in `# here`."""

import threading

import numpy as np
import pytest
import scipy.special

import fgrad
import fgrad.compat.torch as torch
import fgrad.numpy as fnp
from fgrad.core.watching import WATCH
from fgrad.debug import NanError, find_nans

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAN = np.nan
WRAPPERS = {
    "plain": lambda f: f,
    "jit": fgrad.jit,
    "vmap": lambda f: lambda x: fgrad.vmap(f)(np.stack([x, x])),
    "jit-vmap": lambda f: fgrad.jit(lambda x: fgrad.vmap(f)(np.stack([x, x]))),
    "checkpoint": fgrad.checkpoint,
}
every_way = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def blames(what):
    return pytest.raises(NanError, match=rf"{what}\.\n  test_nans.py:\d+, in .*# here\n")


def discarding(x):
    safe = np.where(x > 0, np.sqrt(x), 0)
    logs = np.log(x + 1.5)  # here
    later = np.arcsin(x)
    return np.sum(scipy.special.gammaln(later + logs) * safe)


@every_way
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_it_names_the_first_nan_that_counts(wrap, dtype):
    function, x = wrap(discarding), np.array([NAN, -1, -2, 0.5], dtype)
    function(fnp.asarray(x))  # So that every fast path is in place.
    with blames("log made the first NaN in the forward pass") as caught:
        find_nans(function)(x)
    assert "log(-0.5) at index [" in str(caught.value)


@every_way
def test_data_and_discarded_nans_are_not_errors(wrap):
    function = lambda x: np.cumsum(np.where(x < 0, 0, np.sqrt(x)) @ np.eye(3))
    assert np.isnan(find_nans(wrap(function))(np.array([4, -1, NAN]))).all()
    slopes = fgrad.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)))
    assert np.all(find_nans(wrap(slopes))(np.array([4.0, -1.0, 0.0])) == np.array([0.25, 0, 0]))


def test_a_nan_that_is_discarded_in_part_is_still_followed():
    def function(x):
        first = np.log(x)
        second = np.sqrt(x - 2)  # here
        return scipy.special.erfinv(np.concatenate([first, second]) * 0)[1::2]

    with blames("sqrt made the first NaN in the forward pass"):
        find_nans(function)(np.array([-1.0, 1.0]))


def kinked(x):
    y = x * 2
    root = fnp.sqrt(y)  # here
    return fnp.cos(root).sum()


def cancelling(x):
    up = np.sqrt(x)  # here
    down = np.sqrt(x)
    return np.sum(up - down)


@every_way
@pytest.mark.parametrize("inner", [lambda f: f, fgrad.jit], ids=["", "of-jit"])
def test_it_names_the_forward_line_of_a_backward_nan(wrap, inner):
    function = wrap(fgrad.grad(inner(kinked)))
    function(np.zeros(2))
    with blames("in the backward pass"):
        find_nans(function)(np.zeros(2))


@every_way
def test_infinite_slopes_that_cancel(wrap):
    with blames("in the backward pass"):
        find_nans(wrap(fgrad.grad(cancelling)))(np.zeros(2))


def root_step(total, x):
    root = np.sqrt(x)  # here
    return total + np.cos(root)


def scanned(x):
    return fgrad.scan(lambda total, i: (root_step(total, x - i), None), 0.0, np.arange(4.0))[0]


def looped(x):
    step = lambda state: (state[0] + 1, root_step(state[1], x - state[0]))
    return fgrad.while_loop(lambda state: state[0] < 4, step, (0, 0.0))[1]


@every_way
@pytest.mark.parametrize(("loop", "name"), [(scanned, "scan"), (looped, "while_loop")])
def test_it_names_the_step(wrap, loop, name):
    with blames(f"forward pass, at step 2 of {name}"):
        find_nans(wrap(loop))(np.float64(1.5))
    with blames(f"backward pass, at step 3 of {name}"):
        find_nans(wrap(fgrad.grad(loop)))(np.float64(3))


@every_way
def test_it_looks_inside_custom_rules_and_at_callbacks(wrap):
    def backward(x, dy):
        return (dy * np.log(-x),)  # here

    same = fgrad.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, x), backward)
    with blames("log made the first NaN in the backward pass"):
        find_nans(wrap(fgrad.grad(same)))(np.float64(1))

    def black_box(x):
        return fgrad.callback(np.arccos, x, x)  # here

    with blames("arccos made the first NaN in the forward pass"):
        find_nans(wrap(black_box))(np.float64(2))


def test_complex_numbers():
    def function(x):
        return np.abs(np.fft.fft(x * 1j / x))  # here

    with blames("divide made the first NaN in the forward pass"):
        find_nans(function)(np.array([1.0, 0.0]))


@pytest.mark.parametrize("wrap", [lambda f: f, fgrad.jit])
def test_variables(wrap):
    w = fgrad.Parameter(np.zeros(2))
    step = wrap(lambda: kinked(w).backward())
    step(), step()
    w.grad = None
    with blames("in the backward pass"):
        find_nans(step)()
    assert w.grad is None


def test_detect_anomaly():
    def train(x):
        y = x * 1
        y[1:].div_(x[1:])  # here
        y.sum().backward()

    x = torch.zeros(2, requires_grad=True)
    with blames("divide made the first NaN in the forward pass"), torch.autograd.detect_anomaly():
        assert torch.is_anomaly_enabled()
        train(x)
    torch.autograd.set_detect_anomaly(True)
    try:
        with torch.autograd.set_detect_anomaly(False):
            kinked(x).backward()
        with blames("in the backward pass"):
            kinked(x).backward()
    finally:
        torch.autograd.set_detect_anomaly(False)
    assert WATCH.watcher is None


def test_a_search_leaves_no_trace_and_spares_other_threads():
    traces, x = [], fgrad.Parameter(np.zeros(2))
    function = fgrad.jit(lambda x: (traces.append(x), x * 2)[1])

    def search():
        thread = threading.Thread(target=lambda: kinked(x).backward())
        thread.start()
        thread.join()
        return function(1.0)

    assert function(1.0) == find_nans(search)() == function(1.0) == 2
    assert len(traces) == 2 and function._recent and np.isnan(x.grad.numpy()).all()


def test_it_must_be_outermost():
    for transform in (fgrad.jit, fgrad.grad):
        with pytest.raises(TypeError, match="outermost"):
            transform(find_nans(kinked))(1.0)
