import numpy as np
import scipy.linalg

from fgrad.primitives import matrix_functions, scipy_factors
from primitive_cases import COMPLEX
from primitive_cases.linalg import small


def order_of_rows(a):
    return scipy_factors.row_order(scipy_factors.lu(a[::-1], ordered=False)[1], rows=len(a))


def as_bands(a):
    """Three bands with a dominant diagonal."""
    return a / 8 + np.array([[0], [3], [0]], np.int8)


CASES = [
    small(
        scipy_factors.lu,
        lambda a: scipy_factors.lu(a[::-1], ordered=False),
        lambda a: scipy.linalg.lu_factor(a[::-1]),
        (4, 3),
    ),
    small(
        scipy_factors.row_order,
        order_of_rows,
        lambda a: np.argsort(scipy.linalg.lu(a[::-1], p_indices=True)[0]),
        (4, 4),
        smooth=False,
    ),
    small(
        scipy_factors.pivoted_qr,
        lambda a: scipy_factors.pivoted_qr(a, mode="reduced")[:2],
        lambda a: scipy.linalg.qr(a, mode="economic", pivoting=True)[:2],
        (4, 3),
    ),
    small(
        scipy_factors.sylvester,
        lambda a, b, q: scipy_factors.sylvester(a, b / 8, q),
        lambda a, b, q: scipy.linalg.solve_sylvester(a, b / 8, q),
        (3, 3),
        (2, 2),
        (3, 2),
    ),
    small(
        scipy_factors.solve_banded,
        lambda a, b: scipy_factors.solve_banded(as_bands(a), b, upper=1),
        lambda a, b: scipy.linalg.solve_banded((1, 1), as_bands(a), b),
        (3, 5),
        (5, 2),
    ),
    small(matrix_functions.expm, matrix_functions.expm, scipy.linalg.expm, (2, 3, 3)),
    small(
        matrix_functions.sqrtm, matrix_functions.sqrtm, scipy.linalg.sqrtm, (3, 3), dtypes=COMPLEX
    ),
    small(
        matrix_functions.logm,
        matrix_functions.logm,
        lambda a: scipy.linalg.logm(a).astype(a.dtype),
        (3, 3),
        dtypes=COMPLEX,
    ),
]
