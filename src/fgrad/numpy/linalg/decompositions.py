"""Factorizations, eigenvalues and singular values."""

from typing import Any, NamedTuple

from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.numpy.arguments import one_of
from fgrad.numpy.linalg.operands import matrices, square_matrices
from fgrad.primitives import linalg, spectra, triangular_factors
from fgrad.primitives.elementwise import convert, select
from fgrad.primitives.indexing import take_along_axis
from fgrad.primitives.reductions import argsort_p
from fgrad.primitives.shapes import broadcast, flip_axis
from fgrad.primitives.ties import watched


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _hermitian_input(name: str, a: Array, symmetrize: bool) -> Array:
    a = square_matrices(name, a)
    return linalg.hermitian_part(a) if symmetrize else a


@operation(1)
def _cholesky(a: Array, upper: bool, symmetrize: bool) -> Any:
    a = _hermitian_input("cholesky", a, symmetrize)
    factor = triangular_factors.cholesky(linalg.adjoint(a) if upper else a)
    return linalg.adjoint(factor) if upper else factor


def cholesky(a: Any, /, *, upper: bool = False, symmetrize_input: bool = False) -> Any:
    """Like NumPy's. The derivative takes `a` to stay Hermitian, so gradients are Hermitian too."""
    return _cholesky(a, bool(upper), bool(symmetrize_input))


@operation(1)
def _qr(a: Array, mode: str) -> Any:
    one_of("mode", mode, "reduced", "complete", "r", "raw")
    factors = triangular_factors.qr(matrices("qr", a), mode=mode)
    if mode == "raw":
        return tuple(factors)
    return factors[0] if mode == "r" else QRResult(*factors)


def qr(a: Any, mode: str = "reduced") -> Any:
    return _qr(a, mode)


@operation(1)
def _eigh(a: Array, triangle: str, vectors: bool, symmetrize: bool) -> Any:
    lower = one_of("UPLO", triangle.upper(), "L", "U") == "L"
    a = _hermitian_input("eigh" if vectors else "eigvalsh", a, symmetrize)
    outputs = spectra.eigh(a, lower=lower, vectors=vectors)
    return EighResult(*watched(*outputs, a)) if vectors else outputs[0]


def eigh(a: Any, UPLO: str = "L", *, symmetrize_input: bool = False) -> Any:
    """Like NumPy's. The derivative takes `a` to stay Hermitian, so gradients are Hermitian too."""
    return _eigh(a, UPLO, True, bool(symmetrize_input))


def eigvalsh(a: Any, UPLO: str = "L", *, symmetrize_input: bool = False) -> Any:
    return _eigh(a, UPLO, False, bool(symmetrize_input))


@operation(1)
def _eig(a: Array, vectors: bool) -> Any:
    a = square_matrices("eig" if vectors else "eigvals", a)
    outputs = spectra.eig(a, vectors=vectors)
    return EigResult(*watched(*outputs, convert(a, outputs[0].dtype))) if vectors else outputs[0]


def eig(a: Any) -> Any:
    """Like NumPy's, but always complex."""
    return _eig(a, True)


def eigvals(a: Any) -> Any:
    """Like NumPy's, but always complex."""
    return _eig(a, False)


def _hermitian_svd(a: Array, vectors: bool) -> Any:
    w, *rest = spectra.eigh(a, lower=True, vectors=vectors)
    w, *rest = watched(w, *rest, a) if vectors else [w]
    axis = w.ndim - 1
    order = flip_axis(argsort_p(abs(w), axis=axis), axis)
    w = take_along_axis(w, order, axis)
    signs = select(w < 0, -1, w.dtype.type(1))
    if not vectors:
        return w * signs
    u = take_along_axis(rest[0], broadcast(linalg.as_row(order), a.shape), axis + 1)
    return SVDResult(u, w * signs, linalg.adjoint(u * linalg.as_row(signs)))


@operation(1)
def _svd(a: Array, full: bool, vectors: bool, hermitian: bool) -> Any:
    a = matrices("svd", a, square=hermitian)
    if hermitian:
        return _hermitian_svd(a, vectors)
    if not vectors:
        return spectra.singular_values(a)
    s, u, vh = spectra.svd(a, full=full, vectors=True)
    s, u, v = watched(s, u, linalg.adjoint(vh), a)
    return SVDResult(u, s, linalg.adjoint(v))


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    return _svd(a, bool(full_matrices), bool(compute_uv), bool(hermitian))


def svdvals(x: Any, /) -> Any:
    return _svd(x, False, False, False)
