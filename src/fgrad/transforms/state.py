"""Calling a program that was traced from a function with state.

Its inputs are the arguments and then the values read; its outputs are the results and then the
changes. A plan checks the conditions, fetches the inputs, and repeats the changes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter, methodcaller
from typing import Any

from fgrad.core import tree
from fgrad.core.array import Array, with_weakness
from fgrad.core.capture import PRESENT, Address, Capture, Condition
from fgrad.core.conversion import as_array, type_of
from fgrad.core.errors import located
from fgrad.core.staging import Staged, StagingTrace, stage
from fgrad.core.stateful import Change, Stateful, unwrapped
from fgrad.core.tracing import STATE
from fgrad.core.types import ArrayType
from fgrad.transforms.guards import is_same

Function = Callable[..., Any]


class Plan:
    """Made as the traced function returns. It keeps none of the stand-ins."""

    def __init__(
        self,
        capture: Capture,
        arguments: Sequence[Any],
        types: Sequence[ArrayType],
        results: list[Any],
    ) -> None:
        self.kinds = [type(x) if isinstance(x, Stateful) else None for x in arguments]
        self.revivers = list(map(_reviver, results))
        self.outputs: list[Any] = []
        self.changes: list[tuple[Address, Change]] = []  # With a structure in place of each value.
        self.is_differentiable = False
        self._give(results)
        self.touched, changes = capture.changes()
        while changes:
            self._repeat(*changes.pop(0))
        # Later calls would find these already there, so this trace is good for one call alone.
        survivors = capture.survivors()
        for x in survivors:
            for change in x._changes(None):
                self._repeat(Address(x), change)
        for address, change in capture.assigned():
            self._repeat(address, change)
        self.is_reusable = not survivors
        self.is_differentiable &= not capture.ran_backward
        if not capture.ran_backward:
            equations = capture.trace.equations
            for number, atom in capture.originals.items():
                equations[number] = equations[number]._replace(inputs=(atom,))
        self.inputs, self.conditions = capture.inputs, capture.required()
        self.types = [*types, *capture.types]  # Of the inputs, with their weakness.

    def _give(self, leaves: list[Any]) -> None:
        self.is_differentiable |= any(isinstance(x, Stateful) and x._is_tracked() for x in leaves)
        self.outputs += map(unwrapped, leaves)
        leaves.clear()

    def _repeat(self, address: Address, change: Change) -> None:
        leaves, structure = tree.flatten(change.value)
        self._give(leaves)
        self.changes.append((address, change._replace(value=structure)))

    @property
    def is_pure(self) -> bool:
        if self.inputs or self.conditions or self.changes or any(self.kinds):
            return False
        return all(revive in (None, _weakened) for revive in self.revivers)

    def failed(self, leaves: Sequence[Any]) -> str | None:
        """Why the program does not fit this call, if it does not."""
        for condition in self.conditions:
            if not holds(condition, leaves):
                return condition.name
        return None if self.is_apart(leaves) else "two of its variables now share memory"

    def rivals(self) -> list[tuple[Function, list[Address], list[Address]]]:
        """Keys that must tell apart what is changed, from each other and from what is not."""
        found = []
        for key, counts in ((_footprint, attrgetter("writes_memory")), (id, bool)):
            chosen = {id(address) for address, change in self.changes if counts(change)}
            changed = [address for address in self.touched if id(address) in chosen]
            found.append((key, changed, [a for a in self.touched if id(a) not in chosen]))
        return found

    def is_apart(self, leaves: Sequence[Any]) -> bool:
        """Whether nothing that the function changes is reached in two ways."""
        for key, changed, others in self.rivals():
            keys = {key(address.find(leaves)) for address in changed}
            if len(keys) < len(changed) or any(key(a.find(leaves)) in keys for a in others):
                return False
        return True

    def check_apart(self, leaves: Sequence[Any]) -> None:
        if not self.is_apart(leaves):
            raise located(
                RuntimeError,
                "a compiled function changes a variable that it also reaches through an alias.",
                "Take the view or the detach() inside the function, or use a clone().",
            )

    def operands(self, leaves: Sequence[Any]) -> list[Array]:
        """The program's inputs, in a form that any transform can take."""
        return [
            x._payload() if isinstance(x, Stateful) and not self.is_differentiable else as_array(x)
            for x in (*leaves, *[address.find(leaves) for address in self.inputs])
        ]

    def settle(self, leaves: Sequence[Any]) -> None:
        for address in self.touched:
            address.find(leaves)._settle()

    def finish(self, outputs: Sequence[Any], leaves: Sequence[Any]) -> list[Any]:
        """Repeat the changes, and give the leaves of the function's result."""
        remaining = (
            x._payload() if isinstance(x, Stateful) and not x._is_tracked() else x for x in outputs
        )
        results = [revive(x) if revive else x for revive, x in zip(self.revivers, remaining)]
        owners = [address.find(leaves) for address, _ in self.changes]
        for owner, (_, (repeat, structure, *_)) in zip(owners, self.changes):
            repeat(
                owner, structure.unflatten([next(remaining) for _ in range(structure.num_leaves)])
            )
        return results


_footprint = methodcaller("_footprint")


def holds(condition: Condition, leaves: Sequence[Any]) -> bool:
    try:
        now = condition.read(condition.address.find(leaves))
    except (AttributeError, ReferenceError):  # The attribute or its owner is gone.
        return False
    return now is not None if condition.value is PRESENT else is_same(now, condition.value)


def _reviver(result: Any) -> Function | None:
    if isinstance(result, Stateful):
        return result._reviver()
    return _weakened if type_of(result).weak else None


def _weakened(x: Array) -> Array:
    return with_weakness(x, True)


def stage_with_state(
    function: Function,
    leaves: Sequence[Any],
    types: Sequence[ArrayType],
    name: str,
    input_names: Callable[[], Sequence[str]] = tuple,
    pure: bool = False,
) -> tuple[Staged, Plan]:
    """Like `stage`, for a function that may touch cells and variables. Nothing is changed yet."""
    made: list[Any] = []

    def flat(*arrays: Array) -> list[Any]:
        assert isinstance(STATE.staging, StagingTrace)
        for x, array in zip(leaves, arrays):
            STATE.staging.place_like(array.value, x)
        with Capture(STATE.staging, pure) as capture:
            arguments = (
                capture.adopt(x, Address(argument=number), array)
                if isinstance(x, Stateful)
                else array
                for number, (x, array) in enumerate(zip(leaves, arrays))
            )
            results, structure = tree.flatten(function(*arguments))
            plan = Plan(capture, leaves, types, results)
        made.extend([plan, structure])
        outputs, plan.outputs = plan.outputs, []
        return outputs

    staged = stage(flat, types, name, input_names)
    return staged._replace(structure=made[1]), made[0]
