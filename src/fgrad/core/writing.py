"""Writing small Python functions, for the paths on which every call counts.

Only numbered names appear in the text. Functions, keys and other values are passed in.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fgrad.core import tree


class FunctionWriter:
    def __init__(self) -> None:
        self.scope: dict[str, Any] = {}
        self.lines: list[str] = []

    def provide(self, value: Any) -> str:
        """The name by which the function knows a value."""
        self.scope[f"k{len(self.scope)}"] = value
        return f"k{len(self.scope) - 1}"

    def rebuilt(self, structure: tree.Structure, leaves: Iterator[str]) -> str:
        """An expression for the tree that has these leaves."""
        if structure.kind is None:
            return next(leaves)
        if structure.kind is type(None):
            return "None"
        children = [self.rebuilt(child, leaves) for child in structure.children]
        listed = "".join(f"{child}, " for child in children)
        if structure.kind in (tuple, list):
            return f"({listed})" if structure.kind is tuple else f"[{listed}]"
        if structure.kind is dict:
            by_key = dict(zip(structure.data.sorted, children))
            return (
                f"{{{', '.join(f'{self.provide(k)}: {by_key[k]}' for k in structure.data.given)}}}"
            )
        join = tree.node_kind(structure.kind).join  # type: ignore[union-attr]
        return f"{self.provide(join)}({self.provide(structure.data)}, [{listed}])"

    def function(self, name: str, parameters: Sequence[str], result: str) -> Callable[..., Any]:
        lines = [f"def {name}({', '.join(parameters)}):", *self.lines, f"return {result}"]
        exec(compile("\n ".join(lines), f"<fgrad {name}>", "exec"), self.scope)
        function: Callable[..., Any] = self.scope.pop(name)
        return function
