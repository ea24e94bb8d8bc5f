"""The state of a variable: a value, a node of the tape, and memory that aliases may share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from fgrad.core.array import Array, Tracer, with_weakness
from fgrad.core.capture import current_capture
from fgrad.core.conversion import snapshot
from fgrad.core.devices import is_traced
from fgrad.core.graph import Node
from fgrad.core.memory import Memory
from fgrad.core.stateful import Stateful
from fgrad.core.tracing import STATE
from fgrad.core.types import ArrayType
from fgrad.primitives.elementwise import stop_gradient_p
from fgrad.transforms.cotangents import bare, wrapped

# How a view is taken from its memory: the earlier steps, a function and its static arguments.
# For indexing there is no function, and the key stands in place of the arguments.
Step = tuple[Any, Callable[..., Any] | None, Any]


class Holder(Stateful):
    """`_value` and `_node` are up to date unless `_memory` has moved on since `_seen`."""

    # The class of results, and which of two classes decides it.
    result_class: ClassVar[type[Any]]
    rank: ClassVar[int] = 0
    # False for a class on which nothing built is ever recorded.
    tracks: ClassVar[bool] = True
    is_parameter: ClassVar[bool] = False
    # The class with NumPy's face, which is the one that library code sees.
    plain_class: ClassVar[type[Any]]

    _value: Any
    _type: ArrayType
    _node: Node | None
    _memory: Memory | None  # Made when the first alias is.
    _seen = 0
    _steps: Step | None = None
    _base: Holder | None = None  # What a view was taken from. It is no view, or a cut one.
    _cut = False  # It shares memory, but no derivatives, with what it was taken from.
    _silent = False  # Writes through it raise no error in a later backward pass.
    _grad: Any = None

    def __init_subclass__(cls) -> None:
        if "result_class" not in vars(cls) and not cls.is_parameter:
            cls.result_class = cls

    @classmethod
    def _make(cls, value: Any, type: ArrayType, node: Node | None = None) -> Self:
        made = object.__new__(cls)
        made._start(value, type, node)
        return made

    def _start(self, value: Any, type: ArrayType, node: Node | None) -> None:
        self._hold(value, type)
        self._node = node
        if STATE.scope is not None and STATE.scope.capture is not None:
            STATE.scope.capture.add(self)

    def _hold(self, value: Any, type: ArrayType) -> None:
        if isinstance(value, Tracer):
            value = with_weakness(value, False)
        self._value, self._type = value, type.strong
        self._memory = Memory(value, self._type) if isinstance(value, Tracer) else None

    def _refresh(self) -> bool:
        """Catch up with the memory. True if `_value` is then a NumPy value that cannot change."""
        raise NotImplementedError

    def _current(self) -> Self:
        x = self if STATE.scope is None else STATE.scope.resolve(self)
        memory = x._memory
        if memory is not None and x._seen != memory.stamp:
            x._refresh()
        return x

    def _own_memory(self) -> Memory:
        if self._memory is None:
            self._memory, self._seen = Memory(self._value, self._type), 0
        return self._memory

    def _rewire(self) -> None:
        """To be called before a change to anything but the value."""
        if self._memory is not None:
            self._memory.rewire()

    def _is_live(self) -> bool:
        """Whether `_value` is part of a buffer that NumPy code may write to."""
        memory = self._memory
        return (
            memory is not None
            and memory.shared
            and type(self._value) is np.ndarray
            and self._type.nbytes > COPIED_BYTES
        )

    def _frozen(self) -> Any:
        return snapshot(self._value) if self._is_live() else self._value

    def _payload(self) -> Array:
        x = self._current()
        return wrapped(x._frozen(), x._type)

    def _snapshot(self) -> Array:
        x, capture = self._current(), current_capture()
        value = x._frozen()
        is_outer = isinstance(value, Tracer) and not (capture and value.owner is capture.trace)
        if is_outer and x._node is None and is_traced(value):
            return value  # type: ignore[no-any-return]
        twin = object.__new__(x.result_class if isinstance(x, Array) else x.plain_class)
        twin._hold(value, x._type)
        twin._node = x._node
        if capture is not None:
            twin._born = capture  # But not listed: cached rules may keep it, and users do not.
        return twin  # type: ignore[no-any-return]

    @classmethod
    def wrap(cls, x: Array | Holder) -> Self:
        """One of this class with the same value and the same graph, in memory of its own."""
        return cls._make(*contents(x))


# Up to this size, a value that NumPy shares is copied whenever it is read.
COPIED_BYTES = 1 << 14


def contents(x: Array | Holder) -> tuple[Any, ArrayType, Node | None]:
    if isinstance(x, Holder):
        x = x._current()
        return x._frozen(), x._type, x._node
    return bare(x), x.type, None


def cut(value: Any) -> Any:
    """A NumPy value or a tracer, as a constant to every transform."""
    if isinstance(value, Tracer) and value.type.inexact and is_traced(value):
        return contents(with_weakness(stop_gradient_p(value), value.type.weak))[0]
    return value
