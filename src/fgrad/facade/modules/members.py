"""How a module registers its parameters, buffers and children, and lists them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fgrad.core.array import Array
from fgrad.core.cells import is_capturing, watch
from fgrad.core.errors import located
from fgrad.core.memory import rewire
from fgrad.facade.base import BaseVariable
from fgrad.facade.variable import Variable

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_PLAIN = (bool, int, float, str, type(None))


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _unique(members: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = {id(None)}
    for name, member in members:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


# The modules that compiled code depends on, by their ids.
_watched: dict[int, weakref.ref[Any]] = {}


def _forget(key: int, _: Any) -> None:
    _watched.pop(key, None)
    rewire()


class Members:
    """The part of `Module` that sorts its attributes into three tables."""

    buffer_class: ClassVar[Any] = Variable
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _unsaved_buffers: set[str]
    # Counts changes to attributes and hooks. Code that was compiled before one is not reused.
    _revision: int

    def __init__(self) -> None:
        vars(self).update({name: {} for name in _REGISTRIES}, _unsaved_buffers=set(), _revision=0)

    # ---- attributes

    def _changed(self) -> None:
        vars(self)["_revision"] = vars(self).get("_revision", 0) + 1
        if id(self) in _watched:
            rewire()

    def _watch(self) -> None:
        """Under `jit`, make the code depend on the revision. Changes are announced to it."""
        if is_capturing():
            watch(self, "_revision", is_announced=True)
            if id(self) not in _watched:
                _watched[id(self)] = weakref.ref(self, partial(_forget, id(self)))

    def _holder(self, name: str) -> str | None:
        own = self.__dict__
        return next((table for table in _REGISTRIES if name in own.get(table, ())), None)

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for table in _REGISTRIES:
            if name in own.get(table, ()):
                self._watch()
                return own[table][name]
        advice = "" if "_modules" in own else ". Call super().__init__() first"
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'{advice}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "training":
            return object.__setattr__(self, name, value)
        is_parameter = isinstance(value, BaseVariable) and value.is_parameter
        table = (
            "_parameters" if is_parameter else "_modules" if isinstance(value, Members) else None
        )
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
        fits = isinstance(value, Members if table == "_modules" else BaseVariable)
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

    def add_module(self, name: str, module: Members | None) -> None:
        self._register("_modules", name, module)

    register_module = add_module

    # ---- walking

    def named_children(self) -> Iterator[tuple[str, Any]]:
        self._watch()
        return _unique(iter(self._modules.items()))

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """This module and all below it, parents first."""
        seen, waiting = set(), [(prefix, self)]
        while waiting:
            path, module = waiting.pop()
            if module is not None and not (remove_duplicate and id(module) in seen):
                seen.add(id(module))
                module._watch()
                yield path, module
                waiting += [(dotted(path, k), v) for k, v in reversed(module._modules.items())]

    def _members(self, table: str, prefix: str, recurse: bool, unique: bool) -> Iterator[Any]:
        modules = self.named_modules(prefix, unique) if recurse else [(prefix, self)]
        members = (
            (dotted(path, name), member)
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

    def children(self) -> Iterator[Any]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Any]:
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Any:
        """The member at a dotted path, such as "encoder.0"."""
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        return found

    get_parameter = get_buffer = get_submodule
