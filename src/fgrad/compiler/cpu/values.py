"""Code for expressions. Each is computed once, in the outermost loop that it can be."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fgrad.compiler.cpu import vector_math
from fgrad.compiler.cpu.builder import POINTER, UINT64, Function, Value, Variable
from fgrad.compiler.cpu.frame import Frame, report_failure, slot
from fgrad.compiler.cpu.operations import OPERATIONS, convert
from fgrad.compiler.loops.access import stride
from fgrad.compiler.loops.elementwise import loop_signature
from fgrad.compiler.loops.expressions import (
    LANE,
    Expression,
    axis,
    known_value,
    node,
    number,
    shifted,
    substitute,
    terms_of,
)
from fgrad.compiler.loops.statements import Buffer
from fgrad.core.types import INT64, DType

# Past this many in one program, math functions are called, which compiles much faster.
_MOST_INLINED_MATH = 96


@dataclass
class Level:
    """A place for code: a loop's body, or the function's. `axes` are the loops that enclose it."""

    lines: list[str]
    axes: int
    known: dict[Any, Value] = field(default_factory=dict)


class Evaluator:
    """Loads have flat offsets here, and a vector's lanes are an axis like any other."""

    fewest_inlined_lanes = 2

    def __init__(
        self, function: Function, frame: Frame, arena: Value, pointer: Callable[[Buffer], Value]
    ) -> None:
        self.function, self.frame, self.arena, self.pointer = function, frame, arena, pointer
        self.levels = [Level(function.lines, 1 << LANE)]
        self.start: list[str] = []  # Code for the very start of the kernel.
        self.culprits: dict[int, Variable] = {}

    @contextmanager
    def writing(self, lines: list[str]) -> Iterator[None]:
        before, self.function.lines = self.function.lines, lines
        yield
        self.function.lines = before

    def level_for(self, axes: int) -> Level:
        for level in self.levels:
            if not axes & ~level.axes:
                return level
        raise AssertionError("an expression uses an axis outside its loop")

    def __getitem__(self, root: Expression) -> Value:
        function, lines = self.function, self.function.lines
        pending = [root]
        while pending:
            x = pending[-1]
            level = self.level_for(x.axes)
            if x in level.known:
                pending.pop()
                continue
            by_lane = x.operation == "load" or (x.lanes > 1 and x.operation in _BY_LANE)
            operands = [] if by_lane else x.arguments
            if x.operation == "load":  # Or a long chain of indirections would recurse.
                operands = [atom for atom in terms_of(x.arguments[0])[0] if atom.lanes == 1]
            missing = [y for y in operands if y not in self.level_for(y.axes).known]
            if missing:
                pending += reversed(missing)
                continue
            function.lines = level.lines
            level.known[x] = (
                self.load(x)
                if x.operation == "load"
                else self.by_lane(x)
                if by_lane
                else self.compute(x)
            )
        function.lines = lines
        return self.level_for(root.axes).known[root]

    def wide(self, x: Expression, lanes: int) -> Value:
        """A value as a vector. A scalar is spread once, where it is computed."""
        value = self[x]
        if value.lanes == lanes:
            return value
        level = self.level_for(x.axes)
        if (x, lanes) not in level.known:
            with self.writing(level.lines):
                level.known[x, lanes] = self.function.splat(value, lanes)
        return level.known[x, lanes]

    def by_lane(self, x: Expression) -> Value:
        return self.function.vector([self[at_lane(x, lane)] for lane in range(x.lanes)])

    def address(self, buffer: Buffer, offset: Expression) -> Value:
        """The constant part is added last, so that neighbouring elements share the rest."""
        constant = terms_of(offset)[1]
        varying = shifted(offset, -constant)
        level = self.level_for(varying.axes)
        if (buffer, varying) not in level.known:
            position = self[varying] if varying.arguments or varying.axes else 0
            with self.writing(level.lines):
                level.known[buffer, varying] = self.pointer(buffer).at(position, buffer.dtype)
        return level.known[buffer, varying].at(constant, buffer.dtype)

    def load(self, x: Expression) -> Value:
        buffer, (offset,), lanes = x.data, x.arguments, x.lanes
        if lanes == 1:
            return self.address(buffer, offset).load(x.dtype)
        step = stride(offset, axis(LANE, lanes))
        if step is None or abs(step) > 3:
            return self.by_lane(x)
        span = abs(step) * (lanes - 1) + 1
        first = self.address(buffer, at_lane(offset, 0 if step > 0 else lanes - 1))
        if step == 1:
            return first.load(x.dtype, lanes)
        # Whole vectors that overlap, rather than one of odd length; never past the last element.
        starts = [min(start, span - lanes) for start in range(0, span, lanes)]
        pieces = [first.at(start, x.dtype).load(x.dtype, lanes) for start in starts]
        places = [abs(step) * lane for lane in range(lanes)][:: 1 if step > 0 else -1]
        result = self.function.shuffle(pieces[0], [min(place, lanes - 1) for place in places])
        for start, piece in zip(starts[1:], pieces[1:]):
            mask = [
                lanes + place - start if 0 <= place - start < lanes else lane
                for lane, place in enumerate(places)
            ]
            result = self.function.shuffle(result, mask, piece)
        return result

    def transpose_loads(self, loads: Sequence[Expression]) -> None:
        """Strided loads of neighbouring elements are the columns of a small matrix. Read its
        rows, 16 bytes at a time, and transpose them in registers."""
        strided = {
            x for x in loads if x.lanes > 1 and x.dtype.itemsize in (4, 8) and x.dtype.kind != "c"
        }
        for x in loads:
            side, level = 16 // x.dtype.itemsize, self.level_for(x.axes)
            if x not in strided or x in level.known or x.lanes % side or x.lanes & (x.lanes - 1):
                continue
            columns = [
                node("load", x.dtype, (shifted(x.arguments[0], k),), x.data) for k in range(side)
            ]
            if (stride(x.arguments[0], axis(LANE, x.lanes)) or 0) < side or not strided.issuperset(
                columns
            ):
                continue
            with self.writing(level.lines):
                pieces = [
                    self.address(x.data, at_lane(x.arguments[0], k)).load(x.dtype, side)
                    for k in range(x.lanes)
                ]
                level.known.update(zip(columns, _transposed(pieces)))

    def compute(self, x: Expression) -> Value:
        function, operation = self.function, x.operation
        if operation == "constant":
            return function.constant(known_value(x), x.dtype)
        if operation == "axis":  # A loop's own axis is known from its start, so this is the lanes'.
            return function.vector([function.constant(lane, INT64) for lane in range(x.lanes)])
        if operation == "affine":
            return self.sum(x)
        operands = [self.wide(argument, x.lanes) for argument in x.arguments]
        if operation == "select" and x.arguments[0].lanes == 1:
            operands[0] = self[x.arguments[0]]
        if operation in OPERATIONS:
            return OPERATIONS[operation](*operands)
        if operation in vector_math.FUNCTIONS:
            return self.math(operation, operands)
        if operation == "ufunc":
            return call_ufunc(self.frame, self.arena, x.data, x.dtype, operands)
        return self.on_integer(x, operands[0])

    def sum(self, x: Expression) -> Value:
        total = None
        for atom, factor in sorted(
            terms_of(x)[0].items(), key=lambda term: (term[0].axes, term[0].number)
        ):
            term = self[atom] if factor == 1 else self[atom] * factor
            total = term if total is None else total + term
        offset = terms_of(x)[1]
        return (
            self.function.constant(offset, INT64)
            if total is None
            else total + offset
            if offset
            else total
        )

    def on_integer(self, x: Expression, operand: Value) -> Value:
        select = self.function.select
        match x.operation:
            case "convert":
                return convert(operand, x.dtype)
            case "bitcast":
                return operand.view(x.dtype)
            case "below":
                return self.function.binary("<", operand, x.data)
            case "clamp":
                return select(
                    operand < x.data[0], x.data[0], select(operand > x.data[1], x.data[1], operand)
                )
            case "quotient" | "residue":
                unsigned = operand.resized(UINT64)
                part: Value = unsigned // x.data if x.operation == "quotient" else unsigned % x.data
                return part.resized(INT64)
            case "require":
                self.require(operand, self.function.constant(1, INT64), x.data)
                return operand
            case "narrow":
                narrowed = operand.resized(x.dtype)
                fits = narrowed.resized(operand.dtype) == operand
                if x.dtype.kind != operand.dtype.kind:
                    fits = fits & (operand.resized(INT64) >= 0)
                self.require(fits, operand.resized(INT64), x.data)
                return narrowed
        extent, site = x.data
        index = select(operand < 0, operand + extent, operand)
        fits = index.resized(UINT64) < extent
        self.require(fits, operand, site)
        return select(fits, index, 0)

    def require(self, condition: Value, value: Value, site: int) -> None:
        """Remember a value that fails a check, without a branch. Zero never fails one."""
        if site not in self.culprits:
            with self.writing(self.start):
                self.culprits[site] = Variable(self.function.constant(0, INT64))
        culprit = self.culprits[site]
        culprit.set(self.function.select(condition, culprit.get(), value))

    def report_failures(self) -> None:
        for site, variable in self.culprits.items():
            report_failure(self.arena, (culprit := variable.get()) != 0, site, culprit)

    def math(self, name: str, operands: list[Value]) -> Value:
        module, (dtype, lanes) = self.function.module, (operands[0].dtype, operands[0].lanes)
        module.inlined_math += 1
        if module.inlined_math <= _MOST_INLINED_MATH and lanes >= self.fewest_inlined_lanes:
            return self.inline_math(self.arena, name, operands)
        key = f"{name} {operands[0].type}"
        if key not in module.names:
            shared = Function(module)
            arena = shared.parameter(POINTER)
            parameters = [shared.parameter(dtype, lanes) for _ in operands]
            module.names[key] = shared.finish(self.inline_math(arena, name, parameters))
        result: Value = self.function.call(
            module.names[key], dtype, self.arena, *operands, lanes=lanes
        )
        return result

    def inline_math(self, arena: Value, name: str, operands: Sequence[Value]) -> Value:
        result = vector_math.FUNCTIONS[name](*operands)
        if isinstance(result, Value):
            return result
        (usual, is_rare), function = result, arena.function
        chosen = Variable(usual)
        with function.when(function.any(is_rare), rarely=True):
            chosen.set(function.select(is_rare, self.rare_math(arena, name, operands), usual))
        return chosen.get()

    def rare_math(self, arena: Value, name: str, operands: Sequence[Value]) -> Value:
        """A math function, for the arguments that its inline code leaves out."""
        return call_ufunc(self.frame, arena, getattr(np, name), operands[0].dtype, operands)


_BY_LANE = frozenset({"checked", "require", "narrow", "below", "clamp", "quotient", "residue"})


def _transposed(pieces: list[Value]) -> list[Value]:
    """From one short piece for each lane, one vector for each place in the pieces."""
    function, side, lanes = pieces[0].function, pieces[0].lanes, len(pieces)
    rows = []
    for first in range(side):
        joined = pieces[first::side]
        while len(joined) > 1:
            joined = [
                function.shuffle(a, range(2 * a.lanes), b)
                for a, b in zip(joined[::2], joined[1::2])
            ]
        rows += joined
    half = side // 2
    # Interleaving within each 16 bytes, which processors do fastest.
    masks = [
        [
            start + offset + k // 2 + lanes * (k % 2)
            for start in range(0, lanes, side)
            for k in range(side)
        ]
        for offset in (0, half)
    ]
    for _ in range(half):
        rows = [function.shuffle(a, mask, b) for a, b in zip(rows, rows[half:]) for mask in masks]
    return rows


def at_lane(x: Expression, lane: int) -> Expression:
    return substitute([x], {LANE: number(lane)})[0]


def call_ufunc(
    frame: Frame, arena: Value, ufunc: np.ufunc, dtype: DType, operands: Sequence[Value]
) -> Value:
    """Run NumPy's or SciPy's own inner loop on one vector."""
    function, lanes = arena.function, operands[0].lanes
    dtypes = [*(x.dtype for x in operands), dtype]
    # The gaps keep NumPy from taking neighbouring arrays for overlapping ones.
    arrays = [function.allocate(f"[{(lanes + 1) * each.itemsize} x i8]") for each in dtypes]
    table = function.allocate(f"[{2 * len(dtypes) + 1} x i64]")
    for array, x in zip(arrays, operands):
        array.store(x)
    for position, word in enumerate([*arrays, *(each.itemsize for each in dtypes), lanes]):
        table.word(position).store(word)  # type: ignore[arg-type]
    loop, data = (
        slot(arena, frame.word((ufunc, loop_signature(dtype, dtypes[:-1]), part))).load(POINTER)
        for part in (0, 1)
    )
    function.call(loop, None, table, table.word(2 * len(dtypes)), table.word(len(dtypes)), data)
    return arrays[-1].load(dtype, lanes)
