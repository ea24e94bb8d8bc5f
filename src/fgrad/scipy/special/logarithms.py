"""The logistic functions, entropies, and other functions built on `log`."""

import math
from typing import Any, NamedTuple

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.numpy.arguments import inexact
from fgrad.numpy.ufuncs import ufunc
from fgrad.primitives import arithmetic
from fgrad.primitives.elementwise import select, where
from fgrad.primitives.expansions import near_zero, polynomial
from fgrad.scipy.special.defining import Function, scipy_ufunc, special

log1p = special("log1p", lambda out, x: 1 / (1 + x))
expm1 = special("expm1", lambda out, x: fnp.exp(x))
exp2 = special("exp2", lambda out, x: out * math.log(2))
exp10 = special("exp10", lambda out, x: out * math.log(10))
cbrt = ufunc(scipy_ufunc("cbrt"), arithmetic.cbrt)


def _log_expit(x: Array) -> Any:
    # Both branches are the whole smooth function, so every derivative is right at 0.
    negative = x < 0
    return select(negative, x, 0) - fnp.log1p(fnp.exp(select(negative, x, -x)))


expit = ufunc(scipy_ufunc("expit"), arithmetic.logistic)
log_expit = ufunc(scipy_ufunc("log_expit"), _log_expit)
logit = special("logit", lambda out, p: 1 / (p * (1 - p)))


@operation(1)
def _softplus(x: Array) -> Any:
    return 0 - _log_expit(-inexact(x))


def softplus(x: Any) -> Any:
    """log(1 + exp(x)), without overflow."""
    return _softplus(x)


def _ratio(x: Array, y: Any) -> Any:
    """x / y, taken as 0 at 0 / 0, where the functions below are flat in `y`."""
    return x / select((x == 0) & (y == 0), 1, y)


def _log(x: Array) -> Any:
    """The logarithm, with no warning at 0."""
    return xlogy(1, x)


xlogy = special("xlogy", lambda out, x, y: _log(y), lambda out, x, y: _ratio(x, y))
xlog1py: Function = special(
    "xlog1py", lambda out, x, y: xlog1py(1, y), lambda out, x, y: _ratio(x, 1 + y)
)
entr = special("entr", lambda out, x: -1 - _log(x))


def _log_ratio(x: Array, y: Array) -> Any:
    return _log(x) - _log(y)  # The ratio itself can overflow.


rel_entr = special(
    "rel_entr", lambda out, x, y: _log_ratio(x, y) + 1, lambda out, x, y: -_ratio(x, y)
)
kl_div = special("kl_div", lambda out, x, y: _log_ratio(x, y), lambda out, x, y: 1 - _ratio(x, y))
huber = special(
    "huber",
    lambda out, delta, r: fnp.maximum(abs(r) - delta, 0),
    lambda out, delta, r: fnp.clip(r, -delta, delta),
)


def _pseudo_huber_width_slope(out: Array, delta: Array, r: Array) -> Any:
    length = fnp.hypot(delta, r)
    excess = r * _ratio(r, length + delta)
    return excess * _ratio(excess, length)


pseudo_huber = special(
    "pseudo_huber",
    _pseudo_huber_width_slope,
    lambda out, delta, r: delta * _ratio(r, fnp.hypot(delta, r)),
)


def _exprel_slope(x: Array) -> Any:
    terms = [(k + 1) / math.factorial(k + 2) for k in range(14)]
    return near_zero(x, lambda x: polynomial(x, terms), lambda x: (fnp.exp(x) - exprel(x)) / x)


exprel: Function = special("exprel", lambda out, x: _exprel_slope(x))


def _boxcox_exponent_slope(out: Array, log_base: Array, exponent: Array) -> Any:
    at_zero = log_base == -math.inf  # There the function is -1 / exponent.
    log_base = where(at_zero, 0, log_base)
    return where(at_zero, out * out, log_base**2 * _exprel_slope(exponent * log_base))


boxcox = special(
    "boxcox",
    lambda out, x, exponent: x ** (exponent - 1),
    lambda out, x, exponent: _boxcox_exponent_slope(out, _log(x), exponent),
)
boxcox1p = special(
    "boxcox1p",
    lambda out, x, exponent: (1 + x) ** (exponent - 1),
    lambda out, x, exponent: _boxcox_exponent_slope(out, xlog1py(1, x), exponent),
)


class Powers(NamedTuple):
    """exp(log_rest) * x**exponent * (1 - x)**complement, the form of many densities."""

    log_rest: Any
    x: Array
    exponent: Any
    complement: Any = None

    def log(self) -> Any:
        total = self.log_rest + xlogy(self.exponent, self.x)
        return total if self.complement is None else total + xlog1py(self.complement, -self.x)

    def value(self) -> Any:
        """A base of zero is kept out of the logarithm, where its slopes would be lost."""
        x, zero = self.x, self.x == 0
        total = self.log_rest + xlogy(self.exponent, select(zero, 1, x))
        edges = select(zero, x, 1) ** self.exponent
        if self.complement is not None:
            one = x == 1
            total = total + xlog1py(self.complement, select(one, 0, -x))
            edges = edges * select(one, 1 - x, 1) ** self.complement
        return edges * fnp.exp(total)
