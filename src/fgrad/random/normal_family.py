"""The truncated normal and the inverse Gaussian, which need the normal distribution function."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT64, DType, Shape
from fgrad.primitives.elementwise import convert, elementwise, select, stop_gradient_p, where
from fgrad.primitives.expansions import (
    LOG_ROOT_TWO_PI,
    normal_hazard,
    normal_tail_start,
    piecewise,
    polynomial,
)
from fgrad.random.continuous import open_uniform, standard_normal
from fgrad.random.sampling import (
    as_quantile,
    draw,
    float_dtype,
    optional_shape,
    real_parameter,
    sample_shape,
)

# Wichura's rational approximations of the normal quantile (Algorithm AS 241, 1988).
# fmt: off
_CENTRE = (
    (3.3871328727963666080e0, 1.3314166789178437745e2, 1.9715909503065514427e3,
     1.3731693765509461125e4, 4.5921953931549871457e4, 6.7265770927008700853e4,
     3.3430575583588128105e4, 2.5090809287301226727e3),
    (1.0, 4.2313330701600911252e1, 6.8718700749205790830e2, 5.3941960214247511077e3,
     2.1213794301586595867e4, 3.9307895800092710610e4, 2.8729085735721942674e4,
     5.2264952788528545610e3),
)
_TAIL = (
    (1.42343711074968357734e0, 4.63033784615654529590e0, 5.76949722146069140550e0,
     3.64784832476320460504e0, 1.27045825245236838258e0, 2.41780725177450611770e-1,
     2.27238449892691845833e-2, 7.74545014278341407640e-4),
    (1.0, 2.05319162663775882187e0, 1.67638483018380384940e0, 6.89767334985100004550e-1,
     1.48103976427480074590e-1, 1.51986665636164571966e-2, 5.47593808499534494600e-4,
     1.05075007164441684324e-9),
)
_FAR_TAIL = (
    (6.65790464350110377720e0, 5.46378491116411436990e0, 1.78482653991729133580e0,
     2.96560571828504891230e-1, 2.65321895265761230930e-2, 1.24266094738807843860e-3,
     2.71155556874348757815e-5, 2.01033439929228813265e-7),
    (1.0, 5.99832206555887937690e-1, 1.36929880922735805310e-1, 1.48753612908506148525e-2,
     7.86869131145613259100e-4, 1.84631831751005468180e-5, 1.42151175831644588870e-7,
     2.04426310338993978564e-15),
)
# fmt: on

# Python's own erfc, so that SciPy is not needed. It is slow, but a sample's value takes
# only its bounds through it.
_erfc = np.vectorize(math.erfc, otypes=[np.float64])
normal_mass_below = elementwise(
    "normal_mass_below",
    lambda z: (0.5 * _erfc(-math.sqrt(0.5) * z))[()],
    lambda dz, out, z: dz * fnp.exp(-0.5 * z**2 - LOG_ROOT_TWO_PI),
    fresh=True,
)


def _log_mass_below(z: Array) -> Any:
    def far(z: Array) -> Any:
        return -0.5 * z**2 - LOG_ROOT_TWO_PI - fnp.log(normal_hazard(-z))

    def near(z: Array) -> Any:
        smaller = normal_mass_below(select(z < 0, z, -z))
        return select(z < 0, fnp.log(select(z < 0, smaller, 1)), fnp.log1p(-smaller))

    start, endless = -normal_tail_start(FLOAT64), fnp.isinf(z)
    finite = where(endless, 0, z)
    inside = piecewise(finite < start, finite, (far, start), (near, 0))
    return where(endless, fnp.minimum(stop_gradient_p(z), 0), inside)


def _rational(x: Array, coefficients: Any) -> Any:
    return polynomial(x, coefficients[0]) / polynomial(x, coefficients[1])


def _beyond_floats(depth: Array) -> Any:
    """The point whose tail is exp(-depth), where that underflows, by fixed-point iteration."""
    square = 2 * depth
    for _ in range(4):
        series = polynomial(1 / square, (1, 2, -3, 16))  # The hazard's square, over the point's.
        square = 2 * (depth - LOG_ROOT_TWO_PI) - fnp.log(square * series)
    return fnp.sqrt(square)


def _quantile(log_p: Array) -> Any:
    def tabulated(depth: Array) -> Any:
        root = fnp.sqrt(depth)
        return select(root <= 5, _rational(root - 1.6, _TAIL), _rational(root - 5, _FAR_TAIL))

    offset = fnp.exp(log_p) - 0.5
    upper = offset > 0
    depth = -select(upper, fnp.log(-fnp.expm1(log_p)), log_p)
    size = piecewise(depth < 700, depth, (tabulated, 25), (_beyond_floats, 700))
    central = abs(offset) <= 0.425
    inner = select(central, offset, 0)
    centre = inner * _rational(0.180625 - inner**2, _CENTRE)
    return where(central, centre, select(upper, size, -size))


@operation(3)
def _truncated_normal(
    key: Array, low: Array, high: Array, shape: Shape | None, dtype: DType
) -> Any:
    u = open_uniform(key, sample_shape(shape, low.shape, high.shape), FLOAT64)
    low, high = real_parameter(low, FLOAT64), real_parameter(high, FLOAT64)
    # The lower tail is the accurate one. A mirrored sample still rises with `u`.
    mirrored = low > -high
    log_start = _log_mass_below(where(mirrored, -high, low))
    log_end = _log_mass_below(where(mirrored, -low, high))
    lost = select(low <= high, fnp.expm1(log_start - log_end), math.nan)
    z = _quantile(log_end + fnp.log1p(select(mirrored, u, 1 - u) * lost))
    sample = convert(select(mirrored, -z, z), dtype)
    # Rounding can reach a bound, which the interval leaves out.
    low, high = convert(low, dtype), convert(high, dtype)
    inner_low, inner_high = (
        fnp.nextafter(a, stop_gradient_p(b)) for a, b in ((low, high), (high, low))
    )
    return where(sample <= low, inner_low, where(sample >= high, inner_high, sample))


def truncated_normal(key: Any, lower: Any, upper: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Standard normal, given that it lies strictly between two bounds, however far out they are."""
    return _truncated_normal(key, lower, upper, optional_shape(shape), float_dtype(dtype))


def _wald_slope(mean: Array, x: Array) -> Any:
    """Minus the distribution function's slope in the mean, over the density."""
    wide_mean, wide = convert(mean, FLOAT64), convert(x, FLOAT64)
    point, start = (wide / wide_mean + 1) / fnp.sqrt(wide), normal_tail_start(FLOAT64)
    near = lambda z: fnp.exp(-0.5 * z**2 - LOG_ROOT_TWO_PI) / normal_mass_below(-z)
    hazard = piecewise(point > start, point, (normal_hazard, start), (near, 0))
    return convert(2 * wide * fnp.sqrt(wide) / (wide_mean**2 * hazard), x.dtype)


wald_quantile = as_quantile("wald_quantile", _wald_slope)


def _wald(key: Array, shape: Shape, dtype: DType, mean: Array) -> Any:
    """One of the two roots that a chi-square number gives (Michael, Schucany and Haas, 1976)."""
    fixed = stop_gradient_p(mean)
    half = 0.5 * fixed * standard_normal(key, shape, dtype) ** 2
    ratio = 1 + half + fnp.sqrt(half * (2 + half))
    smaller = open_uniform(key, shape, dtype, 2) * (1 + ratio) <= ratio
    return wald_quantile(fixed * select(smaller, 1 / ratio, ratio), mean)


def wald(key: Any, mean: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Inverse Gaussian, with shape parameter 1."""
    return draw(_wald, key, shape, float_dtype(dtype), mean)
