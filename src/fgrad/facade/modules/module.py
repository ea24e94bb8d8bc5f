"""`Module`, the base of every layer and model."""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from fgrad.core.array import Array
from fgrad.core.cells import Flag, watch
from fgrad.core.conversion import as_array, filled
from fgrad.core.errors import located
from fgrad.core.types import FLOAT32, DType, array_type, checked_dtype
from fgrad.facade.base import BaseVariable, substituted
from fgrad.facade.modes import no_grad
from fgrad.facade.parameters import zero_gradients
from fgrad.facade.variable import Parameter, Variable
from fgrad.primitives.elementwise import convert

Layer = TypeVar("Layer", bound="Module")
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_PLAIN = (bool, int, float, str, type(None))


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


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _value(x: Any) -> Array:
    return x.array if isinstance(x, BaseVariable) else as_array(x)


class Module:
    """Subclass it, assign parameters and modules as attributes, and define `forward`.

    A dialect sets `parameter_class`, `buffer_class` and `resolve_dtype`, and lists in `variants`
    its own subclass of each layer that other layers build.
    """

    parameter_class: ClassVar[Any] = Parameter
    buffer_class: ClassVar[Any] = Variable
    variants: ClassVar[dict[type, type]] = {}
    training = Flag()

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _unsaved_buffers: set[str]
    _forward_pre_hooks: dict[HookHandle, Any]
    _forward_hooks: dict[HookHandle, Any]
    # Counts changes to attributes and hooks. Code that was compiled before one is not reused.
    _revision: int

    def __init__(self) -> None:
        tables = (*_REGISTRIES, "_forward_pre_hooks", "_forward_hooks")
        vars(self).update({name: {} for name in tables}, _unsaved_buffers=set(), _revision=0)
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f'Module [{type(self).__name__}] has no "forward" function.')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        watch(self, "_revision")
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

    # ---- attributes

    def _changed(self) -> None:
        vars(self)["_revision"] = vars(self).get("_revision", 0) + 1

    def _holder(self, name: str) -> str | None:
        own = self.__dict__
        return next((table for table in _REGISTRIES if name in own.get(table, ())), None)

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for table in _REGISTRIES:
            if name in own.get(table, ()):
                watch(self, "_revision")
                return own[table][name]
        advice = "" if "_modules" in own else ". Call super().__init__() first"
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'{advice}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "training":
            return object.__setattr__(self, name, value)
        is_parameter = isinstance(value, BaseVariable) and value.is_parameter
        table = "_parameters" if is_parameter else "_modules" if isinstance(value, Module) else None
        if table := table or self._holder(name):
            return self._register(table, name, value)
        before = vars(self).get(name, self)
        object.__setattr__(self, name, value)
        equal = type(value) in _PLAIN and type(before) is type(value) and before == value
        if before is not value and not equal:
            self._changed()

    def __delattr__(self, name: str) -> None:
        if table := self._holder(name):
            del vars(self)[table][name]
        else:
            object.__delattr__(self, name)
        self._changed()

    def __dir__(self) -> list[str]:
        members = [name for table in _REGISTRIES for name in getattr(self, table)]
        return sorted([*super().__dir__(), *filter(str.isidentifier, members)])

    def _register(self, table: str, name: str, value: Any) -> None:
        members = getattr(self, table)
        if not isinstance(name, str) or not name or "." in name:
            raise located(KeyError, f"a member's name is a string without a dot, not {name!r}.")
        if table == "_buffers" and isinstance(value, (Array, np.ndarray)):
            value = value if isinstance(value, BaseVariable) else self.buffer_class(value)
        fits = isinstance(value, Module if table == "_modules" else BaseVariable)
        if value is not None and (not fits or (table == "_parameters" and not value.is_parameter)):
            problem = f"cannot assign a {type(value).__name__} as {table[1:-1]} '{name}'."
            raise located(TypeError, problem, f"Give a {table[1:-1]} or None.")
        if members.get(name, self) is value:
            return
        if self._holder(name) not in (None, table) or name in vars(self):
            delattr(self, name)
        members[name] = value
        self._changed()

    def register_parameter(self, name: str, param: Any) -> None:
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Keep a value that is not trained. It is in `state_dict` if it is persistent."""
        self._register("_buffers", name, tensor)
        (self._unsaved_buffers.discard if persistent else self._unsaved_buffers.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register("_modules", name, module)

    register_module = add_module

    # ---- what layers use to build themselves

    @classmethod
    def resolve_dtype(cls, dtype: Any) -> DType:
        return FLOAT32 if dtype is None else checked_dtype(dtype)

    def _constant(self, shape: Sequence[int], fill: float, device: Any, dtype: Any) -> Array:
        if device is not None and str(device).split(":")[0] != "cpu":
            raise located(RuntimeError, f"cannot use {device}: fgrad runs on the CPU, not CUDA.")
        return filled(array_type(tuple(shape), self.resolve_dtype(dtype)), fill)

    def _add_parameters(self, device: Any, dtype: Any, **shapes: Sequence[int] | None) -> None:
        """Zeros of the given shapes. None registers a name as absent."""
        for name, shape in shapes.items():
            zeros = None if shape is None else self._constant(shape, 0, device, dtype)
            self.register_parameter(name, None if zeros is None else self.parameter_class(zeros))

    def _variant(self, layer: type[Layer]) -> Callable[..., Layer]:
        return self.variants.get(layer, layer)

    # ---- walking

    def named_children(self) -> Iterator[tuple[str, Module]]:
        watch(self, "_revision")
        return _unique(iter(self._modules.items()))

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first."""
        seen, waiting = set(), [(prefix, self)]
        while waiting:
            path, module = waiting.pop()
            if module is not None and not (remove_duplicate and id(module) in seen):
                seen.add(id(module))
                watch(module, "_revision")
                yield path, module
                waiting += [(_joined(path, k), v) for k, v in reversed(module._modules.items())]

    def _members(self, table: str, prefix: str, recurse: bool, unique: bool) -> Iterator[Any]:
        modules = self.named_modules(prefix, unique) if recurse else [(prefix, self)]
        members = (
            (_joined(path, name), member)
            for path, module in modules
            for name, member in list(getattr(module, table).items())
            if member is not None
        )
        return _unique(members) if unique else members

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self._members("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self._members("_buffers", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Any]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Any]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Any:
        """The member at a dotted path, such as "encoder.0"."""
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        return found

    get_parameter = get_buffer = get_submodule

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
        for member in [*self.parameters(), *self.buffers()]:
            if member.array_type.inexact and member.array_type.dtype != dtype:
                gradient = member.grad if member.is_leaf else None
                for each in (member, gradient) if isinstance(gradient, BaseVariable) else (member,):
                    each.data = each.result_class.wrap(convert(each.array, dtype))
        return self

    # ---- state

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Any]:
        """Parameters and persistent buffers by name. The values share the module's memory."""
        return OrderedDict(
            (prefix + _joined(path, name), member if keep_vars else member.detach())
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


def _unique(members: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = {id(None)}
    for name, member in members:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


def functional_call(
    module: Module,
    values: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    strict: bool = False,
    return_buffers: bool = False,
) -> Any:
    """Call a module as a pure function of the given parameters and buffers.

    The module does not change. With `return_buffers`, the result comes in a pair with the buffers
    as the call left them, such as new running statistics.
    """
    tables = [values] if isinstance(values, Mapping) else values
    given = {name: value for table in tables for name, value in table.items()}
    buffers = dict(module.named_buffers(remove_duplicate=False))
    members = dict(module.named_parameters(remove_duplicate=False)) | buffers
    if unknown := [name for name in given if name not in members]:
        raise located(KeyError, f"{type(module).__name__} has no parameter or buffer {unknown}.")
    pairs = {id(members[name]): (members[name], value) for name, value in given.items()}
    if strict and (missing := [name for name, x in members.items() if id(x) not in pairs]):
        raise located(KeyError, f"no value was given for {missing}.")
    pairs = {id(buffer): (buffer, buffer.array) for buffer in buffers.values()} | pairs
    with substituted(list(pairs.values())) as stand_ins:
        result = module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    if not return_buffers:
        return result
    by_member = dict(zip(pairs, stand_ins))
    return result, {name: by_member[id(buffer)].array for name, buffer in buffers.items()}
