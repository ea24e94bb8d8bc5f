"""Trees: nested tuples, lists, dicts, named tuples and registered classes that hold arrays."""

import builtins
import functools
from collections.abc import Callable, Iterable
from typing import Any

from fgrad.core.errors import located
from fgrad.core.tree import (
    DictKey,
    GetAttrKey,
    IsLeaf,
    Key,
    SequenceKey,
    Structure,
    broadcast_prefix,
    flatten,
    register_dataclass,
    register_node,
)
from fgrad.core.tree import map_leaves as map

__all__ = [
    "DictKey",
    "GetAttrKey",
    "SequenceKey",
    "Structure",
    "all",
    "broadcast",
    "flatten",
    "flatten_with_path",
    "keystr",
    "leaves",
    "leaves_with_path",
    "map",
    "map_with_path",
    "reduce",
    "register_dataclass",
    "register_node",
    "structure",
    "transpose",
    "unflatten",
]


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in the order that `flatten` gives them."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> Structure:
    """The tree's containers, without its leaves."""
    return flatten(tree, is_leaf)[1]


def unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    """The tree with this structure and these leaves: the inverse of `flatten`."""
    return treedef.unflatten(leaves)


def reduce(
    function: Callable[[Any, Any], Any], tree: Any, *initializer: Any, is_leaf: IsLeaf = None
) -> Any:
    """Combine the leaves from first to last, as `functools.reduce` does."""
    return functools.reduce(function, leaves(tree, is_leaf), *initializer)


def all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


def flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None
) -> tuple[list[tuple[tuple[Key, ...], Any]], Structure]:
    """Like `flatten`, with each leaf as a pair: the keys that lead to it, and the leaf."""
    found, treedef = flatten(tree, is_leaf)
    return list(zip(treedef.key_paths(), found)), treedef


def leaves_with_path(tree: Any, is_leaf: IsLeaf = None) -> list[tuple[tuple[Key, ...], Any]]:
    """Each leaf as a pair: the keys that lead to it, and the leaf."""
    return flatten_with_path(tree, is_leaf)[0]


def map_with_path(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Like `map`, calling `f(path, leaf, *other_leaves)`."""
    paths = iter(structure(tree, is_leaf).key_paths())
    return map(lambda *xs: f(next(paths), *xs), tree, *rest, is_leaf=is_leaf)


def keystr(path: Iterable[Key], *, simple: bool = False, separator: str = "") -> str:
    """A path as text, such as `['layers'][0].bias`. With `simple`, each key is written bare."""
    return separator.join(str(*vars(key).values()) if simple else str(key) for key in path)


def broadcast(prefix_tree: Any, full_tree: Any) -> Any:
    """A tree like `full_tree`, with each leaf of `prefix_tree` repeated below its place."""
    return structure(full_tree).unflatten(broadcast_prefix(prefix_tree, full_tree))


def transpose(outer_treedef: Structure, inner_treedef: Structure | None, tree: Any) -> Any:
    """Turn a tree of trees inside out, such as a list of dicts into a dict of lists."""
    subtrees = outer_treedef.flatten_up_to(tree)
    if inner_treedef is None and not subtrees:
        raise located(ValueError, "an empty tree does not show the inner structure: pass it.")
    inner = structure(subtrees[0]) if inner_treedef is None else inner_treedef
    rows = [inner.flatten_up_to(subtree) for subtree in subtrees]
    columns = ([row[place] for row in rows] for place in range(inner.num_leaves))
    return inner.unflatten(outer_treedef.unflatten(column) for column in columns)
