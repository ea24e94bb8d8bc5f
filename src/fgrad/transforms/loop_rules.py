"""How `scan` and `while` are differentiated and batched: by transforming their bodies.

A flag on one part of the carry can spread to others with each step, so every rule first settles
the flags that the carry ends up with.
"""

from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.ir import Atom, Equation, Program, Var
from fgrad.core.staging import build
from fgrad.core.tracing import call
from fgrad.primitives.control import parts, scan_p, stacked_type, while_p
from fgrad.primitives.elementwise import add_cotangents
from fgrad.primitives.shapes import move_axis, reduce_sum
from fgrad.transforms.batching import batch_program, batch_size, with_batch_axis
from fgrad.transforms.flags import Flags, chosen, present, settle, spread
from fgrad.transforms.forward import jvp_program, or_zeros
from fgrad.transforms.lanes import choose_lanes, safe_operands
from fgrad.transforms.splitting import (
    fewest_bytes,
    recompute_everything,
    split_program,
    unknown_outputs,
)
from fgrad.transforms.transposition import (
    Form,
    form_of,
    linear_flags,
    pack,
    packed_types,
    transpose_program,
    unpack,
)


def _settled(flags: Flags, constants: int, carries: int, outputs_for: Any) -> Flags:
    """The operands' flags once the carry's have stopped spreading."""
    fixed, carry, xs = parts(flags, constants, carries)
    return (*fixed, *settle(carry, lambda now: outputs_for((*fixed, *now, *xs))[:carries]), *xs)


def _interleaved(items: Sequence[Any], flags: Flags, *lengths: int) -> list[Any]:
    """From all values followed by all tangents, to each part followed by its own tangents."""
    values, tangents = parts(items, len(flags))
    counts = [sum(part) for part in parts(flags, *lengths)[:-1]]
    return [
        x
        for pair in zip(parts(values, *lengths), parts(tangents, *counts))
        for part in pair
        for x in part
    ]


def _loop_jvp(
    operands: Sequence[Array], tangents: Sequence[Any], body: Program, constants: int, carries: int
) -> tuple[list[Array], Program, Flags, Flags]:
    nonzero = _settled(present(tangents), constants, carries, lambda f: jvp_program(body, f)[1])
    both, out_nonzero = jvp_program(body, nonzero, nonzero[constants : constants + carries])
    dense = [or_zeros(dx, x.type) for dx, x in chosen(zip(tangents, operands), nonzero)]
    both = both.replace(
        inputs=_interleaved(both.inputs, nonzero, constants, carries),
        outputs=_interleaved(both.outputs, out_nonzero, carries),
    )
    return (
        _interleaved([*operands, *dense], nonzero, constants, carries),
        both,
        nonzero,
        out_nonzero,
    )


def _scan_jvp(
    operands: Any, tangents: Any, body: Program, constants: int, carries: int, **rest: Any
) -> Any:
    operands, both, nonzero, out_nonzero = _loop_jvp(operands, tangents, body, constants, carries)
    moving = sum(out_nonzero[:carries])
    counts = {"constants": constants + sum(nonzero[:constants]), "carries": carries + moving}
    results = scan_p(*operands, body=both, **counts, **rest)
    carry, dcarry, ys, dys = parts(results, carries, moving, len(out_nonzero) - carries)
    return carry + ys, spread(dcarry + dys, out_nonzero)


def _while_jvp(operands: Any, tangents: Any, test: Program, body: Program, constants: int) -> Any:
    carries = len(body.outputs)
    operands, both, nonzero, out_nonzero = _loop_jvp(operands, tangents, body, constants, carries)
    unread = [Var(type) for type in chosen(test.input_types, nonzero)]
    test = test.replace(inputs=_interleaved([*test.inputs, *unread], nonzero, constants, carries))
    results = while_p(
        *operands, test=test, body=both, constants=constants + sum(nonzero[:constants])
    )
    return results[:carries], spread(results[carries:], out_nonzero)


def _scan_split(equation: Equation, unknown: Flags) -> tuple[list[Equation], list[Equation]]:
    """The known scan stacks each step's residuals, and the unknown scan reads them as xs."""
    params = equation.params
    body, constants, carries = params["body"], params["constants"], params["carries"]
    unknown = _settled(unknown, constants, carries, lambda flags: unknown_outputs(body, flags))
    fixed, carry, xs = parts(body.inputs, constants, carries)
    fixed_flags, carry_flags, xs_flags = parts(unknown, constants, carries)
    force = (*carry_flags, *[False] * (len(body.outputs) - carries))
    split = split_program(body, unknown, force, fewest_bytes(carry + xs, fixed + xs))
    outer: dict[Atom, Atom] = dict(zip(body.inputs, equation.inputs))
    at_hand = {*fixed, *xs}
    stored = [var for var in split.residuals if var not in at_hand]
    stacks = [Var(stacked_type(var.type, params["length"])) for var in stored]
    known = equation._replace(
        inputs=tuple(chosen(equation.inputs, unknown, False)),
        outputs=(*chosen(equation.outputs, split.out_unknown, False), *stacks),
        params={
            **params,
            "body": split.known.replace(
                outputs=chosen(body.outputs, split.out_unknown, False) + stored
            ),
            "constants": fixed_flags.count(False),
            "carries": carry_flags.count(False),
        },
    )
    kept = {*split.residuals}
    fixed = [var for var, flag in zip(fixed, fixed_flags) if flag or var in kept]
    xs = [var for var, flag in zip(xs, xs_flags) if flag or var in kept]
    inputs = [*fixed, *chosen(carry, carry_flags), *xs]
    rest = equation._replace(
        inputs=(*[outer[var] for var in inputs], *stacks),
        outputs=tuple(chosen(equation.outputs, split.out_unknown)),
        params={
            **params,
            "body": split.unknown.replace(inputs=inputs + stored),
            "constants": len(fixed),
            "carries": sum(carry_flags),
        },
    )
    return [known], [rest]


def _while_split(equation: Equation, unknown: Flags) -> tuple[list[Equation], list[Equation]]:
    """The number of steps is not known in advance, so the unknown loop redoes the known one."""
    test, body, constants = (equation.params[name] for name in ("test", "body", "constants"))
    unknown = _settled(unknown, constants, len(body.outputs), lambda f: unknown_outputs(body, f))
    out_unknown, inputs = unknown[constants:], chosen(body.inputs, unknown, False)
    step = split_program(body, unknown, out_unknown, recompute_everything).known
    known = equation._replace(
        inputs=tuple(chosen(equation.inputs, unknown, False)),
        outputs=tuple(chosen(equation.outputs, out_unknown, False)),
        params={
            "test": test.replace(inputs=chosen(test.inputs, unknown, False)),
            "body": step.replace(inputs=inputs, outputs=chosen(body.outputs, out_unknown, False)),
            "constants": unknown[:constants].count(False),
        },
    )
    outputs = [var if flag else Var(var.type) for var, flag in zip(equation.outputs, out_unknown)]
    return [known], [equation._replace(outputs=tuple(outputs))]


def _scan_transpose(
    cotangents: Sequence[Any],
    *operands: Any,
    body: Program,
    constants: int,
    carries: int,
    **rest: Any,
) -> list[Any]:
    """Scan the transposed body the other way, summing the constants' cotangents in the carry."""
    fixed_flags, _, xs_flags = parts(linear_flags(operands), constants, carries)
    linear, summed = (*fixed_flags, *[True] * carries, *xs_flags), sum(fixed_flags)
    fixed, _, xs = parts(operands, constants, carries)
    fixed, xs = chosen(fixed, fixed_flags, False), chosen(xs, xs_flags, False)
    last, dys = parts(cotangents, carries)
    ys_forms = tuple(map(form_of, dys))
    forms_for = lambda forms: transpose_program(body, linear, (*forms, *ys_forms))[1][summed:]
    forms = settle([form_of(cotangent) for cotangent in last], forms_for)
    least = (*[Form.ZERO] * summed, *forms, *[Form.ZERO] * sum(xs_flags))
    transposed, out_forms = transpose_program(body, linear, (*forms, *ys_forms), least)
    sum_types = chosen(body.input_types, fixed_flags)
    sum_forms = [min(form, Form.APPLIED) for form in out_forms[:summed]]
    carry_types, ys_types = parts(body.output_types, carries)
    sums, carry = pack([None] * summed, sum_types, sum_forms), pack(last, carry_types, forms)
    ys = pack(dys, [stacked_type(type, rest["length"]) for type in ys_types], ys_forms)

    def step(*arguments: Array) -> list[Array]:
        held, totals, state, rows, dy = parts(arguments, len(fixed), len(sums), len(carry), len(xs))
        results = call(transposed, [*held, *rows, *state, *dy])
        shares, others = parts(results, len(packed_types(sum_types, out_forms)))
        added = map(add_cotangents, unpack(totals, sum_forms), unpack(shares, out_forms[:summed]))
        return pack(added, sum_types, sum_forms) + others

    types = [x.type.strong for x in (*fixed, *sums, *carry)]
    types += [x.type.with_shape(x.shape[1:]) for x in (*xs, *ys)]
    results = scan_p(
        *fixed, *sums, *carry, *xs, *ys,
        body=build(step, types),
        constants=len(fixed),
        carries=len(sums) + len(carry),
        length=rest["length"],
        reverse=not rest["reverse"],
    )  # fmt: skip
    return spread(unpack(results, [*sum_forms, *out_forms[summed:]]), linear)


def _while_transpose(*_: Any, **__: Any) -> Any:
    raise located(
        NotDifferentiableError,
        "reverse mode cannot go through a while_loop under jit or vmap.",
        "Use scan, or fori_loop with constant bounds; or differentiate with jvp or jacfwd.",
    )


def _scan_batch(
    mapped: Flags, *operands: Array, body: Program, constants: int, carries: int, **rest: Any
) -> Any:
    size = batch_size(mapped, operands)
    settled = _settled(
        mapped, constants, carries, lambda flags: batch_program(body, size, flags)[1]
    )
    batched, out_mapped = batch_program(
        body, size, settled, settled[constants : constants + carries]
    )
    grown = [
        with_batch_axis(x, was, size) if now else x
        for x, was, now in zip(operands, mapped, settled)
    ]

    def time_first(arrays: Sequence[Array], flags: Flags, start: int) -> list[Array]:
        return [move_axis(x, 0, 1) if i >= start and flags[i] else x for i, x in enumerate(arrays)]

    inputs = time_first(grown, settled, constants + carries)
    results = scan_p(*inputs, body=batched, constants=constants, carries=carries, **rest)
    return time_first(results, out_mapped, carries)


def _while_batch(
    mapped: Flags, *operands: Array, test: Program, body: Program, constants: int
) -> Any:
    size, carries = batch_size(mapped, operands), len(body.outputs)
    settled = _settled(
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
        return while_p(*grown, test=each_test, body=each_step, constants=constants)

    def step(*arguments: Array) -> list[Array]:
        (active,) = call(each_test, arguments)
        stepped = call(each_step, safe_operands(body, active, arguments, settled))
        return [choose_lanes(active, new, old) for new, old in zip(stepped, arguments[constants:])]

    any_active = build(lambda *x: [reduce_sum(call(each_test, x)[0], [0])], each_test.input_types)
    return while_p(
        *grown, test=any_active, body=build(step, each_step.input_types), constants=constants
    )


scan_p.joint_jvp, scan_p.split, scan_p.batch = _scan_jvp, _scan_split, _scan_batch
scan_p.transpose, scan_p.masks = _scan_transpose, "own"
while_p.joint_jvp, while_p.split, while_p.batch = _while_jvp, _while_split, _while_batch
while_p.transpose = _while_transpose
