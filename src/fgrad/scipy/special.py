"""`scipy.special`. SciPy's own ufuncs accept traced values through these."""

import math
from typing import Any

import scipy.special

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.numpy.arguments import inexact, static_axis
from fgrad.numpy.ufuncs import ufunc
from fgrad.primitives import arithmetic
from fgrad.primitives.elementwise import elementwise, select, stop_gradient_p

__all__ = ["erf", "expit", "logsumexp"]

erf = ufunc(
    scipy.special.erf,
    elementwise(
        "erf", scipy.special.erf, lambda dx, out, x: dx * (2 / math.sqrt(math.pi) * fnp.exp(-x * x))
    ),
)
expit = ufunc(scipy.special.expit, arithmetic.logistic)


@operation(1)
def _logsumexp(a: Array, axis: Any, keepdims: bool) -> Any:
    a = inexact(a)
    largest = stop_gradient_p(fnp.max(a, axis, keepdims=True))
    shift = select(fnp.isfinite(largest), largest, 0)
    total = fnp.sum(fnp.exp(a - shift), axis, keepdims=True)
    # Where every term is impossible, the result is -inf and has no slope.
    impossible = largest == -math.inf
    result = select(impossible, -math.inf, fnp.log(select(impossible, 1, total)) + shift)
    return result if keepdims else fnp.squeeze(result, axis)


def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """`log(sum(exp(a)))`, without overflow."""
    return _logsumexp(a, static_axis(axis), keepdims)
