"""State that compiled code keeps up with: cells, flags, and items of dicts.

When nothing is being compiled, these are plain reads and writes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

from fgrad.core.array import EAGER, Array
from fgrad.core.capture import (
    Address,
    Capture,
    Condition,
    Reader,
    current_capture,
    here,
    weak_address,
)
from fgrad.core.conversion import as_array, contiguous
from fgrad.core.errors import TracedValueError, located
from fgrad.core.memory import rewire
from fgrad.core.stateful import Change, Stateful
from fgrad.core.tracing import STATE
from fgrad.core.types import PYTHON_SCALAR_TYPES


def is_capturing() -> bool:
    """Whether `jit` is tracing the code that is running now."""
    return current_capture() is not None


class CellNotCarried(TracedValueError):
    """A traced body set a cell. Control flow catches this, and carries the cell."""

    cell: Cell


class Cell(Stateful):
    """Holds an array or a Python number. Compiled code reads it, and writes it, at each call."""

    def __init__(self, value: Any) -> None:
        self._set(value)
        self._home = STATE.staging.level  # In the trace that made it, it is free to change.
        capture = current_capture()
        if capture is not None:
            capture.add(self)

    def get(self) -> Any:
        return here(self)._value

    def set(self, value: Any) -> None:
        target = here(self)
        if STATE.staging is not EAGER and not target._can_change():
            error = located(
                CellNotCarried,
                f"state cannot change inside {STATE.staging.name} while it is traced.",
                "For random numbers, as in dropout, pass a key in and use the pure function.",
                "For other state, return the new value and set it outside.",
            )
            error.cell = self
            raise error
        target._set(value)

    def _can_change(self) -> bool:
        """Whether a change made in the innermost trace would happen each time that it runs."""
        capture, staging = current_capture(), STATE.staging
        if capture is None:
            return staging.level == self._home or staging.name not in ("scan", "while_loop")
        return staging.level in (self._home, capture.trace.level)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell, (self.get(),)

    def __repr__(self) -> str:
        return f"Cell({self.get()!r})"

    def _set(self, value: Any) -> None:
        if type(value) is not Array and type(value) not in PYTHON_SCALAR_TYPES:
            value = value._payload() if isinstance(value, Stateful) else as_array(value)
        self._value = value

    def _set_number(self, value: Array) -> None:
        self._set(value.value.item() if type(value) is Array else value)

    def _payload(self) -> Array:
        return as_array(self.get())

    _snapshot = _payload

    def _fetch(self) -> Any:
        return self._value

    def _settle(self) -> None:
        if type(self._value) is Array:
            self._value = contiguous(self._value)

    def _stand_in(self, value: Array, capture: Capture, address: Address) -> Cell:
        stand_in = Cell(value)
        stand_in._home = capture.trace.level
        return stand_in

    def _changes(self, value: Array | None) -> Iterable[Change]:
        if value is None:
            self._born = None
        elif self._value is value:
            return []
        now = as_array(self._value)
        return [Change(Cell._set_number if now.type.weak else Cell._set, now)]

    def _reviver(self) -> Callable[[Array], Any]:
        return Cell


class CarriedCell(Cell):
    """Stands in for a cell within one body of a loop or a branch."""

    def __init__(self, value: Any) -> None:
        self._set(value)
        self._home = STATE.staging.level

    def _can_change(self) -> bool:
        return STATE.staging.level == self._home


class _Item(Cell):
    """A view of a number in a dict."""

    def __init__(self, mapping: Mapping[Any, Any], key: Any) -> None:
        self.mapping, self.key = mapping, key

    def get(self) -> Any:
        return self.mapping[self.key]

    _fetch = get

    def _settle(self) -> None:
        pass


def live_item(mapping: Mapping[Any, Any], key: Any) -> Any:
    """`mapping[key]`, a number. Compiled code reads it afresh, so a new value costs nothing."""
    capture, value = current_capture(), mapping[key]
    if capture is None or isinstance(value, Stateful):
        return watch_item(mapping, key)
    if (id(mapping), key) not in capture.items:
        address = Address(_Item(mapping, key))
        capture.items[id(mapping), key] = capture.new_input(address, as_array(value))
    return capture.items[id(mapping), key]


def _announcing(name: str) -> Callable[..., Any]:
    def method(self: WatchedDict, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(defaultdict, name)(self, *args, **kwargs)
        finally:
            if self.is_pinned:
                rewire()

    return method


class WatchedDict(defaultdict[Any, Any]):
    """A dict that announces its changes, so compiled code need not check its items at each call."""

    is_pinned = False
    __setitem__, __delitem__ = _announcing("__setitem__"), _announcing("__delitem__")
    __ior__, update = _announcing("__ior__"), _announcing("update")
    pop, popitem = _announcing("pop"), _announcing("popitem")
    clear, setdefault = _announcing("clear"), _announcing("setdefault")

    def __repr__(self) -> str:
        return repr(dict(self))


def _guard(
    owner: Any, key: Hashable, read: Reader | None, value: Any, is_announced: bool = False
) -> None:
    """Only the first read counts: a later one may see what the function itself has set.

    With no reader, `owner` is a mapping.
    """
    capture = current_capture()
    if capture is not None:
        capture.touch()
        place = id(owner), key
        if place not in capture.conditions and place not in capture.assignments:
            label = f"`{key}`" if isinstance(key, str) else "an item"
            name = f"{label} of a {type(owner).__name__} changed"
            address = weak_address(owner) if read else Address(key)
            if isinstance(owner, WatchedDict):
                owner.is_pinned = is_announced = True
            capture.conditions[place] = Condition(
                name, address, read or owner.get, value, is_announced
            )


def watch(owner: Any, name: str, is_announced: bool = False) -> Any:
    """An attribute that the code may branch on: `jit` compiles a version for each value.

    If its owner announces each change with `rewire`, calls need not check it.
    """
    value = getattr(owner, name)
    _guard(owner, name, attrgetter(name), value, is_announced)
    return value


def watch_item(mapping: Mapping[Any, Any], key: Any) -> Any:
    """Like `watch`, for `mapping[key]`."""
    value = mapping[key]
    _guard(mapping, key, None, value)
    return value


class Flag:
    """An attribute that is watched when it is read, and that compiled code sets again."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.slot = name, f"_flag_{name}"
        self.read = attrgetter(self.slot)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = self.read(instance)
        _guard(instance, self.name, self.read, value)
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        capture = current_capture()
        if capture is not None:
            capture.touch()
            change = Change(partial(self._put, value))
            capture.assignments[id(instance), self.name] = weak_address(instance), change
        self._put(value, instance)

    def _put(self, value: Any, instance: Any, _: None = None) -> None:
        vars(instance)[self.slot] = value
