"""Quicker formulas for large arrays, which need hold only on part of a function's domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, final

import numpy as np

from fgrad.compiler import compile_program
from fgrad.core.array import Array
from fgrad.core.ir import Runner
from fgrad.core.operation import program_for
from fgrad.core.primitive import Rule
from fgrad.core.types import FLOAT64, array_type
from fgrad.primitives.elementwise import Elementwise, elementwise
from fgrad.transforms.forward import jvp

# A quick formula is compiled once, for blocks of this many elements, which stay in the cache.
BLOCK = 4096
# From here on, a whole block of the quick formula costs less than the general one.
LEAST_SIZE = 512


@final
@dataclass(frozen=True)
class Accelerated:
    """An elementwise function of arrays of one shape, with the dtype of the last.

    Attributes:
        general: The function everywhere. It serves small arrays and all derivatives.
        quick: The same function of real float64, or NaN wherever this formula would lose digits.
    """

    general: Rule
    quick: Rule

    def __call__(self, *operands: Array) -> Any:
        if operands[0].size < LEAST_SIZE:
            return self.general(*operands)
        return accelerated_p(*operands, function=self)

    def __repr__(self) -> str:
        return getattr(self.quick, "func", self.quick).__name__.strip("_")

    def evaluate(self, *operands: Any) -> Any:
        arrays = np.broadcast_arrays(*operands)
        lines = [np.ravel(x) for x in arrays]
        out = np.empty(arrays[0].size, arrays[-1].dtype)
        for start in range(0, out.size, BLOCK):
            part = slice(start, start + BLOCK)
            blocks = [x[part].real.astype(FLOAT64, copy=False) for x in lines]
            whole = [x if len(x) == BLOCK else np.resize(x, BLOCK) for x in blocks]
            out[part] = _compiled(self.quick, len(lines))(*whole)[0][: len(blocks[0])]
        for x in filter(np.iscomplexobj, lines):
            out[x.imag != 0] = np.nan
        missed = np.flatnonzero(~np.isfinite(out))
        # Whole powers of two, so that only a few shapes are ever traced.
        padded = np.resize(missed, 1 << (len(missed) - 1).bit_length())
        if len(missed):
            types = [array_type(padded.shape, x.dtype) for x in lines]
            program = program_for(self.general, types, ())[0]
            out[padded] = program.run(*[x[padded] for x in lines])[0]
        return out.reshape(arrays[0].shape)[()]


@cache
def _compiled(quick: Rule, count: int) -> Runner:
    return compile_program(program_for(quick, [array_type((BLOCK,), FLOAT64)] * count, ())[0])


def _jvp(tangents: Sequence[Any], out: Array, *operands: Array, function: Accelerated) -> Any:
    places = [place for place, tangent in enumerate(tangents) if tangent is not None]

    def general(*moved: Array) -> Any:
        given = dict(zip(places, moved))
        return function.general(*[given.get(place, x) for place, x in enumerate(operands)])

    points, directions = (tuple(xs[n] for n in places) for xs in (operands, tangents))
    return jvp(general, points, directions)[1]


accelerated_p: Elementwise = elementwise(
    "accelerated", lambda *operands, function: function.evaluate(*operands), jvp=_jvp, fresh=True
)
