"""Calls of C functions by address, for primitives whose work another library does."""

from collections.abc import Callable
from dataclasses import dataclass

from fgrad.compiler.loops.scope import Scope
from fgrad.compiler.loops.statements import Buffer, Call
from fgrad.core.ir import Equation
from fgrad.core.primitive import Primitive
from fgrad.core.types import INT64, DType


@dataclass(frozen=True, eq=False)
class Outside:
    """An integer, a handle or an address that belongs to this process.

    Code reads it from the frame, so the same code can serve another process.
    """

    value: int
    dtype: DType = INT64


@dataclass(frozen=True, eq=False)
class ForeignCall(Call):
    """`function(*arguments)`, where a buffer is passed as its address. The result is not read.

    A buffer that is changed in place is among both the inputs and the outputs.
    """

    name: str
    function: Outside
    arguments: tuple[Buffer | Outside, ...]

    @property
    def cycles(self) -> float:
        return 1e5 + super().cycles  # It may wait, which is no time to hold the GIL.


# A rule appends an equation's statements to the scope, and assigns all its outputs.
FOREIGN_RULES: dict[Primitive, Callable[[Scope, Equation], None]] = {}
