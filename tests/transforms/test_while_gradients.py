"""Reverse mode through a compiled `while_loop`, whose tape grows as it runs."""

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close


def root(a):
    """Newton's method for the square root, which takes more steps for a larger number."""
    return fgrad.while_loop(lambda x: abs(x * x - a) > 1e-14 * a, lambda x: (x + a / x) / 2, a)


def repeated(step, count, x):
    return fgrad.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, step(s[1])), (0, x))[1]


@pytest.mark.parametrize("modes", ["r", "rr", "fr", "rf", "rrr", "rfr", "frr"])
def test_derivatives_of_every_order_match_the_closed_form(modes):
    derivative = root
    for mode in modes:
        derivative = {"r": fgrad.grad, "f": fgrad.jacfwd}[mode](derivative)
    a, order = np.array([2.0, 30.0, 1e6]), len(modes)
    expected = np.prod(0.5 - np.arange(order)) * a ** (0.5 - order)
    np.testing.assert_allclose(fgrad.jit(derivative)(a[1]), expected[1], 1e-9)
    np.testing.assert_allclose(fgrad.jit(fgrad.vmap(derivative))(a), expected, 1e-9)


def test_one_compilation_serves_any_number_of_steps():
    slope = fgrad.jit(fgrad.grad(lambda r, n: repeated(lambda x: x * r, n, 1.0)))
    for count in (0, 1, 124, 125, 126, 1_000_000, 3):
        assert_close(slope(1 + 1e-7, count), np.float64(count * (1 + 1e-7) ** (count - 1)), 1e-9)


def test_a_lane_that_has_finished_adds_nothing():
    # Another step would take the root of a negative number.
    descend = lambda x: fgrad.while_loop(lambda x: x > 0, lambda x: fnp.sqrt(x) - 1.5, x)
    xs = np.array([-1.0, 1.0, 100.0])
    slopes = fgrad.jit(fgrad.grad(lambda xs: fgrad.vmap(descend)(xs).sum()))(xs)
    assert_close(slopes, fnp.stack([fgrad.grad(descend)(x) for x in xs]))


def test_a_recurrent_network_with_threads_and_products():
    rng = np.random.default_rng(0)
    w, h = rng.normal(size=(96, 96)) / 10, rng.normal(size=(300, 96))
    loss = lambda w, h, n: repeated(lambda h: fnp.tanh(h @ w + h.mean(0)), n, h).sum()
    slopes = fgrad.grad(loss, (0, 1))
    assert_close(fgrad.jit(slopes)(w, h, 7), slopes(w, h, 7))


def test_an_infinite_slope_in_an_unused_last_carry_does_not_count():
    def by_scan(x):  # The carry goes 2, 1, 0.
        return fgrad.scan(lambda c, _: (np.sqrt(c - 1), c), x, None, length=2)[1].sum()

    def by_while(x):
        step = lambda s: (s[0] + 1, np.sqrt(s[1] - 1), s[2] + s[1])
        return fgrad.while_loop(lambda s: s[0] < 2, step, (0, x, 0.0))[2]

    for f in (by_scan, by_while):
        assert fgrad.jit(fgrad.grad(f))(2.0) == 1.5
