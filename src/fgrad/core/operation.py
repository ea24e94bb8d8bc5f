"""Operations: functions composed from primitives, traced once for each set of operand types.

An uncompiled call is then one lookup and one cached program, however many primitives it takes,
and every transform derives what it needs from that program only once.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from fgrad.core.array import EAGER, Array, Tracer
from fgrad.core.conversion import as_array, borrow
from fgrad.core.devices import GPUS, with_lists_moved
from fgrad.core.graph import KnownTapeTracer
from fgrad.core.ir import Program, derivation
from fgrad.core.shortcuts import MOST_OPERANDS, SCALARS, Shortcut, ShortcutWriter
from fgrad.core.staging import build
from fgrad.core.stateful import Stateful
from fgrad.core.tracing import STATE, BoundedCache, top_trace
from fgrad.core.tree import Structure, flatten
from fgrad.core.types import ArrayType
from fgrad.core.watching import WATCH

Operation = Callable[..., Any]

# The classes whose instances always have a known value, and say their type.
KNOWN_ARRAYS = frozenset({Array, KnownTapeTracer})

_programs: BoundedCache[tuple[Program, Structure | None]] = BoundedCache()
_shortcuts: BoundedCache[Shortcut] = WATCH.shortcuts(BoundedCache())


def apply(function: Operation, operands: Sequence[Any], static: tuple[Any, ...] = ()) -> Any:
    """`function(*operands, *static)`, through the cache.

    `static` must be hashable, and values in it that compare equal must act alike.
    """
    key: tuple[Any, ...] = (function, static)
    if len(operands) > MOST_OPERANDS:
        return _dispatch(function, operands, static)
    for x in operands:
        kind = type(x)
        if kind in KNOWN_ARRAYS:
            key += kind, x.type
        elif kind in SCALARS:
            key += (kind,)
        else:
            return _dispatch(function, operands, static)
    found = _shortcuts.get(key) or _shortcuts.store(key, shortcut(function, operands, static))
    return found(*operands)


def shortcut(function: Operation, operands: Sequence[Any], static: tuple[Any, ...]) -> Shortcut:
    """`apply` for operands of these same classes and types: known arrays and scalars."""
    writer = ShortcutWriter(len(operands), lambda *given: _dispatch(function, given, static))
    tapes: list[Any] = [x.owner for x in operands if type(x) is KnownTapeTracer]
    if tapes:
        writer.lines.append(f"tape = {writer.provide(STATE)}.tape")
    for name, x in zip(writer.names, operands):
        if not writer.take_constant(name, x):
            writer.detour_if(f"{name}.owner is not tape")
            writer.take(x.type, f"{name}.value", f"{name}.node")

    def wrap(value: str, type: str, node: str | None) -> str:
        if node is None:
            return writer.make(Array, value=value, type=type)
        return writer.make(KnownTapeTracer, value=value, type=type, node=node, owner="tape")

    program, structure = program_for(function, writer.types, static)
    return writer.finish(program, structure, lambda *of: tapes[0].derivative(*of), wrap)


def _dispatch(function: Operation, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
    arrays = operands
    for x in operands:
        if not isinstance(x, Array):
            arrays = ()
        elif isinstance(x, Stateful):
            return x._apply(function, operands, static)
    if not arrays:
        arrays = list(map(borrow_operand, operands))
        arrays = with_lists_moved(operands, arrays) if GPUS else arrays
    program, structure = program_for(function, [x.type for x in arrays], static)
    trace = top_trace(arrays)
    if arrays is not operands and (trace is not EAGER or may_return_view(program)):
        arrays = [as_array(x) if _is_shared(x, y) else y for x, y in zip(operands, arrays)]
    outputs = trace.call(program, arrays)
    return outputs[0] if structure is None else structure.unflatten(outputs)


def program_for(
    function: Operation, types: Sequence[ArrayType], static: tuple[Any, ...]
) -> tuple[Program, Structure | None]:
    """An operation's program, and the structure of its result unless that is one array."""
    key = (function, static, *types)
    return _programs.get(key) or _programs.store(key, _trace(function, types, static))


def operation(operand_count: int) -> Callable[[Operation], Operation]:
    """Decorate a function whose first arguments are arrays and whose others are static.

    All are passed by position. The function sees `Array`s, weak for Python scalars.
    """

    def decorate(function: Operation) -> Operation:
        @wraps(function)
        def cached(*arguments: Any) -> Any:
            return apply(function, arguments[:operand_count], arguments[operand_count:])

        return cached

    return decorate


def _trace(function: Operation, types: Sequence[ArrayType], static: Any) -> tuple[Program, Any]:
    structures = []

    def flat(*tracers: Array) -> list[Array]:
        leaves, structure = flatten(function(*tracers, *static))
        structures.append(structure if structure.kind else None)
        return [as_array(leaf) for leaf in leaves]

    return build(flat, types), structures[0]


def borrow_operand(x: Any) -> Array:
    if isinstance(x, (list, tuple)) and holds_tracer(x):
        return Array.stack_nested(x)  # type: ignore[attr-defined, no-any-return]
    return borrow(x)


def holds_tracer(nested: Any) -> bool:
    """Whether nested lists and tuples have a traced value anywhere."""
    if not isinstance(nested, (list, tuple)):
        return isinstance(nested, (Tracer, Stateful))
    if not any(
        issubclass(kind, (list, tuple, Tracer, Stateful)) for kind in set(map(type, nested))
    ):
        return False
    return any(map(holds_tracer, nested))


def _is_shared(given: Any, borrowed: Array) -> bool:
    return borrowed is not given and type(borrowed) is Array and type(borrowed.value) is np.ndarray


@derivation
def may_return_view(program: Program) -> bool:
    shared = set(program.inputs)
    for equation in program.equations:
        if not equation.primitive.fresh and not shared.isdisjoint(equation.inputs):
            shared.update(equation.outputs)
    return not shared.isdisjoint(program.outputs)
