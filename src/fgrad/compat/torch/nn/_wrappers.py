"""Modules that only hold the settings of a function in `torch.nn.functional`."""

import inspect
from typing import Any

import fgrad.nn
from fgrad.compat.torch._refusals import unsupported
from fgrad.compat.torch._translation import Function
from fgrad.compat.torch.nn import functional
from fgrad.compat.torch.nn.modules import Module

_REQUIRED = inspect.Parameter.empty


def _wrapper(name: str, function: Function, **defaults: Any) -> type:
    """The settings follow the inputs in the function's arguments, in this order."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(k, kind, default=v) for k, v in defaults.items()]
    )

    class Wrapper(Module):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__()
            for setting, value in (defaults | signature.bind(*args, **kwargs).arguments).items():
                setattr(self, setting, value)

        def forward(self, *inputs: Any) -> Any:
            return function(*inputs, *[getattr(self, setting) for setting in defaults])

        def extra_repr(self) -> str:
            return self._describe(**dict.fromkeys(defaults))

    Wrapper.__name__ = Wrapper.__qualname__ = name
    Wrapper.__module__ = __package__
    return Wrapper


def _padding(rank: int, mode: str) -> Function:
    def pad(input: Any, padding: Any, value: float | None = None) -> Any:
        widths = (padding,) * 2 * rank if isinstance(padding, int) else padding
        return functional.pad(input, widths, mode, value)

    return pad


class _InstanceNorm(fgrad.nn.GroupNorm, Module):
    """Group normalization with one channel in each group."""

    rank: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = False,
        track_running_stats: bool = False,
        **options: Any,
    ) -> None:
        unsupported(type(self).__name__, track_running_stats=track_running_stats)
        super().__init__(num_features, num_features, eps, affine, **options)
        self.num_features = num_features

    def forward(self, x: Any) -> Any:
        return super().forward(x[None])[0] if x.ndim == self.rank + 1 else super().forward(x)

    def extra_repr(self) -> str:
        return self._describe("num_features", eps=..., affine=...)


_PADDING_MODES = {
    "Zero": "constant", "Constant": "constant", "Reflection": "reflect",
    "Replication": "replicate", "Circular": "circular",
}  # fmt: skip
_RESIZING = {"size": None, "scale_factor": None, "mode": "nearest", "align_corners": None}

WRAPPERS = [
    *[
        type(f"InstanceNorm{rank}d", (_InstanceNorm,), {"rank": rank, "__module__": __package__})
        for rank in (1, 2, 3)
    ],
    _wrapper("Upsample", functional.interpolate, **_RESIZING),
    _wrapper("PixelShuffle", functional.pixel_shuffle, upscale_factor=_REQUIRED),
    _wrapper("CosineSimilarity", functional.cosine_similarity, dim=1, eps=1e-8),
    _wrapper("PairwiseDistance", functional.pairwise_distance, p=2.0, eps=1e-6, keepdim=False),
    _wrapper("Softmin", functional.softmin, dim=None),
    _wrapper("Tanhshrink", functional.tanhshrink),
    _wrapper(
        "Threshold", functional.threshold, threshold=_REQUIRED, value=_REQUIRED, inplace=False
    ),
    *[
        _wrapper(
            f"{word}Pad{rank}d",
            _padding(rank, mode),
            **dict.fromkeys(["padding"] + ["value"] * (word == "Constant"), _REQUIRED),
        )
        for word, mode in _PADDING_MODES.items()
        for rank in (1, 2, 3)
    ],
]
