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
from fgrad.random.sampling import draw, float_dtype, real_parameter, sample_shape, working_dtype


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
