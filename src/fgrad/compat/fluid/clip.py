"""Clipping of gradients, for an optimizer's `grad_clip`."""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.compat.fluid._kernels import compute, plain
from fgrad.compat.fluid._refusals import missing_names
from fgrad.compat.fluid.backward import names_of
from fgrad.compat.fluid.framework import Program, default_main_program
from fgrad.compat.fluid.layers import _math
from fgrad.compat.graph.training import within_norm
from fgrad.core.errors import located
from fgrad.learning import clipping

__getattr__ = missing_names(__name__)

Pairs = Sequence[tuple[Any, Any]]
Filter = Callable[[Any], bool] | None


class GradientClipBase:
    """`need_clip(parameter)` says whether a parameter's gradient takes part."""

    def __init__(self, need_clip: Filter = None) -> None:
        self.need_clip = need_clip or (lambda parameter: True)

    def clipped(self, gradients: list[Any]) -> Sequence[Any]:
        raise NotImplementedError

    def __call__(self, params_grads: Pairs) -> list[tuple[Any, Any]]:
        pairs = list(params_grads)
        chosen = [
            n for n, (x, slope) in enumerate(pairs) if slope is not None and self.need_clip(x)
        ]
        for n, gradient in zip(chosen, chosen and self.clipped([pairs[n][1] for n in chosen])):
            pairs[n] = pairs[n][0], gradient
        return pairs


class GradientClipByValue(GradientClipBase):
    def __init__(self, max: float, min: float | None = None, need_clip: Filter = None) -> None:
        super().__init__(need_clip)
        self.min, self.max = -max if min is None else min, max

    def clipped(self, gradients: list[Any]) -> Sequence[Any]:
        return [_math.clip(each, self.min, self.max) for each in gradients]


class GradientClipByNorm(GradientClipBase):
    """Each gradient on its own."""

    def __init__(self, clip_norm: float, need_clip: Filter = None) -> None:
        super().__init__(need_clip)
        self.clip_norm = clip_norm

    def clipped(self, gradients: list[Any]) -> Sequence[Any]:
        return [_math.clip_by_norm(each, self.clip_norm) for each in gradients]


def _clip_by_global_norm(*arguments: Any) -> list[Any]:
    *gradients, limit = arguments
    norm = clipping.global_norm(gradients)
    return [within_norm(each, norm, limit) for each in gradients]


class GradientClipByGlobalNorm(GradientClipByNorm):
    """All gradients together."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", need_clip: Filter = None
    ) -> None:
        super().__init__(clip_norm, need_clip)

    def clipped(self, gradients: list[Any]) -> Sequence[Any]:
        return compute(_clip_by_global_norm, gradients, plain(self.clip_norm))  # type: ignore[no-any-return]


def set_gradient_clip(
    clip: GradientClipBase, param_list: Any = None, program: Program | None = None
) -> None:
    """Clip these parameters, by default all so far, in an optimizer that has no `grad_clip`."""
    if not isinstance(clip, GradientClipBase):
        raise located(TypeError, f"`clip` must be a GradientClipBase, not {type(clip).__name__}.")
    block = (program or default_main_program()).global_block()
    for name in names_of(block.all_parameters() if param_list is None else param_list):
        block.var(name).gradient_clip_attr = clip  # type: ignore[attr-defined]
