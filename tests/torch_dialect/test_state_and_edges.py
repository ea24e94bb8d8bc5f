"""State that is replaced or written at awkward moments, and layers at their edges."""

import copy
import pickle
from collections import defaultdict

import pytest
from numpy.testing import assert_allclose

import fgrad
import fgrad.compat.torch as torch
from fgrad.compat.torch import nn
from fgrad.core.errors import TracedValueError

X = torch.tensor([[1.0, 2.0], [3.0, -1.0], [0.5, 0.2]])


class HeavyBall(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                state = self.state[parameter]
                if not state:
                    state["velocity"] = torch.zeros_like(parameter)
                state["velocity"].mul_(0.9).add_(parameter.grad)
                parameter.add_(state["velocity"], alpha=-group["lr"])


def step(weight, optimizer):
    optimizer.zero_grad()
    loss = ((X @ weight) ** 2).mean()
    loss.backward()
    optimizer.step()
    return loss


def replace_variables(optimizer):
    for state in optimizer.state.values():
        state.update({name: value * 2 for name, value in state.items()})


@pytest.mark.parametrize("kind", [HeavyBall, torch.optim.Adam])
def test_a_compiled_step_notices_replaced_optimizer_state(kind):
    def losses(step):
        weight = nn.Parameter(torch.ones(2))
        optimizer = kind([weight], lr=0.01)
        found = [step(weight, optimizer).item() for _ in range(3)]
        saved = copy.deepcopy(optimizer.state_dict())
        for change in (
            lambda: optimizer.state.clear(),
            lambda: optimizer.load_state_dict(saved),
            lambda: replace_variables(optimizer),
            lambda: setattr(optimizer, "state", defaultdict(dict)),
        ):
            change()
            found += [step(weight, optimizer).item() for _ in range(3)]
        return found

    assert_allclose(losses(torch.compile(step)), losses(step), rtol=1e-5)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_optimizer_goes_on_by_itself(clone):
    weight, compiled = nn.Parameter(torch.ones(2)), torch.compile(step)
    original = weight, torch.optim.Adam([weight], lr=0.1)
    for _ in range(3):
        compiled(*original)
    runs = [[compiled(*pair).item() for _ in range(3)] for pair in (clone(original), original)]
    assert_allclose(*runs, rtol=1e-5)


def test_a_new_momentum_starts_as_the_gradient():
    weight = nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD([weight], lr=0.1, momentum=0.9, dampening=0.5)
    step(weight, optimizer)
    optimizer.state[weight]["momentum_buffer"] = None
    step(weight, optimizer)
    assert optimizer.state[weight]["momentum_buffer"].tolist() == weight.grad.tolist()


@pytest.mark.parametrize(
    "transform",
    [
        fgrad.checkpoint,
        lambda layer: fgrad.jit(fgrad.checkpoint(layer)),
        lambda layer: lambda x: fgrad.vmap(layer)(x[None]),
    ],
)
def test_running_statistics_survive_a_trace_that_cannot_update_them(transform):
    layer = nn.BatchNorm1d(2)
    with pytest.raises(TracedValueError, match="running statistics"):
        transform(lambda x: layer(x))(X)
    assert layer.running_mean.tolist() == [0, 0] and layer.num_batches_tracked.item() == 0
    pure = transform(lambda x: torch.func.functional_call(layer, {}, x))(X)
    assert_allclose(pure.reshape(3, 2).tolist(), layer(X).tolist(), rtol=1e-5)


def test_stateful_functions_take_their_input_by_name():
    functional = nn.functional
    assert not functional.dropout(input=X, p=1.0).any()
    assert not functional.dropout2d(input=X[None, None], p=1.0).any()
    assert functional.embedding(input=torch.tensor([1]), weight=X).tolist() == [[3, -1]]
    out = functional.batch_norm(input=X, running_mean=X[0], running_var=torch.ones(2), eps=0.0)
    assert out.tolist() == (X - X[0]).tolist()


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_has_a_slope_for_large_halves(approximate):
    x = torch.tensor([300.0, -300.0, 6e4], dtype=torch.float16, requires_grad=True)
    y = nn.functional.gelu(x, approximate=approximate)
    y.backward(torch.ones_like(y))
    assert y.dtype == torch.float16 and x.grad.tolist() == [1, 0, 1]
