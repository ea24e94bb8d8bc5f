"""Cotangents on the tape, and how they add up.

One is a bare NumPy value, a `Tracer`, a `Scattered`, or a `Masked` pair of those.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.conversion import borrow
from fgrad.core.ir import Atom, Equation, Literal, Program, drop_dead_code
from fgrad.core.operation import apply
from fgrad.core.types import ArrayType
from fgrad.primitives.elementwise import Masked, accumulate, add_cotangents, unmasked
from fgrad.primitives.indexing import scatter, scatter_in_place
from fgrad.primitives.shapes import update_slice_in_place, update_slice_p
from fgrad.transforms.transposition import Form, Forms, unpack

# From this size on, a sum is left to its program, which may run as a native kernel.
LARGE_SIZE = 1 << 15
_IN_PLACE: dict[Any, Callable[..., Any]] = {
    update_slice_p: update_slice_in_place,
    scatter: scatter_in_place,
}


def bare(x: Array) -> Any:
    return x.value if type(x) is Array else x


def wrapped(value: Any, type: ArrayType) -> Array:
    return value if isinstance(value, Array) else Array(value, type)


def as_arrays(values: Iterable[Any], types: Iterable[ArrayType]) -> list[Array]:
    return list(map(wrapped, values, types))


class Scattered:
    """The cotangent of `x[i]` in `x`: mostly zeros, which are not written out until needed.

    Shares are added into one buffer in place, so a loop over `x[i]` stays linear.
    """

    __slots__ = ("operands", "total", "type", "write")

    def __init__(self, type: ArrayType, write: Callable[..., Any], operands: Sequence[Any]) -> None:
        self.type, self.write, self.operands = type, write, operands
        self.total: Any = None

    def dense(self) -> Any:
        if self.total is None:
            self.total = self.write(np.zeros(self.type.shape, self.type.dtype), *self.operands)
            self.operands = ()
        return self.total

    def absorb(self, other: Any) -> "Scattered":
        if isinstance(other, Scattered) and other.total is None:
            other.write(self.dense(), *other.operands)
        else:
            np.add(self.dense(), dense(other), out=self.total)
        return self


def dense(cotangent: Any) -> Any:
    if isinstance(cotangent, Masked):
        return Masked(dense(cotangent.value), dense(cotangent.mask), cotangent.applied)
    return cotangent.dense() if isinstance(cotangent, Scattered) else cotangent


def _zero_unless(mask: Array, value: Array) -> Any:
    return unmasked(Masked(value, mask))


def finished(cotangent: Any) -> Array:
    """A cotangent as the array that users see."""
    result = _as_array(cotangent)
    if not isinstance(result, Masked):
        return result  # type: ignore[no-any-return]
    # As an operation, so that it is cached, and native if it is large.
    masked: Array = (
        result.value if result.applied else apply(_zero_unless, (result.mask, result.value))
    )
    return masked


def _as_array(cotangent: Any) -> Any:
    if isinstance(cotangent, Masked):
        return Masked(_as_array(cotangent.value), _as_array(cotangent.mask), cotangent.applied)
    return borrow(dense(cotangent))


def _is_traced(cotangent: Any) -> bool:
    if isinstance(cotangent, Masked):
        return isinstance(cotangent.value, Tracer) or isinstance(cotangent.mask, Tracer)
    return isinstance(cotangent, Tracer)


def add_shares(a: Any, b: Any) -> Any:
    if type(a) is type(b) and isinstance(a, (np.ndarray, np.generic)):
        return a + b if a.size < LARGE_SIZE else apply(accumulate, (borrow(a), borrow(b))).value
    if type(a) is dict:  # Of a node with several outputs.
        for number, share in b.items():
            a[number] = add_shares(a[number], share) if number in a else share
        return a
    if _is_traced(a) or _is_traced(b):
        total = add_cotangents(_as_array(a), _as_array(b))
        if isinstance(total, Masked):
            return Masked(bare(total.value), bare(total.mask), applied=True)
        return bare(total)
    if isinstance(a, Masked) or isinstance(b, Masked):
        total = add_shares(*(_applied(x) for x in (a, b)))
        if isinstance(a, Masked) and isinstance(b, Masked):
            return Masked(total, add_shares(a.mask, b.mask), applied=True)
        return total
    if isinstance(a, Scattered):
        return a.absorb(b)
    return b.absorb(a) if isinstance(b, Scattered) else a + b


def _applied(cotangent: Any) -> Any:
    if isinstance(cotangent, Masked):
        return cotangent.value if cotangent.applied else bare(finished(cotangent))
    return cotangent


def _scatters_into_zeros(equation: Equation) -> bool:
    if equation.primitive not in _IN_PLACE or equation.params["mode"] != "add":
        return False
    base, update = equation.inputs[:2]
    is_sparse = update.type.size * 8 <= base.type.size
    return is_sparse and isinstance(base, Literal) and base.uniform_value() == 0


def sparse_runner(program: Program, forms: Forms) -> Callable[..., Sequence[Any]]:
    """A backward program as a function from NumPy values to cotangents. A result that is a few
    values scattered into zeros comes back as `Scattered`."""
    sparse: dict[Atom, Equation] = {}
    if program.compiler is None:
        sparse = {e.outputs[0]: e for e in program.equations if _scatters_into_zeros(e)}
    if sparse.keys().isdisjoint(program.outputs):
        direct = program.run
        if all(form is Form.PLAIN for form in forms):
            return direct
        return lambda *values: unpack(direct(*values), forms)
    outputs: list[Atom] = []
    plans: list[Callable[[Any], Any]] = []
    for atom in program.outputs:
        start = len(outputs)
        if atom in sparse:
            equation = sparse[atom]
            outputs += equation.inputs[1:]
            write = partial(_IN_PLACE[equation.primitive], **equation.params)
            plans.append(partial(_scattered, atom.type, write, slice(start, len(outputs))))
        else:
            outputs.append(atom)
            plans.append(partial(lambda position, results: results[position], start))
    run = drop_dead_code(program.replace(outputs=outputs)).run

    def runner(*values: Any) -> Sequence[Any]:
        results = run(*values)
        return unpack([plan(results) for plan in plans], forms)

    return runner


def _scattered(type: ArrayType, write: Callable[..., Any], span: slice, results: Any) -> Scattered:
    return Scattered(type, write, results[span])
