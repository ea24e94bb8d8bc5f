"""Solves and Cholesky factors, and what all matrix primitives share.

They take stacks of matrices whose leading axes already agree.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.primitive import Linear, Primitive, Rule
from fgrad.core.types import ArrayType, real_dtype
from fgrad.primitives.arithmetic import not_linear
from fgrad.primitives.contraction import contract, matrix_product
from fgrad.primitives.elementwise import (
    Masked,
    accumulate,
    conjugate,
    convert,
    imag,
    make_complex,
    select,
    unmasked,
)
from fgrad.primitives.shapes import (
    batch_leading_axes,
    broadcast,
    expand,
    move_axis,
    positions,
    reduce_sum,
    reshape,
    transpose,
)

# Up to this size LAPACK substitutes; above it, matrix products do most of the work.
_SUBSTITUTION_BLOCK = 32
_UPPER = np.tri(_SUBSTITUTION_BLOCK, dtype=bool).T


def matrix_transpose(x: Array) -> Array:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def adjoint(x: Array) -> Array:
    return conjugate(matrix_transpose(x))


def hermitian_part(x: Array) -> Array:
    halved: Array = (x + adjoint(x)) * 0.5
    return halved


def as_row(x: Array) -> Array:
    """Vectors as matrices of one row. Multiplying by one scales a matrix's columns."""
    return reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Array) -> Array:
    return reshape(x, (*x.shape, 1))


def per_matrix(x: Array) -> Array:
    """One number for each matrix, in a shape that broadcasts against the stack."""
    return reshape(x, (*x.shape, 1, 1))


def diagonal_offsets(x: Array) -> Array:
    """Column minus row, for each element of one of the matrices."""
    return positions(x.shape[-2:], 1) - positions(x.shape[-2:], 0)


def triangle(x: Array, lower: bool, strict: bool = False) -> Array:
    offsets = diagonal_offsets(x)
    kept: Array = select(offsets <= -int(strict) if lower else offsets >= int(strict), x, 0)
    return kept


def identity_like(x: Array) -> Array:
    return broadcast(convert(diagonal_offsets(x) == 0, x.dtype), x.shape)


# The first operand's value, with the second operand's derivative.
with_tangent_of: Primitive = Primitive(
    "with_tangent_of",
    infer=lambda x, y: x,
    numpy=lambda x, y: x,
    jvp=lambda tangents, out, x, y: tangents[1],
    batch=batch_leading_axes(lambda: with_tangent_of),
    is_identity=True,
)


def column_products(x: Array, y: Array) -> Array:
    """The diagonal of `x.T @ y`."""
    batch = range(x.ndim - 2)
    return contract(x, y, [*batch, "i", "j"], [*batch, "i", "j"], [*batch, "j"])


def trace_of_product(x: Array, y: Array) -> Array:
    batch = range(x.ndim - 2)
    return contract(x, y, [*batch, "i", "j"], [*batch, "j", "i"], batch)


def matrix_primitive(name: str, **rules: Any) -> Primitive:
    """A primitive that treats each matrix of a stack alone, and that LAPACK may refuse."""
    defaults = {"batch": batch_leading_axes(lambda: primitive), "masks": 2, "may_fail": True}
    primitive: Primitive = Primitive(name, **{**defaults, "fresh": True, **rules})
    return primitive


def one_at_a_time(name: str, infer: Rule, single: Rule, **rules: Any) -> Primitive:
    """A matrix primitive whose NumPy rule loops over the stack, calling `single`."""
    several = rules.get("multiple_outputs", False)

    def prepare(*types: ArrayType, **params: Any) -> Rule:
        output_types = infer(*types, **params) if several else [infer(*types, **params)]

        def run(*operands: Any) -> Any:
            outputs = [np.zeros(type.shape, type.dtype) for type in output_types]
            for index in np.ndindex(types[0].shape[:-2]) if types[0].size else ():
                results = single(*[x[index] for x in operands], **params)
                for output, result in zip(outputs, results if several else [results]):
                    output[index] = result
            return [x if x.ndim else x[()] for x in outputs] if several else outputs[0]

        return run

    return matrix_primitive(name, infer=infer, prepare=prepare, **rules)


def solve_as_columns(solver: Callable[[Array], Array], b: Array) -> Array:
    """Solve along the first axis of `b` by setting its right sides side by side, so that the
    matrix is factorized only once."""
    beside = move_axis(b, 0, b.ndim - 1)
    x = solver(reshape(beside, (*beside.shape[:-2], b.shape[-1] * len(b))))
    return move_axis(reshape(x, x.shape[:-1] + beside.shape[-2:]), x.ndim, 0)


def _solve_tangent(da: Array | None, db: Array | None, out: Array) -> Array:
    """The right-hand side whose solution is the tangent of `out`."""
    if da is None:
        assert db is not None
        return db
    change = matrix_product(da, out)
    return -change if db is None else db - change


def system_rules(primitive: Callable[[], Primitive], transposed: Rule) -> dict[str, Any]:
    """The rules that all solves of `(a, b)` share. `transposed` is `(a, b, **params)`, the
    solution of the transposed system."""

    def batch(mapped: Sequence[bool], a: Array, b: Array, **params: Any) -> Any:
        if mapped[0]:
            return batch_leading_axes(primitive)(mapped, a, b, **params)
        return solve_as_columns(lambda columns: primitive()(a, columns, **params), b)

    def transpose(cotangent: Any, a: Any, b: Linear, **params: Any) -> list[Any]:
        if isinstance(a, Linear):
            raise not_linear("a linear solve")
        x = transposed(a, unmasked(cotangent), **params)
        return [None, masked_like(cotangent, x, mixed_axis=x.ndim - 2)]

    return {"batch": batch, "transpose": transpose, "masks": "own"}


def masked_like(cotangent: Any, share: Array, mixed_axis: int) -> Any:
    """A share of a cotangent, which counts wherever the cotangent does anywhere along one axis."""
    if not isinstance(cotangent, Masked):
        return share
    reached = reduce_sum(cotangent.mask, [mixed_axis])
    return Masked(share, expand(reached, [mixed_axis], share.shape))


solve: Primitive = matrix_primitive(
    "solve",
    infer=lambda a, b: b,
    numpy=np.linalg.solve,
    jvp=lambda tangents, out, a, b: solve(a, _solve_tangent(tangents[0], tangents[1], out)),
    **system_rules(lambda: solve, lambda a, b: solve(matrix_transpose(a), b)),
)


def inverse(a: Array, singular: Array | None = None) -> Array:
    """The inverses. Those of the matrices marked `singular` are NaN instead of an error."""
    if singular is None:
        inverted: Array = solve(a, identity_like(a))
        return inverted
    singular = per_matrix(singular)
    marked: Array = select(singular, np.nan, inverse(select(singular, identity_like(a), a)))
    return marked


def _substitute(a: Any, x: Any, lower: bool) -> None:
    """Overwrite the right-hand sides with the solution."""
    size = a.shape[-1]
    if size <= _SUBSTITUTION_BLOCK:
        if lower:
            a, x = a[..., ::-1, ::-1], x[..., ::-1, :]
        # An upper triangle needs no elimination, so this is plain back substitution.
        x[...] = np.linalg.solve(np.where(_UPPER[:size, :size], a, 0), x)
        return
    first, second = (slice(size // 2), slice(size // 2, size))[:: 1 if lower else -1]
    _substitute(a[..., first, first], x[..., first, :], lower)
    x[..., second, :] -= a[..., second, first] @ x[..., first, :]
    _substitute(a[..., second, second], x[..., second, :], lower)


def _solve_triangular(a: Any, b: Any, lower: bool) -> Any:
    x = np.array(b, order="C")
    _substitute(a, x, lower)
    return x


def _solve_triangular_jvp(
    tangents: Sequence[Any], out: Array, a: Array, b: Array, lower: bool
) -> Any:
    da, db = tangents
    change = _solve_tangent(None if da is None else triangle(da, lower), db, out)
    return solve_triangular(a, change, lower=lower)


# Reads only one triangle of its matrix.
solve_triangular: Primitive = matrix_primitive(
    "solve_triangular",
    infer=lambda a, b, lower: b,
    numpy=_solve_triangular,
    jvp=_solve_triangular_jvp,
    **system_rules(
        lambda: solve_triangular,
        lambda a, b, lower: solve_triangular(matrix_transpose(a), b, lower=not lower),
    ),
)


def _slogdet_types(a: ArrayType) -> list[ArrayType]:
    sign = a.with_shape(a.shape[:-2])
    return [sign, sign.with_dtype(real_dtype(a.dtype))]


def _slogdet_jvp(tangents: Sequence[Array], outputs: Sequence[Array], a: Array) -> list[Any]:
    trace = trace_of_product(inverse(a, singular=outputs[0] == 0), tangents[0])
    if a.dtype.kind != "c":
        return [None, trace]
    turn = make_complex(filled(outputs[1].type, 0), imag(trace))
    return [outputs[0] * turn, convert(trace, outputs[1].dtype)]


slogdet = matrix_primitive(
    "slogdet",
    infer=_slogdet_types,
    numpy=np.linalg.slogdet,
    jvp=_slogdet_jvp,
    multiple_outputs=True,
    may_fail=False,
)


def with_derivatives(name: str, numpy: Rule, **rules: Any) -> Primitive:
    """A matrix function `f(a)`, which with more operands is its derivative in those directions.

    `f(a).T` must be the gradient of a scalar function, as it is for the adjugate and for any power
    series. Then `trace(x @ f(a, *directions))` is symmetric in `x` and the directions, so every
    derivative in either mode is this same primitive.
    """

    def jvp(tangents: Sequence[Any], _: Array, a: Array, *directions: Array, **params: Any) -> Any:
        da, *changes = tangents
        shares = [] if da is None else [primitive(a, *directions, da, **params)]
        shares += [
            primitive(a, *directions[:place], change, *directions[place + 1 :], **params)
            for place, change in enumerate(changes)
            if change is not None
        ]
        return reduce(accumulate, shares)

    def transposed(cotangent: Array, a: Any, *directions: Any, **params: Any) -> list[Any]:
        known = [x for x in directions if not isinstance(x, Linear)]
        if isinstance(a, Linear) or len(known) != len(directions) - 1:
            raise not_linear(name)
        share = matrix_transpose(primitive(a, *known, matrix_transpose(cotangent), **params))
        return [None, *[share] * len(directions)]

    primitive = matrix_primitive(
        name, infer=lambda a, *_, **__: a, numpy=numpy, jvp=jvp, transpose=transposed, **rules
    )
    return primitive
