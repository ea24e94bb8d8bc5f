"""Optimizers: TensorFlow's names, defaults and slots for fgrad's update rules."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fgrad.compat import graph as lazy
from fgrad.compat.graph import training
from fgrad.compat.tf1._arrays import Name
from fgrad.compat.tf1._control import group
from fgrad.compat.tf1._creation import fill
from fgrad.compat.tf1._gradients import gradients
from fgrad.compat.tf1._graph import control_dependencies, name_scope
from fgrad.compat.tf1._tensor import IndexedSlices, Operation, Tensor, alike, convert_to_tensor
from fgrad.compat.tf1._variables import Variable, assign, assign_add, at_root, trainable_variables
from fgrad.core import tree
from fgrad.core.errors import located
from fgrad.learning import classic_updates, updates
from fgrad.learning.rule import Rule

Pair = tuple[Any, Variable]


def make_slot(variable: Variable, name: str, start: Any) -> Variable:
    with at_root():
        return Variable(start, False, name=f"{variable.op.name}/{name}")


class Optimizer:
    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)
    # Whether rows without a gradient move too, and the rule must know how many steps it has taken.
    _is_adam = False

    def __init__(
        self, name: str, rule: Callable[..., Rule], settings: Sequence[Any], **slots: float
    ) -> None:
        """`slots` gives the initial value of each, in the order of the rule's."""
        self._name, self._rule, self._settings, self._initial = name, rule, settings, slots
        self._slots: dict[Variable, dict[str, Variable]] = {}
        self._counts: dict[Any, Variable] = {}

    def get_name(self) -> str:
        return self._name

    def get_slot_names(self) -> list[str]:
        return sorted(self._initial) if self._slots else []

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(var, {}).get(name)

    def variables(self) -> list[Variable]:
        slots = [slot for each in self._slots.values() for slot in each.values()]
        return sorted([*slots, *self._counts.values()], key=lambda x: x.name)

    def minimize(
        self, loss: Any, global_step: Any = None, var_list: Any = None, gate_gradients: int = 1,
        aggregation_method: Any = None, colocate_gradients_with_ops: bool = False,
        name: Name = None, grad_loss: Any = None,
    ) -> Operation:  # fmt: skip
        pairs = self.compute_gradients(loss, var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step, name)

    def compute_gradients(
        self, loss: Any, var_list: Any = None, gate_gradients: int = 1,
        aggregation_method: Any = None, colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[Pair]:  # fmt: skip
        if not isinstance(loss, Tensor) or not loss.dtype.is_floating:
            raise located(ValueError, f"the loss must be a floating-point Tensor, not {loss!r}.")
        with loss.graph.as_default():
            variables = trainable_variables() if var_list is None else tree.flatten(var_list)[0]
        if not variables:
            raise located(ValueError, "No variables to optimize.")
        return list(zip(gradients(loss, variables, grad_loss), variables))

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Name = None
    ) -> Operation:
        given = list(grads_and_vars)
        pairs = [(gradient, variable) for gradient, variable in given if gradient is not None]
        if not pairs:
            names = [variable.name for _, variable in given]
            problem = f"No gradients provided for any variable: {names}."
            raise located(ValueError, problem, "The loss must depend on them differentiably.")
        for _, variable in pairs:
            if not isinstance(variable, Variable):
                raise located(TypeError, f"an optimizer can only update variables: {variable!r}.")
        graph = pairs[0][1].graph
        with graph.as_default(), name_scope(name, self._name) as scope:
            settings = [_setting(x) for x in self._settings]
            if self._is_adam and graph not in self._counts:
                with at_root():
                    self._counts[graph] = Variable(np.int64(0), False, name=f"{self._name}_steps")
            counts = [self._counts[graph]] if self._is_adam else []
            steps = [self._step(*pair, settings, counts) for pair in pairs]
            with control_dependencies(steps):
                counters = counts if global_step is None else [*counts, global_step]
                return group(steps, [assign_add(x, 1) for x in counters], name=scope)

    def _step(
        self, gradient: Any, variable: Variable, settings: list[Tensor], counts: list[Variable]
    ) -> Operation:
        if variable not in self._slots:
            start: Any = lambda x: lambda: fill(variable.shape, np.array(x, variable.node.dtype))
            self._slots[variable] = {
                name: make_slot(variable, self._name, start(x)) for name, x in self._initial.items()
            }
        rows = None
        if isinstance(gradient, IndexedSlices) and not self._is_adam:
            gradient, rows = gradient.values, gradient.indices.node
        gradient = alike(variable, gradient)[1]
        if rows is None:
            gradient.shape.assert_is_compatible_with(variable.shape)
        node = training.descend(
            self._rule, [x.node for x in settings + counts], gradient.node, variable.node,
            [slot.node for slot in self._slots[variable].values()],
            counts[0].node if counts else None, rows,
        )  # fmt: skip
        step = Operation(variable.graph, node, "Apply", f"update_{variable.op.name}")
        if variable.constraint is None:
            return step
        with control_dependencies([step]):
            return assign(variable, variable.constraint(variable)).op


def _setting(x: Any) -> Any:
    x = x() if callable(x) else x
    x = convert_to_tensor(x if isinstance(x, Tensor) else np.float64(x))
    if not lazy.fits(x.node.shape, ()):
        raise located(ValueError, f"an optimizer's setting must be a scalar, not {x!r}.")
    return x


class GradientDescentOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(name, updates.sgd, [learning_rate])


class MomentumOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, momentum: Any, use_locking: bool = False, name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:  # fmt: skip
        rule = lambda rate, momentum: updates.sgd(rate, momentum, nesterov=use_nesterov)
        super().__init__(name, rule, [learning_rate, momentum], momentum=0)


class AdamOptimizer(Optimizer):
    _is_adam = True

    def __init__(
        self, learning_rate: Any = 0.001, beta1: Any = 0.9, beta2: Any = 0.999, epsilon: Any = 1e-8,
        use_locking: bool = False, name: str = "Adam",
    ) -> None:  # fmt: skip
        super().__init__(name, training.adam, [learning_rate, beta1, beta2, epsilon], m=0, v=0)


class AdagradOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, initial_accumulator_value: float = 0.1, use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:  # fmt: skip
        if initial_accumulator_value <= 0:
            raise located(ValueError, "initial_accumulator_value must be positive.")
        rule = lambda rate: updates.adagrad(rate, eps=0.0)
        super().__init__(name, rule, [learning_rate], accumulator=initial_accumulator_value)


class AdadeltaOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any = 0.001, rho: Any = 0.95, epsilon: Any = 1e-8,
        use_locking: bool = False, name: str = "Adadelta",
    ) -> None:  # fmt: skip
        settings = [learning_rate, rho, epsilon]
        super().__init__(name, classic_updates.adadelta, settings, accum=0, accum_update=0)


class RMSPropOptimizer(Optimizer):
    def __init__(
        self, learning_rate: Any, decay: Any = 0.9, momentum: Any = 0.0, epsilon: Any = 1e-10,
        use_locking: bool = False, centered: bool = False, name: str = "RMSProp",
    ) -> None:  # fmt: skip
        rule = partial(classic_updates.graves_rmsprop, centered=centered)
        slots = {"rms": 1, **({"mg": 0} if centered else {}), "momentum": 0}
        super().__init__(name, rule, [learning_rate, decay, epsilon, momentum], **slots)
