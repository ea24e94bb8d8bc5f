"""Promise 5: a branch that was not selected adds nothing to a derivative of any order."""

import itertools

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close

X = np.array([4.0, 0.0, -9.0])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@fgrad.custom_jvp
def forward_root(x):
    return fnp.sqrt(x)


@fgrad.custom_vjp
def reverse_root(x):
    return fnp.sqrt(x)


identity = fgrad.custom_vjp(lambda x: x)
identity.defvjp(lambda x: (x, None), lambda _, dy: (dy,))
forward_root.defjvps(lambda dx, y, x: dx / (2 * y))
reverse_root.defvjp(lambda x: (reverse_root(x), x), lambda x, dy: (dy / (2 * fnp.sqrt(x)),))

# Ways to compute square roots, of which the last two elements have no finite slope.
ROOTS = {
    "plain": fnp.sqrt,
    "used-twice": lambda x: (lambda y: y * y / y)(fnp.sqrt(x)),
    "moved": lambda x: fnp.roll(fnp.sqrt(x[::-1]).reshape(1, 3).T[::-1, 0], 1)[np.array([1, 2, 0])],
    "joined": lambda x: fnp.concatenate([fnp.sqrt(x[:2]), fnp.sqrt(x[2:])]),
    "written": lambda x: fnp.sqrt(x).at[1:2].set(5.0).at[np.array([2])].add(fnp.log(x[1])),
    "summed": lambda x: (fnp.sqrt(x)[:, None] * np.full(2, 0.5)).sum(1),
    "product": lambda x: fnp.sqrt(x)[:, None] @ fnp.cos(0 * x[:1]),
    "solved": lambda x: fnp.linalg.solve(np.ones((3, 1, 1)), fnp.sqrt(x)[:, None, None])[:, 0, 0],
    "scan-rows": lambda x: fgrad.scan(lambda c, y: (c, fnp.sqrt(y)), 0, x)[1],
    "scan-state": lambda x: fgrad.fori_loop(0, 2, lambda i, c: c ** (0.5**0.5), x),
    "scan-closure": lambda x: fgrad.fori_loop(0, 2, lambda i, c: c + fnp.sqrt(x) / 2, 0 * X),
    "cond": lambda x: fgrad.cond(x[0] > 0, fnp.sqrt, fnp.log, x),
    "checkpoint": fgrad.checkpoint(fnp.sqrt),
    "custom_jvp": forward_root,
    "custom_vjp": reverse_root,
    "through-custom_vjp": lambda x: identity(fnp.sqrt(x)),
}
SELECTIONS = {name: lambda x, f=f: fnp.where(x > 0, f(x), x**3) for name, f in ROOTS.items()}
SELECTIONS |= {
    "nested": lambda x: fnp.where(x > 0, fnp.where(x != 0, fnp.sqrt(x), fnp.log(-x)), x**3),
    "mapped-cond": fgrad.vmap(lambda x: fgrad.cond(x > 0, fnp.sqrt, lambda x: x**3, x)),
    "cond-of-closures": lambda xs: fgrad.scan(
        lambda c, x: (c, (lambda y: fgrad.cond(x > 0, lambda: y, lambda: x**3))(fnp.sqrt(x))), 0, xs
    )[1],
    "where-in-scan": lambda x: (
        lambda y: fgrad.fori_loop(0, 2, lambda i, c: c + fnp.where(x > 0, y, x**3) / 2, 0 * X)
    )(fnp.sqrt(x)),
}
MODES = [fgrad.jacfwd, fgrad.jacrev]
FIRST, SECOND = np.array([0.25, 0, 243]), np.diag([-1 / 32, 0, -54])


@pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])
@pytest.mark.parametrize("name", SELECTIONS)
def test_every_mode_to_second_order(name, traced):
    f = lambda x: SELECTIONS[name](x).sum()
    f = fgrad.checkpoint(f) if traced else f
    for mode in (fgrad.grad, *MODES):
        assert_close(mode(f)(X), FIRST)
    for outer, inner in itertools.product(MODES, repeat=2):
        assert_close(outer(inner(f))(X), SECOND)


@pytest.mark.parametrize("name", SELECTIONS)
def test_compiled(name):
    slope = fgrad.grad(lambda x: SELECTIONS[name](x).sum())
    assert_close(fgrad.jit(lambda x: (slope(x), fgrad.jacrev(slope)(x)))(X), (FIRST, SECOND))


def test_rows_of_missing_data(run):
    data = np.array([[1.0, 2.0], [np.nan, 1.0]])
    loss = lambda w: fnp.where(np.array([True, False]), (data @ w) ** 2, 0).sum()
    found = run(lambda w: (fgrad.grad(loss)(w), fgrad.hessian(loss)(w)), np.ones(2))
    assert_close(found, (6 * data[0], 2 * np.outer(data[0], data[0])))


def test_elsewhere_zero_times_infinity_is_nan(run):
    for mode in MODES:
        assert np.isnan(run(mode(lambda x: fnp.cos(fnp.sqrt(x))), 0.0))


def test_the_table_of_kinks(run):
    kinks = [
        (abs, 0),
        (lambda x: fnp.maximum(x, 0), 0.5),
        (lambda x: fnp.minimum(0, x), 0.5),
        (lambda x: fnp.stack([x, 0, 0, 0]).max(), 0.25),
        (lambda x: fnp.clip(x, 0, 1), 0.5),
        (lambda x: fnp.linalg.norm(fnp.stack([x, x])), 0),
        (lambda x: fnp.hypot(x, 0) + fnp.arctan2(x, 0), 0),
        (lambda x: fnp.floor(x) + fnp.sign(x), 0),
        (lambda x: x % 2, 1),
        (lambda x: x**0.0 + 0.0 ** (x + 1), 0),
    ]
    found = run(lambda x: [[mode(f)(x) for mode in MODES] for f, _ in kinks], 0.0)
    assert_close(found, [[slope, slope] for _, slope in kinks])
