"""What all optimizers do, in both modes: gather gradients, clip, decay and update."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.fluid import initializer, unique_name
from fgrad.compat.fluid._decay import LearningRateDecay
from fgrad.compat.fluid._eager import VarBase, set_values
from fgrad.compat.fluid._kernels import compute
from fgrad.compat.fluid._parameters import persistent_variable
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.backward import append_backward, names_of
from fgrad.compat.fluid.clip import GradientClipBase, Pairs
from fgrad.compat.fluid.core import numpy_dtype
from fgrad.compat.fluid.framework import default_main_program, in_dygraph_mode, program_guard
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.facade import views
from fgrad.facade.sparse import SparseRows
from fgrad.learning.rule import Rule, slot_dtype
from fgrad.transforms.jit import jit


class Optimizer:
    """`rule(rate, steps taken)` makes the update rule."""

    def __init__(
        self, rule: Callable[[Any, Any], Rule], learning_rate: Any, parameter_list: Any,
        regularization: Any, grad_clip: GradientClipBase | None,
    ) -> None:  # fmt: skip
        if not isinstance(learning_rate, (int, float, np.floating, Variable, LearningRateDecay)):
            raise located(TypeError, f"cannot use {learning_rate!r} as a learning rate.")
        if not isinstance(grad_clip, GradientClipBase | None):
            raise located(TypeError, "`grad_clip` must be one of the classes of fluid.clip.")
        if in_dygraph_mode() and parameter_list is None:
            problem = "parameter_list given to the Optimizer should not be None in dygraph mode."
            raise located(AttributeError, problem, "Pass parameter_list=model.parameters().")
        self._rule, self._grad_clip = rule, grad_clip
        self._learning_rate: Any = learning_rate
        self._parameter_list = None if parameter_list is None else list(parameter_list)
        self.regularization = regularization
        self._first_slots = rule(0.0, 0).initial_slots
        self._states: dict[Any, list[Any]] = {}
        self._steps: dict[Any, Callable[..., Any]] = {}
        self._last_rate: float | None = None

    def _state(self, parameter: Any) -> list[Any]:
        """The parameter, its count of steps, and the rule's slots."""
        key = id(parameter)  # The state keeps the parameter alive.
        if key not in self._states:
            dtype = slot_dtype(numpy_dtype(parameter.dtype))
            self._states[key] = [parameter, self._slot(parameter, "step", [1], np.int64, 0)] + [
                self._slot(parameter, slot, parameter.shape, dtype, first)
                for slot, first in self._first_slots.items()
            ]
        return self._states[key]

    @staticmethod
    def _slot(parameter: Any, slot: str, shape: Any, dtype: Any, first: float) -> Any:
        name = f"{parameter.name}_{slot}"
        name = name if in_dygraph_mode() else unique_name.generate(name)
        return persistent_variable(name, shape, dtype, initializer.Constant(first))

    def _step(self, parameter: Any) -> Callable[..., Any]:
        """From the rate, the gradient, the parameter and its state, to the last two anew."""
        decay = getattr(parameter, "regularizer", None) or self.regularization
        factor = getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0)
        make_rule = self._rule

        def update(rate: Array, gradient: Array, x: Array, count: Array, *slots: Array) -> Any:
            taken = fnp.reshape(count, ())
            rule = make_rule(fnp.reshape(rate, ()) * factor, taken)
            gradient = gradient if decay is None else gradient + decay.slope(x)
            _, x, *moved = rule.apply(list(rule.settings.values()), [gradient, taken, x, *slots])
            return x, count + 1, *moved

        if not in_dygraph_mode():
            return update
        if (decay, factor) not in self._steps:
            self._steps[decay, factor] = jit(update)
        return self._steps[decay, factor]

    def _clipped(self, pairs: Pairs) -> Pairs:
        if self._grad_clip is not None:
            return self._grad_clip(pairs)
        groups: dict[Any, list[Any]] = {}
        for pair in pairs:
            groups.setdefault(getattr(pair[0], "gradient_clip_attr", None), []).append(pair)
        return [pair for clip, group in groups.items() for pair in (clip(group) if clip else group)]

    def backward(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> list[tuple[Any, Any]]:  # fmt: skip
        """Pairs of a parameter and its gradient. In dygraph mode, `loss.backward()` comes first."""
        parameters = parameter_list or self._parameter_list
        if not in_dygraph_mode():
            return append_backward(loss, parameters, no_grad_set)
        pairs, left_out = {}, names_of(no_grad_set)
        for parameter in parameters or ():
            found = parameter.found_gradient()
            is_trained = getattr(parameter, "trainable", True) and parameter.name not in left_out
            if found is not None and is_trained:
                dense = found.to_dense() if isinstance(found, SparseRows) else found
                pairs[id(parameter)] = parameter, VarBase._make(dense.value, dense.type)
        return list(pairs.values())

    def apply_gradients(self, params_grads: Pairs) -> list[Any]:
        """Clip, add weight decay, and update. Returns the operators that a program gains."""
        pairs = [pair for pair in params_grads if pair[1] is not None]
        if in_dygraph_mode():
            rate = self._learning_rate
            rate = self._last_rate = float(rate() if callable(rate) else rate)
            for parameter, gradient in self._clipped(pairs):
                state = self._state(parameter)
                moved = self._step(parameter)(rate, gradient._value, *[x._value for x in state])
                for variable, value in zip(state, moved):
                    views.overwrite(variable, value.value)
            return []
        program = pairs[0][0].block.program if pairs else default_main_program()
        start = len(program.global_block().ops)
        with program.training_role():
            for parameter, gradient in self._clipped(pairs):
                state = self._state(parameter)
                compute(self._step(parameter), (self._learning_rate, gradient, *state), into=state)
        return program.global_block().ops[start:]

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], list[tuple[Any, Any]]]:  # fmt: skip
        """Take one step in dygraph mode, and otherwise make each run of the program take one."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        is_static = not in_dygraph_mode()
        with program_guard(loss.block.program, startup_program) if is_static else nullcontext():
            return self.apply_gradients(pairs), pairs

    def _parameters(self, method: str) -> list[Any]:
        if not in_dygraph_mode():
            raise located(AssertionError, f"Optimizer.{method} works only in dygraph mode.")
        return self._parameter_list or []

    def clear_gradients(self) -> None:
        for parameter in self._parameters("clear_gradients"):
            parameter.clear_gradient()

    def current_step_lr(self) -> float:
        """The rate of the last step, or before any that of the first."""
        self._parameters("current_step_lr")
        rate = self._learning_rate
        if not isinstance(rate, LearningRateDecay):
            return float(rate)
        return float(rate.step()) if self._last_rate is None else self._last_rate

    def set_lr(self, value: Any) -> None:
        self._parameters("set_lr")
        if isinstance(self._learning_rate, LearningRateDecay):
            raise located(RuntimeError, "the rate follows a schedule, so it cannot be set.")
        self._learning_rate = float(value)

    def _named_state(self) -> dict[str, Any]:
        """By position, because a model that is built again has other names."""
        return {
            f"parameter_{position}_{slot}": variable
            for position, parameter in enumerate(self._parameters("state_dict"))
            if getattr(parameter, "trainable", True)
            for slot, variable in zip(["step", *self._first_slots], self._state(parameter)[1:])
        }

    def state_dict(self) -> dict[str, Any]:
        state = self._named_state()
        if isinstance(self._learning_rate, LearningRateDecay):
            state["global_step"] = np.array([self._learning_rate.step_num])
        return state

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over what `state_dict` gave. If it does not fit, nothing changes."""
        is_scheduled = isinstance(self._learning_rate, LearningRateDecay)
        if is_scheduled and "global_step" not in (state_dict or ()):
            raise located(RuntimeError, "the state has no global_step for the rate's schedule.")
        set_values(self._named_state(), state_dict)
        if is_scheduled:
            self._learning_rate.step_num = np.asarray(state_dict["global_step"]).item()
