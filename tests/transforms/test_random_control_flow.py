"""Random nests of loops and branches, whose states are passed on, swapped, repeated or constant.

Python's own control flow, on the tape, is the judge of the traced rules and of the compiled code.
"""

from hypothesis import given
from hypothesis import strategies as st

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, examples

LEAVES = [
    "{0}",
    "fnp.sin({0} * {1})",
    "({0} + {1}) / 2",
    "fnp.ones(2)",
    "{0}[::-1] * {1}[0]",
    "fnp.where({0} > 0.1, fnp.tanh({1}), {0})",
    "{0}.at[1].set({1}.mean())",
    "fnp.outer({0}, {1}) @ {0} / 2",
]


@st.composite
def expressions(draw, names, depth):
    """Source for a vector of two elements, made from the vectors called `names`."""
    kinds = ["while", "scan", "cond", "checkpoint", "sum"] * (depth > 0)
    kind = draw(st.sampled_from(["leaf", *kinds]))
    name = lambda: draw(st.sampled_from(names[::-1]))
    inner = lambda *new: draw(expressions([*names, *new], depth - 1))
    a, b, c = (f"{letter}{depth}" for letter in "abc")
    if kind == "leaf":
        return draw(st.sampled_from(LEAVES)).format(name(), name())
    if kind == "sum":
        return f"fnp.sin({inner()} + {inner()})"
    if kind == "checkpoint":
        return f"fgrad.checkpoint(lambda {a}: {inner(a)})({name()})"
    if kind == "cond":
        branches = ", ".join(f"lambda {a}: ({inner(a)}, {inner(a)})" for _ in range(2))
        return f"fgrad.cond({name()}[0] > 0.1, {branches}, {name()})[{draw(st.integers(0, 1))}]"
    if kind == "while":  # Its number of steps differs between the lanes of a vmap.
        step = f"lambda s: (lambda {a}, {b}: (s[0] + 1, {inner(b, a)}, {inner(b, a)}))(*s[1:])"
        start = f"(0, {draw(expressions(names, 0))}, {name()})"
        test = f"lambda s: s[0] < 1.1 + 2 * fnp.sin({name()}[0])"
        return f"fgrad.while_loop({test}, {step}, {start})[{draw(st.integers(1, 2))}]"
    first, second, y = (inner(c, b, a) for _ in range(3))
    step = f"lambda s, {c}: (lambda {a}, {b}: (({first}, {second}), {y}))(*s)"
    start = f"({draw(expressions(names, 0))}, {name()})"
    xs = f"fnp.stack([{', '.join(name() for _ in range(draw(st.sampled_from([3, 2, 1]))))}])"
    part = draw(st.sampled_from(["[0][0]", "[0][1]", "[1].mean(0)"]))
    return f"fgrad.scan({step}, {start}, {xs}, reverse={draw(st.booleans())}){part}"


@examples(15)
@given(expressions(["w", "x"], 2).filter(lambda source: "fgrad" in source))
def test_traced_and_compiled_control_flow_match_python(source):
    f = eval(f"lambda w, x: fnp.sin({source}).sum()", {"fgrad": fgrad, "fnp": fnp})
    w, xs = fnp.asarray([0.7, -0.4]), fnp.asarray([[0.9, 0.3], [-0.6, 0.8]])

    def derivatives(w, x):
        return fgrad.jvp(fgrad.value_and_grad(f, (0, 1)), (w, x), (x, w))

    expected = [derivatives(w, x) for x in xs]
    stacked = fgrad.tree.map(lambda *ys: fnp.stack(ys), *expected)
    assert_close(fgrad.jit(derivatives)(w, xs[0]), expected[0])
    assert_close(fgrad.vmap(derivatives, (None, 0))(w, xs), stacked)
    slopes = fgrad.grad(lambda *args: fgrad.vmap(f, (None, 0))(*args).sum(), (0, 1))(w, xs)
    assert_close(slopes, (stacked[0][1][0].sum(0), stacked[0][1][1]))
    along = lambda *args: sum(map(fnp.vdot, fgrad.grad(f, (0, 1))(*args), (xs[0], w)))
    assert_close(fgrad.jit(fgrad.grad(along, (0, 1)))(w, xs[0]), expected[0][1][1])
