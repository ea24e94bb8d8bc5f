"""A compiled function with state does what the same function does uncompiled, call after call."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fgrad
from fgrad import Parameter, Variable, no_grad
from fgrad.core.cells import Cell, Flag, live_item
from fgrad.facade.base import substituted

pytestmark = pytest.mark.filterwarnings("error")
X = np.linspace(-1, 1, 12).reshape(4, 3)


class Learner:
    """A model and its optimizer, with each kind of state."""

    training = Flag()

    def __init__(self):
        self.weight, self.bias = Parameter([0.5, -1.0, 2.0]), Parameter(0.25)
        self.average, self.steps = Variable(np.zeros(3)), Cell(0)
        self.settings, self.momenta = {"rate": 0.1}, {}
        self.training, self.traces = True, 0

    def __call__(self, x):
        if self.training:
            self.average[:] = 0.9 * self.average + 0.1 * x.mean(0)
        return np.tanh((x - self.average) @ self.weight + self.bias)

    def step(self, x, clear=True):
        self.traces += 1
        if clear:
            self.weight.grad = self.bias.grad = None
        loss = (self(x) ** 2).sum()
        loss.backward()
        self.steps.set(self.steps.get() + 1)
        with no_grad():
            for p in (self.weight, self.bias):
                if p.grad is not None:
                    if id(p) not in self.momenta:
                        self.momenta[id(p)] = Variable(np.zeros(p.shape))
                    momentum = self.momenta[id(p)]
                    momentum += p.grad
                    p -= live_item(self.settings, "rate") * momentum / self.steps.get()
        return loss

    def state(self):
        variables = [self.weight, self.bias, self.average, self.weight.grad, self.bias.grad]
        return [np.nan if x is None else x.array for x in variables] + [self.steps.get()]


def assert_alike(a, b):
    for x, y in zip(a.state(), b.state(), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-12)


# What happens between calls, and how many new traces that may cost.
CHANGES = [
    (lambda m: m.settings.update(rate=0.03), 0),
    (lambda m: m.weight.data.assign([1.0, 2.0, 3.0]), 0),
    (lambda m: setattr(m.weight, "data", Variable(np.arange(6.0))[::2]), 0),
    (lambda m: m.average.numpy().fill(0.5), 0),
    (lambda m: m.steps.set(7), 0),
    (lambda m: setattr(m, "training", False), 1),
    (lambda m: setattr(m, "training", True), 0),
    (lambda m: m.bias.requires_grad_(False), 1),
    (lambda m: m.bias.requires_grad_(True), 0),
    (lambda m: m.weight.register_hook(lambda gradient: gradient * 0.5), 1),
    (lambda m: setattr(m.bias, "data", np.float32(0.5)) or m.momenta.pop(id(m.bias)), 2),
]


@pytest.mark.parametrize("passed", [False, True], ids=["closed over", "passed"])
def test_nothing_goes_stale(passed):
    plain, model = Learner(), Learner()
    compiled = fgrad.jit(Learner.step if passed else lambda x: model.step(x))
    batches = Variable(np.concatenate([X, X * X]))
    for change, cost in [(lambda m: None, 2), *CHANGES]:
        change(plain), change(model)
        before = model.traces
        for x in (batches[:4], batches[4:], Variable(X)):
            loss = compiled(model, x) if passed else compiled(x)
            assert type(loss) is Variable and not loss.requires_grad
            assert loss.item() == pytest.approx(plain.step(x).item(), rel=1e-12)
            assert_alike(model, plain)
        assert model.traces - before == cost
    assert type(model.steps.get()) is int


def test_gradients_accumulate_across_calls():
    plain, model = Learner(), Learner()
    compiled = fgrad.jit(lambda x: model.step(x, clear=False))
    for call in range(6):
        plain.step(X, clear=False), compiled(X)
        assert_alike(model, plain)
        if call == 3:
            plain.weight.grad = model.weight.grad = None


def test_a_compiled_model_is_one_node_and_follows_the_mode():
    plain, model = Learner(), Learner()
    compiled = fgrad.jit(model)
    for _ in range(3):
        inputs = [Variable(X, requires_grad=True) for _ in range(2)]
        out = compiled(inputs[0].detach()) + compiled(inputs[0]).detach()
        (plain(inputs[1].detach()) + plain(inputs[1]).detach()).sum().backward()
        out.sum().backward()
        assert_alike(model, plain)
        model.average.detach_(), plain.average.detach_()
        with no_grad():
            assert not compiled(Variable(X)).requires_grad and not plain(X).requires_grad
    made = out.grad_fn.next_functions[0][0]
    assert {parent.name() for parent, _ in made.next_functions} == {"accumulate"}


def test_an_unrecorded_write_inside_keeps_the_gradient_outside():
    def function(x):
        y = x * 3
        y.data[0] = 1
        return (y * y * x.detach()).sum()

    x = Variable([2.0, 4.0], requires_grad=True)
    (function(x) - fgrad.jit(function)(x)).backward()
    assert x.grad.tolist() == [0, 0]


def test_custom_rules_hold_whether_backward_is_inside_or_outside():
    reverse = fgrad.custom_vjp(lambda x: x)
    reverse.defvjp(lambda x: (x, None), lambda _, gradient: (-gradient,))
    x = Parameter(3.0)
    fgrad.jit(lambda: reverse(x) ** 2)().backward()
    fgrad.jit(lambda: (reverse(x) ** 2).backward())()
    assert x.grad.item() == -12


def test_arguments_are_changed_in_place():
    @fgrad.jit
    def descend(w, x):
        x *= 2
        (w * x).sum().backward()
        w.data -= w.grad
        w.grad.zero_()

    data, weights = Variable(np.ones((3, 2))), [Parameter([0.0, 0.0]) for _ in range(2)]
    for row, w in enumerate([weights[0], weights[1], weights[0]]):
        descend(w, data[row])
    assert [w.tolist() for w in weights] == [[-4, -4], [-2, -2]] and (data == 2).all()
    with pytest.raises(RuntimeError, match="alias"):
        descend(w, w.detach())


def test_variables_that_come_to_share_memory_are_noticed():
    a, b = Variable(1.0), Variable(2.0)
    bump = fgrad.jit(lambda: a.assign(a + 1) + b)
    assert [bump().item() for _ in range(3)] == [4, 5, 6]
    b.data = a
    with pytest.raises(RuntimeError, match="alias"):
        bump()


def test_setting_data_inside_leaves_earlier_aliases_behind():
    x, earlier = Parameter([1.0]), []
    double = fgrad.jit(lambda: setattr(x, "data", x * 2))
    for _ in range(4):
        earlier.append(x.data)
        double()
    assert [each.item() for each in earlier] == [1, 2, 4, 8] and x.is_leaf and x.requires_grad


def test_an_argument_that_is_also_closed_over():
    own, other = Variable(1.0), Variable(10.0)

    @fgrad.jit
    def bump(x):
        x += 1
        return x + own

    assert [bump(x).item() for x in (own, other, own, other)] == [4, 13, 6, 15]


def test_flags_set_inside_are_set_at_each_call():
    model = Learner()

    @fgrad.jit
    def evaluate(x):
        model.training = False
        model.bias.requires_grad = False
        return model(x).detach()

    for _ in range(3):
        model.training = model.bias.requires_grad = True
        evaluate(X)
        assert not model.training and not model.bias.requires_grad and not model.average.any()


def test_nested_functions_and_loops_see_the_same_state():
    weight, calls = Parameter(0.5), Cell(0)

    @fgrad.jit
    def power(x):
        calls.set(calls.get() + 1)
        return fgrad.scan(lambda carry, _: (carry * weight, None), x, length=3)[0]

    step = fgrad.jit(lambda x: (power(x) + power(x)).backward())
    power(1.0), step(2.0), step(2.0)
    assert weight.grad.item() == 2 * 2 * 2 * 3 * 0.25 and calls.get() == 5


def test_a_cell_may_change_inside_a_compiled_loop():
    count = Cell(0)
    loop = fgrad.jit(lambda: fgrad.fori_loop(0, 3, lambda i, _: count.set(count.get() + 1), None))
    loop(), loop()
    assert count.get() == 6
    inside_a_rule = fgrad.custom_jvp(lambda x: (count.set(x), x)[1])
    inside_a_rule.defjvps(None)
    with pytest.raises(fgrad.TracedValueError, match="state cannot change inside"):
        fgrad.jit(lambda: fgrad.fori_loop(0, 3, lambda _, x: inside_a_rule(x), 1))()
    assert count.get() == 6


def test_storing_a_new_variable_at_each_call_is_right_but_warns():
    kept = []
    record = fgrad.jit(lambda x: kept.append(x * 2))
    with pytest.warns(RuntimeWarning, match="traced again"):
        for number in range(4):
            record(Variable(float(number)))
    assert [x.item() for x in kept] == [0, 2, 4, 6]


def test_a_failed_trace_changes_nothing():
    model = Learner()
    with pytest.raises(fgrad.TracedValueError, match="test_whole_step"):
        fgrad.jit(lambda x: model.step(x).item())(X)
    assert_alike(model, Learner())
    computed = model.weight * 2
    with pytest.raises(RuntimeError, match="computed outside"):
        fgrad.jit(lambda: computed.sum().backward())()


def test_threads_may_trace_one_model_at_once():
    model = Learner()
    model.training = False
    compiled = fgrad.jit(no_grad(model))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: compiled(X).tolist(), range(16)))
    np.testing.assert_allclose(results, [model(X).tolist()] * 16, rtol=1e-12)


def test_a_model_as_a_pure_function_of_its_parameters():
    model = Learner()

    def loss(weight, x):
        with substituted([(model.weight, weight), (model.average, np.zeros(3))]):
            return model(x[None]).sum()

    weight = np.array(model.weight.array)
    each = fgrad.vmap(fgrad.grad(loss), (None, 0))
    expected = (1 - np.tanh(0.9 * X @ weight + 0.25) ** 2)[:, None] * 0.9 * X
    for function in (each, fgrad.jit(each)):
        np.testing.assert_allclose(function(weight, X).tolist(), expected, rtol=1e-12)
    assert_alike(model, Learner())


def test_a_passed_model_is_freed():
    compiled, model = fgrad.jit(Learner.step), Learner()
    compiled(model, X), compiled(model, X)
    weight = weakref.ref(model.weight)
    del model
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize("transform", [lambda f: f, fgrad.jit], ids=["uncompiled", "compiled"])
def test_memory_stays_flat(transform):
    step, x, losses = transform(Learner().step), Variable(X), []
    sizes = []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(200):
            losses = [step(x).detach(), *losses[:5]]
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 200 * 24  # Less than the smallest object for each step.
