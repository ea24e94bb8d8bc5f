"""Code for a tape: one block of memory, which doubles when a loop runs past its end."""

from fgrad.compiler.cpu.builder import POINTER, Value, Variable
from fgrad.compiler.cpu.frame import Frame, report_failure, slot
from fgrad.compiler.loops.statements import Tape
from fgrad.core.types import INT64

# CPython's allocator that needs no GIL. It is the same on every system, and tracemalloc sees it.
TAPE_FUNCTIONS = _RESIZE, _FREE = "PyMem_RawRealloc", "PyMem_RawFree"
_FIRST_BYTES = 1000  # Few enough for the allocator's quickest path.


class TapeWriter:
    def __init__(self, tape: Tape, frame: Frame, arena: Value, exit: str) -> None:
        self.tape, self.frame, self.arena, self.exit = tape, frame, arena, exit
        self.main = arena.function
        self.memory = Variable(self.main.constant(0, POINTER))
        self.rows = Variable(self.main.constant(0, INT64))

    def move(self, step: Value, grows: bool) -> None:
        main, row_bytes = self.main, self.tape.offsets[-1]
        if grows:
            with main.when(step >= self.rows.get(), rarely=True):
                first = max(1, _FIRST_BYTES // max(1, row_bytes))
                doubled = main.intrinsic("smax", self.rows.get() * 2, first)
                self.rows.set(rows := main.intrinsic("smax", doubled, step + 1))
                # A size that would overflow becomes one that no allocator grants.
                size = main.select(rows < 2**62 // max(1, row_bytes), rows * row_bytes, -1)
                larger = main.call(_RESIZE, POINTER, self.memory.get(), size)
                report_failure(self.arena, larger == 0, self.tape.site, step)
                main.jump_if(larger == 0, self.exit)
                self.memory.set(larger)
        row = self.memory.get().at(step * row_bytes)
        for buffer, offset in zip(self.tape.buffers, self.tape.offsets):
            slot(self.arena, self.frame.word(buffer)).store(row.at(offset))

    def free(self) -> None:
        with self.main.when(self.memory.get() != 0):
            self.main.call(_FREE, None, self.memory.get())
            self.memory.set(0)
            self.rows.set(0)
