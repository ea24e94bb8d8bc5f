"""Initializers: functions from a shape and a dtype to the tensor that a variable starts as."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.compat.tf1 import _creation, _random
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1._types import TensorShape, as_dtype, float32
from fgrad.core.errors import located
from fgrad.learning import initializers
from fgrad.learning.arguments import one_of


class Initializer:
    def __init__(self, make: Callable[[list[int], Any], Any], dtype: Any) -> None:
        self._make, self.dtype = make, as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Any:
        return self._make(TensorShape(shape).as_list(), as_dtype(dtype or self.dtype))


class zeros(Initializer):
    def __init__(self, dtype: Any = float32) -> None:
        super().__init__(_creation.zeros, dtype)


class ones(Initializer):
    def __init__(self, dtype: Any = float32) -> None:
        super().__init__(_creation.ones, dtype)


class constant(Initializer):
    def __init__(self, value: Any = 0, dtype: Any = float32, verify_shape: bool = False) -> None:
        if not isinstance(value, (int, float, list, tuple, np.ndarray, np.generic)):
            raise located(TypeError, f"Invalid type for initial value: {type(value).__name__}.")
        make = lambda shape, dtype: _creation.constant(value, dtype, shape, None, verify_shape)
        super().__init__(make, dtype)


class random_normal(Initializer):
    sampler = staticmethod(_random.random_normal)

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = float32
    ) -> None:
        super().__init__(lambda shape, dtype: self.sampler(shape, mean, stddev, dtype, seed), dtype)


class truncated_normal(random_normal):
    sampler = staticmethod(_random.truncated_normal)


class random_uniform(Initializer):
    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = float32
    ) -> None:
        make = lambda shape, dtype: _random.random_uniform(shape, minval, maxval, dtype, seed)
        super().__init__(make, dtype)


class _Keyed(Initializer):
    """One of fgrad's own, which take a key."""

    def __init__(self, draw: initializers.Initializer, seed: int | None, dtype: Any) -> None:
        def make(shape: list[int], dtype: Any) -> Any:
            return _random.drawn("Initializer", lambda key: draw(key, shape, dtype.numpy), seed)

        super().__init__(make, dtype)


class variance_scaling(_Keyed):
    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal",
        seed: int | None = None, dtype: Any = float32,
    ) -> None:  # fmt: skip
        names = {"normal": "truncated_normal", "untruncated_normal": "normal"}
        one_of("distribution", distribution, *names, "truncated_normal", "uniform")
        scaled = initializers.variance_scaling(scale, mode, names.get(distribution, distribution))

        def draw(key: Any, shape: list[int], dtype: Any) -> Any:
            if len(shape) > 1:
                return scaled(key, shape, dtype)
            size = math.prod(shape)  # Both fans of a vector are its length.
            unit = initializers.variance_scaling(
                scale / max(size, 1), "fan_in", names.get(distribution, distribution)
            )
            return unit(key, (1, size), dtype).reshape(shape)

        super().__init__(draw, seed, dtype)


class glorot_uniform(variance_scaling):
    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class glorot_normal(variance_scaling):
    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


class orthogonal(_Keyed):
    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(initializers.orthogonal(gain), seed, dtype)


def he_normal(seed: int | None = None) -> Initializer:
    return variance_scaling(2.0, seed=seed)


def he_uniform(seed: int | None = None) -> Initializer:
    return variance_scaling(2.0, distribution="uniform", seed=seed)


__getattr__ = missing_names(__name__)
