"""SciPy sparse matrices among the arguments of a traced function, where they are constants."""

from collections.abc import Hashable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.conversion import is_sparse
from fgrad.core.threads import cached_property
from fgrad.primitives.sparse import STRUCTURES

# How many entries one compiled function keeps, over all the matrices that it has been given.
_MOST_ENTRIES = 2**23
_FEWEST_PROGRAMS = 4  # These many are kept whatever their size.


def _contents(matrix: Any) -> tuple[Any, ...]:
    stored = matrix if matrix.format in STRUCTURES else matrix.tocoo()
    places = [getattr(stored, name) for name in STRUCTURES[stored.format]]
    arrays = stored.data, *getattr(stored, "coords", places)
    return type(matrix), matrix.shape, *[(x.dtype, x.shape, x.tobytes()) for x in arrays]


class FixedMatrix:
    """A tree without leaves that stands for a matrix, and is rebuilt as a copy of it.

    It is known by its contents, since the caller may write to the matrix between calls.
    """

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.copy()

    @cached_property
    def contents(self) -> tuple[Any, ...]:
        return _contents(self.matrix)

    def matches(self, value: Any) -> bool:
        return type(value) is type(self.matrix) and _contents(value) == self.contents

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FixedMatrix) and self.contents == other.contents

    def __hash__(self) -> int:
        return hash(self.contents)


tree.register_node(FixedMatrix, lambda node: ((), node), lambda node, _: node.matrix.copy())


class MatrixBudget:
    """Each program holds copies of its matrices, and a loop may bring new ones at every step."""

    def __init__(self) -> None:
        self.sizes: dict[Hashable, int] = {}

    def spend(self, key: Hashable, matrices: Sequence[Any]) -> list[Hashable]:
        """Note a new program, and give the keys of the oldest ones that must now be dropped."""
        if not matrices:
            return []
        # Even the program of a tiny matrix takes some memory.
        self.sizes[key] = sum(x.nnz + max(x.shape) for x in matrices) + 2**14
        dropped = []
        while len(self.sizes) > _FEWEST_PROGRAMS and sum(self.sizes.values()) > _MOST_ENTRIES:
            dropped.append(next(iter(self.sizes)))
            del self.sizes[dropped[-1]]
        return dropped


def with_fixed_matrices(arguments: Any) -> Any:
    leaves, structure = tree.flatten(arguments)
    if not any(map(is_sparse, leaves)):
        return arguments
    return structure.unflatten(FixedMatrix(x) if is_sparse(x) else x for x in leaves)
