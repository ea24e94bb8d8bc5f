"""Sums in log space, the logistic functions, entropies, and other functions built on `log`."""

import math
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.operation import operation
from fgrad.core.types import Shape
from fgrad.numpy.arguments import axis_numbers, inexact, promoted, static_axis
from fgrad.numpy.ufuncs import ufunc
from fgrad.primitives import arithmetic
from fgrad.primitives.elementwise import convert, select, stop_gradient_p, where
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


def _largest(a: Array, axes: Shape) -> Any:
    if not a.size:
        return filled(fnp.sum(fnp.real(a), axes, keepdims=True).type, -math.inf)
    return fnp.max(stop_gradient_p(fnp.real(a)), axes, keepdims=True)


def _shifted_log_sum(a: Array, axes: Shape) -> tuple[Any, Any]:
    """A shift, and `logsumexp(a - shift)`, which has no slope where every term is impossible."""
    largest = _largest(a, axes)
    shift = select(fnp.isfinite(largest), largest, 0)
    shifted = a - shift
    # The largest terms are exactly 1. Counted apart, they do not round the small ones away.
    top = convert(shifted == 0, a.dtype)
    rest = fnp.sum(fnp.exp(shifted) - top, axes, keepdims=True)
    excess = rest + (fnp.sum(top, axes, keepdims=True) - 1)
    impossible = largest == -math.inf
    return shift, select(impossible, -math.inf, fnp.log1p(select(impossible, 0, excess)))


def _signed_log_sum(a: Array, b: Array, axes: Shape, signed: bool) -> tuple[Any, Any]:
    unused = b == 0
    largest = _largest(select(unused, -math.inf, a), axes)
    shift = select(fnp.isfinite(largest), largest, 0)
    # A term of weight 0 must not overflow, but its weight still has a slope.
    shifted, limit = a - shift, math.floor(math.log(np.finfo(a.dtype).max))
    shifted = where(unused & ~(fnp.real(shifted) < limit), limit, shifted)
    total = fnp.sum(b * fnp.exp(shifted), axes, keepdims=True)
    impossible = largest == -math.inf
    size = where(impossible, 1, abs(total) if signed else total)
    return where(impossible, -math.inf, _log(size) + shift), fnp.sign(total)


def _without(x: Any, axes: Shape, keepdims: bool) -> Any:
    return x if keepdims else fnp.squeeze(x, axes)


@operation(1)
def _logsumexp(a: Array, axis: Any, keepdims: bool) -> Any:
    if a.dtype.kind == "c":
        return _weighted_logsumexp(a, 1, axis, keepdims, False)
    a = fnp.atleast_1d(inexact(a))
    axes = axis_numbers(axis, a.ndim)
    shift, log_sum = _shifted_log_sum(a, axes)
    return _without(log_sum + shift, axes, keepdims)


@operation(2)
def _weighted_logsumexp(a: Array, b: Array, axis: Any, keepdims: bool, signed: bool) -> Any:
    a, b = fnp.broadcast_arrays(*[fnp.atleast_1d(inexact(x)) for x in promoted(a, b)])
    axes = axis_numbers(axis, a.ndim)
    log_sum, sign = (_without(x, axes, keepdims) for x in _signed_log_sum(a, b, axes, signed))
    return (log_sum, sign) if signed else log_sum


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow.

    With `return_sign`, the logarithm of the sum's absolute value, and the sum's sign.
    """
    if b is None and not return_sign:
        return _logsumexp(a, static_axis(axis), keepdims)
    return _weighted_logsumexp(a, 1 if b is None else b, static_axis(axis), keepdims, return_sign)


@operation(1)
def _softmax(x: Array, axis: Any) -> Any:
    x, axes = inexact(x), axis_numbers(axis, x.ndim)
    powers = fnp.exp(x - _largest(x, axes))
    return powers / fnp.sum(powers, axes, keepdims=True)


def softmax(x: Any, axis: Any = None) -> Any:
    """`exp(x) / sum(exp(x))`, over all axes by default."""
    return _softmax(x, static_axis(axis))


@operation(1)
def _log_softmax(x: Array, axis: Any) -> Any:
    x = inexact(x)
    shift, log_sum = _shifted_log_sum(x, axis_numbers(axis, x.ndim))
    return (x - shift) - log_sum


def log_softmax(x: Any, axis: Any = None) -> Any:
    """`x - logsumexp(x)`, over all axes by default."""
    return _log_softmax(x, static_axis(axis))
