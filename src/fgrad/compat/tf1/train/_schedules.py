"""The global step, rates that decay with it, and moving averages."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.graph import decay
from fgrad.compat.tf1 import _math
from fgrad.compat.tf1._arrays import Name, cast
from fgrad.compat.tf1._control import group
from fgrad.compat.tf1._creation import zeros
from fgrad.compat.tf1._graph import Graph, GraphKeys, get_default_graph
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._tensor import Operation, Tensor, alike, op
from fgrad.compat.tf1._variables import (
    Variable,
    assign_sub,
    at_root,
    global_variables,
    moving_average_variables,
    trainable_variables,
)
from fgrad.compat.tf1.train._optimizers import make_slot
from fgrad.core.errors import located
from fgrad.learning import schedules

Function = Callable[..., Any]


def get_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    named = graph.operations.get("global_step")
    found = graph.get_collection(GraphKeys.GLOBAL_STEP) or (named.outputs if named else [])
    return found[0] if found else None


def create_global_step(graph: Graph | None = None) -> Variable:
    if get_global_step(graph) is not None:
        raise located(ValueError, '"global_step" already exists.')
    with (graph or get_default_graph()).as_default(), at_root():
        keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        return Variable(np.int64(0), False, keys, name="global_step")


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    found = get_global_step(graph)
    return create_global_step(graph) if found is None else found


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))


def _decay(type: str, function: Function, rate: Any, step: Any, *settings: Any, name: Name) -> Any:
    """`function(rate, step, *settings)`, all in the dtype of the rate."""
    if step is None:
        raise located(ValueError, f"global_step is required for {type}.")
    inputs = alike(float(rate) if isinstance(rate, int) else rate)
    inputs += [cast(x, inputs[0].dtype) if isinstance(x, Tensor) else x for x in (step, *settings)]
    return op(type, function, *alike(*inputs), name=name)


def _by_periods(type: str, formula: Function) -> Function:
    def schedule(
        learning_rate: Any, global_step: Any, decay_steps: Any, decay_rate: Any,
        staircase: bool = False, name: Name = None,
    ) -> Any:  # fmt: skip
        decayed = partial(formula, staircase=staircase)
        return _decay(type, decayed, learning_rate, global_step, decay_steps, decay_rate, name=name)

    return schedule


exponential_decay = _by_periods("ExponentialDecay", decay.exponential)
natural_exp_decay = _by_periods("NaturalExpDecay", decay.natural_exp)
inverse_time_decay = _by_periods("InverseTimeDecay", decay.inverse_time)


def polynomial_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, end_learning_rate: Any = 0.0001,
    power: Any = 1.0, cycle: bool = False, name: Name = None,
) -> Any:  # fmt: skip
    decayed = partial(decay.polynomial, cycle=cycle)
    settings = decay_steps, end_learning_rate, power
    return _decay("PolynomialDecay", decayed, learning_rate, global_step, *settings, name=name)


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: Any = 0.0, name: Name = None
) -> Any:
    def decayed(start: Any, step: Any, steps: Any, alpha: Any) -> Any:
        return schedules.cosine_between(start, start * alpha, fnp.minimum(step / steps, 1))

    return _decay("CosineDecay", decayed, learning_rate, global_step, decay_steps, alpha, name=name)


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: Name = None
) -> Any:
    """A value holds up to and including its boundary."""
    if len(boundaries) != len(values) - 1:
        problem = "The length of boundaries should be 1 less than the length of values"
        raise located(ValueError, problem)
    choose = lambda values, x, boundaries: values[fnp.sum(x > boundaries)]
    return op("PiecewiseConstant", choose, list(values), *alike(x, list(boundaries)), name=name)


class ExponentialMovingAverage:
    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:  # fmt: skip
        unsupported("ExponentialMovingAverage", zero_debias=zero_debias)
        self._decay, self._updates, self.name = decay, num_updates, name
        self._averages: dict[Any, Any] = {}

    def apply(self, var_list: Any = None) -> Operation:
        """The average of a variable starts as its initial value, and that of a tensor as zero."""
        updates = []
        for x in trainable_variables() if var_list is None else var_list:
            if x not in self._averages:
                is_variable = isinstance(x, Variable)
                start = x.initialized_value if is_variable else lambda x=x: zeros(x.shape, x.dtype)
                self._averages[x] = make_slot(x, self.name, start)
                if is_variable:
                    x.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, x)
            decay: Any = alike(x, self._decay)[1]
            if self._updates is not None:
                count = cast(self._updates, x.dtype)
                decay = _math.minimum(decay, (1 + count) / (10 + count))
            updates.append(assign_sub(self._averages[x], (self._averages[x] - x) * (1 - decay)))
        return group(updates, name=self.name)

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> Any:
        return (
            self._averages[var].op.name if var in self._averages else f"{var.op.name}/{self.name}"
        )

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Variable]:
        """For a `Saver` that loads the averages in place of the variables."""
        averaged = moving_avg_variables or trainable_variables() + moving_average_variables()
        names = {self.average_name(x): x for x in averaged}
        return {x.op.name: x for x in global_variables() if x not in averaged} | names
