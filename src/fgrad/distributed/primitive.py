"""The one primitive behind every collective. It takes all the leaves of a tree at once.

Its derivatives treat the ranks as one program, whose result is the sum of all their results.

Collectives are numbered as they run. The first result is that number, and the first operand is zero
or, in a derivative, the number of its original. A rank whose result does not depend on a collective
leaves it out of its backward pass, and without the numbers would answer with the next one like it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.core.primitive import Linear, Primitive, Rule
from fgrad.core.staging import build
from fgrad.core.types import BOOL, INT64, ArrayType, array_type
from fgrad.distributed.messages import Kind, Route, message_call, messages_of
from fgrad.distributed.world import COLLECTIVES_MADE, current_world
from fgrad.numpy import signbit
from fgrad.primitives.callbacks import observe_p
from fgrad.primitives.control import switch_p
from fgrad.primitives.elementwise import Masked, convert, select, where
from fgrad.primitives.shapes import move_axis
from fgrad.transforms.effects import LANE_CHECKS
from fgrad.transforms.flags import chosen, present, spread

_TRANSPOSED: dict[Kind, Kind] = {
    "sum": "sum",
    "broadcast": "sum",  # Its forward-mode rule has already left out all but the root.
    "gather": "scatter",
    "scatter": "gather",
}


_SERIAL = array_type((), INT64)
_NO_ORIGIN = filled(_SERIAL, 0)


def _result_types(*types: ArrayType, route: Route) -> list[ArrayType]:
    messages_of(route, types)  # Refuses what is too long.
    if route.kind == "gather":
        return [type.with_shape((current_world().size, *type.shape)) for type in types]
    return [type.with_shape(type.shape[route.kind == "scatter" :]) for type in types]


def _prepare(_: ArrayType, *types: ArrayType, route: Route) -> Rule:
    step, messages = route.describe(types), messages_of(route, types)
    result_types, (sent_rows, received_rows) = _result_types(*types, route=route), route.rows

    def run(origin: Any, *values: Any) -> list[Any]:
        world = current_world()
        results = [None if type.size else np.empty(type.shape, type.dtype) for type in result_types]
        if world.size > 1:
            world.agree(step, origin)
        for message in messages:
            sent = received = np.empty((sent_rows, message.length), message.dtype)
            for number, place in message.places.items():
                # Splitting the last axis gives a view, so any strides cost one copy.
                sent[:, place].reshape(types[number].shape)[...] = values[number]
            if sent_rows != received_rows:
                received = np.empty((received_rows, message.length), message.dtype)
            if world.size > 1:
                message_call(route, message, sent, received).run()
            for number, place in message.places.items():
                results[number] = received[:, place].reshape(result_types[number].shape)[()]
        return [COLLECTIVES_MADE[0], *results]

    return run


def exchange(arrays: Sequence[Array], route: Route, origin: Array = _NO_ORIGIN) -> list[Array]:
    """Apply the primitive. Sums of float16, which MPI lacks, are made in float32."""
    adds = route.kind in ("sum", "scatter")
    wide = [convert(x, np.float32) if adds and x.dtype == np.float16 else x for x in arrays]
    _, *results = collective_p(origin, *wide, route=route)
    return [convert(y, x.dtype) for x, y in zip(arrays, results)]


def _part(route: Route, flags: Sequence[bool], name: str) -> Route:
    return route._replace(name=f"{name} of {route.name}", paths=tuple(chosen(route.paths, flags)))


def _jvp(tangents: Sequence[Any], outs: Sequence[Array], *_: Array, route: Route) -> list[Any]:
    tangents = tangents[1:]
    flags = present(tangents)
    moving = chosen(tangents, flags)
    if route.kind == "broadcast":
        is_root = current_world().rank == route.root
        moving = [where(filled(x.type.with_dtype(BOOL), is_root), x, 0) for x in moving]
    return [None, *spread(exchange(moving, _part(route, flags, "the derivative"), outs[0]), flags)]


def _marked(cotangent: Any, type: ArrayType) -> Any:
    """With -0.0 where it does not count, and nowhere else. A sum is -0.0 only if all its terms
    are, so masks cross between the ranks in the values themselves."""
    if cotangent is None:
        return filled(type, -0.0)
    if isinstance(cotangent, Masked):
        return select(cotangent.mask, cotangent.value + 0.0, -0.0)
    return cotangent + 0.0


def _transpose(cotangents: Sequence[Any], origin: Array, *operands: Any, route: Route) -> list[Any]:
    flags = [isinstance(x, Linear) for x in operands]
    types = _result_types(*[x.type for x in operands], route=route)
    marked = list(map(_marked, chosen(cotangents[1:], flags), chosen(types, flags)))
    back = _part(route, flags, "the transpose")._replace(kind=_TRANSPOSED[route.kind])
    shares = [Masked(x, (x.real != 0) | ~signbit(x.real)) for x in exchange(marked, back, origin)]
    return [None, *spread(shares, flags)]


def _batch(mapped: Sequence[bool], origin: Array, *operands: Array, route: Route) -> list[Array]:
    def swapped(arrays: Sequence[Array], kind: Kind) -> list[Array]:
        """The axis of ranks comes before that of the batch in a message, and after it outside."""
        pairs = zip(arrays, mapped[1:])
        return [move_axis(x, 0, 1) if flag and route.kind == kind else x for x, flag in pairs]

    if mapped[0]:  # All lanes made the original together.
        origin = origin[0] if origin.size else _NO_ORIGIN
    serial, *results = collective_p(origin, *swapped(operands, "scatter"), route=route)
    return [serial, *swapped(results, "gather")]


collective_p: Primitive = Primitive(
    "collective",
    lambda _, *types, route: [_SERIAL, *_result_types(*types, route=route)],
    prepare=_prepare,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    masks="own",
    multiple_outputs=True,
    fresh=True,
    has_effect=True,
)


def _refuse_lanes() -> None:
    raise located(
        RuntimeError,
        "under vmap, a lane makes a collective on some ranks and not on others.",
        "Each lane must take the same branches, and as many steps, on every rank.",
    )


def _check_lane(active: Array) -> list[Array]:
    """A lane that is idle on only some ranks would send the others values that mean nothing."""
    (count,) = exchange([convert(active, INT64)], Route("sum", "a count of busy lanes", ("",)))
    refuse = build(lambda flag: observe_p(flag, function=_refuse_lanes), [active.type])
    differs = count % current_world().size != 0
    branches = build(lambda _: [], [active.type]), refuse
    return list(switch_p(convert(differs, INT64), differs, branches=branches))


LANE_CHECKS[collective_p] = lambda: build(_check_lane, [array_type((), BOOL)])
