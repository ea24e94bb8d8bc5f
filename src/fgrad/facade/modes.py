"""Whether operations on variables are recorded: `no_grad` and its relatives."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Self

from fgrad.core.array import Trace
from fgrad.core.cells import watch


class _Mode(threading.local):
    def __init__(self) -> None:
        self.enabled = True
        # When recording was turned off. It stops the transforms that were already running too.
        self.since: float = -1


MODE = _Mode()


def is_grad_enabled() -> bool:
    """Whether operations on variables are being recorded, in this thread."""
    enabled: bool = watch(MODE, "enabled")
    return enabled


def _switch(enabled: bool) -> tuple[bool, float]:
    before = is_grad_enabled(), MODE.since
    MODE.enabled, MODE.since = enabled, -1 if enabled else Trace().level
    return before


class _Setting:
    enabled: bool

    def __new__(cls, function: Any = None, **_: Any) -> Any:
        setting = super().__new__(cls)
        setting._before = []
        return setting(function) if callable(function) else setting  # `@no_grad`, with no call.

    _before: list[tuple[bool, float]]

    def __enter__(self) -> Self:
        self._before.append(_switch(self.enabled))
        return self

    def __exit__(self, *_: object) -> None:
        MODE.enabled, MODE.since = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def decorated(*args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(self.enabled):
                return function(*args, **kwargs)

        return decorated


class no_grad(_Setting):
    """A context manager or decorator within which nothing is recorded for `backward`."""

    enabled = False


class enable_grad(_Setting):
    """A context manager or decorator that turns recording on again inside `no_grad`."""

    enabled = True


class set_grad_enabled(_Setting):
    """Turn recording on or off at once. As a context manager, it turns it back afterwards."""

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        super().__enter__()

    def __enter__(self) -> Self:
        return self

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)
