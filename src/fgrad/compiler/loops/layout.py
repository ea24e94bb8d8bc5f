"""Choosing each kernel's schedule, and with it the layouts of the buffers that it writes.

Kernels are taken in program order. Each adapts to the layouts of its operands and decides those
of its results, so a good layout, such as channels last after a convolution, carries on by itself.
What is best for one kernel may be bad for its readers, so the heaviest try their other plans too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fgrad.compiler.loops.access import Machine, Plan, lay_out
from fgrad.compiler.loops.expressions import loads_in
from fgrad.compiler.loops.grouping import LEAST_GROUP_CYCLES, alone
from fgrad.compiler.loops.products import product_plans
from fgrad.compiler.loops.statements import Block, Buffer, Control, Group, Kernel, Statement
from fgrad.compiler.loops.vectorizing import loop_plans

_MOST_KERNELS_RETRIED = 8


class _Planner:
    def __init__(self, body: Block, machine: Machine) -> None:
        self.machine = machine
        self.blocks: dict[Kernel, int] = {}  # The rows of the block that each kernel runs on.
        self.repeats: dict[Kernel, int] = {}
        self.fixed: dict[Kernel, set[Buffer]] = {}
        self.collect(body, 1, None)
        self.free = list(
            {b: None for kernel in self.blocks for b in kernel.accesses if b.order is None}
        )
        self.known: dict[Any, list[Plan]] = {}

    def collect(self, block: Block, repeats: int, loop: Control | None) -> None:
        for statement in block:
            if isinstance(statement, Control):
                steps = 100 if statement.kind == "while" else len(statement.steps)
                for inner in statement.blocks:
                    self.collect(inner, repeats * steps, statement if steps > 4 else None)
            for kernel in statement.kernels if isinstance(statement, Group) else [statement]:
                if isinstance(kernel, Kernel):
                    self.blocks[kernel], self.repeats[kernel] = (
                        getattr(statement, "block", 0),
                        repeats,
                    )
                    loads = kernel.loads if loop and kernel.is_product else ()
                    self.fixed[kernel] = {
                        x.data
                        for x in loads
                        if loop and loop.writes.isdisjoint(y.data for y in loads_in([x]))
                    }

    def plans(self, kernel: Kernel) -> list[Plan]:
        key = (kernel, *[buffer.order for buffer in kernel.accesses])
        if key not in self.known:
            given = kernel, self.blocks[kernel], self.machine
            plans = (
                product_plans(*given, self.fixed[kernel])
                if kernel.is_product
                else loop_plans(*given)
            )
            self.known[key] = sorted(plans, key=lambda plan: plan.cycles)
        return self.known[key]

    def attempt(
        self, forced: dict[Kernel, int | None]
    ) -> tuple[float, dict[Kernel, Plan], dict[Kernel, list[Plan]]]:
        """Give each kernel its best plan, or the one with the forced vector axis."""
        for buffer in self.free:
            buffer.order = None
        chosen, others = {}, {}
        for kernel in self.blocks:
            plans = self.plans(kernel)
            plan = chosen[kernel] = next(
                (p for p in plans if p.schedule.vector == forced.get(kernel, -1)), plans[0]
            )
            if any(buffer.order is None for buffer in kernel.writes):
                others[kernel] = [p for p in plans if p is not plan and p.cycles < 4 * plan.cycles][
                    :2
                ]
            lay_out(kernel, plan.schedule)
        return (
            sum(plan.cycles * self.repeats[kernel] for kernel, plan in chosen.items()),
            chosen,
            others,
        )

    def best(self) -> dict[Kernel, Plan]:
        forced: dict[Kernel, int | None] = {}
        least, chosen, others = self.attempt(forced)
        if least < LEAST_GROUP_CYCLES / 8:
            return chosen
        written = lambda kernel: (
            sum(buffer.nbytes for buffer in kernel.writes) * self.repeats[kernel]
        )
        heaviest = sorted((k for k in others if others[k]), key=written, reverse=True)[
            :_MOST_KERNELS_RETRIED
        ]
        for kernel in [kernel for kernel in self.blocks if kernel in heaviest]:
            for plan in others.get(kernel, ()):
                trial = {**forced, kernel: plan.schedule.vector}
                cycles, _, alternatives = self.attempt(trial)
                if cycles < least:
                    least, forced, others = cycles, trial, alternatives
        return self.attempt(forced)[1]


def _may_fail(kernel: Kernel) -> bool:
    return any(x.operation == "checked" for x in kernel.nodes)


def arrange(body: Block, machine: Machine) -> Block:
    plans = _Planner(body, machine).best()
    copies: set[Statement] = set()

    def realized(kernel: Kernel, shared: dict[Any, Any]) -> tuple[list[Kernel], Kernel]:
        plan = plans[kernel]
        made, stores = plan.copy_operands(kernel, shared)
        return made, replace(kernel, stores=stores, schedule=plan.schedule)

    def arranged(block: Block) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, Control):
                blocks = [tuple(arranged(inner)) for inner in statement.blocks]
                if statement.kind in ("for", "while"):
                    # Copy a fixed operand once, before the loop.
                    ahead = [
                        s
                        for s in blocks[-1]
                        if s in copies and s.reads.isdisjoint(statement.writes)
                    ]
                    blocks[-1] = tuple(s for s in blocks[-1] if s not in ahead)
                    yield from ahead
                yield replace(statement, blocks=tuple(blocks))
            elif isinstance(statement, (Kernel, Group)):
                members: list[Kernel] = []
                shared: dict[Any, Any] = {}
                for kernel in statement.kernels if isinstance(statement, Group) else [statement]:
                    made, kernel = realized(kernel, shared)
                    whole = [copy for copy in made if copy.split is None]
                    before = list(map(alone, whole))
                    copies.update(s for s, copy in zip(before, whole) if not _may_fail(copy))
                    yield from before
                    members += [*(copy for copy in made if copy.split is not None), kernel]
                    for key in [key for key in shared if key[0].data in kernel.writes]:
                        del shared[key]
                yield (
                    replace(statement, kernels=tuple(members))
                    if isinstance(statement, Group)
                    else members[0]
                )
            else:
                yield statement

    return tuple(arranged(body))
