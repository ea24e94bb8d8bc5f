"""Primitives that hold programs: loops, branches, checkpoints and custom rules.

Their derivative and batching rules transform those programs, so `fgrad.transforms` adds them.
"""

import itertools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from fgrad.core.ir import Program
from fgrad.core.primitive import Primitive
from fgrad.core.types import ArrayType
from fgrad.core.watching import WATCH

Item = TypeVar("Item")


def parts(items: Sequence[Item], *lengths: int) -> list[list[Item]]:
    """Cut a sequence into parts of the given lengths, and a last part with the rest."""
    cut, start = [], 0
    for length in lengths:
        cut.append(list(items[start : start + length]))
        start += length
    return [*cut, list(items[start:])]


def stacked_type(element: ArrayType, length: int) -> ArrayType:
    return element.with_shape((length, *element.shape))


def _scan_types(*_: Any, body: Program, length: int, carries: int, **__: Any) -> list[ArrayType]:
    carry, ys = parts(body.output_types, carries)
    return carry + [stacked_type(y, length) for y in ys]


def _scan(
    *operands: Any, body: Program, length: int, reverse: bool, constants: int, carries: int
) -> list[Any]:
    fixed, carry, xs = parts(operands, constants, carries)
    ys = [np.empty((length, *y.shape), y.dtype) for y in body.output_types[carries:]]
    for step in WATCH.steps("scan", range(length)[:: -1 if reverse else 1]):
        outputs = body.run(*fixed, *carry, *[x[step] for x in xs])
        carry = list(outputs[:carries])
        for y, value in zip(ys, outputs[carries:]):
            y[step] = value
    return carry + ys


# (*constants, *carry, *xs) -> (*carry, *ys); a step reads one row of xs and makes one of ys.
scan_p = Primitive("scan", _scan_types, _scan, multiple_outputs=True)


def _while(*operands: Any, test: Program, body: Program, constants: int) -> Sequence[Any]:
    fixed, carry = operands[:constants], operands[constants:]
    for _ in WATCH.steps("while_loop", itertools.count()):
        if not test.run(*fixed, *carry)[0]:
            break
        carry = tuple(body.run(*fixed, *carry))
    return carry


# (*constants, *carry) -> carry; the test and the body both take every operand.
while_p = Primitive(
    "while", lambda *_, body, **__: body.output_types, _while, multiple_outputs=True, may_fail=True
)

# (index, *operands) -> the outputs of one branch. The index is in range.
switch_p = Primitive(
    "switch",
    lambda *_, branches: branches[0].output_types,
    lambda index, *operands, branches: branches[index].run(*operands),
    multiple_outputs=True,
)


def _call_primitive(name: str) -> Primitive:
    return Primitive(
        name,
        lambda *_, body, **__: body.output_types,
        lambda *operands, body, **_: body.run(*operands),
        multiple_outputs=True,
    )


# Runs its body. Reverse mode keeps only its operands, and runs the body again.
checkpoint_p = _call_primitive("checkpoint")
# Runs its body, and is differentiated by `rule`.
custom_p = _call_primitive("custom")
# Runs its body. Given flags for the operands that have a tangent, `variant` makes another program
# for the same function, which is differentiated in its place.
rederived_p = _call_primitive("rederived")

# (*residuals, *tangents) -> tangents: a linear map known by its transpose, `backward`.
# `forward()` gives the map itself, which only forward mode needs.
transposed_p = Primitive(
    "transposed",
    lambda *_, backward, residuals, forward: backward.input_types[residuals:],
    lambda *operands, forward, **_: forward().run(*operands),
    multiple_outputs=True,
)
