"""Memory for large results, used again once the array that had it is gone.

Fresh memory costs a page fault for every page touched, which for simple arithmetic is most of
the time.
"""

import collections
import weakref
from typing import Any

import numpy as np

from fgrad.core.types import ArrayType

LEAST_RECYCLED_BYTES = 1 << 17
Memory = np.ndarray[Any, Any]


class Recycler:
    """Keeps up to `limit` bytes of idle memory, and forgets the oldest first.

    Its methods can interrupt each other, through finalizers and threads, so each step is one
    operation on a container.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.idle: collections.deque[Memory] = collections.deque()

    def take(self, type: ArrayType) -> Memory:
        size = type.nbytes + 64
        passed = []
        try:
            while len(memory := self.idle.pop()) != size:
                passed.append(memory)
        except IndexError:
            memory = np.empty(size, np.uint8)
        self.idle.extend(reversed(passed))
        return np.asarray(_Lease(self, memory, type))

    def give_back(self, memory: Memory) -> None:
        self.idle.append(memory)
        excess = sum(map(len, self.idle.copy())) - self.limit
        try:
            while excess > 0:
                excess -= len(self.idle.popleft())
        except IndexError:
            pass


class _Lease:
    """The base of a result and of all its views, which therefore outlives them all."""

    __slots__ = ("__array_interface__", "memory", "recycler")

    def __init__(self, recycler: Recycler, memory: Memory, type: ArrayType) -> None:
        self.recycler, self.memory = weakref.ref(recycler), memory
        address = memory.__array_interface__["data"][0]
        data = (address + -address % 64, False)
        self.__array_interface__ = {
            "shape": type.shape,
            "typestr": type.dtype.str,
            "data": data,
            "version": 3,
        }

    def __del__(self) -> None:
        recycler = self.recycler()
        if recycler is not None:
            recycler.give_back(self.memory)
