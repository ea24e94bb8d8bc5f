"""The native pipeline, stage by stage."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fgrad.compiler.cpu.executable import Executable
from fgrad.compiler.cpu.llvm import current_target
from fgrad.compiler.cpu.program import write_program
from fgrad.compiler.loops import expressions
from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.fusion import fuse
from fgrad.compiler.loops.grouping import group
from fgrad.compiler.loops.layout import arrange
from fgrad.compiler.loops.lowering import lower
from fgrad.compiler.loops.statements import LoopProgram
from fgrad.core.ir import Program, derivation

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit a compilation that is half done.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit
    )  # type: ignore[attr-defined]


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time: they share the table of expressions, and LLVM."""
    with _lock:
        try:
            yield
        finally:
            expressions.INTERNED.clear()


def plan(program: Program, machine: Machine) -> LoopProgram:
    """From a simplified program to scheduled loops."""
    loops = lower(program)
    return loops._replace(body=group(arrange(fuse(loops.body), machine)))


@derivation
def executable(program: Program) -> Executable:
    machine = current_target().machine
    with compiling():
        loops = plan(program, machine)
        return Executable(program, loops, write_program(loops, machine))
