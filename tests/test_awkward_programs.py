"""Programs whose degenerate axes the generator of random programs meets only rarely."""

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close


def update_the_only_row(v):
    return fgrad.fori_loop(0, 1, lambda i, s: s.at[i].set(s[i - 1] + v[i]), v)


def multiply_repeated_rows(x, w):
    return fnp.tanh(fnp.broadcast_to(x, (5, *x.shape)) @ w)


def sum_over_repeated_rows(x, w):
    return fnp.einsum("bk,bn->kn", fnp.broadcast_to(x, (len(w), len(x))), w)


def project_inside_a_loop(xs, u, w, h):
    step = lambda h, x: (fnp.tanh(x @ u / 7 + h @ w.T / 132), h @ u.T / 33)
    return fgrad.grad(lambda h: fnp.sin(fgrad.scan(step, h, xs)[1]).sum())(h)


@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        (update_the_only_row, [(1,)]),
        (update_the_only_row, [(1, 2)]),
        (multiply_repeated_rows, [(7,), (7, 17)]),
        (sum_over_repeated_rows, [(33,), (17, 19)]),
        (project_inside_a_loop, [(3, 7, 7), (7, 33), (33, 33), (7, 33)]),
    ],
)
def test_compiled_matches_uncompiled(program, shapes):
    rng = np.random.default_rng(0)
    arguments = [fnp.asarray(rng.uniform(-2, 2, shape), np.float32) for shape in shapes]
    assert_close(fgrad.jit(program)(*arguments), program(*arguments), 1e-5)
