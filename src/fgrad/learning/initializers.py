"""Initializers with the names and meaning of `jax.nn.initializers`.

Each takes `(key, shape, dtype)`, and most are made by a function of their settings. Fans follow
JAX's layout, (..., inputs, outputs); for PyTorch's, pass `in_axis=1, out_axis=0`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad import random
from fgrad.core.errors import located
from fgrad.learning.arguments import one_of
from fgrad.numpy.arguments import axis_number, axis_numbers, integers

Initializer = Callable[..., Any]

# The standard deviation of a standard normal that is cut off at -2 and 2.
_TRUNCATED_SPREAD = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(2**0.5))


def _initializer(draw: Callable[[Any, Any, Any], Any], default: Any) -> Initializer:
    def initialize(key: Any, shape: Any, dtype: Any = default) -> Any:
        dtype = np.dtype(float if dtype is None else dtype)
        return fnp.astype(draw(key, integers(shape), dtype), dtype)

    return initialize


def constant(value: Any, dtype: Any = None) -> Initializer:
    """`value` everywhere."""
    return _initializer(lambda _, shape, dtype: fnp.full(shape, value, dtype), dtype)


zeros, ones = constant(0), constant(1)
zeros.__doc__, ones.__doc__ = "Zeros everywhere.", "Ones everywhere."


def uniform(scale: Any = 0.01, dtype: Any = None) -> Initializer:
    """Uniform on [0, scale)."""
    return _initializer(lambda *draw: random.uniform(*draw) * scale, dtype)


def normal(stddev: Any = 0.01, dtype: Any = None) -> Initializer:
    """Normal, with mean 0."""
    return _initializer(lambda *draw: random.normal(*draw) * stddev, dtype)


def truncated_normal(
    stddev: Any = 0.01, dtype: Any = None, lower: Any = -2.0, upper: Any = 2.0
) -> Initializer:
    """`stddev` times a standard normal that lies between the bounds."""
    return _initializer(
        lambda key, *form: random.truncated_normal(key, lower, upper, *form) * stddev, dtype
    )


def fans(shape: Any, in_axis: Any, out_axis: Any, batch_axis: Any = ()) -> tuple[int, int]:
    """How many inputs reach one output of a weight, and how many outputs one input reaches."""
    if len(shape) < 2:
        raise located(ValueError, f"a weight needs two axes to have fans, got shape {shape}.")
    groups = [axis_numbers(axes, len(shape)) for axes in (in_axis, out_axis, batch_axis)]
    inputs, outputs = (math.prod(shape[axis] for axis in group) for group in groups[:2])
    window = math.prod(n for axis, n in enumerate(shape) if axis not in sum(groups, ()))
    return inputs * window, outputs * window


def variance_scaling(
    scale: float,
    mode: str,
    distribution: str,
    in_axis: Any = -2,
    out_axis: Any = -1,
    batch_axis: Any = (),
    dtype: Any = None,
) -> Initializer:
    """Mean 0 and variance `scale / fan`."""
    modes = "fan_in", "fan_out", "fan_avg", "fan_geo_avg"
    one_of("mode", mode, *modes)
    one_of("distribution", distribution, "truncated_normal", "normal", "uniform")

    def draw(key: Any, shape: Any, dtype: Any) -> Any:
        inputs, outputs = fans(shape, in_axis, out_axis, batch_axis)
        choices = inputs, outputs, (inputs + outputs) / 2, math.sqrt(inputs * outputs)
        spread = (scale / (choices[modes.index(mode)] or 1)) ** 0.5
        if distribution == "uniform":
            return random.uniform(key, shape, dtype, -1.0, 1.0) * (math.sqrt(3) * spread)
        if distribution == "normal":
            return normal(spread)(key, shape, dtype)
        return truncated_normal(spread / _TRUNCATED_SPREAD)(key, shape, dtype)

    return _initializer(draw, dtype)


def _scheme(scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def scheme(
        in_axis: Any = -2, out_axis: Any = -1, batch_axis: Any = (), dtype: Any = None
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    scheme.__doc__ = f"`variance_scaling({scale}, {mode!r}, {distribution!r})`."
    return scheme


glorot_uniform = xavier_uniform = _scheme(1.0, "fan_avg", "uniform")
glorot_normal = xavier_normal = _scheme(1.0, "fan_avg", "truncated_normal")
he_uniform = kaiming_uniform = _scheme(2.0, "fan_in", "uniform")
he_normal = kaiming_normal = _scheme(2.0, "fan_in", "truncated_normal")
lecun_uniform = _scheme(1.0, "fan_in", "uniform")
lecun_normal = _scheme(1.0, "fan_in", "truncated_normal")


def orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """A uniformly drawn matrix with orthonormal rows or columns, whichever are fewer."""

    def draw(key: Any, shape: Any, dtype: Any) -> Any:
        if len(shape) < 2:
            raise located(ValueError, f"an orthogonal weight needs two axes, got shape {shape}.")
        axis = axis_number(column_axis, len(shape))
        others, columns = shape[:axis] + shape[axis + 1 :], shape[axis]
        rows = math.prod(others)
        q, r = fnp.linalg.qr(random.normal(key, (max(rows, columns), min(rows, columns))))
        q = q * fnp.sign(fnp.diagonal(r))  # Without it, QR's choice of signs would bias the draw.
        matrix = fnp.reshape(q.T if rows < columns else q, (*others, columns))
        return fnp.moveaxis(matrix, -1, axis) * scale

    return _initializer(draw, dtype)
