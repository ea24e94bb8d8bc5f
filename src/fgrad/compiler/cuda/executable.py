"""A compiled program on one GPU: its kernels, its memory, and the graphs that replay them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.compiler.cpu.frame import Word
from fgrad.compiler.cuda import driver, ptx
from fgrad.compiler.cuda.library import Rule, upload
from fgrad.compiler.cuda.mapping import THREADS
from fgrad.compiler.cuda.program import Flow, Launch, Step, write_program
from fgrad.compiler.loops.statements import Buffer, Call, Seek, Tape, flattened
from fgrad.core.errors import located
from fgrad.core.ir import Program
from fgrad.core.types import INT64, ArrayType, array_type

# A tape grows by about this much at a time.
_TAPE_CHUNK_BYTES = 1 << 20
Launches = tuple[Launch, ...]


def _joined(steps: Sequence[Step], known: dict[Launches, "_Stretch"]) -> list[Any]:
    """The steps, with each stretch of launches as one. Equal stretches share a graph."""
    joined: list[Any] = []
    for is_launch, stretch in itertools.groupby(steps, lambda step: isinstance(step, Launch)):
        if is_launch:
            launches: Launches = tuple(stretch)  # type: ignore[arg-type]
            joined.append(known.setdefault(launches, _Stretch(launches)))
        else:
            joined += [
                s._replace(blocks=tuple(_joined(block, known) for block in s.blocks))
                if isinstance(s, Flow)
                else s
                for s in stretch
            ]
    return joined


class _Stretch:
    """Launches that follow each other. Its identity is the key of its graph."""

    def __init__(self, launches: Launches) -> None:
        self.launches = launches


class Executable:
    """To be made and called with its GPU current. All its work goes to the current stream."""

    def __init__(self, program: Program, cupy: Any, index: int, keeps_memory: bool) -> None:
        """Only with `keeps_memory` is the arena kept between calls, and with it the graphs."""
        self.cupy, self.keeps_memory, self.types = cupy, keeps_memory, program.output_types
        self.code = code = write_program(program)
        self.steps = _joined(code.steps, {})
        module = cupy.cuda.Module()
        if code.kernels:
            module.load(ptx.compile_text(code.text, ptx.architecture(driver.capability(index))))
        self.kernels = {name: module.get_function(name) for name in code.kernels}
        self.constants = {buffer: cupy.array(buffer.constant).data for buffer in code.constants}
        calls = [each for each in flattened(code.loops.body) if isinstance(each, Call)]
        self.rules = {call: Rule(cupy, call.equation) for call in calls}
        self.idle: list[_Session] = []

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        cupy, loops = self.cupy, self.code.loops
        inputs = [cupy.ascontiguousarray(upload(cupy, value)) for value in values]
        outputs = [cupy.empty(type.shape, type.dtype) for type in self.types]
        places = dict(zip((*loops.inputs, *loops.outputs), [x.data for x in (*inputs, *outputs)]))
        try:  # Another thread, or a callback, may call it while this call has an arena.
            session = self.idle.pop()
        except IndexError:
            session = _Session(self)
        session.call(self.steps, places | self.constants)
        if self.keeps_memory:
            self.idle.append(session)
        return outputs


class _Session:
    """An arena with its frame, and the graphs whose launches point to it."""

    def __init__(self, executable: Executable) -> None:
        self.cupy = cupy = executable.cupy
        self.code = code = executable.code
        self.kernels, self.rules = executable.kernels, executable.rules
        memory = cupy.empty(code.frame.size + code.arena_bytes, np.uint8).data
        self.arena = memory + code.frame.size
        self.frame = cupy.ndarray((code.frame.size // 8,), INT64, memory)
        self.graphs: dict[_Stretch, Any] = {}
        self.places: dict[Buffer, Any] = {}
        self.tapes: dict[Tape, list[list[Any]]] = {}

    def call(self, steps: Sequence[Any], places: dict[Buffer, Any]) -> None:
        self.places = places
        self.write_frame()
        self.run(steps)
        self.raise_if_failed()
        self.places = {}

    def write_frame(self) -> None:
        words = np.zeros(self.frame.shape, INT64)
        for key, word in self.code.frame.words.items():
            if key in self.places:
                words[-1 - word] = self.places[key].ptr
        self.frame.set(words)

    def raise_if_failed(self) -> None:
        """It waits for the GPU, so a program that checks nothing does not ask."""
        if self.code.loops.sites:
            words = self.frame.get()[::-1]
            if words[Word.STATUS]:
                error, message, source = self.code.loops.sites[words[Word.STATUS] - 1]
                raise located(error, message.format(words[Word.CULPRIT]), source=source)

    def array(self, buffer: Buffer, type: ArrayType) -> Any:
        if not type.size:
            return self.cupy.empty(type.shape, type.dtype)
        place = self.places[buffer] if buffer.external else self.arena + self.code.offsets[buffer]
        return self.cupy.ndarray(type.shape, type.dtype, place)

    def read(self, scalar: Any) -> int:
        self.raise_if_failed()
        return int(self.array(scalar, array_type((), scalar.dtype)).get())

    def run(self, steps: Sequence[Any]) -> None:
        for step in steps:
            if isinstance(step, _Stretch):
                self.replay(step)
            elif isinstance(step, Call):
                self.call_library(step)
            elif isinstance(step, Seek):
                self.seek(step)
            elif step.control.kind == "for":
                for _ in step.control.steps:
                    self.run(step.blocks[0])
            elif step.control.kind == "switch":
                self.run(step.blocks[self.read(step.control.scalar)])
            else:
                self.run(step.blocks[0])
                while self.read(step.control.scalar):
                    self.run(step.blocks[1])
                    self.run(step.blocks[0])

    def launch(self, launches: Launches, stream: Any = None) -> None:
        for name, blocks in launches:
            self.kernels[name]((blocks,), (THREADS,), (self.arena,), stream=stream)

    def replay(self, stretch: _Stretch) -> None:
        """Launches are captured as a graph when they are needed a second time."""
        if len(stretch.launches) == 1 or stretch not in self.graphs:
            self.graphs[stretch] = None
            self.launch(stretch.launches)
            return
        if self.graphs[stretch] is None:
            stream = self.cupy.cuda.Stream(non_blocking=True)
            stream.begin_capture()
            try:
                self.launch(stretch.launches, stream)
            finally:
                graph = stream.end_capture()
            self.graphs[stretch] = graph
        self.graphs[stretch].launch()

    def call_library(self, call: Call) -> None:
        equation = call.equation
        # After a failed check its operands are wrong. That matters only if it could act or raise.
        if equation.primitive.may_fail or not self.rules[call].uses_cupy:
            self.raise_if_failed()
        operands = [self.array(b, x.type) for b, x in zip(call.inputs, equation.inputs)]
        try:
            with np.errstate(all="ignore"):
                results = self.rules[call](operands)
        except Exception as error:
            if equation.source is not None:
                error.add_note(f"  {equation.source}")
            raise
        for buffer, var, result in zip(call.outputs, equation.outputs, results):
            self.array(buffer, var.type)[...] = upload(self.cupy, result)

    def seek(self, seek: Seek) -> None:
        """Each buffer's rows lie in chunks, so that growing never moves one."""
        buffers = seek.tape.buffers
        if seek.step is None:
            self.tapes.pop(seek.tape, None)
            return
        rows = max(1, _TAPE_CHUNK_BYTES // max(1, seek.tape.offsets[-1]))
        chunks, (chunk, row) = (
            self.tapes.setdefault(seek.tape, []),
            divmod(self.read(seek.step), rows),
        )
        if chunk == len(chunks):
            chunks.append([self.cupy.empty(rows * b.nbytes, np.uint8).data for b in buffers])
        self.places |= {b: start + row * b.nbytes for b, start in zip(buffers, chunks[chunk])}
        self.write_frame()
