"""Turning what users pass (scalars, lists, NumPy and pandas data) into `Array`s."""

import sys
import weakref
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.stateful import Stateful
from fgrad.core.types import FLOAT64, PYTHON_SCALAR_TYPES, ArrayType, array_type, checked_dtype

_SHARED_SNAPSHOT_BYTES = 1 << 16
_snapshots: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


def as_array(x: Any) -> Array:
    """`x` as an array that no later write can reach. Python scalars become weak."""
    if isinstance(x, Stateful):
        return x._snapshot()
    if isinstance(x, Array):
        return x
    array = borrow(x)
    if isinstance(array.value, np.ndarray) and not isinstance(x, (list, tuple)):
        array.value = snapshot(array.value)
    return array


def borrow(x: Any) -> Array:
    """Like `as_array`, but sharing the caller's memory: to be read now, and never kept."""
    if isinstance(x, Array):
        return x
    weak = PYTHON_SCALAR_TYPES.get(type(x))
    if weak is not None:
        if type(x) is int and not -(2**63) <= x < 2**63:
            weak = array_type((), np.dtype("uint64") if 0 < x < 2**64 else FLOAT64, True)
        return Array(weak.dtype.type(x), weak)
    if type(x) is not np.ndarray:
        if isinstance(x, Stateful):
            return x._snapshot()
        x = _as_numpy(x)
    found = array_type(x.shape, x.dtype)
    if x.dtype is not found.dtype:
        x = x.astype(found.dtype)
    return Array(x if x.shape else x[()], found)


def is_sparse(x: Any) -> bool:
    """Whether it is one of SciPy's sparse arrays or matrices. SciPy is not imported to ask."""
    sparse = sys.modules.get("scipy.sparse") if hasattr(type(x), "tocsr") else None
    return sparse is not None and bool(sparse.issparse(x))


def _as_numpy(x: Any) -> np.ndarray[Any, Any]:
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise located(
            TypeError,
            "fgrad has no masked arrays, and would lose this one's mask.",
            "Pass x.filled(value) or x.compressed(), or pass the mask apart and use where.",
        )
    converted = np.asarray(x)
    if converted.dtype.kind not in "biufc" and converted.ndim == 0:
        if is_sparse(x):
            raise located(
                TypeError,
                f"expected an array or a number, got a sparse {type(x).__name__}.",
                "Close over the matrix and write A @ x, or convert it with toarray().",
            )
        raise located(TypeError, f"expected an array or a number, got {type(x).__name__}: {x!r}.")
    checked_dtype(converted.dtype)
    return converted


def type_of(x: Any) -> ArrayType:
    return x.type if isinstance(x, Array) else borrow(x).type


def compact(value: Any) -> Any:
    """A view in which each broadcast axis has length one."""
    if 0 not in value.strides:
        return value
    return value[tuple(slice(None) if stride else slice(1) for stride in value.strides)]


def contiguous(x: Array) -> Array:
    """A known array, laid out as compiled code reads it."""
    flags = x.value.flags
    return x if flags.c_contiguous and flags.aligned else Array(x.value.copy(), x.type)


def snapshot(value: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A private copy. A large array that has not changed since its last copy shares that one,
    so a loop that reads the same data at each step keeps it once."""
    if 0 in value.strides and value.size > 1 and compact(value).shape != value.shape:
        return np.broadcast_to(snapshot(compact(value)), value.shape)
    if value.nbytes < _SHARED_SNAPSHOT_BYTES:
        return value.copy()
    key = (value.__array_interface__["data"][0], value.shape, value.strides, value.dtype)
    earlier: np.ndarray[Any, Any] | None = _snapshots.get(key)
    if earlier is not None and same_bits(earlier, value):
        return earlier
    made = _snapshots[key] = value.copy()
    return made


def same_bits(a: Any, b: Any) -> bool:
    """Equality that tells -0.0 from 0.0 and finds NaN equal to itself."""
    if a.dtype.kind == "c":
        return same_bits(a.real, b.real) and same_bits(a.imag, b.imag)
    bits = f"u{a.dtype.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


def filled(type: ArrayType, fill: Any) -> Array:
    """A constant array, which takes no memory."""
    scalar = type.dtype.type(fill)
    if not type.shape:
        return Array(scalar, type.strong)
    return Array(np.ndarray(type.shape, type.dtype, scalar, 0, (0,) * type.ndim), type)
