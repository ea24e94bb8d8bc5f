"""Functions of a matrix."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.numpy.arguments import one_of, require
from fgrad.numpy.composite import Weak
from fgrad.numpy.linalg.operands import same_stacks, square_matrices
from fgrad.primitives import linalg, matrix_functions
from fgrad.primitives.elementwise import convert, imag, real
from fgrad.scipy.linalg.options import scipy_composite


@scipy_composite
def expm(A: Array) -> Any:
    return matrix_functions.expm(square_matrices("expm", A))


@scipy_composite
def expm_frechet(
    A: Array, E: Array, method: Any = None, compute_expm: bool = True, check_finite: bool = False
) -> Any:
    one_of("method", method, None, "SPS", "blockEnlarge")
    require(A.shape == E.shape, f"expm_frechet: shapes {A.shape} and {E.shape} differ.")
    a, e = same_stacks(square_matrices("expm_frechet", A), square_matrices("expm_frechet", E))
    derivative = matrix_functions.expm(a, e)
    return (expm(A), derivative) if compute_expm else derivative


def _complex_matrices(name: str, a: Array) -> Array:
    a = square_matrices(name, a)
    return convert(a, np.promote_types(a.dtype, np.complex64))


@scipy_composite
def sqrtm(A: Array) -> Any:
    """The principal square root. It is always complex; take `.real` if you know that it is real."""
    return matrix_functions.sqrtm(_complex_matrices("sqrtm", A))


@scipy_composite
def logm(A: Array) -> Any:
    """The principal logarithm. It is always complex; take `.real` if you know that it is real."""
    return matrix_functions.logm(_complex_matrices("logm", A))


@scipy_composite
def fractional_matrix_power(A: Array, t: Weak) -> Any:
    """The principal power of an invertible matrix, always complex. `t` is differentiable too."""
    return expm(logm(A) * linalg.per_matrix(t) if t.ndim else logm(A) * t)


def _even_and_odd(name: str, a: Array, circular: bool) -> tuple[Array, Array]:
    """The cosine and the sine, circular or hyperbolic."""
    a = square_matrices(name, a)
    unit = 1j if circular else 1
    ahead = expm(a * unit)
    if circular and a.dtype.kind != "c":
        return real(ahead), imag(ahead)
    behind = expm(a * -unit)
    return (ahead + behind) * 0.5, (ahead - behind) * (0.5 / unit)


@scipy_composite
def cosm(A: Array) -> Array:
    return _even_and_odd("cosm", A, circular=True)[0]


@scipy_composite
def sinm(A: Array) -> Array:
    return _even_and_odd("sinm", A, circular=True)[1]


@scipy_composite
def tanm(A: Array) -> Any:
    return linalg.solve(*_even_and_odd("tanm", A, circular=True))


@scipy_composite
def coshm(A: Array) -> Array:
    return _even_and_odd("coshm", A, circular=False)[0]


@scipy_composite
def sinhm(A: Array) -> Array:
    return _even_and_odd("sinhm", A, circular=False)[1]


@scipy_composite
def tanhm(A: Array) -> Any:
    return linalg.solve(*_even_and_odd("tanhm", A, circular=False))
