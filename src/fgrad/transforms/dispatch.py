"""The fast path of a compiled call: a small function, generated for one signature.

It unpacks the argument trees, checks the guards and calls the compiled entry point, which checks
the arrays itself. Only numbered names appear in its text; keys and values are passed in.
"""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.writing import FunctionWriter
from fgrad.transforms.guards import Guard
from fgrad.transforms.matrices import FixedMatrix

# What a dispatcher returns when the call is not the one that it was made for.
MISS = object()
Dispatcher = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Writer(FunctionWriter):
    def __init__(self) -> None:
        super().__init__()
        self.leaves: list[str] = []

    def miss_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return MISS")

    def dispatcher(self, parameters: Sequence[str], result: str, miss: Any) -> Callable[..., Any]:
        self.scope["MISS"] = miss
        return self.function("dispatcher", parameters, result)

    def unpack(self, source: str, count: int) -> list[str]:
        names = [f"v{len(self.lines)}_{position}" for position in range(count)]
        self.lines.append(f"[{', '.join(names)}] = {source}")
        return names

    def open(self, name: str, structure: tree.Structure) -> list[str]:
        """Check one node, and name its children."""
        kind, data, count = structure.kind, structure.data, len(structure.children)
        assert kind is not None
        self.miss_if(f"type({name}) is not {self.provide(kind)}")
        if kind is dict and all(type(key) is str for key in data.given):
            self.miss_if(f"tuple({name}) != {self.provide(data.given)}")
            return self.unpack(
                f"[{', '.join(f'{name}[{self.provide(k)}]' for k in data.sorted)}]", count
            )
        if not issubclass(kind, (tuple, list)) or data not in (None, kind):
            children, found = self.unpack(f"{self.provide(tree.node_kind(kind).split)}({name})", 2)  # type: ignore[union-attr]
            self.miss_if(
                f"{self.provide(tree.exact_key)}({found}) != {self.provide(tree.exact_key(data))}"
            )
            (name,) = self.unpack(f"[tuple({children})]", 1)
        self.miss_if(f"len({name}) != {count}")
        return self.unpack(name, count)

    def flatten(self, name: str, structure: tree.Structure) -> None:
        if structure.kind is None:
            self.leaves.append(name)
        elif structure.kind is type(None):
            self.miss_if(f"{name} is not None")
        elif structure.kind is FixedMatrix:
            self.miss_if(f"not {self.provide(structure.data.matches)}({name})")
        else:
            for child_name, child in zip(self.open(name, structure), structure.children):
                self.flatten(child_name, child)


def make_dispatcher(
    structure: tree.Structure,
    static: dict[int | str, Callable[[Any], bool]],
    guards: Sequence[Guard],
    entry: Callable[..., Any],
    out_structure: tree.Structure,
) -> Dispatcher:
    """`structure` is that of `(args, kwargs)`, and `static` has a test for each static argument."""
    writer = Writer()
    args, kwargs = structure.children
    writer.miss_if(f"len(args) != {len(args.children)}" + ("" if kwargs.children else " or kwargs"))
    named = list(
        zip(range(len(args.children)), writer.unpack("args", len(args.children)), args.children)
    )
    if kwargs.children:
        named += zip(kwargs.data.sorted, writer.open("kwargs", kwargs), kwargs.children)
    for place, name, child in named:
        if place in static:
            writer.miss_if(f"not {writer.provide(static[place])}({name})")
        else:
            writer.flatten(name, child)
    for guard in guards:
        read, value, holds = map(writer.provide, (guard.read, guard.value, guard.holds))
        writer.miss_if(f"{read}() is not {value} and not {holds}()")
    writer.lines.append(f"out = {writer.provide(entry)}({', '.join(writer.leaves)})")
    writer.miss_if("out is None")
    outputs = writer.unpack("out", out_structure.num_leaves)
    return writer.dispatcher(["args", "kwargs"], writer.rebuilt(out_structure, iter(outputs)), MISS)
