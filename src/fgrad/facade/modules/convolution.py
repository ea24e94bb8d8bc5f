"""Convolutional layers."""

import math
from typing import Any, ClassVar

from fgrad.core.errors import located
from fgrad.facade.modules.dense import fill_uniformly
from fgrad.facade.modules.functional import compute
from fgrad.facade.modules.module import Module
from fgrad.learning import convolution
from fgrad.learning.arguments import one_of, per_axis


class _Convolution(Module):
    rank: ClassVar[int]
    function: ClassVar[Any]
    transposed: ClassVar[bool] = False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1,
        padding: Any = 0, dilation: Any = 1, groups: int = 1, bias: bool = True,
        padding_mode: str = "zeros", device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            problem = f"groups={groups} must divide {in_channels} and {out_channels} channels."
            raise located(ValueError, problem)
        modes = convolution.PADDING_MODES
        one_of("padding_mode", padding_mode, *modes[: 1 if self.transposed else None])
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation, self.output_padding = (
            per_axis(each, self.rank) for each in (kernel_size, stride, dilation, 0)
        )
        self.padding = padding if isinstance(padding, str) else per_axis(padding, self.rank)
        self.padding_mode = padding_mode
        first, second = (in_channels, out_channels)[:: 1 if self.transposed else -1]
        shape = first, second // groups, *self.kernel_size
        self._add_parameters(device, dtype, weight=shape, bias=(out_channels,) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly([self.weight, self.bias], math.prod(self.weight.shape[1:]))

    def forward(self, x: Any) -> Any:
        settings = self.stride, self.padding, self.dilation, self.groups, self.padding_mode
        return compute(type(self).function, (x, self.weight, self.bias), *settings)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self.rank, (1,) * self.rank
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        parts = [
            self._describe("in_channels", "out_channels", kernel_size=..., stride=..., **usual),
            "bias=False" if self.bias is None else "",
            self._describe(padding_mode="zeros"),
        ]
        return ", ".join(filter(None, parts))


class _TransposedConvolution(_Convolution):
    transposed = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1,
        padding: Any = 0, output_padding: Any = 0, groups: int = 1, bias: bool = True,
        dilation: Any = 1, padding_mode: str = "zeros", device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        sizes = in_channels, out_channels, kernel_size, stride, per_axis(padding, self.rank)
        super().__init__(*sizes, dilation, groups, bias, padding_mode, device, dtype)
        self.output_padding = per_axis(output_padding, self.rank)

    def forward(self, x: Any) -> Any:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return compute(type(self).function, (x, self.weight, self.bias), *settings)


class Conv1d(_Convolution):
    """Cross-correlation over (batch, channels, length)."""

    rank, function = 1, convolution.conv1d


class Conv2d(_Convolution):
    """Cross-correlation over (batch, channels, height, width)."""

    rank, function = 2, convolution.conv2d


class Conv3d(_Convolution):
    """Cross-correlation over (batch, channels, depth, height, width)."""

    rank, function = 3, convolution.conv3d


class ConvTranspose1d(_TransposedConvolution):
    """The adjoint of `Conv1d`."""

    rank, function = 1, convolution.conv_transpose1d


class ConvTranspose2d(_TransposedConvolution):
    """The adjoint of `Conv2d`."""

    rank, function = 2, convolution.conv_transpose2d


class ConvTranspose3d(_TransposedConvolution):
    """The adjoint of `Conv3d`."""

    rank, function = 3, convolution.conv_transpose3d
