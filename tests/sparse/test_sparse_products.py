"""Constant SciPy sparse matrices times arrays, judged by the dense products."""

import re

import numpy as np
import pytest
import scipy.sparse as sp

import fgrad
import fgrad.numpy as fnp
from judges import assert_close

FORMATS = ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"]
RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(6, 4)) * (RNG.random((6, 4)) < 0.4)
DENSE[1], DENSE[2] = 0, [1, 2, 3, 4]
X = RNG.normal(size=(4, 3))


def products(a, x):
    v = x[:, 0]
    return [a @ v, a @ x, a.dot(v), a.dot(x), v @ a.T, x.T @ a.T, a.T @ (a @ x), (a @ v) @ a]


def loss(a):
    return lambda x: sum(np.sum(np.sin(y)) for y in products(a, x))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_works_under_every_transform(format, kind):
    a = getattr(sp, f"{format}_{kind}")(DENSE)
    dense, stack = fnp.asarray(DENSE), np.stack([X, -2 * X])
    gradient = fgrad.grad(loss(dense))(X)
    assert_close(products(a, fnp.asarray(X)), products(DENSE, X))
    assert_close(fgrad.grad(loss(a))(X), gradient)
    assert_close(fgrad.jvp(loss(a), (X,), (X,))[1], np.sum(gradient * X))
    assert_close(fgrad.vmap(loss(a))(stack), fgrad.vmap(loss(dense))(stack))
    if kind == "array":
        assert_close(fgrad.jit(fgrad.grad(loss(a)))(X), gradient)
    variable = fgrad.Variable(X, requires_grad=True)
    loss(a)(variable).backward()
    assert_close(np.asarray(variable.grad), gradient)


def test_star_is_the_matrix_product_of_the_matrix_classes_only():
    a, v = sp.csr_matrix(DENSE), X[:, 0]
    assert_close(fgrad.jacfwd(lambda x: a * x)(v), DENSE)
    assert_close(fgrad.jacrev(lambda x: x * a.T)(v), DENSE)


@pytest.mark.parametrize(
    "use", [lambda a, x: a * x, lambda a, x: x * a, lambda a, x: a.multiply(x), lambda a, x: a + x]
)
def test_other_operators_raise_rather_than_drop_the_gradient(use):
    a = sp.csr_array(DENSE)
    with pytest.raises(TypeError):
        fgrad.grad(lambda x: use(a, x).sum())(DENSE)
    with pytest.raises((TypeError, RuntimeError)):
        use(a, fgrad.Variable(DENSE, requires_grad=True))


def test_sparse_vectors_single_rows_and_empty_matrices():
    v = np.array([0.0, 2, 0, -1])

    def f(x, make):
        row, vector, empty = make(v[None]), make(v), make(np.zeros((3, 4)))
        return [vector @ x, x.T @ vector, vector @ x[:, 0], row @ x[:, 0], empty @ x]

    for run in (f, fgrad.jit(f, static_argnums=1)):
        assert_close(run(fnp.asarray(X), sp.coo_array), f(X, np.asarray))


def test_repeated_entries_add_and_dtypes_promote():
    a = sp.coo_array(([1, 2, 4], ([0, 0, 1], [1, 1, 0])), (2, 2), np.int8)
    x = np.array([1, 10], np.float32)
    for result in (a @ fnp.asarray(x), fgrad.jit(lambda x: a @ x)(x)):
        assert result.dtype == np.float32 and result.tolist() == [30, 4]


def test_an_infinite_element_reaches_only_the_rows_that_read_it():
    a, x = sp.csr_array(DENSE), np.array([np.inf, 1, 2, 3])
    np.testing.assert_allclose(fgrad.jit(lambda x: a @ x)(x), a @ x)


def test_an_unselected_row_adds_nothing_to_the_gradient():
    a = sp.eye_array(2, format="csr")
    gradient = fgrad.grad(lambda x: np.where(x > 0, a @ np.sqrt(x), 0).sum())
    with np.errstate(all="ignore"):
        for run in (gradient, fgrad.jit(gradient)):
            assert run(np.array([4.0, 0.0])).tolist() == [0.25, 0]


@pytest.mark.parametrize("size", [5, 20_000])
def test_a_later_write_does_not_change_a_saved_backward_pass(size):
    a, x = sp.diags_array(np.full(size, 2.0), format="csr"), np.ones(size)
    pullback = fgrad.vjp(lambda x: a @ x, x)[1]
    variable = fgrad.Variable(x, requires_grad=True)
    total = (a @ variable).sum()
    a.data[:], a.indices[:] = 7, 0
    total.backward()
    assert (pullback(x)[0] == 2).all() and (np.asarray(variable.grad) == 2).all()
    assert fgrad.grad(lambda x: (a @ x).sum())(x)[0] == 7 * size


def test_compiled_products_do_not_return_to_python():
    pytest.importorskip("llvmlite")
    a = sp.random_array((3000, 3000), density=0.002, format="csr", random_state=0)

    def f(x):
        last = fgrad.scan(lambda y, _: (np.tanh(a @ y), None), x, None, length=3)[0]
        return np.sum(np.where(x > 0, last @ a, 0))

    x = np.linspace(-1, 1, 3000)
    report = fgrad.explain(fgrad.grad(f), x)
    assert "gather" in report.ir and not re.search(r"^\s*\[.*\] = ", report.kernels, re.MULTILINE)
    assert_close(fgrad.jit(fgrad.grad(f))(x), fgrad.grad(f)(x))


def test_a_compiled_step_on_variables():
    a, w = sp.csr_array(DENSE), fgrad.Parameter(X)
    fgrad.jit(lambda: (a @ w).sum().backward())()
    assert_close(np.asarray(w.grad), DENSE.T @ np.ones((6, 3)))


def test_bad_shapes_are_named():
    x = fnp.ones(5)
    with pytest.raises(ValueError, match=r"\(6, 4\) and \(5,\) are not aligned"):
        sp.csr_array(DENSE) @ x
    with pytest.raises(ValueError, match="scalar"):
        sp.csr_array(DENSE) @ x[0]


@pytest.mark.parametrize("format", FORMATS)
def test_a_matrix_may_be_an_argument(format):
    traces = []

    @fgrad.jit
    def f(x, problem):
        traces.append(1)
        return fgrad.checkpoint(lambda a, x: (2 * a).T @ (a @ x))(problem["a"], x)

    for scale, count in ((1, 1), (1, 1), (3, 2), (1, 2)):
        a = sp.coo_array(scale * DENSE).asformat(format)
        assert_close(f(X, {"a": a}), 2 * scale**2 * DENSE.T @ DENSE @ X)
        assert len(traces) == count


@pytest.mark.parametrize("static", [(), 1])
def test_a_write_to_a_matrix_argument_is_seen(static):
    a, x, product = sp.csr_array(DENSE), X[:, 0], lambda x, a: a @ x
    f, jacobian = (t(product, static_argnums=static) for t in (fgrad.jit, fgrad.sparse_jacobian))
    for _ in range(3):
        assert_close(f(x, a), a @ x)
        assert_close(jacobian(x, a).toarray(), a.toarray())
        assert jacobian(x, a).nnz == a.nnz
        a.data *= 2
        a.indices[:] = (a.indices + 1) % 4


def test_a_matrix_where_an_array_is_needed_is_named():
    a = sp.csr_array(DENSE)
    with pytest.raises(TypeError, match="cannot differentiate by a sparse matrix"):
        fgrad.sparse_jacobian(lambda a, x: a @ x)(a, X)
    with pytest.raises(TypeError, match=r"(?s)got a sparse csr_array.*A @ x"):
        fnp.matmul(a, X)


def test_find_nans_looks_inside_a_sparse_result():
    with pytest.raises(fgrad.debug.NanError, match="sqrt made the first NaN"):
        fgrad.debug.find_nans(fgrad.sparse_jacobian(np.sqrt))(np.array([1.0, -1.0]))


def test_programs_for_old_matrices_are_dropped(monkeypatch):
    monkeypatch.setattr("fgrad.transforms.matrices._MOST_ENTRIES", 0)
    traces = []
    f = fgrad.jit(lambda a: traces.append(a.sum()))
    for scale in (0, 1, 2, 3, 4, 1, 0):
        f(sp.csr_array([[scale]]))
    assert traces == [0, 1, 2, 3, 4, 0]
    assert fgrad.eval_shape(lambda a, x: a @ x, sp.csr_array(DENSE), X).shape == (6, 3)
