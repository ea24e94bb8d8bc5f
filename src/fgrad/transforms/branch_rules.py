"""How `switch` and `checkpoint` are differentiated and batched.

In reverse mode both keep only their operands, and run their body again in the backward pass.
"""

from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.ir import Equation, Program
from fgrad.core.staging import build
from fgrad.core.types import INT64
from fgrad.primitives.control import checkpoint_p, switch_p
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reduce_sum
from fgrad.transforms.batching import batch_program, batch_size
from fgrad.transforms.flags import Flags, chosen, either, present, spread
from fgrad.transforms.forward import jvp_program
from fgrad.transforms.lanes import call_on_lanes, choose_lanes, may_fail
from fgrad.transforms.splitting import recompute_everything, split_program, unknown_outputs
from fgrad.transforms.transposition import (
    Form,
    form_of,
    linear_flags,
    pack,
    transpose_program,
    unpack,
)

# The rules below treat a checkpoint as a switch with one branch and no index.


def _branches(params: dict[str, Any]) -> tuple[Program, ...]:
    branches: tuple[Program, ...] = params.get("branches") or (params["body"],)
    return branches


def _params(branches: Sequence[Program]) -> dict[str, Any]:
    return {"branches": tuple(branches)} if len(branches) > 1 else {"body": branches[0]}


def _bind(operands: Sequence[Array], branches: Sequence[Program]) -> list[Array]:
    return (switch_p if len(branches) > 1 else checkpoint_p).bind(operands, _params(branches))


def _of_inputs(flags: Flags, branches: Sequence[Program]) -> Flags:
    """The flags of the branches' inputs, without the index's."""
    return flags[len(flags) - len(branches[0].inputs) :]


def _jvp(operands: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    branches = _branches(params)
    nonzero = _of_inputs(present(tangents), branches)
    moving = either(*[jvp_program(branch, nonzero)[1] for branch in branches])
    derived = [jvp_program(branch, nonzero, moving)[0] for branch in branches]
    results = _bind([*operands, *chosen(tangents, present(tangents))], derived)
    return results[: len(moving)], spread(results[len(moving) :], moving)


def _split(equation: Equation, unknown: Flags) -> tuple[list[Equation], list[Equation]]:
    branches = _branches(equation.params)
    flags = _of_inputs(unknown, branches)
    waiting = either(*[unknown_outputs(branch, flags) for branch in branches])
    splits = [split_program(branch, flags, waiting, recompute_everything) for branch in branches]
    now = [
        s.known.replace(outputs=chosen(b.outputs, waiting, False)) for s, b in zip(splits, branches)
    ]
    later = [s.unknown.replace(inputs=branch.inputs) for s, branch in zip(splits, branches)]
    known = equation._replace(
        inputs=tuple(chosen(equation.inputs, unknown, False)),
        outputs=tuple(chosen(equation.outputs, waiting, False)),
        params=_params(now),
    )
    rest = equation._replace(
        outputs=tuple(chosen(equation.outputs, waiting)), params=_params(later)
    )
    return [known], [rest]


def _transpose(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
    branches, linear = _branches(params), linear_flags(operands)
    flags, forms = _of_inputs(linear, branches), tuple(map(form_of, cotangents))
    found = zip(*[transpose_program(branch, flags, forms)[1] for branch in branches])
    # An operand that the chosen branch ignores is masked, as it would be by `where`.
    least = tuple(
        max(*each, Form.APPLIED) if any(each) and not all(each) else max(each) for each in found
    )
    derived = [transpose_program(branch, flags, forms, least)[0] for branch in branches]
    arguments = chosen(operands, linear, False) + pack(cotangents, branches[0].output_types, forms)
    return spread(unpack(_bind(arguments, derived), least), linear)


def _batch(mapped: Flags, *operands: Array, **params: Any) -> list[Array]:
    branches, size = _branches(params), batch_size(mapped, operands)
    flags = _of_inputs(mapped, branches)
    if len(branches) > 1 and mapped[0]:
        return _switch_by_lane(operands[0], operands[1:], flags, branches)
    grown = either(*[batch_program(branch, size, flags)[1] for branch in branches])
    return _bind(operands, [batch_program(branch, size, flags, grown)[0] for branch in branches])


def _switch_by_lane(
    index: Array, operands: Sequence[Array], mapped: Flags, branches: Sequence[Program]
) -> list[Array]:
    """Run every branch on the whole batch, and let each lane keep its own branch's result."""
    results: list[Array] = []
    for number, branch in enumerate(branches):
        active = index == number
        outputs = _run_if_needed(branch, active, operands, mapped)
        results = (
            [choose_lanes(active, x, y) for x, y in zip(outputs, results)] if number else outputs
        )
    return results


def _run_if_needed(
    branch: Program, active: Array, operands: Sequence[Array], mapped: Flags
) -> list[Array]:
    if not may_fail(branch):
        return call_on_lanes(branch, active, operands, mapped)
    types = [x.type.strong for x in (active, *operands)]
    run = build(lambda active, *xs: call_on_lanes(branch, active, xs, mapped), types)
    skip = build(lambda *_: [filled(type, 0) for type in run.output_types], types)
    return _bind([convert(reduce_sum(active, [0]), INT64), active, *operands], [skip, run])


for _primitive in (switch_p, checkpoint_p):
    _primitive.joint_jvp, _primitive.split, _primitive.batch = _jvp, _split, _batch
    _primitive.transpose, _primitive.masks = _transpose, "own"
