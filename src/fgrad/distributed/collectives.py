"""Collectives on trees of arrays or variables."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from fgrad.checkpoints import files
from fgrad.core.array import Array, with_weakness
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.core.tree import flatten
from fgrad.core.types import BOOL, FLOAT32, FLOAT64, INT64
from fgrad.distributed.messages import Kind, Route
from fgrad.distributed.primitive import exchange
from fgrad.distributed.world import rank, size
from fgrad.facade.holder import Holder
from fgrad.facade.operations import lifted
from fgrad.primitives.elementwise import convert


def _on_leaves(function: Callable[[list[Array]], list[Array]], tree: Any) -> Any:
    leaves, structure = flatten(tree)

    def on_arrays(*given: Any) -> list[Array]:
        return function([with_weakness(as_array(x), False) for x in given])

    has_variables = any(isinstance(x, Holder) for x in leaves)
    return structure.unflatten(lifted(on_arrays, *leaves) if has_variables else on_arrays(*leaves))


def _sender(tree: Any, kind: Kind, name: str, root: int = 0) -> Callable[[list[Array]], Any]:
    if size() == 1:
        return lambda arrays: [x[None] if kind == "gather" else x for x in arrays]
    return partial(exchange, route=Route(kind, name, tuple(flatten(tree)[1].paths()), root))


def psum(tree: Any) -> Any:
    """Each leaf's sum over the ranks, on every rank. Booleans are counted."""
    send = _sender(tree, "sum", "psum")
    return _on_leaves(
        lambda arrays: send([convert(x, INT64) if x.dtype == BOOL else x for x in arrays]), tree
    )


def pmean(tree: Any) -> Any:
    """Each leaf's mean over the ranks, on every rank."""

    def mean(arrays: list[Array]) -> list[Array]:
        # As in NumPy's mean, the sum is made in a dtype that it will not overflow.
        dtypes = [x.dtype if x.type.inexact else FLOAT64 for x in arrays]
        wide = [convert(x, FLOAT32 if to == "float16" else to) for x, to in zip(arrays, dtypes)]
        sums = _sender(tree, "sum", "pmean")(wide)
        return [convert(x / size(), dtype) for x, dtype in zip(sums, dtypes)]

    return _on_leaves(mean, tree)


def all_gather(tree: Any) -> Any:
    """Each leaf of every rank, stacked along a new first axis."""
    return _on_leaves(_sender(tree, "gather", "all_gather"), tree)


def broadcast(tree: Any, root: int = 0) -> Any:
    """The tree of rank `root`, on every rank. The others give one of the same shapes and dtypes."""
    root = operator.index(root)
    if not 0 <= root < size():
        raise located(ValueError, f"there is no rank {root} among {size()} to broadcast from.")
    return _on_leaves(_sender(tree, "broadcast", f"broadcast from rank {root}", root), tree)


def barrier() -> None:
    """Wait until every rank has come here."""
    if size() > 1:
        exchange((), Route("sum", "barrier", ()))


def save(path: files.File, tree: Any, *, format: str | None = None) -> None:
    """`fgrad.save` of rank 0's tree. Every rank calls it, and goes on once the file is complete."""
    has_written = False
    try:
        if rank() == 0:
            files.save(path, tree, format=format)
            has_written = True
    finally:
        has_written = bool(broadcast({"the checkpoint is saved": has_written}).popitem()[1])
    if not has_written:
        raise located(OSError, "rank 0 could not write the checkpoint; its error says why.")
