"""Optimizers that keep their state and write to parameters, around the pure update rules."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.cells import is_capturing, live_item, watch, watch_item
from fgrad.facade.base import BaseVariable
from fgrad.facade.modes import enable_grad, no_grad
from fgrad.facade.optimizer_base import Group, Optimizer, is_array, plain
from fgrad.facade.sparse import SparseRows
from fgrad.learning import updates
from fgrad.learning.rule import OPTIONAL_SETTINGS, Rule, slot_dtype
from fgrad.primitives.elementwise import convert


class _Betas:
    """A group's pair of betas as two items, which a compiled step can read afresh."""

    def __init__(self, group: Group) -> None:
        self.group = group

    def __getitem__(self, name: str) -> Any:
        return self.group["betas"][name == "beta2"]


class _RuleOptimizer(Optimizer):
    """Takes the parameters, and then the arguments of its pure rule."""

    rule: ClassVar[Callable[..., Rule]]
    _names: ClassVar[tuple[str, ...]]
    # The settings that select code by being zero or not: flags, and terms that can be left out.
    _switches: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, rule: Callable[..., Rule] | None = None) -> None:
        if rule is not None:
            arguments = inspect.signature(rule).parameters
            cls.rule, cls._names = staticmethod(rule), tuple(arguments)
            cls._switches = tuple(
                name
                for name, argument in arguments.items()
                if name in OPTIONAL_SETTINGS or isinstance(argument.default, bool)
            )

    def __init__(
        self,
        params: Iterable[Any],
        *settings: Any,
        foreach: bool | None = None,
        fused: bool | None = None,
        **named: Any,
    ) -> None:
        """`foreach` and `fused` ask for what every step does: one pass over all parameters."""
        bound = inspect.signature(type(self).rule).bind(*settings, **named)
        bound.apply_defaults()
        self._rules: dict[tuple[bool, ...], Rule] = {}
        super().__init__(params, dict(bound.arguments))

    def _new_rule(self, group: Group) -> Rule:
        return type(self).rule(**{name: plain(group[name]) for name in self._names})

    def add_param_group(self, param_group: Group) -> None:
        self._new_rule({**self.defaults, **param_group})  # Checks the settings.
        super().add_param_group(param_group)

    @property
    def _forms(self) -> tuple[Any, ...]:
        switches = self._switches
        return tuple([tuple([bool(g[name]) for name in switches]) for g in self._groups])

    def _misfits(self, position: int, parameter: Any, entry: Mapping[str, Any]) -> list[str]:
        return [
            f"{name} of parameter {position} has shape {value.shape}, not {parameter.shape}"
            for name, value in entry.items()
            if name != "step" and is_array(value) and value.shape != parameter.shape
        ]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure` returns."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        watch(self, "_layout")
        self._check_rates_are_known()
        watch_item(self._attributes, "state")
        with no_grad():
            for group, form in zip(self._groups, watch(self, "_forms")):
                if form not in self._rules:
                    self._rules[form] = self._new_rule(group)
                self._step_group(group, self._rules[form])
        return loss

    def _step_group(self, group: Group, rule: Rule) -> None:
        betas: Any = _Betas(group)
        settings = [
            plain(live_item(betas if name.startswith("beta") else group, name))
            for name in rule.form.settings
        ]
        operands, written = [], []
        for parameter in group["params"]:
            gradient = parameter.grad
            if gradient is None:
                continue
            variables = self._variables(parameter, rule, group)
            arrays = [each.array for each in variables]
            if not isinstance(gradient, SparseRows):
                operands += [gradient.array, *arrays]
            elif rule.skips_zero_gradients:
                results = rule.apply_to_rows(settings, gradient.indices, gradient.values, *arrays)
                for variable, value in zip(variables, results):
                    variable.assign(value)
                continue
            else:
                operands += [gradient.to_dense(), *arrays]
            written += variables
        for variable, value in zip(written, rule.apply(settings, operands)):
            variable.assign(value)

    def _variables(self, parameter: Any, rule: Rule, group: Group) -> list[Any]:
        """The step count, the parameter and its slots. What is missing is made now."""
        entry, wrap = self.state[parameter], parameter.result_class.wrap
        if not isinstance(entry.get("step"), BaseVariable):
            # A momentum that PyTorch saved has no count, but is past its first step.
            entry["step"] = wrap(fnp.asarray(entry.get("step", int(bool(entry))), np.int64))
        dtype = slot_dtype(parameter.array_type.dtype)
        for name in rule.form.slots:
            if entry.get(name) is None:
                entry[name] = wrap(self._new_rule(group).initial_slot(name, parameter.array))
                if isinstance(self, SGD):  # A new momentum starts as the gradient, undampened.
                    entry["step"] = wrap(fnp.zeros((), np.int64))
            elif entry[name].array_type.dtype != dtype:
                entry[name] = wrap(convert(entry[name].array, dtype))
        if is_capturing():
            self._watch_state(parameter)
        return [entry["step"], parameter, *[entry[name] for name in rule.form.slots]]


class SGD(_RuleOptimizer, rule=updates.sgd):
    """SGD(params, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False)"""


class Adam(_RuleOptimizer, rule=updates.adam):
    """Adam(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False)"""


class AdamW(_RuleOptimizer, rule=updates.adamw):
    """AdamW(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2, amsgrad=False)"""


class RMSprop(_RuleOptimizer, rule=updates.rmsprop):
    """RMSprop(params, lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False)"""


class Adagrad(_RuleOptimizer, rule=updates.adagrad):
    """Adagrad(params, lr=1e-2, lr_decay=0, weight_decay=0, initial_accumulator_value=0)"""
