"""Views and writes.

A view is some memory and the steps that take it from there. A write puts the new value back
through those steps with ordinary differentiable operations, and the other views catch up when
they are next used.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.capture import here
from fgrad.core.conversion import as_array, borrow
from fgrad.core.devices import GPUS, device_of, is_traced
from fgrad.core.errors import TracedValueError, located
from fgrad.core.graph import Node, countdown
from fgrad.core.memory import Memory
from fgrad.core.operation import apply
from fgrad.core.tracing import STATE
from fgrad.core.types import ArrayType
from fgrad.facade.history import notes_of
from fgrad.facade.holder import COPIED_BYTES, Holder, Step, contents, cut
from fgrad.facade.modes import MODE, enable_grad, is_grad_enabled
from fgrad.facade.operations import lifted, run
from fgrad.numpy import indexing
from fgrad.numpy.arguments import cast, operand
from fgrad.numpy.picking import PICK, pick
from fgrad.primitives import shapes
from fgrad.transforms.cotangents import bare, wrapped
from fgrad.transforms.custom import custom_jvp
from fgrad.transforms.transfers import follow


def view(x: Holder, function: Callable[..., Any] | None, static: Any) -> Any:
    """`function(x, *static)`, or `x[static]` if there is no function, as an alias of `x`."""
    enabled = MODE.enabled if STATE.scope is None else is_grad_enabled()
    x = x._current()
    if function is not None:
        made = run(function, (x,), static)
    elif STATE.scope is not None or isinstance(x._value, Tracer):
        made = run(*indexing.reading(x, x._type.shape, static))
    else:
        made = object.__new__(x.result_class)
        made._value, made._type = pick(x._value, x._type, static)
        made._memory = None
        made._node = Node(PICK, (x._type, static), (x._node,)) if x._node and enabled else None
    made._memory = memory = x._memory or x._own_memory()
    made._seen = memory.version
    made._steps = x._steps, function, static
    made._base = x if x._base is None or x._cut else x._base
    if not enabled:
        made._cut = True
    return made


def alias(x: Holder, twin: Holder, silent: bool = False) -> Any:
    """Make `twin` share the memory of `x`, but not its graph."""
    x = here(x)
    twin._value, twin._type, twin._memory = None, x._type, x._own_memory()
    twin._seen, twin._steps, twin._base = -1, x._steps, None
    twin._cut, twin._silent = True, silent or _is_silent(x)
    if x._node is not None and not silent:
        twin._memory.notes = notes_of(x._node)
    return twin


def _is_silent(x: Holder) -> bool:
    return x._silent or (x._base is not None and x._base._silent)


def _steps_after(first: Step | None, last: Step | None) -> list[Step] | None:
    steps = []
    while last is not first:
        if last is None:
            return None
        steps.append(last)
        last = last[0]
    return steps[::-1]


def _graph_base(x: Holder) -> tuple[Holder, list[Step]]:
    """The variable whose graph `x` is part of, and the steps from there."""
    base = x._base
    if base is not None and not x._cut and base._memory is x._memory:
        steps = _steps_after(base._steps, x._steps)
        if steps is not None:
            return base, steps
    return x, []


def _take(x: Any, step: Step) -> Any:
    return x[step[2]] if step[1] is None else apply(step[1], (x,), step[2])


def _follow(x: Any, steps: Sequence[Step] | None) -> Any:
    for step in steps or ():
        x = _take(x, step)
    return x


def from_memory(x: Holder) -> Any:
    """The value of `x`, taken afresh from its memory."""
    assert x._memory is not None
    value = x._memory.value
    if x._steps is not None:
        if x._steps[0] is None and x._steps[1] is None and type(value) is np.ndarray:
            value = value[x._steps[2]]
        else:
            value = bare(_follow(wrapped(value, x._memory.type), _steps_after(None, x._steps)))
    return value[()] if type(value) is np.ndarray and not value.shape else value


def refresh(x: Holder) -> bool:
    memory = x._memory
    assert memory is not None
    if x._seen != memory.version:
        _catch_up(x, memory)
    if not memory.shared:
        return not isinstance(x._value, Tracer)
    value = x._value = from_memory(x)
    if type(value) is np.ndarray:
        if value.nbytes > COPIED_BYTES:
            return False
        x._value = value.copy()
    return True


@custom_jvp
def _replaced(old: Array, new: Array) -> Array:
    """A write that is not recorded changes the value, and leaves its derivative as it was."""
    return new


_replaced.defjvp(lambda values, tangents: (_replaced(*values), tangents[0]))


def _catch_up(x: Holder, memory: Memory) -> None:
    base, steps = _graph_base(x)
    has_tracer = isinstance(memory.value, Tracer) and is_traced(memory.value)
    if steps and (base._node is not None or x._node is not None or has_tracer):
        with enable_grad():
            x._value, _, x._node = contents(_follow(base._snapshot(), steps))
    elif x._node is not None and has_tracer and is_traced(x._value):
        x._value = bare(_replaced(x._value, wrapped(cut(from_memory(x)), x._type)))
    elif not memory.shared:
        x._value = cut(from_memory(x)) if x._cut else from_memory(x)
    # What a loop's body computes from an outer value must not outlast the body.
    if not has_tracer or STATE.staging.level <= memory.value.owner.level:
        x._seen = memory.version


def _put(whole: Array, steps: Sequence[Step], value: Array) -> Array:
    parts = [whole]
    for step in steps[:-1]:
        parts.append(_take(parts[-1], step))
    for part, (_, function, static) in zip(reversed(parts), reversed(steps)):
        if function is None:
            value = indexing.At(part, static).set(value)
        else:
            value = apply(put, (part, value), (function, static))
    return value


def put(whole: Array, part: Array, function: Callable[..., Any], static: Any) -> Array:
    """Undo any view, by seeing where it takes each position from."""
    numbers = np.arange(whole.size).reshape(whole.shape)
    positions = np.asarray(function(as_array(numbers), *static)).ravel()
    if np.unique(positions).size < positions.size:
        raise located(
            RuntimeError,
            "more than one element of the written-to tensor refers to a single memory location.",
            "Call clone() on an expanded variable before writing to it in-place.",
        )
    flat, values = shapes.reshape(whole, [whole.size]), shapes.reshape(part, [part.size])
    if not np.array_equal(positions, numbers.ravel()):
        values = indexing.At(flat, positions).set(values)
    return shapes.reshape(values, whole.shape)


def copy(value: Array, type: ArrayType) -> Array:
    extra = max(value.ndim - type.ndim, 0)
    if value.shape[:extra] == (1,) * extra:
        value = shapes.reshape(value, value.shape[extra:])
    return shapes.broadcast(cast(value, type.dtype), type.shape)


def assign(x: Holder, value: Any) -> None:
    """Write into `x`, and so into all of its aliases."""
    x, enabled = here(x), is_grad_enabled()
    if GPUS and device_of(value) != (device := device_of(x)):
        value = lifted(lambda y: follow(operand(y), device), value)
    source = value._current() if isinstance(value, Holder) else None
    # The operation that computed the new value may well have saved the old one.
    moment = source._node.order + 0.5 if source is not None and source._node else next(countdown)
    if source is not None and source._type is x._type and not isinstance(source._value, Tracer):
        new, node = source._frozen(), source._node if enabled else None
        if source._memory is x._memory is not None and type(new) is np.ndarray:
            new, source._value, source._seen = new.copy(), None, -1  # Let go of the buffer.
    elif type(value) is Array and value.type is x._type:
        new, node = value.value, None
    else:
        new, _, node = contents(run(copy, (value,), (x._type,)))
    base, steps = _graph_base(x)
    old, memory = base._node, x._own_memory()
    if enabled and x.tracks and (old is not None or node is not None):
        _write_recorded(base, steps, Holder.plain_class._make(new, x._type, node))
    else:
        overwrite(x, new)
    if not _is_silent(x):
        for notes in (notes_of(old) if old else None, memory.notes):
            if notes is not None:
                notes.stamp(moment)


def _write_recorded(base: Holder, steps: list[Step], new: Any) -> None:
    if base._node is not None and base._node.derivative is None:
        raise located(
            RuntimeError,
            "a leaf Variable that requires grad, or a view of one, is being used in an in-place "
            "operation.",
            "To update a parameter, write to it under no_grad(); otherwise write to a clone().",
        )
    if steps or new._node is None:  # What is overwritten stays in the graph, with no gradient.
        new = _put(base._snapshot(), steps or [(None, None, ...)], new)
    value, _, node = contents(new)
    overwrite(base, value)
    if node is not None and base._node is not None and base._node.notes is not None:
        notes = base._node.notes
        moving = tuple(keeper for keeper in notes.keepers if keeper() is base)
        if moving:
            notes.keepers = tuple(keeper for keeper in notes.keepers if keeper() is not base)
            notes_of(node).keepers += moving
    assert base._memory is not None
    base._rewire()
    base._value, base._node, base._seen = value, node, base._memory.version


def overwrite(x: Holder, value: Any) -> None:
    """Put a value of the right type in the memory of `x`, and leave every graph alone."""
    memory = x._own_memory()
    if memory.shared and isinstance(value, Tracer):
        problem = "a traced value cannot be written into memory that a NumPy array shares."
        raise located(TracedValueError, problem, "Write into a clone() instead.")
    if x._steps is None and not memory.shared:
        memory.rebind(value)
        if memory.stamp is not None:
            x._value, x._seen = value, memory.version
        return
    steps = _steps_after(None, x._steps) or []
    if steps and _write_in_place(x, memory, steps, value):
        return
    whole = bare(_put(wrapped(memory.value, memory.type), steps, wrapped(value, x._type)))
    if memory.shared:
        memory.value[...], whole = whole, memory.value
    memory.rebind(whole)


def _write_in_place(x: Holder, memory: Memory, steps: Sequence[Step], value: Any) -> bool:
    """Keep a loop of `x[i] = y` linear, by reusing a buffer that nothing else can see."""
    if type(memory.value) is not np.ndarray or isinstance(value, Tracer):
        return False
    if any(step[1] is not None for step in steps):
        return False
    memory.rebind(memory.value)
    x._value = None
    if x._base is not None and x._base._memory is memory:
        x._base._value = None
    is_own = memory.value.flags.owndata and memory.value.flags.writeable
    # One reference is the memory's own, and one is the argument.
    if not memory.shared and not (is_own and sys.getrefcount(memory.value) == 2):
        memory.value = memory.value.copy()
    _numpy_view(memory.value, steps)[...] = value
    return True


def share(x: Holder) -> np.ndarray[Any, Any]:
    """A NumPy array that aliases `x`."""
    memory = x._own_memory()
    if not memory.shared:
        memory.rewire()
        memory.shared = True
        memory.rebind(np.array(memory.value, order="C"))
    return _numpy_view(memory.value[...], _steps_after(None, x._steps) or ())


def _numpy_view(array: np.ndarray[Any, Any], steps: Sequence[Step]) -> np.ndarray[Any, Any]:
    for _, function, static in steps:
        if function is not None:
            array = np.asarray(apply(function, (borrow(array),), static).value)
        else:  # With an ellipsis, even one element comes as a view.
            key = static if type(static) is tuple else (static,)
            array = array[key if ... in key else (*key, ...)]
    return array
