"""The native pipeline, stage by stage."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fgrad.compiler.cpu.executable import Executable
from fgrad.compiler.cpu.llvm import current_target
from fgrad.compiler.cpu.program import write_program
from fgrad.compiler.cpu.recycling import LEAST_RECYCLED_BYTES, Recycler
from fgrad.compiler.exclusive import COMPILER_LOCK
from fgrad.compiler.loops import expressions
from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.blocks import localize
from fgrad.compiler.loops.fusion import fuse
from fgrad.compiler.loops.grouping import group
from fgrad.compiler.loops.layout import arrange
from fgrad.compiler.loops.lowering import Strides, lower
from fgrad.compiler.loops.statements import LoopProgram
from fgrad.core.array import Array
from fgrad.core.ir import Program, derivation
from fgrad.core.types import ArrayType

_MOST_LAYOUTS = 8
# Shared by all the operations that run natively outside `jit`.
_OPERATIONS_MEMORY = Recycler(256 << 20)


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time: they share the table of expressions, and LLVM."""
    with COMPILER_LOCK:
        try:
            yield
        finally:
            expressions.INTERNED.clear()


def plan(program: Program, machine: Machine, strides: Strides = ()) -> LoopProgram:
    """From a simplified program to scheduled loops."""
    loops = lower(program, machine, strides)
    return loops._replace(body=localize(arrange(group(fuse(loops.body)), machine)))


@derivation
def _executable(program: Program, strides: Strides, is_operation: bool) -> Executable:
    machine = current_target().machine
    with compiling():
        loops = plan(program, machine, strides)
        shared = _OPERATIONS_MEMORY if is_operation else None
        return Executable(program, loops, write_program(loops, machine), shared)


def native_function(
    program: Program, types: Sequence[ArrayType], bare: Sequence[int], is_operation: bool = False
) -> Callable[..., Any]:
    """A simplified program as a function that returns a tuple, or None if an argument does not fit.

    Large arguments are read in place whatever their strides, by code compiled for those strides.
    """
    variants: dict[Strides, Callable[..., Any]] = {}

    def strided(*arguments: Any) -> Any:
        values = [x.value if type(x) is Array else x for x in arguments]
        if any(getattr(x, "shape", ()) != type.shape for x, type in zip(values, types)):
            return None
        strides = tuple(map(_strides, values))
        if strides not in variants:
            if len(variants) >= _MOST_LAYOUTS or () in strides:
                arguments = tuple(
                    x if s is None else np.array(y, order="C")
                    for x, y, s in zip(arguments, values, strides)
                )
                strides = (None,) * len(strides)
            if strides not in variants:
                variants[strides] = _executable(program, strides, is_operation).builtin(types, bare)
        return variants[strides](*arguments)

    if is_operation and any(type.nbytes >= LEAST_RECYCLED_BYTES for type in types):
        return strided  # Its operands are often views, for which plain code would be wasted.
    return _executable(program, (None,) * len(types), is_operation).builtin(types, bare, strided)


def _strides(x: Any) -> tuple[int, ...] | None:
    """In elements. None if the entry point deals with the array; empty if it needs a copy."""
    if (
        type(x) is not np.ndarray
        or x.nbytes < LEAST_RECYCLED_BYTES
        or (x.flags.c_contiguous and x.flags.aligned)
    ):
        return None
    if not x.flags.aligned or any(step % x.itemsize for step in x.strides):
        return ()
    return tuple([step // x.itemsize for step in x.strides])
