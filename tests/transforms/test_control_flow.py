import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_derivatives, assert_same

XS = np.array([[0.3, -1.2], [0.5, 0.9], [-0.4, 0.1]])
XS32 = XS[:, 0].astype(np.float32)


def recurrence(w, start, xs):
    def step(carry, x):
        (a, b), count = carry
        return ((fnp.sin(w * b) + x, a * x.sum()), count + 1), {"y": a * count, "fixed": w}

    return fgrad.scan(step, ((start, np.ones(2)), 0), xs, reverse=True)


def nested_loops(w, start, xs):
    inner = lambda c, x: fgrad.fori_loop(0, 2, lambda i, c: fnp.tanh(c * w + x[i]), c)
    return fgrad.scan(lambda c, x: (fgrad.checkpoint(inner)(c, x), c), start, xs)


def branch_in_loop(w, start, xs):
    step = lambda c, x: (fgrad.cond(x[0] > 0, lambda: c * w * x, lambda: fnp.cos(c)), None)
    return fgrad.scan(step, start, xs)[0]


def loop_in_branch(w, start, xs):
    branches = [lambda c: c * w, lambda c: branch_in_loop(w, c, xs), lambda c: fnp.ones(2)]
    return fgrad.switch((start[0] > 0) + 0, branches, start)


PROGRAMS = [recurrence, nested_loops, branch_in_loop, loop_in_branch]
ARGUMENTS = (np.float64(0.8), XS[1], XS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_of_python_and_of_traced_control_flow(program):
    assert_derivatives(program, ARGUMENTS)
    assert_derivatives(fgrad.checkpoint(program), ARGUMENTS)  # Which traces it, as jit does.


@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled_values_and_gradients_match_uncompiled_ones(program):
    def total(*args):
        return sum(fnp.sin(y).sum() for y in fgrad.tree.leaves(program(*args)))

    both = fgrad.value_and_grad(total, (0, 1, 2))
    assert_close(fgrad.jit(both)(*ARGUMENTS), both(*map(fnp.asarray, ARGUMENTS)))


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("program", PROGRAMS)
def test_mapped_control_flow_matches_a_loop(program, position):
    def f(x):
        return program(*[x if i == position else fnp.asarray(y) for i, y in enumerate(ARGUMENTS)])

    batch = np.stack([ARGUMENTS[position], -ARGUMENTS[position]])
    expected = fgrad.tree.map(lambda *ys: fnp.stack(ys), *map(f, fnp.asarray(batch)))
    assert_close(fgrad.vmap(f)(batch), expected)
    assert_derivatives(fgrad.vmap(f), [batch], order=1)


def test_scan_matches_numpy(run):
    step = lambda c, x: (c + x, c + x)
    f = lambda xs: [fgrad.scan(step, np.zeros(2), xs, reverse=r)[1] for r in (False, True)]
    assert_close(run(f, XS), [XS.cumsum(0), XS[::-1].cumsum(0)[::-1]])
    assert run(f, XS[:0])[0].shape == (0, 2)


def root(x):
    return fgrad.while_loop(lambda y: abs(y * y - x) > 1e-13, lambda y: (y + x / y) / 2, x)


def test_while_loop_and_its_forward_derivatives(run):
    xs = np.array([1.5, 4.0, 90.0])
    f = fgrad.vmap(lambda x: (root(x), fgrad.jacfwd(root)(x), fgrad.jacfwd(fgrad.jacfwd(root))(x)))
    assert_close(run(f, xs), (xs**0.5, 0.5 * xs**-0.5, -0.25 * xs**-1.5), 1e-9)


def test_uncompiled_while_loop_has_reverse_derivatives():
    assert_close([fgrad.grad(root)(4.0), fgrad.hessian(root)(4.0)], [0.25, -1 / 32], 1e-9)


def test_fori_loop_bounds(run):
    total = lambda lower, upper: fgrad.fori_loop(lower, upper, lambda i, c: c + i, 0)
    f = lambda a, b, c: [total(a, b), total(b, a), total(2, 5), total(c, a + 200)]
    assert run(f, 1, np.int32(4), np.int8(100)) == [6, 0, 9, sum(range(100, 201))]


def test_switch_clamps_its_index(run):
    f = lambda i: fgrad.switch(i, [lambda: 10, lambda: 20, lambda: 30])
    found = run(lambda i: (f(i[0]), f(i[-1]), fgrad.vmap(f)(i)), np.array([-5, 1, 7]))
    assert_close(found, (10, 30, np.array([10, 20, 30])))
    assert run(f, np.uint64(2**63)) == 30


@pytest.mark.parametrize("start", [0, 0.1])
def test_a_python_scalar_state_takes_the_dtype_of_the_body(run, start):
    def f(xs):
        history = fgrad.scan(lambda c, x: ((c[1] * 0.7, c[0] + x), c), (start, start), xs)[1][0]
        return history, fgrad.while_loop(lambda c: c < 2, lambda c: c * 1.7 + xs[0], start)

    a = b = c = np.float32(start)
    expected = []
    for x in XS32:
        expected.append(a)
        a, b = b * 0.7, a + x
    while c < 2:
        c = c * 1.7 + XS32[0]
    history, last = run(f, XS32)
    assert_same(history, np.array(expected))
    assert_same(last, c)


def test_a_python_scalar_branch_takes_the_dtype_of_the_other(run):
    f = lambda flag, y: fgrad.cond(flag, lambda: 0.1, lambda: y)
    for dtype in (np.float32, np.float64):
        assert_same(run(f, True, dtype(1)), dtype(0.1))


def test_a_python_integer_must_fit_the_dtype_that_it_takes(run):
    small = np.ones(2, np.int8)
    with pytest.raises(OverflowError):
        run(lambda xs: fgrad.scan(lambda c, x: (x, c), 300, xs), small)
    with pytest.raises(OverflowError):
        run(lambda xs: fgrad.cond(xs[0] > 0, lambda: 300, lambda: xs[0]), small)


def test_uncompiled_bodies_may_branch_on_values():
    f = lambda x: fgrad.fori_loop(0, 3, lambda i, c: c * x if i < 2 else -c, x)
    slopes = [transform(f)(2.0) for transform in (fgrad.grad, fgrad.jacfwd, fgrad.hessian)]
    assert slopes == [-12, -12, -12]


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: fgrad.scan(lambda c, y: (y, c), 0.0, x), TypeError, r"starts as float64\[\]"),
        (lambda x: fgrad.scan(lambda c, y: ([c], y), 0.0, x), TypeError, r"became \[\*\]"),
        (lambda x: fgrad.scan(lambda c, y: c, 0.0, x), TypeError, "must return a pair"),
        (lambda x: fgrad.scan(lambda c, y: (c, y), 0, (x, x.T)), ValueError, r"got \[2, 3\]"),
        (lambda x: fgrad.scan(lambda c, y: (c, y), x), ValueError, "pass xs or length"),
        (
            lambda x: fgrad.fori_loop(0, 2, lambda i, c: {"a": c["a"] > 0}, {"a": x}),
            TypeError,
            r"fori_loop changes type: state\['a'\]",
        ),
        (lambda x: fgrad.fori_loop(0, 2.0, lambda i, c: c, x), TypeError, "integer scalars"),
        (lambda x: fgrad.while_loop(lambda c: c > 0, abs, x), TypeError, "boolean scalar"),
        (lambda x: fgrad.cond(x > 0, abs, abs, x), TypeError, "use where"),
        (lambda x: fgrad.cond(x[0, 0] > 0, abs, fnp.sum, x), TypeError, "differ at output"),
        (lambda x: fgrad.cond(x[0, 0] > 0, abs, lambda x: [x], x), TypeError, "branches of cond"),
        (lambda x: fgrad.switch(x[0, 0], [abs, abs], x), TypeError, "integer scalar"),
    ],
)
def test_misuse(run, misuse, error, message):
    with pytest.raises(error, match=message):
        run(misuse, XS)


def test_hints_written_for_jax_leave_the_result_and_the_argument_alone():
    def f(x):
        cube = fgrad.fori_loop(0, 2, lambda i, c: c * x, x, unroll=True)
        add = fgrad.checkpoint(lambda c, row: (c + row, None), prevent_cse=False)
        return fgrad.scan(add, 0.0, cube, unroll=2)[0]

    x = np.arange(3.0)
    assert fgrad.jit(donate_argnums=0)(fgrad.grad(f))(x).tolist() == [0, 3, 12]
    assert x.tolist() == [0, 1, 2]
