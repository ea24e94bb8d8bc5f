"""A small function of a positive number for each feature, with its closed form."""

import numpy as np
import scipy.sparse

import fgrad
import fgrad.compat.tf1 as tf
from fgrad.scipy.integrate import odeint
from fgrad.scipy.optimize import curve_fit, root

TIMES = np.linspace(0, 1, 9)
MATRIX = scipy.sparse.csr_array(np.eye(9, k=1) + 2 * np.eye(9))


def threaded(a):
    angles = a * np.arange(150_000.0)
    return (np.sin(angles) ** 2 + np.cos(angles) ** 2).mean() * a


def looped(a):
    return fgrad.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * a), (0, 1.0))[1]


def decayed(a):
    return odeint(lambda y, t: -a * y, 1.0, TIMES)[-1]


def rooted(a):
    return root(lambda x: x**2 - a, 1.0).x


def fitted(a):
    return curve_fit(lambda t, rate: np.exp(-rate * t), TIMES, np.exp(-a * TIMES))[0][0]


def multiplied(a):
    return ((a * TIMES) @ MATRIX).sum()


def cubes(x):
    return x**3


def traced_out(a):
    return fgrad.sparse_jacobian(cubes)(a * np.ones(9)).diagonal().mean()


def called_back(a):
    fgrad.debug.print("{}", a)
    return fgrad.callback(np.cbrt, a, a) * 2


def trained(a):
    weight = fgrad.Parameter([1.0])
    optimizer = fgrad.optim.SGD([weight], lr=0.25)

    @fgrad.jit
    def step():
        optimizer.zero_grad()
        ((weight - a) ** 2).sum().backward()
        optimizer.step()

    for _ in range(3):
        step()
    return weight.item()


def session():
    with tf.Graph().as_default():
        y = x = tf.placeholder(tf.float64, [])
        for _ in range(8):
            y = tf.sqrt(y * y)
        slope, run = tf.gradients(y * y, x)[0], tf.Session().run
    return lambda a: run(slope, {x: a})


def features():
    """Pairs of a function that has not been compiled yet and what it should give."""
    slope = lambda f: fgrad.jit(fgrad.grad(f))
    return {
        "pool": (fgrad.jit(threaded), lambda a: a),
        "while": (slope(looped), lambda a: 3 * a**2),
        "odeint": (slope(decayed), lambda a: -np.exp(-a)),
        "root": (slope(rooted), lambda a: 0.5 / np.sqrt(a)),
        "curve_fit": (fitted, lambda a: a),
        "sparse product": (slope(multiplied), lambda a: (TIMES @ MATRIX).sum()),
        "sparse Jacobian": (traced_out, lambda a: 3 * a**2),
        "callback": (fgrad.jit(called_back), lambda a: 2 * np.cbrt(a)),
        "TF1": (session(), lambda a: 2 * a),
        "facade": (trained, lambda a: a + (1 - a) / 8),
    }


def check(pairs, a):
    for name, (function, expected) in pairs.items():
        np.testing.assert_allclose(function(a), expected(a), rtol=1e-5, err_msg=name)
