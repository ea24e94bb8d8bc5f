"""`root` and `fixed_point`, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import fgrad
import fgrad.numpy as fnp
from fgrad import grad, jacfwd, jacrev, jit, vmap
from fgrad.compat import torch
from fgrad.scipy.optimize import fixed_point, root


def cube_root(a):
    return root(lambda x, a: x**3 - a, 1.0, args=(a,)).x


def closed_over(a):
    return root(lambda x: x**3 - a, 1.0).x


def branching(a):
    return root(lambda x: x**3 - a if x > 0 and a > 0 else x - a, 1.0).x


def by_fixed_point(a):
    return fixed_point(lambda x: (2 * x + a / x**2) / 3, 1.0)


@pytest.mark.parametrize("solve", [cube_root, closed_over, branching, by_fixed_point])
def test_derivatives_of_a_cube_root_to_third_order(solve):
    found = [solve, grad(solve), jacfwd(grad(solve)), grad(grad(jacfwd(solve)))]
    assert_allclose([f(8.0) for f in found], [2, 1 / 12, -1 / 144, 10 / 27 / 256], rtol=1e-13)


@pytest.mark.parametrize("solve", [closed_over, by_fixed_point])
def test_jit_and_vmap_compose_in_any_order(solve):
    a = np.array([0.5, 8.0, 1000.0])
    assert_allclose(jit(vmap(grad(solve)))(a), a ** (-2 / 3) / 3, rtol=1e-13)
    slopes = grad(lambda a: vmap(jit(solve))(a).sum())
    assert_allclose(jacfwd(slopes)(a), np.diag(-2 / 9 * a ** (-5 / 3)), rtol=1e-13)


def test_a_coupled_tree_matches_its_closed_form(run):
    def solved(total, product):
        equations = lambda p: [p["u"] + p["v"][0] - total, p["u"] * p["v"][0] - product]
        x = root(equations, {"v": np.array([0.5]), "u": 4.0}).x
        return fnp.stack([x["u"], x["v"][0]])

    def formula(total, product):
        return (total + np.array([1, -1]) * np.sqrt(total**2 - 4 * product)) / 2

    def derivatives(f):
        return lambda *p: (f(*p), jacrev(f, (0, 1))(*p), fgrad.hessian(f, (0, 1))(*p))

    found, wanted = run(derivatives(solved), 5.0, 6.0), derivatives(formula)(5.0, 6.0)
    assert_allclose(fgrad.tree.leaves(found), fgrad.tree.leaves(wanted), rtol=1e-12)


def test_a_constant_with_no_finite_slope_does_not_spoil_the_gradient():
    solve = lambda a, n: root(lambda x: x**n + np.sqrt(n - 3) + a, -1.0).x
    assert_allclose(grad(jit(solve))(8.0, 3.0), -1 / 12)


def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0] < 0)
    return [10 * (x[2] - 10 * turn), 10 * (np.hypot(x[0], x[1]) - 1), x[2]]


HARD = {
    "plain Newton diverges": (np.arctan, 10.0, 0),
    "a step leaves the domain": (np.log, 50.0, 1),
    "a flat start": (lambda x: x**2 - 2, 0.0, 2**0.5),
    "an infinite slope at the start": (lambda x: np.sqrt(x) - 3, 0.0, 9),
    "a tiny root": (lambda x: x**2 - 1e-20, 1e-3, 1e-10),
    "a tiny root by the domain's edge": (lambda x: np.log(x) + 40, 1.0, np.exp(-40)),
    "a triple root at zero": (lambda x: x**3, 1.0, 0),
    "equations in different units": (
        lambda x: [1e12 * (np.exp(x[0]) - x[1]), 1e-9 * (x[1] ** 3 + x[1] + x[0] - 2)],
        [3.0, -2.0],
        [0, 1],
    ),
    "a huge residual": (lambda x: np.exp(x) - 1e200, 455.0, 200 * np.log(10)),
    "a double root": (lambda x: (x - 1) ** 2, 3.0, 1),
    "a start at the root": (np.sin, np.pi, np.pi),
    "a helical valley": (helical_valley, [-1, 0, 0], [1, 0, 0]),
    "bad scaling": (
        lambda x: [1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001],
        [0, 1],
        [1.0981593297e-5, 9.10614674],
    ),
    "a complex root": (lambda z: z**2 + 4, 1 + 1j, 2j),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_problems_converge(name):
    f, start, solution = HARD[name]
    found = root(f, start)
    assert found.success, found
    assert_allclose(found.x, solution, rtol=1e-7, atol=1e-15 * (not np.all(solution)))


HOPELESS = {
    "no real root": (lambda x: x**2 + 1, 0.7),
    "an asymptote": (lambda x: np.exp(-x), 0.0),
    "a cusp": (lambda x: abs(x - 1) ** (1 / 3) + 1, 1 + 1e-14),
    "a jump": (lambda x: x + np.where(x > 0, 1, -1), 0.3),
    "a pole": (lambda x: np.tan(x) ** 2 + 1, np.pi / 2),
    "a start beside a pole": (lambda x: 1 / (x - 1) ** 2, 1 + 1e-12),
    "ripples far from zero": (lambda x: np.sin(x) + 2, 1.7e9),
    "NaN": (np.log, -1.0),
    "parallel lines": (lambda x: [x[0] + x[1] - 1, x[0] + x[1] - 2], [0.0, 0.0]),
}


@pytest.mark.parametrize("name", HOPELESS)
def test_a_failed_solve_gives_no_numbers(name):
    found = root(*HOPELESS[name])
    assert not found.success and "converged" not in found.message
    assert np.isnan(found.x).all() and np.isfinite(found.last_x).all()


def test_a_failed_lane_is_nan_and_leaves_the_others_alone():
    solve = lambda a: root(lambda x: [x[0] * x[1] - a, x[0] - x[1]], [1.0, 1.0])
    a = np.array([4.0, -1.0])
    found = jit(vmap(solve))(a)
    assert found.success.tolist() == [True, False]
    assert found.message[0] == "The solution converged."
    assert_allclose(jit(vmap(grad(lambda a: solve(a).x[0])))(a), [0.25, np.nan])

    def of_the_solved(scale):
        found = vmap(solve)(scale * a)
        return np.where(found.success, found.x[:, 0], 0).sum()

    assert_allclose(grad(of_the_solved)(1.0), 1.0)


def test_separate_equations_need_no_matrix():
    mean = np.linspace(0.01, 6, 100_000)
    anomaly = lambda e: root(lambda x: x - e * np.sin(x) - mean, mean).x
    x, slope = map(np.asarray, fgrad.jvp(anomaly, (0.99,), (1.0,)))
    assert_allclose(x - 0.99 * np.sin(x), mean, rtol=1e-13)
    assert_allclose(slope, np.sin(x) / (1 - 0.99 * np.cos(x)), rtol=1e-12)
    with pytest.raises(ValueError, match="coupled unknowns"):
        root(lambda x: x[::-1] - 1, mean)


@pytest.mark.parametrize("method", ["newton", "del2", "iteration"])
def test_fixed_points_match_scipy(method):
    f, args = lambda x, a, b: np.sqrt(a / (x + b)), (np.array([10, 12.0]), np.array([3, 5.0]))
    wanted = scipy.optimize.fixed_point(f, [1.2, 1.3], args)
    assert_allclose(fixed_point(f, [1.2, 1.3], args, method=method), wanted, rtol=1e-8)
    with pytest.raises(RuntimeError, match=r"failed to converge(.|\n)*test_roots.py"):
        fixed_point(np.exp, 5.0, method=method)


def test_a_missing_fixed_point_raises_under_every_transform():
    solve = lambda c: fixed_point(lambda x: x**2 + c, 0.0)
    for transformed, c in ((jit(grad(solve)), 1.0), (vmap(solve), np.array([0.1, 1.0]))):
        with pytest.raises(RuntimeError, match="failed to converge"):
            transformed(c)


def test_float32_stays_float32():
    x = root(lambda x: x**3 - np.float32(2), np.ones(2, "float32")).x
    assert x.dtype == np.float32
    assert_allclose(x, 2 ** (1 / 3), rtol=2e-7)


def test_limits_and_misuse():
    assert root(np.arctan, 10.0, options={"maxiter": 1}).status == 2
    with pytest.raises(ValueError, match="2 real unknowns, but the function returns 1"):
        root(np.sum, [1.0, 2.0])
    with pytest.raises(ValueError, match="only the method"):
        root(np.sin, 1.0, method="krylov")
    with pytest.raises(ValueError, match="but not band"):
        root(np.sin, 1.0, options={"band": (1, 1)})
    with pytest.raises(fgrad.TracedValueError, match="`if` needs a concrete value"):
        jit(branching)(8.0)


def test_a_singular_root_has_no_derivative():
    solve = lambda a: root(lambda x: x**3 - a, 0.0).x
    assert solve(0.0) == 0 and np.isnan(grad(solve)(0.0))


def test_a_coupled_system_that_branches():
    crossed = lambda x, k: [x[1] - k, x[0] ** 2 - x[1]] if x[0] > 0 else x
    solve = lambda k: root(crossed, [1.0, 1.0], (k,)).x[0]
    assert root(crossed, [1.0, 1.0], (2.0,)).nit < 10
    found = solve(2.0), fgrad.grad(solve)(2.0), fgrad.hessian(solve)(2.0)
    np.testing.assert_allclose(found, [2**0.5, 2**-1.5, -(2**-3.5)])


def test_a_function_that_branches_and_reads_a_variable():
    k = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    x = root(lambda x: x * x - k if x > 0 else x - k, 1.0).x
    (slope,) = torch.autograd.grad(x, k, create_graph=True)
    found = [each.item() for each in (x, slope, *torch.autograd.grad(slope, k))]
    np.testing.assert_allclose(found, [2**0.5, 2**-1.5, -(2**-3.5)])


def test_results_are_matched_to_the_unknowns():
    halves = lambda x: [x[0] / 2 + 1j, x[1] / 2 + 2]
    np.testing.assert_allclose(fixed_point(halves, np.zeros(2, complex)), [2j, 4])
    unmoved = root(halves, np.zeros(2, complex), options={"maxiter": 0})
    np.testing.assert_allclose(unmoved.fun, [1j, 2])
    with pytest.raises(ValueError, match="trees do not match"):
        fixed_point(lambda p: (p["y"] / 2, p["x"] / 2 + 1), {"y": 0.0, "x": 0.0})
    with pytest.raises(ValueError, match=r"shape \(2, 3\), but its image has \(3, 2\)"):
        fixed_point(lambda x: x.T / 2, np.ones((2, 3)))
