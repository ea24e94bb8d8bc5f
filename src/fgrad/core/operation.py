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
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build
from fgrad.core.tracing import BoundedCache, top_trace
from fgrad.core.tree import flatten

Operation = Callable[..., Any]

_programs: BoundedCache[tuple[Program, Any]] = BoundedCache()


def apply(function: Operation, operands: Sequence[Any], static: tuple[Any, ...] = ()) -> Any:
    """`function(*operands, *static)`, through the cache.

    `static` must be hashable, and values in it that compare equal must act alike.
    """
    arrays = operands
    for x in operands:
        if not isinstance(x, Array):
            arrays = list(map(_borrow_operand, operands))
            break
    key = (function, static, *[x.type for x in arrays])
    program, structure = _programs.get(key) or _programs.store(
        key, _trace(function, arrays, static)
    )
    trace = top_trace(arrays)
    if arrays is not operands and (trace is not EAGER or may_return_view(program)):
        arrays = [as_array(x) if _is_shared(x, y) else y for x, y in zip(operands, arrays)]
    outputs = trace.call(program, arrays)
    return outputs[0] if structure is None else structure.unflatten(outputs)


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


def _trace(function: Operation, arrays: Sequence[Array], static: Any) -> tuple[Program, Any]:
    structures = []

    def flat(*tracers: Array) -> list[Array]:
        leaves, structure = flatten(function(*tracers, *static))
        structures.append(structure if structure.kind else None)
        return [as_array(leaf) for leaf in leaves]

    return build(flat, [x.type for x in arrays]), structures[0]


def _borrow_operand(x: Any) -> Array:
    if isinstance(x, (list, tuple)) and holds_tracer(x):
        return Array.stack_nested(x)  # type: ignore[attr-defined, no-any-return]
    return borrow(x)


def holds_tracer(nested: Any) -> bool:
    """Whether nested lists and tuples have a traced value anywhere."""
    if not isinstance(nested, (list, tuple)):
        return isinstance(nested, Tracer)
    if not any(issubclass(kind, (list, tuple, Tracer)) for kind in set(map(type, nested))):
        return False
    return any(map(holds_tracer, nested))


def _is_shared(given: Any, borrowed: Array) -> bool:
    return borrowed is not given and type(borrowed.value) is np.ndarray


@derivation
def may_return_view(program: Program) -> bool:
    shared = set(program.inputs)
    for equation in program.equations:
        if not equation.primitive.fresh and not shared.isdisjoint(equation.inputs):
            shared.update(equation.outputs)
    return not shared.isdisjoint(program.outputs)
