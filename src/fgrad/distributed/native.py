"""A collective in compiled code: kernels fill each message, and its readers load from it."""

from collections.abc import Sequence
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
from fgrad.distributed.messages import CCall, header_call, message_call, messages_of
from fgrad.distributed.primitive import collective_p
from fgrad.distributed.world import current_world, header_of

_disagreement_p = Primitive(
    "report_disagreement",
    lambda step: (),
    lambda step: current_world().report_disagreement(step),
    multiple_outputs=True,
    has_effect=True,
)


def _buffer(scope: Scope, length: int, dtype: DType) -> Buffer:
    return scope.shared.buffer(array_type((length,), dtype), flat=True)


def _append(scope: Scope, equation: Equation, sent: Buffer, received: Buffer, call: CCall) -> None:
    scope.statements.append(ForeignCall(equation, (sent,), (received,), *call))


def _agree(scope: Scope, equation: Equation, step: str) -> None:
    """`World.agree`, which returns to Python only to raise."""
    header, verdict = _buffer(scope, 2, INT64), _buffer(scope, 1, INT64)
    words = [(number(0),), (number(1),)]
    scope.run((), [Store(header, at, constant(x, INT64)) for at, x in zip(words, header_of(step))])
    _append(scope, equation, header, header, header_call(header))
    spread = compute("add", INT64, *[load(header, at) for at in words])
    scope.run((), [Store(verdict, words[0], compute("minimum", INT64, spread, number(1)))])
    report = Call(Equation(_disagreement_p, (), (), {"step": step}, equation.source), (), ())
    scope.statements.append(Control("switch", ((), (report,)), verdict))


def _position(shape: Shape, rows: int, length: int, place: slice) -> tuple[Expression, ...]:
    """Where each element of an array lies in a message. Several rows are its first axis."""
    axes, first = axes_of(shape), int(rows > 1)
    terms: Sequence[Any] = [(x, length) for x in axes[:first]]
    return (affine([*terms, (flat_index(axes[first:], shape[first:]), 1)], place.start),)


def _lower(scope: Scope, equation: Equation) -> None:
    route, types = equation.params["route"], [x.type for x in equation.inputs]
    (sent_rows, received_rows), is_alone = route.rows, current_world().size == 1
    if not is_alone:
        current_world().connection()
        _agree(scope, equation, route.describe(types))
    for message in messages_of(route, types):
        dtype, length, places = message
        sent = received = _buffer(scope, sent_rows * length, dtype)
        if sent_rows != received_rows:
            received = _buffer(scope, received_rows * length, dtype)
        for position, place in places.items():
            x, y = equation.inputs[position], equation.outputs[position]
            index = _position(x.type.shape, sent_rows, length, place)
            scope.run(x.type.shape, [Store(sent, index, scope[x])])
            scope.assign(y, load(received, _position(y.type.shape, received_rows, length, place)))
        if not is_alone:
            _append(scope, equation, sent, received, message_call(route, message, sent, received))


FOREIGN_RULES[collective_p] = _lower
