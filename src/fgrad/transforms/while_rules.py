"""How `while` is differentiated and batched. It is the case of `sweeps` with only phase 0.

A tangent has the phase of its value. A cotangent goes the other way, after all that it needs, so
the transpose of such a loop is again such a loop, and derivatives of every order exist.
"""

from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.ir import Equation, Program, Var
from fgrad.core.primitive import Primitive
from fgrad.core.staging import build
from fgrad.core.tracing import call
from fgrad.primitives.control import parts, while_p
from fgrad.primitives.shapes import reduce_sum
from fgrad.primitives.sweeps import sweeps_p
from fgrad.transforms.batching import batch_program, batch_size, with_batch_axis
from fgrad.transforms.effects import silenced_equations
from fgrad.transforms.flags import Flags, chosen, spread
from fgrad.transforms.lanes import call_on_lanes, choose_lanes
from fgrad.transforms.loop_rules import interleaved, loop_jvp, settled_flags, transposed_step
from fgrad.transforms.splitting import recompute_everything, split_program, unknown_outputs
from fgrad.transforms.transposition import Form, linear_flags, unpack

Phases = Sequence[int]


def _loop(
    test: Program, body: Program, constants: int, phases: Phases
) -> tuple[Primitive, dict[str, Any]]:
    params = {"test": test, "body": body, "constants": constants}
    return (sweeps_p, {**params, "phases": tuple(phases)}) if any(phases) else (while_p, params)


def _bind(operands: Sequence[Array], *loop: Any) -> list[Array]:
    primitive, params = _loop(*loop)
    return primitive.bind(operands, params)


def _jvp(
    operands: Any, tangents: Any, test: Program, body: Program, constants: int, phases: Phases = ()
) -> Any:
    carries = len(body.outputs)
    operands, both, nonzero, out_nonzero = loop_jvp(operands, tangents, body, constants, carries)
    unread = [Var(type) for type in chosen(test.input_types, nonzero)]
    test = test.replace(inputs=interleaved([*test.inputs, *unread], nonzero, constants, carries))
    constants += sum(nonzero[:constants])
    results = _bind(operands, test, both, constants, [*phases, *chosen(phases, out_nonzero)])
    return results[:carries], spread(results[carries:], out_nonzero)


def _settled_unknown(unknown: Flags, body: Program, constants: int) -> Flags:
    return settled_flags(unknown, constants, len(body.outputs), lambda f: unknown_outputs(body, f))


def _split(equation: Equation, unknown: Flags) -> tuple[list[Equation], list[Equation]]:
    """No array can hold a residual for each step, so the unknown loop redoes the known one."""
    test, body, constants = (equation.params[name] for name in ("test", "body", "constants"))
    unknown = _settled_unknown(unknown, body, constants)
    out_unknown, inputs = unknown[constants:], chosen(body.inputs, unknown, False)
    step = split_program(body, unknown, out_unknown, recompute_everything).known
    primitive, params = _loop(
        test.replace(inputs=chosen(test.inputs, unknown, False)),
        step.replace(inputs=inputs, outputs=chosen(body.outputs, out_unknown, False)),
        unknown[:constants].count(False),
        chosen(equation.params.get("phases", ()), out_unknown, False),
    )
    known = equation._replace(
        primitive=primitive,
        inputs=tuple(chosen(equation.inputs, unknown, False)),
        outputs=tuple(chosen(equation.outputs, out_unknown, False)),
        params=params,
    )
    outputs = [var if flag else Var(var.type) for var, flag in zip(equation.outputs, out_unknown)]
    return [known], silenced_equations([equation._replace(outputs=tuple(outputs))])


def _transpose(
    cotangents: Sequence[Any],
    *operands: Any,
    test: Program,
    body: Program,
    constants: int,
    phases: Phases = (),
) -> list[Any]:
    """Keep the part of the loop that is not linear, and add sweeps for the cotangents."""
    linear = _settled_unknown(linear_flags(operands), body, constants)
    moving, phases = linear[constants:], phases or [0] * len(body.outputs)
    # What to record is decided when the sweeps are planned, so nothing is recomputed here.
    split = split_program(body, linear, moving, lambda *_: [])
    held, summed = len(split.residuals), sum(linear[:constants])
    back, start, forms = transposed_step(
        split.unknown,
        (False,) * held + (True,) * sum(linear),
        held + summed,
        chosen(cotangents, moving),
        sum(moving),
    )
    known = chosen(operands, linear, False)

    def step(*arguments: Array) -> list[Array]:
        carry, residuals = parts(call(split.known, arguments[: len(known)]), moving.count(False))
        return carry + call(back, [*residuals, *arguments[len(known) :]])

    # An odd number less each phase turns it round, and puts the last one first.
    kept, turned = chosen(phases, moving, False), chosen(phases, moving)
    mirror = (max(kept, default=0) + max(turned, default=0)) | 1
    new = [mirror - phase for phase in [min(turned, default=0)] * summed + turned]
    unread = [Var(x.type.strong) for x in start]
    results = _bind(
        [*known, *start],
        test.replace(inputs=chosen(test.inputs, linear, False) + unread),
        build(step, [x.type.strong for x in (*known, *start)]),
        constants - summed,
        kept + [phase for phase, form in zip(new, forms) for _ in range(min(form, Form.APPLIED))],
    )
    return spread(unpack(results[len(kept) :], forms), linear)


def _batch(
    mapped: Flags,
    *operands: Array,
    test: Program,
    body: Program,
    constants: int,
    phases: Phases = (),
) -> Any:
    size, carries = batch_size(mapped, operands), len(body.outputs)
    settled = settled_flags(
        mapped, constants, carries, lambda flags: batch_program(body, size, flags)[1]
    )
    (lanes_differ,) = batch_program(test, size, settled)[1]
    if lanes_differ:
        settled = (*settled[:constants], *[True] * carries)
    each_test = batch_program(test, size, settled)[0]
    each_step = batch_program(body, size, settled, settled[constants:])[0]
    grown = [
        with_batch_axis(x, was, size) if now else x
        for x, was, now in zip(operands, mapped, settled)
    ]
    if not lanes_differ:
        return _bind(grown, each_test, each_step, constants, phases)

    def step(*arguments: Array) -> list[Array]:
        (active,) = call(each_test, arguments)
        stepped = call_on_lanes(body, active, arguments, settled)
        return [choose_lanes(active, new, old) for new, old in zip(stepped, arguments[constants:])]

    any_active = build(lambda *x: [reduce_sum(call(each_test, x)[0], [0])], each_test.input_types)
    return _bind(grown, any_active, build(step, each_step.input_types), constants, phases)


for _primitive in (while_p, sweeps_p):
    _primitive.joint_jvp, _primitive.split, _primitive.batch = _jvp, _split, _batch
    _primitive.transpose, _primitive.masks = _transpose, "own"
