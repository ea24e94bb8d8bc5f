"""How kernels step through memory, and copies that make those steps shorter."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fgrad.compiler.loops.expressions import (
    Expression,
    axes_of,
    divided,
    load,
    rewrite,
    substitute,
    terms_of,
)
from fgrad.compiler.loops.statements import Buffer, Kernel, Schedule, Store, map_stores
from fgrad.core.ir import Equation


class Machine(NamedTuple):
    """What the loop passes need to know about a processor."""

    vector_bytes: int
    registers: int
    # LLVM's AArch64 code generator fails on some vectors whose length is not a power of two.
    has_odd_vectors: bool = True
    has_ufunc_loops: bool = True  # Whether a kernel can call NumPy's inner loops.
    # Whether an equation that could be lowered is better left to a library.
    prefers_call: Callable[[Equation], bool] | None = None

    def lanes_within(self, count: int) -> int:
        return count if self.has_odd_vectors else 1 << count.bit_length() - 1


def lanes_for(kernel: Kernel, machine: Machine) -> int:
    """A register's worth of the narrowest floats, or of the widest integers if it has no floats."""
    if any(x.operation == "ufunc" for x in kernel.nodes):
        return 16  # Each call of a NumPy loop has a fixed cost, to be spread.
    dtypes = [x.dtype for x in kernel.nodes if x.axes and (x.cost or x.operation == "load")]
    dtypes += [store.buffer.dtype for store in kernel.stores]
    floats = [dtype.itemsize for dtype in dtypes if dtype.kind == "f"]
    size = min(floats) if floats else max(dtype.itemsize for dtype in dtypes)
    return min(32, max(1, machine.vector_bytes // size))


def stride(offset: Expression, axis: Expression) -> int | None:
    """How far an offset moves for each step along an axis, or None if that varies."""
    terms = terms_of(offset)[0]
    if any(atom.axes & axis.axes and atom is not axis for atom in terms):
        return None
    return terms.get(axis, 0)


def block_extents(kernel: Kernel, block: int) -> list[int]:
    """The extents that one call of a kernel covers."""
    return [block if p == kernel.split else extent for p, extent in enumerate(kernel.extents)]


def points(extents: Sequence[int], axes: int) -> int:
    return math.prod(extent for position, extent in enumerate(extents) if axes >> position & 1)


def lay_out(kernel: Kernel, schedule: Schedule) -> None:
    """Lay out the buffers that a kernel is the first to write in the order of its loops."""
    loops = sorted(schedule.order, key=lambda position: position == schedule.vector)
    if kernel.is_product:  # Its loops are ordered for its operands' sake, not its result's.
        loops = sorted(loops, key=lambda position: (position == schedule.vector, position))
    for buffer, index, *_ in kernel.stores:
        if buffer.order is None:
            depths = [
                max((d for d, p in enumerate(loops) if x.axes >> p & 1), default=-1) for x in index
            ]
            buffer.order = tuple(sorted(range(len(index)), key=depths.__getitem__))


Panel = tuple[int, int]  # An axis, and the width of the panels that it is cut into.


class Plan(NamedTuple):
    """One way to run a kernel."""

    cycles: float
    schedule: Schedule
    # The loads that are better read from a copy, laid out in the order of the loops.
    copied: tuple[tuple[Expression, Panel | None], ...] = ()

    def copy_operands(
        self, kernel: Kernel, shared: dict[Any, Any]
    ) -> tuple[list[Kernel], tuple[Store, ...]]:
        """The kernels that make the copies that `shared` lacks, and the stores that read them."""
        made, new = [], {}
        for x, panel in self.copied:
            own = [position for position in self.schedule.order if x.axes >> position & 1]
            copy, index = _copy(x, kernel, own, panel)
            key = (copy.stores[0].value, copy.stores[0].index, copy.split)
            if key not in shared:
                shared[key] = copy.stores[0].buffer
                made.append(copy)
            new[x] = load(shared[key], index)
        stores = (
            map_stores(kernel.stores, lambda roots: rewrite(roots, new.get))
            if new
            else kernel.stores
        )
        return made, tuple(stores)


def _copy(
    x: Expression, kernel: Kernel, own: list[int], panel: Panel | None
) -> tuple[Kernel, list[Expression]]:
    """A kernel that copies what a load reads, with its axes in the order `own`, and the index at
    which the copy is read. The elements of one panel are innermost."""
    extents, axes = tuple(kernel.extents[position] for position in own), axes_of(kernel.extents)
    index, shape = [axes[position] for position in own], list(extents)
    loops, steps, vector = list(range(len(own))), {}, len(own) - 1
    if panel is not None:
        vector, width = own.index(panel[0]), panel[1]
        index[vector], inner = divided(index[vector], width)
        index.append(inner)
        shape[vector] = math.ceil(shape[vector] / width)
        shape.append(width)
        steps[vector] = width
    strides = [stride(x.data.offset(x.arguments), axes[position]) for position in own]
    if panel is not None and strides[vector] == 1 and len(own) > 1:
        steps.setdefault(len(own) - 1, 4)
        loops.append(loops.pop(vector))  # Read along whole rows, a few at a time.
    elif strides[vector] != 1 and 1 in strides:
        steps[strides.index(1)] = 4  # Neighbouring columns are transposed together.
    buffer = Buffer(f"{x.data}_copy", x.dtype, tuple(shape), tuple(range(len(shape))))
    value, *written = substitute([x, *index], dict(zip(own, axes_of(extents))))
    split = own.index(kernel.split) if kernel.split in own else None
    schedule = Schedule(tuple(loops), vector, steps)
    return Kernel(
        extents, (Store(buffer, tuple(written), value),), schedule=schedule, split=split
    ), index
