"""The error functions and the normal distribution."""

import math
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.primitive import Rule
from fgrad.primitives.elementwise import select
from fgrad.primitives.expansions import (
    LOG_ROOT_TWO_PI,
    normal_hazard,
    normal_tail_start,
    piecewise,
    polynomial,
)
from fgrad.scipy.special.defining import Function, special, special_tuple

_PEAK = 2 / math.sqrt(math.pi)  # The slope of erf at 0.
_DOUBLE_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(16)]


def _bell(x: Array, width: float = 1.0) -> Any:
    """exp(-width * x**2). It stops where it has long been 0, so infinity has no NaN slopes."""
    if x.dtype.kind != "c":
        x = select(abs(x) > 64, 64, x)
    return fnp.exp(-width * x**2)


def _normal_density(x: Array) -> Any:
    return _bell(x, 0.5) * math.exp(-LOG_ROOT_TWO_PI)


def _scaled_slope(far: Array, x: Array, plain: Rule, sign: int, scale: float) -> Any:
    """The slope of a function that tends to scale / x, where the plain formula would cancel."""

    def asymptotic(x: Array) -> Any:
        w = 0.5 * (1 / x) ** 2
        return -2 * scale * w * polynomial(sign * w, _DOUBLE_FACTORIALS)

    return piecewise(far, x, (asymptotic, 10), (plain, 0))


def _erfcx_slope(out: Array, x: Array) -> Any:
    far = fnp.real(x) > normal_tail_start(fnp.real(x).dtype) + 1
    return _scaled_slope(far, x, lambda x: 2 * x * out - _PEAK, -1, _PEAK / 2)


def _dawsn_slope(out: Array, x: Array) -> Any:
    if x.dtype.kind == "c":
        return 1 - 2 * x * out
    return _scaled_slope(
        abs(x) > normal_tail_start(x.dtype) + 1, x, lambda x: 1 - 2 * x * out, 1, 0.5
    )


erf = special("erf", lambda out, x: _PEAK * _bell(x))
erfc = special("erfc", lambda out, x: -_PEAK * _bell(x))
erfi = special("erfi", lambda out, x: _PEAK * fnp.exp(x**2))
erfcx = special("erfcx", _erfcx_slope)
dawsn = special("dawsn", _dawsn_slope)
wofz = special("wofz", lambda out, z: -1j * _erfcx_slope(out, -1j * z))
erfinv = special("erfinv", lambda out, y: fnp.exp(out**2) / _PEAK)
erfcinv = special("erfcinv", lambda out, y: fnp.exp(out**2) / -_PEAK)
fresnel = special_tuple(
    "fresnel", lambda outs, z: (fnp.sin(math.pi / 2 * z**2), fnp.cos(math.pi / 2 * z**2))
)


def _log_ndtr_slope(log_mass: Array, x: Array) -> Any:
    if x.dtype.kind == "c":
        return fnp.exp(-0.5 * x**2 - LOG_ROOT_TWO_PI - log_mass)
    start = normal_tail_start(x.dtype)
    far = x < -start
    near = lambda x: _normal_density(x) * fnp.exp(select(far, 0, -log_mass))
    return piecewise(far, x, (lambda x: normal_hazard(-x), -start), (near, 0))


ndtr: Function = special("ndtr", lambda out, x: _normal_density(x))
log_ndtr = special("log_ndtr", _log_ndtr_slope)
ndtri = special("ndtri", lambda out, p: fnp.exp(0.5 * out**2 + LOG_ROOT_TWO_PI))
ndtri_exp = special("ndtri_exp", lambda out, log_p: 1 / _log_ndtr_slope(log_p, out))
owens_t = special(
    "owens_t",
    lambda out, h, a: -0.5 * _normal_density(h) * erf(a * h * math.sqrt(0.5)),
    lambda out, h, a: _bell(h, 0.5) * _bell(a * h, 0.5) / (2 * math.pi * (1 + a**2)),
)
