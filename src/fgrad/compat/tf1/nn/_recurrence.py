"""Running a cell along a sequence."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.tf1._arrays import cast, concat, reverse, shape, stack, unstack
from fgrad.compat.tf1._control import scanned
from fgrad.compat.tf1._creation import arange, zeros_like
from fgrad.compat.tf1._indexing import reverse_sequence, where
from fgrad.compat.tf1._scopes import variable_scope
from fgrad.compat.tf1._tensor import convert_to_tensor, op
from fgrad.compat.tf1._types import int32
from fgrad.core import tree
from fgrad.core.errors import located


def _start(cell: Any, initial_state: Any, example: Any, axis: int, dtype: Any) -> Any:
    if initial_state is not None:
        return initial_state
    if dtype is None:
        raise located(ValueError, "If there is no initial_state, you must give a dtype.")
    return cell.zero_state(shape(example)[axis], dtype)


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Any) -> tuple[Any, Any]:
    """Past its length, a sequence keeps its state and gives zeros."""
    output, after = cell(inputs, state)
    if lengths is None:
        return after, output
    running = time < lengths
    leaves, structure = tree.flatten(after)
    kept = [where(running, new, old) for new, old in zip(leaves, tree.flatten(state)[0])]
    blank = lambda x: where(running, x, zeros_like(x))
    return structure.unflatten(kept), tree.map_leaves(blank, output)


def _lengths(sequence_length: Any) -> Any:
    return None if sequence_length is None else cast(sequence_length, int32)


def dynamic_rnn(
    cell: Any, inputs: Any, sequence_length: Any = None, initial_state: Any = None,
    dtype: Any = None, parallel_iterations: Any = None, swap_memory: bool = False,
    time_major: bool = False, scope: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    def turned(x: Any) -> Any:
        swap = lambda x: fnp.swapaxes(x, 0, 1)
        return convert_to_tensor(x) if time_major else op("Transpose", swap, x)

    with variable_scope(scope or "rnn"):
        rows, lengths = tree.map_leaves(turned, inputs), _lengths(sequence_length)
        first = tree.flatten(rows)[0][0]
        state, outputs = scanned(
            lambda state, row: _step(cell, row[0], state, row[1], lengths),
            _start(cell, initial_state, first, 1, dtype),
            (rows, None if lengths is None else arange(shape(first)[0])),
            "while",
        )
        return tree.map_leaves(turned, outputs), state


def static_rnn(
    cell: Any, inputs: Any, initial_state: Any = None, dtype: Any = None,
    sequence_length: Any = None, scope: Any = None,
) -> tuple[list[Any], Any]:  # fmt: skip
    """The steps are compiled as one loop, so the cell is called once."""
    if not isinstance(inputs, (list, tuple)):
        raise located(TypeError, "inputs must be a sequence")
    if not inputs:
        raise located(ValueError, "inputs must not be empty")
    sequence = tree.map_leaves(lambda *steps: stack(steps), *inputs)
    outputs, state = dynamic_rnn(
        cell, sequence, sequence_length, initial_state, dtype, time_major=True, scope=scope
    )
    leaves, structure = tree.flatten(outputs)
    return list(map(structure.unflatten, zip(*map(unstack, leaves)))), state


def bidirectional_dynamic_rnn(
    cell_fw: Any, cell_bw: Any, inputs: Any, sequence_length: Any = None,
    initial_state_fw: Any = None, initial_state_bw: Any = None, dtype: Any = None,
    parallel_iterations: Any = None, swap_memory: bool = False, time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    time = int(not time_major)

    def flip(x: Any) -> Any:
        if sequence_length is None:
            return reverse(x, [time])
        return reverse_sequence(x, sequence_length, time, 1 - time)

    def run(name: str, cell: Any, inputs: Any, state: Any) -> tuple[Any, Any]:
        return dynamic_rnn(
            cell, inputs, sequence_length, state, dtype, time_major=time_major, scope=name
        )

    with variable_scope(scope or "bidirectional_rnn"):
        forward = run("fw", cell_fw, inputs, initial_state_fw)
        backward = run("bw", cell_bw, tree.map_leaves(flip, inputs), initial_state_bw)
    return (forward[0], tree.map_leaves(flip, backward[0])), (forward[1], backward[1])


def static_bidirectional_rnn(
    cell_fw: Any, cell_bw: Any, inputs: Any, initial_state_fw: Any = None,
    initial_state_bw: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None,
) -> tuple[list[Any], Any, Any]:  # fmt: skip
    outputs, states = bidirectional_dynamic_rnn(
        cell_fw, cell_bw, stack(inputs), sequence_length, initial_state_fw, initial_state_bw, dtype,
        time_major=True, scope=scope,
    )  # fmt: skip
    return unstack(concat(outputs, -1)), *states
