"""Recurrent cells, and layers that scan them over (time, batch, features).

Weights have PyTorch's layout: the gates are stacked along the first axis.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad import random
from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.learning.activations import relu, sigmoid
from fgrad.learning.arguments import apply_optional, one_of
from fgrad.learning.dense import dropout, linear
from fgrad.primitives.control import parts
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import concatenate, move_axis, slice_axis, stack
from fgrad.transforms.loops import scan

Optional = Array | None


class Cell(NamedTuple):
    gates: int
    states: int
    step: Callable[..., tuple[Any, ...]]  # (input's projection, state's, *state) -> state


def _gates(x: Array, count: int) -> list[Array]:
    size = x.shape[-1] // count
    return [slice_axis(x, x.ndim - 1, gate * size, size) for gate in range(count)]


def _gru_step(incoming: Array, recurrent: Array, h: Array) -> tuple[Any, ...]:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = _gates(incoming, 3), _gates(recurrent, 3)
    new = fnp.tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return (new + sigmoid(x_keep + h_keep) * (h - new),)


def _lstm_step(incoming: Array, recurrent: Array, _: Array, c: Array) -> tuple[Any, ...]:
    admit, keep, new, reveal = _gates(incoming + recurrent, 4)
    c = sigmoid(keep) * c + sigmoid(admit) * fnp.tanh(new)
    return sigmoid(reveal) * fnp.tanh(c), c


CELLS = {
    "tanh": Cell(1, 1, lambda incoming, recurrent, _: (fnp.tanh(incoming + recurrent),)),
    "relu": Cell(1, 1, lambda incoming, recurrent, _: (relu(incoming + recurrent),)),
    "gru": Cell(3, 1, _gru_step),
    "lstm": Cell(4, 2, _lstm_step),
}


def _recur(*arguments: Any) -> Any:
    x, *given, w_ih, w_hh, b_ih, b_hh, kind, direction = arguments
    cell, incoming = CELLS[kind], linear(x, w_ih, b_ih)
    size = w_hh.shape[-1]
    if w_hh.shape != (cell.gates * size, size) or len(w_ih) != len(w_hh):
        problem = f"weights of shapes {w_ih.shape} and {w_hh.shape} do not make a {kind} cell."
        raise located(ValueError, problem, f"Each has {cell.gates} * hidden_size rows.")
    shape = (*x.shape[abs(direction) : -1], size)
    if any(part is not None and part.shape != shape for part in given):
        found = " and ".join(str(part.shape) for part in given if part is not None)
        raise located(
            ValueError, f"an input of shape {x.shape} needs a state {shape}, not {found}."
        )
    dtype = np.result_type(
        *[y.dtype for y in (incoming, w_hh, b_hh, *given) if y is not None], "f2"
    )
    zeros = filled(x.type.with_shape(shape).with_dtype(dtype), 0)
    start = tuple(zeros if part is None else convert(part, dtype) for part in given)
    if kind != "gru" and b_hh is not None:  # Added once for the whole sequence.
        incoming, b_hh = incoming + b_hh, None

    def step(state: Sequence[Array], projected: Array) -> tuple[Any, Any]:
        after = cell.step(projected, linear(state[0], w_hh, b_hh), *state)
        return after, after[0]

    if not direction:
        return step(start, incoming)[0]
    return scan(step, start, incoming, reverse=direction < 0)[::-1]


def state_parts(kind: str, state: Any) -> Sequence[Any]:
    count = CELLS[kind].states
    if count == 1 or state is None:
        return (state,) * count
    if not isinstance(state, (tuple, list)) or len(state) != count:
        raise located(TypeError, "the state of an LSTM is a pair (h, c).")
    return state


def _state(held: Sequence[Any]) -> Any:
    return tuple(held) if len(held) > 1 else held[0]


def recur(kind: str, direction: int, x: Any, state: Any, *weights: Any) -> Any:
    """Run a cell of `CELLS` forwards (1) or backwards (-1) for (outputs, state), or once (0).

    A state is a tuple for an LSTM, one array for the others, and None for zeros.
    """
    result = apply_optional(_recur, (x, *state_parts(kind, state), *weights), kind, direction)
    return (result[0], _state(result[1])) if direction else _state(result)


def stacked_layers(x: Array, key: Optional, *arguments: Any) -> Any:
    """Several layers, with dropout between them, as the modules RNN, GRU and LSTM run them.

    After the parts of the first state come four weights for each layer and direction.
    """
    *arrays, kind, bidirectional, batch_first, p = arguments
    starts, weights = parts(arrays, CELLS[kind].states)
    directions = (1, -1)[: 1 + bidirectional]
    if x.ndim not in (2, 3):
        raise located(ValueError, f"a recurrent layer takes 2 or 3 axes, not {x.type}.")
    time_axis = int(batch_first and x.ndim == 3)
    x = move_axis(x, time_axis, 0)
    shape = (len(weights) // 4, *x.shape[1:-1], weights[1].shape[1])
    for start in starts:
        if start is not None and start.shape != shape:
            raise located(ValueError, f"expected a hidden state of {shape}, got {start.shape}.")
    ends: list[Any] = []
    while len(ends) < shape[0]:
        if ends and key is not None:
            x = dropout(random.fold_in(key, len(ends)), x, p)
        outputs = []
        for turn, direction in enumerate(directions, len(ends)):
            first = [None if start is None else start[turn] for start in starts]
            output, end = _recur(x, *first, *weights[4 * turn : 4 * turn + 4], kind, direction)
            outputs.append(output)
            ends.append(end)
        x = concatenate(outputs, x.ndim - 1)
    return move_axis(x, 0, time_axis), _state([stack(part) for part in zip(*ends)])


def rnn_cell(
    x: Any, h: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None,
    nonlinearity: str = "tanh",
) -> Any:  # fmt: skip
    """The next state of an Elman network."""
    one_of("nonlinearity", nonlinearity, "tanh", "relu")
    return recur(nonlinearity, 0, x, h, w_ih, w_hh, b_ih, b_hh)


def gru_cell(x: Any, h: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    """The next state of a GRU, whose gates are reset, update and new."""
    return recur("gru", 0, x, h, w_ih, w_hh, b_ih, b_hh)


def lstm_cell(x: Any, state: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
    """The next (h, c) of an LSTM, whose gates are input, forget, cell and output."""
    return recur("lstm", 0, x, state, w_ih, w_hh, b_ih, b_hh)


def rnn(
    xs: Any, h: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None,
    nonlinearity: str = "tanh", reverse: bool = False,
) -> Any:  # fmt: skip
    """`rnn_cell` along the first axis of `xs`: every step's output, and the last state."""
    one_of("nonlinearity", nonlinearity, "tanh", "relu")
    return recur(nonlinearity, -1 if reverse else 1, xs, h, w_ih, w_hh, b_ih, b_hh)


def gru(
    xs: Any, h: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None, reverse: bool = False
) -> Any:
    """`gru_cell` along the first axis of `xs`: every step's output, and the last state."""
    return recur("gru", -1 if reverse else 1, xs, h, w_ih, w_hh, b_ih, b_hh)


def lstm(
    xs: Any, state: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None,
    reverse: bool = False,
) -> Any:  # fmt: skip
    """`lstm_cell` along the first axis of `xs`: every step's output, and the last (h, c)."""
    return recur("lstm", -1 if reverse else 1, xs, state, w_ih, w_hh, b_ih, b_hh)
