"""`x[i]` and `x[a:b]` on known values: NumPy indexes directly, and the key is never parsed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.graph import KnownTapeTracer, Node
from fgrad.core.operation import apply
from fgrad.core.tracing import STATE, BoundedCache
from fgrad.core.types import ArrayType, array_type
from fgrad.numpy import indexing
from fgrad.transforms.cotangents import Scattered, wrapped
from fgrad.transforms.tape import KNOWN, Derivative, TapeTrace

# Up to this size, writing out a cotangent's zeros costs less than keeping it sparse.
_DENSE_SIZE = 2048
_BOUNDS = frozenset({int, type(None)})
_types: BoundedCache[ArrayType] = BoundedCache()


def is_basic(key: Any) -> bool:
    """Whether a key holds only Python's integers, slices of them, None and the ellipsis."""
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is slice:
            if not (
                type(entry.start) in _BOUNDS
                and type(entry.stop) in _BOUNDS
                and type(entry.step) in _BOUNDS
            ):
                return False
        elif type(entry) not in _BOUNDS and entry is not ...:
            return False
    return True


def pick(value: Any, type: ArrayType, key: Any) -> tuple[Any, ArrayType]:
    """What a basic key takes from a NumPy value, and its type."""
    try:
        picked = value[key]
    except IndexError:
        indexing.get_item(filled(type, 0), key)  # It raises again, with the user's line.
        raise
    shape = picked.shape
    found = _types.get((shape, type)) or _types.store((shape, type), array_type(shape, type.dtype))
    return (picked if shape or picked.__class__ is not np.ndarray else picked[()]), found


def _add_at(total: Any, key: Any, share: Any) -> Any:
    total[key] += share
    return total


class Pick(Derivative):
    """The derivative of `x[key]` for a basic key. The residuals are the type of `x` and the key."""

    name = "index"

    def __init__(self) -> None:
        self.run_plain = self._spread

    @staticmethod
    def _spread(type: ArrayType, key: Any, cotangent: Any) -> Sequence[Any]:
        if type.size > _DENSE_SIZE:
            return (Scattered(type, _add_at, (key, cotangent)),)
        total = np.zeros(type.shape, type.dtype)
        total[key] = cotangent
        return (total if type.shape else total[()],)

    def pull(self, residuals: Any, cotangent: Any) -> Sequence[Any]:
        if type(cotangent) is Scattered:
            cotangent = cotangent.dense()
        if type(cotangent) in KNOWN:
            return self._spread(residuals[0], residuals[1], cotangent)
        # Masks and tracers take the general route. The map is linear, so any point will do.
        source, key = residuals
        with TapeTrace() as trace:
            zeros = trace.track(filled(source, 0).value, source, Node(None, (), ()))
            node = indexing.get_item(zeros, key).node
        return node.derivative.pull(node.residuals, cotangent)  # type: ignore[no-any-return]

    def push(self, residuals: Any, tangents: Sequence[Any]) -> Any:
        return None if tangents[0] is None else wrapped(tangents[0], residuals[0])[residuals[1]]


PICK = Pick()


def rows(x: Array, indices: Array) -> Any:
    return indexing.get_item(x, indices)


def get_item(x: Any, key: Any) -> Any:
    if type(key) is int or is_basic(key):
        if type(x) is KnownTapeTracer and x.owner is STATE.tape:
            value, found = pick(x.value, x.type, key)
            return KnownTapeTracer(x.owner, value, found, Node(PICK, (x.type, key), (x.node,)))
        if type(x) is Array:
            return Array(*pick(x.value, x.type, key))
    elif type(key) is Array and key.type.dtype.kind == "i":
        return apply(rows, (x, key))
    return indexing.get_item(x, key)
