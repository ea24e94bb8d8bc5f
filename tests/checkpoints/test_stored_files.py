"""Files that released versions wrote must open for ever. Never write the fixtures again."""

import math
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

import fgrad
from fgrad import nn, optim

FIXTURES = Path(__file__).parent / "fixtures"
FILES = ["version1.npz", "version1.safetensors"]
DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8".split()  # noqa: SIM905
VALUES = {
    "arrays": {code: (np.arange(6).reshape(2, 3) % 5).astype(code) for code in DTYPES},
    "shapes": [np.zeros((0, 3)), np.array(2.5), np.float32(1.5)],
    "plain": (None, True, -(2**70), 0.1, -math.inf, 1 - 2j, "naïve/…", b"\x00\xff"),
    "keys": OrderedDict(
        [(2, "int"), (("a", 1), "tuple"), ("a b", np.ones(1)), ("a_b", np.zeros(1))]
    ),
}


def new_run():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.25), nn.Linear(4, 1))
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    return model, optimizer, optim.lr_scheduler.StepLR(optimizer, 3, 0.5)


def train(model, optimizer, scheduler):
    x, losses = np.sin(np.arange(24, dtype=np.float32)).reshape(8, 3), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = ((model(fgrad.Variable(x)) - x[:, :1]) ** 2).mean()
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_value_opens(name):
    (found, structure), (wanted, expected) = map(
        fgrad.tree.flatten, (fgrad.load(FIXTURES / name)["values"], VALUES)
    )
    assert structure == expected
    for x, y in zip(found, wanted):
        assert type(x) is (fgrad.Array if type(y) is np.ndarray else type(y))
        np.testing.assert_array_equal(np.asarray(x), np.asarray(y), strict=True)


@pytest.mark.parametrize("name", FILES)
def test_a_training_run_goes_on_as_it_did(name):
    saved, run = fgrad.load(FIXTURES / name), new_run()
    for part, state in zip(run, saved["run"]):
        part.load_state_dict(state)
    nn.set_rng_state(saved["random"])
    np.testing.assert_allclose(train(*run), saved["next losses"], 1e-3)
