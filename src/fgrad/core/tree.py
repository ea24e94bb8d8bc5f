"""Trees: nested tuples, lists, dicts, named tuples and registered classes that hold arrays."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, final

import numpy as np

from fgrad.core.errors import located

Class = TypeVar("Class", bound=type)
IsLeaf = Callable[[Any], bool] | None


class NodeKind(NamedTuple):
    split: Callable[[Any], tuple[Iterable[Any], Any]]  # node -> (children, static data)
    join: Callable[[Any, Sequence[Any]], Any]  # (static data, children) -> node


@final
class DictKeys:
    """Leaves follow the sorted keys, so dicts match whatever their order; a rebuilt dict keeps
    its own order, so that a loop over it runs as it did."""

    __slots__ = ("given", "sorted")

    def __init__(self, keys: Iterable[Any]) -> None:
        self.given = tuple(keys)
        try:
            self.sorted = tuple(sorted(self.given))
        except TypeError:
            self.sorted = tuple(sorted(self.given, key=repr))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DictKeys) and self.sorted == other.sorted

    def __hash__(self) -> int:
        return hash(self.sorted)


def _split_dict(node: Any) -> tuple[list[Any], DictKeys]:
    keys = DictKeys(node)
    return [node[key] for key in keys.sorted], keys


def _join_dict(keys: DictKeys, children: Sequence[Any]) -> dict[Any, Any]:
    node = dict.fromkeys(keys.given)
    node.update(zip(keys.sorted, children))
    return node


_kinds: dict[type, NodeKind] = {
    tuple: NodeKind(lambda node: (node, None), lambda _, children: tuple(children)),
    list: NodeKind(lambda node: (node, None), lambda _, children: list(children)),
    dict: NodeKind(_split_dict, _join_dict),
    type(None): NodeKind(lambda _: ((), None), lambda _, children: None),
    collections.OrderedDict: NodeKind(
        lambda node: (node.values(), tuple(node)),
        lambda keys, children: collections.OrderedDict(zip(keys, children)),
    ),
    collections.defaultdict: NodeKind(
        lambda node: (_split_dict(node)[0], (node.default_factory, DictKeys(node))),
        lambda data, children: collections.defaultdict(data[0], _join_dict(data[1], children)),
    ),
}
_NAMED_TUPLE = NodeKind(lambda node: (node, type(node)), lambda kind, children: kind(*children))


def node_kind(kind: type) -> NodeKind | None:
    found = _kinds.get(kind)
    if found is None and issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _NAMED_TUPLE
    return found


@dataclasses.dataclass(frozen=True)
class DictKey:
    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


Key = DictKey | SequenceKey | GetAttrKey


class Structure(NamedTuple):
    """A tree without its leaves."""

    kind: type | None  # None for a leaf.
    data: Any
    children: tuple[Structure, ...]
    num_leaves: int

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise located(ValueError, f"{self} has {self.num_leaves} leaves, not {len(leaves)}.")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        kind = node_kind(self.kind)
        assert kind is not None
        return kind.join(self.data, [child._build(leaves) for child in self.children])

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """The subtrees of `tree` that stand where this structure has leaves."""
        if self.kind is None:
            return [tree]
        kind = node_kind(type(tree))
        if kind is not None and type(tree) is self.kind:
            children, data = kind.split(tree)
            children = list(children)
            if data == self.data and len(children) == len(self.children):
                return [
                    x for own, sub in zip(self.children, children) for x in own.flatten_up_to(sub)
                ]
        raise located(ValueError, f"trees do not match: expected {self}, got {flatten(tree)[1]}.")

    def classes(self) -> set[Any]:
        """The classes of the tree's containers."""
        return {self.kind}.union(*[child.classes() for child in self.children]) - {None}

    def keys(self) -> list[Key]:
        """How each child is reached from this node."""
        data = self.data[1] if self.kind is collections.defaultdict else self.data
        if isinstance(data, DictKeys) or self.kind is collections.OrderedDict:
            return list(map(DictKey, getattr(data, "sorted", data)))
        fields = _dataclass_fields.get(self.kind) or getattr(self.kind, "_fields", None)
        places = range(len(self.children))
        return [GetAttrKey(fields[i]) if fields else SequenceKey(i) for i in places]

    def labels(self) -> list[str]:
        """The keys as text, such as "[0]" or ".bias"."""
        return list(map(str, self.keys()))

    def key_paths(self) -> list[tuple[Key, ...]]:
        """How each leaf is reached from the root."""
        if self.kind is None:
            return [()]
        pairs = zip(self.keys(), self.children)
        return [(key, *path) for key, child in pairs for path in child.key_paths()]

    def paths(self) -> list[str]:
        return ["".join(map(str, path)) for path in self.key_paths()]

    def __repr__(self) -> str:
        if self.kind is None:
            return "*"
        if self.kind is dict:
            pairs = zip(self.data.sorted, self.children)
            return "{" + ", ".join(f"{key!r}: {child}" for key, child in pairs) + "}"
        if self.kind in (tuple, list):
            return repr(self.kind(self.children))
        if self.kind is type(None):
            return "None"
        return f"{self.kind.__name__}({', '.join(map(repr, self.children))})"


LEAF = Structure(None, None, (), 1)


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves of a tree, and the structure that puts them back."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def _flatten(tree: Any, is_leaf: IsLeaf, leaves: list[Any]) -> Structure:
    kind = node_kind(type(tree))
    if kind is None or (is_leaf is not None and is_leaf(tree)):
        leaves.append(tree)
        return LEAF
    before = len(leaves)
    children, data = kind.split(tree)
    structures = tuple([_flatten(child, is_leaf, leaves) for child in children])
    return Structure(type(tree), data, structures, len(leaves) - before)


def map_leaves(function: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Apply a function to the matching leaves of one or more trees."""
    leaves, structure = flatten(tree, is_leaf)
    return structure.unflatten(map(function, leaves, *map(structure.flatten_up_to, rest)))


def broadcast_prefix(prefix: Any, tree: Any) -> list[Any]:
    """For each leaf of `tree`, the leaf (or None) of `prefix` that stands above it."""
    values, structure = flatten(prefix, lambda node: node is None)
    subtrees = structure.flatten_up_to(tree)
    return [value for value, subtree in zip(values, subtrees) for _ in flatten(subtree)[0]]


def register_node(
    kind: type,
    split: Callable[[Any], tuple[Iterable[Any], Any]],
    join: Callable[[Any, Sequence[Any]], Any],
) -> None:
    """Make a class a tree node: `split(node)` gives its children and hashable static data, and
    `join(data, children)` rebuilds it."""
    _kinds[kind] = NodeKind(split, join)


_dataclass_fields: dict[type | None, tuple[str, ...]] = {}


def register_dataclass(
    kind: Class, data_fields: Sequence[str] | None = None, meta_fields: Sequence[str] | None = None
) -> Class:
    """Make a dataclass a tree node. Fields with `metadata={"static": True}` are not leaves."""
    fields = dataclasses.fields(kind)
    if meta_fields is None:
        meta_fields = [field.name for field in fields if field.metadata.get("static")]
    if data_fields is None:
        data_fields = [field.name for field in fields if field.name not in meta_fields]
    dynamic, static = tuple(data_fields), tuple(meta_fields)
    if sorted(dynamic + static) != sorted(field.name for field in fields):
        raise located(ValueError, f"list each field of {kind.__name__} once, as data or as meta.")

    def split(node: Any) -> tuple[list[Any], Any]:
        return [getattr(node, n) for n in dynamic], tuple(getattr(node, n) for n in static)

    def join(data: Any, children: Sequence[Any]) -> Any:
        # Skips __init__: a gradient or a tree of axes need not pass the class's own checks.
        node: Any = object.__new__(kind)
        for name, value in zip(dynamic + static, (*children, *data)):
            object.__setattr__(node, name, value)
        return node

    register_node(kind, split, join)
    _dataclass_fields[kind] = dynamic
    return kind


def exact_key(value: Any) -> Hashable:
    """A cache key that tells apart values that compare equal but act differently, such as
    1, 1.0 and True, 0.0 and -0.0, or dicts in different orders."""
    kind: Any = type(value)
    if isinstance(value, tuple):
        return (kind, *map(exact_key, value))
    if isinstance(value, (float, complex, np.inexact)):
        return kind, repr(value)
    if kind is DictKeys:
        return exact_key(value.given)
    if kind is frozenset:
        return kind, frozenset(map(exact_key, value))
    if hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.eq and kind.__hash__:
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return (kind, *(exact_key(getattr(value, name)) for name in compared))
    return kind, value
