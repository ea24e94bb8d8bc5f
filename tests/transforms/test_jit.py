import dataclasses
import functools
import inspect

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_same

X = np.array([0.3, -1.2, 2.0])


def test_one_trace_for_each_signature():
    traces = []

    @fgrad.jit
    def f(x):
        traces.append(x)
        return x

    arguments = [X, X.astype(np.float32), X[:2], [X], (X,), {"a": X}, 1.0, 1, np.float64(1)]
    for x in arguments * 2:
        assert_close(f(x), x)
    assert len(traces) == len(arguments)


def test_static_arguments_by_position_and_by_keyword():
    @functools.partial(fgrad.jit, static_argnames="count")
    def f(x, count=1, *, shift=0.0):
        return x[:count] + shift

    assert [f(X).size, f(X, 2).size, f(X, count=3).size] == [1, 2, 3]
    assert_close(f(shift=1.0, x=X), X[:1] + 1)
    assert list(inspect.signature(f).parameters) == ["x", "count", "shift"]


def test_methods():
    class Plain:
        def __init__(self, scale):
            self.scale = scale

        @fgrad.jit
        def apply(self, x):
            return self.scale * x

    @fgrad.tree.register_dataclass
    @dataclasses.dataclass
    class Traced(Plain):
        scale: float

    assert [Plain(scale).apply(2.0) for scale in (1.0, 3.0)] == [2, 6]
    assert fgrad.grad(lambda model: model.apply(2.0))(Traced(5.0)).scale == 2


def test_outputs_may_be_inputs_constants_or_repeated():
    def f(x):
        y = x + 1
        return x, y, y, 2.5, X, None, {"flag": True}

    assert_close(fgrad.jit(f)(X), f(X))
    assert fgrad.jit(lambda: None)() is None


def test_a_compiled_function_may_close_over_a_running_transform():
    f = lambda w: fgrad.jit(lambda x: fnp.sin(w * x))(2.0)
    assert_close(fgrad.vmap(fgrad.grad(f))(X), 2 * np.cos(2 * X))


def test_a_python_scalar_stays_weak_through_an_inner_jit(run):
    x = X.astype(np.float32)
    assert_same(run(lambda x: x * fgrad.jit(lambda a: a / 2)(1.0), x), x * 0.5)


def test_an_error_while_tracing_leaves_no_state_behind():
    with pytest.raises(ZeroDivisionError):
        fgrad.jit(fgrad.vmap(fgrad.grad(lambda x: 1 / 0)))(X)
    assert fgrad.while_loop(lambda n: n < 3, lambda n: n + int(n), 1) == 4
