"""`odeint` against closed forms and SciPy's solvers."""

import numpy as np
import pandas as pd
import pytest
import scipy.integrate

import fgrad
import fgrad.numpy as fnp
from fgrad.scipy.integrate import IntegrationError, methods, odeint
from judges import assert_close

each_method = pytest.mark.parametrize("method", ["explicit", "stiff"])
TIMES = np.linspace(0, 2, 7)


def predators(y, t, a, b, c, d):
    prey, hunters = y
    return [a * prey - b * prey * hunters, d * prey * hunters - c * hunters]


def robertson(y, t, k):
    first, second, third = k[0] * y[0], k[1] * y[1] * y[2], k[2] * y[1] ** 2
    return [second - first, first - second - third, third]


@pytest.mark.parametrize(("method", "order"), [("explicit", 5), ("stiff", 4)])
def test_one_step_has_the_order_of_its_method(method, order):
    exact = lambda t: np.tan(np.exp(t) - 1)
    field = lambda y, t: [(1 + y[0] ** 2) * np.exp(t)]

    def errors(h):
        y, t = [fnp.asarray(exact(0.3))], fnp.asarray(0.3)
        step = methods.METHODS[method].step(field, (y, field(y, t)), t, fnp.asarray(h))
        middle = exact(0.3) + sum(c[0] / 2 ** (n + 1) for n, c in enumerate(step.curve))
        return np.array(
            [step.state[0] - exact(0.3 + h), step.error[0], middle - exact(0.3 + h / 2)]
        )

    assert np.log2(errors(0.02) / errors(0.01)).round().tolist() == [order + 1, order, order]


@each_method
def test_a_scipy_script_gives_scipys_numbers(method):
    t, rates = np.linspace(0, 10, 101), (1.5, 1, 3, 1)
    expected = scipy.integrate.odeint(predators, [1, 1], t, args=rates, rtol=1e-12, atol=1e-12)
    assert_close(odeint(predators, [1, 1], t, args=rates, method=method), expected, 2e-6)
    tight = odeint(
        predators, pd.Series([1, 1]), list(t), *rates, rtol=1e-12, atol=1e-12, method=method
    )
    assert_close(tight, expected, 1e-9)


def test_robertsons_problem_and_its_sensitivities_match_radau():
    t, k = np.r_[0, np.logspace(-5, 11, 17)], np.array([0.04, 1e4, 3e7])
    atol = [1e-18, 1e-22, 1e-18]

    def radau(k, t):
        field = lambda t, y: robertson(y, t, k)
        return scipy.integrate.solve_ivp(
            field, t[[0, -1]], [1, 0, 0], "Radau", t, rtol=1e-9, atol=atol
        ).y.T

    solve = lambda k, t: odeint(robertson, [1, 0, 0], t, k, method="stiff", rtol=1e-9, atol=atol)
    np.testing.assert_allclose(solve(k, t), radau(k, t), 1e-6)
    change = np.array([0, 1, 0])
    expected = (radau(k + change, t[:9]) - radau(k - change, t[:9]))[-1, 0] / 2
    np.testing.assert_allclose(fgrad.grad(lambda k: solve(k, t[:9])[-1, 0])(k)[1], expected, 1e-5)
    with pytest.raises(IntegrationError, match='method="stiff"'):
        odeint(robertson, [1, 0, 0], t, k)


@each_method
def test_derivatives_by_everything_match_the_closed_form(method):
    def solved(y0, rate, drive, t):
        return odeint(lambda y, t, rate: drive * t - rate * y, y0, t, rate, method=method)

    def exact(y0, rate, drive, t):
        steady = drive * (t / rate - 1 / rate**2)
        return steady + (y0 - steady[0]) * np.exp(-rate * (t - t[0]))

    point = 1.3, 0.7, 0.4, np.array([0.2, 0.2, 0.9, 2.0])
    expected = fgrad.jacfwd(exact, range(4))(*point)
    assert_close(fgrad.jacfwd(solved, range(4))(*point), expected, 2e-5)
    assert_close(fgrad.jit(fgrad.jacrev(solved, range(4)))(*point), expected, 2e-5)


@pytest.mark.parametrize("outer", [fgrad.grad, fgrad.jacfwd])
def test_second_derivatives(outer):
    last = lambda rate: odeint(lambda y, t: -rate * y, 1.0, TIMES)[-1]
    assert_close(fgrad.jit(outer(fgrad.grad(last)))(0.5), 4 / np.e, 1e-6)


@each_method
def test_derivatives_are_accurate_where_the_solution_rests(method):
    last = lambda a: odeint(lambda y, t: a * np.cos(40 * t) - y, 0.0, [0, 3], method=method)[-1]
    expected = (np.cos(120) + 40 * np.sin(120) - np.exp(-3)) / 1601
    assert_close(fgrad.grad(last)(0.0), expected, 1e-5)


def test_vmap_gives_each_lane_its_own_steps(run):
    last = lambda rate, end: odeint(lambda y, t: -rate * y, 1.0, fnp.stack([0.0, end]))[-1]
    rates, ends = np.array([0.1, 3.0, 30.0]), np.array([5.0, -1.0, 0.1])
    values, slopes = run(fgrad.vmap(fgrad.value_and_grad(last)), rates, ends)
    assert_close((values, slopes), (np.exp(-rates * ends), -ends * np.exp(-rates * ends)), 1e-6)


@each_method
def test_trees_complex_numbers_and_single_precision(method):
    y0 = {"wave": np.array([[1 + 0j, 2j]]), "rest": (np.float32(1), np.zeros(0))}
    field = lambda t, y: {"wave": 1j * y["wave"], "rest": [-y["rest"][0] * t, y["rest"][1]]}
    y = odeint(field, y0, TIMES, tfirst=True, method=method)
    assert_close(y["wave"], np.exp(1j * TIMES)[:, None, None] * y0["wave"], 1e-4)
    assert_close(y["rest"], (np.exp(-(TIMES**2) / 2), np.zeros((7, 0))), 1e-4)
    assert y["rest"][0].dtype == np.float32


def test_a_rejected_step_that_gives_nan_spoils_no_gradient():
    # The tank is nearly empty at the end, so long steps take the root of a negative number.
    level = lambda k: odeint(lambda y, t: -k * np.sqrt(y), 1.0, [0, 1.99], rtol=1e-3, atol=1e-7)[-1]
    assert_close(fgrad.grad(level)(1.0), -1.99 * 0.005, 1e-3)


def test_an_argument_that_is_not_differentiated_need_have_no_slope():
    last = lambda y0, n: odeint(lambda y, t: y**n, y0, [0, 1])[-1]
    assert_close(fgrad.jit(fgrad.jacfwd(last))(-1.0, 2.0), 0.25, 1e-6)


def test_hmax_finds_a_brief_event_and_times_may_fall():
    pulse = lambda y, t: np.exp(-(((t - 50) / 0.1) ** 2))
    assert_close(odeint(pulse, 0.0, [100, 0], hmax=0.1)[-1], -0.1 * np.sqrt(np.pi), 1e-6)
    assert odeint(pulse, 3.0, [1]).tolist() == [3]


def test_new_numbers_are_seen_without_compiling_again(monkeypatch):
    rates = np.ones(2)
    solve = lambda scale: odeint(lambda y, t: -scale * rates * y, np.ones(2), TIMES)[-1]
    assert_close(solve(1.5), np.exp([-3, -3]), 1e-7)
    monkeypatch.setattr("fgrad.scipy.integrate.solving.integrate", None)
    rates[0] = 2
    assert_close(solve(0.5), np.exp([-2, -1]), 1e-7)


@each_method
def test_a_solve_that_fails_raises(method):
    solve = lambda y0: odeint(lambda y, t: y * y, y0, TIMES, method=method)[1]
    with pytest.raises(IntegrationError, match=r"t=(0\.9999|1\.0000).*\n.*test_odeint"):
        solve(1.0)
    with pytest.raises(IntegrationError, match=r"t=0\.0"):
        solve(np.nan)


@pytest.mark.parametrize("derive", [fgrad.grad, fgrad.jacfwd])
def test_the_derivative_of_a_solve_that_fails_raises(derive):
    slopes = fgrad.jit(fgrad.vmap(derive(lambda y0: odeint(lambda y, t: y * y, y0, TIMES)[1])))
    with pytest.raises(IntegrationError, match=r"t=(0\.4999|0\.5000)"):
        slopes(np.array([0.1, 2.0]))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"t": [0, 2, 1]}, ValueError, "rise or fall"),
        ({"t": [0, np.nan, 1]}, ValueError, "finite"),
        ({"t": 1.0}, ValueError, "vector of real times"),
        ({"rtol": -1}, ValueError, "negative"),
        ({"mxstep": 1}, IntegrationError, "after 1 steps"),
        ({"method": "euler"}, ValueError, "stiff"),
        ({"func": lambda y, t: 1j * y}, TypeError, "complex"),
        ({"func": lambda y, t: y[0]}, ValueError, r"shape \(2,\)"),
        ({"func": lambda y, t: y if t > 1 else -y}, fgrad.TracedValueError, "where"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        odeint(**{"func": lambda y, t: -y, "y0": [1, 2], "t": [0, 1, 2], **changes})


def test_a_tuple_after_the_times_is_read_as_the_function_wants_it():
    spread = odeint(lambda y, t, a, b: a - b * y, 0.0, TIMES, (1.0, 2.0))
    whole = odeint(lambda y, t, p: p[0] - p[1] * y, 0.0, TIMES, (1.0, 2.0), mxstep=0)
    np.testing.assert_allclose([spread, whole], [(1 - np.exp(-2 * TIMES)) / 2] * 2, atol=1e-7)
    with pytest.raises(TypeError, match="one argument or all"):
        odeint(lambda y, t, k: 2 * k * y, [1.0, 1.0], TIMES, (0.5,))
    with pytest.raises(TypeError, match="args must be a tuple"):
        odeint(lambda y, t, k: k * y, 1.0, TIMES, args={"k": 1})


def test_the_stiff_method_leaves_a_point_of_infinite_slope():
    tank = lambda y, t: 1 - np.sqrt(y)
    time_to_fill = -2 * (0.5 + np.log(0.5))  # To a level of 1/4.
    for start in (0.0, 1e-300, 1e-20):
        assert abs(odeint(tank, start, [0, time_to_fill], method="stiff")[-1] - 0.25) < 1e-6
    assert abs(odeint(lambda y, t: np.sqrt(t), 0.0, [0, 1], method="stiff")[-1] - 2 / 3) < 1e-6


def test_slopes_in_small_values_are_accurate():
    forced = fgrad.grad(lambda a: odeint(lambda y, t: a * np.cos(9 * t) - y, 0.0, [0, 10])[-1])
    wanted = (np.cos(90) + 9 * np.sin(90) - np.exp(-10)) / 82
    np.testing.assert_allclose([forced(a) for a in (0.0, 1e-12, 1e-6)], wanted, rtol=1e-5)
    decayed = fgrad.grad(lambda y0: odeint(lambda y, t: -y, y0, [0, 5])[-1])
    np.testing.assert_allclose(decayed(1e-12), np.exp(-5), rtol=1e-4)


def test_a_jump_in_a_huge_slope_does_not_stop_the_solve():
    end = lambda k: odeint(lambda y, t: np.where(t > 50, k * 1e20, 0) - y, 0.0, [0, 51])[-1]
    np.testing.assert_allclose(fgrad.grad(end)(1e-20), 1e20 * (1 - np.exp(-1)), rtol=1e-5)


def test_times_far_from_zero():
    found = odeint(lambda y, t: -y, 1.0, 1e13 + np.arange(3.0))
    np.testing.assert_allclose(found, np.exp(-np.arange(3.0)), rtol=1e-6)


def test_a_custom_rule_compiles_once(monkeypatch, capsys):
    sine = fgrad.custom_jvp(lambda x: np.sin(x))
    sine.defjvps(lambda dx, out, x: np.cos(x) * dx)
    solve = lambda a: odeint(lambda y, t: sine(a * t), 0.0, [0, 1])[-1]
    solve(2.0)
    monkeypatch.setenv("FGRAD_LOG", "compile")
    np.testing.assert_allclose(solve(3.0), (1 - np.cos(3)) / 3, rtol=1e-6)
    assert not capsys.readouterr().err


def test_second_derivatives_are_accurate_where_the_first_rests_too():
    last = lambda a: odeint(lambda y, t: a * a * np.cos(40 * t) - y, 0.0, [0, 3])[-1]
    expected = 2 * (np.cos(120) + 40 * np.sin(120) - np.exp(-3)) / 1601
    assert_close(fgrad.jit(fgrad.jacfwd(fgrad.jacfwd(last)))(0.0), expected, 1e-7)
