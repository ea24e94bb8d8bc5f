"""The pure functions that no module exposes, and the awkward points of those that one does."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import fgrad
import fgrad.numpy as fnp
from fgrad import nn, optim, random
from training.reference_cases import real

KEY = random.key(0)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 1e-5)])
def test_exact_gelu_keeps_its_relative_accuracy_in_the_tail(dtype, tolerance):
    x = np.linspace(-12, 12, 2001, dtype=dtype)
    assert_allclose(nn.gelu(x, False), x * scipy.special.ndtr(x.astype(float)), rtol=tolerance)


@pytest.mark.parametrize(
    ("function", "second"),
    [
        (nn.softplus, 0.25),
        (nn.log_sigmoid, -0.25),
        (lambda x: nn.gelu(x, False), (2 / np.pi) ** 0.5),
    ],
)
def test_both_derivatives_at_zero(function, second):
    assert fgrad.grad(function)(0.0) == pytest.approx(0.5)
    assert fgrad.grad(fgrad.grad(function))(0.0) == pytest.approx(second)


def test_nan_is_not_hidden():
    x = np.array([[1, np.nan, -1, 2, 3]])
    for out in (nn.relu(x), nn.relu6(x), nn.elu(x), nn.max_pool1d(x, 2), nn.max_pool1d(x, 5)):
        assert np.isnan(out).sum() == 1


def test_softmax_ignores_what_is_masked():
    x, where = (
        np.array([[0, np.nan, math.log(3)], [1, 2, 3]]),
        np.array([[1, 0, 1], [0, 0, 0]], bool),
    )
    assert_allclose(nn.softmax(x, where=where), [[0.25, 0, 0.75], [0, 0, 0]])
    slope = fgrad.grad(lambda x: nn.log_softmax(x, where=where)[0, 0])(x)
    assert_allclose(slope, [[0.75, 0, -0.75], [0, 0, 0]])


def test_attention_in_both_layouts_with_shared_heads_and_an_empty_row():
    query, key, value = real(2, 4, 3, 5), real(2, 2, 6, 5), real(2, 2, 6, 4)
    mask = np.tri(3, 6, -1, dtype=bool)
    powers = np.exp(query @ key.repeat(2, 1).mT / 5**0.5) * mask
    expected = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ value.repeat(2, 1)
    attend = lambda *x: nn.scaled_dot_product_attention(*x, mask, enable_gqa=True)
    assert_allclose(attend(query, key, value), expected, atol=1e-14)
    swapped = [x.swapaxes(1, 2) for x in (query, key, value, expected)]
    assert_allclose(nn.dot_product_attention(*swapped[:3], mask=mask), swapped[3], atol=1e-14)
    fgrad.check_grads(attend, (query, key, value), 2)


def test_small_functions_match_their_formulas():
    x, y = real(2, 3, 4), real(3, 4)
    length = np.linalg.norm(x, axis=-1, keepdims=True)
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    assert_allclose(nn.standardize(x), standard)
    assert_allclose(nn.instance_norm(x), standard)
    assert_allclose(nn.normalize(x, axis=-1), x / length)
    assert_allclose(
        nn.cosine_similarity(x, y, -1), (x / length * y).sum(-1) / np.linalg.norm(y, axis=-1)
    )
    assert_array_equal(nn.one_hot([2, -1], 3, axis=0), [[0, 0], [0, 0], [1, 0]])
    assert np.isfinite(fgrad.grad(lambda x: nn.normalize(x).sum())(np.zeros((1, 2)))).all()
    assert_allclose(nn.layer_norm(np.float16([-900, 900]), 2), [-1, 1])


@pytest.mark.parametrize(("name", "gates"), [("rnn", 1), ("gru", 3), ("lstm", 4)])
def test_a_layer_is_its_cell_in_a_loop(name, gates):
    xs, weights = real(4, 2, 3), (real(2 * gates, 3), real(2 * gates, 2), None, real(2 * gates))
    layer, state = getattr(nn, name), None
    for x in xs[::-1]:
        state = getattr(nn, f"{name}_cell")(x, state, *weights)
    outputs, last = layer(xs, None, *weights, reverse=True)
    assert_allclose(last, state)
    assert_allclose(outputs[0], state[0] if name == "lstm" else state)
    fgrad.check_grads(lambda xs, w: layer(xs, None, weights[0], w)[0], (xs, weights[1]), 2)


def test_dropout_keeps_the_mean_and_its_mask():
    x = np.ones((100, 100, 2), np.float32)
    out = nn.dropout(KEY, x, 0.25, shared_axes=1)
    assert out.dtype == np.float32 and out.mean() == pytest.approx(1, abs=0.03)
    assert_allclose(np.unique(np.asarray(out)), [0, 4 / 3])
    assert_array_equal(out[..., 0], out[..., 1])
    assert_array_equal(
        fgrad.jit(fgrad.grad(lambda x, p: nn.dropout(KEY, x, p, 1).sum()))(x, 0.25), out
    )
    assert not nn.dropout(KEY, x, 1).any()


def test_saturated_probabilities_have_a_finite_loss_that_can_still_fall():
    loss = lambda p: nn.binary_cross_entropy(p, [1, 0, 1], reduction="sum")
    value, slope = fgrad.value_and_grad(loss)(np.array([0.0, 1.0, 1.0]))
    assert value == 200
    assert_allclose(slope, [-1e12, 1e12, 0], rtol=1e-6)


def test_a_masked_class_of_probability_zero_costs_nothing():
    value, slope = fgrad.value_and_grad(nn.cross_entropy)(np.array([1, 1, -np.inf]), [1.0, 0, 0])
    assert value == pytest.approx(math.log(2))
    assert_allclose(slope, [-0.5, 0.5, 0])


def test_a_loss_that_compares_every_pair_warns():
    with pytest.warns(UserWarning, match=r"\(7, 1\).*\(7,\)"):
        nn.mse_loss(np.ones((7, 1)), np.ones(7))


@pytest.mark.parametrize("index", [3, -1])
@pytest.mark.parametrize("compile", [lambda f: f, fgrad.jit])
def test_classes_out_of_range_raise(index, compile):
    for function in (nn.cross_entropy, lambda table, i: nn.embedding(i, table.T)):
        with pytest.raises(IndexError):
            compile(function)(np.ones((1, 3)), np.array([index]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.linear(real(2, 3), real(3, 4)), r"\(2, 3\).*\(3, 4\)"),
        (lambda: nn.conv2d(real(1, 2, 4, 4), real(3, 1, 2, 2)), "cannot convolve"),
        (lambda: nn.conv1d(real(1, 4), real(1, 1, 2), stride=2, padding="same"), "stride of 1"),
        (lambda: nn.conv1d(real(1, 4), real(2, 1, 2), real(1)), "`bias` has shape"),
        (
            lambda: nn.conv_transpose1d(real(1, 4), real(1, 1, 2), output_padding=1),
            "output_padding",
        ),
        (lambda: nn.max_pool2d(real(1, 2, 2), 3), "does not fit"),
        (lambda: nn.layer_norm(real(2, 3), 2), "cannot normalize"),
        (lambda: nn.batch_norm(real(1, 3), None, None, training=True), "more than one value"),
        (lambda: nn.cross_entropy(real(2, 3), [[0], [1]]), "do not match"),
        (lambda: nn.cross_entropy(real(2, 3), [0.0, 1.0]), "must hold integers"),
        (lambda: nn.binary_cross_entropy_with_logits(real(2, 1), real(2)), "Reshape"),
        (lambda: nn.l1_loss(1.0, 2.0, "average"), "one of"),
        (lambda: nn.dropout(KEY, 1.0, 1.5), "between 0 and 1"),
        (lambda: nn.gelu(1.0, "none"), "True or False"),
        (lambda: nn.gru_cell(real(3), real(5), real(6, 3), real(6, 2)), "needs a state"),
        (lambda: nn.scaled_dot_product_attention(*[real(2, 2)] * 3, dropout_p=0.5), "key"),
        (
            lambda: nn.scaled_dot_product_attention(*[real(2, 2)] * 3, np.eye(2, dtype=int)),
            "boolean",
        ),
        (lambda: optim.adam(betas=(0.9, 1)), "beta2"),
        (lambda: optim.sgd(-1), "lr"),
        (lambda: optim.sgd().update(real(2), real(3), {"step": 0}), "own shape"),
    ],
)
def test_bad_input_names_the_cause_and_the_line(call, message):
    with pytest.raises((ValueError, TypeError), match=f"(?s){message}") as caught:
        call()
    assert "test_functions.py" in str(caught.value)


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize(
    ("scheme", "variance"), [("he", 2 / 90), ("lecun", 1 / 90), ("glorot", 1 / 270)]
)
def test_initializers_have_their_variance(scheme, variance, distribution):
    weights = getattr(nn.initializers, f"{scheme}_{distribution}")()(KEY, (3, 30, 150), "f4")
    assert weights.dtype == np.float32
    assert (weights**2).mean() == pytest.approx(variance, rel=0.04)


def test_orthogonal_initializer():
    wide = nn.initializers.orthogonal(2.0)(KEY, (3, 5))
    tall = nn.initializers.orthogonal()(KEY, (2, 3, 4)).reshape(6, 4)
    assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-12)
    assert_allclose(tall.T @ tall, np.eye(4), atol=1e-12)


def test_clipping_trees():
    grads = {"a": np.float32([3]), "b": [np.float32([[-4, 0]])]}
    clipped, norm = optim.clip_by_global_norm(grads, 1)
    assert norm == 5 and clipped["a"].dtype == np.float32
    assert_allclose(clipped["b"][0], [[-0.8, 0]], rtol=1e-6)
    assert optim.clip_by_global_norm(grads, 6)[0]["a"] == 3
    assert (optim.global_norm(grads, math.inf), optim.global_norm(grads, 1)) == (4, 7)
    assert optim.clip_by_value(grads, 2)["b"][0].tolist() == [[-2, 0]]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (optim.linear_schedule(1, 3, 2), [1, 2, 3, 3, 3, 3]),
        (optim.exponential_schedule(8, 0.5, 2, staircase=True), [8, 8, 4, 4, 2, 2]),
        (optim.warmup_cosine_schedule(4, 2, 4, end=1), [0, 2, 4, 2.5, 1, 1]),
    ],
)
def test_schedules_alone_and_in_a_compiled_rule(schedule, expected):
    assert_allclose([schedule(step) for step in range(6)], expected)
    rule = optim.sgd(schedule)
    x, state, update = np.zeros(()), rule.init(0.0), fgrad.jit(rule.update)
    for total in np.cumsum(expected):
        x, state = update(x, -1.0, state)
        assert x == pytest.approx(total)


@pytest.mark.parametrize("target", [np.float16([1, -2]), np.array([1 + 2j, -1j])])
def test_adam_descends_in_half_precision_and_in_the_complex_plane(target):
    rule, x = optim.adam(0.1), fnp.zeros_like(target)
    state = rule.init(x)
    for _ in range(150):
        x, state = rule.update(x, fgrad.grad(lambda x: (abs(x - target) ** 2).sum())(x), state)
    assert x.dtype == target.dtype
    assert_allclose(x, target, atol=0.01)


@pytest.mark.parametrize("transform", [lambda f: f, fgrad.jit, lambda f: fgrad.jit(fgrad.grad(f))])
class TestBadValuesAreNamed:
    @pytest.mark.parametrize("count", [2, 100])
    def test_a_negative_index(self, transform, count):
        indices = np.array([1] * (count - 1) + [-2])
        for loss in (nn.cross_entropy, nn.nll_loss, lambda x, i: nn.embedding(i, x).sum()):
            with pytest.raises(IndexError, match="index -2 is out of bounds"):
                transform(loss)(np.ones((count, 5)), indices)

    @pytest.mark.parametrize("bad", [-0.1, 1.5])
    def test_a_probability_out_of_range(self, transform, bad):
        with pytest.raises(ValueError, match=r"outside \[0, 1\]"):
            transform(nn.binary_cross_entropy)(np.array([0.5] * 40 + [bad]), np.ones(41))
