import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import fgrad

ROOT = Path(__file__).resolve().parents[1]
NIST_DATA = ROOT.parent / "shared" / "data" / "nist"
NIST = runpy.run_path(str(ROOT / "examples" / "nist.py"))


def test_digits_reaches_96_percent():
    assert runpy.run_path(str(ROOT / "examples" / "digits.py"))["main"]() >= 0.96


@pytest.mark.skipif(not NIST_DATA.is_dir(), reason="NIST's files are not in ../shared/data/nist")
@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist_fits_reach_six_certified_digits_from_both_starts(name):
    problem = NIST["read_problem"](NIST_DATA / f"{name}.dat")
    for start in (0, 1):
        parameters, errors = NIST["correct_digits"](problem, start)
        # The residuals of Lanczos1 are 1e-13 of its data, so float64 holds three of their digits.
        assert parameters >= 6 and errors >= (2.5 if name == "Lanczos1" else 6)


def test_hmc_samples_the_posterior_and_plots_it(tmp_path, capsys):
    hmc = runpy.run_path(str(ROOT / "examples" / "hmc.py"))
    draws = hmc["main"]([str(tmp_path / "hmc.png"), "--draws", "1000"]).reshape(-1, 3)
    # With three parameters, the posterior can also be summed on a grid.
    axes = [
        np.linspace(mean - 7 * sd, mean + 7 * sd, 40)
        for mean, sd in zip(draws.mean(0), draws.std(0))
    ]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    data = hmc["measurements"]()
    weights = np.exp(fgrad.vmap(lambda q: hmc["log_posterior"](q, *data))(grid))
    mean = np.average(grid, axis=0, weights=np.asarray(weights))
    spread = np.average((grid - mean) ** 2, axis=0, weights=np.asarray(weights)) ** 0.5
    assert (abs(draws.mean(0) - mean) < 0.1 * spread).all()
    np.testing.assert_allclose(draws.std(0), spread, rtol=0.1)
    assert (tmp_path / "hmc.png").read_bytes().startswith(b"\x89PNG")
    assert "draw 1000" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/index.md", "docs/transforms.md", "docs/fitting.md", "docs/tensorflow.md"],
)
def test_the_code_in_the_manual_runs_and_prints_what_it_says(page, capsys):
    source = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(source, {"__name__": "manual"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", source)
