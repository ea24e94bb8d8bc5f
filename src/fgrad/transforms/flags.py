"""Tuples of flags, which say which operands have a tangent, a batch axis and so on."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Flags = tuple[bool, ...]


def chosen(items: Iterable[Item], flags: Iterable[Any], wanted: bool = True) -> list[Item]:
    return [item for item, flag in zip(items, flags) if bool(flag) == wanted]


def spread(items: Iterable[Item], flags: Iterable[Any]) -> list[Item | None]:
    """The inverse of `chosen`, with None in the other places."""
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in flags]


def present(items: Iterable[Any]) -> Flags:
    return tuple([item is not None for item in items])


def either(*flags: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(max(column) for column in zip(*flags))


def settle(
    carry: Sequence[Any], step: Callable[[tuple[Any, ...]], Sequence[Any]]
) -> tuple[Any, ...]:
    """Raise a loop's flags until one more step through its body raises none."""
    current = tuple(carry)
    while (raised := either(current, step(current))) != current:
        current = raised
    return current
