"""Lowering factorizations and solves to routines that work in place on padded copies.

Padding every matrix to whole tiles, with the identity, means that the routines have no edges.
The copies in and out are ordinary expressions, so they fuse with their neighbours.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.compiler.loops.elementwise import is_native
from fgrad.compiler.loops.expressions import (
    Expression,
    Index,
    affine,
    at,
    axes_of,
    below,
    clamp,
    compute,
    constant,
    load,
    select,
    shifted,
)
from fgrad.compiler.loops.reductions import reduction
from fgrad.compiler.loops.scope import Lowering, Scope
from fgrad.compiler.loops.statements import Buffer, Routine, Site
from fgrad.core.ir import Atom, Var
from fgrad.core.types import BOOL, Shape

TILE_ROWS = 4
# Elimination with pivoting is not tiled, so larger systems go to LAPACK.
_LARGEST_ELIMINATION = 96


def _round_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def _panel(scope: Scope, x: Atom, columns: int) -> int:
    """How many columns a tile has: up to three vectors."""
    lanes = scope.shared.machine.vector_bytes // x.type.dtype.itemsize
    panels = math.ceil(columns / (3 * lanes))
    return (
        columns
        if columns <= 2
        else _round_up(math.ceil(columns / panels), max(TILE_ROWS, lanes if columns > 4 else 1))
    )


class _Stack:
    """Padded matrices in a buffer of their own."""

    def __init__(self, scope: Scope, like: Atom, rows: int, columns: int) -> None:
        # Rows a multiple of 512 bytes apart would compete for the same few sets of the cache.
        pitch = columns + 64 // like.type.dtype.itemsize * (
            columns * like.type.dtype.itemsize % 512 == 0
        )
        self.scope, self.shape = scope, (*like.type.shape[:-2], rows, pitch)
        self.buffer: Buffer = scope.shared.buffer(like.type.with_shape(self.shape), flat=True)
        *self.batch, self.row, self.column = axes_of(self.shape)

    def inside(
        self, x: Atom, row: Expression, column: Expression, otherwise: Expression, flips: Shape = ()
    ) -> Expression:
        """`x` at a row and a column, with the axes in `flips` reversed; `otherwise` beyond it."""
        index = [
            clamp(each, 0, extent - 1) for each, extent in zip((row, column), x.type.shape[-2:])
        ]
        index = [
            shifted(each, x.type.shape[k - 2] - 1, -1) if k in flips else each
            for k, each in enumerate(index)
        ]
        value = at(self.scope[x], [*self.batch, *index])
        return select(
            below(row, x.type.shape[-2]),
            select(below(column, x.type.shape[-1]), value, otherwise),
            otherwise,
        )

    def identity(self) -> Expression:
        one, zero = (constant(value, self.buffer.dtype) for value in (1, 0))
        return select(compute("equal", BOOL, self.row, self.column), one, zero)

    def fill(self, value: Expression) -> None:
        self.scope.write(self.buffer, value, self.shape)

    def read(self, index: Index) -> Expression:
        return load(self.buffer, self.buffer.place(index, self.shape))


def _run(
    scope: Scope,
    name: str,
    stacks: Sequence[_Stack],
    size: int,
    columns: int,
    panel: int,
    problem: str | None,
) -> None:
    site = (
        None
        if problem is None
        else scope.shared.site(Site(np.linalg.LinAlgError, problem, scope.source))
    )
    shapes = tuple(stack.shape[-2:] for stack in stacks)
    count = math.prod(stacks[0].shape[:-2])
    scope.statements.append(
        Routine(name, tuple(s.buffer for s in stacks), shapes, count, size, columns, panel, site)
    )


def _cholesky(scope: Scope, out: Var, a: Atom) -> Expression | None:
    """The routine makes the upper factor, whose rows it can read as vectors."""
    if not is_native(a.type.dtype):
        return None
    size = a.type.shape[-1]
    panel = _panel(scope, a, _round_up(size, TILE_ROWS))
    work = _Stack(scope, a, _round_up(size, TILE_ROWS), _round_up(size, panel))
    work.fill(work.inside(a, work.column, work.row, work.identity()))
    _run(
        scope,
        "cholesky",
        [work],
        work.shape[-2],
        _round_up(size, panel),
        panel,
        "Matrix is not positive definite.",
    )
    *batch, row, column = axes_of(a.type.shape)
    is_lower = compute("less_equal", BOOL, column, row)
    scope.assign(out, select(is_lower, work.read([*batch, column, row]), constant(0, a.type.dtype)))
    return scope.stored(out)


def _solve_triangular(scope: Scope, out: Var, a: Atom, b: Atom, lower: bool) -> Expression | None:
    """An upper triangle is a lower one with its rows and columns reversed."""
    if not is_native(a.type.dtype):
        return None
    (size, columns), zero = b.type.shape[-2:], constant(0, a.type.dtype)
    rows, panel = _round_up(size, TILE_ROWS), _panel(scope, b, columns)
    matrix, work = _Stack(scope, a, rows, rows), _Stack(scope, b, rows, _round_up(columns, panel))
    matrix.fill(
        matrix.inside(a, matrix.row, matrix.column, matrix.identity(), () if lower else (0, 1))
    )
    work.fill(work.inside(b, work.row, work.column, zero, () if lower else (0,)))
    _run(
        scope,
        "substitute",
        [work, matrix],
        rows,
        _round_up(columns, panel),
        panel,
        "Singular matrix.",
    )
    *batch, row, column = axes_of(b.type.shape)
    return work.read([*batch, row if lower else shifted(row, size - 1, -1), column])


def _eliminated(scope: Scope, a: Atom, b: Atom | None) -> _Stack | None:
    """The matrices [a | b] after elimination: a's pivots on the diagonal, and b's solution."""
    size, zero = a.type.shape[-1], constant(0, a.type.dtype)
    if not is_native(a.type.dtype) or not 0 < size <= _LARGEST_ELIMINATION:
        return None
    columns = size + (b.type.shape[-1] if b else 0)
    panel = min(
        scope.shared.machine.vector_bytes // a.type.dtype.itemsize, 4 if columns <= 8 else 16
    )
    work = _Stack(scope, a, size, _round_up(columns, panel))
    right = work.inside(b, work.row, affine([(work.column, 1)], -size), zero) if b else zero
    work.fill(work.inside(a, work.row, work.column, right))
    _run(
        scope,
        "solve" if b else "eliminate",
        [work],
        size,
        _round_up(columns, panel),
        panel,
        b and "Singular matrix.",
    )
    return work


def _solve(scope: Scope, out: Var, a: Atom, b: Atom) -> Expression | None:
    work = _eliminated(scope, a, b) if b.type.shape[-1] <= 4 * _LARGEST_ELIMINATION else None
    *batch, row, column = axes_of(b.type.shape)
    return None if work is None else work.read([*batch, row, shifted(column, a.type.shape[-1])])


def _slogdet(scope: Scope, sign: Var, logarithm: Var, a: Atom) -> Any:
    """Elimination negates one of each pair of rows that it swaps, which keeps the determinant."""
    work, shape, dtype = _eliminated(scope, a, None), a.type.shape[:-1], a.type.dtype
    if work is None:
        return None
    pivot = work.read([*axes_of(shape), axes_of(shape)[-1]])
    # As in NumPy, a NaN pivot has a sign of 1, and a zero pivot decides the logarithm alone.
    zero, one = constant(0, dtype), constant(1, dtype)
    signs = select(compute("equal", BOOL, pivot, pivot), compute("sign", dtype, pivot), one)
    logs = compute("log", dtype, compute("absolute", dtype, pivot))
    last = [len(shape) - 1]
    total = reduction(scope, Var(sign.type), signs, shape, last, "multiply")
    summed = reduction(scope, Var(logarithm.type), logs, shape, last, "add")
    is_singular = compute("equal", BOOL, total, zero)
    scope.define(logarithm, select(is_singular, constant(-math.inf, dtype), summed))
    return compute("add", dtype, total, zero)  # Not -0.0.


RULES: dict[str, Lowering] = {
    "cholesky": _cholesky,
    "solve_triangular": _solve_triangular,
    "solve": _solve,
    "slogdet": _slogdet,
}
