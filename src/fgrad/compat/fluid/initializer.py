"""The first values of parameters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad import random
from fgrad.compat.arguments import listed
from fgrad.compat.fluid._kernels import compute, kernel, plain
from fgrad.compat.fluid._refusals import missing_names
from fgrad.compat.fluid.core import numpy_dtype
from fgrad.compat.fluid.framework import default_startup_program
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import Shape
from fgrad.learning import initializers

__getattr__ = missing_names(__name__)


@kernel
def _fill_constant(value: Array, shape: Shape, dtype: str) -> Any:
    return fnp.full(shape, fnp.reshape(fnp.astype(value, dtype), ()), dtype)


@kernel
def _uniform_random(key: Array, shape: Shape, dtype: str, low: float, high: float) -> Any:
    return random.uniform(key, shape, dtype, low, high)


@kernel
def _gaussian_random(
    key: Array, shape: Shape, dtype: str, mean: float, spread: float, is_truncated: bool
) -> Any:
    draw = initializers.truncated_normal if is_truncated else initializers.normal
    return draw(spread)(key, shape, dtype) + mean


@kernel
def _assign_value(value: Array, shape: Shape, dtype: str) -> Any:
    return fnp.astype(value, dtype)


class Initializer:
    """A subclass says which kernel gives the values, and from what."""

    seed = 0

    def recipe(self, shape: Shape, key: Any) -> tuple[Any, ...]:
        """A kernel, its operand, and the attributes that follow the shape and the dtype."""
        raise NotImplementedError

    def values(self, shape: Any, dtype: Any, key: Any = None, into: Any = None) -> Any:
        shape = tuple(listed(plain(shape)))
        if not all(type(length) is int and length >= 0 for length in shape):
            raise located(ValueError, f"every length must be known here, but the shape is {shape}.")
        function, operand, *attributes = self.recipe(shape, key)
        dtype = numpy_dtype(dtype).name
        return compute(function, (operand,), shape, dtype, *plain(attributes), into=[into])

    def key(self, given: Any) -> Any:
        if given is not None:
            return given
        return random.key(self.seed) if self.seed else default_startup_program().random_key(True)


class ConstantInitializer(Initializer):
    def __init__(self, value: Any = 0.0, force_cpu: bool = False) -> None:
        self.value = value

    def recipe(self, shape: Shape, key: Any) -> tuple[Any, ...]:
        return _fill_constant, self.value


class UniformInitializer(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        if low > high:
            raise located(ValueError, f"`low` is {low}, which is above `high`, {high}.")
        self.low, self.high, self.seed = low, high, seed

    def recipe(self, shape: Shape, key: Any) -> tuple[Any, ...]:
        return _uniform_random, self.key(key), self.low, self.high


class NormalInitializer(Initializer):
    is_truncated = False

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self.loc, self.scale, self.seed = loc, scale, seed

    def recipe(self, shape: Shape, key: Any) -> tuple[Any, ...]:
        return _gaussian_random, self.key(key), self.loc, self.scale, self.is_truncated


class TruncatedNormalInitializer(NormalInitializer):
    """Nothing lies further than two of `scale` from `loc`."""

    is_truncated = True


class XavierInitializer(Initializer):
    """Variance 2 / (fan_in + fan_out)."""

    def __init__(
        self, uniform: bool = True, fan_in: Any = None, fan_out: Any = None, seed: int = 0
    ) -> None:
        self.uniform, self.fan_in, self.fan_out, self.seed = uniform, fan_in, fan_out, seed

    def recipe(self, shape: Shape, key: Any) -> tuple[Any, ...]:
        fans = (math.prod(shape),) * 2
        if len(shape) > 1:  # A matrix is (inputs, outputs), and a filter (outputs, inputs, ...).
            fans = initializers.fans(shape, *((0, 1) if len(shape) == 2 else (1, 0)))
        given = self.fan_in, self.fan_out
        total = sum(fan if chosen is None else chosen for fan, chosen in zip(fans, given))
        spread, limit = math.sqrt(2 / (total or 1)), math.sqrt(6 / (total or 1))
        simple = Uniform(-limit, limit) if self.uniform else Normal(0.0, spread)
        return simple.recipe(shape, self.key(key))


class MSRAInitializer(XavierInitializer):
    """Variance 2 / fan_in."""

    def __init__(self, uniform: bool = True, fan_in: Any = None, seed: int = 0) -> None:
        super().__init__(uniform, fan_in, 0, seed)


class NumpyArrayInitializer(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = fnp.asarray(np.asarray(value))

    def recipe(self, shape: Shape, key: Any) -> tuple[Any, ...]:
        if self.value.shape != shape:
            problem = f"the array has shape {self.value.shape}, but the parameter has {shape}."
            raise located(ValueError, problem)
        return _assign_value, self.value


Constant, Uniform, Normal = ConstantInitializer, UniformInitializer, NormalInitializer
TruncatedNormal, Xavier, MSRA = TruncatedNormalInitializer, XavierInitializer, MSRAInitializer
