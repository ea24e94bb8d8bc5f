"""Whole training steps: optimizers with modules, compiled and not."""

import importlib.util
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fgrad
from fgrad import Parameter, nn, optim
from training.reference_cases import real

X, Y = real(8, 3), np.arange(8) % 2


class Run:
    def __init__(self, compile=lambda step: step):
        nn.manual_seed(0)
        layers = (
            nn.Linear(3, 4, False),
            nn.BatchNorm1d(4),
            nn.ReLU(),
            nn.Dropout(0.25),
            nn.Linear(4, 2),
        )
        self.model = model = nn.Sequential(*layers).astype(np.float64)
        self.optimizer = optimizer = optim.Adam(model[:4].parameters())
        self.scheduler = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 40)
        self.traces = traces = []

        def step(x, y):
            traces.append(None)
            model.zero_grad()
            loss = nn.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            return loss

        self.step = compile(step)

    def losses(self, count):
        found = []
        for _ in range(count):
            found.append(self.step(X, Y).item())
            self.scheduler.step()
        return found

    def parts(self):
        return self.model, self.optimizer, self.scheduler


CHANGES = {
    "eval": lambda run: run.model.eval(),
    "freeze": lambda run: run.model[0].requires_grad_(False),
    "load weights": lambda run: run.model[4].load_state_dict(
        {"weight": real(2, 4), "bias": [0, 1]}
    ),
    "setting": lambda run: setattr(run.model[3], "p", 0.75),
    "layer": lambda run: run.model.__setitem__(2, nn.Tanh()),
    "hook": lambda run: run.model[2].register_forward_hook(lambda _, args, out: 2 * out),
    "decay": lambda run: run.optimizer.param_groups[0].update(weight_decay=3.0),
    "group": lambda run: run.optimizer.add_param_group({"params": run.model[4].weight, "lr": 0.5}),
    "forget": lambda run: run.optimizer.state.clear(),
    "new state": lambda run: setattr(run.optimizer, "state", defaultdict(dict)),
    "seed": lambda run: nn.manual_seed(9),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_compiled_step_never_goes_stale(change):
    results = []
    for compile in (lambda step: step, fgrad.jit):
        run = Run(compile)
        losses = run.losses(3)
        CHANGES[change](run)
        results.append([*losses, *run.losses(3), *run.model[1].running_var.tolist()])
    assert_allclose(*results, rtol=1e-9)
    assert results[0][3:6] != Run().losses(6)[3:]


def test_new_rates_momenta_and_masks_do_not_compile_again():
    run = Run(fgrad.jit)
    run.losses(10)
    assert len(run.traces) <= 2 and run.model[1].num_batches_tracked.item() == 10


class SignDescent(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @fgrad.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter -= group["lr"] * np.sign(parameter.grad)


@pytest.mark.parametrize("kind", [optim.SGD, SignDescent])
def test_a_scheduler_steps_inside_a_compiled_step(kind):
    weight = Parameter(np.zeros(()))
    optimizer = kind([weight], lr=8.0)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    @fgrad.jit
    def step():
        optimizer.zero_grad()
        (-weight).backward()
        optimizer.step()
        scheduler.step()

    for expected in (8, 12, 14, 15):
        step()
        assert weight.item() == expected
    assert scheduler.get_last_lr() == [0.5]
    with pytest.raises(RuntimeError, match="in the same call"):
        fgrad.jit(lambda: (step(), step()))()


@pytest.mark.parametrize("name", ["run.npz", "run.safetensors"])
def test_a_run_resumes_exactly(tmp_path, name):
    run = Run()
    run.losses(4)
    fgrad.save(tmp_path / name, ([part.state_dict() for part in run.parts()], nn.get_rng_state()))
    expected, resumed = run.losses(4), Run()
    states, key = fgrad.load(tmp_path / name)
    for part, state in zip(resumed.parts(), states):
        part.load_state_dict(state)
    nn.set_rng_state(key)
    assert resumed.losses(4) == expected


def test_an_optimizer_refuses_what_does_not_fit():
    small, large = Parameter(np.ones(2)), Parameter(np.ones(3))
    optimizer, other = optim.Adam([small], lr=1), optim.Adam([large], lr=2)
    assert optimizer.step(lambda: small.sum().backward() or "loss") == "loss"
    with pytest.raises(ValueError, match=r"exp_avg of parameter 0 has shape \(2,\)"):
        other.load_state_dict(optimizer.state_dict())
    assert other.param_groups[0]["lr"] == 2 and not other.state
    for params, message in (
        ([], "empty"),
        ([small * 2], "non-leaf"),
        ([{"params": small}] * 2, "more than"),
    ):
        with pytest.raises(ValueError, match=message):
            optim.SGD(params)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adagrad, optim.Adam])
def test_sparse_gradients_train_as_dense_ones_do(kind):
    def trained(sparse, compile):
        table = nn.Embedding.from_pretrained(real(6, 2), False, padding_idx=0, sparse=sparse)
        optimizer = kind(table.parameters(), lr=0.1)

        def step(rows):
            optimizer.zero_grad()
            (table(rows) ** 3 * real(2, 3, 2)).sum().backward()
            optimizer.step()

        step = compile(step)
        for rows in ([[4, 1, 4], [0, 4, 1]], [[2, 2, 2], [2, 2, 2]], [[5, 1, 0], [2, 4, 3]]):
            step(np.array(rows))
        assert hasattr(table.weight.grad, "indices") == sparse
        return table.weight.tolist()

    for compile in (lambda step: step, fgrad.jit):
        assert_allclose(trained(True, compile), trained(False, lambda step: step), rtol=1e-12)


def test_the_gpt2_example_loads_a_folder_is_causal_and_learns(tmp_path):
    spec = importlib.util.spec_from_file_location(
        "gpt2", Path(__file__).parents[2] / "examples/gpt2.py"
    )
    spec.loader.exec_module(gpt2 := importlib.util.module_from_spec(spec))
    config = {"n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 9, "vocab_size": 11}
    config["layer_norm_epsilon"] = 1e-5
    nn.manual_seed(0)
    original, tokens = gpt2.GPT2(config), np.array([[3, 1, 4, 1, 5, 9, 2, 6]])
    weights = {
        f"transformer.{k}": v.T if ".c_" in k else v for k, v in original.state_dict().items()
    }
    fgrad.save(tmp_path / "model.safetensors", weights | {"transformer.h.0.attn.bias": np.tri(9)})
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = gpt2.load_pretrained(tmp_path)
    assert_allclose(model(tokens[:, :3]).tolist(), original(tokens)[:, :3].tolist(), atol=1e-5)
    losses = list(gpt2.fine_tune(model, tokens, 60, rate=0.03))
    assert_allclose(list(gpt2.fine_tune(original, tokens, 3, 0.03, True)), losses[:3], rtol=1e-3)
    assert gpt2.generate(model, [3], 7) == tokens[0].tolist()
