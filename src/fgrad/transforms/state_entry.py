"""The fast path of a compiled call with state: what `Plan` does, as generated code.

Whatever concerns only the variables that the function closes over is checked once, and again when
their wiring changes. In between, each of them costs one read and one write of its memory.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from fgrad.core.capture import PRESENT, Address, Condition
from fgrad.core.memory import Memory, versions
from fgrad.core.tracing import STATE
from fgrad.transforms.dispatch import Writer
from fgrad.transforms.guards import is_same
from fgrad.transforms.state import Plan, holds

Function = Callable[..., Any]


def _is_lasting(condition: Condition) -> bool:
    return condition.is_wiring and condition.address.is_fixed


class _EntryWriter(Writer):
    """The memories and the sets of fixed keys are globals, which are set before the first call."""

    def __init__(self, plan: Plan, compile: Function, memories: dict[int, str]) -> None:
        super().__init__()
        self.plan, self.memories = plan, memories
        self.leaves = [f"a{number}" for number in range(len(plan.kinds))]
        self.owners: dict[int, str] = {}
        for name, kind in zip(self.leaves, plan.kinds):
            if kind is not None:
                self.miss_if(f"type({name}) is not {self.provide(kind)}")
        for condition in plan.conditions:
            if not _is_lasting(condition):
                self.require(condition)
        for number, rivals in enumerate(plan.rivals()):
            self.keep_apart(number, *rivals)
        self.entry = self.dispatcher(self.leaves, self.call(compile), miss=None)

    def owner(self, address: Address) -> str:
        if id(address) not in self.owners:
            whole = address.argument
            name = self.provide(address.root) if whole is None else self.leaves[whole]
            if address.part is not None:
                (name,) = self.unpack(f"[{self.provide(address.part)}({name})]", 1)
            self.owners[id(address)] = name
        return self.owners[id(address)]

    def require(self, condition: Condition) -> None:
        now = f"{self.provide(condition.read)}({self.owner(condition.address)})"
        value = condition.value
        test = f"{now} is None"
        if value is not PRESENT:
            before = self.provide(value)
            test = f"(now := {now}) is not {before} and not {self.provide(is_same)}(now, {before})"
        self.lines += ["try:", f" if {test}: return MISS"]
        self.lines.append("except (AttributeError, ReferenceError): return MISS")

    def keep_apart(self, number: int, key: Function, *groups: Sequence[Address]) -> None:
        changed, others = (
            [f"{self.provide(key)}({self.owner(a)})" for a in group if not a.is_fixed]
            for group in groups
        )
        if changed:
            self.lines.append(f"keys = {{{', '.join(changed)}}}")
            self.miss_if(f"len(keys) < {len(changed)} or not keys.isdisjoint(fixed{number})")
        for other in others if groups[0] else ():
            self.miss_if(f"{other} in changed{number}" + f" or {other} in keys" * bool(changed))

    def call(self, compile: Function) -> str:
        plan, memories = self.plan, self.memories
        # What goes straight into memory need not be wrapped first.
        starts = accumulate(
            [change.value.num_leaves for _, change in plan.changes], initial=len(plan.revivers)
        )
        compiled = compile(
            [
                n
                for n, (a, change) in zip(starts, plan.changes)
                if id(a) in memories and change.writes_memory
            ]
        )
        given = [f"{x}._fetch()" if kind else x for x, kind in zip(self.leaves, plan.kinds)]
        given += [
            f"{memories[id(a)]}.value" if id(a) in memories else f"{self.owner(a)}._fetch()"
            for a in plan.inputs
        ]
        owners = [self.owner(address) for address, _ in plan.changes]
        self.lines.append(f"out = {self.provide(compiled)}({', '.join(given)})")
        self.miss_if("out is None")
        count = len(plan.revivers) + sum(change.value.num_leaves for _, change in plan.changes)
        outputs = iter(self.unpack("out", count))
        results = [f"{self.provide(f)}({x})" if f else x for f, x in zip(plan.revivers, outputs)]
        self.lines.append(f"version = next({self.provide(versions)})")
        for owner, (address, change) in zip(owners, plan.changes):
            value, memory = self.rebuilt(change.value, outputs), memories.get(id(address))
            if memory and change.writes_memory:
                self.lines.append(f"{memory}.value = {value}")
                self.lines.append(f"{memory}.version = {memory}.stamp = version")
            elif change.sets and change.value.kind is None:
                self.lines.append(f"{owner}.{change.sets} = {value}")
            else:
                self.lines.append(f"{self.provide(change.repeat)}({owner}, {value})")
        return f"[{', '.join(results)}]"


class StateEntry:
    """Like the compiled code that it wraps, `call` gives None for a call that does not fit."""

    def __init__(self, plan: Plan, compile: Function) -> None:
        """`compile(bare)` gives the entry point, with those results as NumPy values."""
        self.plan, self.compile, self.wiring = plan, compile, -1
        self.lasting = list(filter(_is_lasting, plan.conditions))
        self.writer: _EntryWriter | None = None
        self.rivals = [
            (key, [a.root for a in changed if a.is_fixed], [a.root for a in others if a.is_fixed])
            for key, changed, others in plan.rivals()
        ]

    def call(self, *leaves: Any) -> Any:
        if STATE.scope is not None or (self.wiring != Memory.wiring[0] and not self.renew()):
            return None
        return self.writer.entry(*leaves)  # type: ignore[union-attr]

    def renew(self) -> bool:
        wiring = Memory.wiring[0]
        if not all(holds(condition, ()) for condition in self.lasting):
            return False
        pinned = [(id(a), a.root._pin()) for a in self.plan.touched if a.is_fixed]
        names = {key: f"m{number}" for number, (key, memory) in enumerate(pinned) if memory}
        values: dict[str, Any] = {names[key]: memory for key, memory in pinned if memory}
        for number, (key, changed, others) in enumerate(self.rivals):
            own, rest = set(map(key, changed)), set(map(key, others))
            if len(own) < len(changed) or not own.isdisjoint(rest):
                return False
            values.update({f"changed{number}": own, f"fixed{number}": own | rest})
        writer = self.writer
        if writer is None or writer.memories != names:
            writer = _EntryWriter(self.plan, self.compile, names)
        writer.scope.update(values)
        self.writer, self.wiring = writer, wiring
        return True
