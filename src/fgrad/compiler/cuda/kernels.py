"""Code for one thread of a grid. Expressions are written as for a CPU, with one lane."""

from collections.abc import Callable, Sequence

import numpy as np

from fgrad.compiler.cpu.builder import INT8, INT32, POINTER, Function, Value, Variable
from fgrad.compiler.cpu.frame import Frame
from fgrad.compiler.cpu.operations import OPERATIONS
from fgrad.compiler.cpu.values import Evaluator, Level
from fgrad.compiler.cuda.mapping import PART, POINT, THREADS, TURN, Grid
from fgrad.compiler.cuda.rare_math import rare_math
from fgrad.compiler.loops.expressions import Expression, axis
from fgrad.compiler.loops.statements import Buffer, Store, identity
from fgrad.core.types import BOOL, INT64

# How many reductions go through the tree together, each with a word of shared memory a thread.
_MOST_IN_A_TREE = 4
_UINT32 = np.dtype("uint32")
# The updates that are one instruction, by the kind of number.
_ATOMICS = {
    "f": {"add": "fadd"},
    "i": {"add": "add", "maximum": "max", "minimum": "min"},
    "u": {"add": "add", "maximum": "umax", "minimum": "umin"},
}


def special_register(function: Function, name: str) -> Value:
    register: Value = function.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", INT32)
    return register.cast("zext", INT64)


def barrier(function: Function) -> None:
    """Wait for the block's other threads, every one of which must get here, and their writes."""
    function.call("llvm.nvvm.barrier.cta.sync.aligned.all", None, function.constant(0, INT32))


class _ThreadEvaluator(Evaluator):
    fewest_inlined_lanes = 1

    def rare_math(self, arena: Value, name: str, operands: Sequence[Value]) -> Value:
        return rare_math(name, operands)

    def on_integer(self, x: Expression, operand: Value) -> Value:
        if x.operation in ("quotient", "residue") and x.arguments[0].high < 2**32:
            short = operand.resized(_UINT32)  # A GPU has no 64-bit multiplier.
            part: Value = short // x.data if x.operation == "quotient" else short % x.data
            return part.resized(INT64)
        return super().on_integer(x, operand)


class GridWriter:
    def __init__(
        self, grid: Grid, frame: Frame, arena: Value, pointer: Callable[[Buffer], Value]
    ) -> None:
        self.grid, self.function = grid, arena.function
        buffers = sorted(grid.reads | grid.writes, key=lambda buffer: buffer.name)
        pointers = {buffer: pointer(buffer) for buffer in buffers}
        self.values = _ThreadEvaluator(self.function, frame, arena, pointers.__getitem__)

    def write(self, block: Value, thread: Value) -> None:
        outer, lines = self.function.lines, list[str]()
        with self.values.writing(lines):
            self.thread(block, thread)
        outer += self.values.start + lines
        self.values.report_failures()

    def thread(self, block: Value, thread: Value) -> None:
        grid, function, values = self.grid, self.function, self.values
        width = THREADS // grid.lanes
        if grid.lanes_are_adjacent:
            row, lane = thread // grid.lanes, thread % grid.lanes
        else:
            row, lane = thread % width, thread // width
        point, part = block // grid.parts * width + row, block % grid.parts
        axes = {axis(POINT, grid.points): point, axis(PART, grid.parts): part}
        known = {x: value for x, value in axes.items() if x.axes}
        values.levels = [Level(function.lines, 0)]
        sums = [store for store in grid.stores if store.fresh]
        totals = [Variable(values[identity(s.combine or "", s.value.dtype)]) for s in sums]
        # A thread past the last point computes nothing, but it must still reach the barriers.
        with function.when(point < grid.points):
            values.levels = [Level(function.lines, ~(1 << TURN), dict(known))]
            self.turns(part * grid.lanes + lane, totals)
        if not sums:
            return
        results = [total.get() for total in totals]
        for start in range(0, len(sums) if grid.lanes > 1 else 0, _MOST_IN_A_TREE):
            some = slice(start, start + _MOST_IN_A_TREE)
            results[some] = self.tree(sums[some], results[some], thread, lane)
        with function.when((point < grid.points) & (lane == 0)):
            values.levels = [Level(function.lines, -1, dict(known))]
            for store, result in zip(sums, results):
                values.address(store.buffer, store.index[0]).store(result)

    def turns(self, first: Value, totals: Sequence[Variable]) -> None:
        grid, function, values = self.grid, self.function, self.values
        if grid.turns == 1:
            self.body(totals)
            return
        # The loop joins its parent only when it is whole, so that hoisted code lands before it.
        outer, lines = function.lines, list[str]()
        stop = function.constant(grid.turns, INT64)
        with values.writing(lines), function.count(first, stop, grid.lanes * grid.parts) as turn:
            inner = Level(lines, -1, {axis(TURN, grid.turns): turn})
            if grid.is_ordered:  # Nothing is hoisted, since a turn may read what the last wrote.
                inner.known |= values.levels.pop().known
            values.levels.append(inner)
            self.body(totals)
        outer += lines

    def body(self, totals: Sequence[Variable]) -> None:
        """All values are computed before any is stored, since a store may overwrite an operand."""
        values, stores = self.values, self.grid.stores
        for store, total in zip([store for store in stores if store.fresh], totals):
            x = store.value
            if store.combine == "add" and x.operation == "multiply" and x.dtype.kind == "f":
                factors = [values[factor] for factor in x.arguments]
                total.set(self.function.intrinsic("fmuladd", *factors, total.get()))
            else:
                total.set(OPERATIONS[store.combine or ""](total.get(), values[x]))
        waiting = [
            (store, values.address(store.buffer, store.index[0]), values[store.value])
            for store in stores
            if not store.fresh
        ]
        for store, address, value in waiting:
            if store.combine is None:
                address.store(value)
            elif store.buffer in self.grid.contended:
                _update_atomically(address, store.combine, value)
            else:
                address.store(OPERATIONS[store.combine](address.load(value.dtype), value))

    def tree(
        self, sums: Sequence[Store], results: Sequence[Value], thread: Value, lane: Value
    ) -> list[Value]:
        """Combine the lanes' results by halves, in shared memory. Lane zero gets the totals."""
        grid, function = self.grid, self.function
        name, words = f"@shared{len(sums)}", len(sums) * THREADS
        function.module.declarations[name] = (
            f"{name} = internal addrspace(3) global [{words} x i64] undef, align 8"
        )
        shared = function.emit(f"addrspacecast ptr addrspace(3) {name} to ptr", POINTER)
        slots = [shared.word(n * THREADS).at(thread, x.dtype) for n, x in enumerate(results)]
        # The last tree may have used this memory for numbers of another size.
        barrier(function)
        for slot, result in zip(slots, results):
            slot.store(result)
        gap, half = 1 if grid.lanes_are_adjacent else THREADS // grid.lanes, grid.lanes
        while half := half // 2:
            barrier(function)
            with function.when(lane < half):
                for store, slot in zip(sums, slots):
                    dtype = store.value.dtype
                    pair = slot.load(dtype), slot.at(half * gap, dtype).load(dtype)
                    slot.store(OPERATIONS[store.combine or ""](*pair))
        return [slot.load(result.dtype) for slot, result in zip(slots, results)]


def _update_atomically(address: Value, combine: str, value: Value) -> None:
    function, dtype = value.function, value.dtype
    instruction = _ATOMICS.get(dtype.kind, {}).get(combine)
    if instruction and dtype.itemsize >= 4:
        function.emit(f"atomicrmw {instruction} {address}, {value} monotonic", dtype)
        return
    bits = np.dtype(f"i{dtype.itemsize}")
    seen = Variable(address.load(bits))
    with function.forever() as done:
        old = seen.get()
        new = OPERATIONS[combine](old != 0 if dtype == BOOL else old.view(dtype), value)
        new = new.resized(INT8) if dtype == BOOL else new.view(bits)
        pair = function.emit(f"cmpxchg {address}, {old}, {new} monotonic monotonic", bits)
        found = function.emit(f"extractvalue {{{old.type}, i1}} {pair.text}, 0", bits)
        seen.set(found)
        function.jump_if(found == old, done)
