"""The gradient of a loop that reads a few elements at each step costs a few elements a step."""

import numpy as np

import fgrad
from fgrad.compiler import simplified
from judges import assert_close


def test_several_reads_of_one_array_are_added_in_place():
    def total(x):
        return fgrad.fori_loop(2, len(x), lambda i, s: s + x[i] * x[i - 1] * x[i - 2], 0.0)

    x = np.linspace(0, 1, 100)
    program = simplified(fgrad.make_ir(fgrad.grad(total))(x))
    steps = [e for loop in program.equations for body in loop.subprograms() for e in body.equations]
    assert [e.primitive.name for e in steps if e.outputs[0].type.shape] == ["scatter"] * 3
    expected = fgrad.grad(lambda x: np.sum(x[2:] * x[1:-1] * x[:-2]))(x)
    assert_close(fgrad.jit(fgrad.grad(total))(x), expected)
