"""The variables of dygraph mode, and Fluid's backward pass over the facade's tape."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fgrad.compat.fluid import unique_name
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.core import VAR_TYPES, EnforceNotMet, VarType
from fgrad.core.array import Array
from fgrad.core.conversion import as_array, filled
from fgrad.core.errors import located
from fgrad.core.graph import Node
from fgrad.core.threads import cached_property
from fgrad.facade import views
from fgrad.facade.base import BaseVariable
from fgrad.facade.history import Notes
from fgrad.facade.sparse import SparseRows
from fgrad.transforms import tape
from fgrad.transforms.cotangents import finished


class BackwardStrategy:
    """Gradients are always summed in the order of the forward pass, whatever this says."""

    sort_sum_gradient = False


class _Notes(Notes):
    """Every Fluid variable keeps its gradient. It waits here, unfinished, until it is read."""

    hooks, keepers, divert, written = (), (), None, math.inf
    cotangent: Any = None
    is_stopped = False  # Nothing passes on to the parents.
    is_spent = False  # A pass has taken its operation off the tape.
    is_cut_off = False  # It leads to a stopped node, so its gradient is zero rather than absent.

    def __init__(self) -> None:
        pass


def _notes(node: Node) -> _Notes:
    notes = node.notes
    if type(notes) is not _Notes:
        node.notes = _Notes()
        if notes is not None:
            vars(node.notes).update(vars(notes))
    return node.notes  # type: ignore[no-any-return]


def _mark_cut_off(node: Node) -> None:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if not _notes(node).is_cut_off:
            node.notes.is_cut_off = True
            waiting += node.parents


def _check_unspent(notes: Any) -> None:
    if type(notes) is _Notes and notes.is_spent and not notes.is_stopped:
        raise located(
            EnforceNotMet,
            "the gradient has to go through operations that an earlier backward has freed.",
            "Pass retain_graph=True to that backward, or detach() what is carried over.",
        )


def check_unspent(outputs: Sequence[Any], inputs: Sequence[Any]) -> None:
    """Raise if the way back from `outputs` meets a freed operation before one of `inputs`."""
    seen = {None, *(getattr(x, "_node", None) for x in inputs)}
    waiting = [getattr(y, "_node", None) for y in outputs]
    while waiting:
        if (node := waiting.pop()) not in seen and node is not None:
            seen.add(node)
            _check_unspent(node.notes)
            waiting += node.parents


class _Pass:
    """As in Fluid, a pass takes its operations off the tape. One that fails changes nothing."""

    def __init__(self, retain: bool) -> None:
        self.retain = retain
        self.reached: list[tuple[Node, Any]] = []

    def attend(self, node: Node, cotangent: Any) -> Sequence[Any]:
        notes = _notes(node)
        if notes.is_spent:
            _check_unspent(notes)
        self.reached.append((node, cotangent))
        if notes.is_stopped or notes.divert is not None:
            return [None] * len(node.parents)
        derivative = node.derivative
        if derivative.run_plain is not None and type(cotangent) is np.ndarray:
            return derivative.run_plain(*node.residuals, cotangent)  # type: ignore[no-any-return]
        return derivative.pull(node.residuals, cotangent)  # type: ignore[no-any-return]

    @staticmethod
    def forget_gradient(leaf: Node) -> None:
        if (variable := leaf.residuals()) is not None:
            variable._grad = None

    def run(self, root: Node, seed: Any) -> None:
        leaves = tape.backward([(root, seed)], self.attend, -math.inf)
        diverted = []
        for node, cotangent in self.reached:
            notes = node.notes
            notes.cotangent = cotangent
            if notes.divert is not None and not notes.is_stopped:
                diverted.append(node)
                self.forget_gradient(node.parents[0])
            if not (self.retain or notes.is_stopped):
                node.parents, node.residuals, notes.is_spent = (), None, True
        for leaf, cotangent in leaves.items():
            if (variable := leaf.residuals()) is not None and variable._node is leaf:
                variable._grad = finished(cotangent)
        for node in reversed(diverted):
            node.notes.divert(finished(node.notes.cotangent))


class VarBase(Variable, BaseVariable):
    """A value that records what is computed from it, unless `stop_gradient` is set."""

    rank = 1
    lod_level = property(lambda _: 0)
    type = property(lambda _: VarType.LOD_TENSOR)
    persistable = property(lambda self: self._persistable)
    _persistable = False
    _stopped: Node | None = None  # Its node, while `stop_gradient` keeps it off the tape.

    @cached_property
    def name(self) -> str:
        return unique_name.generate("generated_var")

    @property
    def shape(self) -> list[int]:
        return list(self._type.shape)

    @property
    def dtype(self) -> VarType:
        return VAR_TYPES[self._type.dtype]

    @property
    def stop_gradient(self) -> bool:
        return self._node is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if stop and self.is_leaf:
            self.requires_grad = False
        elif stop:
            assert self._node is not None
            self._stopped, self._node = self._node, None
            _notes(self._stopped).is_stopped = True
            _mark_cut_off(self._stopped)
        elif self._stopped is not None:
            _notes(self._stopped).is_stopped = False
            self._stopped, self._node = None, self._stopped
        elif self._type.inexact:
            self.requires_grad = True

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy of the value."""
        return np.array(self._value)

    def exported_value(self, use: str, *advice: str) -> Any:
        return self.numpy()

    def __bool__(self) -> bool:
        if self._type.size != 1:
            problem = f"{self.name} has shape {self.shape}, but a condition needs one element."
            raise located(AssertionError, problem)
        return super().__bool__()

    def detach(self) -> VarBase:
        """A copy that records nothing."""
        return VarBase._make(self._value, self._type)

    def set_value(self, value: Any) -> None:
        """Overwrite the value with an array or a variable of the same shape and dtype."""
        views.overwrite(self, self.fitting(value).value)

    def fitting(self, value: Any) -> Array:
        """`value` as an array, if it may take this variable's place."""
        array = value.array if isinstance(value, BaseVariable) else as_array(value)
        for what in ("shape", "dtype"):
            own, given = getattr(self._type, what), getattr(array, what)
            if own != given:
                problem = f"Variable {self.name} has {what} {own}, but the value has {given}."
                raise located(ValueError, problem)
        return array

    def take_over(self, result: VarBase) -> None:
        """Become the result of an operation that names this variable as its output."""
        self.set_value(result)
        if not self._persistable:
            self._node = result._node

    def backward(  # type: ignore[override]
        self, backward_strategy: BackwardStrategy | None = None, retain_graph: bool = False
    ) -> None:
        """Replace the gradient of all that this was computed from, starting from ones."""
        if not isinstance(backward_strategy, BackwardStrategy | None):
            problem = f"backward takes a BackwardStrategy, not {type(backward_strategy).__name__}."
            raise located(TypeError, problem)
        if self._node is not None:
            _Pass(retain_graph).run(self._node, np.ones(self._type.shape, self._type.dtype))

    def found_gradient(self) -> Array | SparseRows | None:
        """What the last backward pass to reach this variable left."""
        if self._node is None:
            return None
        if self._node.derivative is None:
            return self._grad.array if isinstance(self._grad, BaseVariable) else self._grad
        cotangent = _notes(self._node).cotangent
        return None if cotangent is None else finished(cotangent)

    def gradient(self) -> Any:
        """A NumPy array, a pair of values and row ids if it is sparse, or None if there is none."""
        found, node = self.found_gradient(), self._node or self._stopped
        if isinstance(found, SparseRows):
            return np.array(found.values), np.array(found.indices)
        if found is None and node is not None and _notes(node).is_cut_off:
            found = filled(self._type, 0)
        return None if found is None else np.array(found)

    def clear_gradient(self) -> None:
        """Set the gradient to zeros, if there is one."""
        if isinstance(self._grad, SparseRows):
            self._grad = SparseRows(self._grad.indices[:0], self._grad.values[:0], self._grad.shape)
        elif self._grad is not None:
            self._grad = self._zeros
        elif self._node is not None and _notes(self._node).cotangent is not None:
            self._node.notes.cotangent = self._zeros.value

    @cached_property
    def _zeros(self) -> Array:
        return filled(self._type, 0)

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        head = f"name {self.name}, dtype: {self.dtype} shape: {self.shape}"
        return f"{head}\n\tdata: {np.array2string(self.numpy(), prefix=' ' * 14)}\n"


class ParamBase(VarBase):
    """A variable that a layer owns and an optimizer trains."""

    is_parameter = _persistable = True
    trainable = True
    regularizer: Any = None
    optimize_attr: dict[str, float]


def set_values(variables: Mapping[str, VarBase], values: Mapping[str, Any]) -> None:
    """Give each variable the value of its key. If one is missing or unfit, none changes."""
    if not isinstance(values, Mapping):
        raise located(TypeError, f"a state is a dict, not a {type(values).__name__}.")
    if missing := [key for key in variables if key not in values]:
        raise located(RuntimeError, f"Parameter not found: the state has no {', '.join(missing)}.")
    for variable, value in [(x, x.fitting(values[key])) for key, x in variables.items()]:
        variable.set_value(value)
