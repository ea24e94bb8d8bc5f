"""`torch.autograd.Function`: a user's forward and backward, as one node of the graph."""

import copy
from typing import Any

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import Tensor
from fgrad.core.devices import is_traced
from fgrad.core.errors import located
from fgrad.facade.custom import custom_node
from fgrad.facade.modes import is_grad_enabled, no_grad

__getattr__ = missing_names(__name__)


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def _needs_gradient(x: Any) -> bool:
    """A traced tensor may be differentiated by a transform, of which `requires_grad` is unaware."""
    if not _is_tensor(x) or not x.array_type.inexact:
        return False
    return bool(x.requires_grad or is_traced(x._payload()))


def _replaced(values: Any, is_replaced: Any, replacements: Any) -> tuple[Any, ...]:
    remaining = iter(replacements)
    return tuple(next(remaining) if is_replaced(x) else x for x in values)


class FunctionCtx:
    def __init__(self, args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(map(_needs_gradient, args))
        self.saved_tensors: tuple[Any, ...] = ()
        self._constants: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        if not all(x is None or _is_tensor(x) for x in tensors):
            problem = "save_for_backward can only save tensors and None."
            raise located(TypeError, problem, "Keep other values as attributes of ctx.")
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._constants = tensors


class Function:
    @staticmethod
    def forward(*args: Any) -> Any:
        raise located(NotImplementedError, "a Function must define a static method forward.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise located(NotImplementedError, "a Function must define a static method backward.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        context, setup = FunctionCtx(args), getattr(cls, "setup_context", None)
        with no_grad():
            result = cls.forward(*args) if setup else cls.forward(context, *args)
            if setup:
                setup(context, args, result)
        if not (is_grad_enabled() and any(context.needs_input_grad)):
            return result
        results = result if isinstance(result, tuple) else (result,)
        # The graph keeps the saved tensors; the context must not, or they would outlive backward.
        saved, constants = context.saved_tensors, {id(x) for x in context._constants}
        context.saved_tensors = context._constants = ()

        def is_output(x: Any) -> Any:
            return _is_tensor(x) and x.array_type.inexact and id(x) not in constants

        outputs = list(filter(is_output, results))
        inputs, slots = list(map(_is_tensor, args)), [x is not None or None for x in saved]
        blanks = [
            is_output(x) or (x.new_zeros(x.shape) if _is_tensor(x) else None) for x in results
        ]

        def backward(snapshots: Any, grads: Any) -> list[Any]:
            restored = copy.copy(context)
            restored.saved_tensors = _replaced(slots, bool, snapshots)
            found = cls.backward(restored, *_replaced(blanks, lambda x: x is True, grads))
            found = found if isinstance(found, tuple) else (found,)
            if len(found) < len(inputs) or any(x is not None for x in found[len(inputs) :]):
                problem = f"{cls.__name__}.backward returned {len(found)} gradient(s)"
                raise located(RuntimeError, f"{problem} for {len(inputs)} argument(s) of forward.")
            return [each for each, is_tensor in zip(found, inputs) if is_tensor]

        tensors, kept = list(filter(_is_tensor, args)), list(filter(_is_tensor, saved))
        tracked = custom_node(f"{cls.__name__}Backward", tensors, outputs, kept, backward)
        results = _replaced(results, is_output, tracked)
        return results if isinstance(result, tuple) else results[0]
