"""Slopes as series and continued fractions that compile to vector code.

Each is NaN where it would be inaccurate. `Accelerated` fills in those elements.
"""

import math
from typing import Any

import numpy as np
import scipy.special

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.primitives.elementwise import make_complex, select
from fgrad.primitives.expansions import along_new_axis, polynomial
from fgrad.transforms.loops import while_loop

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_MOST_FRACTION_STEPS = 400


def only_where(valid: Array, x: Array) -> Any:
    return select(valid, x, math.nan)


def trigamma(x: Array) -> Any:
    """Ten steps of the recurrence, then the asymptotic series."""
    inverse = 1 / (x + 10)
    total = inverse * (1 + inverse * (0.5 + inverse * polynomial(inverse**2, _BERNOULLI)))
    for step in range(8, -1, -2):
        near, far = (x + step) ** 2, (x + (step + 1)) ** 2
        total = total + (near + far) / (near * far)
    return only_where((x > 1e-100) & (x < 1e50), total)


def reflection(x: Array) -> Any:
    """digamma(x) - digamma(1 - x) up to 0, and 0 beyond. SciPy's is slow around -1/2."""
    angle = math.pi * (x - fnp.rint(x))
    return select(x > 0, 0, -math.pi * fnp.cos(angle) / fnp.sin(angle))


def rgamma_slope(out: Array, x: Array) -> Any:
    digamma = scipy.special.digamma(select(x > 0, x, 1 - x)) + reflection(x)
    return only_where(x > -150, -out * digamma)


def zeta_sums(s: Array, q: Any) -> tuple[Any, Any]:
    """Hurwitz's zeta function and its slope in `s`, by the Euler-Maclaurin formula."""
    value = slope = 0.0
    for step in range(9, -1, -1):
        logarithm = fnp.log(q + step)
        term = fnp.exp(-s * logarithm)
        value, slope = value + term, slope - logarithm * term
    end = q + 10
    pole = 1 / (s - 1)
    tail, tail_slope = end * pole + 0.5, -end * pole**2
    rising, rising_slope = s / end, 1 / end
    for k, number in enumerate(_BERNOULLI, 1):
        weight = number / math.factorial(2 * k)
        tail, tail_slope = tail + weight * rising, tail_slope + weight * rising_slope
        factor = (s + (2 * k - 1)) * (s + 2 * k) * end**-2
        rising_slope = rising_slope * factor + rising * ((2 * s + (4 * k - 1)) * end**-2)
        rising = rising * factor
    scale = fnp.exp(-s * fnp.log(end))
    return value + scale * tail, slope + scale * (tail_slope - fnp.log(end) * tail)


def hurwitz_slope(s: Array, q: Array) -> Any:
    return only_where((s > 1) & (s < 20) & (q > 0) & (q < 1e10), zeta_sums(s, q)[1])


def riemann_slope(s: Array) -> Any:
    """On the left, where the sum would cancel, by the functional equation."""
    left = s < -0.5
    right = select(left, 1 - s, s)
    value, slope = zeta_sums(right, 1.0)
    mirrored = select(left, right, 2)  # These two are quickest at whole numbers.
    growth = math.log(2 * math.pi) - scipy.special.digamma(mirrored)
    scale = 2 * scipy.special.gamma(mirrored) * fnp.exp(-right * math.log(2 * math.pi))
    sine, cosine = fnp.sin(math.pi / 2 * s), fnp.cos(math.pi / 2 * s)
    reflected = scale * (sine * (growth * value - slope) + math.pi / 2 * cosine * value)
    return only_where(abs(s) < 60, select(left, reflected, slope))


def _elliptic(m: Array) -> tuple[Any, Any]:
    """K, and (K - E) / (m K), by the arithmetic-geometric mean. Nothing cancels at m = 0."""
    mean, other = fnp.ones_like(m), fnp.sqrt(1 - m)
    term, total = 1.0, 0.5
    for step in range(7):
        mean, other = (mean + other) / 2, fnp.sqrt(mean * other)
        term = m * (term / (4 * mean)) ** 2
        total = total + 2**step * term
    return only_where((m > -1e4) & (m < 1 - 1e-8), math.pi / 2 / mean), total


def ellipk_slope(m: Array) -> Any:
    whole, share = _elliptic(m)
    return whole * (1 - share) / (2 * (1 - m))


def ellipe_slope(m: Array) -> Any:
    whole, share = _elliptic(m)
    return whole * share / -2


def beta_slope(a: Array, b: Array, x: Array, rest: Array, gap: Array) -> Any:
    """The slope of betainc(a, b, x) in `a`. `rest` is 1 - x, and `gap` digamma(a + b) - digamma(a).

    The continued fraction of DLMF 8.17.22 is differentiated term by term, on the side where it
    converges quickly. Its numerators and denominators are rescaled at each step.
    """
    swapped = x * (a + b + 2) > a + 1
    p, q, z = select(swapped, b, a), select(swapped, a, b), select(swapped, rest, x)
    valid = (a > 1e-3) & (b > 1e-3) & (a + b < 1e3) & (z > 0)
    z = select(valid, z, 0)
    dp = select(swapped, 0.0, fnp.ones_like(a))
    dq = 1 - dp

    def advance(term: Array, dterm: Array, before: Any, last: Any) -> Any:
        return [
            (now + term * old, dnow + term * dold + dterm * old)
            for (old, dold), (now, dnow) in zip(before, last)
        ]

    def step(state: Any) -> Any:
        m, _, before, last = state
        low, middle, high = 1 / (p + 2 * m), 1 / (p + (2 * m + 1)), 1 / (p + (2 * m + 2))
        scale = -z * low * middle
        odd = (p + m) * (p + q + m) * scale
        dodd = (dp * (p + q + m) + (p + m)) * scale - odd * dp * (low + middle)
        scale = (m + 1) * z * middle * high
        even = (q - (m + 1)) * scale
        deven = dq * scale - even * dp * (middle + high)
        between = advance(odd, dodd, before, last)
        after = advance(even, deven, last, between)
        # Dividing all by the last numerator, as a function of `a`, keeps each ratio and its slope.
        inverse = 1 / after[0][0]
        relative = after[0][1] * inverse
        between, after = (
            [(y * inverse, (dy - y * relative) * inverse) for y, dy in pairs]
            for pairs in (between, after)
        )
        (value, slope), (old, dold) = after[1], last[1]
        change = abs(value - old) + p * abs(slope - dold)
        return m + 1, change > 2e-15 * (abs(value) + p * abs(slope)), between, after

    one, zero = fnp.ones_like(a), fnp.zeros_like(a)
    start = (np.float64(0), one > 0, [(one, zero), (zero, zero)], [(one, zero), (one, zero)])
    _, moving, _, (_, (fraction, dfraction)) = while_loop(
        lambda state: (state[0] < _MOST_FRACTION_STEPS) & fnp.any(state[1]), step, start
    )
    log_x = select(x > 0.5, fnp.log1p(-rest), fnp.log(x))
    log_rest = select(x > 0.5, fnp.log(rest), fnp.log1p(-x))
    front = fnp.exp(a * log_x + b * log_rest - scipy.special.betaln(a, b)) / p
    slope = front * (fraction * (log_x + gap - dp / p) + dfraction)
    return only_where(valid & ~moving, select(swapped, -slope, slope))


# ---- Bessel functions, in their order


def _is_fractional(v: Array) -> Any:
    return abs(v - fnp.rint(v)) > 0.02


def _first_kind(v: Array, x: Array, sign: int) -> tuple[Any, Any]:
    """jv (sign -1) or iv (sign 1) and its slope, from the power series."""
    square = sign / 4 * x**2
    term = total = fnp.ones_like(x)
    harmonic = weighted = fnp.zeros_like(x)
    for k in range(1, 29):
        inverse = 1 / (v + k)
        term, harmonic = term * (square * inverse * (1 / k)), harmonic + inverse
        total, weighted = total + term, weighted + term * harmonic
    logarithm = fnp.log(x / 2)
    scale = fnp.exp(v * logarithm) * scipy.special.rgamma(v + 1)
    slope = scale * ((logarithm - scipy.special.digamma(v + 1)) * total - weighted)
    valid = (x > 1e-3) & (x < 7) & (v < 40) & ((v >= 0) | (v > -10) & _is_fractional(v))
    return scale * total, only_where(valid, slope)


def jv_slope(v: Array, x: Array) -> Any:
    return _first_kind(v, x, -1)[1]


def iv_slope(v: Array, x: Array) -> Any:
    return _first_kind(v, x, 1)[1]


def ive_slope(v: Array, x: Array) -> Any:
    return iv_slope(v, x) * fnp.exp(-x)


def yv_slope(v: Array, x: Array) -> Any:
    """From yv = (jv * cos(pi v) - j(-v)) / sin(pi v)."""
    (own, own_slope), (other, other_slope) = _first_kind(v, x, -1), _first_kind(-v, x, -1)
    sine, cosine = fnp.sin(math.pi * v), fnp.cos(math.pi * v)
    value = (own * cosine - other) / sine
    slope = (cosine * (own_slope - math.pi * value) + other_slope) / sine - math.pi * own
    return only_where(sine**2 > 3e-4 * fnp.exp(x), slope)  # Rounding errors grow as their ratio.


def hankel_slope(sign: int, v: Array, x: Array) -> Any:
    return make_complex(jv_slope(v, x), sign * yv_slope(v, x))


def kve_slope(v: Array, x: Array) -> Any:
    """The integral of t * sinh(v t) * exp(x - x * cosh(t)), by the trapezoidal rule."""
    end: Any = 9.0
    for _ in range(2):  # Where the integrand has become negligible.
        end = fnp.log(2 + 2 * (42 + abs(v) * end) / x)
    t = along_new_axis(np.arange(1, 49) / 48, x) * end
    total = fnp.sum(t * fnp.sinh(v * t) * fnp.exp(x - x * fnp.cosh(t)), 0) * (end / 48)
    return only_where((x > 0.05) & (x < 50) & (abs(v) < 10), total)


def kv_slope(v: Array, x: Array) -> Any:
    return kve_slope(v, x) * fnp.exp(-x)
