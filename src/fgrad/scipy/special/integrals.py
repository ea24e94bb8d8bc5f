"""Exponential, trigonometric and elliptic integrals, and hypergeometric functions."""

import math
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.primitives.elementwise import select
from fgrad.primitives.expansions import log1p_ratio, near_zero, piecewise, polynomial
from fgrad.scipy.special.accelerating import Accelerated
from fgrad.scipy.special.defining import Function, special, special_tuple, unavailable
from fgrad.scipy.special.quick_slopes import ellipe_slope, ellipk_slope

_ODD_TERMS = [1 / math.factorial(2 * k + 1) for k in range(8)]


def _expn_slope(out: Array, n: Array, x: Array) -> Any:
    first = n < 1
    return -select(
        first, out * (1 + 1 / select(first, x, 1)), expn(fnp.maximum(n, 1) - 1, select(first, 1, x))
    )


def _spence_slope(out: Array, x: Array) -> Any:
    near, far = (lambda x: -log1p_ratio(x - 1), 1), (lambda x: fnp.log(x) / (1 - x), 2)
    return piecewise(abs(x - 1) < 0.25, x, near, far)


def _over_x(function: Function, x: Array, sign: int) -> Any:
    """sin(x) / x or sinh(x) / x."""
    return near_zero(x, lambda x: polynomial(sign * x**2, _ODD_TERMS), lambda x: function(x) / x)


expi = special("expi", lambda out, x: fnp.exp(x) / x)
exp1 = special("exp1", lambda out, x: -fnp.exp(-x) / x)
expn: Function = special("expn", unavailable("expn", "its order, which is whole"), _expn_slope)
spence = special("spence", _spence_slope)
sici = special_tuple("sici", lambda outs, x: (_over_x(fnp.sin, x, -1), fnp.cos(x) / x))
shichi = special_tuple("shichi", lambda outs, x: (_over_x(fnp.sinh, x, 1), fnp.cosh(x) / x))

# The usual formulas, in K and E themselves, are 0 / 0 at the origin.
_ellipk_slope = Accelerated(lambda m: math.pi / 8 * hyp2f1(1.5, 1.5, 2, m), ellipk_slope)
_ellipe_slope = Accelerated(lambda m: -math.pi / 8 * hyp2f1(0.5, 1.5, 2, m), ellipe_slope)
ellipk = special("ellipk", lambda out, m: _ellipk_slope(m))
ellipe = special("ellipe", lambda out, m: _ellipe_slope(m))


def _hypergeometric(name: str, parameters: int, factor: Function) -> Function:
    """The slope in the last argument is a multiple of the function with each parameter raised."""

    def slope(out: Array, *operands: Array) -> Any:
        return factor(*operands[:-1]) * defined(*[p + 1 for p in operands[:-1]], operands[-1])

    missing = unavailable(name, "its parameters, only in its last argument")
    defined: Function = special(name, *[missing] * parameters, slope)
    return defined


hyp0f1 = _hypergeometric("hyp0f1", 1, lambda b: 1 / b)
hyp1f1 = _hypergeometric("hyp1f1", 2, lambda a, b: a / b)
hyp2f1: Function = _hypergeometric("hyp2f1", 3, lambda a, b, c: a * b / c)
hyperu = _hypergeometric("hyperu", 2, lambda a, b: -a)
