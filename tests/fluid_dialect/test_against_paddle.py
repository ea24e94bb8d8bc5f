"""The dialect gives the numbers that record.py took from Paddle, and fails where Paddle does."""

import builtins
import json

import numpy as np
import pytest

import fgrad.compat.fluid as fluid
from fluid_dialect import cases
from fluid_dialect.record import RECORDED, SCRIPTS, run

PADDLE = json.loads(RECORDED.read_text())
MODES = [cases.in_dygraph, cases.in_program]


@pytest.fixture
def uncompiled(monkeypatch):
    """The scripts cover the compiler. Compiling hundreds of cases would take a minute."""
    monkeypatch.setenv("FGRAD_BACKEND", "numpy")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_whole_programs(script):
    found = run(script, "fgrad.compat.fluid")
    np.testing.assert_allclose(found, PADDLE[script.name], rtol=1e-4)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("text", cases.EXPRESSIONS)
def test_values_and_gradients(text, mode, uncompiled):
    for found, expected in zip(mode(fluid, text), PADDLE[text], strict=True):
        assert found[:2] == expected[:2]
        np.testing.assert_allclose(found[2], expected[2], rtol=2e-5, atol=5e-5)


@pytest.mark.parametrize("train", [cases.train_in_dygraph, cases.train_in_program])
@pytest.mark.parametrize("text", cases.OPTIMIZERS)
def test_optimizers_schedules_and_clipping(text, train, uncompiled):
    np.testing.assert_allclose(train(fluid, text), PADDLE[f"{train.__name__}: {text}"], rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("text", cases.MISTAKES)
def test_mistakes_raise_the_same_class_and_name_the_line(text, mode, uncompiled):
    name = PADDLE[f"{mode.__name__}: {text}"]
    if name == "AssertionError" and mode is cases.in_program:  # The docs list this difference.
        name = PADDLE[f"in_dygraph: {text}"]
    kind = getattr(builtins, name, None) or getattr(fluid.core, name)
    with pytest.raises(kind, match=r"<string>:1|cases\.py:"):
        mode(fluid, text, False)
