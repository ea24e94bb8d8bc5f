"""The differentiation transforms, against closed forms."""

import itertools

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_same

X = np.array([0.3, -1.2, 2.0])
A = np.array([[1.0, 2, 3], [4, 5, 6]])


def by_jvp(f):
    return lambda x: fgrad.jvp(f, (x,), (1.0,))[1]


def by_linearize(f):
    return lambda x: fgrad.linearize(f, x)[1](1.0)


def mapped(f):
    return lambda x: fgrad.vmap(f)(fnp.stack([x + 1, x]))[1]


def scanned(f):
    return lambda x: fgrad.scan(lambda c, y: (c + y, f(c)), x, np.zeros(2))[1][1]


def branched(f):
    return lambda x: fgrad.cond(x > 0, f, lambda x: x * 0, x)


DERIVATIVES = [fgrad.grad, by_jvp, by_linearize, fgrad.jacfwd, fgrad.jacrev]
NEUTRAL = [fgrad.jit, fgrad.checkpoint, mapped, scanned, branched]


@pytest.mark.parametrize("outer", DERIVATIVES + NEUTRAL, ids=lambda f: f.__name__)
def test_transforms_nest_in_any_order(outer):
    others = [t for t in DERIVATIVES + NEUTRAL if t is not fgrad.jit]
    stacks = [(outer, *rest) for rest in itertools.product(others, repeat=2)]
    # Compiling is the slow part, so jit takes each place beside fewer neighbours.
    stacks = stacks[::9] if outer is fgrad.jit else stacks
    for stack in [*stacks, (outer, fgrad.jit, fgrad.grad), (outer, mapped, fgrad.jit)]:
        f = lambda x: x * fnp.exp(x)
        for transform in reversed(stack):
            f = transform(f)
        order = sum(transform in DERIVATIVES for transform in stack)
        assert float(f(0.7)) == pytest.approx((0.7 + order) * np.exp(0.7), 1e-12), stack


@pytest.mark.parametrize("inner", DERIVATIVES)
@pytest.mark.parametrize("outer", DERIVATIVES)
def test_nested_derivatives_do_not_confuse_their_variables(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6


def test_argnums_aux_keywords_and_trees(run):
    def f(params, unused, x, scale):
        y = params["w"] @ x + params["b"][0]
        return scale * y.sum(), {"y": y}

    both = fgrad.value_and_grad(f, argnums=(-1, 0, 1), has_aux=True)
    params = {"w": A, "b": [1.0, None]}
    (value, aux), slopes = run(lambda *args: both(*args, scale=2), params, X, X)
    assert_close((value, aux), (2 * (A @ X + 1).sum(), {"y": A @ X + 1}))
    assert_close(slopes, (2 * A.sum(0), {"w": 2 * np.stack([X, X]), "b": [4.0, None]}, 0 * X))


def test_aux_may_hold_anything_and_keeps_outer_derivatives():
    inner = fgrad.grad(lambda x: (x * x, (x**3, "text")), has_aux=True)
    assert inner(2.0)[1][1] == "text"
    assert fgrad.grad(lambda x: inner(x)[1][0])(2.0) == 12
    assert fgrad.jvp(lambda x: (x, x * x), (2.0,), (1.0,), has_aux=True) == (2, 1, 4)
    for jacobian in (fgrad.jacfwd, fgrad.jacrev, fgrad.hessian):
        assert_close(np.asarray(jacobian(lambda x: (x * x, 2 * x), has_aux=True)(X)[1]), 2 * X)


def test_a_pullback_and_a_pushforward_can_be_reused():
    calls = []
    f = lambda x: calls.append(x) or A @ fnp.sin(x)
    pullback, pushforward = fgrad.vjp(f, X)[1], fgrad.linearize(f, X)[1]
    jacobian = A * np.cos(X)
    assert_close([pullback(row)[0] for row in np.eye(2)], list(jacobian))
    assert_close([pushforward(row) for row in np.eye(3)], list(jacobian.T))
    assert_close(fgrad.jit(fgrad.vmap(pushforward))(np.eye(3)), jacobian.T)
    assert len(calls) == 2


@pytest.mark.parametrize("jacobian", [fgrad.jacfwd, fgrad.jacrev])
def test_jacobians_of_trees(run, jacobian):
    f = lambda a, x: {"y": a @ x, "constant": 1.0}
    expected = {
        "y": (np.einsum("ij,k->ijk", np.eye(2), X), A),
        "constant": (np.zeros((2, 3)), np.zeros(3)),
    }
    assert_close(run(jacobian(f, (0, 1)), A, X), expected)
    assert jacobian(fnp.sin)(np.zeros((0, 2))).shape == (0, 2, 0, 2)


def test_hessian(run):
    assert_close(run(fgrad.hessian(lambda x: fnp.sum((A @ x) ** 2)), X), 2 * A.T @ A)


def test_complex_derivatives_follow_jax(run):
    def slopes(z):
        return [
            fgrad.grad(lambda z: abs(z) ** 2)(z),
            fgrad.grad(fnp.sin, holomorphic=True)(z),
            fgrad.jacfwd(fnp.sin, holomorphic=True)(z),
            fgrad.jacrev(fnp.sin, holomorphic=True)(z),
        ]

    assert_close(run(slopes, 3 + 4j), [6 - 8j, *[np.cos(3 + 4j)] * 3])


def test_derivatives_keep_their_dtypes(run):
    x = X.astype(np.float32)
    slope, (value, tangent) = run(
        lambda x: (fgrad.grad(lambda x: x @ X)(x), fgrad.jvp(lambda s: s * x, (2.0,), (1,))), x
    )
    assert_same(slope, x)
    assert_same(value, 2 * x)
    assert_same(tangent, x)


def test_integer_outputs_and_arguments_have_zero_derivatives():
    (_, position), (slope, still) = fgrad.jvp(lambda x: (x.max(), x.argmax()), (X,), (X,))
    assert (position, slope, still) == (2, 2.0, 0)
    assert fgrad.grad(lambda p: p[0] * p[1], allow_int=True)((2.0, 3)) == (3, 0)


def test_stop_gradient(run):
    f = lambda x: x * x * fgrad.stop_gradient({"x": x})["x"]
    assert run(lambda x: (fgrad.grad(f)(x), by_jvp(f)(x), fgrad.hessian(f)(x)), 3.0) == (18, 18, 6)
    assert fgrad.grad(lambda x: x * float(fgrad.stop_gradient(x)))(3.0) == 3


def test_checkpoint_takes_static_arguments_keywords_and_closures(run):
    def f(w, x):
        layer = lambda x, name, *, shift: getattr(fnp, name)(w * x + shift)
        return fgrad.checkpoint(layer, static_argnums=1)(x, "sin", shift=w).sum()

    slope = np.cos(2 * X + 2)
    assert_close(run(fgrad.grad(f, (0, 1)), 2.0, X), (slope @ (X + 1), 2 * slope))


def test_check_grads_accepts_right_rules_and_rejects_wrong_ones():
    fgrad.check_grads(lambda p, n: fnp.sin(p["x"]) * n, ({"x": X}, 3))
    fgrad.check_grads(fnp.exp, (X + 1j,))
    fgrad.check_grads(fnp.tanh, (X.astype(np.float32),))
    first_order_only = fgrad.custom_jvp(lambda x: fnp.sin(x))
    first_order_only.defjvps(lambda dx, y, x: dx * fgrad.stop_gradient(fnp.cos(x)))
    fgrad.check_grads(first_order_only, (X,), order=1)
    for mode in ("fwd", "rev"):
        with pytest.raises(AssertionError, match=r"mode over .* but finite differences give"):
            fgrad.check_grads(first_order_only, (X,), order=2, modes=[mode])
