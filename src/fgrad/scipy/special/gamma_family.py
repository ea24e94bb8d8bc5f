"""The gamma, beta and zeta functions, and the incomplete gamma functions."""

import math
import operator
from typing import Any

import numpy as np
import scipy.special

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.primitive import Rule
from fgrad.numpy.arguments import inexact, reject
from fgrad.numpy.ufuncs import ufunc
from fgrad.primitives.elementwise import convert, elementwise, select, where
from fgrad.primitives.expansions import (
    along_new_axis,
    digamma_remainder,
    gamma_quantile_slope,
    piecewise,
)
from fgrad.scipy.special import quick_slopes
from fgrad.scipy.special.accelerating import Accelerated
from fgrad.scipy.special.defining import Function, differenced, scipy_ufunc, special, unavailable
from fgrad.scipy.special.logarithms import Powers, xlogy


def _on_reals(name: str, slope: Rule) -> Rule:
    def checked(out: Array, *operands: Array) -> Any:
        chosen = unavailable(name, "a complex argument") if out.dtype.kind == "c" else slope
        return chosen(out, *operands)

    return checked


def _reciprocal_gamma_slope(x: Array) -> Any:
    def reflected(x: Array) -> Any:  # Finite at the poles of gamma.
        whole = fnp.rint(fnp.real(x))
        angle = math.pi * (x - whole)
        wave = fnp.cos(angle) - digamma(1 - x) * fnp.sin(angle) / math.pi
        return gamma(1 - x) * (1 - 2 * (whole % 2)) * wave

    return piecewise(fnp.real(x) < 0.5, x, (reflected, 0), (lambda x: -rgamma(x) * digamma(x), 1))


gamma: Function = special("gamma", lambda out, x: out * digamma(x))
gammaln = special("gammaln", lambda out, x: digamma(x))
loggamma = special("loggamma", lambda out, x: digamma(x))
rgamma: Function = special(
    "rgamma", Accelerated(lambda out, x: _reciprocal_gamma_slope(x), quick_slopes.rgamma_slope)
)
gammasgn = ufunc(scipy_ufunc("gammasgn"), elementwise("gammasgn", scipy_ufunc("gammasgn")))
_trigamma = Accelerated(lambda x: _hurwitz_zeta(2, x), quick_slopes.trigamma)
digamma: Function = special("digamma", _on_reals("digamma", lambda out, x: _trigamma(x)))
psi = digamma


def _zeta_step(s: Array, q: Any = 1.0) -> Any:
    return fnp.minimum(abs(s - 1) / 64, 1 / (32 + 16 * fnp.log1p(q + abs(fnp.minimum(s, 0)))))


def _differenced_zeta(s: Array, q: Array) -> Any:
    # The first term can dwarf the others and yet have no slope, so it is taken apart.
    return differenced(_hurwitz_zeta, _zeta_step, s, q + 1) - xlogy(q**-s, q)


_hurwitz_slope = Accelerated(_differenced_zeta, quick_slopes.hurwitz_slope)
_riemann_slope = Accelerated(
    lambda s: differenced(zetac, _zeta_step, s), quick_slopes.riemann_slope
)
# `scipy.special.zeta` is a Python function, which passes traced values on to these two.
_hurwitz_zeta: Function = special(
    scipy.special._ufuncs._zeta,
    _on_reals("zeta", lambda out, s, q: _hurwitz_slope(s, q)),
    _on_reals("zeta", lambda out, s, q: -s * _hurwitz_zeta(s + 1, q)),
)
_riemann_zeta = special(
    scipy.special._ufuncs._riemann_zeta,
    _on_reals("zeta", lambda out, s: _riemann_slope(s)),
)
zetac: Function = special("zetac", lambda out, s: _riemann_slope(s))


def zeta(x: Any, q: Any = None, out: None = None) -> Any:
    """Hurwitz's zeta function, or Riemann's without `q`."""
    reject("zeta", out=out)
    return _riemann_zeta(x) if q is None else _hurwitz_zeta(x, q)


@operation(2)
def _polygamma(n: Array, x: Array) -> Any:
    if n.type.inexact:
        raise located(TypeError, f"polygamma's order must have an integer dtype, not {n.dtype}.")
    first = digamma(x)
    order = convert(select(n == 0, 1, n), first.dtype)
    higher = (2 * (order % 2) - 1) * gamma(order + 1) * _hurwitz_zeta(order + 1, x)
    return where(n == 0, first, higher)


def polygamma(n: Any, x: Any) -> Any:
    """The `n`th derivative of `digamma`."""
    return _polygamma(n, x)


@operation(1)
def _multigammaln(a: Array, d: int) -> Any:
    a = inexact(a)
    terms = gammaln(a - along_new_axis(np.arange(d, dtype=a.dtype) / 2, a))
    total = fnp.sum(terms, 0) + d * (d - 1) / 4 * math.log(math.pi)
    return total * select(a > (d - 1) / 2, total.dtype.type(1), math.nan)


def multigammaln(a: Any, d: int) -> Any:
    """The logarithm of the multivariate gamma function. It is NaN unless `a > (d - 1) / 2`."""
    return _multigammaln(a, operator.index(d))


@operation(1)
def _factorial(n: Array) -> Any:
    n = inexact(n)
    return piecewise(n < 0, n, (fnp.zeros_like, 0), (lambda n: gamma(n + 1), 0))


def factorial(n: Any, exact: bool = False) -> Any:
    """`gamma(n + 1)`, and 0 for negative `n`."""
    reject("factorial", exact=exact or None)
    return _factorial(n)


def digamma_gap(x: Array, distance: Array) -> Any:
    """digamma(x + distance) - digamma(x), which for large `x` is far smaller than either."""

    def asymptotic(x: Array) -> Any:
        near = select(large, distance, 0)
        remainders = digamma_remainder(x) - digamma_remainder(x + near)
        return fnp.log1p(near / x) + 0.5 * (near / x) / (x + near) + remainders

    large = (x > 10) & (x + distance > 10)
    plain = lambda x: digamma(x + select(large, 0, distance)) - digamma(x)
    return piecewise(large, x, (asymptotic, 10), (plain, 1))


def _is_pole(x: Array) -> Any:
    return (x <= 0) & (x == fnp.rint(x))


def _gamma_ratio_slope(out: Array, below: Array, distance: Array, factor: Any = 1) -> Any:
    """The slope in `below` of out = factor * gamma(below + distance) / gamma(below)."""
    above, pole = below + distance, _is_pole(below)
    # A pole below alone makes a zero, which has a slope. Two poles cancel, and are reflected.
    zero, both = pole & ~_is_pole(above), pole & _is_pole(above)
    start = select(zero, 1 + abs(distance), select(both, 1 - below, below))
    usual = out * digamma_gap(start, select(both, -distance, distance))
    above, below = select(zero, above, 1), select(zero, below, 1)
    at_zero = factor * gamma(above) * _reciprocal_gamma_slope(below) + out * digamma(above)
    return where(zero, at_zero, usual)


def _binom_slope_off_poles(out: Array, n: Array, k: Array) -> Any:
    below = n - k + 1
    # For a negative `below`, digamma(below) is digamma(1 - below) and a reflection's term.
    start, distance = select(below > 0, below, 1 - below), select(below > 0, k, n + below)
    return out * (digamma_gap(start, distance) - quick_slopes.reflection(below))


# The slope in `n`.
_binom_slope = Accelerated(
    lambda out, n, k: _gamma_ratio_slope(out, n - k + 1, k, rgamma(k + 1)), _binom_slope_off_poles
)
poch = special("poch", _gamma_ratio_slope, lambda out, z, m: out * digamma(z + m))
binom = special(
    "binom",
    _binom_slope,
    # binom(n, k) = binom(n, n - k), whose slope in `n` is that in `n` less that in `k`.
    lambda out, n, k: _binom_slope(out, n, n - k) - _binom_slope(out, n, k),
)
betaln = special(
    "betaln", lambda out, a, b: -digamma_gap(a, b), lambda out, a, b: -digamma_gap(b, a)
)
beta = special(
    "beta",
    lambda out, a, b: -out * digamma_gap(a, b),
    lambda out, a, b: -out * digamma_gap(b, a),
)


# ---- incomplete gamma functions


def _gamma_density(a: Array, x: Array) -> Any:
    endless = x == math.inf
    x = select(endless, 1, x)
    return select(endless, 0, Powers(-x - gammaln(a), x, a - 1).value())


def inside(x: Array, end: float, slope: Rule) -> Any:
    """At either end of its range, a distribution function does not depend on its parameters."""
    ends = (x == 0) | (x == end)
    return select(ends, 0, slope(select(ends, 0.5, x)))


def _gammaincc_shape_slope(a: Array, x: Array) -> Any:
    def slope(x: Array) -> Any:
        log_x = fnp.log(x)
        return fnp.exp(a * log_x - x - gammaln(a)) * gamma_quantile_slope(a, log_x)

    return inside(x, math.inf, slope)


def _gamma_inverse_shape_slope(out: Array, a: Array, _: Array) -> Any:
    return inside(out, math.inf, lambda x: x * gamma_quantile_slope(a, fnp.log(x)))


gammainc = special(
    "gammainc",
    lambda out, a, x: -_gammaincc_shape_slope(a, x),
    lambda out, a, x: _gamma_density(a, x),
)
gammaincc = special(
    "gammaincc",
    lambda out, a, x: _gammaincc_shape_slope(a, x),
    lambda out, a, x: -_gamma_density(a, x),
)
gammaincinv = special(
    "gammaincinv", _gamma_inverse_shape_slope, lambda out, a, p: 1 / _gamma_density(a, out)
)
gammainccinv = special(
    "gammainccinv", _gamma_inverse_shape_slope, lambda out, a, p: -1 / _gamma_density(a, out)
)
