"""Memory between pages that may not be touched, for everything that native code reads or writes.

A stray access then ends the process. Fresh memory is filled with ones, which as a float is NaN, so
that reading what was never written shows in the results.
"""

import ctypes
import mmap
from unittest import mock

import numpy as np

from fgrad.compiler import native
from fgrad.compiler.cpu import executable, program, recycling
from fgrad.compiler.loops import memory, scope

PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _whole_pages(size):
    return -(-size // PAGE) * PAGE


def _mapped(size, forbidden):
    """Bytes, of which the pages at the `forbidden` offsets cannot be touched."""
    block = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
    block[:] = 255
    for offset in forbidden:
        assert _protect(block.ctypes.data + offset, PAGE, 0) == 0
    return block


class Guards:
    """Each buffer lies against the page after it, or with `at_start`, against the one before.

    Unless `apart`, temporaries keep the places that the compiler gave them, which tests its reuse
    of memory, and only the arena as a whole is guarded.
    """

    def __init__(self, at_start, apart):
        self.at_start, self.apart = at_start, apart
        self.forbidden, self.scratch = [], ([], 0, 0)

    def start(self, size):
        return PAGE + (0 if self.at_start else -size % PAGE)

    def empty(self, size):
        end = PAGE + _whole_pages(size)
        return _mapped(end + PAGE, [0, end])[self.start(size) :][:size]

    def copy(self, x):
        """With the same strides."""
        if not isinstance(x, np.ndarray) or not x.size:
            return x
        low, high = np.lib.array_utils.byte_bounds(x)
        moved = np.ndarray(x.shape, x.dtype, self.empty(high - low), x.ctypes.data - low, x.strides)
        moved[...] = x
        return moved

    def spread(self, buffers):
        offsets, forbidden, size = {}, [], 0
        for buffer in buffers:
            offsets[buffer] = size + self.start(buffer.nbytes)
            forbidden.append(size)
            size += PAGE + _whole_pages(buffer.nbytes)
        return offsets, forbidden, size

    def plan(self, body):
        plan = memory.plan_memory(body)
        if self.apart:
            offsets, self.forbidden, size = self.spread(plan.offsets)
            local, forbidden, local_size = self.spread(plan.scratch_offsets)
            plan, self.scratch = (
                plan._make((offsets, size, local, local_size)),
                (forbidden, size, local_size),
            )
        return plan

    def arena(self, frame, size, _):
        forbidden, first, step = self.scratch
        starts = range(first, size, step) if step else ()
        inner = [*self.forbidden, *(start + offset for start in starts for offset in forbidden)]
        head = _whole_pages(frame.nbytes + 8)
        block = _mapped(
            head + _whole_pages(size) + PAGE, [head + x for x in (*inner, _whole_pages(size))]
        )
        words = block[:head].view(np.int64)
        words[0], words[-len(frame) :] = block.ctypes.data + head, frame
        return words

    def installed(self, stack):
        """Guard the one program that is compiled and run before the `ExitStack` closes."""
        new_buffer = scope.Shared.buffer

        def buffer(shared, *arguments, constant=None, **options):
            return new_buffer(shared, *arguments, constant=self.copy(constant), **options)

        def take(_, type):
            return self.empty(type.nbytes).view(type.dtype).reshape(type.shape)

        for owner, name, value in [
            (program, "plan_memory", self.plan),
            (executable, "_new_arena", self.arena),
            (scope.Shared, "buffer", buffer),
            (recycling.Recycler, "take", take),
            # Treat all but scalars as large, so that they are read in place and made by `take`.
            (executable, "LEAST_RECYCLED_BYTES", 17),
            (native, "LEAST_RECYCLED_BYTES", 17),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
