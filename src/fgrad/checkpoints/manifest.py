"""A tree as named arrays, and JSON that says where each belongs."""

import base64
import json
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fgrad.core.conversion import borrow, type_of
from fgrad.core.errors import located
from fgrad.core.tree import node_kind
from fgrad.core.types import DTYPES

VERSION = 1
Arrays = dict[str, np.ndarray[Any, Any]]
Path = tuple[Any, ...]


def _place(path: Path) -> str:
    return "tree" + "".join(f"[{key!r}]" for key in path)


def _children(node: Any) -> list[Any] | None:
    """Of a list, a tuple, a named tuple or a registered class."""
    if isinstance(node, (list, tuple)):
        return list(node)
    kind = None if node is None else node_kind(type(node))
    return None if kind is None else list(kind.split(node)[0])


class _Encoder:
    def __init__(self, safe_name: Callable[[str], str]) -> None:
        self.safe_name = safe_name
        self.arrays: Arrays = {}

    def store(self, value: Any, path: Path) -> str:
        if value.dtype.hasobject:
            problem = f"cannot save {_place(path)}, an array of Python objects."
            raise located(TypeError, problem, "Convert it to numbers, strings or a list.")
        name = self.safe_name(".".join(map(str, path)) or "array")
        while name in self.arrays:
            name = f"{name}-{len(self.arrays)}"
        self.arrays[name] = np.asarray(value)
        return name

    def encode(self, node: Any, path: Path) -> Any:
        if hasattr(type(node), "known_value"):  # An array, or a variable of any dialect.
            value = node.known_value("save", "Return the value, and save it after the call.")
            return {"array": self.store(value, path)}
        if isinstance(node, np.generic) and not isinstance(node, (str, bytes)):
            return {"scalar": self.store(node, path)}
        if node is None or isinstance(node, (bool, int, str)):
            return node
        if isinstance(node, float):
            return node if math.isfinite(node) else {"float": repr(node)}
        if isinstance(node, complex):
            return {"complex": repr(node)}
        if isinstance(node, bytes):
            return {"bytes": base64.b64encode(node).decode()}
        if isinstance(node, Mapping):
            pairs = [[self.encode(k, path), self.encode(v, (*path, k))] for k, v in node.items()]
            return {"ordered_dict" if isinstance(node, OrderedDict) else "dict": pairs}
        children = _children(node)
        if children is not None:
            items = [self.encode(child, (*path, i)) for i, child in enumerate(children)]
            return items if isinstance(node, list) else {"tuple": items}
        if hasattr(node, "__array__"):
            value = borrow(node).value if np.ma.isMaskedArray(node) else np.asarray(node)
            return {"array": self.store(value, path)}
        raise located(
            TypeError,
            f"cannot save {_place(path)}, of type {type(node).__name__}.",
            "A checkpoint holds arrays, numbers, strings, None, lists, tuples and dicts.",
            "For a module, an optimizer or a scheduler, save its state_dict().",
        )


def encode(tree: Any, safe_name: Callable[[str], str]) -> tuple[str, Arrays]:
    """The manifest and the arrays. `safe_name` makes a name fit for the file's format."""
    encoder = _Encoder(safe_name)
    try:
        document = {"format": "fgrad", "version": VERSION, "tree": encoder.encode(tree, ())}
        return json.dumps(document), encoder.arrays
    except RecursionError:
        raise located(ValueError, "the tree contains itself, or is nested too deeply.") from None


def _loaded(value: np.ndarray[Any, Any]) -> Any:
    """Arrays of strings or dates, which fgrad does not compute with, stay NumPy's."""
    return borrow(value) if value.dtype.newbyteorder("=") in DTYPES else value


def decode(manifest: str | bytes | None, arrays: Arrays) -> Any:
    """The tree. Another program's file has no manifest, and is a dict of its arrays."""
    if manifest is None:
        return {name: _loaded(value) for name, value in arrays.items()}
    document = json.loads(manifest)
    if document["version"] != VERSION:
        raise ValueError(
            f"its format has version {document['version']}, and this fgrad reads version {VERSION}"
        )

    def pairs(items: Any) -> list[tuple[Any, Any]]:
        return [(build(key), build(value)) for key, value in items]

    # Each array has one place, so a manifest cannot ask for many copies of it.
    builders: dict[str, Callable[[Any], Any]] = {
        "array": lambda name: _loaded(arrays.pop(name)),
        "scalar": lambda name: arrays.pop(name)[()],
        "float": float,
        "complex": complex,
        "bytes": base64.b64decode,
        "tuple": lambda items: tuple(map(build, items)),
        "dict": lambda items: dict(pairs(items)),
        "ordered_dict": lambda items: OrderedDict(pairs(items)),
    }

    def build(node: Any) -> Any:
        if isinstance(node, dict):
            ((tag, content),) = node.items()
            return builders[tag](content)
        return list(map(build, node)) if isinstance(node, list) else node

    return build(document["tree"])


def restored(like: Any, saved: Any, problems: list[str], path: Path = ()) -> Any:
    """`saved` in the containers of `like`. Each difference in keys or shapes joins `problems`."""
    children = _children(like)
    if isinstance(like, Mapping) and isinstance(saved, Mapping):
        problems += [f"{_place((*path, key))} is missing" for key in like if key not in saved]
        problems += [f"{_place((*path, key))} is unexpected" for key in saved if key not in like]
        shared = [key for key in like if key in saved]
        found = {key: restored(like[key], saved[key], problems, (*path, key)) for key in shared}
        kind = node_kind(type(like))
        if kind is None or type(like) is dict or problems:
            return found
        made = like.copy()  # type: ignore[attr-defined]
        made.update(found)
        return made
    if isinstance(like, Mapping):
        problems.append(f"{_place(path)} should be a dict, not {type(saved).__name__}")
    elif children is not None:
        if not isinstance(saved, (list, tuple)) or len(saved) != len(children):
            problems.append(f"{_place(path)} should hold {len(children)} items")
            return saved
        pairs = enumerate(zip(children, saved))
        items = [restored(own, given, problems, (*path, i)) for i, (own, given) in pairs]
        kind = node_kind(type(like))
        return tuple(items) if kind is None else kind.join(kind.split(like)[1], items)
    elif hasattr(like, "shape") and _shape(saved) != like.shape:
        problems.append(f"{_place(path)} has shape {_shape(saved)}, not {like.shape}")
    return saved


def _shape(leaf: Any) -> Any:
    return type_of(leaf).shape if isinstance(leaf, (int, float)) else getattr(leaf, "shape", None)
