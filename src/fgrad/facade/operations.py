"""Running pure functions of arrays on variables, as one cached operation and one node each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import EAGER, Array
from fgrad.core.capture import Capture, current_capture
from fgrad.core.conversion import snapshot
from fgrad.core.devices import GPUS, DeviceTrace, is_traced, with_lists_moved
from fgrad.core.graph import Node, Tape
from fgrad.core.ir import Program
from fgrad.core.operation import Operation, borrow_operand, program_for
from fgrad.core.shortcuts import MOST_OPERANDS, SCALARS, Shortcut, ShortcutWriter
from fgrad.core.tracing import STATE, BoundedCache, top_trace
from fgrad.core.watching import WATCH
from fgrad.facade.history import replayable
from fgrad.facade.holder import Holder, contents, cut
from fgrad.facade.modes import MODE, is_grad_enabled, no_grad
from fgrad.numpy.sparse import sparse_operator
from fgrad.primitives.elementwise import convert_p
from fgrad.transforms.cotangents import bare, wrapped
from fgrad.transforms.effects import silenced

_OPERANDS = (Holder, float, int, Array, np.ndarray, np.generic, complex, list, tuple)
_shortcuts: BoundedCache[Shortcut] = WATCH.shortcuts(BoundedCache())


def run(function: Operation, operands: Sequence[Any], static: tuple[Any, ...] = ()) -> Any:
    """`function(*operands, *static)`, where the function sees arrays and the caller variables."""
    if STATE.scope is not None or len(operands) > MOST_OPERANDS:
        return _dispatch(function, operands, static)
    key: tuple[Any, ...] = (function, static, MODE.enabled)
    for x in operands:
        if isinstance(x, Holder):
            key += type(x), x._type, x._node is None
        elif type(x) is Array:
            key += (x.type,)
        elif type(x) in SCALARS:
            key += (type(x),)
        else:
            return _dispatch(function, operands, static)
    found = _shortcuts.get(key) or _shortcuts.store(key, _shortcut(function, operands, static))
    return found(*operands)


def result_class(kinds: Iterable[Any]) -> Any:
    """The class of what is computed from operands of these classes."""
    ranked = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Holder)]
    return max(ranked, key=lambda kind: kind.rank, default=Holder.plain_class).result_class


def _shortcut(function: Operation, operands: Sequence[Any], static: tuple[Any, ...]) -> Shortcut:
    def detour(*given: Any) -> Any:
        return _dispatch(function, given, static)

    writer, kind = ShortcutWriter(len(operands), detour), result_class(map(type, operands))
    for name, x in zip(writer.names, operands):
        if isinstance(x, Holder):
            # A view that catches up with a write may join a graph, or leave one.
            is_same = f"{name}._refresh() and ({name}._node is None) is {x._node is None}"
            writer.lines.append(f"memory = {name}._memory")
            writer.detour_if(
                f"memory is not None and {name}._seen != memory.stamp and not ({is_same})"
            )
            is_tracked = x._node is not None and MODE.enabled and kind.tracks
            writer.take(x._type, f"{name}._value", f"{name}._node" if is_tracked else None)
        elif not writer.take_constant(name, x):
            return detour

    def wrap(value: str, type: str, node: str | None) -> str:
        return writer.make(kind, _value=value, _type=type, _node=str(node), _memory="None")

    program, structure = program_for(function, writer.types, static)
    return writer.finish(
        program, structure, lambda p, flags: replayable(p, flags, _name(function)), wrap
    )


def _name(function: Operation) -> str:
    return getattr(function, "__name__", "operation")


def _dispatch(function: Operation, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
    arrays: list[Any] = []
    live = []
    for given in operands:
        x = given if isinstance(given, (Holder, Array)) else borrow_operand(given)
        arrays.append(x._current() if isinstance(x, Holder) else x)
        if x is not given and type(x) is Array and type(x.value) is np.ndarray:
            live.append(x.value)
    arrays = with_lists_moved(operands, arrays) if GPUS else arrays
    types = [x._type if isinstance(x, Holder) else x.type for x in arrays]
    program, structure = program_for(function, types, static)
    outputs = _call(program, arrays, _name(function), live)
    return outputs[0] if structure is None else structure.unflatten(outputs)


def _call(program: Program, operands: Sequence[Any], name: str, live: list[Any]) -> list[Any]:
    """Variables among the operands are current. `live` lists values that NumPy code may change.

    A variable's graph belongs to the transform that traces its value. If another operand has a
    newer one, that transform goes first, and meets the variable as one of its constants.
    """
    kind = result_class(map(type, operands))
    recording = is_grad_enabled() and kind.tracks
    nodes = [x._node if recording and isinstance(x, Holder) else None for x in operands]
    arrays = [wrapped(x._value, x._type) if isinstance(x, Holder) else x for x in operands]
    live += [x._value for x in operands if isinstance(x, Holder) and x._is_live()]
    top, capture = top_trace(arrays), current_capture()
    if top is not EAGER and not isinstance(top, DeviceTrace):
        for place, x in enumerate(arrays):
            if is_traced(x):
                home = x.owner
                if not recording and home.level < (MODE.since if kind.tracks else math.inf):
                    arrays[place] = wrapped(cut(x), x.type)
            else:
                home = capture.trace if capture else EAGER
                if any(x.value is value for value in live):
                    arrays[place] = Array(snapshot(x.value), x.type)
            if nodes[place] is not None and home is not top:
                arrays[place], nodes[place] = operands[place]._snapshot(), None
        top = top if recording else top_trace(arrays)
    tracked = tuple([node is not None for node in nodes])
    derivative = replayable(program, tracked, name) if any(tracked) else None
    results = top.call(derivative.forward if derivative else program, arrays)
    if derivative is not None and capture is not None and top is capture.trace:
        results[: len(program.outputs)] = _with_originals(capture, program, arrays, results)
    values: Sequence[Any] = [_private(bare(x), live) for x in results]
    out_nodes: Sequence[Node | None] = [None] * len(values)
    if derivative is not None:
        values = tuple(values) if top is EAGER else values
        out_nodes = derivative.output_nodes(values, [node for node in nodes if node])
    outputs = []
    for value, out_type, node in zip(values, program.output_types, out_nodes):
        if isinstance(value, Holder):  # The transform had nothing to add to this output.
            value, _, lower = contents(value)
            node = node or lower
        outputs.append(kind._make(value, out_type, node))
    return outputs


def _with_originals(
    capture: Capture, program: Program, operands: Sequence[Array], results: list[Array]
) -> list[Array]:
    """The forward pass has lost the program's custom rules and checkpoints. If the compiled
    function is differentiated as a whole, its outputs must come from the program itself."""
    results = results[: len(program.outputs)]
    if not any(equation.subprograms() for equation in program.equations):
        return results
    program = silenced(program)
    if program.has_effect:
        return results
    marked = []
    for result, original in zip(results, capture.trace.call(program, operands)):
        marked += capture.trace.bind(convert_p, [result], {"to": result.dtype})
        capture.originals[len(capture.trace.equations) - 1] = original.value
    return marked


def _private(value: Any, live: Sequence[Any]) -> Any:
    if live and type(value) is np.ndarray and any(np.may_share_memory(value, x) for x in live):
        return snapshot(value)
    return value


class VariableTrace(Tape):
    """It outranks every transform, so that all work on variables comes here first."""

    name = "the tape of variables"

    def __init__(self) -> None:
        self.level, self.alive = math.inf, True

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        current = [x._current() if isinstance(x, Holder) else x for x in operands]
        alone = len(program.equations) == 1 and not program.compiler
        return _call(program, current, program.equations[0].primitive.name if alone else "call", [])


def unary_method(function: Operation) -> Callable[[Any], Any]:
    """A method that runs `function(self)`."""
    return lambda self: run(function, (self,))


def binary_method(function: Operation, reflected: bool = False) -> Callable[[Any, Any], Any]:
    """An operator's method, which runs `function(self, other)` or `function(other, self)`."""

    shortcuts: BoundedCache[Shortcut] = WATCH.shortcuts(BoundedCache(1024))

    def method(self: Any, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        key: tuple[Any, ...]
        if STATE.scope is None and isinstance(other, Holder):
            key = (
                MODE.enabled, type(self), self._type, self._node is None,
                type(other), other._type, other._node is None,
            )  # fmt: skip
        elif STATE.scope is None and type(other) in SCALARS:
            key = MODE.enabled, type(self), self._type, self._node is None, type(other)
        elif isinstance(other, _OPERANDS) or hasattr(other, "__array__"):
            return run(function, operands)
        else:
            return sparse_operator(function, *operands)
        found = shortcuts.get(key) or shortcuts.store(key, _shortcut(function, operands, ()))
        return found(*operands)

    return method


def lifted(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call any function of arrays on trees that hold variables, and give variables back."""
    leaves, structure = tree.flatten((args, kwargs))
    kind = result_class(map(type, leaves))
    args, kwargs = structure.unflatten(
        x._snapshot() if isinstance(x, Holder) else x for x in leaves
    )
    with nullcontext() if kind.tracks else no_grad():
        result = function(*args, **kwargs)
    return tree.map_leaves(lambda x: kind.wrap(x) if isinstance(x, (Array, Holder)) else x, result)
