"""Code for a call of a C function by address."""

from collections.abc import Callable

from fgrad.compiler.cpu.builder import POINTER, Value
from fgrad.compiler.cpu.frame import Frame, slot
from fgrad.compiler.loops.foreign import ForeignCall, Outside
from fgrad.compiler.loops.statements import Buffer


def write_foreign_call(
    call: ForeignCall, frame: Frame, arena: Value, pointer: Callable[[Buffer], Value]
) -> None:
    arguments = [
        slot(arena, frame.word(x)).load().resized(x.dtype) if isinstance(x, Outside) else pointer(x)
        for x in call.arguments
    ]
    arena.function.call(slot(arena, frame.word(call.function)).load(POINTER), None, *arguments)
