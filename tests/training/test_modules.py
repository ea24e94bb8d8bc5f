import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fgrad
from fgrad import Parameter, Variable, nn
from training.reference_cases import real


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())
        self.head = nn.Linear(3, 3, bias=False)
        self.head.weight = self.body[0].weight
        self.gain = Parameter(np.float32(2))
        self.register_buffer("shift", np.ones(3, np.float32), persistent=False)

    def forward(self, x):
        return self.gain * self.head(self.body(x)) + self.shift


def values(module):
    return {name: value.tolist() for name, value in module.state_dict().items()}


def test_members_are_listed_once_and_saved_under_every_name():
    model = Tied()
    names = ["gain", "body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    running = [f"body.1.{n}" for n in ("running_mean", "running_var", "num_batches_tracked")]
    assert [name for name, _ in model.named_parameters()] == names
    assert [name for name, _ in model.named_buffers()] == ["shift", *running]
    assert list(model.state_dict()) == [*names, *running, "head.weight"]
    assert model.get_submodule("body.1") is model.body[1]
    visited = []
    model.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "BatchNorm1d", "Tanh", "Sequential", "Linear", "Tied"]


def test_wrong_assignments_are_refused():
    model = Tied()
    with pytest.raises(TypeError, match="as parameter 'gain'"):
        model.gain = model.gain * 2
    with pytest.raises(TypeError, match="as module"):
        nn.Sequential(nn.relu)
    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        nn.Module.__new__(nn.Module).layer = model
    with pytest.raises(TypeError, match="return_indices"):
        nn.MaxPool2d(2, return_indices=True)
    with pytest.raises(TypeError, match="positional"):
        nn.CrossEntropyLoss(None, False)  # PyTorch's size_average, and not an ignore_index.
    with pytest.raises(RuntimeError, match="CUDA"):
        nn.Linear(1, 1, device="cuda:99")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_independent_and_keeps_its_ties(clone):
    model = Tied().eval()
    twin, before = clone(model), values(model)
    assert values(twin) == before and not twin.body[1].training
    assert twin.head.weight is twin.body[0].weight and isinstance(twin.gain, Parameter)
    nn.init.zeros_(twin.head.weight)
    twin.train()(real(4, 3)).sum().backward()
    assert values(model) == before and model.gain.grad is None and not model.training


def test_loading_lists_every_problem_and_changes_nothing():
    model, state = Tied(), Tied().state_dict()
    before = values(model)
    del state["gain"], state["body.0.bias"]
    state |= {"extra": 1, "head.weight": np.ones(3), "body.1.bias": "text"}
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    for part in (
        "'gain', 'body.0.bias'",
        "'extra'",
        "head.weight: got shape (3,)",
        "1.bias is a str",
    ):
        assert part in str(caught.value)
    assert values(model) == before
    missing, unexpected = model.load_state_dict({"gain": 5, "extra": 1}, strict=False)
    assert (len(missing), unexpected, model.gain.item()) == (8, ["extra"], 5)
    assert model.gain.dtype == np.float32


def test_containers():
    layers = [nn.Linear(1, n) for n in range(1, 4)]
    chain = nn.Sequential({"a": layers[0], "b": layers[1]})
    assert list(chain[1:].state_dict()) == ["b.weight", "b.bias"] and chain.a is chain[-2]
    listed = nn.ModuleList(layers[:2])
    listed.insert(0, layers[2])
    del listed[1]
    assert list(listed.named_children()) == [("0", layers[2]), ("1", layers[1])]
    table = nn.ModuleDict({"a": layers[0]})
    table["b"] = nn.ParameterDict({"c": np.ones(2)})
    table["d"] = nn.ParameterList([np.ones(1)])
    assert table.pop("a") is layers[0] and "a" not in table
    assert [name for name, _ in table.named_parameters()] == ["b.c", "d.0"]


def test_repr():
    model = nn.Sequential(nn.Conv2d(1, 2, 3, bias=False), nn.ModuleList([nn.ReLU(True)] * 2))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), bias=False)",
        "  (1): ModuleList(",
        "    (0-1): 2 x ReLU(inplace=True)",
        "  )",
        ")",
    ]


def test_hooks_change_a_call_until_they_are_removed():
    layer = nn.Identity()
    with layer.register_forward_pre_hook(lambda _, args: args[0] + 1):
        handle = layer.register_forward_hook(lambda _, args, out: out * 10)
        assert layer(1) == 20
    assert layer(1) == 10
    handle.remove()
    assert layer(1) == 1


def test_a_module_as_a_pure_function_under_grad_and_vmap():
    model, x = Tied().astype(np.float64), real(2, 4, 3)
    params, before = {name: p.array for name, p in model.named_parameters()}, values(model)
    loss = lambda params, x: (nn.functional_call(model, params, x) ** 3).sum()
    per_batch = fgrad.vmap(fgrad.grad(loss), in_axes=(None, 0))
    results = per_batch(params, x), fgrad.jit(per_batch)(params, x)
    _, buffers = nn.functional_call(model, params, x[1], return_buffers=True)
    assert values(model) == before
    (model(x[1]) ** 3).sum().backward()
    assert_allclose(buffers["body.1.running_mean"], model.body[1].running_mean.numpy())
    for grads in results:
        for name, parameter in model.named_parameters():
            assert_allclose(grads[name][1], parameter.grad.numpy(), atol=1e-10)


def test_seeds_repeat_weights_and_masks_and_eval_drops_nothing():
    def draws():
        nn.manual_seed(3)
        layer, x = nn.GRU(2, 8, 2, dropout=0.5), real(3, 2)
        return [layer.train(mode)(x)[0].tolist() for mode in (True, True, False, False)]

    first, second, third, fourth = draws()
    assert first != second != third == fourth and draws()[:2] == [first, second]


@pytest.mark.parametrize(
    ("make", "spread"),
    [
        (lambda: nn.Linear(100, 200).weight, 300**-0.5),
        (lambda: nn.Conv2d(25, 200, 2).weight, 300**-0.5),
        (lambda: nn.ConvTranspose1d(200, 25, 4).weight, 300**-0.5),
        (lambda: nn.LSTM(50, 100).weight_ih_l0, 300**-0.5),
        (lambda: nn.Embedding(100, 200).weight, 1),
        (lambda: nn.MultiheadAttention(100, 2).in_proj_weight, 200**-0.5),
        (lambda: nn.init.kaiming_normal_(Variable(np.ones((200, 50, 2)))), 50**-0.5),
        (lambda: nn.init.kaiming_uniform_(Variable(np.ones((200, 100))), mode="fan_out"), 0.1),
        (lambda: nn.init.xavier_normal_(Variable(np.ones((100, 300))), 2), 50**-0.5),
        (lambda: nn.init.trunc_normal_(Variable(np.ones(20000)), 0, 0.02), 0.02),
        (lambda: nn.init.orthogonal_(Variable(np.ones((4, 25, 4)))), 0.1),
    ],
)
def test_initial_weights_have_pytorchs_spread(make, spread):
    nn.manual_seed(0)
    assert np.mean(make().detach().numpy() ** 2) ** 0.5 == pytest.approx(spread, rel=0.02)


def test_pretrained_embeddings_are_frozen():
    layer = nn.Embedding.from_pretrained(np.eye(3), padding_idx=0)
    assert not layer.weight.requires_grad
    assert_array_equal(layer([0, 2]).numpy(), np.eye(3)[[0, 2]])


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(np.arange(3), layer.parameters())
    assert values(layer) == {"weight": [[0, 1]], "bias": [2]}
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2]
