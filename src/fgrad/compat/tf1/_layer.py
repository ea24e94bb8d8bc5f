"""What layers and recurrent cells share: variables that are made at the first call."""

import re
from typing import Any

from fgrad.compat.tf1._graph import GraphKeys, get_collection
from fgrad.compat.tf1._scopes import VariableScope, get_variable, variable_scope
from fgrad.compat.tf1._variables import Variable
from fgrad.core.errors import located


class Layer:
    """A subclass has `call`, and may make its variables in `build`."""

    def __init__(
        self, trainable: bool = True, name: str | None = None, dtype: Any = None, _reuse: Any = None
    ) -> None:
        self.trainable, self.dtype, self.built = trainable, dtype, False
        self._given_name, self._reuse = name, _reuse
        self._scope: VariableScope | None = None
        self._made: list[Variable] = []

    @property
    def name(self) -> str:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z])", "_", type(self).__name__)
        return self._given_name or words.lower().lstrip("_")

    @property
    def variables(self) -> list[Variable]:
        return list(self._made)

    @property
    def trainable_variables(self) -> list[Variable]:
        return [x for x in self._made if x in get_collection(GraphKeys.TRAINABLE_VARIABLES)]

    weights, trainable_weights = variables, trainable_variables

    def add_variable(
        self, name: str, shape: Any, dtype: Any = None, trainable: bool = True, **options: Any
    ) -> Variable:
        learns = trainable and self.trainable
        self._made.append(
            get_variable(name, shape, dtype or self.dtype, trainable=learns, **options)
        )
        return self._made[-1]

    add_weight = add_variable

    def build(self, input_shape: Any) -> None:
        """Make the variables for inputs of this shape."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def known_size(self, shape: Any, axis: int) -> int:
        if not shape or shape[axis].value is None:
            problem = f"Axis {axis} of the input to {self.name} must be known, but the shape is"
            raise located(ValueError, f"{problem} {shape}.", "Use set_shape or tf.reshape.")
        return int(shape[axis])

    def __call__(self, inputs: Any, *args: Any, scope: Any = None, **kwargs: Any) -> Any:
        where = self._scope or scope or (self.name if self._given_name or self._reuse else None)
        with variable_scope(where, self.name, reuse=self.built or self._reuse) as self._scope:
            if not self.built:
                self.dtype = self.dtype or getattr(inputs, "dtype", None)
                self.build(getattr(inputs, "shape", None))
            result = self.call(inputs, *args, **kwargs)
        self.built = True
        return result

    apply = __call__
