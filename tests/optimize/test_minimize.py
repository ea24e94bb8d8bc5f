"""`minimize`, against SciPy with derivatives written by hand."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import rosen_der, rosen_hess, rosen_hess_prod

import fgrad
from fgrad.scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, minimize, root

START = [1.3, 0.7, 0.8, 1.9]


def rosen(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


BY_HAND = {
    **{name: {} for name in ("BFGS", "CG", "L-BFGS-B", "TNC", "SLSQP")},
    **{name: {"hess": rosen_hess} for name in ("dogleg", "trust-exact")},
    **{
        name: {"hessp": rosen_hess_prod}
        for name in ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")
    },
}


@pytest.mark.filterwarnings("error", "ignore:numpy.isfortran")  # SciPy's own use of it.
@pytest.mark.parametrize("method", BY_HAND)
def test_each_method_takes_the_path_of_exact_derivatives(method):
    paths = [], []
    track = lambda path: lambda x, *_: path.append(np.array(x))
    wanted = scipy.optimize.minimize(
        rosen, START, method=method, jac=rosen_der, callback=track(paths[0]), **BY_HAND[method]
    )
    found = minimize(rosen, START, method=method, callback=track(paths[1]))
    assert found.success == wanted.success and found.keys() == wanted.keys()
    assert type(found.x) is np.ndarray and isinstance(found.fun, float)
    # TNC takes differences of gradients, which magnifies their rounding errors.
    assert_allclose(paths[1][:5], paths[0][:5], rtol=1e-7 if method == "TNC" else 1e-9)
    assert_allclose(found.x, wanted.x, rtol=1e-4)


def distance(p, target):
    return (p["b"] - target) ** 2 + np.sum((p["a"] - np.arange(4).reshape(2, 2)) ** 2)


TREE = {"b": 0, "a": np.ones((2, 2), "float32")}


def test_results_and_callbacks_have_the_structure_of_the_start():
    seen = []
    callback = lambda intermediate_result: seen.append(intermediate_result.x)
    found = minimize(distance, TREE, args=5.0, method="trust-exact", callback=callback)
    assert list(found.x) == ["b", "a"] and seen[-1]["b"] == found.x["b"]
    assert_allclose(found.x["a"], [[0, 1], [2, 3]], atol=1e-12)
    assert_allclose([found.x["b"], found.jac["b"], found.hess["b"]["b"]], [5, 0, 2], atol=1e-12)
    assert_allclose(found.hess["a"]["a"].reshape(4, 4), 2 * np.eye(4))


@pytest.mark.parametrize("method", ["L-BFGS-B", "TNC", "SLSQP", "Powell"])
@pytest.mark.parametrize(
    "bounds",
    [
        {"a": (np.array([0.5, 0]), 2)},
        {"b": (None, None), "a": [(0.5, None), (None, 2), (0, 2), (0, 2)]},
        ({"a": [0.5, 0]}, {"a": 2, "b": None}),
        Bounds({"a": np.array([0.5, 0])}, {"a": 2}),
    ],
)
def test_bounds_are_trees(method, bounds):
    found = minimize(distance, TREE, (5.0,), method, bounds=bounds)
    assert_allclose([*found.x["a"].flat, found.x["b"]], [0.5, 1, 2, 2, 5], atol=1e-3)


@pytest.mark.parametrize(
    "bounds",
    [[(2, 3), (None, 1)], np.array([[2, 3], [-9, 1]]), zip([2, 0], [3, 1]), Bounds([2, 0], [3, 1])],
)
def test_bounds_on_a_vector_are_scipys(bounds):
    assert_allclose(minimize(rosen, (2.5, 0.5), bounds=bounds).x, [2, 1])


class Point(NamedTuple):
    x: float
    y: float


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["SLSQP", "trust-constr", "COBYLA"])
@pytest.mark.parametrize(
    "circle",
    [
        {"type": "eq", "fun": lambda p, r: r**2 - p.x**2 - p.y**2, "args": (5,)},
        NonlinearConstraint(lambda p: [p.x**2 + p.y**2], 0, 25),
    ],
)
def test_constraints_of_every_form(method, circle):
    constraints = [circle, LinearConstraint([[1, 0]], -np.inf, 3)]
    found = minimize(
        lambda p: -p.x - p.y, Point(1, 2), method=method, constraints=constraints, tol=1e-10
    )
    assert type(found.x) is Point
    assert_allclose(found.x, [3, 4], rtol=1e-4)


def test_constraint_hessians_are_exact():
    f = lambda x: [x[0] ** 2 + x[1] ** 3, x[0] * x[1]]
    jac = lambda x: [[2 * x[0], 3 * x[1] ** 2], [x[1], x[0]]]
    hess = lambda x, v: np.array([[2 * v[0], v[1]], [v[1], 6 * x[1] * v[0]]])
    options = {"method": "trust-constr", "options": {"maxiter": 8}}
    by_hand = NonlinearConstraint(f, -np.inf, 0.5, jac, hess)
    wanted = scipy.optimize.minimize(
        rosen, [0.5, 0], jac=rosen_der, hess=rosen_hess, constraints=by_hand, **options
    )
    found = minimize(rosen, [0.5, 0], constraints=NonlinearConstraint(f, -np.inf, 0.5), **options)
    assert_allclose(found.x, wanted.x, rtol=1e-9)
    assert not found.success


@pytest.mark.parametrize("method", ["BFGS", "trust-ncg", "trust-exact"])
def test_a_function_that_needs_its_values_runs_uncompiled(method):
    def f(x):
        return rosen(x) + np.sum(x[x < 0] ** 2) if x[0] < 50 else x[0] ** 4

    assert_allclose(minimize(f, START, method=method).x, 1, rtol=1e-4)


def test_derivatives_that_are_given_are_used_on_a_black_box():
    f = lambda p: math.cosh(p["x"] - 2)
    slope = lambda p: {"x": math.sinh(p["x"] - 2)}
    for fun, given in (
        (f, {"jac": slope}),
        (f, {"jac": "3-point"}),
        (f, {"method": "Nelder-Mead"}),
        (lambda p: (f(p), slope(p)), {"jac": True}),
        (f, {"jac": slope, "hess": lambda p: {"x": {"x": f(p)}}, "method": "dogleg"}),
        (f, {"jac": slope, "hessp": lambda p, v: {"x": f(p) * v["x"]}, "method": "trust-ncg"}),
    ):
        assert_allclose(minimize(fun, {"x": 1.0}, **given).x["x"], 2, rtol=1e-3)
    with pytest.raises(fgrad.TracedValueError, match=r"write np\.sin"):
        minimize(f, {"x": 1.0})


def test_new_data_compile_nothing_and_are_never_stale(monkeypatch, capsys):
    class Problem:
        data, weight = np.zeros(3), 0.3

        def loss(self, x):
            return np.sum((root(lambda y: 2 * y - x, x).x - self.data) ** 2 + self.weight * x**2)

    monkeypatch.setenv("FGRAD_LOG", "compile")
    problem, compilations = Problem(), []
    for number in range(3):
        problem.data += [1, 2, number]
        problem.weight += 0.11
        found = minimize(problem.loss, np.zeros(3))
        assert_allclose(found.x, problem.data / (0.5 + 2 * problem.weight), atol=1e-5)
        compilations.append(capsys.readouterr().err.count("compiling"))
    assert compilations == [1, 0, 0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("method", ["BFGS", "CG", "L-BFGS-B", "TNC", "SLSQP", "Newton-CG"])
def test_nan_is_never_a_success(method):
    for f in (lambda x: np.log(-1 - x @ x), lambda x: np.cos(np.sqrt(x[0])) + x[1] ** 2):
        assert not minimize(f, [0.0, 0.0], method=method).success


@pytest.mark.parametrize(
    ("error", "message", "given"),
    [
        (ValueError, "would ignore the bounds", {"method": "BFGS", "bounds": {"b": (0, 1)}}),
        (ValueError, "has the key 'c'", {"bounds": {"c": (0, 1)}}),
        (ValueError, r"lower bound of the parameters\['b'\]", {"bounds": {"b": (1, 0)}}),
        (ValueError, r"x0\['b'\] is not finite", {"x0": {**TREE, "b": np.nan}}),
        (ValueError, "one real number, not 4", {"fun": lambda p, _: p["a"]}),
        (ValueError, "unknown method", {"method": "adam"}),
        (TypeError, "not a constraint", {"constraints": [len]}),
    ],
)
def test_misuse_is_named(error, message, given):
    with pytest.raises(error, match=message):
        minimize(**{"fun": distance, "x0": TREE, "args": (5.0,), **given})


@pytest.mark.parametrize("transform", [fgrad.grad, fgrad.jit])
def test_it_cannot_be_transformed(transform):
    with pytest.raises(fgrad.TracedValueError, match="apply root to the gradient"):
        transform(lambda target: minimize(distance, TREE, (target,)).fun)(5.0)


def test_a_constraint_may_have_the_shape_of_a_matrix():
    upper = np.array([[1, 0.5], [0, 3]])
    below = NonlinearConstraint(lambda x: x, -np.inf, upper)
    found = minimize(lambda x: np.sum((x - 2) ** 2), np.zeros((2, 2)), constraints=below)
    np.testing.assert_allclose(found.x, np.minimum(upper, 2), atol=1e-6)
