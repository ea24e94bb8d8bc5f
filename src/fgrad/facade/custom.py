"""Nodes whose backward pass is the user's: `custom_node`, and custom rules called on variables."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fgrad.core.array import Array
from fgrad.core.capture import current_capture
from fgrad.core.conversion import filled
from fgrad.core.devices import is_traced
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.graph import Node
from fgrad.core.types import ArrayType
from fgrad.facade.autograd import cotangent_of, gradient_of
from fgrad.facade.holder import Holder, contents
from fgrad.facade.modes import is_grad_enabled
from fgrad.facade.operations import VariableTrace, result_class
from fgrad.primitives.shapes import reduce_sum, reshape
from fgrad.transforms.cotangents import as_arrays, wrapped
from fgrad.transforms.custom import custom_vjp
from fgrad.transforms.custom_rules import closure_error
from fgrad.transforms.flags import Flags, chosen, present
from fgrad.transforms.tape import Derivative, output_nodes

Backward = Callable[[list[Any], list[Any]], Sequence[Any]]


def _with_nodes(kind: Any, outputs: Sequence[Any], node: Node | None) -> list[Any]:
    nodes = (
        [node] * len(outputs) if len(outputs) == 1 or not node else output_nodes(node, len(outputs))
    )
    pairs = zip(map(contents, outputs), nodes)
    return [kind._make(value, type, n if type.inexact else None) for (value, type, _), n in pairs]


class _UsersBackward(Derivative):
    """The residuals are the saved variables. `places` says which of them are which outputs."""

    def __init__(self, name: str, inputs: Any, outputs: Any, saved: Any, backward: Any) -> None:
        self.name, self.backward, self.saves = name, backward, bool(saved)
        self.kind = result_class(map(type, [*inputs, *outputs]))
        self.types: list[ArrayType] = [x._type for x in inputs]
        self.out_types: list[ArrayType] = [x._type for x in outputs]
        self.tracked = tuple([x.requires_grad for x in inputs])
        numbers = {id(x): number for number, x in enumerate(outputs) if x._type.inexact}
        numbers.update({id(x): None for x in inputs})  # type: ignore[misc]
        self.places = [numbers.get(id(x)) for x in saved]

    def shares(self, saved: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        gradients = [
            self.kind.wrap(filled(type, 0) if cotangent is None else gradient_of(cotangent))
            for cotangent, type in zip(cotangents, self.out_types)
        ]
        results = self.backward([self.kind.wrap(x) for x in saved], gradients)
        if len(results) != len(self.types):
            problem = f"{self.name} returned {len(results)} gradients for {len(self.types)} inputs."
            raise located(RuntimeError, problem)
        what, connected = f"a gradient from {self.name}", is_grad_enabled()
        return [
            None if x is None else cotangent_of(_unbroadcast(x, type), type, connected, what)
            for x, type in zip(results, self.types)
        ]

    def pull(self, residuals: Any, cotangent: Any) -> Sequence[Any]:
        count = len(self.out_types)
        arrived = [cotangent] if count == 1 else list(map(cotangent.get, range(count)))
        return chosen(self.shares(residuals, arrived), self.tracked)

    def connect(self, node: Node) -> Sequence[Any]:
        nodes = [node] if len(self.out_types) == 1 else output_nodes(node, len(self.out_types))
        return [
            x if place is None else self.kind._make(*contents(x)[:2], nodes[place])
            for x, place in zip(node.residuals, self.places)
        ]

    def traced(self, inputs: Any, outputs: Any, saved: Any) -> Any:
        """The same node as a custom rule, which the transforms understand."""

        def forward(inputs: Any, outputs: Any, saved: Any) -> Any:
            results = attach(inputs, outputs, saved)
            pairs = zip(saved, self.places)
            return results, [x if place is None else results[place] for x, place in pairs]

        def backward(saved: Any, cotangents: Any) -> Any:
            shares = self.shares(saved, cotangents)
            arrays = as_arrays(chosen(shares, present(shares)), chosen(self.types, present(shares)))
            return [None if share is None else arrays.pop(0) for share in shares], None, None

        attach = custom_vjp(lambda inputs, outputs, saved: outputs)
        attach.__name__ = self.name  # type: ignore[attr-defined]
        attach.defvjp(forward, backward)
        return attach(inputs, outputs, saved)


def _unbroadcast(gradient: Any, type: ArrayType) -> Any:
    """As in PyTorch, a gradient may have the shape that its input was broadcast to."""
    shape = tuple(gradient.shape)
    aligned = (1,) * (len(shape) - type.ndim) + type.shape
    if shape == type.shape or len(aligned) != len(shape):
        return gradient
    axes = [axis for axis, extent in enumerate(aligned) if extent != shape[axis]]
    if any(aligned[axis] != 1 for axis in axes):
        return gradient
    return reshape(reduce_sum(gradient._snapshot(), axes), type.shape)


def _call_if_alive(reference: weakref.ref[Backward], *arguments: Any) -> Any:
    backward = reference()
    if backward is None:
        problem = "a compiled function with a custom backward pass has only a first derivative."
        raise located(NotDifferentiableError, problem, "Leave it uncompiled, or use custom_vjp.")
    return backward(*arguments)


def custom_node(
    name: str,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    saved: Sequence[Any],
    backward: Backward,
) -> list[Any]:
    """Join outputs that were computed under `no_grad` to their inputs, and return them anew.

    `backward(saved, gradients)` gives a gradient or None for each input.
    """
    derivative = _UsersBackward(name, inputs, outputs, saved, backward)
    if any(is_traced(x._current()._value) for x in (*inputs, *outputs)):
        capture = current_capture()
        if capture is not None:  # The program keeps its rules, and must not keep their variables.
            capture.kept.append(held := partial(backward))
            derivative.backward = partial(_call_if_alive, weakref.ref(held))
        constants = [x.array for x in outputs]
        arrays = ([x._snapshot() for x in group] for group in (inputs, saved))
        return list(map(derivative.kind.wrap, derivative.traced(next(arrays), constants, *arrays)))
    node = None
    if is_grad_enabled() and derivative.kind.tracks and any(derivative.tracked):
        parents = [x._current()._node for x in chosen(inputs, derivative.tracked)]
        node = Node(derivative, [derivative.kind.wrap(x) for x in saved], parents)
    return _with_nodes(derivative.kind, outputs, node)


class _Rule(Derivative):
    """A call of a `custom_jvp` or `custom_vjp` function. The residuals are its derivative, that
    derivative's own residuals, and the operands, on which `connect` runs the rule again."""

    def __init__(self, one: Any, tracked: Flags) -> None:
        self.one, self.tracked, self.name = one, tracked, one.name
        self.saves = True

    def pull(self, residuals: Any, cotangent: Any) -> Sequence[Any]:
        shares: Sequence[Any] = residuals[0].pull(residuals[1], cotangent)
        return shares

    def connect(self, node: Node) -> Sequence[Any]:
        return self.one.vjp(node.residuals[2], self.tracked)[1:]  # type: ignore[no-any-return]


class CustomizableTrace(VariableTrace):
    def call_custom(self, one: Any, leaves: Sequence[Array]) -> list[Array] | None:
        states = list(map(contents, leaves))
        arrays = [wrapped(value, type) for value, type, _ in states]
        if any(is_traced(x) for x in arrays):
            return None
        kind, nodes = result_class(map(type, leaves)), [node for _, _, node in states]
        if not is_grad_enabled() or not any(nodes):
            return list(map(kind.wrap, one.primal(*arrays)))
        tracked = present(nodes)
        outputs, derivative, residuals = one.vjp(arrays, tracked)
        if any(isinstance(x, Holder) and x._is_tracked() for x in outputs):
            raise closure_error(one.name)
        node = Node(_Rule(one, tracked), (derivative, residuals, leaves), [n for n in nodes if n])
        return _with_nodes(kind, outputs, node)
