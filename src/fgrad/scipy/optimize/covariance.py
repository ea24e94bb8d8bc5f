"""The covariance of fitted parameters, for the methods where SciPy would take a pseudo-inverse.

That gives no variance to what the data do not determine, nor to a parameter in small units.
"""

import numpy as np

from fgrad.scipy.optimize.layout import Vector

_EPSILON = float(np.finfo(float).eps)
# A parameter is undetermined if more than this share of it lies in directions without effect.
_ROUNDING = 1e-12


def covariance(jacobian: Vector, variance: float) -> Vector:
    """From the residuals' Jacobian and variance. Undetermined parameters get infinite entries."""
    units = np.ldexp(1.0, np.frexp(abs(jacobian).max(axis=0))[1])  # Powers of two lose no digit.
    _, sizes, directions = np.linalg.svd(jacobian / units, full_matrices=False)
    kept = sizes > _EPSILON * max(jacobian.shape) * sizes[0]
    is_free = 1 - (directions[kept] ** 2).sum(axis=0) > _ROUNDING
    with np.errstate(all="ignore"):
        factor = directions[kept] / sizes[kept, None] / units
        matrix: Vector = variance * (factor.T @ factor)
    matrix[is_free] = matrix[:, is_free] = np.inf
    return matrix if np.isfinite(variance) else np.full_like(matrix, np.inf)
