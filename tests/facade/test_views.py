"""Views and writes: NumPy judges the values, and its complex step judges the gradients."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import fgrad
from fgrad import Variable, no_grad
from fgrad.facade import autograd

START = np.linspace(0.5, 1.5, 24).reshape(2, 3, 4)
DIRECTION = np.random.default_rng(0).normal(size=START.shape)
# So small that the imaginary part of any result is exactly its derivative along DIRECTION.
STEP = 1e-100


def as_view(key):
    """NumPy gives a view of one element only for a key with an ellipsis."""
    key = key if isinstance(key, tuple) else (key,)
    return key if ... in key else (*key, ...)


def play(moves, values):
    """Make the same moves on a list of variables or of NumPy arrays."""
    for move in moves:
        move(values)
    return values


class Aliasing(RuleBasedStateMachine):
    @initialize(kind=st.sampled_from(["tracked", "plain", "shared"]))
    def start(self, kind):
        self.kind, self.moves = kind, []
        self.source = Variable(START, requires_grad=kind == "tracked")
        self.buffer = START.copy()
        first = Variable.from_numpy(self.buffer) if kind == "shared" else self.source * 1
        self.variables, self.models = [first], [START + 1j * STEP * DIRECTION]

    def pick(self, data):
        return data.draw(st.integers(0, len(self.models) - 1))

    def make(self, move):
        self.moves.append(move)
        play([move], self.variables), play([move], self.models)

    @rule(data=st.data())
    def index(self, data):
        i = self.pick(data)
        key = data.draw(basic_indices(self.models[i].shape, allow_newaxis=True))
        self.make(lambda xs: xs.append(xs[i][as_view(key) if xs[i].dtype.kind == "c" else key]))

    @rule(data=st.data())
    def transpose(self, data):
        i = self.pick(data)
        axes = data.draw(st.permutations(range(self.models[i].ndim)))
        self.make(lambda xs: xs.append(xs[i].transpose(axes)))

    @rule(data=st.data())
    def reshape(self, data):
        i = self.pick(data)
        if self.models[i].flags.c_contiguous:  # Otherwise NumPy may copy.
            self.make(lambda xs: xs.append(xs[i].reshape(1, xs[i].size)))

    @rule(data=st.data())
    def compute(self, data):
        i = self.pick(data)
        self.make(lambda xs: xs.append((xs[i][None] * 0.5 + 0.25).copy()[0, ...]))

    @rule(data=st.data(), constant=st.booleans())
    def set_item(self, data, constant):
        i, j = self.pick(data), self.pick(data)
        key = data.draw(basic_indices(self.models[i].shape))
        self.make(lambda xs: xs[i].__setitem__(key, 0.75 if constant else xs[j].sum() / 24))

    @rule(data=st.data())
    def set_rows(self, data):
        i = self.pick(data)
        if self.models[i].ndim and len(self.models[i]):
            rows = data.draw(st.permutations(range(len(self.models[i]))))
            self.make(lambda xs: xs[i].__setitem__(list(rows), xs[i].copy()))

    @rule(data=st.data())
    def overlap(self, data):
        i = self.pick(data)
        if self.models[i].ndim:
            self.make(lambda xs: xs[i].__setitem__(slice(1, None), xs[i][:-1]))

    @rule(data=st.data())
    def multiply_in_place(self, data):
        i, j = self.pick(data), self.pick(data)
        self.make(lambda xs: xs[i].__imul__(1 + xs[j].sum() / 240))

    @precondition(lambda self: self.kind == "shared")
    @rule()
    def write_from_numpy(self):
        self.buffer[0] += 0.125
        self.models[0][0] += 0.125

    @rule(data=st.data())
    def read(self, data):
        """Only some are read, so that others fall several writes behind."""
        i = self.pick(data)
        variable, model = self.variables[i], self.models[i]
        assert variable.shape == model.shape
        np.testing.assert_allclose(variable.array, model.real, rtol=1e-12)
        if self.kind == "tracked":
            total = (variable * variable).sum()
            (found,) = autograd.grad(total, self.source, retain_graph=True, allow_unused=True)
            slope = 0 if found is None else (found * DIRECTION).sum().item()
            assert slope == pytest.approx((model * model).sum().imag / STEP, rel=1e-9, abs=1e-12)

    @invariant()
    def numpy_sees_every_write(self):
        if self.kind == "shared":
            np.testing.assert_allclose(self.buffer, self.models[0].real, rtol=1e-12)

    def teardown(self):
        """The same moves give the same results on traced values."""
        if getattr(self, "kind", "shared") != "shared":
            total = lambda x: sum((y * y).sum() for y in play(self.moves, [Variable(x) * 1]))
            expected = sum((model * model).sum() for model in self.models)
            value, slope = fgrad.jvp(total, (START,), (DIRECTION,))
            np.testing.assert_allclose([value, slope], [expected.real, expected.imag / STEP], 1e-9)


TestAliasing = Aliasing.TestCase
TestAliasing.settings = settings(stateful_step_count=20, max_examples=2 * settings().max_examples)


@pytest.mark.parametrize("size", [3, 5000])
def test_no_write_reaches_a_saved_value(size):
    buffer = np.full(size, 2.0)
    shared, plain = Variable.from_numpy(buffer), Variable(buffer)
    x = Variable(buffer, requires_grad=True)
    copies = [shared.clone(), shared * 1, shared[np.arange(size)], shared.array, plain.array]
    total = (x * x * shared * plain).sum()
    buffer[:] = 7
    plain[0] = x.data[0] = 7
    x.detach().numpy()[1] = 7
    total.backward()
    assert set(x.grad.tolist()) == {16} and x.tolist()[:3] == [7, 7, 2]
    assert all(set(each.tolist()) == {2} for each in copies)


def test_overwriting_what_backward_needs_raises():
    x = Variable([1.0, 2.0], requires_grad=True)
    saved_output, saved_input = np.exp(x), x * x
    saved_output += 1
    with no_grad():
        x -= 1
    for y in (saved_output, saved_input):
        with pytest.raises(RuntimeError, match="inplace"):
            y.sum().backward()


def test_setting_data_leaves_earlier_aliases_behind():
    x = Variable([1.0, 2.0], requires_grad=True)
    earlier = x.data
    x.data = np.zeros(3)
    x.data += 1
    assert earlier.tolist() == [1, 2] and x.tolist() == [1, 1, 1] and x.requires_grad
    x.data = earlier
    earlier[0] = 5
    assert x.tolist() == [5, 2]


def test_writing_to_an_expanded_view_raises():
    with pytest.raises(RuntimeError, match="single memory location"):
        Variable([1.0]).view_by(np.broadcast_to, (2,)).assign(0)


def test_a_loop_of_writes_reuses_the_buffer():
    x = Variable(np.zeros((1000, 1000)))
    x[0] = 1
    tracemalloc.start()
    for i in range(1, 20):
        x[i] = x[i - 1]
        x[i, 0] += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x[19, 0].item() == 20 and peak < x.nbytes / 4
