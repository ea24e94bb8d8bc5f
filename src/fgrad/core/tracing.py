"""Dispatch: which trace handles an operation."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from fgrad.core.array import EAGER, Array, Trace, Tracer
from fgrad.core.ir import Program

if TYPE_CHECKING:
    from fgrad.core.capture import Scope

Cached = TypeVar("Cached")


class _State(threading.local):
    # The innermost trace that is recording a program. It takes every operation on traced values,
    # even those that it only closes over, so that work written in a branch stays in that branch.
    staging: Trace = EAGER
    # Whether some values have no one concrete value, as under jit and vmap.
    abstract = False
    # The tape whose operations on known values may skip dispatch, since nothing newer is staging.
    tape: Trace | None = None
    # The innermost `Scope` in which cells and variables have stand-ins.
    scope: "Scope | None" = None

    def __init__(self) -> None:
        self.tape = self.scope = None  # Each operation reads these, and finds them sooner here.


STATE = _State()


@contextmanager
def abstract_values(staging: Trace | None = None) -> Iterator[None]:
    before = STATE.staging, STATE.abstract, STATE.tape
    STATE.staging, STATE.abstract, STATE.tape = staging or STATE.staging, True, None
    try:
        yield
    finally:
        STATE.staging, STATE.abstract, STATE.tape = before


@contextmanager
def concrete_values() -> Iterator[None]:
    """Run code that has nothing to do with the transforms that are tracing now."""
    before = STATE.staging, STATE.abstract, STATE.tape, STATE.scope
    STATE.staging, STATE.abstract, STATE.tape, STATE.scope = EAGER, False, None, None
    try:
        yield
    finally:
        STATE.staging, STATE.abstract, STATE.tape, STATE.scope = before


def must_record(program: Program) -> bool:
    """Whether a program must wait even if its operands are known: effects happen at run time."""
    return program.has_effect and STATE.staging is not EAGER


def top_trace(operands: Sequence[Any]) -> Trace:
    """The newest trace among the operands. Operations on constants alone run at once."""
    top: Trace = EAGER
    newest = None
    for x in operands:
        if isinstance(x, Tracer) and x.owner.level > top.level:
            top, newest = x.owner, x
    if newest is not None:
        if STATE.staging.level > top.level:
            return STATE.staging
        if not top.alive:
            newest.check_alive()
    return top


def call(program: Program, operands: Sequence[Array]) -> list[Array]:
    """Apply a program to arrays, under whatever transforms are tracing them."""
    trace = top_trace(operands)
    return (STATE.staging if trace is EAGER and program.has_effect else trace).call(
        program, operands
    )


class BoundedCache(dict[Any, Cached]):
    """A dict, as fast to read as any, that forgets its older half when it is full."""

    def __init__(self, limit: int = 8192) -> None:
        self.limit = limit

    def store(self, key: Any, value: Cached) -> Cached:
        if len(self) >= self.limit:
            for old in list(self)[: self.limit // 2]:
                self.pop(old, None)
        self[key] = value
        return value
