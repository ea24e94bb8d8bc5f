"""Finding CuPy and a GPU."""

import importlib
from typing import Any

from fgrad.core.errors import located


def device_count() -> int:
    """How many GPUs there are to use: none without CuPy or a driver."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        return 0
    return int(cupy.cuda.runtime.getDeviceCount()) if cupy.cuda.is_available() else 0


def load_cupy(index: int | None = None) -> Any:
    """CuPy, or an error that says why the GPU with this number, or any, cannot be used."""
    advice = 'Choose the device with "cuda" if cuda.is_available() else "cpu".'
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        problem = "CUDA is not available: CuPy could not be imported."
        install = 'In a clone of fgrad, pip install ".[cuda]" installs it.'
        raise located(RuntimeError, problem, install, advice) from error
    count = device_count()
    if not count:
        problem = "CUDA is not available: no NVIDIA GPU was found, or its driver is too old."
        raise located(RuntimeError, problem, advice)
    if index is not None and not 0 <= index < count:
        problem = f"there is no CUDA device {index}: the GPUs are numbered 0 to {count - 1}."
        raise located(RuntimeError, problem)
    return cupy


def capability(index: int) -> tuple[int, int]:
    properties = load_cupy(index).cuda.runtime.getDeviceProperties(index)
    return properties["major"], properties["minor"]
