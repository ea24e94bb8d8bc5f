"""Trees: nested tuples, lists, dicts, named tuples and registered classes that hold arrays."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from fgrad.core.tree import IsLeaf, Structure, flatten, register_dataclass, register_node
from fgrad.core.tree import map_leaves as map

__all__ = [
    "Structure",
    "flatten",
    "leaves",
    "map",
    "reduce",
    "register_dataclass",
    "register_node",
    "structure",
    "unflatten",
]


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> Structure:
    return flatten(tree, is_leaf)[1]


def unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    return treedef.unflatten(leaves)


def reduce(
    function: Callable[[Any, Any], Any], tree: Any, *initializer: Any, is_leaf: IsLeaf = None
) -> Any:
    return functools.reduce(function, leaves(tree, is_leaf), *initializer)
