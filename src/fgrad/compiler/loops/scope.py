"""The state of lowering one block: each value's expression, and when to put one in memory.

A value stays an expression in its own axes for as long as that is cheap, so that its readers
compute it where they need it. Slices, transposes and broadcasts never cost a copy.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.domains import normalized
from fgrad.compiler.loops.expressions import Expression, affine, axes_of, constant, load, loads_in
from fgrad.compiler.loops.statements import Buffer, Kernel, Site, Statement, Store
from fgrad.core.conversion import compact, same_bits
from fgrad.core.errors import Source
from fgrad.core.ir import Atom, Literal, Program
from fgrad.core.types import INT64, ArrayType, Shape

# Work, in additions, that is worth repeating for each reader to save a trip through memory.
_REPEATABLE_WORK = 6
# Expressions are cut here to keep substitution cheap; fusion joins the pieces again.
_MOST_WORK = 64


def whole(buffer: Buffer, shape: Shape) -> Expression:
    """The expression of the array that a buffer holds."""
    return load(buffer, buffer.place(axes_of(shape), shape))


class Shared:
    """What all the blocks of one program share."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.numbers = itertools.count()
        self.sites: dict[Site, int] = {}
        self.literals: dict[Literal, Expression] = {}

    def buffer(
        self, type: ArrayType, flat: bool = False, prefix: str = "t", **options: Any
    ) -> Buffer:
        shape = (type.size,) if flat else type.shape
        return Buffer(
            f"{prefix}{next(self.numbers)}",
            type.dtype,
            shape,
            (0,) if len(shape) == 1 else None,
            **options,
        )

    def site(self, site: Site) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def literal(self, literal: Literal) -> Expression:
        if literal not in self.literals:
            self.literals[literal] = self._constant(
                np.asarray(compact(literal.value)), literal.type
            )
        return self.literals[literal]

    def _constant(self, values: Any, type: ArrayType) -> Expression:
        if not values.size:
            return constant(0, type.dtype)
        first, last = values.flat[0], values.flat[values.size - 1]
        if same_bits(first, last) and same_bits(values, first):
            return constant(first, type.dtype)
        index = [
            x if extent > 1 else constant(0, INT64)
            for x, extent in zip(axes_of(type.shape), values.shape)
        ]
        if type.dtype == INT64 and max(abs(int(first)), abs(int(last))) < 2**31:
            # Such as an arange.
            steps = [
                int(np.take(values, 1, k).flat[0]) - int(first) if n > 1 else 0
                for k, n in enumerate(values.shape)
            ]
            grid = np.indices(values.shape, sparse=True)
            if (
                max(map(abs, steps)) < 2**31
                and (values == sum(step * line for step, line in zip(steps, grid)) + first).all()
            ):
                return affine(zip(index, steps), int(first))
        data = np.require(values, requirements=["C", "A"]).reshape(-1)
        buffer = self.buffer(type.with_shape(values.shape), True, "k", constant=data, external=True)
        return load(buffer, buffer.place(index, values.shape))


class Scope:
    def __init__(self, shared: Shared, program: Program, inputs: Sequence[Expression]) -> None:
        self.shared = shared
        self.statements: list[Statement] = []
        self.source: Source | None = None
        self.values: dict[Atom, Expression] = {}
        self.uses = Counter(atom for equation in program.equations for atom in set(equation.inputs))
        self.uses.update(program.outputs)
        self.owned: set[Buffer] = set()  # Those that this block may overwrite once they are dead.
        self.readers: defaultdict[Buffer, set[Atom]] = defaultdict(set)
        self.destinations: dict[Atom, Buffer] = {}  # Where a value has to end up anyway.
        for var, value in zip(program.inputs, inputs):
            self.assign(var, value)

    def __getitem__(self, atom: Atom) -> Expression:
        if isinstance(atom, Literal) or not atom.type.size:
            return (
                self.shared.literal(atom)
                if isinstance(atom, Literal)
                else constant(0, atom.type.dtype)
            )
        return self.values[atom]

    def assign(self, atom: Atom, value: Expression) -> None:
        self.values[atom] = value
        for x in loads_in([value]):
            self.readers[x.data].add(atom)

    def define(self, atom: Atom, value: Expression) -> None:
        """Give a new value its expression, or its buffer if that is better."""
        self.assign(atom, value)
        wanted_often = self.uses[atom] > 1 and (
            atom in self.destinations or not _repeatable(value, atom.type)
        )
        if value.work > _MOST_WORK or (wanted_often and value.work):
            self.stored(atom)
        elif value.depth > _MOST_WORK:  # Index arithmetic is free, but cannot pile up for ever.
            self.copy(atom)

    def run(self, extents: Shape, stores: Iterable[Store], **options: Any) -> None:
        if math.prod(extents):
            self.statements.append(
                normalized(Kernel(extents, tuple(stores), source=self.source, **options))
            )

    def write(self, buffer: Buffer, value: Expression, shape: Shape) -> None:
        if value is not whole(buffer, shape):
            self.run(shape, [Store(buffer, buffer.place(axes_of(shape), shape), value)])

    def new_buffer(self, atom: Atom, flat: bool = False) -> Buffer:
        """A buffer for a value that is about to be written."""
        buffer = self.destinations.pop(atom, None) or self.shared.buffer(atom.type, flat)
        self.owned.add(buffer)
        return buffer

    def stored(self, atom: Atom) -> Expression:
        """The value as a plain load. An axis along which it does not vary takes no memory."""
        value = self[atom]
        if value.operation == "constant" or (value.operation == "load" and _is_affine(value)):
            return value
        shape = atom.type.shape
        if atom not in self.destinations:
            shape = tuple(
                extent if value.axes >> position & 1 else 1 for position, extent in enumerate(shape)
            )
        buffer = (
            self.new_buffer(atom)
            if shape == atom.type.shape
            else self.shared.buffer(atom.type.with_shape(shape))
        )
        self.write(buffer, value, shape)
        self.assign(atom, whole(buffer, shape))
        return self.values[atom]

    def reused(self, atom: Atom, times: float) -> Expression:
        """The value, for a reader that needs each element about that many times."""
        value = self[atom]
        return self.stored(atom) if value.axes and value.work and times > 4 else value

    def holder(self, atom: Atom) -> Buffer | None:
        """The buffer that holds exactly this value, if one does."""
        value, type = self[atom], atom.type
        if value.operation != "load" or value.data.shape not in (type.shape, (type.size,)):
            return None
        buffer: Buffer = value.data
        return buffer if value is whole(buffer, type.shape) else None

    def contiguous(self, atom: Atom) -> Buffer:
        """A buffer that holds the value in C order."""
        buffer = self.holder(atom)
        if buffer is None or buffer.order not in (None, tuple(range(len(buffer.shape)))):
            buffer = self.shared.buffer(atom.type, flat=True)
            self.write(buffer, self[atom], atom.type.shape)
        buffer.order = tuple(range(len(buffer.shape)))
        return buffer

    def writable(self, atom: Atom, result: Atom, others: Sequence[Atom]) -> Buffer:
        """A buffer that holds `atom` and may be changed into `result`, by an equation that also
        reads `others`. It is the value's own buffer, if nothing large still needs that."""
        buffer = self.holder(atom)
        if buffer is None or not self._take_over(buffer, atom, others):
            buffer = self.new_buffer(result)
            self.write(buffer, self[atom], atom.type.shape)
        return buffer

    def writable_view(self, atom: Atom, result: Atom, others: Sequence[Atom]) -> Expression:
        """Like `writable`, but giving the load, which may be a transposed one."""
        value, shape = self[atom], atom.type.shape
        if (
            value.operation == "load"
            and value.data.nbytes == atom.type.nbytes
            and set(value.arguments) == set(axes_of(shape))
            and self._take_over(value.data, atom, others)
        ):
            return value
        return whole(self.writable(atom, result, others), shape)

    def _take_over(self, buffer: Buffer, atom: Atom, others: Sequence[Atom]) -> bool:
        """Make `atom` the only reader of its buffer, if that takes little copying."""
        if buffer not in self.owned or self.uses[atom] != 1 or atom in others:
            return False

        def reads(other: Atom) -> bool:
            return any(x.data is buffer for x in loads_in([self[other]]))

        live = [x for x in self.readers[buffer] if x is not atom and self.uses[x] > 0 and reads(x)]
        if 2 * sum(x.type.size for x in live) > atom.type.size:
            return False
        for other in sorted(live, key=lambda x: self[x].number):
            self.copy(other)
        self.readers[buffer].clear()
        return True

    def copy(self, atom: Atom) -> None:
        buffer = self.new_buffer(atom)
        self.write(buffer, self[atom], atom.type.shape)
        self.assign(atom, whole(buffer, atom.type.shape))


def _is_affine(x: Expression) -> bool:
    """Whether a load's address is a fixed stride along each axis, once divided axes are split."""
    pending = list(x.arguments)
    while pending:
        index = pending.pop()
        if index.axes and index.operation not in ("axis", "affine", "quotient", "residue"):
            return False
        pending += index.arguments if index.axes else ()
    return True


def _repeatable(value: Expression, type: ArrayType) -> bool:
    large = {
        x.data
        for x in loads_in([value])
        if x.axes == value.axes and x.data.nbytes * 4 >= type.nbytes
    }
    return value.work <= _REPEATABLE_WORK and len(large) <= 1 and bool(value.axes)


Lowering = Callable[..., Any]
