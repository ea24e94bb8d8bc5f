"""Lowering the primitives that combine along axes: reductions, running totals and products.

Rules have the form that `arrays.py` describes.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from fgrad.compiler.loops.arrays import own_axes
from fgrad.compiler.loops.domains import SHORT_AXIS
from fgrad.compiler.loops.elementwise import is_native
from fgrad.compiler.loops.expressions import (
    Expression,
    at,
    axes_of,
    below,
    clamp,
    compute,
    constant,
    load,
    number,
    select,
    shifted,
    substitute,
)
from fgrad.compiler.loops.scope import Lowering, Scope, whole
from fgrad.compiler.loops.statements import Store, identity
from fgrad.core.ir import Atom, Var
from fgrad.core.types import BOOL, FLOAT32, FLOAT64, INT64, Shape
from fgrad.primitives.contraction import Labels, label_extents
from fgrad.primitives.shapes import without

# A longer float32 sum is added up in float64, to be as accurate as NumPy's pairwise sum.
_LONGEST_FLOAT32_SUM = 4096


def reduction(
    scope: Scope,
    out: Atom,
    value: Expression,
    extents: Shape,
    reduced: Sequence[int],
    combine: str,
    **options: Any,
) -> Expression:
    """Combine `value`, an expression in axes of the given extents, along the reduced ones."""
    kept = without(range(len(extents)), reduced)
    count = math.prod(extents[place] for place in reduced)
    if not count:
        return identity(combine, value.dtype)
    if count <= SHORT_AXIS:
        outer = dict(zip(kept, axes_of(without(extents, reduced))))
        points = itertools.product(*[range(extents[place]) for place in reduced])
        terms = [
            substitute([value], {**outer, **dict(zip(reduced, map(number, point)))})[0]
            for point in points
        ]
        return reduce(partial(compute, combine, value.dtype), terms)
    # Along a kept axis on which the value does not depend, the result is a broadcast.
    extents = tuple(
        n if place in reduced or value.axes >> place & 1 else 1 for place, n in enumerate(extents)
    )
    shape = without(extents, reduced)
    buffer = scope.new_buffer(out if shape == out.type.shape else Var(out.type.with_shape(shape)))
    index = buffer.place([axes_of(extents)[place] for place in kept], shape)
    scope.run(extents, [Store(buffer, index, value, combine, fresh=True)], **options)
    return whole(buffer, shape)


def _reduce(combine: str, scope: Scope, out: Var, x: Atom, axes: Shape) -> Expression | None:
    if not is_native(x.type.dtype):
        return None
    if (
        combine == "add"
        and x.type.dtype == FLOAT32
        and x.type.size > _LONGEST_FLOAT32_SUM * out.type.size
    ):
        wide, terms = Var(out.type.with_dtype(FLOAT64)), compute("convert", FLOAT64, scope[x])
        return compute(
            "convert", FLOAT32, reduction(scope, wide, terms, x.type.shape, axes, combine)
        )
    total = reduction(scope, out, scope[x], x.type.shape, axes, combine)
    if combine == "add" and total.dtype.kind == "f" and x.type.size <= SHORT_AXIS * out.type.size:
        return compute("add", total.dtype, total, constant(0, total.dtype))  # A sum is never -0.0.
    return total


def _position_of(combine: str, scope: Scope, out: Var, x: Atom, axis: int) -> Expression | None:
    """The first position that holds the extremum, or a NaN."""
    if not is_native(x.type.dtype):
        return None
    value, shape = scope.stored(x), x.type.shape
    best = reduction(scope, Var(out.type.with_dtype(value.dtype)), value, shape, [axis], combine)
    is_best = compute("equal", BOOL, value, at(best, without(own_axes(x), [axis])))  # type: ignore[arg-type]
    is_best = compute("add", BOOL, is_best, compute("not_equal", BOOL, value, value))
    return reduction(
        scope,
        out,
        select(is_best, own_axes(x)[axis], constant(shape[axis], INT64)),
        shape,
        [axis],
        "minimum",
    )


def _in_turn(scope: Scope, out: Var, x: Atom, axis: int, step: Any) -> Expression | None:
    """Along an axis, the first element of `x`, and then `step` of the result before."""
    if not is_native(x.type.dtype):
        return None
    buffer, shape, axes = scope.new_buffer(out), x.type.shape, own_axes(x)
    before = [
        clamp(shifted(each, -1), 0, shape[axis] - 1) if place == axis else each
        for place, each in enumerate(axes)
    ]
    total = step(load(buffer, buffer.place(before, shape)))
    value = select(below(axes[axis], 1), scope[x], total)
    scope.run(shape, [Store(buffer, buffer.place(axes, shape), value)], ordered=frozenset([axis]))
    return whole(buffer, shape)


def _running(combine: str, scope: Scope, out: Var, x: Atom, axis: int) -> Expression | None:
    return _in_turn(scope, out, x, axis, lambda last: compute(combine, last.dtype, last, scope[x]))


def _recurrence(scope: Scope, out: Var, factors: Atom, terms: Atom, axis: int) -> Expression | None:
    def step(last: Expression) -> Expression:
        carried = compute("multiply", last.dtype, scope[factors], last)
        return compute("add", last.dtype, carried, scope[terms])

    return _in_turn(scope, out, terms, axis, step)


def _contract(scope: Scope, out: Var, x: Atom, y: Atom, /, **labels: Labels) -> Expression | None:
    if not is_native(x.type.dtype):
        return None
    left, right, kept = labels["left"], labels["right"], labels["out"]
    sizes = label_extents(x.type, y.type, left, right)
    order = [*kept, *(label for label in left if label not in kept)]
    extents = tuple(sizes[label] for label in order)
    points, axes = math.prod(extents), dict(zip(order, axes_of(extents)))
    if not points:
        return constant(0, x.type.dtype)
    is_product = (
        points > max(x.type.size, y.type.size, SHORT_AXIS * out.type.size)
        and x.type.dtype.kind == "f"
    )
    factors = [
        at(
            scope.stored(atom) if is_product else scope.reused(atom, points / atom.type.size),
            [axes[k] for k in own],
        )
        for atom, own in ((x, left), (y, right))
    ]
    value, summed = compute("multiply", x.type.dtype, *factors), range(len(kept), len(order))
    return reduction(scope, out, value, extents, summed, "add", is_product=is_product)


RULES: dict[str, Lowering] = {
    "contract": _contract,
    "recurrence": _recurrence,
    "argmax": partial(_position_of, "maximum"),
    "argmin": partial(_position_of, "minimum"),
}
_COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
for _name, _combine in _COMBINERS.items():
    RULES[_name], RULES[f"cum{_name}"] = partial(_reduce, _combine), partial(_running, _combine)
