"""Layers that only remember the settings of a pure function: activations, pooling and losses.

Each class names its function, and its settings with their defaults in PyTorch's order.
"""

import inspect
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

from fgrad.core.array import Array
from fgrad.facade import initialization
from fgrad.facade.modules.functional import compute, elementwise
from fgrad.facade.modules.module import Module
from fgrad.learning import activations, losses, pooling
from fgrad.learning.arguments import one_of

_REQUIRED = inspect.Parameter.empty


class _Configured(Module):
    function: ClassVar[Any]
    _signature: ClassVar[inspect.Signature]
    _passed: ClassVar[list[str]]
    # PyTorch has arguments before these that fgrad lacks, so a position would mean another thing.
    _named_from: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, of: Callable[..., Any] | None = None, **defaults: Any) -> None:
        if of is not None:
            kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
            is_named = itertools.accumulate((k in cls._named_from for k in defaults), max)
            settings = [
                inspect.Parameter(name, kinds[named], default=default)
                for (name, default), named in zip(defaults.items(), is_named)
            ]
            cls.function, cls._signature = staticmethod(of), inspect.Signature(settings)
            cls._passed = [name for name in defaults if name != "inplace"]
            cls.__doc__ = cls.__doc__ or f"{cls.__name__}{cls._signature}\n\n{of.__doc__}"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            self._remember(name, value)

    def _remember(self, name: str, value: Any) -> None:
        setattr(self, name, tuple(value) if isinstance(value, list) else value)

    def _settings(self) -> list[Any]:
        return [getattr(self, name) for name in self._passed]


class _Layer(_Configured):
    inplace = False

    def forward(self, x: Any) -> Any:
        return elementwise(self.function, x, self.inplace, *self._settings())

    def extra_repr(self) -> str:
        shown = [f"{name}={value!r}" for name, value in zip(self._passed, self._settings())]
        return ", ".join(shown + ["inplace=True"] * self.inplace)


def _gelu(x: Array, approximate: str) -> Any:
    """`x` times the normal distribution function, or its "tanh" approximation."""
    one_of("approximate", approximate, "none", "tanh")
    return activations.gelu(x, approximate == "tanh")


def _class_axis(x: Array, dim: int | None) -> int:
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


def _softmax(x: Array, dim: int | None) -> Any:
    """Probabilities from logits, along an axis."""
    return activations.softmax(x, _class_axis(x, dim))


def _log_softmax(x: Array, dim: int | None) -> Any:
    """Log-probabilities from logits, along an axis."""
    return activations.log_softmax(x, _class_axis(x, dim))


# fmt: off
class ReLU(_Layer, of=activations.relu, inplace=False): ...
class ReLU6(_Layer, of=activations.relu6, inplace=False): ...
class LeakyReLU(_Layer, of=activations.leaky_relu, negative_slope=0.01, inplace=False): ...
class ELU(_Layer, of=activations.elu, alpha=1.0, inplace=False): ...
class CELU(_Layer, of=activations.celu, alpha=1.0, inplace=False): ...
class SELU(_Layer, of=activations.selu, inplace=False): ...
class GELU(_Layer, of=_gelu, approximate="none"): ...
class SiLU(_Layer, of=activations.silu, inplace=False): ...
class Mish(_Layer, of=activations.mish, inplace=False): ...
class Sigmoid(_Layer, of=activations.sigmoid): ...
class LogSigmoid(_Layer, of=activations.log_sigmoid): ...
class Tanh(_Layer, of=activations.tanh): ...
class Softplus(_Layer, of=activations.scaled_softplus, beta=1.0, threshold=20.0): ...
class Softsign(_Layer, of=activations.soft_sign): ...
class Hardtanh(_Layer, of=activations.hard_tanh, min_val=-1.0, max_val=1.0, inplace=False): ...
class Hardsigmoid(_Layer, of=activations.hard_sigmoid, inplace=False): ...
class Hardswish(_Layer, of=activations.hard_silu, inplace=False): ...
class GLU(_Layer, of=activations.glu, dim=-1): ...
class Softmax(_Layer, of=_softmax, dim=None): ...
class LogSoftmax(_Layer, of=_log_softmax, dim=None): ...
# fmt: on


class PReLU(Module):
    """`leaky_relu` with a trained slope: one in all, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self._add_parameters(device, dtype, weight=(num_parameters,))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        initialization.constant_(self.weight, self.init)

    def forward(self, x: Any) -> Any:
        return compute(activations.prelu, (x, self.weight))

    def extra_repr(self) -> str:
        return self._describe(num_parameters=...)


class _Pool(_Layer):
    def _remember(self, name: str, value: Any) -> None:
        super()._remember(name, self.kernel_size if name == "stride" and value is None else value)


class _MaxPool(_Pool):
    _named_from = ("ceil_mode",)


class _AveragePool(_Pool):
    def extra_repr(self) -> str:
        usual = {"ceil_mode": False, "count_include_pad": True, "divisor_override": None}
        return self._describe(kernel_size=..., stride=..., padding=..., **usual)


_WINDOW = {"kernel_size": _REQUIRED, "stride": None, "padding": 0}
_MAX = {**_WINDOW, "dilation": 1, "ceil_mode": False}
_AVERAGE = {**_WINDOW, "ceil_mode": False, "count_include_pad": True, "divisor_override": None}


# fmt: off
class MaxPool1d(_MaxPool, of=pooling.max_pool1d, **_MAX): ...
class MaxPool2d(_MaxPool, of=pooling.max_pool2d, **_MAX): ...
class MaxPool3d(_MaxPool, of=pooling.max_pool3d, **_MAX): ...
class AvgPool1d(_AveragePool, of=pooling.avg_pool1d, **_AVERAGE): ...
class AvgPool2d(_AveragePool, of=pooling.avg_pool2d, **_AVERAGE): ...
class AvgPool3d(_AveragePool, of=pooling.avg_pool3d, **_AVERAGE): ...
class AdaptiveMaxPool1d(_Layer, of=pooling.adaptive_max_pool1d, output_size=_REQUIRED): ...
class AdaptiveMaxPool2d(_Layer, of=pooling.adaptive_max_pool2d, output_size=_REQUIRED): ...
class AdaptiveMaxPool3d(_Layer, of=pooling.adaptive_max_pool3d, output_size=_REQUIRED): ...
class AdaptiveAvgPool1d(_Layer, of=pooling.adaptive_avg_pool1d, output_size=_REQUIRED): ...
class AdaptiveAvgPool2d(_Layer, of=pooling.adaptive_avg_pool2d, output_size=_REQUIRED): ...
class AdaptiveAvgPool3d(_Layer, of=pooling.adaptive_avg_pool3d, output_size=_REQUIRED): ...
# fmt: on


def _with_keywords(*arguments: Any) -> Any:
    """`function(prediction, target, **settings)`, where the settings that are arrays come first."""
    function, names, plain = arguments[-3:]
    return function(*arguments[:2], **dict(zip(names, arguments[2:-3] + plain)))


class _Loss(_Configured):
    """Weights are buffers, so they are saved and converted with the model."""

    _named_from = ("ignore_index", "reduction")

    def _remember(self, name: str, value: Any) -> None:
        if name.endswith("weight"):
            self.register_buffer(
                name, self.buffer_class(value) if isinstance(value, list) else value
            )
        else:
            setattr(self, name, value)

    def forward(self, input: Any, target: Any) -> Any:
        weights = self._buffers
        names = [name for name in self._passed if name not in weights]
        plain = tuple([getattr(self, name) for name in names])
        operands = input, target, *weights.values()
        return compute(_with_keywords, operands, self.function, (*weights, *names), plain)


_BY_CLASS = {"weight": None, "ignore_index": -100, "reduction": "mean"}
_BINARY = {"weight": None, "reduction": "mean"}


# fmt: off
class MSELoss(_Loss, of=losses.mse_loss, reduction="mean"): ...
class L1Loss(_Loss, of=losses.l1_loss, reduction="mean"): ...
class SmoothL1Loss(_Loss, of=losses.smooth_l1_loss, reduction="mean", beta=1.0): ...
class HuberLoss(_Loss, of=losses.huber_loss, reduction="mean", delta=1.0): ...
class CrossEntropyLoss(_Loss, of=losses.cross_entropy, **_BY_CLASS, label_smoothing=0.0): ...
class NLLLoss(_Loss, of=losses.nll_loss, **_BY_CLASS): ...
class BCELoss(_Loss, of=losses.binary_cross_entropy, **_BINARY): ...
class BCEWithLogitsLoss(_Loss, of=losses.binary_cross_entropy_with_logits, **_BINARY, pos_weight=None): ...  # noqa: E501
class KLDivLoss(_Loss, of=losses.kl_div, reduction="mean", log_target=False): ...
# fmt: on
