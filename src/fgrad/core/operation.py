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
from fgrad.core.graph import KnownTapeTracer, Node, countdown
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build
from fgrad.core.stateful import Stateful
from fgrad.core.tracing import STATE, BoundedCache, top_trace
from fgrad.core.tree import Structure, flatten
from fgrad.core.types import DTYPES, PYTHON_SCALAR_TYPES, ArrayType, array_type

Operation = Callable[..., Any]

# For each class of scalar, its type as an operand and what makes it a NumPy value.
SCALARS: dict[type, tuple[ArrayType, Callable[[Any], Any]]] = {
    **{dtype.type: (array_type((), dtype), dtype.type) for dtype in DTYPES},
    **{kind: (weak, weak.dtype.type) for kind, weak in PYTHON_SCALAR_TYPES.items()},
}

# In a key, stands before the type of an operand that needs a gradient.
TRACKED = None

_programs: BoundedCache[tuple[Program, Structure | None]] = BoundedCache()
# The program to run, its derivative if an operand is on the tape, and the result's type. For an
# operation that is not so simple, there is no type.
_shortcuts: BoundedCache[tuple[Program, Any, ArrayType | None]] = BoundedCache()
_new = object.__new__


def apply(function: Operation, operands: Sequence[Any], static: tuple[Any, ...] = ()) -> Any:
    """`function(*operands, *static)`, through the cache.

    `static` must be hashable, and values in it that compare equal must act alike.
    """
    # Every uncompiled operation passes through here, so the common case, with known values and at
    # most one tape, is written out in full. Even a call of `__init__` would show in the timings.
    key, values, parents, tape = [function, static], [], [], None
    for x in operands:
        kind = type(x)
        if kind is KnownTapeTracer and (tape := x.owner) is STATE.tape:
            parents.append(x.node)
            key.append(TRACKED)
        elif kind is not Array:
            scalar = SCALARS.get(kind)
            if scalar is None or (kind is int and x.bit_length() > 63):
                return _dispatch(function, operands, static)
            key.append(scalar[0])
            values.append(scalar[1](x))
            continue
        key.append(x.type)
        values.append(x.value)
    found = tuple(key)
    program, derivative, out_type = _shortcuts.get(found) or _shortcut(found, tape)
    if out_type is None:
        return _dispatch(function, operands, static)
    results = program.run(*values)
    out: Any
    if derivative is None:
        out = _new(Array)
    else:
        out = _new(KnownTapeTracer)
        out.owner = tape
        out.node = node = _new(Node)
        node.derivative = derivative
        node.residuals = results[1:]
        node.parents = parents
        node.order = next(countdown)
        node.notes = None
    out.value = results[0]
    out.type = out_type
    return out


def parse_key(entries: Sequence[Any]) -> tuple[list[ArrayType], tuple[bool, ...]]:
    """The operands' types, and which of them are tracked."""
    places = [place for place, entry in enumerate(entries) if type(entry) is ArrayType]
    tracked = tuple([place > 0 and entries[place - 1] is TRACKED for place in places])
    return [entries[place] for place in places], tracked


def _shortcut(key: tuple[Any, ...], tape: Any) -> tuple[Program, Any, ArrayType | None]:
    types, tracked = parse_key(key[2:])
    program, structure = program_for(key[0], types, key[1])
    derivative = None
    if structure is None and tape is not None and program.output_types[0].inexact:
        derivative = tape.derivative(program, tracked)
        program, derivative = (derivative.forward, derivative if derivative.simple else None)
    return _shortcuts.store(
        key, (program, derivative, None if structure else program.output_types[0])
    )


def _dispatch(function: Operation, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
    arrays = operands
    for x in operands:
        if not isinstance(x, Array):
            arrays = ()
        elif isinstance(x, Stateful):
            return x._apply(function, operands, static)
    arrays = arrays or list(map(borrow_operand, operands))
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
