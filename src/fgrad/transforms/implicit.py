"""A value that was found by a search, and is differentiated by a rule of the value itself."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.ir import Program
from fgrad.core.primitive import Primitive
from fgrad.core.tracing import call
from fgrad.transforms.batching import batch_program, batch_size, with_batch_axis
from fgrad.transforms.flags import Flags, chosen, present

# From the flags of the operands that have a tangent, the program
# `(x, *operands, *tangents) -> the tangent of x`. Unlike a custom rule, it is given no zeros, which
# an infinite slope in a constant would turn into NaN.
Slope = Callable[[Flags], Program]


def _jvp(tangents: Sequence[Any], out: Array, _: Array, *operands: Array, slope: Slope) -> Any:
    """The rule reads `out`, which has this same rule, and so holds to any order."""
    moving = present(tangents[1:])
    if not any(moving):
        return None
    return call(slope(moving), [out, *operands, *chosen(tangents[1:], moving)])[0]


def _batched_slope(slope: Slope, size: int, mapped: Flags, moving: Flags) -> Program:
    flags = (True, *mapped, *chosen(mapped, moving))
    return batch_program(slope(moving), size, flags, (True,))[0]


def _batch(mapped: Flags, x: Array, *operands: Array, slope: Slope) -> Any:
    size = batch_size(mapped, [x, *operands])
    batched = functools.partial(_batched_slope, slope, size, tuple(mapped[1:]))
    return implicit_p(with_batch_axis(x, mapped[0], size), *operands, slope=batched)


# (x, *operands) -> x, as a function of the operands alone.
implicit_p: Primitive = Primitive(
    "implicit",
    infer=lambda x, *_, slope: x,
    numpy=lambda x, *_, slope: x,
    jvp=_jvp,
    batch=_batch,
    is_identity=True,
)
