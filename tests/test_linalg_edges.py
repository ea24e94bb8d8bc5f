"""Linear algebra and Fourier transforms at singular, repeated and otherwise awkward points."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg

import fgrad
import fgrad.numpy as fnp
from fgrad.numpy import linalg
from fgrad.scipy import linalg as scipy_linalg
from judges import assert_close, assert_derivatives

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

both_fields = pytest.mark.parametrize("dtype", [float, complex])
# Unrotated, the ties are exact. Rotated, they are a few roundings apart.
both_bases = pytest.mark.parametrize("rotated", [False, True], ids=["exact", "rounded"])


def normal(seed, *shape, dtype=float):
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    return parts[0] + 1j * parts[1] if dtype is complex else parts[0]


def unitary(seed, size, dtype, rotated=True):
    return (
        np.linalg.qr(normal(seed, size, size, dtype=dtype))[0]
        if rotated
        else np.eye(size, dtype=dtype)
    )


def with_singular_values(values, shape, dtype=float, rotated=True):
    u, v = (unitary(seed, size, dtype, rotated) for seed, size in enumerate(shape))
    return u @ scipy.linalg.diagsvd(values, *shape) @ v


def projector(columns):
    return columns @ columns.conj().T


def check(function, *xs, **options):
    """With a long step: one off a tie leaves a gap, by which rounding errors are divided."""
    assert_derivatives(function, list(xs), **{"step": 5e-5, **options})


def check_reverse(function, x, order=2, step=5e-5, tolerance=1e-6):
    """Reverse mode alone, nested up to `order`. Forward mode gives NaN for tied vectors."""
    y = function(x)
    dx, dy = (
        normal(order, *z.shape, dtype=complex if np.iscomplexobj(z) else float) for z in (x, y)
    )
    gradient = lambda x: fgrad.vjp(function, x)[1](fnp.asarray(dy))[0]
    change = (function(x + step * dx) - function(x - step * dx)) / (2 * step)
    assert_close((gradient(x) * dx).sum().real, (change * dy).sum().real, tolerance)
    if order > 1:
        check_reverse(gradient, x, order - 1, step, tolerance)


def exact_det_derivative(a, *directions):
    """Each direction replaces a different row, in every way."""
    total = 0
    for rows in itertools.permutations(range(len(a)), len(directions)):
        mixed = a.copy()
        for row, direction in zip(rows, directions):
            mixed[row] = direction[row]
        total += np.linalg.det(mixed)
    return total


@both_fields
@both_bases
@pytest.mark.parametrize("rank", range(5))
def test_det_has_every_derivative_at_every_rank(rank, rotated, dtype):
    a = with_singular_values([3, 2, 2, 1][:rank] + [0] * (4 - rank), (4, 4), dtype, rotated)
    directions, function = normal(5, 5, 4, 4, dtype=dtype), linalg.det
    for order, direction in enumerate(directions, 1):
        function = lambda a, f=function, e=direction: fgrad.jvp(f, (a,), (e,))[1]
        assert_close(function(a), exact_det_derivative(a, *directions[:order]), 1e-11)
    check(linalg.det, a)


def test_det_gradient_fits_although_the_determinant_does_not():
    for scale in (1e-120, 1e120):
        gradient = fgrad.grad(linalg.det)(np.diag([1.0, 2, 3]) * scale)
        assert_close(gradient / scale**2, np.diag([6.0, 3, 2]))


def test_one_bad_matrix_does_not_spoil_a_stack():
    stack = np.stack([np.diag([2.0, 4]), np.ones((2, 2)), np.full((2, 2), np.nan)])
    gradient = fgrad.grad(lambda a: linalg.det(a).sum())(stack)
    assert_close(gradient[:2], np.array([[[4.0, 0], [0, 2]], [[1, -1], [-1, 1]]]))
    assert np.isnan(np.asarray(gradient[2])).all()

    def guarded(a):
        sign, logarithm = linalg.slogdet(a)
        return fnp.where(sign > 0, logarithm, 0).sum()

    assert_close(fgrad.grad(guarded)(stack[:2]), np.stack([np.diag([0.5, 0.25]), np.zeros((2, 2))]))
    assert np.isnan(np.asarray(fgrad.grad(lambda a: linalg.slogdet(a)[1])(stack[1]))).all()
    for order in (None, 1):
        assert_close(linalg.cond(stack[:2] * [1, 0], order), np.full(2, np.inf))


@both_fields
@both_bases
def test_eigh_beside_and_across_repeated_eigenvalues(rotated, dtype):
    q = unitary(0, 5, dtype, rotated)

    a = q @ np.diag([2.0, 2, 3, 6, 6]) @ q.conj().T

    def smooth_parts(a):
        w, v = linalg.eigh((a + a.conj().T) / 2)
        return w[:2].sum(), w[2], projector(v[:, 2:3])

    check(smooth_parts, a)
    check_reverse(lambda a: projector(linalg.eigh(a + a.conj().T)[1][:, :2]), a)


def test_third_derivative_of_a_repeated_eigenspace():
    space = lambda a: projector(linalg.eigh(a + a.T)[1][:, :2])
    check_reverse(space, np.diag([1.0, 1, 2]), order=3, step=1e-3, tolerance=1e-4)


@both_fields
@both_bases
def test_eig_beside_repeated_eigenvalues(rotated, dtype):
    basis = np.eye(4) + rotated * normal(0, 4, 4, dtype=dtype) / 4

    def largest(a):
        w, v = linalg.eig(a)
        place = fnp.argmax(w.real)
        return w[place], projector(v[:, place, None])

    check(largest, basis @ np.diag([2.0, 2, 5, 1]).astype(dtype) @ np.linalg.inv(basis))


@both_fields
@both_bases
@pytest.mark.parametrize("shape", [(5, 5), (7, 5), (5, 6)])
def test_svd_beside_repeated_and_zero_singular_values(shape, rotated, dtype):
    def smooth_parts(a):
        u, s, vh = linalg.svd(a)
        return s[0], s[1:3].sum(), u[:, :1] @ vh[:1]

    def tied_part(a):
        u, _, vh = linalg.svd(a)
        return u[:, 1:3] @ vh[1:3]

    a = with_singular_values([5, 2, 2, 0, 0], shape, dtype, rotated)
    check(smooth_parts, a)
    check_reverse(tied_part, a)


def rebuilt_from_eigh(a):
    w, v = linalg.eigh(a)
    return (v * fnp.exp(w)) @ v.conj().T


def rebuilt_from_svd(a, **options):
    u, s, vh = linalg.svd(a, full_matrices=False, **options)
    return (u * fnp.sinh(s)) @ vh


@both_fields
@both_bases
@pytest.mark.parametrize(
    "rebuilt", [rebuilt_from_eigh, rebuilt_from_svd, lambda a: rebuilt_from_svd(a, hermitian=True)]
)
def test_a_matrix_rebuilt_from_repeated_values_has_nan_for_its_lost_terms(rebuilt, rotated, dtype):
    q = unitary(0, 3, dtype, rotated)
    a, ones = q @ np.diag([2.0, 2, 3]) @ q.conj().T, np.ones((3, 3), dtype)
    element, misfit = (
        lambda a: rebuilt(a)[0, 1].real,
        lambda b: ((rebuilt(b) - rebuilt(a)) ** 2).sum().real,
    )
    for derivative in (
        fgrad.grad(element),
        fgrad.jit(fgrad.grad(lambda a: rebuilt(a).sum().real)),
        lambda a: fgrad.jvp(rebuilt, (a,), (ones,))[1],
        lambda a: fgrad.jvp(fgrad.grad(misfit), (a,), (ones,))[1],
        fgrad.grad(lambda a: fgrad.grad(misfit)(a).sum().real),
    ):
        assert np.isnan(np.asarray(derivative(a))).any()
    # Only the matrix with the tie is marked, and only for a change that couples the tied vectors.
    slopes = np.asarray(fgrad.vmap(fgrad.grad(element))(np.stack([a, a + np.diag([0, 5, 9])])))
    assert np.isnan(slopes).any((1, 2)).tolist() == [True, False]
    change = (rebuilt(a * (1 + 1e-6)) - rebuilt(a * (1 - 1e-6))) / 2e-6
    assert_close(fgrad.jvp(rebuilt, (a,), (a,))[1], change, 1e-8)


@both_bases
def test_a_general_matrix_rebuilt_from_repeated_eigenvalues(rotated):
    def rebuilt(a):
        w, v = linalg.eig(a)
        return ((v * fnp.exp(w)) @ linalg.inv(v)).real

    basis, weights = np.eye(3) + rotated * normal(0, 3, 3) / 4, normal(1, 3, 3)
    a = basis @ np.diag([2.0, 2, 3]) @ np.linalg.inv(basis)
    assert np.isnan(np.asarray(fgrad.jvp(rebuilt, (a,), (weights,))[1])).any()
    assert np.isnan(np.asarray(fgrad.grad(lambda a: (rebuilt(a) * weights).sum())(a))).any()
    assert_close(fgrad.jvp(rebuilt, (a,), (a,))[1], a @ scipy.linalg.expm(a))


def test_a_tall_matrix_rebuilt_from_a_singular_value_of_zero():
    a, weights = with_singular_values([2, 0], (4, 2)), normal(0, 4, 2)
    assert np.isnan(np.asarray(fgrad.jvp(rebuilt_from_svd, (a,), (weights,))[1])).any()
    assert np.isnan(
        np.asarray(fgrad.grad(lambda a: (rebuilt_from_svd(a) * weights).sum())(a))
    ).any()


@pytest.mark.parametrize("outer", [fgrad.jacfwd, fgrad.jacrev])
@pytest.mark.parametrize("inner", [fgrad.jacfwd, fgrad.jacrev])
def test_a_squared_length_has_no_false_hessian_at_zero(outer, inner):
    for norm in (linalg.norm, scipy_linalg.norm):
        square = lambda x, norm=norm: norm(x) ** 2
        assert not np.asarray(inner(square)(np.zeros(2))).any()
        for hessian in (outer(inner(square)), fgrad.jit(outer(inner(square)))):
            assert np.isnan(np.asarray(hessian(np.zeros(2)))).all()
            assert_close(hessian(np.array([0, 1e-3])), 2 * np.eye(2))
    guarded = lambda x: fnp.where(x.any(1), linalg.norm(x, axis=1) ** 2, 0).sum()
    hessian = outer(inner(guarded))(np.array([[0.0, 0], [1, 2]]))
    assert_close(hessian.reshape(4, 4), np.diag([0.0, 0, 2, 2]))


@both_fields
def test_cholesky_by_halves(dtype):
    root = normal(0, 401, 401, dtype=dtype) / 40
    check(lambda a: linalg.cholesky(a + a.conj().T), projector(root) + np.eye(401), step=1e-6)


@both_bases
@pytest.mark.parametrize("shape, order", [((3, 3), 2), ((2, 4), 2), ((5, 3), 1)])
def test_null_vectors(shape, order, rotated):
    a = with_singular_values([2, 2, 0][: min(shape)], shape, rotated=rotated)
    check(lambda a: projector(linalg.svd(a).Vh[2:].T), a, order=order)


@both_fields
@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 5)])
def test_functions_that_are_smooth_where_all_singular_values_tie(shape, dtype):
    b = normal(3, shape[0], dtype=dtype)

    def smooth(a):
        return linalg.pinv(a), linalg.lstsq(a, b)[0], scipy_linalg.polar(a), linalg.norm(a, "nuc")

    for gap in (0, 1e-11):
        a = with_singular_values([2 + gap, 2, 2 - gap], shape, dtype)
        check(smooth if gap == 0 else lambda a: smooth(a)[:3], a)


@both_fields
@pytest.mark.parametrize("dropped", [0, 0.4])
@pytest.mark.parametrize("shape", [(4, 4), (6, 4), (4, 5)])
def test_truncated_inverses(shape, dropped, dtype):
    a = with_singular_values([2, 2, dropped, dropped], shape, dtype)
    b = normal(3, shape[0], 2, dtype=dtype)
    assert_close(linalg.pinv(a, 0.5), np.linalg.pinv(a, 0.5))
    assert_close(linalg.lstsq(a, b, 0.5)[::2], np.linalg.lstsq(a, b, 0.5)[::2])
    check(lambda a, b: (linalg.pinv(a, 0.5), linalg.lstsq(a, b, 0.5)[:2]), a, b)


def test_lstsq_with_a_repeated_column():
    b = normal(1, 6)
    check(lambda a: linalg.lstsq(a[:, [0, 1, 1]], b)[:2], normal(0, 6, 2))


@both_fields
def test_lu_and_qr_of_a_singular_square_matrix(dtype):
    a = np.array([[4.0, 2, 6], [1, 3, 4], [2, 1, 3]], dtype)
    check(lambda a: scipy_linalg.lu(a)[1:], a)
    check(lambda a: (linalg.qr(a).Q[:, :2], linalg.qr(a).R[:2]), a * [1, 1, 0])


@pytest.mark.parametrize("order", [None, 1, 1.5, 3, 0.5, -1, np.inf, -np.inf])
def test_vector_norms_are_flat_at_zero(order):
    x = np.array([[0.0, 0, 0], [3, 0, -4]])
    total = lambda x: linalg.norm(x, order, axis=1).sum()
    assert_close(total(x), np.linalg.norm(x, order, axis=1).sum())
    for derivative in (fgrad.grad, fgrad.jacfwd, fgrad.hessian)[: 3 if order else 2]:
        result = np.asarray(derivative(total)(x))
        assert np.isfinite(result).all() and not result[0].any()
    assert fgrad.grad(total)(x)[1, 1] == 0


@pytest.mark.parametrize("order", ["fro", "nuc", 1, 2, -2, np.inf])
def test_matrix_norms_are_flat_at_zero(order):
    for zero in (np.zeros((2, 3)), np.zeros((2, 2), complex), np.zeros((70, 70))):
        assert not np.asarray(fgrad.grad(lambda a: linalg.norm(a, order))(zero)).any()


def test_length_is_smooth_where_some_elements_are_zero():
    for x in (np.array([3.0, 0, 4]), np.array([3j, 0, 4]), np.eye(70)):
        check(linalg.norm, x)
    assert_close(fgrad.grad(scipy_linalg.norm)(np.array([3e200, 4e200])), np.array([0.6, 0.8]))


@pytest.mark.parametrize("name", ["expm", "logm", "sqrtm", "cosm", "tanhm"])
def test_matrix_functions_at_repeated_eigenvalues(name):
    for a in (np.eye(3) * 0.7, np.eye(3) + np.eye(3, k=1), np.diag([1, 1 + 1e-13, 1 - 1e-13])):
        check(getattr(scipy_linalg, name), a)


@pytest.mark.parametrize("size", [1, 3, 45])
@pytest.mark.parametrize("level", [0, -0.7, 30])
def test_expm_slopes_at_and_near_a_multiple_of_the_identity(level, size):
    a = np.diag(level + np.arange(size) * 1e-13)
    for scale in (1e-150, 1, 1e150):
        w = normal(0, size, size)
        gradient = fgrad.grad(lambda a, w: (w * scipy_linalg.expm(a)).sum())(a, w * scale)
        assert_close(gradient / (scale * math.exp(level)), w, 1e-10)


def test_roots_and_logarithms_of_negative_eigenvalues():
    a = np.array([[-2.0, 1], [0.5, 3]])
    for name in ("sqrtm", "logm"):
        assert_close(getattr(scipy_linalg, name)(a), getattr(scipy.linalg, name)(a))
        check(getattr(scipy_linalg, name), a, order=1)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms_that_crop_or_pad(name):
    x = normal(0, 5, dtype=float if name in ("rfft", "ihfft") else complex)
    for n, norm in zip((1, 2, 3, 4, 8, 11, 12), itertools.cycle([None, "ortho", "forward"])):
        assert_close(
            getattr(fnp.fft, name)(x, n, norm=norm), getattr(np.fft, name)(x, n, norm=norm)
        )
        check(lambda x, n=n, norm=norm: getattr(fnp.fft, name)(x, n, norm=norm), x, order=1)


def test_rows_that_where_drops_add_nothing():
    x, keep = np.array([[1.0, 4], [-1, 0]]), np.array([True, False])
    spectrum = lambda x: fnp.where(keep, fnp.fft.rfft(fnp.sqrt(x)).real.sum(1), 0).sum()
    assert_close(fgrad.grad(spectrum)(x), np.array([[1.0, 0], [0, 0]]))
    stack = x[:, :, None] * np.eye(2) + 1
    volume = lambda a: fnp.where(keep, linalg.det(fnp.log(a)), 0).sum()
    assert not np.asarray(fgrad.grad(volume)(stack))[1].any()


@pytest.mark.parametrize(
    "solver",
    [
        linalg.solve,
        fgrad.vmap(linalg.solve, (None, 1), 1),
        scipy_linalg.solve_triangular,
        lambda a, b: scipy_linalg.solve_banded((1, 1), a, b),
        lambda a, b: scipy_linalg.lu_solve(scipy_linalg.lu_factor(a), b),
        lambda a, b: linalg.pinv(a) @ b,
    ],
)
def test_missing_right_sides_that_where_drops_add_nothing(solver):
    a, b, keep = normal(0, 3, 3) + 3, normal(1, 3, 3), np.array([True, False, True])
    b[1, 1] = np.nan
    gradient = fgrad.grad(lambda a: fnp.where(keep, solver(a, b) ** 2, 0).sum())(a)
    assert_close(gradient, fgrad.grad(lambda a: (solver(a, b[:, keep]) ** 2).sum())(a))


def test_one_matrix_is_factorized_once_for_many_right_sides():
    a, b = normal(0, 3, 3), normal(1, 50, 3, 1)
    for function in (linalg.solve, fgrad.vmap(linalg.solve, (None, 0))):
        assert_close(function(a, b), np.linalg.solve(a, b))
        assert "float64[50,3,3]" not in str(fgrad.make_ir(function)(a, b))


@pytest.mark.parametrize(
    "kind, message, call",
    [
        (np.linalg.LinAlgError, "square", lambda: linalg.det(np.ones((2, 3)))),
        (np.linalg.LinAlgError, "needs matrices", lambda: linalg.svd(np.ones(3))),
        (np.linalg.LinAlgError, "Singular", lambda: linalg.inv(np.ones((2, 2)))),
        (ValueError, "does not fit", lambda: linalg.solve(np.eye(2), np.ones(3))),
        (TypeError, "float16", lambda: linalg.eigh(np.eye(2, dtype=np.float16))),
        (ValueError, "mode", lambda: linalg.qr(np.eye(2), "full")),
        (ValueError, "vector_norm", lambda: linalg.norm(np.ones((2, 2, 2)), 2)),
        (ValueError, "not both", lambda: linalg.pinv(np.eye(2), 0.1, rtol=0.1)),
        (ValueError, "norm must be", lambda: fnp.fft.fft(np.ones(2), norm="unit")),
        (TypeError, "complex", lambda: fnp.fft.rfft(np.ones(2, complex))),
        (IndexError, "pivot", lambda: scipy_linalg.lu_solve((np.eye(2), [0, 2]), np.ones(2))),
        (ValueError, "NaN", lambda: scipy_linalg.det([[np.nan]], check_finite=True)),
        (
            TypeError,
            "subset_by_value",
            lambda: scipy_linalg.eigh(np.eye(2), subset_by_value=(0, 1)),
        ),
        (TypeError, "rank", lambda: fgrad.jit(scipy_linalg.orth)(np.eye(2))),
    ],
)
def test_bad_input_names_its_cause(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


def test_numpy_linalg_needs_no_scipy():
    program = (
        "import sys; sys.modules['scipy'] = None; import fgrad, numpy as np;"
        "print(fgrad.grad(lambda a: np.linalg.qr(np.linalg.cholesky(a)).R[0, 0] ** 2)(np.eye(1)))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "[[1.]]" in done.stdout, done.stderr
