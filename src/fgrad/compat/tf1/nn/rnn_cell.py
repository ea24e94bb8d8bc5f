"""Recurrent cells, with TensorFlow's variable names and order of gates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fgrad.compat.tf1 import initializers
from fgrad.compat.tf1._arrays import concat, split
from fgrad.compat.tf1._creation import zeros
from fgrad.compat.tf1._gradients import clip_by_value
from fgrad.compat.tf1._layer import Layer
from fgrad.compat.tf1._math import matmul, sigmoid, tanh
from fgrad.compat.tf1._refusals import missing_names, unsupported
from fgrad.compat.tf1._scopes import variable_scope
from fgrad.compat.tf1._tensor import Tensor
from fgrad.compat.tf1._types import TensorShape
from fgrad.compat.tf1.nn._functions import dropout
from fgrad.core import tree
from fgrad.core.errors import located


class LSTMStateTuple(NamedTuple):
    c: Any
    h: Any


class RNNCell(Layer):
    """A subclass has `state_size`, `output_size` and `call(inputs, state) -> (output, state)`."""

    state_size: Any
    output_size: Any

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        state = lambda size: zeros([batch_size, *TensorShape(size).as_list()], dtype)
        return tree.map_leaves(state, self.state_size)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        return super().__call__(inputs, state, scope=scope)


class _Affine:
    """concat([inputs, h]) @ kernel + bias, as two products. In a loop, the first is then made
    once for the whole sequence."""

    def __init__(
        self, cell: RNNCell, prefix: str, shape: Any, sizes: tuple[int, int], kernel: Any = None,
        bias: Any = None,
    ) -> None:  # fmt: skip
        if shape.ndims != 2:
            raise located(ValueError, f"the input to {cell.name} must have rank 2, not {shape}.")
        width, (recurrent, outputs) = cell.known_size(shape, 1), sizes
        weights = cell.add_variable(
            f"{prefix}kernel", [width + recurrent, outputs], initializer=kernel
        )
        self.bias = cell.add_variable(
            f"{prefix}bias", [outputs], initializer=bias or initializers.zeros
        )
        self.kernel, self.width = weights, width

    def __call__(self, inputs: Any, h: Any) -> Any:
        incoming = matmul(inputs, self.kernel[: self.width]) + self.bias
        return incoming + matmul(h, self.kernel[self.width :])


class BasicRNNCell(RNNCell):
    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: str | None = None,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(True, name, dtype, reuse)
        self.state_size = self.output_size = num_units
        self._activation = activation or tanh

    def build(self, input_shape: Any) -> None:
        self._affine = _Affine(self, "", input_shape, (self.output_size, self.output_size))

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(self._affine(inputs, state))
        return output, output


class GRUCell(BasicRNNCell):
    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None,
        kernel_initializer: Any = None, bias_initializer: Any = None, name: str | None = None,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype)
        self._initializers = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        size, (kernel, bias) = self.output_size, self._initializers
        open_gates = bias or initializers.ones
        self._gates = _Affine(self, "gates/", input_shape, (size, 2 * size), kernel, open_gates)
        self._affine = _Affine(self, "candidate/", input_shape, (size, size), kernel, bias)

    def call(self, inputs: Any, state: Any) -> Any:
        reset, keep = split(sigmoid(self._gates(inputs, state)), 2, 1)
        output = keep * state + (1 - keep) * super().call(inputs, reset * state)[0]
        return output, output


class LSTMCell(RNNCell):
    def __init__(
        self, num_units: int, use_peepholes: bool = False, cell_clip: Any = None,
        initializer: Any = None, num_proj: int | None = None, proj_clip: Any = None, *,
        forget_bias: float = 1.0, state_is_tuple: bool = True, activation: Any = None,
        reuse: Any = None, name: str | None = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(True, name, dtype, reuse)
        self.output_size, self._units, self._is_tuple = (
            num_proj or num_units,
            num_units,
            state_is_tuple,
        )
        sizes = LSTMStateTuple(num_units, self.output_size)
        self.state_size = sizes if state_is_tuple else sum(sizes)
        self._has_peepholes, self._projects = use_peepholes, bool(num_proj)
        self._initializer, self._clips = initializer, (cell_clip, proj_clip)
        self._forget_bias, self._activation = forget_bias, activation or tanh

    def build(self, input_shape: Any) -> None:
        sizes = self.output_size, 4 * self._units
        self._affine = _Affine(self, "", input_shape, sizes, self._initializer)
        add: Any = lambda name, shape: self.add_variable(name, shape, initializer=self._initializer)
        gates = "fio" if self._has_peepholes else ""
        self._peepholes = {gate: add(f"w_{gate}_diag", [self._units]) for gate in gates}
        if self._projects:
            self._projection = add("projection/kernel", [self._units, self.output_size])

    def call(self, inputs: Any, state: Any) -> Any:
        def gate(name: str, x: Any, c: Any) -> Any:
            return sigmoid(x + self._peepholes[name] * c if self._peepholes else x)

        clipped: Any = lambda x, limit: x if limit is None else clip_by_value(x, -limit, limit)
        c, h = state if self._is_tuple else split(state, [self._units, self.output_size], 1)
        admit, new, keep, reveal = split(self._affine(inputs, h), 4, 1)
        c = gate("f", keep + self._forget_bias, c) * c + gate("i", admit, c) * self._activation(new)
        c = clipped(c, self._clips[0])
        h = gate("o", reveal, c) * self._activation(c)
        if self._projects:
            h = clipped(matmul(h, self._projection), self._clips[1])
        return h, LSTMStateTuple(c, h) if self._is_tuple else concat([c, h], 1)


class BasicLSTMCell(LSTMCell):
    def __init__(
        self, num_units: int, forget_bias: float = 1.0, state_is_tuple: bool = True,
        activation: Any = None, reuse: Any = None, name: str | None = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(
            num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple,
            activation=activation, reuse=reuse, name=name, dtype=dtype,
        )  # fmt: skip


class MultiRNNCell(RNNCell):
    def __init__(self, cells: Sequence[RNNCell], state_is_tuple: bool = True) -> None:
        unsupported("MultiRNNCell", **{"state_is_tuple=False": not state_is_tuple})
        if not cells:
            raise located(ValueError, "Must specify at least one cell for MultiRNNCell.")
        super().__init__()
        self._cells, self.output_size = cells, cells[-1].output_size
        self.state_size = tuple(cell.state_size for cell in cells)

    @property
    def variables(self) -> list[Any]:
        return [x for cell in self._cells for x in cell.variables]

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:
        states = []
        for number, (cell, before) in enumerate(zip(self._cells, state, strict=True)):
            with variable_scope(f"cell_{number}"):
                inputs, after = cell(inputs, before)
            states.append(after)
        return inputs, tuple(states)


class _Wrapper(RNNCell):
    """It adds no scope, so its cell's variables keep their names."""

    def __init__(self, cell: RNNCell) -> None:
        super().__init__()
        self._cell, self.state_size, self.output_size = cell, cell.state_size, cell.output_size

    @property
    def variables(self) -> list[Any]:
        return self._cell.variables

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class DropoutWrapper(_Wrapper):
    def __init__(
        self, cell: RNNCell, input_keep_prob: Any = 1.0, output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0, variational_recurrent: bool = False, input_size: Any = None,
        dtype: Any = None, seed: int | None = None,
    ) -> None:  # fmt: skip
        unsupported("DropoutWrapper", variational_recurrent=variational_recurrent)
        super().__init__(cell)
        self._keep, self._seed = (input_keep_prob, output_keep_prob, state_keep_prob), seed
        self._draws = 0

    def _thinned(self, nested: Any, keep: Any) -> Any:
        def thin(x: Any) -> Any:
            if isinstance(x, LSTMStateTuple):  # The memory is left whole.
                return LSTMStateTuple(x.c, thin(x.h))
            self._draws += 1
            return dropout(
                x, keep, seed=None if self._seed is None else hash((self._seed, self._draws))
            )

        if not isinstance(keep, Tensor) and keep == 1:
            return nested
        return tree.map_leaves(thin, nested, is_leaf=lambda x: isinstance(x, LSTMStateTuple))

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(self._thinned(inputs, self._keep[0]), state, scope=scope)
        return self._thinned(output, self._keep[1]), self._thinned(state, self._keep[2])


class ResidualWrapper(_Wrapper):
    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(inputs, state, scope=scope)
        return inputs + output, state


__getattr__ = missing_names(__name__)
