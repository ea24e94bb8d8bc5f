"""`Module`, the base of every layer and model."""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from fgrad.core.array import Array
from fgrad.core.cells import Flag
from fgrad.core.conversion import as_array, filled
from fgrad.core.errors import located
from fgrad.core.types import FLOAT32, DType, array_type, checked_dtype
from fgrad.facade.base import BaseVariable
from fgrad.facade.modes import no_grad
from fgrad.facade.modules.members import Members, dotted
from fgrad.facade.parameters import zero_gradients
from fgrad.facade.variable import Parameter
from fgrad.primitives.elementwise import convert
from fgrad.transforms.transfers import device_name, gpu_name, to_device

Layer = TypeVar("Layer", bound="Module")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


class HookHandle:
    """Removes a hook, on `remove()` or at the end of a `with` block."""

    def __init__(self, module: Module, hooks: dict[HookHandle, Any], hook: Any) -> None:
        self.module, self.hooks = module, hooks
        hooks[self] = hook
        module._changed()

    def remove(self) -> None:
        self.hooks.pop(self, None)
        self.module._changed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def _value(x: Any) -> Array:
    return x.array if isinstance(x, BaseVariable) else as_array(x)


class Module(Members):
    """Subclass it, assign parameters and modules as attributes, and define `forward`.

    A dialect sets `parameter_class`, `buffer_class` and `resolve_dtype`, and lists in `variants`
    its own subclass of each layer that other layers build.
    """

    parameter_class: ClassVar[Any] = Parameter
    variants: ClassVar[dict[type, type]] = {}
    training = Flag()

    _forward_pre_hooks: dict[HookHandle, Any]
    _forward_hooks: dict[HookHandle, Any]

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(_forward_pre_hooks={}, _forward_hooks={})
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f'Module [{type(self).__name__}] has no "forward" function.')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._watch()
        if not self._forward_hooks and not self._forward_pre_hooks:
            return self.forward(*args, **kwargs)
        for hook in list(self._forward_pre_hooks.values()):
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        result = self.forward(*args, **kwargs)
        for hook in list(self._forward_hooks.values()):
            if (changed := hook(self, args, result)) is not None:
                result = changed
        return result

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """`hook(module, args)` runs before `forward`, and may return other arguments."""
        return HookHandle(self, self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """`hook(module, args, result)` runs after `forward`, and may return another result."""
        return HookHandle(self, self._forward_hooks, hook)

    # ---- what layers use to build themselves

    @classmethod
    def resolve_dtype(cls, dtype: Any) -> DType:
        return FLOAT32 if dtype is None else checked_dtype(dtype)

    def _constant(self, shape: Sequence[int], fill: float, device: Any, dtype: Any) -> Array:
        return to_device(filled(array_type(tuple(shape), self.resolve_dtype(dtype)), fill), device)

    def _add_parameters(self, device: Any, dtype: Any, **shapes: Sequence[int] | None) -> None:
        """Zeros of the given shapes. None registers a name as absent."""
        for name, shape in shapes.items():
            zeros = None if shape is None else self._constant(shape, 0, device, dtype)
            self.register_parameter(name, None if zeros is None else self.parameter_class(zeros))

    def _variant(self, layer: type[Layer]) -> Callable[..., Layer]:
        return self.variants.get(layer, layer)

    # ---- changing the whole tree

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children first."""
        for child in list(self.children()):
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise located(ValueError, f"the training mode is True or False, not {mode!r}.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze all parameters, or thaw them."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        zero_gradients(self.parameters(), set_to_none)

    def astype(self, dtype: Any) -> Self:
        """Convert the floating-point parameters, their gradients and the buffers, in place."""
        dtype = checked_dtype(dtype)
        if dtype.kind not in "fc":
            raise located(TypeError, f"a module's dtype must be floating-point, not {dtype}.")
        return self._convert(lambda x: convert(x, dtype) if x.type.inexact else x)

    def to(self, device: Any) -> Self:
        """Move the parameters, their gradients and the buffers to a device, in place."""
        name = device_name(device)
        return self._convert(lambda x: to_device(x, name))

    def cuda(self, device: Any = None) -> Self:
        return self.to(gpu_name(device))

    def cpu(self) -> Self:
        return self.to("cpu")

    def _convert(self, change: Callable[[Array], Array]) -> Self:
        for member in [*self.parameters(), *self.buffers()]:
            gradient = member.grad if member.is_leaf else None
            for each in (member, gradient) if isinstance(gradient, BaseVariable) else (member,):
                before = each.array
                if (after := change(before)) is not before:
                    each.data = each.result_class.wrap(after)
        return self

    # ---- state

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Any]:
        """Parameters and persistent buffers by name. The values share the module's memory."""
        return OrderedDict(
            (prefix + dotted(path, name), member if keep_vars else member.detach())
            for path, module in self.named_modules(remove_duplicate=False)
            for name, member in [*module._parameters.items(), *module._buffers.items()]
            if member is not None and name not in module._unsaved_buffers
        )

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Any:
        """Copy values in. Any problem raises an error that lists all of them, and nothing changes.

        Without `strict`, missing and unexpected keys are returned instead.
        """
        if not isinstance(state_dict, Mapping):
            raise located(TypeError, f"a state is a dict, not a {type(state_dict).__name__}.")
        own = Module.state_dict(self, keep_vars=True)
        missing = [key for key in own if key not in state_dict]
        unexpected = [key for key in state_dict if key not in own]
        problems = [
            f"{kind} key(s) in state_dict: {', '.join(map(repr, keys))}."
            for kind, keys in (("Missing", missing), ("Unexpected", unexpected))
            if keys and strict
        ]
        values = {}
        for key in [key for key in own if key in state_dict]:
            try:
                values[key] = value = _value(state_dict[key])
            except (TypeError, ValueError):
                problems.append(f"{key} is a {type(state_dict[key]).__name__}, not numbers.")
                continue
            if value.shape != (shape := own[key].array_type.shape):
                problems.append(f"size mismatch for {key}: got shape {value.shape}, need {shape}.")
        if problems:
            problem = f"Error(s) in loading state_dict for {type(self).__name__}; nothing changed."
            raise located(RuntimeError, problem, *problems)
        with no_grad():
            for key, value in values.items():
                own[key].assign(value)
        return IncompatibleKeys(missing, unexpected)

    # ---- printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _describe(self, *bare: str, **named: Any) -> str:
        """Attributes for `extra_repr`. A named one is left out while it has the value given."""
        shown = [
            f"{k}={getattr(self, k)}" for k, usual in named.items() if getattr(self, k) != usual
        ]
        return ", ".join([*[str(getattr(self, name)) for name in bare], *shown])

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines() + self._child_lines()
        if self._modules or len(lines) > 1:
            lines = ["", textwrap.indent("\n".join(lines), "  "), ""]
        return type(self).__name__ + "(" + "\n".join(lines) + ")"
