"""What `jit` keeps of one trace: the program, when it may be used, and the ways to call it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fgrad.compiler import compile_program, entry_point
from fgrad.core.array import Tracer
from fgrad.core.conversion import contiguous
from fgrad.core.devices import CPU, GPUS, device_of
from fgrad.core.staging import Staged
from fgrad.core.stateful import Stateful
from fgrad.core.threads import cached_property
from fgrad.core.tracing import STATE, call, must_record
from fgrad.transforms.dispatch import Dispatcher
from fgrad.transforms.guards import Guard
from fgrad.transforms.signatures import Call, is_array
from fgrad.transforms.state import Plan
from fgrad.transforms.state_entry import StateEntry

Function = Callable[..., Any]


class Traced:
    """What one signature was traced to."""

    def __init__(
        self, staged: Staged, plan: Plan, guards: list[Guard], leaves: Sequence[Any]
    ) -> None:
        self.program = staged.program.replace(compiler=compile_program)
        self.structure, self.plan, self.guards = staged.structure, plan, guards
        self.types = plan.types
        self.constants = staged.captured  # The arrays on a GPU that it closes over.
        self.devices = self.devices_of(leaves)
        self.dispatcher: Dispatcher | None = None
        self.watchers: list[Any] = []

    @cached_property
    def compiled(self) -> Function:
        return entry_point(self.program, self.types)

    def devices_of(self, leaves: Sequence[Any]) -> dict[int, str]:
        """By position, those of the inputs that are on a GPU."""
        inputs = [*leaves, *[address.find(leaves) for address in self.plan.inputs]] if GPUS else []
        return {n: device for n, device in enumerate(map(device_of, inputs)) if device != CPU}

    def failed(self, leaves: Sequence[Any]) -> str | None:
        """Why this cannot serve a call that has its signature, if it cannot."""
        reason = ", ".join(guard.name for guard in self.guards if not guard.holds())
        reason = reason or self.plan.failed(leaves) or ""
        for address, type in zip(self.plan.inputs, self.types[len(leaves) :]):
            if not reason and address.find(leaves)._array_type() is not type:
                reason = f"a variable that it reads is no longer {type}"
        if not reason and self.devices_of(leaves) != self.devices:
            reason = "an array that it reads is on another device"
        return reason or None

    def run(self, this: Call) -> list[Any]:
        plan = self.plan
        plan.settle(this.leaves)
        operands = this.arrays if plan.is_pure else plan.operands(this.leaves)
        is_plain = not any(isinstance(x, Tracer) for x in (*self.constants, *operands))
        if is_plain and not must_record(self.program):
            return plan.finish(self.compiled(*map(contiguous, operands)), this.leaves)
        return plan.finish(
            call(self.program, [*self.constants, *plan.operands(this.leaves)]), this.leaves
        )

    def record(self, *leaves: Any) -> list[Any] | None:
        """The entry point of a call that becomes one node on the tape, or runs on a GPU."""
        kinds = [type(x) if isinstance(x, Stateful) else None for x in leaves]
        if STATE.scope is not None or kinds != self.plan.kinds or not all(map(is_array, leaves)):
            return None
        if self.plan.failed(leaves):
            return None
        operands = self.plan.operands(leaves)
        if [x.type for x in operands] != self.types:
            return None
        if GPUS and self.devices_of(leaves) != self.devices:
            return None
        return self.plan.finish(call(self.program, self.constants + operands), leaves)

    def entry(self) -> Function:
        program, direct = self.program, self._direct_entry()
        if not program.has_effect:
            return direct
        return lambda *leaves: None if must_record(program) else direct(*leaves)

    def _direct_entry(self) -> Function:
        if self.plan.is_differentiable or self.constants or self.devices:
            return self.record
        if self.plan.is_pure and not any(self.plan.revivers):
            return self.compiled
        return StateEntry(self.plan, partial(entry_point, self.program, self.types)).call
