"""A loop program: buffers, and the kernels, calls and control flow that read and write them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fgrad.compiler.loops.expressions import Expression, Index, affine, constant, flat_index, walk
from fgrad.core.errors import Source
from fgrad.core.ir import Equation
from fgrad.core.threads import cached_property
from fgrad.core.types import DType, Shape


@dataclass(eq=False, repr=False)
class Buffer:
    """Memory for one array.

    A buffer whose layout is fixed, such as an argument, has one flat axis. Any other has the
    array's own axes, and `order` lists them from outermost to innermost once that is decided.
    """

    name: str
    dtype: DType
    shape: Shape
    order: Shape | None = None
    constant: Any = None
    is_unrolled: bool = False  # Written with a short axis unrolled, which its readers then follow.
    external: bool = False  # An argument, a result, a constant or on a tape: not in the arena.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def strides(self) -> list[int]:
        strides, step = [0] * len(self.shape), 1
        for place in reversed(self.order or range(len(self.shape))):
            strides[place], step = step, step * self.shape[place]
        return strides

    def offset(self, index: Index) -> Expression:
        return affine(zip(index, self.strides()))

    def place(self, index: Index, shape: Shape) -> tuple[Expression, ...]:
        """Where the element at `index` of an array of that shape goes."""
        return tuple(index) if self.shape == shape else (flat_index(index, shape),)

    def __repr__(self) -> str:
        return self.name


class Store(NamedTuple):
    """`buffer[index] = value`, or with `combine`, `buffer[index] = combine(buffer[index], value)`.

    A `fresh` store is a reduction: it starts from the identity, not from what the buffer held.
    """

    buffer: Buffer
    index: tuple[Expression, ...]  # type: ignore[assignment]
    value: Expression
    combine: str | None = None
    fresh: bool = False

    @property
    def index_axes(self) -> int:
        axes = 0
        for x in self.index:
            axes |= x.axes
        return axes


def identity(combine: str, dtype: DType) -> Expression:
    if combine in ("add", "multiply"):
        return constant(combine == "multiply", dtype)
    if dtype.kind in "iu":
        return constant(np.iinfo(dtype).min if combine == "maximum" else np.iinfo(dtype).max, dtype)
    least, greatest = (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
    return constant(least if combine == "maximum" else greatest, dtype)


def roots_of(stores: Iterable[Any]) -> list[Expression]:
    return [x for store in stores for x in (*store.index, store.value)]


def map_stores(
    stores: Sequence[Any], change: Callable[[list[Expression]], list[Expression]]
) -> list[Any]:
    """Apply a function to all the expressions of some stores at once."""
    new = iter(change(roots_of(stores)))
    return [s._replace(index=tuple([next(new) for _ in s.index]), value=next(new)) for s in stores]


class Schedule(NamedTuple):
    order: Shape  # The loops, from the outermost in.
    vector: int | None
    steps: dict[int, int]  # For a tiled kernel: how many elements of an axis one pass takes.


@dataclass(frozen=True, eq=False)
class Kernel:
    """At each point of its axes, computes all its values and then makes its stores in order."""

    extents: Shape
    stores: tuple[Store, ...]
    ordered: frozenset[int] = frozenset()  # Axes whose points must run one after another.
    is_product: bool = False  # A sum of products of two operands that are both reused.
    schedule: Schedule | None = None
    split: int | None = None  # The axis of which a call covers only a range.
    source: Source | None = None

    @cached_property
    def nodes(self) -> list[Expression]:
        return walk(roots_of(self.stores))

    @cached_property
    def loads(self) -> list[Expression]:
        return [x for x in self.nodes if x.operation == "load"]

    @cached_property
    def accesses(self) -> dict[Buffer, list[Index]]:
        found: dict[Buffer, list[Index]] = {}
        for x in self.loads:
            found.setdefault(x.data, []).append(x.arguments)
        for store in self.stores:
            found.setdefault(store.buffer, []).append(store.index)
        return found

    @cached_property
    def reads(self) -> set[Buffer]:
        return {x.data for x in self.loads} | {
            s.buffer for s in self.stores if s.combine and not s.fresh
        }

    @cached_property
    def writes(self) -> set[Buffer]:
        return {store.buffer for store in self.stores}

    @cached_property
    def footprints(self) -> dict[Buffer, int]:
        """How many bytes of each buffer it touches, which may be one row of a loop's many."""
        found = {}
        for buffer, indices in self.accesses.items():
            sizes = [
                math.prod(
                    n for p, n in enumerate(self.extents) if any(x.axes >> p & 1 for x in index)
                )
                for index in indices
            ]
            found[buffer] = min(buffer.nbytes, sum(sizes) * buffer.dtype.itemsize)
        return found

    @cached_property
    def cost(self) -> int:
        """Of one point, in additions."""
        return sum(x.cost for x in self.nodes) + len(self.loads) + len(self.stores)

    @cached_property
    def cycles(self) -> float:
        """A rough time. It decides how work is divided, so it depends on shapes alone."""
        bytes_a_point = math.prod(self.extents) * max(4, self.stores[0].buffer.dtype.itemsize)
        return 10 + (bytes_a_point / 56 if self.is_product else bytes_a_point * self.cost / 48)

    def with_stores(self, stores: Iterable[Store]) -> Kernel:
        return replace(self, stores=tuple(stores))


@dataclass(frozen=True, eq=False)
class Call:
    """An equation with no kernel of its own, on whole arrays in C order."""

    equation: Equation
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]

    @property
    def reads(self) -> set[Buffer]:
        return set(self.inputs)

    @property
    def writes(self) -> set[Buffer]:
        return {*self.outputs, EFFECTS} if self.equation.has_effect else set(self.outputs)

    @property
    def cycles(self) -> float:
        return 1e4 + sum(buffer.nbytes for buffer in (*self.inputs, *self.outputs))


@dataclass(frozen=True, eq=False)
class Routine:
    """A factorization or a solve, in place in the first buffer, on `count` padded matrices."""

    name: str
    buffers: tuple[Buffer, ...]
    shapes: tuple[Shape, ...]  # The rows of each buffer's matrices, and the distance between them.
    count: int
    size: int
    columns: int
    panel: int  # How many columns are worked on at once.
    site: int | None

    @property
    def reads(self) -> set[Buffer]:
        return set(self.buffers)

    @property
    def writes(self) -> set[Buffer]:
        return {self.buffers[0]}

    @property
    def jobs(self) -> int:
        """The number of pieces that can run at the same time."""
        return self.count * (self.columns // self.panel if self.name == "substitute" else 1)

    @property
    def cycles(self) -> float:
        return self.count * self.size * (20 + self.size * self.columns / 12)


# Every call with an effect "writes" this, which keeps them in order.
EFFECTS = Buffer("effects", np.dtype("uint8"), (0,))


@dataclass(frozen=True, eq=False)
class Swap:
    """Exchange two buffers' memory, where a loop would otherwise copy its new state."""

    pair: tuple[Buffer, Buffer]
    cycles = 1

    @property
    def reads(self) -> set[Buffer]:
        return set(self.pair)

    writes = reads


@dataclass(frozen=True, eq=False)
class Tape:
    """Memory that grows as a loop runs, outside the arena. Its buffers show one step's row."""

    buffers: tuple[Buffer, ...]
    site: int  # For when there is no more memory.

    @cached_property
    def offsets(self) -> list[int]:
        """Of each buffer in a row, in bytes, and last the row's length."""
        return [0, *itertools.accumulate(-(-b.nbytes // 8) * 8 for b in self.buffers)]


@dataclass(frozen=True, eq=False)
class Seek:
    """Move a tape to the row whose number is in `step`; or with None, free the tape."""

    tape: Tape
    step: Buffer | None
    grows: bool = False  # Whether that row may be past the end.
    cycles = 2

    @property
    def reads(self) -> set[Buffer]:
        return {self.step} if self.step else set()

    @property
    def writes(self) -> set[Buffer]:
        return set(self.tape.buffers)


@dataclass(frozen=True, eq=False)
class Control:
    """Blocks under the control of a scalar buffer.

    - "for": runs its block once for each value of `steps`, which it writes to `scalar`.
    - "while": runs the first block, which writes `scalar`, and the second, until that is false.
    - "switch": runs the block whose number is in `scalar`.
    - "block": runs its block, which nothing outside is fused with or moved into.
    """

    kind: str
    blocks: tuple[Block, ...]
    scalar: Buffer | None = None
    steps: range = range(1)
    waits_for: frozenset[Buffer] = frozenset()
    state: tuple[Buffer, ...] = ()  # What a loop carries from step to step.

    @cached_property
    def reads(self) -> set[Buffer]:
        own = {self.scalar} if self.scalar else set()
        return own.union(self.waits_for, *(s.reads for block in self.blocks for s in block))

    @cached_property
    def writes(self) -> set[Buffer]:
        own = {self.scalar} if self.scalar and self.kind == "for" else set()
        return own.union(*(statement.writes for block in self.blocks for statement in block))

    @cached_property
    def cycles(self) -> float:
        """For a while loop, of one step."""
        return len(self.steps) * (1 + sum(s.cycles for block in self.blocks for s in block))


@dataclass(frozen=True, eq=False)
class Group:
    """Kernels that run together on one block of rows after another, on any number of threads.

    The blocks are dealt into `parts`, which depend on shapes alone. A sum over rows goes to its
    part's own row of a partial buffer, so that the result does not depend on the threads.
    """

    kernels: tuple[Kernel, ...]
    rows: int
    block: int
    parts: int
    # Buffers that hold only the current block: which axis is cut, and its elements to a row.
    local: dict[Buffer, tuple[int, int]] = field(default_factory=dict)
    # Buffers that stand for the current part's row of another, and kernels that reset them.
    partial: dict[Buffer, Buffer] = field(default_factory=dict)
    resets: tuple[Kernel, ...] = ()

    @cached_property
    def reads(self) -> set[Buffer]:
        return set().union(*(kernel.reads for kernel in self.kernels)) - {
            *self.local,
            *self.partial,
        }

    @cached_property
    def writes(self) -> set[Buffer]:
        written: set[Buffer] = set().union(*(kernel.writes for kernel in self.kernels))
        return {self.partial.get(buffer, buffer) for buffer in written - self.local.keys()}

    @property
    def cycles(self) -> float:
        return sum(kernel.cycles for kernel in self.kernels)


Statement = Kernel | Call | Routine | Swap | Seek | Control | Group
Block = tuple[Statement, ...]


class Site(NamedTuple):
    """A place where native code can fail. `message` has a field for the value at fault."""

    error: type[Exception]
    message: str
    source: Source | None


class LoopProgram(NamedTuple):
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: Block
    sites: tuple[Site, ...]

    @property
    def cycles(self) -> float:
        is_open_ended = any(
            isinstance(s, Control) and s.kind == "while" for s in flattened(self.body)
        )
        return math.inf if is_open_ended else sum(statement.cycles for statement in self.body)


def map_blocks(block: Block, change: Callable[[Block], Block]) -> Block:
    """Apply a pass to every block, innermost first."""
    return change(
        tuple(
            replace(s, blocks=tuple(map_blocks(b, change) for b in s.blocks))
            if isinstance(s, Control)
            else s
            for s in block
        )
    )


def flattened(block: Block) -> Iterator[Statement]:
    """Every statement, each before those that it holds."""
    for statement in block:
        yield statement
        if isinstance(statement, Control):
            for inner in statement.blocks:
                yield from flattened(inner)
