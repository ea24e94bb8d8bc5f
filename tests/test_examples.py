"""Every script in examples/ runs once, as a user would run it, and what it prints is judged."""

import re
import runpy

import numpy as np
import pytest

import fgrad
from website.examples import EXAMPLES, NIST_DATA, obstacle, run

NIST = runpy.run_path(str(EXAMPLES["nist"]))


def numbers(pattern, output):
    return np.array(re.findall(pattern, output), float)


def estimates(output):
    """The values, their errors and the true values."""
    return numbers(r"(\S+) \+- (\S+) +\(true (.+?)\)", output).T


def digits(output):
    assert numbers(r"held-out digits: (.*)%", output).item() > 97


def fluid_regression(output):
    first, *_, last = numbers(r"test loss (.*)", output)
    assert last < first / 2


def gpt2(output):
    # PyTorch's losses for the same steps.
    np.testing.assert_allclose(numbers(r"loss (\S+)", output)[:2], [4.9112, 4.0223], atol=2e-3)


def hmc(output):
    means, spreads, _ = estimates(output)
    script = runpy.run_path(str(EXAMPLES["hmc"]))
    # With three parameters, the posterior can also be summed on a grid of their logarithms.
    axes = np.log(means) + np.linspace(-7, 7, 40)[:, None] * spreads / means
    grid = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 3)
    data = script["measurements"]()
    weights = np.asarray(np.exp(fgrad.vmap(lambda q: script["log_posterior"](q, *data))(grid)))
    mean = np.average(np.exp(grid), axis=0, weights=weights)
    spread = np.average((np.exp(grid) - mean) ** 2, axis=0, weights=weights) ** 0.5
    assert (abs(means - mean) < 0.1 * spread).all()
    np.testing.assert_allclose(spreads, spread, rtol=0.1)
    assert "draw 1000" in output


def nist(output):
    assert numbers(r"worst +(\S+)", output).item() >= 6


def ode_fit(output):
    values, errors, truth = estimates(output)
    assert len(values) == 6 and (abs(values - truth) < 3 * errors).all()
    assert (errors < 0.1 * truth).all()


def tf1_regression(output):
    cubic = numbers(r"y = (\S+) (\S+) x (\S+) x\^2 (\S+) x\^3", output)
    np.testing.assert_allclose(cubic, [[0.5, -2, 0, 1]], atol=0.1)


JUDGES = {
    f.__name__: f for f in (digits, fluid_regression, gpt2, hmc, nist, ode_fit, tf1_regression)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs_and_gets_its_answer(name):
    if obstacle(name):
        pytest.skip(obstacle(name))
    output, plots = run(name)
    assert name in JUDGES, "Write a function here that checks what the new example prints."
    JUDGES[name](output)
    assert [picture[:4] for picture in plots.values()] == [b"\x89PNG"] * (name != "gpt2")


@pytest.mark.skipif(obstacle("nist") is not None, reason=str(obstacle("nist")))
@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist_fits_reach_six_certified_digits_from_both_starts(name):
    problem = NIST["read_problem"](NIST_DATA / f"{name}.dat")
    for start in (0, 1):
        parameters, errors = NIST["correct_digits"](problem, start)
        # The residuals of Lanczos1 are 1e-13 of its data, so float64 holds three of their digits.
        assert parameters >= 6 and errors >= (2.5 if name == "Lanczos1" else 6)
