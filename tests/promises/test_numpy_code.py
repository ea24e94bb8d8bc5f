"""Promises 1 to 3: NumPy's meaning, plain NumPy code, and Python's control flow."""

import itertools
import math
import operator

import numpy as np
import pytest
import scipy.special

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_derivatives, assert_same
from primitive_cases import EVERY_DTYPE

X = np.array([0.3, 1.2, 2.0])


@pytest.mark.parametrize("combine", [operator.add, operator.truediv, operator.eq, operator.pow])
def test_dtypes_are_promoted_as_in_numpy(combine):
    if combine is operator.pow and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        combine = np.power  # There NumPy's own ** skips promotion for some scalar exponents.
    arrays = [np.ones((2, 1), dtype) for dtype in EVERY_DTYPE]
    others = [*(x.T for x in arrays), np.float64(1), np.int8(1), True, 1, 1.0, 1 + 0j]
    for x, y in itertools.product(arrays, others):
        assert_same(combine(fnp.asarray(x), y), combine(x, y), f"{x!r} {y!r}")
        traced = fgrad.eval_shape(combine, y, x)
        assert (traced.shape, traced.dtype) == (combine(y, x).shape, combine(y, x).dtype)


def test_python_scalar_arguments_are_weak(run):
    x = X.astype(np.float32)
    assert_same(run(lambda x, rate, n: x * (1 - rate) / (n + 1), x, 0.1, 2), x * 0.9 / 3)
    assert fnp.asarray([1.0]).dtype == fnp.zeros(1).dtype == np.float64


def test_a_python_integer_must_fit(run):
    with pytest.raises(OverflowError, match="300"):
        run(operator.add, np.ones(2, np.int8), 300)


def plain(x):
    a = np.outer(x, x) + np.eye(3)
    y = np.linalg.solve(a, np.concatenate([np.sin(x[:2]), X[:1]]))
    return np.sum(np.where(y > 0, y, X * y)) + np.mean(scipy.special.expit(X @ np.stack([x, y, x])))


def test_plain_numpy_and_scipy_code(run):
    assert_close(run(plain, X), plain(X))
    assert_close(run(fgrad.grad(plain), X), fgrad.jacfwd(plain)(X))


def test_derivatives_of_plain_numpy_code():
    assert_derivatives(lambda x: fnp.asarray(plain(x)), [X])


def test_numpy_functions_of_results_give_ordinary_arrays():
    joined = np.concatenate([fgrad.grad(plain)(X), X])
    joined[0] = 1
    assert type(joined) is np.ndarray


def store(x, key):
    buffer = np.zeros(3)
    buffer[key] = x[key]


def accumulate(x):
    total = np.zeros(3)
    total += x


@pytest.mark.parametrize("transform", [fgrad.grad, fgrad.jacfwd, fgrad.jit])
@pytest.mark.parametrize(
    ("untraceable", "advice"),
    [
        (lambda x: float(x[0]), r"astype\(float\)"),
        (lambda x: math.sin(x[0]), r"np\.sin"),
        (lambda x: np.array([x[0], x[1]]), r"np\.stack"),
        (lambda x: np.asarray(x), r"fgrad\.numpy\.asarray"),
        (lambda x: x[0].item(), "Keep the value"),
        (lambda x: x.tolist(), r"list\(x\)"),
        (lambda x: store(x, slice(2)), r"\.at\[i\]\.set"),
        (accumulate, r"total = total \+ x"),
        (np.array2string, "cannot trace"),
    ],
)
def test_a_gradient_is_never_dropped_in_silence(transform, untraceable, advice):
    with pytest.raises(fgrad.TracedValueError, match=advice):
        transform(untraceable)(X)


@pytest.mark.parametrize("transform", [fgrad.grad, fgrad.jit, fgrad.jacfwd, fgrad.hessian])
def test_storing_one_traced_element_raises_with_advice(transform):
    with pytest.raises(fgrad.TracedValueError, match=r"\.at\[i\]\.set\(x\)") as caught:
        transform(lambda x: store(x, 0))(X)
    assert caught.traceback[-1].name == "store"


def halve_until_small(x, limit):
    while x > limit:
        x = x / 2
    return x * x if x > 0 else -x


def test_python_control_flow_under_grad():
    assert fgrad.grad(halve_until_small)(6.0, 1.0) == 2 * 0.75 / 8
    assert fgrad.hessian(halve_until_small)(6.0, 1.0) == 2 / 64
    assert fgrad.jacfwd(halve_until_small)(-1.0, 1.0) == -1


def test_python_control_flow_under_jit_names_the_line_and_the_arguments():
    with pytest.raises(fgrad.TracedValueError) as caught:
        fgrad.jit(fgrad.grad(halve_until_small))(6.0, 1.0)
    for part in ("in halve_until_small:  while x > limit:", "`x`, `limit`", "while_loop"):
        assert part in str(caught.value)
