"""Primitives that call the user's Python: `callback` for its results, `observe` for its effect.

Native code passes views of its own memory, so both rules copy their operands before anything else.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.primitive import Primitive
from fgrad.core.tracing import concrete_values
from fgrad.core.types import ArrayType
from fgrad.primitives.shapes import broadcast

Function = Callable[..., Any]


def lane(values: Sequence[Any], mapped: Sequence[bool], number: int) -> list[Any]:
    """The operands of one lane, in memory of their own."""
    return [np.array(x[number] if flag else x) for x, flag in zip(values, mapped)]


def _callback(*values: Any, function: Function, types: Sequence[ArrayType], **_: Any) -> list[Any]:
    values = tuple(map(np.array, values))
    with concrete_values():
        return [x if x.shape else x[()] for x in function(values, types)]


def _callback_jvp(*_: Any, name: str, **__: Any) -> Any:
    raise located(
        NotDifferentiableError,
        f"the callback {name} has no derivative, because fgrad cannot see inside it.",
        "Call it from a function that has a custom_jvp or custom_vjp rule.",
        "If its result counts as a constant, apply stop_gradient to its arguments.",
    )


def _callback_batch(
    mapped: Sequence[bool],
    *operands: Array,
    function: Function,
    types: Sequence[ArrayType],
    name: str,
    vmap_method: str,
) -> Any:
    size = len(operands[mapped.index(True)])

    def each_lane(values: Sequence[Any], stacked: Sequence[ArrayType]) -> list[Any]:
        results = [np.empty(type.shape, type.dtype) for type in stacked]
        rows = [type.with_shape(type.shape[1:]) for type in stacked]
        for number in range(size):
            for result, row in zip(results, function(lane(values, mapped, number), rows)):
                result[number] = row
        return results

    if vmap_method != "sequential":
        length = size if vmap_method == "broadcast_all" else 1
        operands = tuple(
            x if flag else broadcast(x, (length, *x.shape)) for x, flag in zip(operands, mapped)
        )
    return callback_p(
        *operands,
        function=each_lane if vmap_method == "sequential" else function,
        types=tuple(type.with_shape((size, *type.shape)) for type in types),
        name=name,
        vmap_method=vmap_method,
    )


# `function(values, types)` returns new arrays of those types.
callback_p = Primitive(
    "callback",
    lambda *_, types, **__: types,
    _callback,
    joint_jvp=_callback_jvp,
    batch=_callback_batch,
    multiple_outputs=True,
    fresh=True,
    may_fail=True,
)


class _Progress(threading.local):
    # How many observations the program has come to, and how many of them have been made.
    position = made = 0


_PROGRESS = _Progress()


@contextmanager
def restartable() -> Iterator[Callable[[], None]]:
    """For Python code that may start over. Once it calls the function that this gives, the
    observations that it has already made are passed over."""
    start, made = _PROGRESS.position, _PROGRESS.made

    def restart() -> None:
        _PROGRESS.made, _PROGRESS.position = max(_PROGRESS.made, _PROGRESS.position), start

    try:
        yield restart
    finally:
        _PROGRESS.made = made


def _observe(*values: Any, function: Function) -> list[Any]:
    values = tuple(map(np.array, values))
    position, made = _PROGRESS.position + 1, _PROGRESS.made
    try:
        if position > made and values[0]:
            _PROGRESS.made = 0
            with concrete_values():
                function(*values[1:])
    finally:  # The function's own observations are not counted, since a restart skips them too.
        _PROGRESS.position, _PROGRESS.made = position, made
    return []


def _observe_batch(mapped: Sequence[bool], *operands: Array, function: Function) -> Any:
    size = len(operands[mapped.index(True)])

    def each_lane(*values: Any) -> None:
        for number in range(size):
            active, *own = lane(values, mapped, number)
            if active:
                function(*own)

    return observe_p(True, *operands, function=each_lane)


# (active, *values) -> nothing: calls `function(*values)` if the scalar `active` is true.
observe_p = Primitive(
    "observe",
    lambda *_, function: (),
    _observe,
    batch=_observe_batch,
    multiple_outputs=True,
    has_effect=True,
)
