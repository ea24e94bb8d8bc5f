"""Bessel, Hankel and Airy functions."""

import math
from functools import partial
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.primitives.elementwise import convert, elementwise, select
from fgrad.primitives.expansions import polynomial
from fgrad.scipy.special import quick_slopes
from fgrad.scipy.special.accelerating import Accelerated
from fgrad.scipy.special.defining import (
    Function,
    differenced,
    registered,
    scipy_ufunc,
    special,
    special_tuple,
    unavailable,
)

_FIRST_ORDER_TERMS = [0.5 / (math.factorial(k) * math.factorial(k + 1)) for k in range(8)]


def _over_x(out: Array, x: Array, sign: int, scaled: bool = False) -> Any:
    """j1(x) / x or i1(x) / x, which are smooth at 0."""
    small = abs(x) < 0.25
    near = select(small, x, 0)
    series = polynomial(sign * 0.25 * near**2, _FIRST_ORDER_TERMS)
    return select(
        small, series * fnp.exp(-abs(near)) if scaled else series, out / select(small, 1, x)
    )


j0: Function = special("j0", lambda out, x: -j1(x))
j1: Function = special("j1", lambda out, x: j0(x) - _over_x(out, x, -1))
y0: Function = special("y0", lambda out, x: -y1(x))
y1: Function = special("y1", lambda out, x: y0(x) - out / x)
i0: Function = special("i0", lambda out, x: i1(x))
i1: Function = special("i1", lambda out, x: i0(x) - _over_x(out, x, 1))
i0e: Function = special("i0e", lambda out, x: i1e(x) - fnp.sign(x) * out)
i1e: Function = special("i1e", lambda out, x: i0e(x) - _over_x(out, x, 1, True) - fnp.sign(x) * out)
k0: Function = special("k0", lambda out, x: -k1(x))
k1: Function = special("k1", lambda out, x: -k0(x) - out / x)
k0e: Function = special("k0e", lambda out, x: out - k1e(x))
k1e: Function = special("k1e", lambda out, x: out - k0e(x) - out / x)


def _order_step(v: Array, z: Array) -> Any:
    return 1 / (64 + 16 * fnp.log1p(2 * (abs(v) + 1) / (abs(z) + 1e-280)))


def _of_any_order(
    name: str, below: int, above: int, quick: Function, scaling: Function | None = None
) -> Function:
    """A function whose slope is the mean of its neighbours in order, with these signs.

    `quick` is a formula for the slope in the order, on the real axis.
    `scaling(dz, z)` is the relative change of the factor by which it is scaled.
    """

    def general(v: Array, z: Array) -> Any:
        return differenced(defined, _order_step, v, z)

    order_slope = Accelerated(general, quick)

    def order_share(dv: Array, out: Array, v: Array, z: Array) -> Any:
        return convert(dv, out.dtype) * order_slope(v, z)

    def argument_share(dz: Array, out: Array, v: Array, z: Array) -> Any:
        share = dz * (below / 2 * defined(v - 1, z) + above / 2 * defined(v + 1, z))
        return share if scaling is None else share + scaling(dz, z) * out

    original = scipy_ufunc(name)
    defined: Function = registered(
        original, elementwise(name, original, order_share, argument_share)
    )
    return defined


jv = _of_any_order("jv", 1, -1, quick_slopes.jv_slope)
yv = _of_any_order("yv", 1, -1, quick_slopes.yv_slope)
iv = _of_any_order("iv", 1, 1, quick_slopes.iv_slope)
kv = _of_any_order("kv", -1, -1, quick_slopes.kv_slope)
ive = _of_any_order(
    "ive", 1, 1, quick_slopes.ive_slope, lambda dz, z: fnp.real(dz) * -fnp.sign(fnp.real(z))
)
kve = _of_any_order("kve", -1, -1, quick_slopes.kve_slope, lambda dz, z: dz)
hankel1 = _of_any_order("hankel1", 1, -1, partial(quick_slopes.hankel_slope, 1))
hankel2 = _of_any_order("hankel2", 1, -1, partial(quick_slopes.hankel_slope, -1))
jn = jv


def _of_whole_order(name: str, below: int) -> Function:
    defined: Function = special(
        name,
        unavailable(name, f"its order, which is whole (use {name[0]}v)"),
        lambda out, n, x: 0.5 * (below * defined(n - 1, x) - defined(n + 1, x)),
    )
    return defined


yn, kn = _of_whole_order("yn", 1), _of_whole_order("kn", -1)
airy = special_tuple("airy", lambda outs, z: (outs[1], z * outs[0], outs[3], z * outs[2]))
