"""Elementwise primitives that other primitives cannot express exactly, or not quickly."""

import math
from typing import Any

import numpy as np

from fgrad.primitives.elementwise import elementwise

gcd = elementwise("gcd", np.gcd)
lcm = elementwise("lcm", np.lcm)
bitwise_count = elementwise("bitwise_count", np.bitwise_count)
spacing = elementwise("spacing", np.spacing)

# Scaling by a power of two, which may itself be too large or too small for a float.
ldexp: Any = elementwise(
    "ldexp",
    np.ldexp,
    lambda dx, out, x, exponent: ldexp(dx, exponent),
    transpose=lambda cotangent, x, exponent: [ldexp(cotangent, exponent), None],
)


def _bessel_i(x: Any, order: int) -> Any:
    if order == 0:
        return np.i0(x)[()]
    # All terms of the power series have one sign, so it is accurate wherever it is finite.
    half = np.asarray(x, np.float64) / 2
    total = term = half**order / math.factorial(order)
    step, square = 0, half * half
    while (abs(term) > 1e-17 * abs(total)).any():
        step += 1
        term = term * (square / (step * (step + order)))
        total = total + term
    return total.astype(x.dtype)


def _bessel_i_slope(dx: Any, out: Any, x: Any, order: int) -> Any:
    above = bessel_i(x, order=order + 1)
    return dx * (above / 2 + bessel_i(x, order=order - 1) / 2 if order else above)


# The modified Bessel function of the first kind, of whole order. It does not need SciPy.
bessel_i: Any = elementwise("bessel_i", _bessel_i, _bessel_i_slope, fresh=True)
