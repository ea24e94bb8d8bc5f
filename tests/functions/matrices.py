"""Matrices to draw, and ways to compare factorizations that are not unique."""

import numpy as np

from functions.table import Data, normal

MATRIX_DTYPES = "dfDFl"


def _dominant(rng, shape, dtype):
    if dtype.kind == "i":
        return normal(rng, shape, dtype) + 50 * np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1)
    ramp = np.linspace(2, 5, shape[-1])
    return normal(rng, shape, dtype) / (2 * max(*shape[-2:], 1)) + np.eye(*shape[-2:]) * ramp


def matrix(shape="n n", dtypes=MATRIX_DTYPES):
    """Well conditioned, with eigenvalues that are apart and in the right half-plane."""
    return Data(shape, _dominant, dtypes)


def general(shape="m n", dtypes=MATRIX_DTYPES):
    return Data(shape, normal, dtypes)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def hermitian(function, a, *args, **kwargs):
    """Call with a Hermitian first argument."""
    return function(a + adjoint(a), *args, **kwargs)


def eigenpairs(function, *args, **kwargs):
    w, v = hermitian(function, *args, **kwargs)
    return w, v * v[..., :1, :].conj()


def singular_triples(function, *args, **kwargs):
    u, s, vh = function(*args, **kwargs)
    count = s.shape[-1]
    rest = [x[..., count:] @ adjoint(x[..., count:]) for x in (u, adjoint(vh))]
    u, v = u[..., :count], adjoint(vh)[..., :count]
    return s, u * v[..., :1, :].conj(), v * u[..., :1, :].conj(), *rest


def complete_factors(function, a, **kwargs):
    q, r = function(a, **kwargs)
    rest = q[..., a.shape[-1] :]
    return q[..., : a.shape[-1]], rest @ adjoint(rest), r


def as_complex(function):
    """A judge whose results are complex even where their values are real."""

    def judge(*args, **kwargs):
        result = function(*args, **kwargs)
        widened = lambda x: x.astype(np.result_type(x, 1j))
        return tuple(map(widened, result)) if isinstance(result, tuple) else widened(result)

    return judge
