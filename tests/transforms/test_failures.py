"""An error raised inside a program reaches the caller, whichever transform wraps it."""

import numpy as np
import pytest

import fgrad
from fgrad.primitives.checks import unless_failed


def doubled(x):
    x = fgrad.numpy.asarray(x)
    return unless_failed(x < 0, [2 * x], lambda x: ArithmeticError(f"got {x}"), x)[0]


@pytest.mark.parametrize("compiler", [lambda f: f, fgrad.jit])
@pytest.mark.parametrize("derive", [lambda f: f, fgrad.grad, fgrad.jacfwd])
def test_values_and_derivatives_raise_for_the_first_lane_that_fails(derive, compiler):
    assert compiler(derive(doubled))(1.0) == 2
    with pytest.raises(ArithmeticError, match="got -3"):
        compiler(derive(doubled))(-3.0)
    batched = compiler(fgrad.vmap(derive(doubled)))
    assert batched(np.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(ArithmeticError, match="got -4"):
        batched(np.array([1, -4.0, -5.0]))


def test_a_lane_that_is_masked_off_does_not_raise():
    safe = fgrad.vmap(lambda x: fgrad.cond(x >= 0, doubled, lambda x: x, x))
    assert fgrad.jit(safe)(np.array([-1.0, 2.0])).tolist() == [-1, 4]
