"""Running a program on a batch in which only some lanes should run it."""

from collections.abc import Sequence

from fgrad.core.array import Array
from fgrad.core.ir import Program
from fgrad.core.tracing import call
from fgrad.primitives.elementwise import stop_gradient_p, where
from fgrad.primitives.indexing import gather
from fgrad.primitives.reductions import argmax_p
from fgrad.primitives.shapes import expand
from fgrad.transforms.batching import batch_program
from fgrad.transforms.effects import guarded, is_observed
from fgrad.transforms.flags import Flags


def may_fail(program: Program) -> bool:
    return any(equation.primitive.may_fail for equation in program.walk())


def call_on_lanes(
    program: Program, active: Array, operands: Sequence[Array], mapped: Flags
) -> list[Array]:
    """The outputs for the whole batch. Those of idle lanes mean nothing, and those lanes print
    nothing."""
    operands = safe_operands(program, active, operands, mapped)
    if is_observed(program):
        program, operands, mapped = guarded(program), [active, *operands], (True, *mapped)
    everything = (True,) * len(program.outputs)
    return call(batch_program(program, len(active), mapped, everything)[0], operands)


def choose_lanes(active: Array, x: Array, otherwise: Array) -> Array:
    chosen: Array = where(expand(active, range(1, x.ndim), x.shape), x, otherwise)
    return chosen


def safe_operands(
    program: Program, active: Array, operands: Sequence[Array], mapped: Flags
) -> list[Array]:
    """Give each idle lane the operands of an active one, of which there must be at least one.

    An idle lane then does nothing that the batch would not do anyway: it cannot index out of
    range, factor a singular matrix or loop for ever.
    """
    if not may_fail(program) or not active.size:
        return list(operands)
    donor = argmax_p(active, axis=0)
    return [
        choose_lanes(active, x, stop_gradient_p(gather(x, donor))) if is_mapped else x
        for x, is_mapped in zip(operands, mapped)
    ]
