"""What native code assumes about CPython's and NumPy's objects, checked when it is first needed."""

import ctypes
import importlib
import sys
from enum import IntEnum
from typing import Any

import numpy as np

from fgrad.core.array import Array

_HEADER = object.__basicsize__
TYPE_OFFSET = _HEADER - 8
SCALAR_OFFSET = _HEADER  # Of the number inside a Python float or complex, or a NumPy scalar.
C_CONTIGUOUS_AND_ALIGNED = 0x101
_UFUNC_LOOPS, _UFUNC_DATA, _UFUNC_COUNT = _HEADER + 16, _HEADER + 24, _HEADER + 32
# Places in NumPy's table of C functions, which is stable throughout NumPy 2.
_NUMPY_FUNCTIONS = {
    "PyArray_Scalar": 60,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
}


class NdarrayField(IntEnum):
    DATA = _HEADER
    RANK = _HEADER + 8
    SHAPE = _HEADER + 16
    DTYPE = _HEADER + 40
    FLAGS = _HEADER + 48


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _int_at(address: int) -> int:
    return ctypes.c_int32.from_address(address).value


def slot_offsets() -> tuple[int, int]:
    """Where an `Array` keeps its value and its type."""
    value, type = object(), object()
    probe = Array(value, type)  # type: ignore[arg-type]
    offsets = {
        word_at(id(probe) + offset): offset for offset in range(_HEADER, Array.__basicsize__, 8)
    }
    return offsets[id(value)], offsets[id(type)]


def check_layouts() -> None:
    array, scalars = (
        np.zeros((3, 5), np.float32),
        (1.5, np.float64(1.5), 1.5 + 2j, np.complex128(1.5)),
    )
    address = id(array)
    holds = (
        sys.implementation.name == "cpython"
        and sys.maxsize == 2**63 - 1
        and sys.byteorder == "little"
    )
    holds = holds and (
        word_at(address + TYPE_OFFSET) == id(np.ndarray)
        and word_at(address + NdarrayField.DATA) == array.ctypes.data
        and _int_at(address + NdarrayField.RANK) == 2
        and word_at(address + NdarrayField.DTYPE) == id(array.dtype)
        and _int_at(address + NdarrayField.FLAGS) == array.flags.num
        and word_at(word_at(address + NdarrayField.SHAPE) + 8) == 5
        and all(ctypes.c_double.from_address(id(x) + SCALAR_OFFSET).value == 1.5 for x in scalars)
        and all(_int_at(id(ufunc) + _UFUNC_COUNT) == ufunc.ntypes for ufunc in (np.add, np.sin))
        and getattr(sys, "_is_gil_enabled", lambda: True)()
    )
    if not holds:
        raise RuntimeError(
            "fgrad's native code does not support this build of Python or NumPy. "
            "Set FGRAD_BACKEND=numpy."
        )


def ufunc_loop(ufunc: np.ufunc, signature: str, part: int) -> int:
    """The address of a ufunc's inner loop (part 0), or of the data that the loop takes (part 1)."""
    table = word_at(id(ufunc) + (_UFUNC_LOOPS, _UFUNC_DATA)[part])
    return table and word_at(table + 8 * ufunc.types.index(signature))


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """Not `ctypes.pythonapi`'s own, whose argument types any other library may set."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def c_function(name: str) -> int:
    """The address of a function of NumPy's or CPython's C interface, or of the system's."""
    if name in _NUMPY_FUNCTIONS:
        unwrap = python_function(
            "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
        )
        capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
        table = unwrap(capsule, None)
        return word_at(table + 8 * _NUMPY_FUNCTIONS[name])
    library = ctypes.CDLL("kernel32") if name == "SwitchToThread" else ctypes.pythonapi
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0
