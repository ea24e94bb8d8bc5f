"""Fluid's names for dtypes, places, errors and stored values."""

from __future__ import annotations

import enum
from typing import Any, NoReturn

import numpy as np

from fgrad.compat.fluid._scope import LoDTensor as LoDTensor
from fgrad.compat.fluid._scope import Scope as Scope
from fgrad.core.errors import located
from fgrad.core.types import DType


class EnforceNotMet(ValueError):
    """An operation cannot take its inputs, or one of them has no value."""


class VarType(enum.Enum):
    BOOL, INT16, INT32, INT64, FP16, FP32, FP64 = range(7)
    LOD_TENSOR, SELECTED_ROWS = 7, 8
    UINT8, INT8 = 20, 21

    def __repr__(self) -> str:
        return str(self)


class VarDesc:
    VarType = VarType


NUMPY_DTYPES: dict[VarType, DType] = {
    kind: np.dtype(kind.name.lower().replace("fp", "float"))
    for kind in VarType
    if kind not in (VarType.LOD_TENSOR, VarType.SELECTED_ROWS)
}
VAR_TYPES = {dtype: kind for kind, dtype in NUMPY_DTYPES.items()}


def numpy_dtype(dtype: Any) -> DType:
    """Any of Fluid's spellings of a dtype, as NumPy's."""
    found = NUMPY_DTYPES[dtype] if dtype in NUMPY_DTYPES else np.dtype(dtype).newbyteorder("=")
    if dtype is None or found not in VAR_TYPES:
        raise located(ValueError, f"Fluid has no data type {dtype}.")
    return found


class CPUPlace:
    def __repr__(self) -> str:
        return "CPUPlace"


def CUDAPlace(device_id: int) -> NoReturn:
    problem = "fgrad's Fluid dialect runs on the CPU, so it has no CUDAPlace."
    raise located(RuntimeError, problem, "Use CPUPlace().")


def is_compiled_with_cuda() -> bool:
    return False


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """One place, which uses every core."""
    return [CPUPlace()]
