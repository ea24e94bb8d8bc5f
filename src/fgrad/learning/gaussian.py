"""The normal distribution function from arithmetic and `exp`, so that GELU needs no SciPy."""

import math
from functools import cache
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.primitives.elementwise import select
from fgrad.transforms.custom import custom_jvp


def _scaled_erfc(z: float) -> float:
    """exp(z**2) * erfc(z). Far out the factors overflow, and a continued fraction converges."""
    if z < 2:
        return math.exp(z * z) * math.erfc(z)
    fraction = z
    for term in range(200, 0, -1):
        fraction = z + term / 2 / fraction
    return 1 / (math.sqrt(math.pi) * fraction)


@cache
def _tail_polynomial(degree: int) -> list[float]:
    """P, highest power first, with erfc(z) / 2 = t exp(-z**2) P(2t - 1) for t = 2 / (2 + z)."""

    def exact(nodes: Any) -> list[float]:
        return [_scaled_erfc(2 / t - 2) / (2 * t) for t in (nodes + 1) / 2]

    chebyshev: Any = np.polynomial.chebyshev
    return list(map(float, chebyshev.cheb2poly(chebyshev.chebinterpolate(exact, degree))[::-1]))


def _distribution(x: Array) -> Any:
    t = 2 / (2 + abs(x) * math.sqrt(0.5))
    position = 2 * t - 1
    total: Any
    total, *coefficients = _tail_polynomial(24 if x.dtype == np.float64 else 10)
    for coefficient in coefficients:
        total = total * position + coefficient
    tail = t * total * fnp.exp(-0.5 * x * x)
    return select(x < 0, tail, 1 - tail)


def _distribution_jvp(primals: Any, tangents: Any) -> Any:
    (x,), (dx,) = primals, tangents
    return normal_cdf(x), dx * (fnp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi)))


normal_cdf: Any = custom_jvp(_distribution)
normal_cdf.defjvp(_distribution_jvp)
