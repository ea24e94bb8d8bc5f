"""One thread at a time in the compiler, and no Ctrl-C in the middle of a step of LLVM's."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fgrad.core.threads import fork_safe_lock

COMPILER_LOCK = fork_safe_lock()


@contextmanager
def using_llvm() -> Iterator[None]:
    """Ctrl-C waits until the end: between two of llvmlite's lines, it could leave llvmlite's lock
    taken or an object with two owners. It could not stop LLVM itself anyway."""
    with COMPILER_LOCK:
        handler = signal.getsignal(signal.SIGINT)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            yield
            return
        waiting: list[Any] = []
        signal.signal(signal.SIGINT, lambda *arguments: waiting.append(arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if waiting:
                handler(*waiting.pop())
