"""The backward pass over variables: `backward`, which fills in `.grad`, and `grad`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.capture import current_capture
from fgrad.core.conversion import as_array, filled
from fgrad.core.devices import GPUS, device_of
from fgrad.core.errors import located
from fgrad.core.graph import Node
from fgrad.core.watching import WATCH
from fgrad.facade.history import AfterBackward, Notes, Replayable
from fgrad.facade.holder import Holder
from fgrad.facade.modes import set_grad_enabled
from fgrad.primitives.elementwise import conjugate, convert
from fgrad.transforms import tape
from fgrad.transforms.cotangents import bare, finished, wrapped
from fgrad.transforms.transfers import follow


def gradient_of(cotangent: Any) -> Array:
    """For complex numbers, PyTorch's convention is the conjugate of the tape's."""
    return conjugate(finished(cotangent))


def cotangent_of(gradient: Any, like: Any, connected: bool, what: str) -> Any:
    """The inverse of `gradient_of`, for a gradient from the user. `like` is the expected type."""
    is_constant = isinstance(gradient, Holder) and not connected
    array = gradient._payload() if is_constant else as_array(gradient)
    if array.shape != like.shape:
        problem = f"Mismatch in shape: {what} has shape {array.shape}, but must have {like.shape}."
        raise located(RuntimeError, problem)
    return bare(conjugate(convert(array, like.dtype)))


def _listed(values: Any) -> list[Any]:
    return [values] if values is None or isinstance(values, (Holder, Array)) else list(values)


def _tracked(x: Any, what: str) -> Any:
    current = x._current() if isinstance(x, Holder) else None
    if current is None or current._node is None:
        raise located(
            RuntimeError,
            f"{what} does not require grad and does not have a grad_fn.",
            "Compute it, outside no_grad(), from a variable that has requires_grad=True.",
        )
    return current


def _seeds(outputs: list[Any], gradients: Any, connected: bool) -> list[tuple[Node, Any]]:
    given = [None] * len(outputs) if gradients is None else _listed(gradients)
    if len(given) != len(outputs):
        raise located(RuntimeError, f"got {len(given)} gradients for {len(outputs)} outputs.")
    seeds, capture = [], current_capture()
    for number, (output, gradient) in enumerate(zip(outputs, given)):
        x = _tracked(output, f"element {number} of the outputs")
        if gradient is not None:
            seed = cotangent_of(gradient, x._type, connected, f"gradient {number}")
        elif x._type.size != 1 or x._type.dtype.kind != "f":
            raise located(
                RuntimeError,
                f"grad can be implicitly created only for real scalar outputs, not {x._type}.",
                "Reduce the output with sum() or mean(), or pass its gradient.",
            )
        else:
            seed = filled(x._type, 1).value
        if GPUS:
            seed = bare(follow(wrapped(seed, x._type), device_of(x)))
        if capture is not None:  # Or else the first steps would leave constants in the program.
            seed = capture.trace.lift(as_array(seed))
            capture.ran_backward |= not connected
        seeds.append((x._node, seed))
    return seeds


def _leading_to(targets: set[Node], roots: Sequence[Node]) -> set[Node]:
    """The nodes whose backward pass sends something towards a target."""
    oldest = max(node.order for node in targets)
    reached, frontier = set(roots), list(roots)
    while frontier:
        new = {node for node in frontier.pop().parents if node.order < oldest} - reached
        reached |= new
        frontier += new
    useful: set[Node] = set()
    for node in sorted(reached, key=lambda node: -node.order):
        if any(parent in useful or parent in targets for parent in node.parents):
            useful.add(node)
    return useful


class _Pass:
    """One backward pass. With `targets` it runs only what leads to them, and collects theirs."""

    def __init__(
        self, outputs: Any, gradients: Any, retain: bool | None, connected: bool, inputs: Any
    ) -> None:
        outputs = self.outputs = _listed(outputs)
        self.connected, self.retain = connected, connected if retain is None else retain
        self.found: dict[Node, Any] = {}
        self.diverted: list[Node] = []  # Leaves that got their gradients by another way.
        self.inputs = None
        if inputs is not None:
            self.inputs = [_tracked(x, "one of the inputs") for x in _listed(inputs)]
            if not self.inputs:
                raise located(RuntimeError, "`inputs` cannot be empty.")
        self.seeds = _seeds(outputs, gradients, connected)
        self.kind = outputs[0].result_class
        if self.inputs is not None:
            self.targets = {x._node for x in self.inputs}
            self.useful = _leading_to(self.targets, [node for node, _ in self.seeds])

    def run(self) -> dict[Node, Array]:
        """The gradients of the targets, or else of all leaves."""
        everywhere = self.connected or self.inputs is not None
        with set_grad_enabled(self.connected):
            since = -math.inf if everywhere else Notes.latest_write
            release = not self.retain and self.inputs is None
            for node, cotangent in tape.backward(self.seeds, self.attend, since, release).items():
                if self.inputs is None or node in self.targets:
                    self.found[node] = self.hooked(node, gradient_of(cotangent))
        if WATCH.watcher:
            WATCH.watcher.check([self.outputs, *self.found.values()])
        return self.found

    def hooked(self, node: Node, gradient: Array) -> Array:
        for hook in node.notes.hooks if node.notes else ():
            given = self.kind.wrap(gradient)
            result = hook(given)  # It may also have written to its argument.
            result = given if result is None else result
            gradient = gradient_of(
                cotangent_of(result, gradient, self.connected, "a hook's result")
            )
        return gradient

    def attend(self, node: Node, cotangent: Any) -> Sequence[Any]:
        nothing, notes = [None] * len(node.parents), node.notes
        is_target = self.inputs is not None and node in self.targets
        is_useful = self.inputs is None or node in self.useful
        if is_target or (is_useful and notes and (notes.hooks or notes.keepers or notes.divert)):
            gradient = self.hooked(node, gradient_of(cotangent))
            if notes and notes.hooks:
                cotangent = bare(conjugate(gradient))
            if is_target:
                self.found[node] = gradient
            if self.inputs is None:
                for keeper in [x for x in (ref() for ref in notes.keepers) if x is not None]:
                    keeper._accumulate(gradient)
                if notes.divert and not self.connected:
                    notes.divert(gradient)
                    self.diverted += node.parents
                    return nothing
        if not is_useful:
            return nothing
        tape.check_saved(node)
        derivative, residuals = node.derivative, node.residuals
        if isinstance(derivative, Replayable):
            derivative.check_writes(node)
        if self.connected and hasattr(derivative, "connect"):
            residuals = derivative.connect(node)
        shares: Sequence[Any] = derivative.pull(residuals, cotangent)
        if derivative.saves and not self.retain:
            node.residuals = None
        return shares


def backward(
    outputs: Any,
    gradients: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    """Add the gradient of the outputs to the `grad` of each leaf, or of each of `inputs`.

    Args:
        gradients: The gradient of each output. A scalar needs none.
        retain_graph: Keep the saved values for another pass. By default, as `create_graph`.
        create_graph: Record this pass, so that the gradients can be differentiated.
    """
    this = _Pass(outputs, gradients, retain_graph, create_graph, inputs)
    found = this.run()
    if this.inputs is not None:
        receivers = {x._node: x for x in this.inputs}
    elif any(node.residuals is None for node in found):
        raise located(
            RuntimeError,
            "backward() in a compiled function reached a variable that was computed outside it.",
            "Compute that variable inside the function, or pass it detach()ed.",
        )
    else:
        receivers = {node: node.residuals() for node in found}
    for node, gradient in found.items():
        x = receivers[node]
        if x is not None and x._node is node:
            x._accumulate(gradient)
    hooks = [hook for node in (*found, *this.diverted) if node.notes for hook in node.notes.hooks]
    for finish in dict.fromkeys(hook.method() for hook in hooks if type(hook) is AfterBackward):
        if finish is not None:
            finish()


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs in each of `inputs`. No `grad` attribute changes.

    With `allow_unused`, an input that the outputs do not depend on gets None.
    """
    this = _Pass(outputs, grad_outputs, retain_graph, create_graph, _listed(inputs))
    found = this.run()
    assert this.inputs is not None
    if not allow_unused and not all(x._node in found for x in this.inputs):
        raise located(
            RuntimeError,
            "One of the differentiated Tensors appears to not have been used in the graph.",
            "Pass allow_unused=True to get None for it.",
        )
    if GPUS:
        found = {
            x._node: follow(found[x._node], device_of(x)) for x in this.inputs if x._node in found
        }
    return tuple(
        x.result_class.wrap(found[x._node]) if x._node in found else None for x in this.inputs
    )
