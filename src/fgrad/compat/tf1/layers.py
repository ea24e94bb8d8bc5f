"""`tf.layers`: operations together with the variables that they need."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.tf1 import initializers, nn
from fgrad.compat.tf1._arrays import Name, flatten, identity, shape  # noqa: F401
from fgrad.compat.tf1._graph import GraphKeys, add_to_collection
from fgrad.compat.tf1._indexing import where_v2
from fgrad.compat.tf1._layer import Layer
from fgrad.compat.tf1._math import tensordot
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1._tensor import Tensor, convert_to_tensor, op
from fgrad.compat.tf1._variables import assign_sub
from fgrad.compat.tf1.nn import _functions, _spatial
from fgrad.core.errors import located
from fgrad.learning.arguments import along, one_of, per_axis

Function = Callable[..., Any]


class Dense(Layer):
    channels, data_format = -1, "NHWC"

    def __init__(
        self, units: int, activation: Any = None, use_bias: bool = True,
        kernel_initializer: Any = None, bias_initializer: Any = initializers.zeros,
        kernel_regularizer: Any = None, bias_regularizer: Any = None,
        activity_regularizer: Any = None, kernel_constraint: Any = None,
        bias_constraint: Any = None, trainable: bool = True, name: Name = None, _reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(trainable, name, None, _reuse)
        self.units, self.use_bias = int(units), use_bias
        self.activation, self.activity_regularizer = _activation(activation), activity_regularizer
        keys = "initializer", "regularizer", "constraint"
        self._kernel = dict(zip(keys, (kernel_initializer, kernel_regularizer, kernel_constraint)))
        self._bias = dict(zip(keys, (bias_initializer, bias_regularizer, bias_constraint)))

    def kernel_shape(self, inputs: int) -> list[int]:
        return [inputs, self.units]

    def product(self, inputs: Any) -> Any:
        return tensordot(inputs, self.kernel, 1, "MatMul")

    def build(self, input_shape: Any) -> None:
        if input_shape.ndims is not None and input_shape.ndims < 2:
            problem = f"Input 0 of layer {self.name} needs at least 2 axes, not {input_shape}."
            raise located(ValueError, problem)
        sizes = self.kernel_shape(self.known_size(input_shape, self.channels))
        self.kernel = self.add_variable("kernel", sizes, **self._kernel)
        self.bias = self.add_variable("bias", [self.units], **self._bias) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        out = self.product(inputs)
        if self.bias is not None:
            out = _functions.bias_add(out, self.bias, self.data_format)
        out = self.activation(out) if self.activation else out
        if self.activity_regularizer:
            batch = op("Cast", lambda x: fnp.asarray(len(x), x.dtype), out)
            add_to_collection(
                GraphKeys.REGULARIZATION_LOSSES, self.activity_regularizer(out) / batch
            )
        return out


def _activation(activation: Any) -> Any:
    if not isinstance(activation, str):
        return activation
    return None if activation == "linear" else getattr(nn, activation)


def _format(data_format: str) -> str:
    one_of("data_format", data_format, "channels_last", "channels_first")
    return "NHWC" if data_format == "channels_last" else "NCHW"


class Conv2D(Dense):
    rank = 2

    def __init__(
        self, filters: int, kernel_size: Any, strides: Any = 1, padding: str = "valid",
        data_format: str = "channels_last", dilation_rate: Any = 1, *args: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(filters, *args, **kwargs)
        self.kernel_size, self.strides = (per_axis(x, self.rank) for x in (kernel_size, strides))
        self.padding, self.dilation_rate = padding.upper(), dilation_rate
        self.data_format = _format(data_format)
        self.channels = -1 if self.data_format == "NHWC" else 1

    def kernel_shape(self, inputs: int) -> list[int]:
        return [*self.kernel_size, inputs, self.units]

    def product(self, inputs: Any) -> Any:
        return getattr(_spatial, f"conv{self.rank}d")(
            inputs, self.kernel, self.strides, self.padding, data_format=self.data_format,
            dilations=self.dilation_rate,
        )  # fmt: skip


class Conv1D(Conv2D):
    rank = 1


class Conv3D(Conv2D):
    rank = 3


class Conv2DTranspose(Conv2D):
    def __init__(
        self, filters: int, kernel_size: Any, strides: Any = 1, padding: str = "valid",
        data_format: str = "channels_last", *args: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(filters, kernel_size, strides, padding, data_format, 1, *args, **kwargs)

    def kernel_shape(self, inputs: int) -> list[int]:
        return [*self.kernel_size, self.units, inputs]

    def product(self, inputs: Any) -> Any:
        given, first = shape(inputs), 1 if self.channels == -1 else 2
        sizes = [
            given[axis] * stride + (self.padding == "VALID") * max(size - stride, 0)
            for axis, (size, stride) in enumerate(zip(self.kernel_size, self.strides), first)
        ]
        sizes.insert(len(sizes) if self.channels == -1 else 0, self.units)
        return _spatial.conv2d_transpose(
            inputs, self.kernel, [given[0], *sizes], self.strides, self.padding, self.data_format
        )


class BatchNormalization(Layer):
    """The assignments to the moving statistics go into the collection UPDATE_OPS."""

    def __init__(
        self, axis: int = -1, momentum: Any = 0.99, epsilon: float = 1e-3, center: bool = True,
        scale: bool = True, beta_initializer: Any = initializers.zeros,
        gamma_initializer: Any = initializers.ones,
        moving_mean_initializer: Any = initializers.zeros,
        moving_variance_initializer: Any = initializers.ones, beta_regularizer: Any = None,
        gamma_regularizer: Any = None, *, trainable: bool = True, name: Name = None,
        fused: bool | None = None, _reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(trainable, name, None, _reuse)
        self.axis, self.momentum, self.epsilon, self.fused = axis, momentum, epsilon, fused
        self._parts = {
            "gamma": scale and {"initializer": gamma_initializer, "regularizer": gamma_regularizer},
            "beta": center and {"initializer": beta_initializer, "regularizer": beta_regularizer},
            "moving_mean": {"initializer": moving_mean_initializer, "trainable": False},
            "moving_variance": {"initializer": moving_variance_initializer, "trainable": False},
        }

    def build(self, input_shape: Any) -> None:
        size = [self.known_size(input_shape, self.axis)]
        self.gamma, self.beta, self.moving_mean, self.moving_variance = (
            self.add_variable(name, size, **options) if isinstance(options, dict) else None
            for name, options in self._parts.items()
        )

    def call(self, inputs: Any, training: Any = False) -> Any:
        rank = len(inputs.shape)
        axis, statistics = self.axis % rank, (self.moving_mean, self.moving_variance)
        if isinstance(training, Tensor) or training:
            seen = _functions.moments(inputs, [n for n in range(rank) if n != axis])
            # TensorFlow's kernel for images keeps the unbiased variance, and its others do not.
            is_fused = self.fused is not False and rank == 4 and axis in (1, 3)
            kept = seen[0], op("variance", _unbiased, seen[1], inputs) if is_fused else seen[1]
            for moving, value in zip(statistics, kept):
                change = where_v2(training, (moving - value) * (1 - self.momentum), 0)
                add_to_collection(GraphKeys.UPDATE_OPS, assign_sub(moving, change).op)
            statistics = tuple(where_v2(training, *pair) for pair in zip(seen, statistics))
        spread: Any = lambda x: op("Reshape", lambda x, like: along(x, axis, like, "it"), x, inputs)
        parts = [x if x is None else spread(x) for x in (*statistics, self.beta, self.gamma)]
        return _functions.batch_normalization(inputs, *parts, self.epsilon)  # type: ignore[call-arg]


def _unbiased(variance: Any, x: Any) -> Any:
    count = math.prod(x.shape) // variance.size
    return variance * (count / max(count - 1, 1))


def _as_function(layer: type[Layer]) -> Function:
    def apply(inputs: Any, *args: Any, reuse: Any = None, **kwargs: Any) -> Any:
        given = {"training": kwargs.pop("training")} if "training" in kwargs else {}
        return layer(*args, _reuse=reuse, **kwargs)(convert_to_tensor(inputs), **given)  # type: ignore[misc]

    return apply


dense, conv1d, conv2d, conv3d = map(_as_function, (Dense, Conv1D, Conv2D, Conv3D))
conv2d_transpose, batch_normalization = map(_as_function, (Conv2DTranspose, BatchNormalization))


def _pooling(pool: Function) -> Function:
    def apply(
        inputs: Any, pool_size: Any, strides: Any, padding: str = "valid",
        data_format: str = "channels_last", name: Name = None,
    ) -> Any:  # fmt: skip
        return pool(inputs, pool_size, strides, padding.upper(), _format(data_format), name)

    return apply


max_pooling1d, average_pooling1d = _pooling(_spatial.max_pool1d), _pooling(_spatial.avg_pool1d)
max_pooling2d, average_pooling2d = _pooling(_spatial.max_pool), _pooling(_spatial.avg_pool)
max_pooling3d, average_pooling3d = _pooling(_spatial.max_pool3d), _pooling(_spatial.avg_pool3d)


def dropout(
    inputs: Any, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None,
    training: Any = False, name: Name = None,
) -> Any:  # fmt: skip
    inputs = convert_to_tensor(inputs)
    if isinstance(training, Tensor):
        rate = where_v2(training, convert_to_tensor(rate, inputs.dtype), np.zeros(()))
    elif not training:
        return identity(inputs, name)
    return _functions.dropout(inputs, None, noise_shape, seed, name, rate)


__getattr__ = missing_names(__name__)
