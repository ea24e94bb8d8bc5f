"""The queries and global switches at the top of a script."""

from typing import Any

import numpy as np

from fgrad.compat.torch._devices import CPU, Size, placement
from fgrad.compat.torch._dtypes import BY_NUMPY, common_dtype
from fgrad.compat.torch._random import default_generator
from fgrad.compat.torch._refusals import unsupported
from fgrad.compat.torch._tensor import Tensor
from fgrad.core.conversion import type_of
from fgrad.facade.modes import enable_grad, no_grad


def _result_type(tensor1: Any, tensor2: Any) -> Any:
    types = [x.array_type if isinstance(x, Tensor) else type_of(x) for x in (tensor1, tensor2)]
    return BY_NUMPY[common_dtype(*types)]


def _inference_mode(mode: Any = True) -> Any:
    return no_grad()(mode) if callable(mode) else no_grad() if mode else enable_grad()


def _always_so(setting: Any, **options: Any) -> None:
    """Results are deterministic, and products have full precision, whatever is asked."""


SETTINGS = {
    "is_tensor": lambda obj: isinstance(obj, Tensor),
    "result_type": _result_type,
    "broadcast_shapes": lambda *shapes: Size(np.broadcast_shapes(*shapes)),
    "inference_mode": _inference_mode,
    "default_generator": default_generator,
    "get_default_device": lambda: CPU,
    "set_default_device": lambda device: unsupported(
        "set_default_device", a_gpu=placement(device) not in (None, "cpu")
    ),
    "use_deterministic_algorithms": _always_so,
    "set_float32_matmul_precision": _always_so,
}
