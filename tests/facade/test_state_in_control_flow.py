"""Dropout inside loops and branches draws what it would in plain Python."""

import numpy as np
import pytest

import fgrad
from fgrad import nn
from fgrad.facade.randomness import manual_seed
from judges import assert_close

DROP = nn.Dropout(0.5)
X = np.arange(1.0, 33.0)


def layer(x):
    return x + DROP(np.sin(x))


def until_drawn(x):
    test = lambda state: state[0] + 0 * layer(x).sum() < 2
    return fgrad.while_loop(test, lambda state: (state[0] + 1, layer(state[1])), (0, x))[1]


def deep(x):
    either = lambda i, x: fgrad.cond(i != 1, fgrad.checkpoint(fgrad.jit(layer)), lambda x: x, x)
    return fgrad.fori_loop(0, 3, either, x)


# Each function, and the same in plain Python.
PROGRAMS = {
    "scan": (
        lambda x: fgrad.scan(lambda x, _: (layer(x), None), x, length=2)[0],
        lambda x: layer(layer(x)),
    ),
    "while": (until_drawn, lambda x: (layer(x), x := layer(x), layer(x), layer(x), layer(x))[3]),
    "cond": (lambda x: fgrad.cond(x[0] > 0, layer, lambda x: layer(layer(x)), x), layer),
    "checkpoint": (fgrad.checkpoint(layer), layer),
    "nested": (deep, lambda x: layer(layer(x))),
}


def two_steps(function, wrap):
    manual_seed(0)
    weight = fgrad.Parameter(X)
    step = wrap(lambda: layer(function(weight * 1)).sum().backward())
    step(), step()
    return weight.grad.numpy()


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiled_steps_draw_the_masks_of_plain_python(name):
    function, plain = PROGRAMS[name]
    assert_close(two_steps(function, fgrad.jit), two_steps(plain, lambda f: f))


def test_a_loop_under_vmap_draws_anew_at_each_step(run):
    masks = lambda x: fgrad.scan(lambda *_: (None, DROP(x)), None, length=2)[1]
    first, second = np.asarray(run(fgrad.vmap(masks), X[None]))[0]
    assert (first != second).any()


def test_lanes_cannot_disagree_about_state():
    choose = lambda x: fgrad.cond(x > 0, layer, lambda x: x, x)
    with pytest.raises(fgrad.TracedValueError, match="lanes of vmap"):
        fgrad.jit(fgrad.vmap(choose))(X)
