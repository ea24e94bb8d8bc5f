"""Observations happen once each time that the code runs, in order, under every transform."""

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from fgrad import debug

XS = np.array([1.0, 2.0, 3.0])


class Log(list):
    def __call__(self, label, *values):
        debug.callback(lambda *xs: self.append((label, *[x.tolist() for x in xs])), *values)


@pytest.fixture
def log():
    return Log()


def straight(log, x):
    log("start")
    log("x", x)
    log("x", x)
    y = np.sin(x)
    log("constant", 7)
    return y * x


def scanned(log, x):
    def step(carry, row):
        log("fixed", x)
        log("tick")
        log("row", row)
        return carry * np.sin(x) + row, None

    return fgrad.scan(step, 0, XS)[0]


def unused_loop(log, x):
    fgrad.fori_loop(0, 3, lambda i, total: (log("i", i), total + i)[1], 0)
    return x * x


def looped(log, x):
    def test(state):
        log("test", state[0])
        return state[0] < 2

    def body(state):
        log("body", state[0])
        return state[0] + 1, state[1] * np.sin(x)

    return fgrad.while_loop(test, body, (0, x))[1]


def branched(log, x):
    yes = lambda: (log("yes"), np.sin(x) * x)[1]
    return fgrad.cond(x > 0, yes, lambda: (log("no"), x)[1])


def checkpointed(log, x):
    return fgrad.checkpoint(lambda x: np.sin(scanned(log, x) * branched(log, x)))(x)


def nested(log, x):
    inner = fgrad.jit(lambda x: (log("inner", x), x * x)[1])
    inner(5.0)
    inner(5.0)
    return inner(x) * fgrad.grad(inner)(3.0)


def with_rule(log, x):
    square = fgrad.custom_jvp(lambda x: (log("square", x), x * x)[1])
    square.defjvp(lambda xs, dxs: (square(*xs), 2 * xs[0] * dxs[0]))
    return fgrad.checkpoint(lambda x: np.sin(square(x)))(x)


STEPS = [line for row in XS for line in [("fixed", 2.0), ("tick",), ("row", row)]]
PROGRAMS = {
    straight: [("start",), ("x", 2.0), ("x", 2.0), ("constant", 7)],
    scanned: STEPS,
    unused_loop: [("i", 0), ("i", 1), ("i", 2)],
    looped: [("test", 0), ("body", 0), ("test", 1), ("body", 1), ("test", 2)],
    branched: [("yes",)],
    checkpointed: [*STEPS, ("yes",)],
    nested: [("inner", 5.0), ("inner", 5.0), ("inner", 2.0), ("inner", 3.0)],
    with_rule: [("square", 2.0)],
}
TRANSFORMS = {
    "plain": lambda f: f,
    "jit": fgrad.jit,
    "grad": fgrad.grad,
    "jit-grad": lambda f: fgrad.jit(fgrad.grad(f)),
    "grad-jit": lambda f: fgrad.grad(fgrad.jit(f)),
    "jacfwd-jit": lambda f: fgrad.jacfwd(fgrad.jit(f)),
    "hessian-jit": lambda f: fgrad.hessian(fgrad.jit(f)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_each_run_observes_once_in_order(program, transform, log):
    function = TRANSFORMS[transform](lambda x: program(log, x))
    function(2.0)
    function(2.0)
    assert log == PROGRAMS[program] * 2


def test_tracing_observes_nothing(log):
    for program in PROGRAMS:
        fgrad.make_ir(program, static_argnums=0)(log.__call__, 2.0)
    assert not log


def test_profiling_observes_nothing(log, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fgrad.compiler.report"), "_SECONDS_MEASURED", 0.01)
    fgrad.explain(lambda x: straight(log, x), 2.0)
    assert not log


def test_lanes_observe_only_their_own_branch(run, log):
    def positive(x):
        fgrad.scan(lambda _, row: (None, log("row", row * x)), None, XS[:2])
        return fgrad.cond(x > 2, lambda: (log("large"), x)[1], lambda: x)

    choose = lambda x: fgrad.cond(x > 0, positive, lambda x: (log("other", x), x)[1], x)
    run(fgrad.vmap(fgrad.vmap(fgrad.grad(choose))), np.array([[1.0, -1.0], [-2.0, 3.0]]))
    rows = [("row", value) for value in (1.0, 3.0, 2.0, 6.0)]
    assert log == [("other", -1.0), ("other", -2.0), *rows, ("large",)]


def test_lanes_that_have_left_a_loop_observe_nothing(run, log):
    def count(n):
        test = lambda i: (log("test", n, i), i < n)[1]
        return fgrad.while_loop(test, lambda i: (log("step"), i + 1)[1], 0)

    assert run(fgrad.vmap(count), np.array([0, 2])).tolist() == [0, 2]
    step = ("step",)
    assert log == [("test", 0, 0), ("test", 2, 0), step, ("test", 2, 1), step, ("test", 2, 2)]


def tapped(log):
    tap = fgrad.custom_vjp(lambda x: x)
    tap.defvjp(lambda x: (x, None), lambda _, dy: (log("back", dy), (dy,))[1:][0])
    return tap


@pytest.mark.parametrize("wrap", [lambda f: f, fgrad.checkpoint, fgrad.jit])
def test_a_backward_rule_observes_each_cotangent(run, wrap, log):
    tap = tapped(log)
    power = lambda x: fgrad.fori_loop(0, 3, lambda _, y: 2 * tap(y), x)
    assert run(fgrad.grad(wrap(power)), np.float64(1)) == 8
    assert log == [("back", 2.0), ("back", 4.0), ("back", 8.0)]


def test_a_backward_rule_is_silent_for_idle_lanes(run, log):
    tap = tapped(log)
    each = fgrad.vmap(lambda x: fgrad.cond(x > 0, lambda: 3 * tap(x), lambda: x))
    slopes = run(fgrad.grad(lambda xs: each(xs).sum()), np.array([1.0, -1.0]))
    assert slopes.tolist() == [3, 1] and log == [("back", 3.0)]


def test_variables_are_observed_in_a_compiled_step(log):
    w = fgrad.Parameter(XS)

    @fgrad.jit
    def step():
        loss = (w * w).sum()
        log("loss", loss)
        loss.backward()
        log("grad", w.grad)
        w.grad = None

    step(), step(), step()
    assert log == [("loss", 14.0), ("grad", [2.0, 4.0, 6.0])] * 3


def test_recording_a_backward_pass_does_not_observe_again(log):
    x = fgrad.Variable(2.0, requires_grad=True)
    fgrad.jit(lambda x: straight(log, x))(x).backward(create_graph=True)
    x.grad.backward()
    assert log == PROGRAMS[straight]


def test_print_formats_values(run, capsys):
    def show(x):
        debug.print("{} {name} {x:.2f} {t[a]:d}", x[0], name="is", x=x, t={"a": 3})
        debug.print("{{}}")

    run(show, XS)
    assert capsys.readouterr().out == "1.0 is [1.00 2.00 3.00] 3\n{}\n"


def test_print_refuses_what_it_would_not_show():
    with pytest.raises(ValueError, match="no field"):
        fgrad.jit(lambda x: debug.print("x", x))(1.0)
    with pytest.raises(TypeError, match="format string"):
        debug.print(fnp.ones(2))


@pytest.mark.parametrize(("text", "field"), [("{} {}", "1"), ("{} {loss}", "'loss'")])
def test_a_field_without_an_argument_is_named(text, field):
    with pytest.raises(ValueError, match=f"no argument for the field {field}"):
        fgrad.jit(lambda x: debug.print(text, x))(1.0)
