"""Filling a variable in place, with the names and meaning of `torch.nn.init`.

Weights are (outputs, inputs, *window). Each function returns the variable.
"""

import math
from typing import Any

import numpy as np

from fgrad import random
from fgrad.core.errors import located
from fgrad.facade.base import BaseVariable
from fgrad.facade.modes import no_grad
from fgrad.facade.randomness import next_key
from fgrad.learning import initializers
from fgrad.learning.arguments import one_of

_GAINS = {"sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75, "linear": 1.0} | {
    f"{kind}{rank}d": 1.0 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for an activation."""
    one_of("nonlinearity", nonlinearity, "leaky_relu", *_GAINS)
    slope = 0.01 if param is None else param
    return _GAINS.get(nonlinearity) or math.sqrt(2 / (1 + slope**2))


def constant_(tensor: BaseVariable, val: Any) -> Any:
    """Fill with `val`."""
    with no_grad():
        return tensor.assign(val)


def zeros_(tensor: BaseVariable) -> Any:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: BaseVariable) -> Any:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: BaseVariable) -> Any:
    """Fill a matrix, which need not be square, with the identity."""
    if tensor.ndim != 2:
        raise located(ValueError, f"eye_ fills a matrix, not {tensor.array_type}.")
    return constant_(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def _drawn(tensor: BaseVariable, initializer: initializers.Initializer, shift: float = 0) -> Any:
    values = initializer(next_key(), tuple(tensor.shape), tensor.array_type.dtype)
    return constant_(tensor, values + shift if shift else values)


def uniform_(tensor: BaseVariable, a: float = 0.0, b: float = 1.0) -> Any:
    """Uniform between `a` and `b`."""
    return _drawn(tensor, lambda key, shape, dtype: random.uniform(key, shape, dtype, a, b))


def normal_(tensor: BaseVariable, mean: float = 0.0, std: float = 1.0) -> Any:
    """Normal, with this mean and standard deviation."""
    return _drawn(tensor, initializers.normal(std), mean)


def trunc_normal_(
    tensor: BaseVariable, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Any:
    """Normal, within [a, b]. The bounds are values, not multiples of `std`."""
    lower, upper = (a - mean) / std, (b - mean) / std
    return _drawn(tensor, initializers.truncated_normal(std, None, lower, upper), mean)


def _scaled(tensor: BaseVariable, gain: float, mode: str, distribution: str) -> Any:
    return _drawn(tensor, initializers.variance_scaling(gain**2, mode, distribution, 1, 0))


def xavier_uniform_(tensor: BaseVariable, gain: float = 1.0) -> Any:
    """Uniform, with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return _scaled(tensor, gain, "fan_avg", "uniform")


def xavier_normal_(tensor: BaseVariable, gain: float = 1.0) -> Any:
    """Normal, with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return _scaled(tensor, gain, "fan_avg", "normal")


def kaiming_uniform_(
    tensor: BaseVariable, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Any:
    """Uniform, with variance `calculate_gain(nonlinearity, a)**2` over the fan of `mode`."""
    return _scaled(tensor, calculate_gain(nonlinearity, a), mode, "uniform")


def kaiming_normal_(
    tensor: BaseVariable, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Any:
    """Normal, with variance `calculate_gain(nonlinearity, a)**2` over the fan of `mode`."""
    return _scaled(tensor, calculate_gain(nonlinearity, a), mode, "normal")


def orthogonal_(tensor: BaseVariable, gain: float = 1.0) -> Any:
    """Orthonormal rows, or columns if those are fewer, times `gain`. Later axes are flattened."""
    return _drawn(tensor, initializers.orthogonal(gain, column_axis=0))
