"""Recurrent layers, and their single steps."""

from typing import Any, ClassVar

from fgrad.core.errors import located
from fgrad.facade.modules.dense import fill_uniformly
from fgrad.facade.modules.functional import compute
from fgrad.facade.modules.module import Module
from fgrad.facade.randomness import next_key
from fgrad.learning import recurrent
from fgrad.learning.arguments import one_of
from fgrad.learning.dense import check_probability

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    kind: str
    bias: bool

    def _add_weights(self, suffix: str, inputs: int, device: Any, dtype: Any) -> None:
        rows = recurrent.CELLS[self.kind].gates * self.hidden_size
        shapes = [(rows, inputs), (rows, self.hidden_size), *[(rows,) if self.bias else None] * 2]
        self._add_parameters(device, dtype, **{k + suffix: v for k, v in zip(_WEIGHTS, shapes)})

    def _choose(self, nonlinearity: str) -> None:
        one_of("nonlinearity", nonlinearity, "tanh", "relu")
        self.kind = self.nonlinearity = nonlinearity

    def reset_parameters(self) -> None:
        fill_uniformly(self.parameters(), self.hidden_size)


def _one_step(*arguments: Any) -> Any:
    x, *state, w_ih, w_hh, b_ih, b_hh, kind = arguments
    return recurrent.recur(kind, 0, x, state if state[1:] else state[0], w_ih, w_hh, b_ih, b_hh)


class _Cell(_Recurrent):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, x: Any, hx: Any = None) -> Any:
        weights = [getattr(self, name) for name in _WEIGHTS]
        return compute(_one_step, (x, *recurrent.state_parts(self.kind, hx), *weights), self.kind)

    def extra_repr(self) -> str:
        return self._describe("input_size", "hidden_size", bias=True)


class RNNCell(_Cell):
    """One step of an Elman network: `h = cell(x, h)`."""

    kind = "tanh"

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh",
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._choose(nonlinearity)


class GRUCell(_Cell):
    """One step of a GRU: `h = cell(x, h)`."""

    kind = "gru"


class LSTMCell(_Cell):
    """One step of an LSTM: `h, c = cell(x, (h, c))`."""

    kind = "lstm"


class _Stack(_Recurrent):
    _DIRECTIONS: ClassVar = ("", "_reverse")

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False, *,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        check_probability(dropout)
        if min(hidden_size, num_layers) < 1:
            raise located(ValueError, "hidden_size and num_layers must be positive.")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, dropout
        self.bidirectional, self._weight_names = bidirectional, []
        directions = self._DIRECTIONS[: 1 + bool(bidirectional)]
        for layer in range(num_layers):
            for suffix in (f"_l{layer}{direction}" for direction in directions):
                inputs = hidden_size * len(directions) if layer else input_size
                self._add_weights(suffix, inputs, device, dtype)
                self._weight_names += [name + suffix for name in _WEIGHTS]
        self.reset_parameters()

    def forward(self, x: Any, hx: Any = None) -> Any:
        """The last layer's output at each step, and each layer's last state.

        `x` is (time, batch, features), or (batch, time, features) if `batch_first`. A state is
        (layers * directions, batch, hidden_size). The batch axis may be left out of both.
        """
        p = self.dropout if self.training and self.num_layers > 1 else 0
        state = recurrent.state_parts(self.kind, hx)
        weights = [getattr(self, name) for name in self._weight_names]
        operands = x, next_key() if p else None, *state, *weights
        settings = self.kind, bool(self.bidirectional), bool(self.batch_first), p
        return compute(recurrent.stacked_layers, operands, *settings)

    def flatten_parameters(self) -> None:
        """PyTorch scripts call it to pack the weights for cuDNN. Here they need no packing."""

    def extra_repr(self) -> str:
        usual = {"batch_first": False, "dropout": 0, "bidirectional": False}
        return self._describe("input_size", "hidden_size", num_layers=1, bias=True, **usual)


class RNN(_Stack):
    """Layers of an Elman network: `outputs, h = rnn(x, h)`."""

    kind = "tanh"

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, nonlinearity: str = "tanh",
        *settings: Any, **named: Any,
    ) -> None:  # fmt: skip
        super().__init__(input_size, hidden_size, num_layers, *settings, **named)
        self._choose(nonlinearity)


class GRU(_Stack):
    """Layers of gated recurrent units: `outputs, h = gru(x, h)`."""

    kind = "gru"


class LSTM(_Stack):
    """Layers of long short-term memory: `outputs, (h, c) = lstm(x, (h, c))`."""

    kind = "lstm"
