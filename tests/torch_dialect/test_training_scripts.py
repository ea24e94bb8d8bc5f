"""Scripts written for PyTorch give the losses that record.py took from PyTorch itself."""

import json

import numpy as np
import pytest

from torch_dialect.record import LOSSES, SCRIPTS, run


@pytest.mark.parametrize("compiled", [False, True], ids=["uncompiled", "compiled"])
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_losses_match_pytorch_at_every_step(script, compiled):
    expected = json.loads(LOSSES.read_text())["losses"][script.stem]
    np.testing.assert_allclose(run(script, "fgrad.compat.torch", compiled), expected, rtol=2e-5)
