"""Local rewrites. Each gives the same bits, except that sums and products may be regrouped.

A rule takes the sweep and an equation's operands and parameters, and returns a better atom or None.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from fgrad.core.errors import Source
from fgrad.core.ir import Atom, Equation, Literal, Program
from fgrad.core.primitive import Primitive
from fgrad.core.types import Shape
from fgrad.primitives.arithmetic import divide, multiply, negative
from fgrad.primitives.contraction import Labels, contract_p
from fgrad.primitives.elementwise import accumulate, add, select, where
from fgrad.primitives.indexing import gather, scatter
from fgrad.primitives.shapes import (
    broadcast_p,
    inverse_permutation,
    reshape_p,
    slice_p,
    transpose_p,
    update_slice_p,
)

_MOST_ADDITIONS = 64


class Sweep(Protocol):
    """The simplified program so far, to which passes add equations."""

    producers: dict[Atom, Equation]
    seen: dict[Hashable, Sequence[Atom]]

    def apply(self, primitive: Primitive, *inputs: Atom, **params: Any) -> Atom: ...
    def append(self, equation: Equation) -> Sequence[Atom]: ...
    def inline(
        self, program: Program, operands: Sequence[Atom], source: Source | None
    ) -> list[Atom]: ...


def _made_by(sweep: Sweep, atom: Atom, *primitives: Primitive) -> Equation | None:
    equation = sweep.producers.get(atom)
    return equation if equation and equation.primitive in primitives else None


def is_constant(atom: Atom, value: float) -> bool:
    return isinstance(atom, Literal) and bool(atom.uniform_value() == value)


def _add(sweep: Sweep, x: Atom, y: Atom) -> Atom | None:
    """Only the negative zero leaves every sum as it was: -0.0 + 0.0 is 0.0."""
    if isinstance(y, Literal) and x.type.dtype.kind == "f" and is_constant(y, 0):
        return x if np.signbit(y.uniform_value()) else None
    return None


def _multiply(sweep: Sweep, x: Atom, y: Atom) -> Atom | None:
    if x.type.dtype.kind == "c":  # An infinite part times the zero part of 1 is NaN.
        return None
    return x if is_constant(y, 1) else y if is_constant(x, 1) else None


def _divide(sweep: Sweep, x: Atom, y: Atom) -> Atom | None:
    return x if x.type.dtype.kind == "f" and is_constant(y, 1) else None


def _negative(sweep: Sweep, x: Atom) -> Atom | None:
    inner = _made_by(sweep, x, negative)
    return inner.inputs[0] if inner else None


def _additions(sweep: Sweep, share: Atom) -> list[Equation]:
    """The updates that make a value from zeros, last first, if they are one or touch little."""
    chain: list[Equation] = []
    while len(chain) < _MOST_ADDITIONS:
        update = _made_by(sweep, share, scatter, update_slice_p)
        if not update or update.params["mode"] != "add":
            break
        chain.append(update)
        if len(chain) > 1 and 8 * sum(x.inputs[1].type.size for x in chain) > share.type.size:
            break
        share = update.inputs[0]
        if is_constant(share, 0):
            return chain
    return []


def _replayed(sweep: Sweep, chain: list[Equation], total: Atom) -> Atom:
    for update in reversed(chain):
        (total,) = sweep.append(update._replace(inputs=(total, *update.inputs[1:])))
    return total


def _accumulate(sweep: Sweep, x: Atom, y: Atom) -> Atom | None:
    """A share that is a few values among zeros is added in place, so many of them cost little."""
    if is_constant(y, 0) or is_constant(x, 0):
        return x if is_constant(y, 0) else y
    for total, share in ((x, y), (y, x)):  # Under vmap, the batch axis is moved round an update.
        moved = _made_by(sweep, share, transpose_p)
        if moved and (chain := _additions(sweep, moved.inputs[0])):
            back = tuple(inverse_permutation(moved.params["axes"]))
            total = _replayed(sweep, chain, sweep.apply(transpose_p, total, axes=back))
            return sweep.apply(transpose_p, total, **moved.params)
    options = [(total, _additions(sweep, share)) for total, share in ((x, y), (y, x))]
    total, chain = min(options, key=lambda option: len(option[1]) or _MOST_ADDITIONS + 1)
    return _replayed(sweep, chain, total) if chain else None


def _choose(sweep: Sweep, condition: Atom, x: Atom, y: Atom) -> Atom | None:
    if x is y or is_constant(condition, 1):
        return x
    if is_constant(condition, 0):
        return y
    inner = _made_by(sweep, x, where, select)
    if inner and inner.inputs[0] is condition:
        return sweep.apply(select, condition, inner.inputs[1], y)
    return None


def _reshape(sweep: Sweep, x: Atom, shape: Shape) -> Atom | None:
    inner = _made_by(sweep, x, reshape_p)
    if inner:
        return sweep.apply(reshape_p, inner.inputs[0], shape=shape)
    return x if x.type.shape == shape else None


def _transpose(sweep: Sweep, x: Atom, axes: Shape) -> Atom | None:
    inner = _made_by(sweep, x, transpose_p)
    if inner:
        return sweep.apply(
            transpose_p, inner.inputs[0], axes=tuple(inner.params["axes"][a] for a in axes)
        )
    return x if list(axes) == sorted(axes) else None


def _broadcast(sweep: Sweep, x: Atom, shape: Shape) -> Atom | None:
    inner = _made_by(sweep, x, broadcast_p)
    return sweep.apply(broadcast_p, inner.inputs[0], shape=shape) if inner else None


def _fixed_starts(x: Atom, indices: Sequence[Atom]) -> list[Literal] | None:
    """If the indices are scalar constants within range, where the element or row starts."""
    starts = []
    for index, extent in zip(indices, x.type.shape):
        if (
            not isinstance(index, Literal)
            or index.type.shape
            or not -extent <= index.value < extent
        ):
            return None
        starts.append(index.value % extent)
    starts += [0] * (x.type.ndim - len(starts))
    return [Literal(np.int64(start), indices[0].type) for start in starts]


def _gather(sweep: Sweep, x: Atom, *indices: Atom) -> Atom | None:
    """A constant index is a slice, which cannot fail, and so is free to move and to fuse."""
    starts, row = _fixed_starts(x, indices), x.type.shape[len(indices) :]
    if starts is None:
        return None
    sizes = (1,) * len(indices) + row
    return sweep.apply(
        reshape_p, sweep.apply(slice_p, x, *starts, sizes=sizes, steps=(1,) * len(sizes)), shape=row
    )


def _scatter(sweep: Sweep, x: Atom, updates: Atom, *indices: Atom, mode: str) -> Atom | None:
    starts = _fixed_starts(x, indices)
    if starts is None or mode not in ("set", "add"):
        return None
    patch = sweep.apply(reshape_p, updates, shape=(1,) * len(indices) + updates.type.shape)
    return sweep.apply(update_slice_p, x, patch, *starts, steps=(1,) * x.type.ndim, mode=mode)


def _contract(
    sweep: Sweep, x: Atom, y: Atom, left: Labels, right: Labels, out: Labels
) -> Atom | None:
    """A transposed operand is the same operand with its labels in another order."""
    inner = _made_by(sweep, x, transpose_p)
    if inner:
        left = tuple(left[axis] for axis in inverse_permutation(inner.params["axes"]))
        return sweep.apply(contract_p, inner.inputs[0], y, left=left, right=right, out=out)
    if _made_by(sweep, y, transpose_p):
        return sweep.apply(contract_p, y, x, left=right, right=left, out=out)
    return None


REWRITES: dict[Primitive, Callable[..., Atom | None]] = {
    add: _add,
    multiply: _multiply,
    divide: _divide,
    negative: _negative,
    accumulate: _accumulate,
    where: _choose,
    select: _choose,
    reshape_p: _reshape,
    transpose_p: _transpose,
    broadcast_p: _broadcast,
    gather: _gather,
    scatter: _scatter,
    contract_p: _contract,
}
