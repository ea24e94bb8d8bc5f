"""The incomplete beta functions, and Student's distribution."""

import math
from functools import partial
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.primitive import Rule
from fgrad.numpy.arguments import promoted
from fgrad.primitives.elementwise import select, where
from fgrad.scipy.special.accelerating import Accelerated
from fgrad.scipy.special.defining import Function, differenced, special
from fgrad.scipy.special.gamma_family import betaln, digamma_gap, inside
from fgrad.scipy.special.logarithms import Powers
from fgrad.scipy.special.quick_slopes import beta_slope, only_where


def _beta_density(a: Array, b: Array, x: Array) -> Any:
    return Powers(-betaln(a, b), x, a - 1, b - 1).value()


def _differenced_shape_slope(position: int, a: Array, b: Array, x: Array) -> Any:
    """The slope in `a` or in `b`, differenced on the smaller tail, which keeps its digits."""

    def step(own: Array, other: Array, x: Array) -> Any:
        log_x = fnp.log1p(-x) if position else fnp.log(x)
        spread = fnp.sqrt(other / (own + other) / own)
        return 1 / (64 / own + 16 * (abs(log_x + digamma_gap(own, other)) + spread))

    def tail(own: Array, other: Array, x: Array) -> Any:
        shapes = (other, own) if position else (own, other)
        # Each returns at once where the other is used.
        below, above = betainc(*shapes, where(upper, 0, x)), betaincc(*shapes, where(upper, x, 1))
        return where(upper, -above, below)

    upper = betainc(a, b, x) > 0.5
    return inside(x, 1, lambda x: differenced(tail, step, *((b, a) if position else (a, b)), x))


def _slope_in_a(a: Array, b: Array, x: Array) -> Any:
    return inside(x, 1, lambda x: beta_slope(a, b, x, 1 - x, digamma_gap(a, b)))


def _slope_in_b(a: Array, b: Array, x: Array) -> Any:
    return inside(x, 1, lambda x: -beta_slope(b, a, 1 - x, x, digamma_gap(b, a)))


_SHAPE_SLOPES = [
    Accelerated(partial(_differenced_shape_slope, position), quick)
    for position, quick in enumerate([_slope_in_a, _slope_in_b])
]


def _incomplete_beta(name: str, sign: int) -> Function:
    return special(
        name,
        lambda out, a, b, x: sign * _SHAPE_SLOPES[0](a, b, x),
        lambda out, a, b, x: sign * _SHAPE_SLOPES[1](a, b, x),
        lambda out, a, b, x: sign * _beta_density(a, b, x),
    )


def _inverse_beta(name: str, sign: int) -> Function:
    def shape_slope(position: int) -> Rule:
        return lambda out, a, b, p: inside(
            out, 1, lambda x: -_SHAPE_SLOPES[position](a, b, x) / _beta_density(a, b, x)
        )

    return special(
        name, shape_slope(0), shape_slope(1), lambda out, a, b, p: sign / _beta_density(a, b, out)
    )


betainc, betaincc = _incomplete_beta("betainc", 1), _incomplete_beta("betaincc", -1)
betaincinv, betainccinv = _inverse_beta("betaincinv", 1), _inverse_beta("betainccinv", -1)


def _mirrored_betainc(a: Array, b: Array, x: Array) -> Any:
    return only_where(x >= 1 / 16, betainc(b, a, 1 - x))


_upper_beta = Accelerated(betaincc, _mirrored_betainc)


def upper_beta(a: Any, b: Any, x: Any) -> Any:
    """`betaincc`, without the extended precision that makes SciPy's ten times slower."""
    return _upper_beta(*fnp.broadcast_arrays(*promoted(a, b, x)))


# ---- Student's distribution, which is an incomplete beta function but for a kink at 0


def student_log_density(df: Array, t: Array) -> Any:
    normal = df == math.inf
    df = where(normal, 1, df)
    constant = -betaln(df / 2, 0.5) - 0.5 * fnp.log(df)
    finite = constant - (df + 1) / 2 * fnp.log1p(t**2 / df)
    return where(normal, -0.5 * (t**2 + math.log(2 * math.pi)), finite)


def _differenced_freedom_slope(df: Array, t: Array) -> Any:
    def step(df: Array, t: Array) -> Any:
        return 1 / (64 / df + 16 * fnp.log(fnp.hypot(1, t / fnp.sqrt(df))))

    flat = fnp.isinf(t) | fnp.isinf(df)
    df, t = select(flat, 1, df), select(flat, 0, t)
    side = select(t > 0, t.dtype.type(-1), 1)
    return select(flat, 0, side * differenced(stdtr, step, df, side * t))


def _freedom_slope(df: Array, t: Array) -> Any:
    """Each tail is half of betainc(df / 2, 1 / 2, df / (df + t**2))."""
    a, b, total = df / 2, fnp.full_like(df, 0.5), df + t**2
    slope = beta_slope(a, b, df / total, t**2 / total, digamma_gap(a, b))
    through_point = t / (2 * df) * fnp.exp(student_log_density(df, t))
    return only_where(df < 100, -fnp.sign(t) / 4 * slope - through_point)


_stdtr_freedom_slope = Accelerated(_differenced_freedom_slope, _freedom_slope)
stdtr: Function = special(
    "stdtr",
    lambda out, df, t: _stdtr_freedom_slope(df, t),
    lambda out, df, t: fnp.exp(student_log_density(df, t)),
)
stdtrit = special(
    "stdtrit",
    lambda out, df, p: -_stdtr_freedom_slope(df, out) * fnp.exp(-student_log_density(df, out)),
    lambda out, df, p: fnp.exp(-student_log_density(df, out)),
)
