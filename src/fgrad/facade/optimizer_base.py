"""`Optimizer`: parameter groups and their state, how both are saved, and how `jit` sees them."""

import copy
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.capture import current_capture, weak_address
from fgrad.core.cells import WatchedDict, is_capturing, watch, watch_item
from fgrad.core.devices import device_of
from fgrad.core.errors import located
from fgrad.core.stateful import Change
from fgrad.facade.base import BaseVariable
from fgrad.facade.parameters import zero_gradients

Group = dict[str, Any]


def is_array(value: Any) -> bool:
    return isinstance(value, (BaseVariable, Array, np.ndarray))


def plain(value: Any) -> Any:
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
    if not is_array(value):
        return copy.deepcopy(value)
    restored = parameter.result_class(plain(value))
    return restored.to_device(device_of(parameter)) if restored.ndim else restored
