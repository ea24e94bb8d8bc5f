"""Common groups of layers."""

from typing import Any

from fgrad.compat.fluid._refusals import missing_names
from fgrad.compat.fluid.layers._dense import conv2d
from fgrad.compat.fluid.layers._dropout import dropout
from fgrad.compat.fluid.layers._normalization import batch_norm
from fgrad.compat.fluid.layers._spatial import pool2d
from fgrad.core.errors import located

__getattr__ = missing_names(__name__)


def simple_img_conv_pool(
    input: Any, num_filters: int, filter_size: Any, pool_size: Any, pool_stride: Any,
    pool_padding: Any = 0, pool_type: str = "max", global_pooling: bool = False,
    conv_stride: Any = 1, conv_padding: Any = 0, conv_dilation: Any = 1, conv_groups: int = 1,
    param_attr: Any = None, bias_attr: Any = None, act: str | None = None, use_cudnn: bool = True,
) -> Any:  # fmt: skip
    """A convolution, and then pooling."""
    spacing = conv_stride, conv_padding, conv_dilation, conv_groups
    out = conv2d(input, num_filters, filter_size, *spacing, param_attr, bias_attr, act=act)
    return pool2d(out, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Any, conv_num_filter: Any, pool_size: Any, conv_padding: Any = 1,
    conv_filter_size: Any = 3, conv_act: str | None = None, param_attr: Any = None,
    conv_with_batchnorm: Any = False, conv_batchnorm_drop_rate: Any = 0.0, pool_stride: Any = 1,
    pool_type: str = "max", use_cudnn: bool = True,
) -> Any:  # fmt: skip
    """Convolutions, with batch normalization and dropout if asked for, and then pooling."""
    count = len(conv_num_filter)
    given = (
        conv_filter_size,
        conv_padding,
        param_attr,
        conv_with_batchnorm,
        conv_batchnorm_drop_rate,
    )
    settings = [each if isinstance(each, (list, tuple)) else [each] * count for each in given]
    if any(len(each) != count for each in settings):
        raise located(ValueError, f"a list of settings needs one for each of {count} convolutions.")
    for filters, size, padding, attr, normalizes, drop_rate in zip(conv_num_filter, *settings):
        act = None if normalizes else conv_act
        input = conv2d(input, filters, size, padding=padding, param_attr=attr, act=act)
        if normalizes:
            input = batch_norm(input, conv_act)
            input = dropout(input, drop_rate) if drop_rate else input
    return pool2d(input, pool_size, pool_type, pool_stride)
