"""docs/numpy.md says what the code does."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import fgrad as fg
import fgrad.numpy as fnp

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "numpy.md").read_text("utf-8")
KINKS = re.findall(
    r"^\| `(.+?)` \| `(.+?)` \| `(.+?)` \|", PAGE.split("## Slopes at kinks")[1], re.M
)


def test_the_example_gives_the_gradient():
    scope = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], scope)
    y = np.array([0.0, 1.0, 4.0, 2.0])
    # The function is quadratic, so central differences are exact.
    want = [(scope["roughness"](y + dy) - scope["roughness"](y - dy)) / 2 for dy in np.eye(4)]
    np.testing.assert_allclose(scope["slopes"], want)


def test_the_table_of_functions_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "supported.py"))
    assert script["current_page"]() == PAGE, "Run scripts/supported.py."
    assert not [name for name in fnp.__all__ if f"`{name}`" not in PAGE and name[0] != "_"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("expression", "point", "slope"), KINKS)
def test_slopes_at_kinks(expression, point, slope):
    function, x, want = (
        eval(text, dict(vars(fnp))) for text in (f"lambda x: {expression}", point, slope)
    )
    for derivative in (fg.grad(function), fg.jacfwd(function), fg.jit(fg.grad(function))):
        np.testing.assert_array_equal(np.asarray(derivative(np.array(x, float))), want)
