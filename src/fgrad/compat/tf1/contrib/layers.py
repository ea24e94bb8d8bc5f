"""`tf.contrib.layers`: initializers and regularizers."""

from collections.abc import Callable
from typing import Any

from fgrad.compat.tf1 import _math, initializers
from fgrad.compat.tf1._arrays import flatten  # noqa: F401
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1._types import float32
from fgrad.compat.tf1.nn._functions import l2_loss


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = float32) -> Any:
    return (initializers.glorot_uniform if uniform else initializers.glorot_normal)(seed, dtype)


def _regularizer(size: Callable[[Any], Any]) -> Callable[..., Any]:
    def regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
        is_off = isinstance(scale, float) and scale == 0
        return lambda weights: None if is_off else _math.multiply(size(weights), scale, scope)

    return regularizer


xavier_initializer_conv2d = xavier_initializer
l1_regularizer = _regularizer(lambda weights: _math.reduce_sum(_math.absolute(weights)))
l2_regularizer = _regularizer(l2_loss)
__getattr__ = missing_names(__name__)
