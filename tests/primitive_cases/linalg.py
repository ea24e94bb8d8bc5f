from functools import partial

import numpy as np

import fgrad.numpy as fnp
from fgrad.primitives import (
    determinant,
    fourier,
    least_squares,
    linalg,
    resolvent,
    spectra,
    ties,
    triangular_factors,
)
from primitive_cases import COMPLEX, LAPACK_DTYPES, Case, shaped

SIZES = [(3,), (1,), (2, 5), (53,), (0, 2)]


def dominant(sample, *shape):
    size = shape[-1]
    return sample(*shape, size) / size + 3 * np.eye(size, dtype=sample.dtype)


def hermitian(a):
    return a + a.conj().mT


def case(primitive, function, numpy, columns=None, **options):
    def operands(shape, sample):
        return [dominant(sample, *shape), *([sample(*shape, columns)] if columns else [])]

    makers = [partial(operands, shape) for shape in SIZES]
    return Case(primitive, function, numpy, makers, LAPACK_DTYPES, "sum", rough=False, **options)


def small(primitive, function, numpy, *shapes, dtypes=LAPACK_DTYPES, **options):
    """A case whose first operand has well separated eigenvalues and singular values."""

    def operands(sample):
        a, *rest = shaped(*shapes)(sample)
        ramp = np.eye(*a.shape[-2:]) * np.arange(1, a.shape[-1] + 1)
        return [(a / 8 + ramp).astype(a.dtype), *rest]

    return Case(primitive, function, numpy, [operands], dtypes, "sum", rough=False, **options)


def phase_free(w, *vectors):
    return [w, *(v[..., :1, :].conj() * v for v in vectors)]


def from_factors(core, s, u, vh):
    return vh.conj().mT @ core @ u.conj().mT


def resolved(a, b):
    """Column j solves `(a - w[j]) y = b` without the j-th eigenvector."""
    a = hermitian(a)
    w, v = spectra.eigh(a, lower=True, vectors=True)
    gaps = w[:, None] - w + np.diag(np.full(len(w), np.inf, w.dtype))
    return resolvent.resolvent(a, v, v.conj(), b, 1 / gaps)


def solved_by_columns(a, b):
    wide = hermitian(a).astype(np.promote_types(a.dtype, float))
    shifted = wide - np.linalg.eigvalsh(wide)[:, None, None] * np.eye(len(a))
    return np.einsum("jik,kj->ij", np.linalg.pinv(shifted, 1e-9), b).astype(a.dtype)


def transform(kind, dtypes, length):
    given = length // 2 + 1 if kind == "irfft" else length
    return Case(
        fourier.fft,
        partial(fourier.fft, kind=kind, axis=0, length=length, norm="backward"),
        partial(getattr(np.fft, kind), n=length, axis=0),
        [shaped((given, 2)), shaped((given, 0))],
        dtypes,
        "sum",
        rough=False,
        label=f"{kind}{length}",
    )


CASES = [
    case(linalg.solve, linalg.solve, np.linalg.solve, 2),
    *(
        case(
            linalg.solve_triangular,
            partial(linalg.solve_triangular, lower=triangle is np.tril),
            lambda a, b, triangle=triangle: np.linalg.solve(triangle(a), b),
            2,
            label=triangle.__name__,
        )
        for triangle in (np.tril, np.triu)
    ),
    case(
        triangular_factors.cholesky,
        lambda a: triangular_factors.cholesky(hermitian(a)),
        lambda a: np.linalg.cholesky(hermitian(a)),
    ),
    case(linalg.slogdet, linalg.slogdet, np.linalg.slogdet),
    small(linalg.with_tangent_of, lambda a: linalg.with_tangent_of(a, a + 1), np.copy, (2, 2)),
    small(ties.watched, lambda a: ties.watched(a[0].real, a, a), lambda a: [a[0].real, a], (3, 3)),
    small(
        ties.marked_tangents,
        lambda a: ties.marked_tangents(a, a[0].real, a[1].real, a, 2 * a),
        lambda a: [a[1].real, 2 * a],
        (3, 3),
        smooth=False,
    ),
    small(
        ties.marked_cotangents,
        lambda a: ties.marked_cotangents(a[0].real, a[1].real, a, 2 * a),
        lambda a: [abs(a * 0).astype(a.dtype), a[1].real, 2 * a],
        (3, 3),
        smooth=False,
    ),
    small(determinant.det, determinant.det, np.linalg.det, (2, 4, 4)),
    small(
        determinant.adjugate,
        determinant.adjugate,
        lambda a: np.linalg.det(a)[..., None, None] * np.linalg.inv(a),
        (2, 4, 4),
    ),
    small(
        spectra.eigh,
        lambda a: phase_free(*spectra.eigh(hermitian(a), lower=True, vectors=True)),
        lambda a: phase_free(*np.linalg.eigh(hermitian(a))),
        (2, 3, 3),
    ),
    small(
        spectra.eig,
        lambda a: phase_free(*spectra.eig(a, vectors=True)),
        lambda a: [x.astype(np.result_type(a, 1j)) for x in phase_free(*np.linalg.eig(a))],
        (3, 3),
    ),
    small(
        spectra.svd,
        lambda a: phase_free(*spectra.svd(a, full=True, vectors=True)[:2]),
        lambda a: phase_free(*np.linalg.svd(a)[1::-1]),
        (2, 4, 3),
    ),
    small(resolvent.resolvent, resolved, solved_by_columns, (3, 3), (3, 3)),
    small(
        triangular_factors.qr,
        partial(triangular_factors.qr, mode="reduced"),
        np.linalg.qr,
        (2, 4, 3),
    ),
    small(
        least_squares.pinv_factors,
        lambda a: from_factors(*least_squares.truncated(a)),
        np.linalg.pinv,
        (2, 3, 4),
    ),
    small(
        least_squares.lstsq,
        lambda a, b: least_squares.lstsq(a, b, fnp.asarray(1e-5))[::2],
        lambda a, b: np.linalg.lstsq(a, b)[::3],
        (4, 3),
        (4, 2),
    ),
    transform("fft", COMPLEX, 5),
    transform("rfft", ("float32", "float64"), 6),
    transform("irfft", COMPLEX, 6),
]
