"""A collective in compiled code: kernels fill each message, and its readers load from it."""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.compiler.loops.expressions import (
    Expression,
    affine,
    axes_of,
    compute,
    constant,
    flat_index,
    load,
    number,
)
from fgrad.compiler.loops.foreign import FOREIGN_RULES, ForeignCall
from fgrad.compiler.loops.scope import Scope
from fgrad.compiler.loops.statements import Buffer, Call, Control, Store
from fgrad.core.ir import Equation
from fgrad.core.primitive import Primitive
from fgrad.core.types import INT64, DType, Shape, array_type
from fgrad.distributed.messages import CCall, header_call, message_call, messages_of, word_copy
from fgrad.distributed.primitive import collective_p
from fgrad.distributed.world import COLLECTIVES_MADE, IS_FORKED, current_world, digest_of

_refusal_p = Primitive(
    "refuse_collective",
    lambda fail: (),
    lambda fail: fail(),
    multiple_outputs=True,
    has_effect=True,
)


def _buffer(scope: Scope, length: int, dtype: DType) -> Buffer:
    return scope.shared.buffer(array_type((length,), dtype), flat=True)


def _append(scope: Scope, equation: Equation, sent: Buffer, received: Buffer, call: CCall) -> None:
    scope.statements.append(ForeignCall(equation, (sent,), (received,), *call))


def _refuse_if(scope: Scope, equation: Equation, flag: Buffer, fail: Callable[[], Any]) -> None:
    report = Call(Equation(_refusal_p, (), (), {"fail": fail}, equation.source), (), ())
    scope.statements.append(Control("switch", ((), (report,)), flag))


def _agree(scope: Scope, equation: Equation, step: str) -> Expression:
    """`World.agree`, which returns to Python only to raise. Gives the collective's number."""
    is_forked, before, after, verdict = (_buffer(scope, 1, INT64) for _ in range(4))
    header, first, second = _buffer(scope, 2, INT64), (number(0),), (number(1),)
    for own, shared in ((is_forked, IS_FORKED), (before, COLLECTIVES_MADE)):
        scope.statements.append(ForeignCall(equation, (), (own,), *word_copy(own, shared)))
    _refuse_if(scope, equation, is_forked, lambda: current_world().connection())
    digest = compute("add", INT64, constant(digest_of(step), INT64), scope[equation.inputs[0]])
    stores = [
        Store(header, first, digest),
        Store(header, second, compute("negative", INT64, digest)),
        Store(after, first, compute("add", INT64, load(before, first), number(1))),
    ]
    scope.run((), stores)
    _append(scope, equation, header, header, header_call(header))
    scope.statements.append(
        ForeignCall(equation, (after,), (), *word_copy(COLLECTIVES_MADE, after))
    )
    spread = compute("add", INT64, load(header, first), load(header, second))
    scope.run((), [Store(verdict, first, compute("minimum", INT64, spread, number(1)))])
    _refuse_if(scope, equation, verdict, lambda: current_world().report_disagreement(step))
    return load(after, first)


def _position(shape: Shape, rows: int, length: int, place: slice) -> tuple[Expression, ...]:
    """Where each element of an array lies in a message. Several rows are its first axis."""
    axes, first = axes_of(shape), int(rows > 1)
    terms: Sequence[Any] = [(x, length) for x in axes[:first]]
    return (affine([*terms, (flat_index(axes[first:], shape[first:]), 1)], place.start),)


def _lower(scope: Scope, equation: Equation) -> None:
    (_, *inputs), (serial, *outputs) = equation.inputs, equation.outputs
    route, types = equation.params["route"], [x.type for x in inputs]
    (sent_rows, received_rows), is_alone = route.rows, current_world().size == 1
    scope.assign(serial, number(0) if is_alone else _agree(scope, equation, route.describe(types)))
    for message in messages_of(route, types):
        dtype, length, places = message
        sent = received = _buffer(scope, sent_rows * length, dtype)
        if sent_rows != received_rows:
            received = _buffer(scope, received_rows * length, dtype)
        for position, place in places.items():
            x, y = inputs[position], outputs[position]
            index = _position(x.type.shape, sent_rows, length, place)
            scope.run(x.type.shape, [Store(sent, index, scope[x])])
            scope.assign(y, load(received, _position(y.type.shape, received_rows, length, place)))
        if not is_alone:
            _append(scope, equation, sent, received, message_call(route, message, sent, received))


FOREIGN_RULES[collective_p] = _lower
