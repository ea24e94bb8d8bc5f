import numpy as np
import scipy.linalg

import fgrad.scipy.linalg
from functions.matrices import (
    adjoint,
    as_complex,
    complete_factors,
    eigenpairs,
    general,
    hermitian,
    matrix,
    singular_triples,
)
from functions.table import INEXACT, READS_LITTLE, Data, area, between, normal, number

plain_row = area("fgrad.scipy.linalg", "scipy.linalg")


def least_squares(a, b):
    """SciPy 1.18 gives the residuals of a complex system a complex dtype."""
    x, residuals, *rest = scipy.linalg.lstsq(a, b)
    return x, np.real(residuals), *rest


def row(*args, **kwargs):
    """SciPy's results for empty matrices differ from one function and release to the next."""
    return plain_row(*args, **kwargs).but(shortest=1)


def square(shape="n n"):
    return matrix(shape, "dD")


def factored(solver, a, b, **kwargs):
    """Each library factorizes for its own solver."""
    library = scipy.linalg if solver.__module__.startswith("scipy") else fgrad.scipy.linalg
    if solver.__name__ == "lu_solve":
        return solver(library.lu_factor(a[::-1]), b, **kwargs)
    return solver(library.cho_factor(a + adjoint(a), **kwargs), b)


def pencil(function, a, b, **kwargs):
    return eigenpairs(function, a, b + adjoint(b), **kwargs)


def left_and_right(function, a, b):
    w, *vectors = function(a, b, left=True)
    order = np.argsort(w.real)
    return w[order], *((v * v[:1].conj())[:, order] for v in vectors)


def of_rank_two(function, a, b):
    basis = function(a @ b)
    return basis @ adjoint(basis)


def bands(rng, shape, dtype):
    return normal(rng, shape, dtype) + 12 * (np.arange(shape[0]) == 1)[:, None]


def contracted(function, a, q, **kwargs):
    return function(a / 8, q, **kwargs)


ROWS = [
    row("solve", matrix(), matrix("n k")),
    row("solve", square(), square("n k"), assume_a="pos").but(call=hermitian),
    row("solve", square(), general("n", "dD"), assume_a="her", lower=True).but(call=hermitian),
    row(
        "solve", matrix(dtypes="d"), general("n", "d"), assume_a="upper triangular", transposed=True
    ),
    row("solve", square(), general("n", "dD"), assume_a="tridiagonal").but(
        slow_gradient=READS_LITTLE
    ),
    row("solve", square(), general("n", "dD"), assume_a="diagonal").but(slow_gradient=READS_LITTLE),
    row("solve_triangular", matrix(), matrix("n k"), trans="C", lower=True),
    row("solve_triangular", square(), general("n", "dD"), unit_diagonal=True, check_finite=True),
    row("cho_solve", square(), general("n", "dD")).but(call=factored),
    row("cho_solve", square(), square("n k"), lower=True).but(call=factored),
    row("lu_solve", square(), general("n", "dD")).but(call=factored),
    row("lu_solve", square(), square("n k"), trans=2).but(call=factored),
    row("solve_banded", (2, 1), Data("4 n", bands, "dD"), general("n k", "dD")).but(shortest=2),
    row("solve_sylvester", square("m m"), square(), general("m n", "d")),
    row("solve_continuous_lyapunov", square(), general("n n", "d")),
    row("solve_discrete_lyapunov", square(), general("n n", "d")).but(call=contracted),
    row("solve_discrete_lyapunov", square(), general("n n", "d"), method="bilinear").but(
        call=contracted
    ),
    row("inv", matrix("b n n")),
    row("det", general("b n n")),
    row("norm", general("m n", "dD"), 1),
    row("norm", general("n", "dDl")),
    row("lstsq", square("5 3"), general("5", "dD")).but(reference=least_squares, large=0),
    row("lstsq", matrix("m n", "d"), general("m k", "d")),
    row("pinv", matrix("m n"), atol=0.1, rtol=0.6, return_rank=True),
    row("pinvh", matrix()).but(call=hermitian),
    row("cholesky", matrix()).but(call=hermitian),
    row("cho_factor", matrix()).but(call=lambda function, a: np.triu(hermitian(function, a)[0])),
    row("lu_factor", general("m n", INEXACT)).but(tolerance=4),
    row("lu", general("b m n", INEXACT)).but(tolerance=4, shortest=2),
    row("lu", general("n m", "dD"), permute_l=True),
    row("lu", general("n n", "dD"), p_indices=True).but(shortest=2),
    row("qr", general("5 3")).but(call=complete_factors, large=0),
    row("qr", general("m n", "dD"), mode="economic", pivoting=True),
    row("qr", general("n m"), mode="r").but(tolerance=4),
    row("svd", general("m n", "dD")).but(call=singular_triples),
    row("svdvals", general("m n")),
    row("polar", matrix("m n")),
    row("polar", square("n m"), "left"),
    row("orth", square("4 2"), square("2 3")).but(call=of_rank_two, abstract=False, large=0),
    row("null_space", square("3 2"), square("2 5")).but(call=of_rank_two, abstract=False, large=0),
    row("eigh", general("n n", "dD"), lower=False, subset_by_index=(0, 0)).but(call=eigenpairs),
    *(row("eigh", general("n n", "dD"), square(), type=type).but(call=pencil) for type in (1, 3)),
    row("eigvalsh", general("n n")).but(call=hermitian),
    row(
        "eig",
        square(),
        Data("n n", lambda rng, shape, dtype: np.eye(*shape) + normal(rng, shape, dtype) / 50, "d"),
    ).but(call=left_and_right, reference=as_complex(scipy.linalg.eig)),
    row("eigvals", general("n n", "dD")),
    row("expm", general("b n n", INEXACT)).but(tolerance=4),
    row("expm_frechet", general("n n", "dD"), general("n n", "dD")).but(large=10_000),
    *(
        row(name, square()).but(reference=as_complex(getattr(scipy.linalg, name)), large=10_000)
        for name in ("sqrtm", "logm")
    ),
    row("fractional_matrix_power", square(), between(0.2, 0.8, "", "d")).but(
        reference=as_complex(scipy.linalg.fractional_matrix_power), large=10_000
    ),
    *(
        row(name, general("n n", "dD")).but(tolerance=4, large=10_000)
        for name in ("cosm", "sinm", "tanm", "coshm", "sinhm", "tanhm")
    ),
    plain_row("block_diag", number("a b"), number("c"), number("")),
    plain_row("toeplitz", number("a"), number("b")).but(large=500),
    row("toeplitz", number("a")).but(large=500),
    row("hankel", number("a"), number("b")).but(large=500),
    row("hankel", number("a")).but(large=500),
    row("circulant", number("b a")).but(large=2500),
    row("companion", between(1, 3, "a", "dfl")).but(shortest=2, large=500),
    row("khatri_rao", number("a c"), number("b c")).but(large=10_000),
]
