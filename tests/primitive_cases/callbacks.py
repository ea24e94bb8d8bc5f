"""Primitives that call back into Python."""

import numpy as np

import fgrad
from fgrad.primitives import callbacks
from primitive_cases import Case, shaped

OPERANDS = [shaped((3,)), shaped(()), shaped((0, 2))]


def observed(x):
    fgrad.debug.callback(lambda seen: seen.fill(0), x)
    return x * x


CASES = [
    Case(
        callbacks.callback_p,
        lambda x: fgrad.callback(np.flip, x, x),
        np.flip,
        OPERANDS,
        smooth=False,
    ),
    Case(callbacks.observe_p, observed, np.square, OPERANDS, ("float32", "float64")),
]
