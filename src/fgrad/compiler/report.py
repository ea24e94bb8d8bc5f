"""What the compiler makes of a program, and where that program's time goes."""

import ctypes
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fgrad.compiler.cpu.executable import Executable
from fgrad.compiler.cpu.llvm import current_target
from fgrad.compiler.cpu.program import write_program
from fgrad.compiler.loops.foreign import ForeignCall
from fgrad.compiler.loops.printing import lines_of, outline
from fgrad.compiler.native import compiling, plan
from fgrad.compiler.passes.simplify import simplify
from fgrad.core.ir import Program

_CALLS_IN_STEP = 10
_SECONDS_MEASURED = 0.2


@dataclass(frozen=True)
class Report:
    """Printing it shows the profile.

    Attributes:
        ir: The program after the IR passes.
        kernels: The loop program, with each kernel's loops and arithmetic.
        llvm: The LLVM IR.
        arena_bytes: The memory for intermediate values.
        seconds: The time of one call, with the clocks running.
        times: Each statement's title and its seconds in one call. A kernel within a group has the
            sum of its time on all threads.
    """

    ir: str
    kernels: str
    llvm: str
    arena_bytes: int
    seconds: float
    times: tuple[tuple[str, float], ...]

    def __repr__(self) -> str:
        head = f"{self.seconds * 1e6:10.1f} us a call, {self.arena_bytes:,} bytes of arena"
        return "\n".join(
            [head, *(f"{seconds * 1e6:10.1f} us {title}" for title, seconds in self.times)]
        )


def report(program: Program, values: Sequence[Any]) -> Report:
    program, machine = simplify(program), current_target().machine
    with compiling():
        loops = plan(program, machine)
        code, timed = write_program(loops, machine), write_program(loops, machine, timed=True)
        executable = Executable(program, loops, timed)
        kernels, statements = "\n".join(lines_of(loops.body)), list(outline(loops.body))
    run = executable.builtin(program.input_types, bare=())
    run(*values)
    arena = int(ctypes.cast(executable.spare_arena, ctypes.py_object).value[0])
    clocks = [
        ctypes.c_int64.from_address(arena - 8 * (1 + timed.frame.word(s))) for s, _ in statements
    ]
    for clock in clocks:
        clock.value = 0
    # Other processes may be making the same calls, and their clocks would stop at other counts.
    is_in_step = any(isinstance(statement, ForeignCall) for statement, _ in statements)
    calls, elapsed, started = 0, 0.0, time.perf_counter()
    while calls < _CALLS_IN_STEP if is_in_step else elapsed < _SECONDS_MEASURED:
        run(*values)
        calls, elapsed = calls + 1, time.perf_counter() - started
    # The clock's rate is not known, so the outermost statements share out the time that passed.
    ticks = sum(clock.value for clock, (s, _) in zip(clocks, statements) if s in loops.body)
    times = [
        (title, clock.value / max(ticks, 1) * elapsed / calls)
        for clock, (_, title) in zip(clocks, statements)
    ]
    return Report(str(program), kernels, code.text, code.arena_bytes, elapsed / calls, tuple(times))
