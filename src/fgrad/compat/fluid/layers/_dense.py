"""Dense and convolutional layers. The classes of dygraph mode share their parts."""

import math
from typing import Any

import numpy as np

from fgrad.compat.arguments import listed
from fgrad.compat.fluid import initializer
from fgrad.compat.fluid._kernels import (
    check_floating,
    compute,
    kernel,
    plain,
)
from fgrad.compat.fluid._parameters import Owner
from fgrad.compat.fluid.core import EnforceNotMet
from fgrad.compat.fluid.layers._activations import activate
from fgrad.compat.fluid.layers._math import flattened_product
from fgrad.compat.fluid.layers._spatial import channel_axis, convolve, convolve_transposed
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning.arguments import per_axis


@kernel
def affine(bias: Array | None, *arguments: Any) -> Any:
    """The operands after the bias are inputs and their weights in turn."""
    *pairs, flatten_dims, act = arguments
    out = bias
    for x, weight in zip(pairs[::2], pairs[1::2]):
        product = flattened_product(x, weight, flatten_dims % x.ndim, 1)
        out = product if out is None else product + out
    assert out is not None
    return activate(out, act)


def fc(
    input: Any, size: int, num_flatten_dims: int = 1, param_attr: Any = None,
    bias_attr: Any = None, act: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    """A dense layer over the axes from `num_flatten_dims` on. Each input has its own weights."""
    owner, inputs, attrs, pairs = Owner("fc", name), listed(input), listed(param_attr), []
    for x, attr in zip(inputs, attrs * len(inputs) if len(attrs) == 1 else attrs, strict=True):
        check_floating("fc", x)
        features = x.shape[num_flatten_dims:]
        count = -1 if -1 in features else math.prod(features)
        pairs += [x, owner.parameter(attr, (count, size), x.dtype)]
    bias = owner.parameter(bias_attr, (size,), inputs[0].dtype, True)
    return compute(affine, (bias, *pairs), num_flatten_dims, act, name=owner.name)


def filter_parameters(
    owner: Owner, channels: int, filters: int, size: Any, groups: int, param_attr: Any,
    bias_attr: Any, dtype: Any, transposed: bool = False,
) -> tuple[Any, Any]:  # fmt: skip
    window = per_axis(size, 2)
    if channels > 0 and (channels % groups or filters % groups):
        problem = f"{groups} groups cannot share {channels} channels and {filters} filters."
        raise located(EnforceNotMet, problem)
    if transposed:
        weight = owner.parameter(param_attr, (channels, filters // groups, *window), dtype)
    else:
        usual = initializer.Normal(0.0, math.sqrt(2 / abs(channels * math.prod(window))))
        shape = filters, channels // groups, *window
        weight = owner.parameter(param_attr, shape, dtype, default=usual)
    return weight, owner.parameter(bias_attr, (filters,), dtype, True)


def conv2d(
    input: Any, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0,
    dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
    use_cudnn: bool = True, act: str | None = None, name: str | None = None,
    data_format: str = "NCHW",
) -> Any:  # fmt: skip
    check_floating("conv2d", input)
    owner, groups = Owner("conv2d", name), groups or 1
    sizes = input.shape[channel_axis(data_format)], num_filters, filter_size, groups
    parameters = filter_parameters(owner, *sizes, param_attr, bias_attr, input.dtype)
    attributes = plain((stride, padding, dilation, groups, act, data_format))
    return compute(convolve, (input, *parameters), *attributes, name=owner.name)


def conv2d_transpose(
    input: Any, num_filters: int, output_size: Any = None, filter_size: Any = None,
    padding: Any = 0, stride: Any = 1, dilation: Any = 1, groups: int | None = None,
    param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True, act: str | None = None,
    name: str | None = None, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    """Without a `filter_size`, the filters have the size that gives `output_size`."""
    check_floating("conv2d_transpose", input)
    owner, groups, axis = Owner("conv2d_transpose", name), groups or 1, channel_axis(data_format)
    if filter_size is None:
        if output_size is None:
            raise located(ValueError, "output_size must be set when filter_size is None.")
        space = np.delete(input.shape, [0, axis])
        reach = output_size - (space - 1) * stride + 2 * np.array(per_axis(padding, 2))
        filter_size = ((reach - 1) // dilation + 1).tolist()
    sizes = input.shape[axis], num_filters, filter_size, groups
    parameters = filter_parameters(owner, *sizes, param_attr, bias_attr, input.dtype, True)
    attributes = plain((output_size, stride, padding, dilation, groups, act, data_format))
    return compute(convolve_transposed, (input, *parameters), *attributes, name=owner.name)
