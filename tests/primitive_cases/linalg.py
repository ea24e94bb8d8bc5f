from functools import partial

import numpy as np

from fgrad.primitives import linalg
from primitive_cases import LAPACK_DTYPES, Case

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
        linalg.cholesky,
        lambda a: linalg.cholesky(hermitian(a)),
        lambda a: np.linalg.cholesky(hermitian(a)),
    ),
    case(linalg.slogdet, linalg.slogdet, np.linalg.slogdet),
]
