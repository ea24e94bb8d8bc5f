"""The dialect's tables against PyTorch itself: values, dtypes, gradients and errors."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fgrad.compat.torch as dialect
from fgrad.compat.torch._translation import FUNCTIONS
from torch_dialect.expressions import EXPRESSIONS, MISTAKES
from torch_dialect.record import seeded

pytorch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


def operands(torch):
    rng = np.random.default_rng(0)
    x, y, p = rng.normal(size=(3, 4)), rng.normal(size=(3, 4)), rng.uniform(0.1, 0.9, (3, 4))
    real = {"x": x, "y": y, "p": p, "v": rng.normal(size=4), "s": 0.7, "a": p @ p.T + np.eye(3)}
    real |= {"c": rng.normal(size=(2, 3, 4)), "image": rng.normal(size=(2, 4, 6, 5))}
    tracked = {name: np.float32(values) for name, values in real.items()}
    tracked["z"] = np.complex64(x + 1j * y)
    exact = {"i": rng.integers(1, 6, (3, 4)), "j": rng.integers(1, 4, (3, 4)), "m": x > y}
    return {
        name: torch.tensor(values, requires_grad=name in tracked)
        for name, values in (tracked | exact | {"k": [2, 0, 2]}).items()
    }


def evaluate(expression, torch):
    given = operands(torch)
    modules = {"nn": torch.nn, "F": torch.nn.functional, "A": torch.autograd.functional}
    helpers = {"np": np, "seeded": partial(seeded, torch)}
    return eval(expression, {"torch": torch, **helpers, **modules, **given}), given


def flat(value):
    if isinstance(value, dict):
        return flat(list(value.values()))
    is_nested = isinstance(value, (tuple, list)) and type(value).__name__ != "Size"
    return [leaf for part in value for leaf in flat(part)] if is_nested else [value]


def observe(expression, torch):
    """What an expression gives, and the gradients of a fixed mixture of its results."""
    result, given = evaluate(expression, torch)
    rng, seen, total = np.random.default_rng(1), [], torch.zeros((), requires_grad=True)
    for leaf in flat(result):
        if not isinstance(leaf, torch.Tensor):
            seen.append(repr(leaf))
            continue
        seen.append(np.array(leaf.detach().clone().numpy()))
        if leaf.is_floating_point() or leaf.is_complex():
            weights = rng.normal(size=tuple(leaf.shape)) * (1 + 2j if leaf.is_complex() else 1)
            total = total + (leaf * torch.tensor(weights)).real.sum()
    total.backward()
    gradients = [(x.new_zeros(x.shape) if x.grad is None else x.grad) for x in given.values()]
    return seen + [gradient.clone().numpy() for gradient in gradients]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_dtypes_and_gradients_agree(expression):
    pairs = zip(observe(expression, dialect), observe(expression, pytorch), strict=True)
    for found, expected in pairs:
        if isinstance(expected, str):
            assert found == expected
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("expression", MISTAKES)
def test_mistakes_raise_the_same_class_of_error(expression):
    with pytest.raises((RuntimeError, IndexError, TypeError)) as expected:
        evaluate(expression, pytorch)
    kind = next(k for k in (RuntimeError, IndexError, TypeError) if isinstance(expected.value, k))
    with pytest.raises(kind):
        evaluate(expression, dialect)


def test_the_documented_conversion_of_a_pickle(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    monkeypatch.chdir(tmp_path)

    def step(torch, checkpoint=None):
        model = seeded(torch, torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.BatchNorm1d(2)))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1, weight_decay=0.1)
        for part, state in zip((model, optimizer), checkpoint or ()):
            part.load_state_dict(state)
        model(operands(torch)["x"]).exp().sum().backward()
        optimizer.step()
        return model.state_dict(), optimizer.state_dict()

    pytorch.save(step(pytorch), "model.pt")
    with pytest.raises(ValueError, match="pickle"):
        dialect.load("model.pt")
    exec(re.search(r"```python\n(import torch\n.*?)```", manual, re.DOTALL)[1], page := {})
    page["convert"]("model.pt", "converted.pt")
    found, _ = step(dialect, dialect.load("converted.pt"))
    for name, expected in step(pytorch, pytorch.load("model.pt"))[0].items():
        np.testing.assert_allclose(found[name].numpy(), expected.numpy(), rtol=1e-4, strict=True)


def test_every_function_is_pytorchs_and_is_compared():
    assert [name for name in FUNCTIONS if not hasattr(pytorch, name)] == []
    compared = set(re.findall(r"\.(\w+)\(", "\n".join(EXPRESSIONS)))
    is_random = lambda name: re.match("rand|normal|bernoulli|multinomial|poisson", name)
    assert [name for name in FUNCTIONS if name not in compared and not is_random(name)] == []
