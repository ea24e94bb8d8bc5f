import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_same

A = np.arange(6.0).reshape(2, 3)


def test_axes_may_be_trees(run):
    f = lambda p, x: {"sum": p["a"] + p["b"] + x, "fixed": p["b"]}
    mapped = fgrad.vmap(f, ({"a": 0, "b": None}, -1), {"sum": 1, "fixed": None})
    found = run(mapped, {"a": A, "b": A[0]}, A.T)
    assert_close(found, {"sum": (2 * A + A[0]).T, "fixed": A[0]})


def test_nested_maps_over_closures(run):
    outer = lambda xs, ys: fgrad.vmap(lambda x: fgrad.vmap(lambda y: x @ y)(ys))(xs)
    assert_close(run(outer, A, A + 1), A @ (A + 1).T)


def test_keywords_are_mapped_and_unmapped_arguments_may_be_anything():
    f = lambda name, *, x: getattr(fnp, name)(x)
    assert_close(fgrad.vmap(f, None)("sum", x=A), A.sum(1))


def test_outputs_that_do_not_vary_are_repeated():
    assert_same(fgrad.vmap(lambda: 2.0, axis_size=3)(), np.full(3, 2.0))
    assert_same(fgrad.vmap(lambda x: A[0], out_axes=1)(A), np.stack([A[0]] * 2, 1))


def test_an_empty_batch(run):
    def f(x):
        x = fgrad.while_loop(lambda x: x[0] < 3, lambda x: x + 1, x)
        return fgrad.cond(x[0] > 0, lambda: x[x.argmax()], lambda: x.sum())

    assert run(fgrad.vmap(f), np.zeros((0, 2))).shape == (0,)


def test_per_example_gradients(run):
    slopes = fgrad.vmap(fgrad.grad(lambda w, x: fnp.tanh(w @ x)), (None, 0))
    w = np.array([0.1, -0.2, 0.3])
    assert_close(run(slopes, w, A), A / np.cosh(A @ w)[:, None] ** 2)


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, (A, A.T), "`x` has 2, `y` has 3"),
        ({"axis_size": 5}, (A, A), "axis_size is 5"),
        ({"in_axes": (0,)}, (A, A), "does not fit"),
        ({"in_axes": 2}, (A, A), "axis 2 of `x`"),
        ({}, (A, 1.0), "axis 0 of `y`, which has 0 axes"),
        ({"in_axes": None}, (A, A), "nothing is mapped"),
        ({"out_axes": None}, (A, A), "varies over the batch"),
        ({"out_axes": 2}, (A, A), "axis 2 of an output"),
    ],
)
def test_misuse(options, args, message):
    with pytest.raises(ValueError, match=message):
        fgrad.vmap(lambda x, y: x + y, **options)(*args)


def test_a_loop_under_vmap_is_derived_once_but_sees_new_constants(monkeypatch):
    rates = np.ones(2)
    grow = fgrad.vmap(lambda x: fgrad.fori_loop(0, 3, lambda _, x: x * rates, x))
    assert grow(np.ones((1, 2))).tolist() == [[1, 1]]
    rates[1] = 2
    assert grow(np.ones((1, 2))).tolist() == [[1, 8]]
    monkeypatch.setattr("fgrad.primitives.arithmetic.multiply.batch", None)
    assert grow(np.ones((1, 2))).tolist() == [[1, 8]]
