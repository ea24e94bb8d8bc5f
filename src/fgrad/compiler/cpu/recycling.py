"""Memory for large results, used again once the array that had it is gone.

Fresh memory costs a page fault for every page touched, which for simple arithmetic is most of
the time.
"""

import collections
import weakref
from typing import Any, NamedTuple

import numpy as np

from fgrad.core.types import ArrayType

LEAST_RECYCLED_BYTES = 1 << 17


class _Memory(NamedTuple):
    size: int
    address: int  # Aligned to a cache line.
    owner: np.ndarray[Any, Any]


def _allocated(size: int) -> _Memory:
    owner = np.empty(size + 64, np.uint8)
    return _Memory(size, owner.ctypes.data + -owner.ctypes.data % 64, owner)


class Recycler:
    """Keeps up to `limit` bytes of idle memory, and forgets the oldest first.

    Its methods can interrupt each other, through finalizers and threads, so each step is one
    operation on a container.
    """

    def __init__(self, limit: int) -> None:
        self.room = limit
        self.idle: collections.deque[_Memory] = collections.deque()

    def take(self, type: ArrayType) -> np.ndarray[Any, Any]:
        size, passed = type.nbytes, []
        try:
            while (memory := self.idle.pop()).size != size:
                passed.append(memory)
            self.room += size
        except IndexError:
            memory = _allocated(size)
        self.idle.extend(reversed(passed))
        return np.asarray(_Lease(self, memory, type))

    def give_back(self, memory: _Memory) -> None:
        self.room -= memory.size
        self.idle.append(memory)
        try:
            while self.room < 0:
                freed = self.idle.popleft().size
                self.room += freed
        except IndexError:
            pass


class _Lease:
    """The base of a result and of all its views, which therefore outlives them all."""

    __slots__ = ("__array_interface__", "memory", "recycler")

    def __init__(self, recycler: Recycler, memory: _Memory, type: ArrayType) -> None:
        self.recycler, self.memory = weakref.ref(recycler), memory
        self.__array_interface__ = {
            "shape": type.shape,
            "typestr": type.dtype.str,
            "data": (memory.address, False),
            "version": 3,
        }

    def __del__(self) -> None:
        recycler = self.recycler()
        if recycler is not None:
            recycler.give_back(self.memory)
