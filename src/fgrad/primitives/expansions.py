"""Series, continued fractions and a quadrature, for slopes whose plain formulas would cancel.

Each is composed from primitives, so it can be differentiated again, and none needs SciPy.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.primitives.arithmetic import exp, expm1, log, log1p, minimum, sqrt
from fgrad.primitives.elementwise import convert, select, stop_gradient_p
from fgrad.primitives.shapes import reduce_sum

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The coefficients start with the constant."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def piecewise(first: Array, x: Array, *pieces: tuple[Callable[[Any], Any], float | Array]) -> Any:
    """One of two functions of `x`: the first where `first` holds, and else the second.

    Each comes with a harmless point, which it is given wherever the other one is chosen.
    """
    (one, one_point), (other, other_point) = pieces
    return select(first, one(select(first, x, one_point)), other(select(first, other_point, x)))


def near_zero(x: Array, series: Callable[[Any], Any], elsewhere: Callable[[Any], Any]) -> Any:
    """A function with a removable singularity at 0, by its series where |x| < 1/4."""
    return piecewise(abs(x) < 0.25, x, (series, 0), (elsewhere, 0.25))


def log1p_ratio(x: Array) -> Any:
    """log(1 + x) / x."""
    terms = [(-1) ** k / (k + 1) for k in range(28)]
    return near_zero(x, lambda x: polynomial(x, terms), lambda x: log1p(x) / x)


def along_new_axis(values: Any, like: Array) -> Any:
    """Constants that broadcast against `like` along new leading axes."""
    return np.reshape(values, np.shape(values) + (1,) * like.ndim)


def normal_tail_start(dtype: np.dtype[Any]) -> float:
    """From here on, `normal_hazard` is accurate to the dtype's precision."""
    return 8.0 if dtype == np.float64 else 4.0


def normal_hazard(z: Array) -> Any:
    """The normal density over the mass beyond `z`, by Laplace's continued fraction."""
    fraction = z
    for term in range(16, 0, -1):
        fraction = z + term / fraction
    return fraction


def digamma_remainder(x: Any) -> Any:
    """log(x) - 1/(2x) - digamma(x), for x of 10 or more."""
    inverse_square = (1 / x) ** 2
    terms = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)
    return inverse_square * polynomial(inverse_square, terms)


def _digamma(x: Array) -> Any:
    """For positive `x`."""
    steps, far = 1 / (x + along_new_axis(np.arange(10.0), x)), x + 10
    return log(far) - 0.5 / far - digamma_remainder(far) - reduce_sum(steps, [0])


# ---- how a quantile of the gamma distribution moves with the distribution's shape

_SERIES_END = 1.5
_NEGLIGIBLE_EXPONENT = 40.0


def _slope_by_series(a: Array, log_x: Array) -> Any:
    """From P(a, x) = x**a / gamma(a + 1) * (1 + a * sum((-x)**k / (k! * (a + k))))."""
    k = along_new_axis(np.arange(1.0, 21), a)
    weights = along_new_axis([(-1) ** k / math.factorial(k) for k in range(1, 21)], a)
    terms = weights * exp(k * log_x) / (a + k)
    total, total_slope = 1 + a * reduce_sum(terms, [0]), reduce_sum(terms * k / (a + k), [0])
    return exp(exp(log_x)) / a * ((_digamma(a + 1) - log_x) * total - total_slope)


def _reach(a: Array, x: Array, lower: Array) -> Any:
    """The `u` at which x * exp(u) has a negligible density, beside that of `x`."""
    side = select(lower, np.float64(-1), np.float64(1))
    gap, limit = side * (x - a), _NEGLIGIBLE_EXPONENT
    distance = limit / (0.5 * abs(gap) + math.sqrt(0.5 * limit) * sqrt(x))
    u = side * select(lower, distance, minimum(distance, 1 + log1p(limit / x)))
    for _ in range(3):  # Newton's method
        u = u - (x * expm1(u) - a * u - limit) / (x * expm1(u) + (x - a))
    return u


def _slope_by_quadrature(a: Array, x: Array) -> Any:
    """The integral of (log(t) - digamma(a)) times the density, over t = x * exp(u).

    It is taken over the nearer tail, where the integrand keeps one sign.
    """
    nodes, weights = (along_new_axis(v, a) for v in np.polynomial.legendre.leggauss(32))
    reach = _reach(stop_gradient_p(a), stop_gradient_p(x), a > x + 1)
    u = reach * (0.5 * nodes + 0.5)
    integrand = (log(x) - _digamma(a) + u) * exp(a * u - x * expm1(u))
    return 0.5 * reach * reduce_sum(weights * integrand, [0])


def gamma_quantile_slope(a: Array, log_x: Array) -> Any:
    """The slope of log(x) in `a`, where `x` moves so that gammainc(a, x) stays the same."""
    dtype, a, log_x = a.dtype, convert(a, np.float64), convert(log_x, np.float64)
    slope = piecewise(
        log_x < math.log(_SERIES_END),
        log_x,
        (lambda log_x: _slope_by_series(a, log_x), 0),
        (lambda log_x: _slope_by_quadrature(a, exp(log_x)), 1),
    )
    return convert(slope, dtype)
