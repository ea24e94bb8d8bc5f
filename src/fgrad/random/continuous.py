"""Continuous distributions that are a formula of uniform numbers, and so differentiable."""

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT32, DType, Shape, real_dtype
from fgrad.primitives.elementwise import convert, make_complex, select
from fgrad.random.generator import fraction, open_fraction, static_shape, words
from fgrad.random.sampling import (
    draw,
    float_dtype,
    optional_shape,
    real_parameter,
    sample_shape,
    working_dtype,
)


def open_uniform(key: Array, shape: Shape, dtype: DType, stream: int = 0) -> Array:
    return open_fraction(words(key, shape, stream), dtype)


@operation(1)
def _unit_uniform(key: Array, shape: Shape, dtype: DType) -> Array:
    return fraction(words(key, shape), dtype)


@operation(3)
def _uniform(key: Array, low: Array, high: Array, shape: Shape, dtype: DType) -> Any:
    sample_shape(shape, low.shape, high.shape)
    low, high = real_parameter(low, dtype), real_parameter(high, dtype)
    weight = _unit_uniform(key, shape, dtype)
    # The halves of a range as wide as the dtype's own do not overflow.
    step = weight * (0.5 * high - 0.5 * low)
    sample = low + step + step
    # Rounding can reach the upper end, which the interval leaves out.
    return select(sample >= high, low, sample)


def uniform(
    key: Any, shape: Any = (), dtype: Any = None, minval: Any = 0.0, maxval: Any = 1.0
) -> Any:
    """Uniform on [minval, maxval)."""
    if type(minval) is type(maxval) is float and (minval, maxval) == (0, 1):
        return _unit_uniform(key, static_shape(shape), float_dtype(dtype))
    return _uniform(key, minval, maxval, static_shape(shape), float_dtype(dtype))


def _polar(key: Array, shape: Shape, dtype: DType) -> tuple[Any, Any]:
    """The radius and angle of a pair of standard normal numbers, as Box and Muller give them."""
    first = words(key, shape)
    if dtype == FLOAT32:  # One word is enough: 31 bits for the radius, and 24 for the angle.
        odd = convert(first >> np.uint64(33), np.int32) | np.int32(1)
        tail, second = convert(odd, dtype) * 2.0**-31, first << np.uint64(32)
    else:
        tail, second = open_fraction(first, dtype), words(key, shape, 1)
    return fnp.sqrt(-2 * fnp.log(tail)), (2 * math.pi) * fraction(second, dtype)


def standard_normal(key: Array, shape: Shape, dtype: DType) -> Any:
    """Uses the key's streams 0 and 1."""
    radius, angle = _polar(key, shape, dtype)
    return radius * fnp.cos(angle)


@operation(1)
def _complex_normal(key: Array, shape: Shape, dtype: DType) -> Any:
    radius, angle = _polar(key, shape, working_dtype(real_dtype(dtype)))
    radius = radius * math.sqrt(0.5)
    return make_complex(radius * fnp.cos(angle), radius * fnp.sin(angle))


def normal(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Standard normal. A complex one has variance 1 in all."""
    if dtype is not None and np.dtype(dtype).kind == "c":
        return _complex_normal(key, static_shape(shape), np.dtype(dtype))
    return draw(standard_normal, key, shape, float_dtype(dtype))


def _exponential(key: Array, shape: Shape, dtype: DType) -> Any:
    return -fnp.log(open_uniform(key, shape, dtype))


def exponential(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Exponential, with mean 1."""
    return draw(_exponential, key, shape, float_dtype(dtype))


def standard_gumbel(key: Array, shape: Shape, dtype: DType) -> Any:
    return -fnp.log(_exponential(key, shape, dtype))


def gumbel(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Standard Gumbel, the limit of a maximum."""
    return draw(standard_gumbel, key, shape, float_dtype(dtype))


def _laplace(key: Array, shape: Shape, dtype: DType) -> Any:
    signed = 2 * open_uniform(key, shape, dtype) - 1
    size = -fnp.log1p(-abs(signed))
    return select(signed < 0, -size, size)


def laplace(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Standard Laplace."""
    return draw(_laplace, key, shape, float_dtype(dtype))


def _logistic(key: Array, shape: Shape, dtype: DType) -> Any:
    u = open_uniform(key, shape, dtype)
    return fnp.log(u / (1 - u))


def logistic(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Standard logistic."""
    return draw(_logistic, key, shape, float_dtype(dtype))


def _cauchy(key: Array, shape: Shape, dtype: DType) -> Any:
    angle = math.pi * (open_uniform(key, shape, dtype) - 0.5)
    return fnp.sin(angle) / fnp.cos(angle)  # Unlike tan, these two compile to vector code.


def cauchy(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Standard Cauchy."""
    return draw(_cauchy, key, shape, float_dtype(dtype))


def _lognormal(key: Array, shape: Shape, dtype: DType, sigma: Array) -> Any:
    return fnp.exp(sigma * standard_normal(key, shape, dtype))


def lognormal(key: Any, sigma: Any = 1.0, shape: Any = None, dtype: Any = None) -> Any:
    """The exponential of a normal number with mean 0 and standard deviation `sigma`."""
    return draw(_lognormal, key, shape, float_dtype(dtype), sigma)


def _pareto(key: Array, shape: Shape, dtype: DType, b: Array) -> Any:
    return fnp.exp(_exponential(key, shape, dtype) / b)


def pareto(key: Any, b: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Pareto on [1, inf), with tail index `b`."""
    return draw(_pareto, key, shape, float_dtype(dtype), b)


def _rayleigh(key: Array, shape: Shape, dtype: DType, scale: Array) -> Any:
    return scale * fnp.sqrt(2 * _exponential(key, shape, dtype))


def rayleigh(key: Any, scale: Any, shape: Any = None, dtype: Any = None) -> Any:
    """The length of a normal vector in the plane, with standard deviation `scale` on each axis."""
    return draw(_rayleigh, key, shape, float_dtype(dtype), scale)


def _weibull(key: Array, shape: Shape, dtype: DType, scale: Array, concentration: Array) -> Any:
    return scale * fnp.exp(-standard_gumbel(key, shape, dtype) / concentration)


def weibull_min(
    key: Any, scale: Any, concentration: Any, shape: Any = (), dtype: Any = None
) -> Any:
    """Weibull, with survival function `exp(-(x / scale) ** concentration)`."""
    return draw(
        _weibull, key, optional_shape(shape) or None, float_dtype(dtype), scale, concentration
    )


def _triangular(key: Array, shape: Shape, dtype: DType, left: Any, mode: Any, right: Any) -> Any:
    u, width = open_uniform(key, shape, dtype), right - left
    rising = u * width < mode - left
    reach = fnp.sqrt(width * select(rising, u * (mode - left), (1 - u) * (right - mode)))
    return select(rising, left + reach, right - reach)


def triangular(
    key: Any, left: Any, mode: Any, right: Any, shape: Any = None, dtype: Any = None
) -> Any:
    """Triangular on [left, right], with its peak at `mode`."""
    return draw(_triangular, key, shape, float_dtype(dtype), left, mode, right)
