"""Code for a whole loop program: its GPU kernels, and the steps by which the host launches them.

A launch costs microseconds. So small grids that follow each other, with any loops and branches
that hold nothing else, are one kernel of one block, which has a barrier between them.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from fgrad.compiler.cpu.builder import POINTER, Function, Module, Value, Variable
from fgrad.compiler.cpu.frame import Frame, Word, slot
from fgrad.compiler.cpu.routines import RoutineWriter
from fgrad.compiler.cuda.kernels import GridWriter, barrier, special_register
from fgrad.compiler.cuda.library import prefers_call
from fgrad.compiler.cuda.mapping import THREADS, Grid, on_grids
from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.fusion import fuse
from fgrad.compiler.loops.lowering import lower
from fgrad.compiler.loops.memory import plan_memory
from fgrad.compiler.loops.statements import (
    Buffer,
    Call,
    Control,
    LoopProgram,
    Routine,
    Seek,
    flattened,
)
from fgrad.compiler.native import compiling
from fgrad.core.errors import located
from fgrad.core.ir import Program
from fgrad.core.types import BOOL, INT64

# Only the routines use vectors, which LLVM takes apart again.
_GPU = Machine(16, 0, has_ufunc_loops=False, prefers_call=prefers_call)
_MOST_BLOCKS_IN_TURN = 4
# The time to compile a kernel grows faster than its size.
_MOST_GRIDS_IN_A_KERNEL = 64
# How many steps of a `while` one launch takes. Between launches, Ctrl-C can stop the loop.
_STEPS_IN_A_LAUNCH = 4096
_MOST_UNROLLED_LAUNCHES = 2048


class Launch(NamedTuple):
    kernel: str
    blocks: int


class Flow(NamedTuple):
    """A loop or a switch that the host runs. Its blocks are as `Control` describes them."""

    control: Control
    blocks: tuple[list[Any], ...]


Step = Launch | Flow | Call | Seek


class Code(NamedTuple):
    text: str
    loops: LoopProgram
    steps: list[Step]
    kernels: list[str]
    constants: set[Buffer]
    frame: Frame
    offsets: dict[Buffer, int]
    arena_bytes: int


def write_program(program: Program) -> Code:
    """From a simplified program to LLVM IR. Every kernel takes one argument: the arena."""
    with compiling():
        loops = lower(program, _GPU)
        loops = loops._replace(body=on_grids(fuse(loops.body, swaps=False)))
        for statement in flattened(loops.body):
            if not isinstance(statement, (Grid, Routine, Call, Control, Seek)):
                problem = f"the CUDA target cannot run a {type(statement).__name__} statement."
                raise located(NotImplementedError, problem, "Run this function on the CPU.")
        writer = _ProgramWriter(loops)
        steps, plan = writer.steps(loops.body), writer.plan
        constants = {b for s in loops.body for b in s.reads if b.constant is not None}
        text, frame = str(writer.module), writer.frame
        return Code(text, loops, steps, writer.kernels, constants, frame, plan.offsets, plan.size)


def _blocks(statement: Any) -> int:
    """How many blocks of threads run it; none if it is not the GPU's own work."""
    if isinstance(statement, Routine):  # A thread for each small matrix.
        return -(-statement.jobs // THREADS)
    return statement.blocks if isinstance(statement, Grid) else 0


def _fits_one_block(statements: Sequence[Any]) -> bool:
    inner: list[Any] = list(flattened(tuple(statements)))
    return len(inner) <= _MOST_GRIDS_IN_A_KERNEL and all(
        0 < _blocks(s) <= _MOST_BLOCKS_IN_TURN or (isinstance(s, Control) and s.kind != "while")
        for s in inner
    )


class _ProgramWriter:
    def __init__(self, loops: LoopProgram) -> None:
        self.module, self.frame, self.plan = Module(), Frame(), plan_memory(loops.body)
        self.can_fail, self.kernels = bool(loops.sites), list[str]()

    def steps(self, block: Sequence[Any]) -> list[Step]:
        steps: list[Step] = []
        small: list[Any] = []
        statement: Any
        for statement in (*block, None):  # The last closes the kernel that is open.
            if small and not _fits_one_block([*small, statement]):
                with self.kernel(steps, 1):
                    self.in_one_block(small)
                small = []
            if _fits_one_block([statement]):
                small.append(statement)
            elif _blocks(statement):
                with self.kernel(steps, _blocks(statement)):
                    self.block(statement, special_register(self.function, "ctaid"))
            elif isinstance(statement, Control):
                steps += self.control(statement)
            elif statement is not None:
                steps.append(statement)
        return steps

    def control(self, control: Control) -> list[Step]:
        if control.kind == "while" and _fits_one_block([*itertools.chain(*control.blocks)]):
            some_steps: list[Step] = []
            with self.kernel(some_steps, 1):
                self.some_steps(control)
            return [Flow(control, (some_steps, []))]
        blocks = tuple(map(self.steps, control.blocks))
        # Written out, a loop of launches joins its neighbours in one graph.
        is_short = len(control.steps) * len(blocks[0]) <= _MOST_UNROLLED_LAUNCHES
        if control.kind == "block" or (control.kind == "for" and is_short):
            return blocks[0] * len(control.steps)
        return [Flow(control, blocks)]

    @contextmanager
    def kernel(self, steps: list[Step], blocks: int) -> Iterator[None]:
        self.function = Function(self.module)
        self.arena = self.function.parameter(POINTER)
        self.thread = special_register(self.function, "tid")
        yield
        name, definitions = f"kernel{len(self.kernels)}", self.module.definitions
        self.function.finish(name=name)
        definitions[-1] = definitions[-1].replace("define", "define ptx_kernel", 1)
        self.kernels.append(name)
        steps.append(Launch(name, blocks))

    def pointer(self, buffer: Buffer) -> Value:
        """A graph's launches never change, so what moves between calls is found in the frame."""
        if not buffer.external:
            return self.arena.at(self.plan.offsets[buffer])
        word, emit = slot(self.arena, self.frame.word(buffer)), self.function.emit
        address = emit(f"load ptr addrspace(1), {word}, align 8", POINTER)
        return emit(f"addrspacecast ptr addrspace(1) {address.text} to ptr", POINTER)

    def block(self, work: Grid | Routine, block: Value) -> None:
        if isinstance(work, Grid):
            GridWriter(work, self.frame, self.arena, self.pointer).write(block, self.thread)
            return
        job = block * THREADS + self.thread
        with self.function.when(job < work.jobs):
            RoutineWriter(work, _GPU, self.arena, list(map(self.pointer, work.buffers)), job)

    def in_one_block(self, statements: Sequence[Any]) -> None:
        function = self.function
        for statement in statements:
            if _blocks(statement):
                with function.repeat(0, _blocks(statement)) as block:
                    self.block(statement, block)
                barrier(function)
            elif statement.kind == "switch":
                index = self.agreed(self.pointer(statement.scalar).load())
                for number, branch in enumerate(statement.blocks):
                    with function.when(index == number):
                        self.in_one_block(branch)
            else:
                with function.repeat(0, len(statement.steps)):
                    self.in_one_block(statement.blocks[0])

    def some_steps(self, loop: Control) -> None:
        """Part of a `while`. It leaves the loop's scalar true if there is more to do."""
        function, scalar = self.function, loop.scalar
        assert scalar is not None
        left = Variable(function.constant(_STEPS_IN_A_LAUNCH, INT64))
        with function.forever() as after:
            self.in_one_block(loop.blocks[0])
            goes_on = self.pointer(scalar).load(BOOL)
            if self.can_fail:
                goes_on = goes_on & (slot(self.arena, Word.STATUS).load() == 0)
            function.jump_if(~self.agreed(goes_on), after)
            self.in_one_block(loop.blocks[1])
            left.set(left.get() - 1)
            function.jump_if(left.get() == 0, after)

    def agreed(self, value: Value) -> Value:
        """A value that decides a branch: no thread may change it until all have read it."""
        barrier(self.function)
        return value
