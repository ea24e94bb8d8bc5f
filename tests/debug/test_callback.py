"""`fgrad.callback`."""

import numpy as np
import pytest
import scipy.special

import fgrad
from judges import assert_close

XS = np.array([0.5, 1.0, 2.5])


def bessel(order, x):
    return fgrad.callback(scipy.special.jv, x, order, x)


smooth_bessel = fgrad.custom_jvp(bessel, nondiff_argnums=(0,))


@smooth_bessel.defjvp
def _(order, primals, tangents):
    slope = (smooth_bessel(order - 1, *primals) - smooth_bessel(order + 1, *primals)) / 2
    return smooth_bessel(order, *primals), slope * tangents[0]


def test_a_custom_rule_gives_every_order(run):
    function = lambda x: smooth_bessel(1, x)
    for order in (1, 2):
        function = fgrad.grad(function)
        assert_close(run(fgrad.vmap(function), XS), scipy.special.jvp(1, XS, order))
    assert_close(
        run(fgrad.jacfwd(lambda x: smooth_bessel(1, x)), XS), np.diag(scipy.special.jvp(1, XS))
    )


def test_a_backward_rule_may_be_a_black_box_inside_a_loop(run):
    sine = fgrad.custom_vjp(lambda x: fgrad.callback(np.sin, x, x))
    pull = lambda x, dy: np.cos(x) * dy
    sine.defvjp(lambda x: (sine(x), x), lambda x, dy: (fgrad.callback(pull, x, x, dy),))
    twice = lambda x: fgrad.fori_loop(0, 2, lambda _, y: sine(y), x)
    assert_close(run(fgrad.vmap(fgrad.grad(twice)), XS), np.cos(np.sin(XS)) * np.cos(XS))


def test_without_a_rule_it_has_no_derivative(run):
    with pytest.raises(fgrad.NotDifferentiableError, match=r"(?s)jv has no.*custom_jvp"):
        run(fgrad.grad(lambda x: bessel(1, x)), XS[0])
    constant = lambda x: x * bessel(1, fgrad.stop_gradient(x))
    assert_close(run(fgrad.grad(constant), XS[0]), scipy.special.jv(1, XS[0]))


def test_trees_go_in_and_out(run):
    def summary(data, *, how):
        assert type(data["x"]) is np.ndarray
        return {"total": getattr(data["x"], how)(), "parts": [len(data["x"]), None]}

    types = {"total": fgrad.ShapeDtypeStruct((), float), "parts": [0, None]}
    result = run(lambda x: fgrad.callback(summary, types, {"x": x}, how="sum"), XS)
    assert result == {"total": 4.0, "parts": [3, None]}


@pytest.mark.parametrize(
    ("method", "shapes"),
    [(None, [((), ())] * 3), ("expand_dims", [((3,), (1,))]), ("broadcast_all", [((3,), (3,))])],
)
def test_vmap_methods(run, method, shapes):
    seen = []

    def add(x, y):
        seen.append((x.shape, y.shape))
        return x + y

    result = run(fgrad.vmap(lambda x: fgrad.callback(add, x, x, 1.0, vmap_method=method)), XS)
    assert result.tolist() == (XS + 1).tolist() and seen == shapes


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (XS[:1], r"float64\[1\] as result, but result_types says float64\[3\]"),
        (XS.astype("f4"), r"float32\[3\]"),
        (None, "returned None"),
    ],
)
def test_results_are_checked(run, result, message):
    with pytest.raises(TypeError, match=f"(?s){message}.*test_callback.py"):
        run(lambda x: fgrad.callback(lambda _: result, x, x), XS)


def test_exceptions_reach_the_caller_and_spare_idle_lanes(run):
    def root(x):
        if x < 0:
            raise ArithmeticError(f"got {x}")
        return np.sqrt(x)

    step = lambda _, x: (None, fgrad.callback(root, x, x))
    with pytest.raises(ArithmeticError, match=r"got -0\.5"):
        run(lambda xs: fgrad.scan(step, None, xs), 2 - XS)
    guarded = lambda x: fgrad.cond(x > 0, lambda: step(0, x)[1], lambda: x)
    assert run(fgrad.vmap(guarded), np.array([4.0, -1.0])).tolist() == [2, -1]


def test_the_function_owns_its_arguments_and_its_results(run):
    kept, buffer = [], np.zeros(3)

    def careless(x):
        kept.append(x)
        x += 1
        buffer[:] = x
        return buffer

    def twice(x):
        once = fgrad.callback(careless, x, x)
        return x, once, fgrad.callback(careless, x, once)

    assert_close(run(twice, XS), (XS, XS + 1, XS + 2))
    assert_close(kept, [XS + 1, XS + 2])


def test_it_may_call_the_compiled_function_that_is_running():
    @fgrad.jit
    def factorial(n):
        scaled = n * np.ones(500)  # Lives in the arena across the call.
        rest = fgrad.cond(n > 1, lambda: fgrad.callback(factorial, n, n - 1), lambda: n / n)
        return (np.cumsum(scaled) * rest)[0]

    assert factorial(5.0) == 120
