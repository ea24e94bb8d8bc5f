"""Custom derivative rules inside programs.

The `custom` primitive runs a body and is differentiated by a traced rule. A `custom_vjp` rule
gets its tangents from the `transposed` primitive, a linear map that is known by its transpose.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.ir import Program, Var, dependents
from fgrad.core.primitive import Linear
from fgrad.core.staging import Staged, build, stage
from fgrad.core.tracing import call
from fgrad.core.types import ArrayType
from fgrad.primitives.control import custom_p, parts, rederived_p, transposed_p
from fgrad.primitives.elementwise import Masked, add, unmasked
from fgrad.primitives.shapes import broadcast, reduce_sum
from fgrad.transforms.batching import batch_program, batch_size, with_batch_axis
from fgrad.transforms.effects import is_observed
from fgrad.transforms.flags import Flags, chosen, present, spread
from fgrad.transforms.forward import call_jvp, or_zeros
from fgrad.transforms.splitting import recompute_everything, split_program
from fgrad.transforms.transposition import call_transposed

# Gives the program `(*operands, *tangents) -> (*outputs, *tangents)`, in which the operands
# flagged in the equation's `differentiable` parameter have a tangent.
LazyRule = Callable[[], Program]


class _Nesting(threading.local):
    # The functions whose rules are being traced, and what each is known to close over.
    rules: Mapping[str, Sequence[Array]] = MappingProxyType({})


_NESTING = _Nesting()


def closure_error(name: str) -> NotDifferentiableError:
    return located(
        NotDifferentiableError,
        f"{name} has a custom rule, but is differentiated by a value that it closes over.",
        "The rule covers only the function's arguments. Pass the value as an argument.",
    )


def staged_call(name: str, primal: Any, jvp: Any, leaves: Sequence[Array]) -> list[Array]:
    """Bind `custom` for a function of flat arrays and its rule `jvp(leaves, tangents)`."""
    types, moving = [x.type for x in leaves], tuple(x.type.inexact for x in leaves)

    def both(*arguments: Array) -> list[Array]:
        outputs, tangents = jvp(arguments[: len(types)], spread(arguments[len(types) :], moving))
        return [*outputs, *tangents]

    def trace_rule() -> Staged:
        before = _NESTING.rules
        _NESTING.rules = {**before, name: list(closed.values())}
        try:
            return stage(both, types + [type.strong for type in chosen(types, moving)], name)
        finally:
            _NESTING.rules = before

    body = stage(primal, types, name)
    closed = {id(x): x for x in (*body.captured, *_NESTING.rules.get(name, ()))}
    traced_rule = functools.cache(trace_rule)
    # The rule is traced now, to learn what it closes over. A rule usually calls the function
    # itself, and that call's rule is traced only if a higher derivative needs it.
    observed = {}
    if name not in _NESTING.rules:
        with contextlib.suppress(Exception):  # It is raised again if the rule is ever needed.
            extra = {id(x): x for x in traced_rule().captured}
            if not extra.keys() <= closed.keys():
                closed.update(extra)
                traced_rule.cache_clear()  # The inner call must take those values too.
                traced_rule()
            if is_observed(traced_rule().program):
                observed["rule_is_observed"] = True

    def over_all_closures(staged: Staged) -> Program:
        own, declared = parts(staged.program.inputs, len(staged.captured))
        named = {id(x): var for x, var in zip(staged.captured, own)}
        if not named.keys() <= closed.keys():
            raise closure_error(name)
        shared = [named.get(key) or Var(x.type.strong) for key, x in closed.items()]
        return staged.program.replace(inputs=shared + declared)

    results: list[Array] = custom_p(
        *closed.values(),
        *leaves,
        body=over_all_closures(body),
        rule=functools.cache(lambda: over_all_closures(traced_rule())),
        differentiable=(False,) * len(closed) + moving,
        name=name,
        **observed,
    )
    return [with_weakness(x, type.weak) for x, type in zip(results, body.output_types)]


def _custom_jvp(
    operands: Sequence[Array],
    tangents: Sequence[Any],
    body: Program,
    rule: LazyRule,
    differentiable: Flags,
    name: str,
    **_: Any,
) -> Any:
    if any(present(chosen(tangents, differentiable, False))):
        raise closure_error(name)
    dense = [or_zeros(dx, x.type) for dx, x in chosen(zip(tangents, operands), differentiable)]
    outputs, changes = parts(call(rule(), [*operands, *dense]), len(body.outputs))
    if tuple(x.type.strong for x in outputs) != body.output_types:
        raise located(TypeError, f"{name} returns {body.output_types}, but its rule does not.")
    return outputs, [dx if x.type.inexact else None for x, dx in zip(outputs, changes)]


def _all_outputs(program: Program, size: int, mapped: Flags) -> Program:
    return batch_program(program, size, mapped, (True,) * len(program.outputs))[0]


def _custom_batch(
    mapped: Flags, *operands: Array, body: Program, rule: LazyRule, **rest: Any
) -> Any:
    size = batch_size(mapped, operands)
    with_tangents = (*mapped, *chosen(mapped, rest["differentiable"]))
    batched_rule = functools.cache(lambda: _all_outputs(rule(), size, with_tangents))
    return custom_p(*operands, body=_all_outputs(body, size, mapped), rule=batched_rule, **rest)


def _rederived_batch(mapped: Flags, *operands: Array, body: Program, variant: Any) -> Any:
    size = batch_size(mapped, operands)
    batched = lambda nonzero: _all_outputs(variant(nonzero), size, mapped)
    return rederived_p(*operands, body=_all_outputs(body, size, mapped), variant=batched)


def transposed_call(
    backward: Any, types: Sequence[ArrayType], tangents: Sequence[Array]
) -> list[Array]:
    """Apply to `tangents` the linear map whose transpose is the function `backward`."""
    staged = stage(backward, types, "custom_vjp")
    return _bind_transposed(staged.program, staged.captured, tangents)


def _bind_transposed(
    backward: Program, residuals: Sequence[Array], tangents: Sequence[Array]
) -> list[Array]:
    count = len(residuals)
    linear = [Linear(type) for type in backward.input_types[count:]]

    def forward(*arguments: Array) -> list[Array]:
        unknown = (False,) * count + (True,) * len(linear)
        everything = (True,) * len(backward.outputs)
        sorted_out = split_program(backward, unknown, everything, recompute_everything).unknown
        program = sorted_out.replace(inputs=backward.inputs)
        results = call_transposed(program, [*arguments[:count], *linear], arguments[count:])
        return [or_zeros(unmasked(x), each.type) for x, each in zip(results, linear)]

    types = [*backward.input_types[:count], *backward.output_types]
    params = {"backward": backward, "residuals": count}
    lazy = functools.cache(lambda: build(forward, types))
    return transposed_p.bind([*residuals, *tangents], {**params, "forward": lazy})


def _transposed_transpose(
    cotangents: Sequence[Any], *operands: Any, backward: Program, residuals: int, forward: Any
) -> list[Any]:
    dense = map(or_zeros, map(unmasked, cotangents), backward.input_types[residuals:])
    shares: Sequence[Any] = call(backward, [*operands[:residuals], *dense])
    arrived = {number: x for number, x in enumerate(cotangents) if x is not None}
    if all(isinstance(x, Masked) for x in arrived.values()):
        masks = {number: x.mask for number, x in arrived.items()}
        shares = masked_shares(shares, masks, backward, len(cotangents))
    return [*[None] * residuals, *shares]


def masked_shares(
    shares: Sequence[Array | None], masks: dict[int, Array], backward: Program | None, count: int
) -> list[Masked | None]:
    """Carry the masks of some of a backward rule's `count` cotangents over to its results.

    They pass through an elementwise rule. Any other may mix all elements, so its results count if
    any cotangent does.
    """
    elementwise = False
    if backward is not None:
        reached = dependents(backward.equations, backward.inputs[-count:])
        steps = [step for step in backward.equations if not reached.isdisjoint(step.inputs)]
        shapes = {atom.type.shape for atom in (*reached, *backward.outputs)}
        elementwise = len(shapes) == 1 and all(step.primitive.elementwise for step in steps)
    each = [x if elementwise else reduce_sum(x, range(x.ndim)) for x in masks.values()]
    mask = functools.reduce(add, each)
    return [None if x is None else Masked(x, broadcast(mask, x.shape)) for x in shares]


def _transposed_batch(
    mapped: Flags, *operands: Array, backward: Program, residuals: int, forward: Any
) -> Any:
    size = batch_size(mapped, operands)
    flags = (*mapped[:residuals], *[True] * (len(backward.inputs) - residuals))
    tangents = [
        with_batch_axis(x, flag, size) for x, flag in zip(operands[residuals:], mapped[residuals:])
    ]
    return _bind_transposed(_all_outputs(backward, size, flags), operands[:residuals], tangents)


custom_p.joint_jvp, custom_p.batch = _custom_jvp, _custom_batch
rederived_p.joint_jvp = lambda operands, tangents, body, variant: call_jvp(
    variant(present(tangents)), operands, tangents
)
rederived_p.batch = _rederived_batch
transposed_p.joint_jvp = lambda operands, tangents, forward, **_: call_jvp(
    forward(), operands, tangents
)
transposed_p.transpose, transposed_p.batch = _transposed_transpose, _transposed_batch
transposed_p.masks = "own"
