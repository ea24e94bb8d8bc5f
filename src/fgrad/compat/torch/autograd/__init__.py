"""`torch.autograd`."""

import warnings
from typing import Any

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import Tensor
from fgrad.compat.torch.autograd import functional
from fgrad.compat.torch.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from fgrad.compat.torch.autograd.function import Function
from fgrad.compat.torch.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck
from fgrad.core.errors import located
from fgrad.facade import autograd as _facade
from fgrad.facade.modes import enable_grad, no_grad, set_grad_enabled

__getattr__ = missing_names(__name__)
__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "detect_anomaly", "enable_grad",
    "functional", "grad", "gradcheck", "gradgradcheck", "no_grad", "set_detect_anomaly",
    "set_grad_enabled",
]  # fmt: skip


class _Volatile(Tensor):
    """Nothing that is built on one is recorded."""

    rank, tracks = 2, False


class _VariableType(type):
    def __call__(cls, data: Any, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise located(
                TypeError, f"Variable data has to be a tensor, not {type(data).__name__}."
            )
        if volatile:
            warnings.warn("volatile is obsolete: use `with torch.no_grad():`.", stacklevel=2)
            if requires_grad:
                raise located(ValueError, "a Variable cannot be volatile and require grad.")
        return (_Volatile if volatile else Tensor)(data).requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """The old wrapper: it makes a new leaf that shares a tensor's memory."""


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    _facade.backward(tensors, grad_tensors, retain_graph, create_graph, inputs)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    unused = bool(allow_unused or materialize_grads)
    found = _facade.grad(outputs, inputs, grad_outputs, retain_graph, create_graph, unused)
    if not materialize_grads:
        return found
    return tuple(x.new_zeros(x.shape) if each is None else each for x, each in zip(inputs, found))
