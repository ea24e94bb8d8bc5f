"""The exponential, logarithm and square root of a matrix. Importing this module needs SciPy.

No rule here uses eigenvectors, so repeated eigenvalues and defective matrices are like any others.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # It imports scipy.linalg when that is first used, which takes a while.

from fgrad.primitives.linalg import one_at_a_time, with_derivatives
from fgrad.primitives.scipy_factors import narrowed, product, sylvester

# From this size on, SciPy's own derivative beats the exponential of a matrix of twice the size.
_FRECHET_SIZE = 40


def _by_blocks(function: Callable[[Any], Any], a: Any, *directions: Any) -> Any:
    """A function of `[[a, e], [0, a]]` has its derivative along `e` in the upper right corner."""
    if not directions:
        return function(a)
    e, *others = directions
    size, zeros = a.shape[-1], np.zeros_like(a)
    # A large direction would make the whole look large, and cost accuracy.
    scale = np.abs(e).max((-2, -1), keepdims=True) * size
    scale[scale == 0] = 1
    doubled = [
        np.block([[x, y], [zeros, x]]) for x, y in [(a, e / scale), *((x, zeros) for x in others)]
    ]
    return _by_blocks(function, *doubled)[..., :size, size:] * scale


def _block_exponential(blocks: Any) -> Any:
    """SciPy treats triangular matrices by a formula that cancels where neighbouring eigenvalues
    nearly agree, as they do in blocks. An element too small to matter steers it away."""
    triangular = ~np.tril(blocks, -1).any((-2, -1))
    blocks[..., -1, 0] += triangular * np.finfo(blocks.dtype).tiny
    return scipy.linalg.expm(blocks)


def _expm(a: Any, *directions: Any) -> Any:
    if not a.size:
        return np.zeros_like(a)
    if not directions:
        return scipy.linalg.expm(a)
    if len(directions) > 1 or a.shape[-1] < _FRECHET_SIZE or not np.isfinite(a).all():
        return _by_blocks(_block_exponential, a, *directions)
    out = np.empty(a.shape, a.dtype)
    for index in np.ndindex(a.shape[:-2]):
        out[index] = scipy.linalg.expm_frechet(
            a[index], directions[0][index], compute_expm=False, check_finite=False
        )
    return out


def _logm(a: Any, *directions: Any) -> Any:
    out = np.full(a.shape, np.nan, a.dtype)
    for index in np.ndindex(a.shape[:-2]) if a.size else ():
        if not all(np.isfinite(x[index]).all() for x in (a, *directions)):
            continue
        # In triangular form, rounding cannot split an eigenvalue's copies across the branch cut.
        t, z = scipy.linalg.schur(narrowed(a[index]))
        t, z = (t, z) if t.dtype.kind == "c" else scipy.linalg.rsf2csf(t, z)
        turned = [product(z.conj().T, e[index], z) for e in directions]
        out[index] = product(z, _by_blocks(scipy.linalg.logm, t, *turned), z.conj().T)
    return out


expm = with_derivatives("expm", _expm, may_fail=False)
# The operands of these two are complex, since a real matrix need not have a real result.
logm = with_derivatives("logm", _logm)
sqrtm = one_at_a_time(
    "sqrtm",
    lambda a: a,
    lambda a: scipy.linalg.sqrtm(narrowed(a)) if np.isfinite(a).all() else np.nan,
    jvp=lambda tangents, root, a: sylvester(root, root, tangents[0]),
)
