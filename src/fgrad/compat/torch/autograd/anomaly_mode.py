"""PyTorch's anomaly detection, which is fgrad's search for NaNs."""

import threading
from contextlib import ContextDecorator

from fgrad.debug.watcher import end_search, start_search


class _Mode(threading.local):
    is_enabled, checks_nan = False, True


_MODE = _Mode()


def _switch(is_enabled: bool, checks_nan: bool) -> tuple[bool, bool]:
    """Returns the mode that was in force."""
    before = _MODE.is_enabled, _MODE.checks_nan
    if all(before) != (is_enabled and checks_nan):
        (end_search if all(before) else start_search)()
    _MODE.is_enabled, _MODE.checks_nan = is_enabled, checks_nan
    return before


def is_anomaly_enabled() -> bool:
    return _MODE.is_enabled


def is_anomaly_check_nan_enabled() -> bool:
    return _MODE.checks_nan


class detect_anomaly(ContextDecorator):
    """Within it, `backward()` raises if the loss or a gradient has a NaN that was made there."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = bool(check_nan)
        self.before: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self.before.append(_switch(True, self.check_nan))

    def __exit__(self, *_: object) -> None:
        _switch(*self.before.pop())


class set_detect_anomaly:
    """Turn `detect_anomaly` on or off from now on, or for the length of a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self.before = _switch(bool(mode), bool(check_nan))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _switch(*self.before)
