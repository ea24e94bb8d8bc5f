"""Generated products, factorizations and solves, at sizes on both sides of every tile."""

import numpy as np
import pytest
import scipy.linalg

import fgrad
from fgrad.scipy.linalg import solve_triangular

DTYPES = [(np.float64, 1e-10), (np.float32, 2e-3)]


def close(actual, expected, tolerance):
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 9), (5, 7, 3), (33, 129, 10), (130, 300, 257), (9, 5000, 6)]
)
def test_products_in_every_orientation(sizes, dtype, tolerance):
    rng, (m, k, n) = np.random.default_rng(0), sizes
    shapes = [(m, k), (k, m), (k, n), (n, k), (3, m, k)]
    arguments = [rng.normal(size=shape).astype(dtype) for shape in shapes]

    def products(a, at, b, bt, stack):
        return a @ b, at.T @ b, a @ bt.T, (at.T @ bt.T).T, stack @ b, a @ b[:, 0], a[0] @ b

    for actual, expected in zip(fgrad.jit(products)(*arguments), products(*arguments)):
        close(actual, expected, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(
    ("batch", "size", "columns"),
    [
        ((), 1, 1),
        ((7,), 2, 3),
        ((2, 2), 3, 1),
        ((), 5, 2),
        ((3,), 13, 5),
        ((), 64, 64),
        ((), 101, 27),
    ],
)
def test_factorizations_and_solves(batch, size, columns, dtype, tolerance):
    rng = np.random.default_rng(1)
    a = rng.normal(size=(*batch, size, size)) + 3 * size**0.5 * np.eye(size)[::-1]
    b = rng.normal(size=(*batch, size, columns)).astype(dtype)
    a, positive = a.astype(dtype), (a @ a.mT).astype(dtype)

    def all_of(a, positive, b, triangular):
        sides = [triangular(positive, b, lower=lower) for lower in (True, False)]
        return np.linalg.cholesky(positive), np.linalg.solve(a, b), *np.linalg.slogdet(a), *sides

    results = fgrad.jit(all_of, static_argnums=3)(a, positive, b, solve_triangular)
    reference = lambda a, b, lower: np.vectorize(
        lambda a, b: scipy.linalg.solve_triangular(a, b, lower=lower),
        signature="(n,n),(n,m)->(n,m)",
    )(a, b)
    for actual, expected in zip(results, all_of(a, positive, b, reference), strict=True):
        close(actual, expected, tolerance)


def test_singular_matrices_raise_as_in_numpy():
    singular = np.array([[1.0, 2], [2, 4]])
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)Singular.*test_routines\.py"):
        fgrad.jit(lambda a: np.linalg.solve(a, a[0]))(singular)
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        fgrad.jit(np.linalg.cholesky)(-np.eye(9))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        fgrad.jit(solve_triangular)(np.triu(singular, 1), np.ones(2))
    assert [float(x) for x in fgrad.jit(np.linalg.slogdet)(singular)] == [0, -np.inf]


@np.errstate(all="ignore")
def test_slogdet_of_nan_infinite_and_subnormal_elements():
    slogdet = fgrad.jit(np.linalg.slogdet)
    np.testing.assert_array_equal(slogdet(np.array([[1, 0], [np.nan, 2]])), [1, np.nan])
    np.testing.assert_array_equal(slogdet(np.array([[2, 0], [np.inf, 2]])), [0, -np.inf])
    np.testing.assert_allclose(slogdet(np.array([[0, 2], [3e-309, 2]])), [-1, np.log(6e-309)])
