import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
NIST_DATA = ROOT.parent / "shared" / "data" / "nist"
NIST = runpy.run_path(str(ROOT / "examples" / "nist.py"))


def test_digits_reaches_96_percent():
    assert runpy.run_path(str(ROOT / "examples" / "digits.py"))["main"]() >= 0.96


@pytest.mark.skipif(not NIST_DATA.is_dir(), reason="NIST's files are not in ../shared/data/nist")
@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist_fits_reach_five_certified_digits(name):
    np.testing.assert_allclose(*NIST["fit"](NIST_DATA / f"{name}.dat"), rtol=1e-5)


@pytest.mark.parametrize("page", ["README.md", "docs/index.md", "docs/transforms.md"])
def test_the_code_in_the_manual_runs_and_prints_what_it_says(page, capsys):
    source = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(source, {"__name__": "manual"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", source)
