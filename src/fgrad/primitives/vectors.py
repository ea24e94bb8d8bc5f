"""Several arrays as one vector, in C order and one after another, and back."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.types import DType, Shape, array_type, real_dtype
from fgrad.primitives.elementwise import convert, imag, make_complex, real
from fgrad.primitives.shapes import concatenate, reshape, slice_axis


def end_to_end(arrays: Sequence[Array], dtype: DType) -> Array:
    rows = [reshape(convert(x, dtype), (x.size,)) for x in arrays]
    return concatenate(rows, 0) if rows else filled(array_type((0,), dtype), 0)


def pieces(vector: Array, shapes: Sequence[Shape]) -> list[Array]:
    """The inverse of `end_to_end`, in the vector's dtype."""
    sizes = list(map(math.prod, shapes))
    return [
        reshape(slice_axis(vector, 0, start, size), shape)
        for start, size, shape in zip(itertools.accumulate(sizes, initial=0), sizes, shapes)
    ]


def real_vector(arrays: Sequence[Array]) -> Array:
    """In floating point, with a complex array's imaginary parts after its real ones."""
    parts = [part for x in arrays for part in ((real(x), imag(x)) if x.dtype.kind == "c" else (x,))]
    return end_to_end(parts, np.result_type(*[x.dtype for x in parts], 1.0))


def from_real_vector(vector: Array, like: Sequence[Array]) -> list[Array]:
    """The inverse of `real_vector`, with the shapes and dtypes of `like`."""
    halves = [x for x in like for _ in range(1 + (x.dtype.kind == "c"))]
    found = pieces(vector, [x.shape for x in halves])
    parts = (convert(part, real_dtype(x.dtype)) for part, x in zip(found, halves))
    return [
        make_complex(next(parts), next(parts)) if x.dtype.kind == "c" else next(parts) for x in like
    ]
