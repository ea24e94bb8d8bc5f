"""`tf.contrib.layers`: initializers, regularizers and the dense layer."""

from collections.abc import Callable
from typing import Any

from fgrad.compat.tf1 import _math, initializers, layers
from fgrad.compat.tf1._arrays import flatten  # noqa: F401
from fgrad.compat.tf1._refusals import missing_names, unsupported
from fgrad.compat.tf1._scopes import variable_scope
from fgrad.compat.tf1._tensor import convert_to_tensor
from fgrad.compat.tf1._types import float32
from fgrad.compat.tf1.nn._functions import l2_loss, relu
from fgrad.learning.arguments import one_of


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = float32) -> Any:
    return (initializers.glorot_uniform if uniform else initializers.glorot_normal)(seed, dtype)


def variance_scaling_initializer(
    factor: float = 2.0, mode: str = "FAN_IN", uniform: bool = False, seed: int | None = None,
    dtype: Any = float32,
) -> Any:  # fmt: skip
    one_of("mode", mode, "FAN_IN", "FAN_OUT", "FAN_AVG")
    distribution = "uniform" if uniform else "truncated_normal"
    return initializers.variance_scaling(factor, mode.lower(), distribution, seed, dtype)


class _FullyConnected(layers.Dense):
    def add_variable(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return super().add_variable({"kernel": "weights", "bias": "biases"}[name], *args, **kwargs)


def fully_connected(
    inputs: Any, num_outputs: int, activation_fn: Any = relu, normalizer_fn: Any = None,
    normalizer_params: Any = None, weights_initializer: Any = initializers.glorot_uniform,
    weights_regularizer: Any = None, biases_initializer: Any = initializers.zeros,
    biases_regularizer: Any = None, reuse: Any = None, *, trainable: bool = True, scope: Any = None,
) -> Any:  # fmt: skip
    unsupported("fully_connected", normalizer_fn=normalizer_fn, normalizer_params=normalizer_params)
    layer = _FullyConnected(
        num_outputs, activation_fn, biases_initializer is not None, weights_initializer,
        biases_initializer, weights_regularizer, biases_regularizer, trainable=trainable,
    )  # fmt: skip
    with variable_scope(scope, "fully_connected", reuse=reuse) as entered:
        return layer(convert_to_tensor(inputs), scope=entered)


def _regularizer(size: Callable[[Any], Any]) -> Callable[..., Any]:
    def regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
        is_off = isinstance(scale, float) and scale == 0
        return lambda weights: None if is_off else _math.multiply(size(weights), scale, scope)

    return regularizer


xavier_initializer_conv2d = xavier_initializer
l1_regularizer = _regularizer(lambda weights: _math.reduce_sum(_math.absolute(weights)))
l2_regularizer = _regularizer(l2_loss)
__getattr__ = missing_names(__name__)
