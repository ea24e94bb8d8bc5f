"""Code for one kernel: a nest of loops over explicit vectors.

Each loop substitutes its counter, and the lanes, for an axis of the kernel. The same step gives
vector tails, tiles of accumulators, and separate code for the edges of a stencil, because
expressions simplify themselves once an index's bounds are known.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from fgrad.compiler.cpu.builder import Function, Value, Variable
from fgrad.compiler.cpu.frame import Frame
from fgrad.compiler.cpu.operations import OPERATIONS
from fgrad.compiler.cpu.values import Evaluator, Level, at_lane
from fgrad.compiler.loops.access import Machine, lanes_for, stride
from fgrad.compiler.loops.expressions import LANE, Expression, affine, axis, loads_in, substitute
from fgrad.compiler.loops.nests import flattened_nest, segments
from fgrad.compiler.loops.statements import Buffer, Kernel, identity, map_stores

# The positions of the loops' counters, above those of any kernel's own axes.
_COUNTERS = 64
# How many terms go into one register before it is added to its total.
_LONGEST_STRETCH, _LONGEST_PRODUCT_STRETCH = 128, 400


class _Accumulator:
    """Registers that gather a combining store's values while its address stays the same."""

    def __init__(self, level: Level, lanes: int) -> None:
        self.level, self.lanes = level, lanes
        self.registers: dict[int, Variable] = {}
        # A long sum is emptied into these now and then, so that rounding errors do not pile up.
        self.totals: dict[int, Variable] = {}


class _Write(NamedTuple):
    """A store on its way through the nest."""

    buffer: Buffer
    index: tuple[Expression, ...]  # type: ignore[assignment]
    value: Expression
    combine: str | None
    fresh: bool
    lanes: int = 1
    accumulator: _Accumulator | None = None
    register: int = 0


class KernelWriter:
    def __init__(
        self, function: Function, frame: Frame, arena: Value, pointer: Callable[[Buffer], Value]
    ) -> None:
        self.function, self.values = function, Evaluator(function, frame, arena, pointer)
        self.range: tuple[Value, Value] | None = None

    def write(
        self, kernel: Kernel, machine: Machine, block: int = 0, bounds: Sequence[Value] = ()
    ) -> None:
        """`bounds` is the range of the split axis to cover. It starts at a multiple of `block`."""
        function, outer, self.is_product = self.function, self.function.lines, kernel.is_product
        self.machine = machine
        self.is_running = bool(kernel.ordered) and not kernel.reads.isdisjoint(kernel.writes)
        for nest in flattened_nest(kernel, lanes_for(kernel, machine), block):
            self.nest = nest
            self.range = (
                (bounds[0] * nest.scale, bounds[1] * nest.scale) if nest.split is not None else None
            )
            with self.values.writing([]):
                self.values.levels = [Level(function.lines, 1 << LANE)]
                self.loops(0, [_Write(*store) for store in nest.stores])
                body = function.lines
            outer += self.values.start + body
            self.values.start.clear()
        self.values.report_failures()

    def loops(self, depth: int, writes: list[_Write]) -> None:
        nest = self.nest
        if depth == len(nest.order):
            self.body(writes)
            return
        inside = sum(1 << position for position in nest.order[depth:])
        opened: dict[tuple[Buffer, tuple[Expression, ...]], _Write] = {}
        for turn, write in enumerate(writes):
            if write.combine and not write.accumulator and not write.index[0].axes & inside:
                lanes = (
                    self.machine.lanes_within(min(nest.lanes, nest.extents[nest.vector]))
                    if nest.vector in nest.order[depth:]
                    else write.lanes
                )
                own = write._replace(accumulator=_Accumulator(self.values.levels[-1], lanes))
                writes[turn] = write._replace(
                    accumulator=opened.setdefault((write.buffer, write.index), own).accumulator
                )
        position = nest.order[depth]
        for start, trips, step in segments(nest, position, writes):
            self.segment(depth, writes, start, trips, step)
        for write in opened.values():
            assert write.accumulator and write.combine
            kept = write.accumulator.totals.values(), write.accumulator.registers.values()
            totals = [register.get() for register in itertools.chain(*kept)]
            self.store(write, _tree(OPERATIONS[write.combine], totals))

    def segment(self, depth: int, writes: list[_Write], start: int, trips: int, step: int) -> None:
        function, values, nest = self.function, self.values, self.nest
        position, counter = nest.order[depth], axis(_COUNTERS + depth, trips)
        unit = nest.lanes if position == nest.vector else 1
        copies, starts = [], [0]
        while starts[-1] < step:
            starts.append(starts[-1] + self.machine.lanes_within(min(unit, step - starts[-1])))
        for copy, (offset, end) in enumerate(itertools.pairwise(starts)):
            lanes = end - offset
            index = affine([(counter, step), (axis(LANE, lanes), 1)], start + offset)
            made = map_stores(writes, lambda roots: substitute(roots, {position: index}))  # noqa: B023
            # Copies that share an accumulator get a register each, so that none waits.
            copies += [
                w._replace(
                    lanes=max(w.lanes, lanes),
                    register=w.register + copy * (w.accumulator is not None),
                )
                for w in made
            ]
        is_clipped = position == nest.split and self.range is not None
        if trips == 1 and not is_clipped:
            self.loops(depth + 1, copies)
            return
        # The loop joins its parent only when it is whole, so that hoisted code lands before it.
        parent, levels, lines = function.lines, values.levels, list[str]()
        with values.writing(lines):
            if is_clipped:
                assert self.range is not None
                first, last = (
                    (function.intrinsic("smax", end - start, 0) + (step - 1)) // step
                    for end in self.range
                )
                last = function.intrinsic("smin", last, trips)
                with function.when(first < last):
                    # Nothing is hoisted past here: a block's buffer has only its own rows.
                    values.levels = [_barrier(levels, lines)]
                    self.counted(depth, copies, counter, first, last)
            else:
                values.levels = list(levels)
                self.counted(depth, copies, counter, 0, trips)
        values.levels = levels
        parent += lines

    def counted(
        self,
        depth: int,
        writes: list[_Write],
        counter: Expression,
        first: Value | int,
        last: Value | int,
    ) -> None:
        function = self.function
        values = self.values
        outer = self.function.lines
        lines = list[str]()
        with (
            values.writing(lines),
            self.stretches(depth, writes, counter, first, last) as stretch,
            function.repeat(*stretch) as position,
        ):
            known = {counter: position} if counter.axes else {}
            values.levels.append(
                Level(lines, values.levels[-1].axes | 1 << (_COUNTERS + depth), known)
            )
            # In so short a loop, the place of a running total's last value may be a constant.
            # It must be loaded where it is used all the same, because the loop writes it.
            if self.is_running and counter.high <= 1:
                values.levels = [_barrier(values.levels, lines)]
            self.loops(depth + 1, writes)
        outer += lines

    @contextmanager
    def stretches(
        self,
        depth: int,
        writes: list[_Write],
        counter: Expression,
        first: Value | int,
        last: Value | int,
    ) -> Iterator[tuple[Value | int, Value | int]]:
        """Cut a long sum's loop into stretches, and move the sums to their totals after each."""
        function, nest = self.function, self.nest
        sums = {
            w.accumulator: w.value.dtype
            for w in writes
            if w.accumulator and w.combine == "add" and w.value.dtype.kind == "f"
        }
        inner = math.prod(
            math.ceil(nest.extents[p] / nest.steps.get(p, 1)) for p in nest.order[depth + 1 :]
        )
        longest = _LONGEST_PRODUCT_STRETCH if self.is_product else _LONGEST_STRETCH
        if not sums or (counter.high + 1) * inner <= 2 * longest:
            yield first, last
            return
        length = max(1, longest // inner)
        with function.repeat(first, last, length) as start:
            yield start, function.intrinsic("smin", start + length, last)
            for accumulator, dtype in sums.items():
                zero = function.splat(function.constant(0, dtype), accumulator.lanes)
                for number, register in accumulator.registers.items():
                    if number not in accumulator.totals:
                        with self.values.writing(accumulator.level.lines):
                            accumulator.totals[number] = Variable(zero)
                    accumulator.totals[number].set(
                        accumulator.totals[number].get() + register.get()
                    )
                    register.set(zero)

    def body(self, writes: list[_Write]) -> None:
        """All values are computed before any is stored, since a store may overwrite an operand."""
        waiting: dict[object, tuple[_Write, Value]] = {}
        if self.is_product:
            writes = _in_register_order(writes)
        self.values.transpose_loads(loads_in([write.value for write in writes]))
        for turn, write in enumerate(writes):
            if write.accumulator is not None:
                self.accumulate(write)
                continue
            for x in loads_in(write.index):
                for lane in range(x.lanes):
                    self.values[at_lane(x, lane)]
            # Values for one element are combined first, and then cost a single update.
            key = (
                (write.buffer, write.index, write.lanes)
                if write.combine and self.nest.order
                else turn
            )
            earlier = waiting.get(key)
            waiting[key] = write, self.combined(write, earlier[1] if earlier else None)
        for write, value in waiting.values():
            self.store(write, value)

    def combined(self, write: _Write, total: Value | None) -> Value:
        x, wide = write.value, self.values.wide
        if total is None:
            return wide(x, write.lanes)
        if write.combine == "add" and x.operation == "multiply" and x.dtype.kind == "f":
            return self.function.intrinsic(
                "fmuladd", *[wide(y, write.lanes) for y in x.arguments], total
            )
        return OPERATIONS[write.combine or ""](total, wide(x, write.lanes))

    def accumulate(self, write: _Write) -> None:
        accumulator, function = write.accumulator, self.function
        assert accumulator and write.combine
        neutral = self.values[identity(write.combine, write.value.dtype)]
        if write.register not in accumulator.registers:
            with self.values.writing(accumulator.level.lines):
                accumulator.registers[write.register] = Variable(
                    function.splat(neutral, accumulator.lanes)
                )
        register, lanes = accumulator.registers[write.register], accumulator.lanes
        if write.lanes == lanes:
            register.set(self.combined(write, register.get()))
            return
        value = self.combined(write, None)
        if write.lanes == 1:
            value = function.vector([value, *[neutral] * (lanes - 1)])
        else:
            value = function.shuffle(
                value,
                [min(k, write.lanes) for k in range(lanes)],
                function.splat(neutral, write.lanes),
            )
        register.set(OPERATIONS[write.combine](register.get(), value))

    def store(self, write: _Write, value: Value) -> None:
        function, (offset,) = self.function, write.index
        combine = OPERATIONS[write.combine] if write.combine else None
        if offset.lanes == 1 and value.lanes > 1:
            assert combine is not None
            value = _across_lanes(combine, value)
        step = 1 if value.lanes == 1 else stride(offset, axis(LANE, value.lanes))
        if step in (1, -1):
            lanes = list(range(value.lanes))[::step]
            pieces = [
                (at_lane(offset, lanes[0]), value if step == 1 else function.shuffle(value, lanes))
            ]
        else:
            pieces = [
                (at_lane(offset, lane), function.lane(value, lane)) for lane in range(value.lanes)
            ]
        for place, piece in pieces:
            address = self.values.address(write.buffer, place)
            is_update = combine is not None and not write.fresh
            address.store(
                combine(address.load(piece.dtype, piece.lanes), piece)
                if combine and is_update
                else piece
            )


def _barrier(levels: list[Level], lines: list[str]) -> Level:
    """One level in place of all these, so that no code is hoisted out of `lines`."""
    known = {key: value for level in levels for key, value in level.known.items()}
    return Level(lines, levels[-1].axes, known)


def _in_register_order(writes: list[_Write]) -> list[_Write]:
    """A tile's products, so that only its shorter side and one other operand are live at once."""
    sides = zip(*[write.value.arguments for write in writes if write.value.operation == "multiply"])
    longer = max(sides, key=lambda operands: len(set(operands)), default=())
    if len(longer) < len(writes):
        return writes
    return [
        write
        for operand in dict.fromkeys(longer)
        for write, own in zip(writes, longer)
        if own is operand
    ]


def _tree(combine: Callable[[Value, Value], Value], values: list[Value]) -> Value:
    while len(values) > 1:
        values = [reduce(combine, values[k : k + 2]) for k in range(0, len(values), 2)]
    return values[0]


def _across_lanes(combine: Callable[[Value, Value], Value], x: Value) -> Value:
    function, odd = x.function, []
    while x.lanes > 1:
        half = x.lanes // 2
        odd += [function.lane(x, x.lanes - 1)] if x.lanes % 2 else []
        x = combine(function.shuffle(x, range(half)), function.shuffle(x, range(half, 2 * half)))
    return reduce(combine, odd, x)
