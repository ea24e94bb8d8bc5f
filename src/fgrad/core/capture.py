"""Capturing the state that a function reads and writes while `jit` traces it.

The function works on stand-ins, so the real objects are untouched and other threads see nothing.
Values read become inputs, changes become outputs, and flags read become conditions.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self, TypeVar

from fgrad.core.array import Array
from fgrad.core.ir import Atom
from fgrad.core.staging import StagingTrace
from fgrad.core.stateful import Change, Stateful
from fgrad.core.tracing import STATE
from fgrad.core.types import ArrayType

Item = TypeVar("Item", bound=Stateful)
Reader = Callable[[Any], Any]

# As a condition's value: anything but None.
PRESENT = object()


class Address(NamedTuple):
    """How each call finds an object: it is `root`, or a leaf of the arguments, or a part of one."""

    root: Any = None
    argument: int | None = None
    part: Reader | None = None

    @property
    def is_fixed(self) -> bool:
        return self.argument is None and self.part is None

    def find(self, leaves: Any) -> Any:
        whole = self.root if self.argument is None else leaves[self.argument]
        return whole if self.part is None else self.part(whole)


def weak_address(owner: Any) -> Address:
    """An address that does not keep a module alive."""
    return Address(weakref.proxy(owner) if type(owner).__weakrefoffset__ else owner)


def _exists(address: Address) -> bool:
    try:
        return address.root.__class__ is not None
    except ReferenceError:
        return False


class Condition(NamedTuple):
    """`read(owner)` gave `value` when the function was traced."""

    name: str
    address: Address
    read: Reader
    value: Any
    is_wiring: bool = False  # For a pinned owner, it cannot change unless `Memory.wiring` does.


class Scope:
    """While it is entered, in this thread, some objects act as their stand-ins."""

    capture: Capture | None

    def __init__(self) -> None:
        self.parent: Scope | None = STATE.scope
        self.capture = self.parent.capture if self.parent else None
        self.stand_ins: dict[int, tuple[Any, Any]] = {}  # Keeps the real one, and so its id.

    def __enter__(self) -> Self:
        STATE.scope = self
        return self

    def __exit__(self, *_: object) -> None:
        STATE.scope = self.parent

    def resolve(self, x: Item) -> Item:
        found = self.stand_ins.get(id(x))
        if found is not None:
            return found[1]  # type: ignore[no-any-return]
        return x if self.parent is None else self.parent.resolve(x)


def current_capture() -> Capture | None:
    scope = STATE.scope
    return None if scope is None else scope.capture


def here(x: Item) -> Item:
    """The object that acts for `x` now."""
    scope = STATE.scope
    return x if scope is None else scope.resolve(x)


class StateTouched(BaseException):
    """Ends a trace that was to be pure. It is no `Exception`, so that no handler hides it."""


class Capture(Scope):
    """The record of one trace. If `pure`, it raises `StateTouched` rather than capture anything."""

    def __init__(self, trace: StagingTrace, pure: bool) -> None:
        super().__init__()
        self.capture, self.trace, self.pure = self, trace, pure
        self.inputs: list[Address] = []  # Of those that follow the arguments.
        self.types: list[ArrayType] = []
        self.conditions: dict[Hashable, Condition] = {}
        self.assignments: dict[Hashable, tuple[Address, Change]] = {}
        self.items: dict[Hashable, Array] = {}
        self.kept: list[Any] = []  # Alive until the function returns, and no longer.
        self.ran_backward = False
        # By equation number: what that copy is to read instead, if the whole is differentiated.
        self.originals: dict[int, Atom] = {}
        self._touched: list[tuple[Address, Stateful, Array]] = []
        self._arguments: dict[int, tuple[Address, Any]] = {}
        self._made: list[weakref.ref[Stateful]] = []

    def touch(self) -> None:
        if self.pure:
            raise StateTouched

    def outside(self, read: Callable[[], Any]) -> Any:
        """Read the real objects, and not their stand-ins."""
        scope, STATE.scope = STATE.scope, None
        try:
            return read()
        finally:
            STATE.scope = scope

    def add(self, made: Stateful) -> None:
        """Note an object made during the trace."""
        self.touch()
        made._born = self
        self._made.append(weakref.ref(made))

    def resolve(self, x: Item) -> Item:
        if x._born is self:
            return x
        if id(x) not in self.stand_ins:
            if id(x) in self._arguments:  # The function also reaches this argument by itself.
                address, stand_in = self._arguments[id(x)]
                self.require("an argument is another object", address, _itself, x)
            else:
                stand_in = self.adopt(super().resolve(x), Address(x))
            self.stand_ins[id(x)] = x, stand_in
        return super().resolve(x)

    def adopt(self, x: Item, address: Address, value: Array | None = None) -> Item:
        """Make a stand-in. It holds `value` if it is an argument, and otherwise a new input."""
        self.touch()
        given = self.new_input(address, self.outside(x._payload)) if value is None else value
        stand_in = self.outside(lambda: x._stand_in(given, self, address))
        self.add(stand_in)
        self._touched.append((address, stand_in, given))
        if address.argument is not None and address.part is None:
            self._arguments[id(x)] = address, stand_in
        return stand_in  # type: ignore[no-any-return]

    def new_input(self, address: Address, like: Array) -> Array:
        self.touch()
        self.inputs.append(address)
        self.types.append(like.type)
        made = self.trace.new_input(like.type)
        self.trace.place_like(made.value, like)
        return made

    def require(
        self, name: str, address: Address, read: Reader, value: Any, is_wiring: bool = False
    ) -> None:
        self.touch()
        self.conditions[object()] = Condition(name, address, read, value, is_wiring)

    def changes(self) -> tuple[list[Address], list[tuple[Address, Change]]]:
        """End the capture: everything that was touched, and what happened to it."""
        changes = [(a, change) for a, x, value in self._touched for change in x._changes(value)]
        touched = [address for address, _, _ in self._touched]
        for collection in (self._touched, self._arguments, self.stand_ins, self.kept):
            collection.clear()
        return touched, changes

    def required(self) -> list[Condition]:
        """The conditions, but for those on objects that came and went during the trace."""
        return [each for each in self.conditions.values() if _exists(each.address)]

    def assigned(self) -> list[tuple[Address, Change]]:
        return [each for each in self.assignments.values() if _exists(each[0])]

    def survivors(self) -> list[Stateful]:
        """What was made during the trace and is still held, such as an optimizer's new state."""
        if any(reference() is not None for reference in self._made):
            gc.collect()
        return [x for x in (reference() for reference in self._made) if x is not None]


def _itself(x: Any) -> Any:
    return x
