"""How `scan` is differentiated and batched: by transforming its body. `while` shares the pieces.

A flag on one part of the carry can spread to others with each step, so every rule first settles
the flags that the carry ends up with.
"""

from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.ir import Atom, Equation, Program, Var
from fgrad.core.recomputing import fewest_bytes
from fgrad.core.staging import build
from fgrad.core.tracing import call
from fgrad.primitives.control import parts, scan_p, stacked_type
from fgrad.primitives.elementwise import add_cotangents
from fgrad.primitives.shapes import move_axis
from fgrad.transforms.batching import batch_program, batch_size, with_batch_axis
from fgrad.transforms.flags import Flags, chosen, present, settle, spread
from fgrad.transforms.forward import jvp_program, or_zeros
from fgrad.transforms.splitting import (
    split_program,
    unknown_outputs,
)
from fgrad.transforms.transposition import (
    Form,
    Forms,
    form_of,
    linear_flags,
    pack,
    packed_types,
    transpose_program,
    unpack,
)


def settled_flags(flags: Flags, constants: int, carries: int, outputs_for: Any) -> Flags:
    """The operands' flags once the carry's have stopped spreading."""
    fixed, carry, xs = parts(flags, constants, carries)
    return (*fixed, *settle(carry, lambda now: outputs_for((*fixed, *now, *xs))[:carries]), *xs)


def interleaved(items: Sequence[Any], flags: Flags, *lengths: int) -> list[Any]:
    """From all values followed by all tangents, to each part followed by its own tangents."""
    values, tangents = parts(items, len(flags))
    counts = [sum(part) for part in parts(flags, *lengths)[:-1]]
    return [
        x
        for pair in zip(parts(values, *lengths), parts(tangents, *counts))
        for part in pair
        for x in part
    ]


def loop_jvp(
    operands: Sequence[Array], tangents: Sequence[Any], body: Program, constants: int, carries: int
) -> tuple[list[Array], Program, Flags, Flags]:
    nonzero = settled_flags(
        present(tangents), constants, carries, lambda f: jvp_program(body, f)[1]
    )
    both, out_nonzero = jvp_program(body, nonzero, nonzero[constants : constants + carries])
    dense = [or_zeros(dx, x.type) for dx, x in chosen(zip(tangents, operands), nonzero)]
    both = both.replace(
        inputs=interleaved(both.inputs, nonzero, constants, carries),
        outputs=interleaved(both.outputs, out_nonzero, carries),
    )
    return (
        interleaved([*operands, *dense], nonzero, constants, carries),
        both,
        nonzero,
        out_nonzero,
    )


def _scan_jvp(
    operands: Any, tangents: Any, body: Program, constants: int, carries: int, **rest: Any
) -> Any:
    operands, both, nonzero, out_nonzero = loop_jvp(operands, tangents, body, constants, carries)
    moving = sum(out_nonzero[:carries])
    counts = {"constants": constants + sum(nonzero[:constants]), "carries": carries + moving}
    results = scan_p(*operands, body=both, **counts, **rest)
    carry, dcarry, ys, dys = parts(results, carries, moving, len(out_nonzero) - carries)
    return carry + ys, spread(dcarry + dys, out_nonzero)


def _scan_split(equation: Equation, unknown: Flags) -> tuple[list[Equation], list[Equation]]:
    """The known scan stacks each step's residuals, and the unknown scan reads them as xs."""
    params = equation.params
    body, constants, carries = params["body"], params["constants"], params["carries"]
    unknown = settled_flags(unknown, constants, carries, lambda flags: unknown_outputs(body, flags))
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


def transposed_step(
    body: Program, linear: Flags, constants: int, cotangents: Sequence[Any], carries: int
) -> tuple[Program, list[Array], Forms]:
    """One step of a linear loop's transpose, which sums the constants' cotangents in its carry.

    Returns the step, its first carry, and the forms of its results. It takes the constants that
    are not linear, its carry, the xs that are not linear, and the cotangents of the ys.
    """
    fixed_flags, _, xs_flags = parts(linear, constants, carries)
    summed, (last, dys) = sum(fixed_flags), parts(cotangents, carries)
    ys_forms = tuple(map(form_of, dys))
    forms_for = lambda forms: transpose_program(body, linear, (*forms, *ys_forms))[1][summed:]
    forms = settle([form_of(cotangent) for cotangent in last], forms_for)
    # An unused last carry needs a mask: plain zeros would turn an infinite slope in it into NaN.
    masked = [Form.APPLIED if dx is None and form else Form.ZERO for dx, form in zip(last, forms)]
    forms = settle(list(map(max, forms, masked)), forms_for)
    least = (*[Form.ZERO] * summed, *forms, *[Form.ZERO] * sum(xs_flags))
    transposed, out_forms = transpose_program(body, linear, (*forms, *ys_forms), least)
    sum_types = chosen(body.input_types, fixed_flags)
    sum_forms = [min(form, Form.APPLIED) for form in out_forms[:summed]]
    sums = pack([None] * summed, sum_types, sum_forms)
    carry = pack(last, body.output_types, forms)
    lengths = fixed_flags.count(False), len(sums), len(carry), xs_flags.count(False)

    def step(*arguments: Array) -> list[Array]:
        held, totals, state, rows, dy = parts(arguments, *lengths)
        results = call(transposed, [*held, *rows, *state, *dy])
        shares, others = parts(results, len(packed_types(sum_types, out_forms)))
        added = map(add_cotangents, unpack(totals, sum_forms), unpack(shares, out_forms[:summed]))
        return pack(added, sum_types, sum_forms) + others

    held, rows, state, dy = parts(transposed.input_types, lengths[0], lengths[3], len(carry))
    types = [*held, *(x.type.strong for x in sums), *state, *rows, *dy]
    return build(step, types), sums + carry, (*sum_forms, *out_forms[summed:])


def _scan_transpose(
    cotangents: Sequence[Any],
    *operands: Any,
    body: Program,
    constants: int,
    carries: int,
    length: int,
    reverse: bool,
) -> list[Any]:
    """Scan the transposed body the other way."""
    fixed_flags, _, xs_flags = parts(linear_flags(operands), constants, carries)
    linear = (*fixed_flags, *[True] * carries, *xs_flags)
    step, start, forms = transposed_step(body, linear, constants, cotangents, carries)
    fixed, xs = parts(chosen(operands, linear, False), fixed_flags.count(False))
    dys, types = cotangents[carries:], body.output_types[carries:]
    ys = pack(dys, [stacked_type(type, length) for type in types], map(form_of, dys))
    results = scan_p(
        *fixed, *start, *xs, *ys,
        body=step,
        constants=len(fixed),
        carries=len(start),
        length=length,
        reverse=not reverse,
    )  # fmt: skip
    return spread(unpack(results, forms), linear)


def _scan_batch(
    mapped: Flags, *operands: Array, body: Program, constants: int, carries: int, **rest: Any
) -> Any:
    size = batch_size(mapped, operands)
    settled = settled_flags(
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


scan_p.joint_jvp, scan_p.split, scan_p.batch = _scan_jvp, _scan_split, _scan_batch
scan_p.transpose, scan_p.masks = _scan_transpose, "own"
