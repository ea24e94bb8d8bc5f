"""Where a debugger attaches. Fast paths never look here: they are dropped while it is attached."""

import os
import weakref
from collections.abc import Iterable
from typing import Any, TypeVar

Cache = TypeVar("Cache", bound=dict[Any, Any])


class Watch:
    # The one in `fgrad.debug.watcher`, or None. It sees all threads.
    watcher: Any = None

    def __init__(self) -> None:
        self.caches: list[dict[Any, Any]] = []
        self.compiled: weakref.WeakSet[Any] = weakref.WeakSet()

    def shortcuts(self, cache: Cache) -> Cache:
        """Register a cache of functions that run programs directly."""
        self.caches.append(cache)
        return cache

    def attach(self, watcher: Any) -> None:
        self.watcher = watcher
        for cache in self.caches:
            cache.clear()
        for function in list(self.compiled):
            function.forget_shortcuts()

    def follows_numpy(self) -> bool:
        """Whether work on known values must stay in sight, where NumPy would otherwise do it."""
        return bool(self.watcher and self.watcher.is_searching())

    def steps(self, loop: str, numbers: Iterable[int]) -> Iterable[int]:
        """A loop that runs in Python goes over these, so that a watcher knows the step."""
        return self.watcher.steps(loop, numbers) if self.watcher else numbers


WATCH = Watch()


def is_logging_compiles() -> bool:
    """Whether the user asked to be told of each compilation, and why it was needed."""
    return "compile" in os.environ.get("FGRAD_LOG", "").split(",")
