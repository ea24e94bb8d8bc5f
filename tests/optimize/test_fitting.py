"""`least_squares` and `curve_fit`, against linear algebra and SciPy."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import fgrad
from fgrad.scipy.optimize import OptimizeWarning, curve_fit, least_squares

T = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, 0.05, 30)
SIGMA = 0.05 + 0.01 * T
COVARIANCE = np.outer(SIGMA, SIGMA) * 0.5 ** abs(np.subtract.outer(range(30), range(30)))


def decay(t, rate, amplitude):
    return amplitude * np.exp(-rate * t)


def slopes(t, rate, amplitude):
    return np.stack([-t * decay(t, rate, amplitude), decay(t, rate, 1)], axis=1)


def assert_same_fit(found, wanted, rtol=1e-7):
    for a, b in zip(found, wanted, strict=True):
        assert_allclose(a, b, rtol=rtol)


@pytest.mark.parametrize("sigma", [0.3, SIGMA, COVARIANCE])
def test_a_line_has_the_covariance_of_generalized_least_squares(sigma):
    design = np.stack([T, T**0], axis=1)
    weights = np.linalg.inv(sigma if np.ndim(sigma) == 2 else np.eye(30) * sigma**2)
    covariance = np.linalg.inv(design.T @ weights @ design)
    found = curve_fit(lambda t, a, b: a * t + b, T, Y, sigma=sigma, absolute_sigma=True)
    assert_same_fit(found, (covariance @ design.T @ weights @ Y, covariance), 1e-12)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"p0": (1, 2), "sigma": SIGMA, "method": "dogbox"},
        {"bounds": (0, [0.5, np.inf])},
        {"method": "trf", "loss": "soft_l1", "f_scale": 0.05},
    ],
)
def test_curve_fit_matches_scipy(given):
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    wanted = scipy.optimize.curve_fit(decay, T, Y, jac=slopes, **given, **tight)
    popt, pcov, info, _, status = curve_fit(decay, T, Y, full_output=True, **given)
    assert_same_fit((popt, pcov), wanted)
    assert info["fvec"].shape == (30,) and info["nfev"] > 2 and status in (1, 2, 3, 4)


@pytest.mark.parametrize("f", [decay, lambda t, p: decay(t, **p)])
def test_a_dict_gives_dicts(f):
    popt, pcov = curve_fit(f, T, Y, {"rate": 1, "amplitude": 1}, bounds={"rate": (0, None)})
    names = ["rate", "amplitude"]
    found = [popt[a] for a in names], [[pcov[a][b] for b in names] for a in names]
    assert_same_fit(found, curve_fit(decay, T, Y))


def test_pandas_data_with_missing_values():
    frame = pd.DataFrame({"t": T, "y": Y, "sigma": SIGMA}, index=range(60, 0, -2))
    frame.iloc[3, 0] = frame.iloc[7, 1] = frame.iloc[7, 2] = np.nan
    clean = frame.dropna().to_numpy()
    wanted = curve_fit(decay, *clean.T[:2], sigma=clean[:, 2])
    by_name = lambda data, rate, amplitude: decay(data["t"], rate, amplitude)
    for f, x in (
        (decay, frame.t),
        (decay, frame.t.astype("Float64")),
        (decay, list(frame.t)),
        (by_name, frame[["t"]]),
    ):
        y = frame.y.astype("Float64")
        assert_same_fit(curve_fit(f, x, y, sigma=frame.sigma, nan_policy="omit"), wanted)
    for policy in (None, "raise"):
        with pytest.raises(ValueError, match="xdata must not contain"):
            curve_fit(decay, frame.t, frame.y, nan_policy=policy)


def test_an_image_is_fitted_on_its_grid():
    spot = lambda xy, x, y: np.exp(-((xy[0] - x) ** 2) - (xy[1] - y) ** 2)
    grid = np.meshgrid(T, T[:20])
    image = spot(grid, 1.5, 0.8)
    image[2, 3] = np.nan
    assert_allclose(curve_fit(spot, grid, image, nan_policy="omit")[0], [1.5, 0.8])
    with pytest.raises(ValueError, match=r"but ydata has \(30, 20\)"):
        curve_fit(spot, grid, spot(grid, 1.5, 0.8).T)


def test_a_model_may_branch_and_mask():
    def hinge(t, knee, slope):
        if slope < 0:
            return t * slope
        return np.concatenate([0 * t[t < knee], slope * (t[t >= knee] - knee)])

    assert_allclose(curve_fit(hinge, T, hinge(T, 1.7, 2.0))[0], [1.7, 2])


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(
    "f", [lambda t, a, b: np.sqrt(a * t) + b, lambda t, a, b: 1 / (1 + (a / t) ** b)]
)
def test_a_point_where_the_slope_is_zero_times_infinity(f):
    assert_allclose(curve_fit(f, T, f(T, 2.0, 1.5))[0], [2, 1.5])


def test_repeated_fits_compile_nothing_and_trace_once(monkeypatch, capsys):
    curve_fit(decay, T, Y)
    monkeypatch.setenv("FGRAD_LOG", "compile")
    calls = []
    for rate in (0.2, 0.9):
        f = lambda t, a, b: calls.append(a) or decay(t, a, b)
        assert_allclose(curve_fit(f, T + rate, decay(T + rate, rate, 2))[0], [rate, 2])
    assert len(calls) == 2 and not capsys.readouterr().err


def test_bounded_fits_have_the_same_errors_in_any_units():
    wanted, covariance = curve_fit(decay, T, Y)
    units = np.array([1e-9, 1e9])
    found = curve_fit(decay, T * 1e9, Y * 1e9, units, bounds=(0, np.inf))
    assert_same_fit(found, (wanted * units, covariance * np.outer(units, units)))


def test_a_parameter_is_not_left_where_it_has_no_effect():
    saturation = lambda t, level, rate: level * (1 - np.exp(-rate * t))
    t = 1 + 2 * T
    y = saturation(t, 200, 0.5)
    with pytest.warns(OptimizeWarning):
        assert scipy.optimize.curve_fit(saturation, t, y)[0][1] > 20
    assert_allclose(curve_fit(saturation, t, y)[0], [200, 0.5])


def test_fits_that_fail():
    for method in ("lm", "trf"):
        with pytest.raises(RuntimeError, match="Optimal parameters not found"):
            curve_fit(decay, T, Y, [9, 9], method=method, maxfev=2)
    with pytest.raises(ValueError, match="point 0 is not finite at p0"):
        curve_fit(lambda t, a: np.log(t - a), T, Y)
    with pytest.warns(OptimizeWarning, match="Covariance"):
        assert np.isinf(curve_fit(lambda t, a, unused: a, T, Y)[1]).all()


@pytest.mark.parametrize(
    ("error", "message", "given"),
    [
        (ValueError, "30 real numbers for 29", {"ydata": Y[1:]}),
        (TypeError, "p0 does not fit", {"p0": [1, 2, 3]}),
        (TypeError, "masked", {"ydata": np.ma.masked_less(Y, 1)}),
        (ValueError, "ydata must be real", {"ydata": Y * 1j}),
        (ValueError, "must not be zero", {"sigma": T}),
        (ValueError, "epsfcn has no meaning", {"epsfcn": 1e-6}),
        (ValueError, "number of parameters", {"f": lambda t, *p: t}),
    ],
)
def test_misuse_is_named(error, message, given):
    with pytest.raises(error, match=message):
        curve_fit(**{"f": decay, "xdata": T, "ydata": Y, **given})


@pytest.mark.parametrize("given", [{}, {"method": "lm"}, {"loss": "cauchy", "bounds": (0, 2.5)}])
def test_least_squares_matches_scipy(given):
    residuals = lambda p, t, y: decay(t, *p) - y
    given = {"args": (T,), "kwargs": {"y": Y}, **given}
    wanted = scipy.optimize.least_squares(residuals, [1, 1], lambda p, t, y: slopes(t, *p), **given)
    found = least_squares(residuals, [1, 1], **given)
    assert found.keys() == wanted.keys() and found.nfev == wanted.nfev
    for name in ("x", "jac", "fun", "cost"):
        assert_allclose(found[name], wanted[name], rtol=1e-9)


def test_least_squares_on_trees_of_parameters_and_complex_residuals():
    residuals = lambda p: {"data": p["z"][0] + 1j * p["z"][1] - (2 + 3j), "prior": p["w"] - 5}
    found = least_squares(
        residuals, {"z": np.ones(2), "w": 0.0}, bounds=(0, {"w": 4}), x_scale={"w": 10}
    )
    assert_allclose([*found.x["z"], found.x["w"]], [2, 3, 4], rtol=1e-6)
    assert found.active_mask["w"] == 1 and found.jac["w"].tolist() == [0, 0, 1]
    assert not least_squares(residuals, {"z": np.ones(2), "w": 0.0}, max_nfev=1).success


def test_a_sparse_jacobian_is_detected():
    residuals = lambda p, y: [p["x"] ** 3 - y, np.diff(p["x"]) * p["weight"], p["weight"] - 1]
    start = {"x": np.ones(50), "weight": 0.5}
    found = least_squares(residuals, start, args=(np.full(50, 8.0),), jac_sparsity=True)
    dense = least_squares(residuals, found.x, args=(np.full(50, 8.0),), max_nfev=1).jac
    assert_allclose(found.x["x"], 2)
    assert found.jac.nnz == 50 + 3 * 49 + 1
    assert_allclose(found.jac.toarray(), np.column_stack([dense["weight"], dense["x"]]), atol=1e-15)


@pytest.mark.parametrize("jac", ["2-point", "3-point", slopes])
def test_a_black_box_is_fitted_with_the_jacobian_that_is_asked_for(jac):
    f = lambda t, rate, amplitude: [amplitude * math.exp(-rate * each) for each in t]
    assert_same_fit(curve_fit(f, T, Y, jac=jac), curve_fit(decay, T, Y), 1e-4)


@pytest.mark.parametrize("method", ["trf", "dogbox"])
def test_undetermined_parameters_have_infinite_variance(method):
    wanted = curve_fit(decay, T, Y)[1][0, 0] * 28 / 26
    redundant = lambda t, rate, a, b, unused: decay(t, rate, a * b)
    with pytest.warns(OptimizeWarning, match=r"for popt\[1\], popt\[2\], popt\[3\]$"):
        pcov = curve_fit(redundant, T, Y, [1, 1, 1, 1], bounds=(0, 10), method=method)[1]
    assert_allclose(np.diag(pcov), [wanted, np.inf, np.inf, np.inf], rtol=1e-5)


def test_small_units_keep_their_variance_with_given_tolerances():
    tiny = lambda t, rate, amplitude: decay(t, rate, amplitude * 1e-18)
    pcov = curve_fit(tiny, T, Y, [1, 3e18], bounds=(0, np.inf), xtol=1e-12, x_scale="jac")[1]
    assert_allclose(np.diag(pcov) / [1, 1e36], np.diag(curve_fit(decay, T, Y)[1]), rtol=1e-4)


def test_variables_are_data():
    scale = fgrad.Variable(1.0, requires_grad=True)
    model = lambda t, rate, amplitude: scale * decay(t, rate, amplitude)
    for jac in (None, "2-point"):
        popt, _ = curve_fit(model, *map(fgrad.Variable, (T, Y, [1.0, 1.0])), jac=jac)
        assert_allclose(popt, curve_fit(decay, T, Y)[0], rtol=1e-5)
