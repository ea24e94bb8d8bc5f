"""The type of an array: its shape, its dtype, and whether it stands for a Python scalar."""

import math
import weakref
from typing import Any, final

import numpy as np

from fgrad.core.errors import located
from fgrad.core.threads import fork_safe_lock

Shape = tuple[int, ...]
DType = np.dtype[Any]

_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)
DTYPES: dict[DType, DType] = {np.dtype(name): np.dtype(name) for name in _NAMES.split()}
BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int64", "float32", "float64"))
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}

# NumPy's own limit. It also keeps every byte offset within 64 bits in native code.
_MOST_BYTES = 2**63 - 1


@final
class ArrayType:
    """Made only by `array_type`, which interns it, so types compare and hash by identity.

    A weak type is a Python scalar's: it adopts the dtype of the array that it meets. Only
    promotion looks at weakness; every type in the IR is strong.
    """

    __slots__ = ("__weakref__", "dtype", "inexact", "ndim", "shape", "size", "weak")

    def __init__(self, shape: Shape, dtype: DType, weak: bool) -> None:
        self.shape, self.dtype, self.weak = shape, dtype, weak
        self.ndim, self.size = len(shape), math.prod(shape)
        self.inexact = dtype.kind in "fc"

    @property
    def strong(self) -> "ArrayType":
        return array_type(self.shape, self.dtype) if self.weak else self

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Shape) -> "ArrayType":
        return array_type(shape, self.dtype)

    def with_dtype(self, dtype: Any) -> "ArrayType":
        return array_type(self.shape, np.dtype(dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return array_type, (self.shape, self.dtype, self.weak)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"


_interned: weakref.WeakValueDictionary[Any, ArrayType] = weakref.WeakValueDictionary()
_interning = fork_safe_lock()


def array_type(shape: Shape, dtype: DType, weak: bool = False) -> ArrayType:
    found = _interned.get((shape, dtype, weak))
    if found is not None:
        return found
    made = ArrayType(tuple(map(int, shape)), checked_dtype(dtype), weak)
    if any(extent < 0 for extent in shape):
        raise located(ValueError, f"negative dimensions are not allowed, got shape {shape}.")
    if made.nbytes > _MOST_BYTES:
        raise located(ValueError, f"an array of type {made} is too big to address.")
    with _interning:
        return _interned.setdefault((made.shape, made.dtype, weak), made)


def checked_dtype(dtype: Any) -> DType:
    """The native-byte-order form of a dtype that fgrad supports."""
    dtype = np.dtype(dtype)
    found = DTYPES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None:
        raise located(
            TypeError,
            f"fgrad arrays hold numbers, not dtype {dtype}.",
            "Convert the data to bool, an integer type, float16/32/64 or complex64/128.",
        )
    return found


def common_type(a: ArrayType, b: ArrayType) -> ArrayType | None:
    """The type that can stand for both, if there is one. Only a Python scalar's may give way."""
    if a is b:
        return a
    if a.shape != b.shape:
        return None
    for weak, other in ((a, b), (b, a)):
        fits = _KINDS[weak.dtype.kind] <= _KINDS[other.dtype.kind]
        if weak.weak and fits and not (other.weak and weak.dtype == other.dtype):
            return other
    return None


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype unchanged."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


PYTHON_SCALAR_TYPES: dict[type, ArrayType] = {
    bool: array_type((), BOOL, True),
    int: array_type((), INT64, True),
    float: array_type((), FLOAT64, True),
    complex: array_type((), np.dtype("complex128"), True),
}
