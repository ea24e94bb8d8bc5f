"""Promise 8: `jit` notices when a variable that the function names is rebound."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pytest

import fgrad

SCALE = 2.0


def helper(x):
    return SCALE * x


class Model:
    def predict(self, x):
        return helper(x)

    def __matmul__(self, x):
        return helper(x)

    @property
    def scale(self):
        return SCALE


class Built:
    def __init__(self, x):
        self.value = helper(x)


@dataclasses.dataclass
class Record:
    value: float

    def __post_init__(self):
        self.value = helper(self.value)


class Layer(NamedTuple):
    weight: float

    def apply(self, x):
        return helper(self.weight * x)


LAYER = Layer(1.0)
MODEL, COMPILED_HELPER = Model(), fgrad.jit(helper)
FUNCTIONS = {
    "direct": helper,
    "helper": lambda x: helper(x),
    "compiled-helper": lambda x: COMPILED_HELPER(x),
    "method": lambda x: MODEL.predict(x),
    "operator": lambda x: MODEL @ x,
    "property": lambda x: MODEL.scale * x,
    "constructor": lambda x: Built(x).value,
    "dataclass": lambda x: Record(x).value,
    "named-tuple": lambda x: LAYER.apply(x),
    "keyword-default": lambda x, *, f=helper: f(x),
    "partial": functools.partial(lambda f, x: f(x), helper),
    "grad": fgrad.grad(helper),
    "jacfwd-of-checkpoint": fgrad.jacfwd(fgrad.checkpoint(helper)),
    "loop-body": lambda x: fgrad.fori_loop(0, 1, lambda i, c: helper(c), x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_rebound_global(name, monkeypatch):
    f = fgrad.jit(FUNCTIONS[name])
    assert [f(1.0), f(1.0)] == [2, 2]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert f(1.0) == 3


def test_a_global_that_a_method_of_an_argument_names(monkeypatch):
    f = fgrad.jit(lambda layers, x: layers[0].apply(x))
    assert f([LAYER], 1.0) == 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert f([LAYER], 1.0) == 3


def test_a_rebound_closure_variable_also_under_grad():
    data = np.ones(2)
    f = fgrad.jit(lambda x: (x * data).sum())
    assert (f(1.0), fgrad.grad(f)(1.0)) == (2, 2)
    data = np.ones(5)
    assert (fgrad.grad(f)(1.0), f(1.0)) == (5, 5)


def test_a_closed_over_array_is_read_once():
    data = np.ones(2)
    f = fgrad.jit(lambda x: (x * data).sum())
    f(1.0)
    data[:] = 9
    assert f(1.0) == 2


def test_the_log_says_why_each_compilation_happened(monkeypatch, capsys):
    monkeypatch.setenv("FGRAD_LOG", "compile")
    f = fgrad.jit(helper)
    assert [f(1.0), f(5.0), f(np.ones(1))] == [2, 10, 2]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    f(1.0)
    first, new_type, rebound = capsys.readouterr().err.splitlines()
    assert "first call" in first
    assert "`x` was a Python scalar (float64) and is float64[1]" in new_type
    assert "`SCALE` was rebound" in rebound
