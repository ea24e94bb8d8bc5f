"""Convolution and pooling, with TensorFlow's layouts and its "SAME" padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.tf1._arrays import Name
from fgrad.compat.tf1._creation import shaped
from fgrad.compat.tf1._refusals import either
from fgrad.compat.tf1._tensor import alike, of_kind, op
from fgrad.core.errors import located
from fgrad.learning import convolution, pooling
from fgrad.learning.arguments import one_of
from fgrad.transforms.reverse import vjp

Function = Callable[..., Any]
Sizes = tuple[int, ...]


class _Layout:
    """Where the channels are, and how the edges are padded."""

    def __init__(self, rank: int, data_format: str | None, padding: Any) -> None:
        space = "DHW"[-rank:]
        last, first = [f"N{space}C", "NHWC", None], [f"NC{space}", "NCHW"]
        one_of("data_format", data_format, *dict.fromkeys(last + first))
        self.rank, self.channels = rank, -1 if data_format in last else 1
        if isinstance(padding, str):
            one_of("padding", padding, "SAME", "VALID")
        self.padding = padding

    def spatial(self, entries: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(entries[1:-1] if self.channels == -1 else entries[2:])

    def per_axis(self, sizes: Any, name: str) -> Sizes:
        """From one number, one for each axis of space, or one for each axis."""
        given = np.ravel(1 if sizes is None else sizes).tolist()
        if len(given) == self.rank + 2 and given[0] == given[self.channels] == 1:
            given = list(self.spatial(given))
        if len(given) not in (1, self.rank) or min(given) < 1:
            problem = f"`{name}` must be positive, and 1 for the batch and the channels"
            raise located(ValueError, f"{problem}, but is {sizes}.")
        return tuple(given * (self.rank // len(given)))

    def padded(self, x: Any, spans: Sizes, strides: Sizes, fill: float = 0) -> Any:
        """`x` with its channels first, and its edges padded for windows of these spans."""
        if x.ndim != self.rank + 2:
            raise ValueError(f"Shape must be rank {self.rank + 2} but is rank {x.ndim}.")
        x = fnp.moveaxis(x, self.channels, 1)
        if self.padding == "VALID":
            return x
        widths = [
            (total // 2, total - total // 2)
            for length, span, stride in zip(x.shape[2:], spans, strides)
            for total in [max(span - (length % stride or stride), 0)]
        ]
        given = widths if self.padding == "SAME" else self.spatial(self.padding)
        return fnp.pad(x, [(0, 0), (0, 0), *given], constant_values=fill)

    def convolver(self, strides: Any, dilations: Any) -> Function:
        steps, gaps = self.per_axis(strides, "strides"), self.per_axis(dilations, "dilations")
        convolve = getattr(convolution, f"conv{self.rank}d")

        def apply(x: Any, kernel: Any) -> Any:
            if kernel.ndim != self.rank + 2:
                raise ValueError(f"the filter must be rank {self.rank + 2}.")
            spans = tuple((size - 1) * gap + 1 for size, gap in zip(kernel.shape, gaps))
            x = self.padded(x, spans, steps)
            groups, left_over = divmod(x.shape[1], kernel.shape[-2])
            if left_over or not groups:
                raise ValueError("the depth of the input is not a multiple of the filter's.")
            weights = fnp.moveaxis(kernel, (-1, -2), (0, 1))
            return fnp.moveaxis(
                convolve(x, weights, None, steps, 0, gaps, groups), 1, self.channels
            )

        return apply


def _convolution(rank: int) -> Function:
    def convolve(
        input: Any = None, filter: Any = None, strides: Any = None, padding: Any = None,
        use_cudnn_on_gpu: Any = True, data_format: str | None = None, dilations: Any = None,
        name: Name = None, filters: Any = None, *, value: Any = None, stride: Any = None,
    ) -> Any:  # fmt: skip
        """`filter` is (*window, channels, outputs)."""
        apply = _Layout(rank, data_format, padding or "").convolver(
            either(strides, stride), dilations
        )
        x, kernel = alike(either(input, value), either(filter, filters))
        x.set_shape([None] * (rank + 2))  # No other rank can run.
        return op(f"Conv{rank}D", apply, of_kind(x, "f", "a convolution"), kernel, name=name)

    return convolve


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))


def atrous_conv2d(value: Any, filters: Any, rate: int, padding: str, name: Name = None) -> Any:
    return conv2d(value, filters, 1, padding, dilations=rate, name=name)


def depthwise_conv2d(
    input: Any, filter: Any, strides: Any, padding: str, rate: Any = None, name: Name = None,
    data_format: str | None = None, dilations: Any = None,
) -> Any:  # fmt: skip
    apply = _Layout(2, data_format, padding).convolver(strides, either(dilations, rate))
    grouped = lambda x, kernel: apply(x, kernel.reshape(*kernel.shape[:2], 1, -1))
    return op("depthwise", grouped, *alike(input, filter), name=name)


def conv2d_transpose(
    value: Any = None, filter: Any = None, output_shape: Any = None, strides: Any = None,
    padding: str = "SAME", data_format: str = "NHWC", name: Name = None, input: Any = None,
    filters: Any = None, dilations: Any = None,
) -> Any:  # fmt: skip
    """The gradient of `conv2d` for an input of shape `output_shape`."""
    apply = _Layout(2, data_format, padding).convolver(strides, dilations)

    def spread(shape: Sizes, y: Any, kernel: Any) -> Any:
        return vjp(lambda x: apply(x, kernel), fnp.zeros(shape, y.dtype))[1](y)[0]

    given = alike(either(value, input), either(filter, filters))
    return shaped("conv2d_transpose", spread, output_shape, given, given[0].dtype, name)


def _pooling(type: str, rank: int) -> Function:
    def pool(
        value: Any = None, ksize: Any = None, strides: Any = None, padding: str = "",
        data_format: str | None = None, name: Name = None, input: Any = None,
    ) -> Any:  # fmt: skip
        layout = _Layout(rank, data_format, padding)
        window, steps = layout.per_axis(ksize, "ksize"), layout.per_axis(strides, "strides")
        reduce = getattr(pooling, f"{type[:3].lower()}_pool{rank}d")

        def apply(x: Any) -> Any:
            fill = -math.inf if type == "MaxPool" else 0
            padded = layout.padded(x, window, steps, fill)
            pooled = reduce(padded, window, steps)
            if type == "AvgPool" and padded.size != x.size:  # The padding does not count.
                sizes = [size if n else 1 for n, size in enumerate(x.shape)]
                sizes[layout.channels] = 1
                pooled /= reduce(
                    layout.padded(fnp.ones(sizes, x.dtype), window, steps), window, steps
                )
            return fnp.moveaxis(pooled, 1, layout.channels)

        return op(type, apply, of_kind(either(value, input), "f", type), name=name)

    return pool


max_pool1d, max_pool, max_pool3d = (_pooling("MaxPool", rank) for rank in (1, 2, 3))
avg_pool1d, avg_pool, avg_pool3d = (_pooling("AvgPool", rank) for rank in (1, 2, 3))


def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5,
    name: Name = None,
) -> Any:  # fmt: skip
    def normalized(x: Any) -> Any:
        squares = fnp.square(x).reshape(-1, 1, x.shape[-1])
        width = 2 * depth_radius + 1
        totals = pooling.avg_pool1d(squares, width, 1, depth_radius, divisor_override=1)
        return x * (bias + alpha * totals.reshape(x.shape)) ** -beta

    return op("LRN", normalized, of_kind(input, "f", "lrn"), name=name)
