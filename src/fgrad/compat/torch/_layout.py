"""Whether a view would be contiguous in PyTorch, where that decides what aliases what."""

from typing import Any

from fgrad.facade.holder import Step

_KEEPING_ORDER = frozenset({"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"})


def _picks_one_block(key: Any) -> bool:
    """Integers, then at most one slice without gaps, then whole axes."""
    entries = [entry for entry in (key if type(key) is tuple else (key,)) if entry is not None]
    while entries and type(entries[0]) is int:
        del entries[0]
    if entries and type(entries[0]) is slice and entries[0].step in (None, 1):
        del entries[0]
    return all(entry is ... or entry == slice(None) for entry in entries)


def keeps_order(steps: Step | None) -> bool:
    while steps is not None:
        steps, function, static = steps
        if not (function.__name__ in _KEEPING_ORDER if function else _picks_one_block(static)):
            return False
    return True
