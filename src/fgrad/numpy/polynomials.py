"""Polynomials, as their coefficients from the highest power down.

A result's length never depends on values, so leading zeros are kept.
"""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import INT64
from fgrad.numpy import linalg, reductions
from fgrad.numpy.arguments import inexact, require, value_for_shape
from fgrad.numpy.calculus import convolve
from fgrad.numpy.composite import composite
from fgrad.numpy.creation import asarray, eye, ones, zeros
from fgrad.numpy.manipulation import atleast_1d, concatenate, flip, stack
from fgrad.numpy.ufuncs import sqrt
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import broadcast_shapes, convert, where
from fgrad.primitives.expansions import along_new_axis
from fgrad.primitives.reductions import cumprod_p
from fgrad.transforms.custom import custom_jvp
from fgrad.transforms.loops import scan

# Longer polynomials are evaluated in a loop, so that their programs stay short.
_LONGEST_UNROLLED = 32


def _horner(p: Array, x: Array) -> Any:
    first = shapes.broadcast(p[0], x.shape)
    return scan(lambda total, coefficient: (total * x + coefficient, None), first, p[1:])[0]


def _horner_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    (p, x), (dp, dx) = primals, tangents
    powers = along_new_axis(np.arange(len(p) - 1, 0, -1, dtype=p.dtype), p[0])
    return _horner_loop(p, x), _horner(dp, x) + dx * polyval(p[:-1] * powers, x)


# The rule evaluates two polynomials, where the loop's own would keep the total of every step.
_horner_loop = custom_jvp(_horner)
_horner_loop.defjvp(_horner_jvp)


@composite
def polyval(p: Array, x: Array) -> Any:
    if not len(p):
        return filled(x.type, 0)
    dtype, shape = np.result_type(p.dtype, x.dtype), broadcast_shapes(p.shape[1:], x.shape)
    if len(p) > _LONGEST_UNROLLED:
        return _horner_loop(convert(p, dtype), shapes.broadcast(convert(x, dtype), shape))
    total = shapes.broadcast(convert(p[0], dtype), shape)
    for coefficient in p[1:]:
        total = total * x + coefficient
    return total


def _aligned(*given: Array) -> list[Array]:
    polynomials = list(map(atleast_1d, given))
    length = max(map(len, polynomials))
    return [shapes.pad(p, [(length - len(p), 0), *[(0, 0)] * (p.ndim - 1)]) for p in polynomials]


@composite
def polyadd(a1: Array, a2: Array) -> Array:
    a1, a2 = _aligned(a1, a2)
    return a1 + a2


@composite
def polysub(a1: Array, a2: Array) -> Array:
    a1, a2 = _aligned(a1, a2)
    return a1 - a2


def polymul(a1: Any, a2: Any) -> Any:
    return convolve(a1, a2)


@composite
def polydiv(u: Array, v: Array) -> tuple[Any, Any]:
    u, v = atleast_1d(u) + 0.0, atleast_1d(v) + 0.0
    u, degree = convert(u, np.result_type(u.dtype, v.dtype)), len(v) - 1
    if len(u) <= degree:
        return zeros(1, u.dtype), u

    def step(rest: Array, coefficient: Array) -> tuple[Array, Array]:
        window = concatenate([rest, coefficient[None]])
        digit = window[0] / v[0]
        return window[1:] - digit * v[1:], digit

    remainder, quotient = scan(step, u[:degree], u[degree:])
    return quotient, remainder if degree else zeros(1, u.dtype)


@composite
def polyder(p: Array, m: int = 1) -> Array:
    require(m >= 0, "the order of a derivative must not be negative.")
    for _ in range(min(m, len(p) + 1)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@composite
def polyint(p: Array, m: int = 1, k: Array | None = None) -> Any:
    require(m >= 0, "the order of an integral must not be negative.")
    constants = zeros(1) if k is None else atleast_1d(k)
    require(len(constants) == 1 or len(constants) >= m, f"`k` must have 1 or {m} constants.")
    for turn in range(m):
        constant = constants[turn if len(constants) > 1 else 0]
        p = concatenate([p / np.arange(len(p), 0, -1), constant[None]])
    return p


@composite
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Any:
    require(x.ndim == 1, f"vander takes one axis, not {x.type}.")
    x, count = convert(x, np.promote_types(x.dtype, INT64)), len(x) if N is None else N
    require(count >= 0, "the number of columns must not be negative.")
    factors = shapes.broadcast(x[:, None], (len(x), count))
    powers = cumprod_p(where(shapes.positions(factors.shape, 1) > 0, factors, 1), axis=1)
    return powers if increasing else flip(powers, 1)


@composite
def _from_roots(roots: Array) -> Any:
    coefficients = ones(1, roots.dtype)
    for factor in stack([filled(roots.type, 1), -roots], 1):
        coefficients = convolve(coefficients, factor)
    return coefficients


def poly(seq_of_zeros: Any) -> Any:
    """Like NumPy's, but complex roots give a complex dtype even if they come in pairs."""
    given = inexact(atleast_1d(seq_of_zeros))
    if given.ndim == 1:
        return _from_roots(given) if given.size else asarray(1.0)
    require(given.shape == (len(given),) * 2 and given.size, "poly takes roots or a square matrix.")
    coefficients = _from_roots(linalg.eigvals(given))
    return coefficients if given.dtype.kind == "c" else coefficients.real


def roots(p: Any, *, strip_zeros: bool = True) -> Any:
    """Like NumPy's, but the dtype is always complex. Under `jit` and `vmap` it needs
    `strip_zeros=False`, and a first coefficient that is not zero."""
    p = inexact(atleast_1d(p))
    require(p.ndim == 1, f"a polynomial has one axis, but this is {p.type}.")
    if strip_zeros:
        advice = (
            "Leading zeros change the number of roots. If there are none, pass strip_zeros=False."
        )
        nonzero = np.flatnonzero(value_for_shape(p, "roots", advice))
        p = p[nonzero[0] if nonzero.size else len(p) :]
    dtype = np.promote_types(p.dtype, np.complex64)
    if len(p) < 2:
        return zeros(0, dtype)
    companion = eye(len(p) - 1, k=-1, dtype=p.dtype, device=p.device).at[0].set(-p[1:] / p[0])
    return convert(linalg.eigvals(companion), dtype)


def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    x, y, order = asarray(x) + 0.0, asarray(y) + 0.0, int(deg) + 1
    require(order > 0, "the degree must not be negative.")
    fits = x.ndim == 1 and x.size and y.ndim in (1, 2) and len(y) == len(x)
    require(
        fits,
        f"x must be a line of points and y have a row for each: {x.type}, {y.type}.",
        TypeError,
    )
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    design, columns = vander(x, order), (..., *[None] * (y.ndim - 1))
    if w is not None:
        w = asarray(w)
        require(w.shape == x.shape, "there must be one weight for each point.", TypeError)
        design, y = design * w[:, None], y * w[columns]
    scale = sqrt(reductions.sum(design * design, 0))
    design = design / scale
    scaled, residuals, rank, singular_values = linalg.lstsq(design, y, rcond)
    coefficients = scaled / scale[columns]
    if full:
        return coefficients, residuals, rank, singular_values, rcond
    if not cov:
        return coefficients
    covariance = (linalg.inv(design.T @ design) / (scale[:, None] * scale))[columns]
    if cov == "unscaled":
        return coefficients, covariance
    require(len(x) > order, "scaling the covariance needs more points than coefficients.")
    return coefficients, covariance * (residuals / (len(x) - order))
