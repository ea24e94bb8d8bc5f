"""How kernels step through memory, and copies that make those steps shorter."""

from collections.abc import Sequence
from typing import NamedTuple

from fgrad.compiler.loops.expressions import (
    Expression,
    axes_of,
    divided,
    load,
    substitute,
    terms_of,
)
from fgrad.compiler.loops.statements import Buffer, Kernel, Schedule, Store


class Machine(NamedTuple):
    """What the loop passes need to know about a processor."""

    vector_bytes: int
    registers: int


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


def with_layouts(kernel: Kernel) -> Kernel:
    """Lay out the buffers that a kernel is the first to write in the order of its loops."""
    assert kernel.schedule is not None
    loops = kernel.schedule.order
    loops = (
        *[p for p in loops if p != kernel.schedule.vector],
        *[p for p in loops if p == kernel.schedule.vector],
    )
    for buffer, index, *_ in kernel.stores:
        if buffer.order is None:
            depths = [
                max((d for d, p in enumerate(loops) if x.axes >> p & 1), default=-1) for x in index
            ]
            buffer.order = tuple(sorted(range(len(index)), key=depths.__getitem__))
    return kernel


def reordered(
    x: Expression,
    extents: Sequence[int],
    order: Sequence[int],
    panel: tuple[int, int] | None = None,
) -> tuple[Kernel, Expression]:
    """A kernel that copies what a load reads into the order of some loops, and a load of the copy.

    With `panel`, an axis and a width, that axis is cut into panels: its place in the order is
    that of the panels, and the elements of one panel are innermost.
    """
    own = [position for position in order if x.axes >> position & 1]
    own_extents = tuple(extents[position] for position in own)
    renamed = dict(zip(own, axes_of(own_extents)))
    index, shape = [axes_of(extents)[position] for position in own], list(own_extents)
    loops, steps = list(range(len(own))), {}
    if panel is not None:
        place, width = own.index(panel[0]), panel[1]
        index[place], inner = divided(index[place], width)
        index, shape[place] = [*index, inner], -(-shape[place] // width)
        shape.append(width)
        steps[place] = width
        if stride(x.data.offset(x.arguments), axes_of(extents)[panel[0]]) == 1:  # Read whole rows.
            loops.append(loops.pop(place))
    buffer = Buffer(f"{x.data.name}_copy", x.dtype, tuple(shape), tuple(range(len(shape))))
    value, *written = substitute([x, *index], renamed)
    schedule = Schedule(tuple(loops), own.index(panel[0]) if panel else len(own) - 1, steps)
    return Kernel(own_extents, (Store(buffer, tuple(written), value),), schedule=schedule), load(
        buffer, index
    )
