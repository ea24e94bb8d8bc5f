import math

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_derivatives

X = np.array([0.3, -1.2, 2.0])


def by_jvp(function, slope):
    """`function`, with its elementwise derivative declared to be `slope`."""
    f = fgrad.custom_jvp(lambda x: function(x))
    f.defjvp(lambda xs, dxs: (f(*xs), slope(*xs) * dxs[0]))
    return f


def by_vjp(function, slope):
    f = fgrad.custom_vjp(lambda x: function(x))
    f.defvjp(lambda x: (f(x), x), lambda x, dy: (slope(x) * dy,))
    return f


both_kinds = pytest.mark.parametrize("declare", [by_jvp, by_vjp])
WRAPPERS = {
    "plain": lambda f: f,
    "vmap": fgrad.vmap,
    "jit": fgrad.jit,
    "scan": lambda f: lambda xs: fgrad.scan(lambda c, x: (c, f(x)), 0, xs)[1],
    "cond": lambda f: fgrad.vmap(lambda x: fgrad.cond(x > 0, f, f, x)),
    "checkpoint": fgrad.checkpoint,
}


@both_kinds
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_rule_survives_other_transforms(declare, wrapper):
    f = WRAPPERS[wrapper](declare(fnp.floor, fnp.sin))
    assert_close(f(X), np.floor(X))
    assert_close(fgrad.grad(lambda x: f(x).sum())(X), np.sin(X))
    assert_close(fgrad.jvp(f, (X,), (X,))[1], np.sin(X) * X)
    assert_close(fgrad.hessian(lambda x: f(x).sum())(X), np.diag(np.cos(X)))


@both_kinds
def test_second_derivatives_in_every_mode(declare):
    f = declare(lambda x: fgrad.stop_gradient(fnp.sin(x)), fnp.cos)
    for wrapper in (WRAPPERS["plain"], fgrad.vmap, fgrad.checkpoint):
        assert_derivatives(wrapper(lambda x: f(f(x)) * x), [X])


@both_kinds
def test_a_black_box_that_branches(declare):
    f = declare(math.erf, lambda x: 2 / math.sqrt(math.pi) * math.exp(-x * x) if x < 9 else 0.0)
    for derivative in (fgrad.grad, fgrad.jacfwd, fgrad.jacrev):
        assert_close(derivative(f)(0.5), 2 / math.sqrt(math.pi) * math.exp(-0.25))


@both_kinds
@pytest.mark.parametrize("in_body", [False, True])
def test_a_rule_that_closes_over_a_traced_value(run, declare, in_body):
    def total(xs, scales):
        def one(x, scale):
            return declare(lambda x: x * scale if in_body else x, lambda x: scale * x)(x) ** 2

        return fgrad.vmap(one)(xs, scales).sum()

    scales = X + 5
    value = X * scales if in_body else X
    assert_close(run(fgrad.grad(total), X, scales), 2 * value * scales * X)
    second = 2 * (scales * X) ** 2 + 2 * value * scales
    assert_close(run(fgrad.hessian(total), X, scales), np.diag(second))


@both_kinds
def test_differentiating_by_a_closed_over_value_is_refused(run, declare):
    f = lambda x: declare(lambda y: x * y, lambda y: x)(x)
    for derivative in (fgrad.grad, fgrad.jacfwd):
        with pytest.raises(fgrad.NotDifferentiableError, match="closes over"):
            run(derivative(f), 2.0)


@both_kinds
def test_a_gradient_is_not_lost_through_a_value_that_only_the_rule_closes_over(declare):
    inner = lambda w: fgrad.grad(declare(lambda x: x, lambda x: w * w))(1.0)
    assert fgrad.grad(inner)(3.0) == 6


@both_kinds
def test_a_python_scalar_stays_weak(run, declare):
    double = declare(lambda a: 2 * a, lambda a: 2)
    assert run(lambda a, x: double(a) * x, 1.0, X.astype(np.float32)).dtype == np.float32


def test_a_backward_rule_need_not_be_linear(run):
    clipped = fgrad.custom_vjp(lambda limit, x: x)
    clipped.defvjp(lambda limit, x: (x, limit), lambda limit, dy: (None, dy.clip(-limit, limit)))
    slopes = run(fgrad.grad(lambda limit, x: clipped(limit, x) @ X, (0, 1)), 1.0, X)
    assert_close(slopes, (0.0, X.clip(-1, 1)))


def test_trees_defaults_and_static_arguments(run):
    def function(name, pair, count=2):
        return {"y": getattr(fnp, name)(pair[0]) * pair[1] * count, "count": count}

    forward, reverse = fgrad.custom_jvp(function, (0,)), fgrad.custom_vjp(function, (0,))
    forward.defjvp(lambda name, xs, dxs: (forward(name, *xs), {"y": 7 * dxs[0][0], "count": 0}))
    reverse.defvjp(
        lambda *args: (reverse(*args), None), lambda name, _, dy: ([7 * dy["y"], None], None)
    )
    for f in (forward, reverse):
        both = fgrad.value_and_grad(lambda pair, f=f: f("exp", pair=pair)["y"])
        assert_close(run(both, [0.0, 3.0]), (6.0, [7.0, 0.0]))


def test_misuse(run):
    with pytest.raises(AttributeError, match="call defjvp first"):
        fgrad.custom_jvp(fnp.sin)(1.0)
    f = fgrad.custom_vjp(lambda x: x.sum())
    for backward, message in ((lambda _, dy: dy, "tuple of 1"), (lambda _, dy: (dy,), "gave")):
        f.defvjp(lambda x: (x.sum(), None), backward)
        with pytest.raises(TypeError, match=message):
            run(fgrad.grad(f), X)
    g = fgrad.custom_jvp(lambda x: x)
    g.defjvp(lambda xs, dxs: (xs[0], fnp.sin(dxs[0])))
    with pytest.raises(fgrad.NotDifferentiableError, match="not linear"):
        run(fgrad.grad(g), 1.0)
