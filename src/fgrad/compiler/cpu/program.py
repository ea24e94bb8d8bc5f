"""Code for a whole loop program: one function that calls its kernels, and a task for each group."""

import itertools
import math
from typing import NamedTuple

from fgrad.compiler.cpu.builder import POINTER, Function, Module, Value, Variable
from fgrad.compiler.cpu.foreign import write_foreign_call
from fgrad.compiler.cpu.frame import PYTHON_ERROR, Frame, Word, slot
from fgrad.compiler.cpu.kernels import KernelWriter
from fgrad.compiler.cpu.routines import RoutineWriter
from fgrad.compiler.cpu.tapes import TapeWriter
from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.foreign import ForeignCall
from fgrad.compiler.loops.grouping import LEAST_GROUP_CYCLES
from fgrad.compiler.loops.memory import plan_memory
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Call,
    Control,
    Group,
    Kernel,
    LoopProgram,
    Routine,
    Seek,
    Statement,
    Swap,
    flattened,
)
from fgrad.core.types import BOOL, INT64

# About 20 ms: how much work a loop does between looks at Ctrl-C, each of which needs the GIL.
_CYCLES_BETWEEN_POLLS = 50_000_000
_LEAST_POLLED_GROUP_CYCLES = 20 * _CYCLES_BETWEEN_POLLS
# LLVM's time grows faster than the size of one function.
_MOST_INLINE_NODES = 3000


class Code(NamedTuple):
    text: str
    frame: Frame
    arena_bytes: int
    scratch_bytes: int  # For each thread.
    calls: list[Call]  # Those that go back to Python, by number.


def write_program(program: LoopProgram, machine: Machine, timed: bool = False) -> Code:
    """With `timed`, each statement adds the clock ticks that it takes to a word of the frame."""
    return _ProgramWriter(program, machine, timed).code


def _inline_kernels(body: Block) -> list[Kernel]:
    """Kernels of scalars are not worth a call, as long as the main function stays small."""
    scalars = [s for s in flattened(body) if isinstance(s, Kernel) and not s.extents]
    sizes = itertools.accumulate(len(kernel.nodes) for kernel in scalars)
    return [kernel for kernel, size in zip(scalars, sizes) if size <= _MOST_INLINE_NODES]


def _registers(body: Block, inline: list[Kernel]) -> list[Buffer]:
    """Tiny buffers that only the main function touches, which therefore need no memory."""
    others = {s for s in flattened(body) if not isinstance(s, (Control, Seek))}.difference(inline)
    shared = {buffer for statement in others for buffer in statement.reads | statement.writes}
    used = dict.fromkeys(buffer for kernel in inline for buffer in kernel.accesses)
    return [b for b in used if b not in shared and not b.external and b.nbytes <= 128]


class _ProgramWriter:
    def __init__(self, program: LoopProgram, machine: Machine, timed: bool) -> None:
        self.machine, self.timed, self.module, self.frame = machine, timed, Module(), Frame()
        self.plan = plan_memory(program.body)
        self.calls: list[Call] = []
        self.main = main = Function(self.module)
        self.arena = main.parameter(POINTER)
        self.exit = main.label()
        for buffer in (*program.inputs, *program.outputs):
            self.frame.word(buffer)
        swaps = [statement for statement in flattened(program.body) if isinstance(statement, Swap)]
        self.swapped = {buffer: None for swap in swaps for buffer in swap.pair}
        for buffer in self.swapped:
            slot(self.arena, self.frame.word(buffer)).store(
                self.arena.at(self.plan.offsets[buffer])
            )
        seeks = [statement for statement in flattened(program.body) if isinstance(statement, Seek)]
        self.tapes = {
            tape: TapeWriter(tape, self.frame, self.arena, self.exit)
            for tape in dict.fromkeys(seek.tape for seek in seeks)
        }
        inline = _inline_kernels(program.body)
        self.inline = set(inline)
        self.registers = {
            b: main.allocate(f"[{b.nbytes} x i8]") for b in _registers(program.body, inline)
        }
        is_long = program.cycles > _CYCLES_BETWEEN_POLLS
        self.budget = Variable(main.constant(_CYCLES_BETWEEN_POLLS, INT64)) if is_long else None
        self.can_fail = bool(program.sites)
        self.block(program.body)
        main.place(self.exit)
        for tape in self.tapes.values():  # A failure may have left one behind.
            tape.free()
        main.finish(name="program")
        self.code = Code(
            str(self.module), self.frame, self.plan.size, self.plan.scratch_size, self.calls
        )

    def pointer(self, arena: Value, buffer: Buffer) -> Value:
        if buffer in self.registers:
            return self.registers[buffer]
        if buffer.external or buffer in self.swapped:
            return slot(arena, self.frame.word(buffer)).load(POINTER)
        return arena.at(self.plan.offsets[buffer])

    def stop_if_failed(self) -> None:
        self.main.jump_if(slot(self.arena, Word.STATUS).load() != 0, self.exit, rarely=True)

    def run_runtime(self, word: Word, *arguments: Value | int) -> None:
        self.main.call(slot(self.arena, word).load(POINTER), None, self.arena, *arguments)

    def block(self, block: Block) -> None:
        for statement in block:
            started = self.start_clock(self.main)
            if isinstance(statement, Kernel):
                self.kernel(statement)
            elif isinstance(statement, Group):
                self.run_runtime(
                    Word.PARALLEL, Value(self.main, self.task(statement), POINTER), statement.parts
                )
                if statement.cycles > _LEAST_POLLED_GROUP_CYCLES:
                    self.stop_if_failed()
            elif isinstance(statement, Routine):
                self.routine(statement)
            elif isinstance(statement, Call):
                self.call(statement)
            elif isinstance(statement, Control):
                self.control(statement)
            elif isinstance(statement, Seek):
                self.seek(statement)
            else:
                slots = [slot(self.arena, self.frame.word(buffer)) for buffer in statement.pair]
                for target, pointer in zip(slots[::-1], [each.load(POINTER) for each in slots]):
                    target.store(pointer)
            self.stop_clock(self.arena, statement, started)

    def start_clock(self, function: Function) -> Value | None:
        return function.call("llvm.readcyclecounter", INT64) if self.timed else None

    def stop_clock(self, arena: Value, statement: Statement, started: Value | None) -> None:
        if started is not None:
            elapsed = arena.function.call("llvm.readcyclecounter", INT64) - started
            arena.function.emit(
                f"atomicrmw add {slot(arena, self.frame.word(statement))}, {elapsed} monotonic",
                INT64,
            )

    def kernel(self, kernel: Kernel) -> None:
        if kernel not in self.inline:
            pointers = [self.pointer(self.arena, buffer) for buffer in kernel.accesses]
            self.main.call(self.kernel_function(kernel), None, self.arena, *pointers)
        else:
            KernelWriter(
                self.main, self.frame, self.arena, lambda b: self.pointer(self.arena, b)
            ).write(kernel, self.machine)

    def kernel_function(self, kernel: Kernel, block: int = 0) -> str:
        function = Function(self.module)
        arena = function.parameter(POINTER)
        pointers = {
            buffer: function.parameter(POINTER, attribute="noalias") for buffer in kernel.accesses
        }
        bounds = [function.parameter(INT64) for _ in range(2 if block else 0)]
        KernelWriter(function, self.frame, arena, pointers.__getitem__).write(
            kernel, self.machine, block, bounds
        )
        return function.finish()

    def task(self, group: Group) -> str:
        """The function `(arena, part, thread)` that runs one part's blocks of rows."""
        function = Function(self.module)
        arena, part, thread = (function.parameter(dtype) for dtype in (POINTER, INT64, INT64))

        def pointer(buffer: Buffer, start: Value | None = None) -> Value:
            if buffer in group.partial:
                partials = group.partial[buffer]
                return self.pointer(arena, partials).at(part * partials.shape[1], buffer.dtype)
            if buffer not in group.local or start is None:
                return self.pointer(arena, buffer)
            # Kernels index by absolute row, so the pointer is to where row zero would be.
            place, factor = group.local[buffer]
            own = arena.at(
                thread * self.plan.scratch_size
                + (self.plan.size + self.plan.scratch_offsets[buffer])
            )
            return own.at(start * -(factor * buffer.strides()[place]), buffer.dtype)

        for reset in group.resets:
            function.call(self.kernel_function(reset), None, arena, *map(pointer, reset.accesses))
        blocks, stopped = -(-group.rows // group.block), function.label()
        with function.repeat(
            part * blocks // group.parts, (part + 1) * blocks // group.parts
        ) as number:
            if group.cycles > _LEAST_POLLED_GROUP_CYCLES:
                function.jump_if(slot(arena, Word.STATUS).load() == PYTHON_ERROR, stopped)
                period = math.ceil(blocks * _CYCLES_BETWEEN_POLLS / group.cycles)
                with function.when((thread == 0) & (number % period == 0), rarely=True):
                    function.call(slot(arena, Word.POLL).load(POINTER), None, arena)
            start = number * group.block
            stop = function.intrinsic("smin", start + group.block, group.rows)
            for kernel in group.kernels:
                pointers = [pointer(buffer, start) for buffer in kernel.accesses]
                started = self.start_clock(function)
                function.call(
                    self.kernel_function(kernel, group.block), None, arena, *pointers, start, stop
                )
                self.stop_clock(arena, kernel, started)
        function.place(stopped)
        return function.finish()

    def routine(self, routine: Routine) -> None:
        function = Function(self.module)
        arena, part, _ = (function.parameter(dtype) for dtype in (POINTER, INT64, INT64))
        parts = min(routine.jobs, 32) if routine.cycles > LEAST_GROUP_CYCLES else 1
        pointers = [self.pointer(arena, buffer) for buffer in routine.buffers]
        with function.repeat(
            part * routine.jobs // parts, (part + 1) * routine.jobs // parts
        ) as job:
            RoutineWriter(routine, self.machine, arena, pointers, job)
        self.run_runtime(Word.PARALLEL, Value(self.main, function.finish(), POINTER), parts)

    def call(self, call: Call) -> None:
        self.stop_if_failed()
        if isinstance(call, ForeignCall):
            write_foreign_call(call, self.frame, self.arena, lambda b: self.pointer(self.arena, b))
            return
        pointers = [self.pointer(self.arena, buffer) for buffer in (*call.inputs, *call.outputs)]
        for position, pointer in enumerate(pointers):
            slot(self.arena, self.frame.word(("operand", position))).store(pointer)
        slot(self.arena, Word.CALL).store(len(self.calls))
        self.calls.append(call)
        self.run_runtime(Word.CALL_PYTHON)
        self.stop_if_failed()

    def seek(self, seek: Seek) -> None:
        if seek.step is None:
            self.tapes[seek.tape].free()
        else:
            self.tapes[seek.tape].move(self.pointer(self.arena, seek.step).load(), seek.grows)

    def control(self, control: Control) -> None:
        main, blocks = self.main, control.blocks
        if control.scalar is None:
            self.block(blocks[0])
            return
        scalar = self.pointer(self.arena, control.scalar)
        if control.kind == "switch":
            index = scalar.load()
            for number, block in enumerate(blocks):
                with main.when(index == number):
                    self.block(block)
        elif control.kind == "for":
            with main.repeat(control.steps.start, control.steps.stop, control.steps.step) as step:
                scalar.store(step)
                self.block(blocks[0])
                self.end_step(control)
        else:
            with main.forever() as after:
                self.block(blocks[0])
                main.jump_if(~scalar.load(BOOL), after)
                self.block(blocks[1])
                self.end_step(control)

    def end_step(self, loop: Control) -> None:
        if self.can_fail:
            self.stop_if_failed()
        if self.budget is not None:
            step = min(loop.cycles / len(loop.steps), _CYCLES_BETWEEN_POLLS)
            self.budget.set(left := self.budget.get() - int(step))
            with self.main.when(left < 0, rarely=True):
                self.budget.set(_CYCLES_BETWEEN_POLLS)
                self.run_runtime(Word.POLL)
                self.stop_if_failed()
