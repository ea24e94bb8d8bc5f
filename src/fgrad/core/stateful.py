"""What the transforms know of the things that hold an array and can change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fgrad.core.array import Array, Trace
from fgrad.core.memory import Memory
from fgrad.core.types import ArrayType

if TYPE_CHECKING:
    from fgrad.core.capture import Address, Capture


class Change(NamedTuple):
    """`repeat(owner, value)` does to the real owner what was done to its stand-in."""

    repeat: Callable[[Any, Any], None]
    value: Any = None  # A tree of arrays.
    writes_memory: bool = False
    sets: str | None = None  # If the value is one array, `repeat` only sets this attribute.


class Stateful:
    """A cell or a variable. `jit` traces with a stand-in for each one that a function touches."""

    # The capture during which it was made. To any other capture it is outside state.
    _born: Capture | None = None

    def _snapshot(self) -> Array:
        """The value now, with its derivatives, out of reach of later writes."""
        raise NotImplementedError

    def _payload(self) -> Array:
        """The value now, as the transforms alone see it."""
        raise NotImplementedError

    def _array_type(self) -> ArrayType:
        return self._payload().type

    def _fetch(self) -> Any:
        """The value now, in any form that compiled code can read in place."""
        raise NotImplementedError

    def _settle(self) -> None:
        """Lay the value out so that compiled code can read it without a copy."""

    def _footprint(self) -> Any:
        """The same object for any two that share memory."""
        return self

    def _pin(self) -> Memory | None:
        """Report changes of wiring from now on. Gives its memory, if it is simply all of that."""
        return None

    def _is_tracked(self) -> bool:
        """Whether it carries derivatives that the transforms do not see."""
        return False

    def _stand_in(self, value: Array, capture: Capture, address: Address) -> Stateful:
        """A twin that holds a traced value."""
        raise NotImplementedError

    def _changes(self, value: Array | None) -> Iterable[Change]:
        """What has happened to a stand-in that began with `value`. With None, all of the state
        of something that was made during the trace and outlives it."""
        raise NotImplementedError

    def _reviver(self) -> Callable[[Array], Any]:
        """What turns an output of compiled code into one of this kind."""
        raise NotImplementedError

    def _apply(self, function: Any, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
        """Take over an operation, if this is an `Array` too."""
        raise NotImplementedError


def unwrapped(x: Any) -> Any:
    """A variable's value as the transforms see it, off the variables' own tape."""
    return x._payload() if isinstance(x, Stateful) else x


def seen_by(trace: Trace, x: Any) -> Any:
    """A function's result as its transform sees it: without the variable round its own tracer."""
    return x._payload() if isinstance(x, Stateful) and x._payload().owner is trace else x
