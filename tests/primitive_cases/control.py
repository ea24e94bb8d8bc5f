"""Primitives that hold programs, reached through the functions that stage them."""

import numpy as np

import fgrad
from fgrad.core.staging import build
from fgrad.primitives import checks, control, sweeps
from primitive_cases import Case, shaped

DTYPES = ("float32", "float64")
VECTORS = [shaped((3,)), shaped(()), shaped((37,)), shaped((0,))]


def staged(function):
    """Outside `jit`, control flow is Python's, and no primitive is bound."""
    return fgrad.jit(function)


def step(state, x):
    return state * x + state, state - x


def looped(state, xs, reverse):
    ys = np.empty_like(xs)
    for i in reversed(range(len(xs))) if reverse else range(len(xs)):
        state, ys[i] = step(state, xs[i])
    return state, ys


def grow(x, limit):
    advance = lambda state: (state[0] + 1, state[1] * x)
    return fgrad.while_loop(lambda state: state[0] < limit, advance, (limit * 0, x))[1]


def grown(x, limit):
    state = x
    for _ in range(limit):
        state = state * x
    return state


BRANCHES = [lambda x: x * x, lambda x: -x, lambda x: x * x * x + 1]


@fgrad.custom_jvp
def cube(x):
    return x * x * x


cube.defjvp(lambda xs, dxs: (cube(xs[0]), 3 * xs[0] * xs[0] * dxs[0]))


@fgrad.custom_vjp
def square(x):
    return x * x


square.defvjp(lambda x: (square(x), x), lambda x, dy: (2 * x * dy,))


def rederived(x):
    x = fgrad.numpy.asarray(x)
    body, variant = (build(lambda x, f=f: [f(x)], [x.type]) for f in (lambda x: x * x, np.square))
    return control.rederived_p(x, body=body, variant=lambda nonzero: variant)[0]


def guarded(x):
    return checks.unless_failed(np.sum(x) > 1e9, [x * x], ValueError, x)[0]


CASES = [
    *(
        Case(primitive, staged(guarded), np.square, VECTORS, DTYPES, rough=False)
        for primitive in (checks.raise_p, checks.after_p)
    ),
    *(
        Case(
            control.scan_p,
            staged(lambda state, xs, reverse=reverse: fgrad.scan(step, state, xs, reverse=reverse)),
            lambda state, xs, reverse=reverse: looped(state, xs, reverse),
            [shaped((2,), (3, 2)), shaped((), (5,)), shaped((37,), (1, 37)), shaped((2,), (0, 2))],
            ("int32", *DTYPES),
            label="reverse" * reverse,
        )
        for reverse in (False, True)
    ),
    Case(
        control.while_p,
        staged(grow),
        grown,
        [lambda s, n=n: [s(*n), s.index(4)] for n in [(3,), (), (37,)]],
        ("int32", "complex128", *DTYPES),
    ),
    Case(
        sweeps.sweeps_p,
        staged(lambda x, limit: fgrad.vjp(lambda x: grow(x, limit), x)[1](x)[0]),
        lambda x, limit: (max(int(limit), 0) + 1) * grown(x, limit),
        [lambda s, n=n: [s(*n), s.index(4)] for n in [(3,), (), (37,), (0,)]],
        DTYPES,
        accuracy="sum",
        rough=False,
    ),
    Case(
        control.switch_p,
        staged(lambda i, x: fgrad.switch(i, BRANCHES, x)),
        lambda i, x: BRANCHES[np.clip(i, 0, 2)](x),
        [lambda s, n=n: [s.index(2) + 2, s(*n)] for n in [(3,), (), (37,), (0,)]],
        ("int32", *DTYPES),
    ),
    Case(control.checkpoint_p, fgrad.checkpoint(BRANCHES[2]), BRANCHES[2], VECTORS, DTYPES),
    Case(control.rederived_p, rederived, lambda x: x * x, VECTORS, DTYPES),
    Case(control.custom_p, staged(cube), lambda x: x * x * x, VECTORS, DTYPES),
    Case(
        control.transposed_p,
        staged(lambda x: fgrad.jvp(square, (x,), (x,))[1]),
        lambda x: 2 * x * x,
        VECTORS,
        DTYPES,
        accuracy="sum",
        rough=False,
    ),
]
