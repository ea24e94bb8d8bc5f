"""The layers that own their parameters. They are built from the same parts as `fluid.layers`."""

import math
from typing import Any

from fgrad.compat.arguments import listed
from fgrad.compat.fluid._kernels import check_variables, compute, plain
from fgrad.compat.fluid._refusals import missing_names, unsupported
from fgrad.compat.fluid.dygraph.layers import Layer
from fgrad.compat.fluid.framework import in_dygraph_mode
from fgrad.compat.fluid.layers import _dense, _dropout, _embedding, _normalization, _spatial
from fgrad.core.errors import located

__getattr__ = missing_names(__name__)


class Linear(Layer):
    """input @ weight + bias, with a weight of shape [input_dim, output_dim]."""

    def __init__(
        self, input_dim: int, output_dim: int, param_attr: Any = None, bias_attr: Any = None,
        act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        self.weight = self.create_parameter([input_dim, output_dim], param_attr, dtype)
        self.bias = self.create_parameter([output_dim], bias_attr, dtype, True)
        self._act = act

    def forward(self, input: Any) -> Any:
        check_variables("Linear", input=input)
        return compute(_dense.affine, (self.bias, input, self.weight), -1, self._act)


class Conv2D(Layer):
    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, stride: Any = 1,
        padding: Any = 0, dilation: Any = 1, groups: int | None = None, param_attr: Any = None,
        bias_attr: Any = None, use_cudnn: bool = True, act: str | None = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        form = self._owner, num_channels, num_filters, filter_size, groups or 1
        self.weight, self.bias = _dense.filter_parameters(*form, param_attr, bias_attr, dtype)
        self._attributes = plain((stride, padding, dilation, groups or 1, act, "NCHW"))

    def forward(self, input: Any) -> Any:
        check_variables("Conv2D", input=input)
        return compute(_spatial.convolve, (input, self.weight, self.bias), *self._attributes)


class Conv2DTranspose(Layer):
    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, output_size: Any = None,
        padding: Any = 0, stride: Any = 1, dilation: Any = 1, groups: int | None = None,
        param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
        act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        form = self._owner, num_channels, num_filters, filter_size, groups or 1
        self.weight, self.bias = _dense.filter_parameters(*form, param_attr, bias_attr, dtype, True)
        self._attributes = plain((output_size, stride, padding, dilation, groups or 1, act, "NCHW"))

    def forward(self, input: Any) -> Any:
        check_variables("Conv2DTranspose", input=input)
        operands = input, self.weight, self.bias
        return compute(_spatial.convolve_transposed, operands, *self._attributes)


class Pool2D(Layer):
    def __init__(
        self, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1,
        pool_padding: Any = 0, global_pooling: bool = False, use_cudnn: bool = True,
        ceil_mode: bool = False, exclusive: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        window = pool_size, pool_type, pool_stride, pool_padding, global_pooling
        self._attributes = plain((*window, use_cudnn, ceil_mode, None, exclusive))

    def forward(self, input: Any) -> Any:
        return _spatial.pool2d(input, *self._attributes)


class BatchNorm(Layer):
    """The running statistics are the parameters `_mean` and `_variance`, which are not trained."""

    def __init__(
        self, num_channels: int, act: str | None = None, is_test: bool = False,
        momentum: float = 0.9, epsilon: float = 1e-5, param_attr: Any = None,
        bias_attr: Any = None, dtype: Any = "float32", data_layout: str = "NCHW",
        in_place: bool = False, moving_mean_name: str | None = None,
        moving_variance_name: str | None = None, do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False, trainable_statistics: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        unsupported("BatchNorm", trainable_statistics=trainable_statistics)
        form, names = (self._owner, num_channels, dtype), (moving_mean_name, moving_variance_name)
        self.weight, self.bias = _normalization.scale_and_shift(*form, param_attr, bias_attr)
        self._mean, self._variance = _normalization.running_statistics(*form, *names)
        self._is_test, self._use_global_stats = is_test, use_global_stats
        self._attributes = plain((momentum, epsilon, _spatial.channel_axis(data_layout), act))

    def forward(self, input: Any) -> Any:
        check_variables("BatchNorm", input=input)
        operands = input, self.weight, self.bias, self._mean, self._variance
        is_test = _is_testing(self) or self._use_global_stats
        name = self.full_name()
        return _normalization.normalize_batch(operands, is_test, *self._attributes, name=name)


def _is_testing(layer: Layer) -> bool:
    """As in Fluid, `eval` decides in dygraph mode, and `is_test` in a program."""
    return not layer.training if in_dygraph_mode() else bool(layer._is_test)


class LayerNorm(Layer):
    def __init__(
        self, normalized_shape: Any, scale: bool = True, shift: bool = True, epsilon: float = 1e-5,
        param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        self._shape, self._attributes = listed(plain(normalized_shape)), plain((epsilon, act))
        attrs = param_attr if scale else False, bias_attr if shift else False
        size = math.prod(self._shape)
        self.weight, self.bias = _normalization.scale_and_shift(self._owner, size, dtype, *attrs)

    def forward(self, input: Any) -> Any:
        check_variables("LayerNorm", input=input)
        start = len(input.shape) - len(self._shape)
        if list(input.shape[start:]) != self._shape:
            problem = f"{input.name} has shape {input.shape}, which does not end in {self._shape}."
            raise located(ValueError, problem)
        operands = input, self.weight, self.bias
        return compute(_normalization.normalize_rows, operands, start, *self._attributes)


class Embedding(Layer):
    """With `is_sparse`, the weight's `gradient()` is a pair of values and row ids."""

    def __init__(
        self, size: Any, is_sparse: bool = False, is_distributed: bool = False,
        padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__()
        unsupported("Embedding", is_distributed=is_distributed)
        self.weight = self.create_parameter(size, param_attr, dtype)
        self._is_sparse, self._padding_idx = is_sparse, padding_idx

    def forward(self, input: Any) -> Any:
        return _embedding.look_up(input, self.weight, self._is_sparse, self._padding_idx)


class Dropout(Layer):
    def __init__(
        self, p: float = 0.5, seed: int | None = None,
        dropout_implementation: str = "downgrade_in_infer", is_test: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self._probability, self._is_test = p, is_test
        self._seed, self._implementation = seed, dropout_implementation

    def forward(self, input: Any) -> Any:
        settings = _is_testing(self), self._seed, self._implementation
        return _dropout.drop(input, self._probability, *settings)
