"""Optimizers that keep their state and write to parameters, around the pure update rules."""

import copy
import inspect
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.capture import current_capture, weak_address
from fgrad.core.cells import WatchedDict, is_capturing, live_item, watch, watch_item
from fgrad.core.devices import device_of
from fgrad.core.errors import located
from fgrad.core.stateful import Change
from fgrad.facade.base import BaseVariable
from fgrad.facade.modes import enable_grad, no_grad
from fgrad.facade.parameters import zero_gradients
from fgrad.facade.sparse import SparseRows
from fgrad.learning import updates
from fgrad.learning.updates import OPTIONAL_SETTINGS, Rule
from fgrad.primitives.elementwise import convert

Group = dict[str, Any]


def _is_array(value: Any) -> bool:
    return isinstance(value, (BaseVariable, Array, np.ndarray))


def _plain(value: Any) -> Any:
    return value.array if isinstance(value, BaseVariable) else value


class Optimizer:
    """The base of all optimizers. A subclass passes its defaults, and defines `step`.

    Attributes:
        param_groups: Dicts of "params" and their settings, which may be changed at any time.
        state: For each parameter, a dict of what the optimizer remembers about it.
    """

    _attributes: WatchedDict

    def __init__(self, params: Iterable[Any], defaults: Group) -> None:
        if isinstance(params, (BaseVariable, set)):
            problem = f"`params` must be a sequence of parameters, not a {type(params).__name__}."
            raise located(TypeError, problem, "Pass model.parameters(), or a list.")
        self.defaults = defaults
        self.state: defaultdict[Any, dict[str, Any]] = WatchedDict(WatchedDict)
        self._groups: list[Group] = []
        groups = list(params)
        if not groups:
            raise located(ValueError, "the optimizer got an empty parameter list.")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "state":  # Announced, so that compiled code need not check it at each call.
            vars(self).setdefault("_attributes", WatchedDict())[name] = value
        super().__setattr__(name, value)

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters. Settings that the group lacks come from the defaults."""
        given = param_group["params"]
        params = [given] if isinstance(given, BaseVariable) else list(given)
        if params and all(isinstance(each, tuple) for each in params):
            param_group["param_names"], params = map(list, zip(*params))
        for parameter in params:
            if not isinstance(parameter, BaseVariable):
                raise located(TypeError, f"cannot optimize a {type(parameter).__name__}.")
            if not parameter.is_leaf:
                raise located(ValueError, "can't optimize a non-leaf, which an operation made.")
        if not set(map(id, self._parameters())).isdisjoint(map(id, params)):
            raise located(ValueError, "some parameters appear in more than one parameter group.")
        param_group["params"] = list({id(each): each for each in params}.values())
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self._groups.append(param_group)

    @property
    def param_groups(self) -> list[Group]:
        if is_capturing():
            # Code outside fgrad takes these numbers as constants, so a new value must recompile.
            self._check_rates_are_known()
            watch(self, "_numbers")
            watch_item(self._attributes, "state")
            for parameter in list(self.state):
                self._watch_state(parameter)
        return self._groups

    @param_groups.setter
    def param_groups(self, groups: list[Group]) -> None:
        self._groups = groups

    @property
    def _numbers(self) -> tuple[Any, ...]:
        values = [
            value for each in (*self._groups, *self.state.values()) for value in each.values()
        ]
        return self._layout, *[each for each in values if isinstance(each, (numbers.Number, tuple))]

    def _watch_state(self, parameter: Any) -> None:
        """Compiled code holds on to these variables, so it must notice when they are replaced."""
        entry = watch_item(self.state, parameter)
        for name, value in entry.items():
            if isinstance(value, BaseVariable):
                watch_item(entry, name)

    def _schedule_later(self, scheduler: Any, step: Callable[[Any, Any], None]) -> bool:
        """Under `jit`, have a scheduler's step run after each call instead of now."""
        capture = current_capture()
        if capture is not None:
            capture.touch()
            change = weak_address(scheduler), Change(step)
            capture.assignments[id(self), len(capture.assignments)] = change
        return capture is not None

    def _check_rates_are_known(self) -> None:
        capture = current_capture()
        places: Any = capture.assignments if capture else ()
        if any(isinstance(place, tuple) and place[0] == id(self) for place in places):
            raise located(
                RuntimeError,
                "a compiled function cannot use a rate that was scheduled in the same call.",
                "Call scheduler.step() last, or outside the compiled function.",
            )

    def _parameters(self) -> Iterator[Any]:
        return (parameter for group in self._groups for parameter in group["params"])

    @property
    def _layout(self) -> int:
        return hash(tuple([(id(g), id(g["params"]), len(g["params"])) for g in self._groups]))

    def zero_grad(self, set_to_none: bool = True) -> None:
        watch(self, "_layout")
        zero_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define step().")

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state and the settings, with parameters replaced by their positions."""
        positions = {id(parameter): i for i, parameter in enumerate(self._parameters())}
        state = {
            i: {
                k: v.detach().clone() if isinstance(v, BaseVariable) else v
                for k, v in entry.items()
            }
            for i, entry in enumerate(map(self.state.get, self._parameters()))
            if entry
        }
        groups = [
            {**group, "params": [positions[id(parameter)] for parameter in group["params"]]}
            for group in self._groups
        ]
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a saved state and its settings. If it does not fit, nothing changes."""
        saved = state_dict["param_groups"]
        sizes, own = ([len(each["params"]) for each in both] for both in (saved, self._groups))
        if sizes != own:
            problem = f"the saved parameter groups have sizes {sizes}, but these have {own}."
            raise located(ValueError, problem)
        positions = [position for group in saved for position in group["params"]]
        entries = [
            (position, parameter, state_dict["state"][position])
            for position, parameter in zip(positions, self._parameters())
            if position in state_dict["state"]
        ]
        problems = [problem for entry in entries for problem in self._misfits(*entry)]
        if problems:
            raise located(ValueError, "the saved state does not fit this optimizer.", *problems)
        state = {
            parameter: {name: _restored(value, parameter) for name, value in entry.items()}
            for _, parameter, entry in entries
        }
        self.state = WatchedDict(
            WatchedDict, {key: WatchedDict(None, entry) for key, entry in state.items()}
        )
        for group, settings in zip(self._groups, saved):
            group.update(copy.deepcopy(settings), params=group["params"])

    def _misfits(self, position: int, parameter: Any, entry: Mapping[str, Any]) -> list[str]:
        return []

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for position, group in enumerate(self._groups):
            lines.append(f"Parameter Group {position}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _restored(value: Any, parameter: Any) -> Any:
    if not _is_array(value):
        return copy.deepcopy(value)
    restored = parameter.result_class(_plain(value))
    return restored.to_device(device_of(parameter)) if restored.ndim else restored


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
        return type(self).rule(**{name: _plain(group[name]) for name in self._names})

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
            if name != "step" and _is_array(value) and value.shape != parameter.shape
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
            _plain(live_item(betas if name.startswith("beta") else group, name))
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
        dtype = updates.slot_dtype(parameter.array_type.dtype)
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
