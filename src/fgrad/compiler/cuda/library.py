"""Running one equation through CuPy, and so through cuBLAS, cuSOLVER and cuFFT.

NumPy hands a call on CuPy's arrays to CuPy, so most primitives' own rules serve. The tables here
list those for which CuPy has NumPy's meaning. It has not for indexing, where it wraps an index
that is out of range, nor for integer division, shifts and powers.
"""

import importlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fgrad.compiler.loops.foreign import FOREIGN_RULES
from fgrad.core.conversion import compact
from fgrad.core.ir import Equation
from fgrad.core.numpy_target import window
from fgrad.primitives.contraction import label_extents

# By primitive, the kinds of operand that CuPy may be given.
_KINDS = {
    name: kinds
    for kinds, names in {
        "biufc": "add accumulate multiply equal not_equal where select convert real imag "
        "reshape transpose broadcast slice update_slice concatenate",
        "iufc": "subtract negative conjugate absolute small_power sum prod cumsum cumprod",
        "biuf": "less less_equal greater greater_equal maximum minimum sort argsort",
        "biu": "bitwise_and bitwise_or bitwise_xor invert",
        "fc": "divide sqrt exp log sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh "
        "arctanh contract fft cholesky solve solve_triangular slogdet eigh svd qr",
        "f": "expm1 log1p log2 log10 exp2 cbrt floor ceil trunc rint copysign signbit hypot "
        "arctan2 power fmod erf erfc gammaln",
    }.items()
    for name in names.split()
}
_FACTORIZATIONS = frozenset({"cholesky", "solve", "solve_triangular", "slogdet"})
# One thread factorizes a small matrix sooner than cuSOLVER can be called.
_LARGEST_OWN_MATRIX, _MOST_OWN_COLUMNS = 12, 64
# CuPy will not put a call of cuBLAS in a graph, so a call must repay cutting the graph in two.
_LEAST_LIBRARY_PRODUCT = 1 << 24
_LEAST_REUSE = 8
# A kernel gives each running total to one thread, while CuPy scans in parallel.
_LONGEST_RUNNING_TOTAL = 512


def runs_on_cupy(equation: Equation) -> bool:
    name, types = equation.primitive.name, [x.type for x in (*equation.inputs, *equation.outputs)]
    if name in ("sum", "prod", "cumsum", "cumprod") and types[0].dtype == np.float16:
        return False
    return all(type.size for type in types) and types[0].dtype.kind in _KINDS.get(name, "")


def prefers_call(equation: Equation) -> bool:
    """Whether an equation is better left to its rule, on CuPy or the host, than lowered."""
    name, params = equation.primitive.name, equation.params
    if equation.primitive in FOREIGN_RULES:  # A C function cannot be given a GPU's memory.
        return True
    if name in _FACTORIZATIONS:
        extents = [n for x in equation.inputs for n in x.type.shape[-2:]]
        is_small = min(extents) and equation.inputs[0].type.shape[-1] <= _LARGEST_OWN_MATRIX
        return not is_small or max(extents) > _MOST_OWN_COLUMNS
    if name in ("cumsum", "cumprod"):
        length = equation.inputs[0].type.shape[params["axis"]]
        return length > _LONGEST_RUNNING_TOTAL and runs_on_cupy(equation)
    if name != "contract" or not runs_on_cupy(equation):
        return False
    x, y, out = (atom.type for atom in (*equation.inputs, *equation.outputs))
    work = math.prod(label_extents(x, y, params["left"], params["right"]).values())
    return work >= max(_LEAST_LIBRARY_PRODUCT, _LEAST_REUSE * max(x.size, y.size, out.size))


def is_on_host(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic))


def upload(cupy: Any, value: Any) -> Any:
    """A NumPy value on the current GPU, where what was broadcast still takes no memory."""
    if not is_on_host(value):
        return value
    copy = cupy.array(np.asarray(compact(value), order="C"))
    return copy if copy.shape == value.shape else cupy.broadcast_to(copy, value.shape)


def download(value: Any) -> Any:
    return value if is_on_host(value) else value.get()[()]


def _update_slice(cupy: Any, x: Any, update: Any, *starts: Any, steps: Any, mode: str) -> Any:
    x, key = x.copy(), window(starts, update.shape, steps)
    x[key] = x[key] + update if mode == "add" else update
    return x


def _solve_triangular(cupy: Any, a: Any, b: Any, lower: bool) -> Any:
    if (a.diagonal(0, -2, -1) == 0).any():  # cuBLAS would divide by it.
        raise np.linalg.LinAlgError("Singular matrix.")
    return importlib.import_module("cupyx.scipy.linalg").solve_triangular(a, b, lower=lower)


def _fft(cupy: Any, x: Any, kind: str, axis: int, length: int, norm: str) -> Any:
    if kind == "irfft":
        # NumPy ignores the imaginary parts of the constant term and of the one at half the length.
        # cuFFT's result is undefined unless they are zero, and in a gradient they are not.
        x = x.copy()
        for term in (0,) if length % 2 else (0, length // 2):
            key = (*[slice(None)] * axis, slice(term, term + 1))
            x[key] = x[key].real
    return getattr(np.fft, kind)(x, length, axis, norm)


# For the primitives whose NumPy rules make arrays of NumPy's own, or are tuned for a CPU.
_RULES: dict[str, Callable[..., Any]] = {
    "broadcast": lambda cupy, x, shape: cupy.broadcast_to(x, shape),
    "reshape": lambda cupy, x, shape: x.reshape(shape),
    "convert": lambda cupy, x, to: x.astype(to),
    "argsort": lambda cupy, x, axis: np.argsort(x, axis, kind="stable"),
    "fft": _fft,
    "update_slice": _update_slice,
    "solve_triangular": _solve_triangular,
}
_PROBLEMS = {"cholesky": "Matrix is not positive definite.", "solve": "Singular matrix."}


class Rule:
    """One equation as a function of CuPy's arrays or NumPy's. What CuPy lacks, the host does."""

    def __init__(self, cupy: Any, equation: Equation) -> None:
        primitive, params = equation.primitive, equation.params
        self.cupy, self.equation, self.uses_cupy = cupy, equation, runs_on_cupy(equation)
        self.on_host = self.on_cupy = primitive.specialized(
            [x.type for x in equation.inputs], params
        )
        if primitive.name in _RULES:
            self.on_cupy = partial(_RULES[primitive.name], cupy, **params)
        # The starts of a slice are read by Python.
        self.arrays = {"slice": 1, "update_slice": 2}.get(primitive.name, len(equation.inputs))

    def __call__(self, values: Sequence[Any]) -> Sequence[Any]:
        primitive, arrays = self.equation.primitive, values[: self.arrays]
        if not self.uses_cupy or all(map(is_on_host, arrays)):
            results = self.on_host(*map(download, values))
            return results if primitive.multiple_outputs else [results]
        operands = [_operand(self.cupy, x, isinstance(self.on_cupy, np.ufunc)) for x in arrays]
        operands += map(download, values[self.arrays :])
        results = self.checked(operands) if primitive.may_fail else self.on_cupy(*operands)
        pairs = zip(results if primitive.multiple_outputs else [results], self.equation.outputs)
        return [x.astype(var.type.dtype, copy=False) for x, var in pairs]

    def checked(self, operands: Sequence[Any]) -> Any:
        """Unless it is asked, CuPy does not look at whether cuSOLVER has failed."""
        try:
            with importlib.import_module("cupyx").errstate(linalg="raise"):
                return self.on_cupy(*operands)
        except np.linalg.LinAlgError as error:
            problem = _PROBLEMS.get(self.equation.primitive.name, str(error))
            raise np.linalg.LinAlgError(problem) from error


def _operand(cupy: Any, value: Any, takes_scalars: bool) -> Any:
    if takes_scalars and is_on_host(value) and compact(value).size == 1:
        return value.flat[0]  # It travels with the launch.
    return upload(cupy, value)
