"""Normalization layers."""

from typing import Any, ClassVar

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.capture import current_capture
from fgrad.core.errors import TracedValueError, located
from fgrad.core.tracing import STATE
from fgrad.facade import initialization
from fgrad.facade.modules import functional
from fgrad.facade.modules.functional import compute
from fgrad.facade.modules.module import Module
from fgrad.learning import normalization
from fgrad.numpy.arguments import integers


class _Normalization(Module):
    def reset_parameters(self) -> None:
        for name, fill in (("weight", 1), ("bias", 0)):
            if self._parameters.get(name) is not None:
                initialization.constant_(self._parameters[name], fill)


class _BatchNorm(_Normalization):
    """A `momentum` of None makes the running statistics plain averages of all batches."""

    ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
        affine: bool = True, track_running_stats: bool = True,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = (num_features,) if affine else None
        self._add_parameters(device, dtype, weight=shape, bias=shape)
        zeros = self._constant((num_features,), 0, device, dtype)
        count = fnp.zeros((), np.int64, device=device)
        starts = {"running_mean": zeros, "running_var": zeros, "num_batches_tracked": count}
        for name, start in starts.items():
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        for name, fill in (("running_mean", 0), ("running_var", 1), ("num_batches_tracked", 0)):
            if self._buffers[name] is not None:
                initialization.constant_(self._buffers[name], fill)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, x: Any) -> Any:
        if x.ndim not in self.ranks:
            wanted = " or ".join(f"{rank}D" for rank in self.ranks)
            raise located(ValueError, f"expected {wanted} input (got {x.ndim}D input).")
        running = self.running_mean, self.running_var
        affine = self.weight, self.bias
        if not self.training and running[0] is not None:
            return functional.batch_norm(x, *running, *affine, eps=self.eps)
        if not self.track_running_stats or running[0] is None:
            return functional.batch_norm(x, None, None, *affine, True, eps=self.eps)
        if STATE.abstract:
            self._check_statistics_can_change()
        count = self.num_batches_tracked.array + 1
        momentum = 1 / count if self.momentum is None else self.momentum
        out = functional.batch_norm(x, *running, *affine, True, momentum, self.eps)
        self.num_batches_tracked.assign(count)
        return out

    def _check_statistics_can_change(self) -> None:
        """Only `jit` carries writes out. Any other trace would leave its values in the buffers."""
        capture = current_capture()
        has_stand_ins = STATE.scope is not capture
        if not has_stand_ins and (capture is None or STATE.staging is not capture.trace):
            raise located(
                TracedValueError,
                f"{type(self).__name__} cannot update its running statistics inside checkpoint, "
                "vmap, or a traced loop or branch.",
                "Call it outside, in eval() mode, or through functional_call.",
            )

    def extra_repr(self) -> str:
        settings = dict.fromkeys(("eps", "momentum", "affine", "track_running_stats"), ...)
        return self._describe("num_features", **settings)


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of (batch, channels) or (batch, channels, length)."""

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of (batch, channels, height, width)."""

    ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of (batch, channels, depth, height, width)."""

    ranks = (5,)


def _with_size(x: Array, weight: Any, bias: Any, function: Any, size: Any, eps: float) -> Any:
    return function(x, size, weight, bias, eps)


class LayerNorm(_Normalization):
    """Standardizes each example over its trailing axes."""

    def __init__(
        self, normalized_shape: Any, eps: Any = 1e-5, elementwise_affine: bool = True,
        bias: bool = True, device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.normalized_shape, self.eps = integers(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        shape = self.normalized_shape if elementwise_affine else None
        self._add_parameters(device, dtype, weight=shape, bias=shape if bias else None)
        self.reset_parameters()

    def forward(self, x: Any) -> Any:
        settings = normalization.layer_norm, self.normalized_shape, self.eps
        return compute(_with_size, (x, self.weight, self.bias), *settings)

    def extra_repr(self) -> str:
        return self._describe("normalized_shape", eps=..., elementwise_affine=...)


def _rms_norm(x: Array, weight: Any, shape: Any, eps: float | None) -> Any:
    return normalization.rms_norm(x, shape, weight, eps)


class RMSNorm(_Normalization):
    """Divides each example by its root mean square over the trailing axes."""

    def __init__(
        self, normalized_shape: Any, eps: float | None = None, elementwise_affine: bool = True,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        shape = self.normalized_shape = integers(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._add_parameters(device, dtype, weight=shape if elementwise_affine else None)
        self.reset_parameters()

    def forward(self, x: Any) -> Any:
        return compute(_rms_norm, (x, self.weight), self.normalized_shape, self.eps)

    def extra_repr(self) -> str:
        return self._describe("normalized_shape", eps=..., elementwise_affine=...)


class GroupNorm(_Normalization):
    """Standardizes each group of channels of each example."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise located(ValueError, f"{num_groups} groups do not divide {num_channels} channels.")
        self.num_groups, self.num_channels, self.eps, self.affine = (
            num_groups,
            num_channels,
            eps,
            affine,
        )
        shape = (num_channels,) if affine else None
        self._add_parameters(device, dtype, weight=shape, bias=shape)
        self.reset_parameters()

    def forward(self, x: Any) -> Any:
        settings = normalization.group_norm, self.num_groups, self.eps
        return compute(_with_size, (x, self.weight, self.bias), *settings)

    def extra_repr(self) -> str:
        return self._describe("num_groups", "num_channels", eps=..., affine=...)
