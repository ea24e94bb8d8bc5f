"""Sums in log space. They are `scipy.special`'s, and are kept here since they need no SciPy."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.operation import operation
from fgrad.core.types import Shape
from fgrad.numpy.arguments import axis_numbers, inexact, promoted, static_axis
from fgrad.primitives.elementwise import convert, select, stop_gradient_p, where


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
    return where(impossible, -math.inf, fnp.log(size) + shift), fnp.sign(total)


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
