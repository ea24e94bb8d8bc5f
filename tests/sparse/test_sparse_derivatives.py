"""Sparse Jacobians and Hessians, judged by the dense ones."""

import pickle
import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, seed

import fgrad
import fgrad.numpy as fnp
import fgrad.scipy.linalg
from fgrad.nn import conv2d
from fgrad.primitives.checks import unless_failed
from fgrad.sparsity import patterns
from fgrad.sparsity.colouring import colourings
from fgrad.sparsity.detection import Detector
from judges import examples
from random_programs import programs

N = 24
RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 1.5, N)
INDEX = RNG.integers(-N, N, 30)
BAND = sum(np.eye(N, k=k) * (k + 3) for k in (-1, 0, 2))
SPARSE = sp.random_array((N, N), density=0.1, format="csr", random_state=0)
KERNEL = RNG.normal(size=(1, 1, 2, 2))


@fgrad.custom_jvp
def straight_through(x):
    return np.round(x)


straight_through.defjvp(lambda xs, dxs: (straight_through(xs[0]), np.roll(dxs[0], 1) * xs[0]))


@fgrad.custom_vjp
def reversed_square(x):
    return x[::-1] ** 2


reversed_square.defvjp(lambda x: (reversed_square(x), x), lambda x, dy: (2 * x * dy[::-1],))


def diffuse(u):
    return u + 0.1 * np.sin(np.roll(u, 1))


def stepped(step, start, length, xs=None, **options):
    return fgrad.scan(step, start, xs, length=length, **options)


# Their patterns are found exactly.
EXACT = {
    "slices": lambda x: np.diff(x, 2)[::-2] ** 2,
    "shapes": lambda x: np.pad(x.reshape(4, 6).T ** 2, 1) * np.tile(x[:6], (8, 1)),
    "gather": lambda x: x[INDEX] * x[INDEX[::-1]],
    "scatter": lambda x: fnp.asarray(x).at[INDEX].add(x[INDEX[::-1]] ** 2),
    "overwrite": lambda x: fnp.asarray(x).at[INDEX].set(x[INDEX[::-1]] ** 2).at[3:9].set(1.0),
    "banded": lambda x: BAND @ x**2 + x @ BAND,
    "scaled band": lambda x: (BAND * np.exp(x)) @ x,
    "matrix": lambda x: (BAND[:4, :4] @ x.reshape(4, 6)) * (x.reshape(4, 6) @ BAND[:6, :6]),
    "sparse": lambda x: np.tanh(SPARSE @ x) + x @ SPARSE,
    "convolve": lambda x: np.convolve(x**2, [1.0, 0, -2, 3], "same"),
    "learnt kernel": lambda x: np.convolve(x[3:], x[:3]),
    "conv2d": lambda x: np.tanh(conv2d(x.reshape(1, 1, 4, 6), KERNEL, padding=1)),
    "cumsum": lambda x: np.cumsum(x.reshape(2, 4, 3) ** 2, 1),
    "solve": lambda x: np.linalg.solve(
        x[:16].reshape(4, 2, 2) + 3 * np.eye(2), x[16:].reshape(4, 2, 1)
    ),
    "determinants": lambda x: np.linalg.det(x.reshape(6, 2, 2)),
    "fft": lambda x: np.abs(np.fft.rfft(x.reshape(8, 3))),
    "constant mask": lambda x: np.where(np.arange(N) % 3 == 0, x**2, np.roll(x, 1)),
    "arrowhead": lambda x: np.append(np.sin(x[1:] * x[0]), np.prod(x)),
    "checkpoint": fgrad.checkpoint(diffuse),
    "jit": fgrad.jit(diffuse),
    "custom_jvp": straight_through,
    "custom_vjp": reversed_square,
    "stop_gradient": lambda x: x * fgrad.stop_gradient(np.roll(x, 1)),
    "time steps": lambda x: stepped(lambda u, _: (diffuse(u), u[0]), x, 5),
    "many time steps": lambda x: stepped(lambda u, _: (diffuse(u), u[0]), x, 10),
    "delay": lambda x: stepped(lambda c, a: ((a, c[0]), a * c[1]), (1.0, 2.0), N, x)[1],
    "delay backwards": lambda x: stepped(lambda c, a: (a, a * c), x[5], N, x, reverse=True),
    "recurrence": lambda x: stepped(lambda c, a: (np.sin(c) + a, c), x[:2], 12, x.reshape(12, 2)),
    "indexed sum": lambda x: fgrad.fori_loop(1, N, lambda i, s: s + x[i] * x[i - 1] ** 2, 0.0),
    "indexed writes": lambda x: fgrad.fori_loop(
        1, N, lambda i, y: y.at[i].set(x[i] * x[i - 1]), np.zeros(N)
    ),
    "while": lambda x: fgrad.while_loop(lambda u: u.sum() < 60, lambda u: u + np.sqrt(u[::-1]), x),
}
# Which entries are nonzero depends on `x`.
VARYING = {
    "where": lambda x: np.where(x > 1, np.roll(x, 1) ** 2, np.roll(x, -1)),
    "cond": lambda x: fgrad.cond(x[0] > 1, diffuse, lambda x: x[::-1] ** 2, x),
    "sort": lambda x: np.sort(x.reshape(6, 4), 1) ** 2,
    "max": lambda x: x.reshape(6, 4).max(0) ** 2,
    "lookup": lambda x: np.interp(x[4:], np.linspace(0, 2, 4), x[:4]),
    "bins": lambda x: fnp.zeros(3).at[(x * 2).astype(int)].add(x**2),
    "cholesky": lambda x: np.linalg.cholesky(x.reshape(6, 2, 2) + 3 * np.eye(2)),
}


def flat(result):
    return fnp.concatenate([fnp.ravel(y) for y in fgrad.tree.leaves(result)])


def assert_matches(actual, expected, tolerance=1e-11):
    assert type(actual) is sp.csr_array and actual.has_canonical_format
    np.testing.assert_allclose(actual.toarray(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", [*EXACT, *VARYING])
def test_jacobians_and_hessians_match_dense_ones(name):
    function = {**EXACT, **VARYING}[name]
    vector = lambda x: flat(function(x))
    scalar = lambda x: np.sum(np.sin(vector(x)))
    jacobian, hessian = fgrad.sparse_jacobian(function), fgrad.sparse_hessian(scalar)
    for x in (X, 2 - X)[: 1 + (name in VARYING)]:
        expected = np.asarray(fgrad.jacfwd(vector)(x))
        assert_matches(jacobian(x), expected)
        assert_matches(hessian(x), fgrad.hessian(scalar)(x))
    if name in EXACT:
        assert jacobian(x).nnz == np.count_nonzero(expected)
    else:
        assert jacobian(x).nnz < expected.size or name == "bins"


def _compare(program, is_hessian):
    scope = {}
    exec(program.source, scope)
    arguments = scope["arguments"]
    varied = [n for n, x in enumerate(arguments) if x.dtype in (np.float32, np.float64)]
    kept = [n for n, y in enumerate(program.outputs) if y.kind == "f"]
    values = [*arguments, *(y.array for y in program.outputs)]
    if not varied or not kept or any(x.size > 600 or x.dtype == np.float16 for x in values):
        return

    def function(*given):
        outputs = scope["program"](*given)
        vector = flat([outputs[n] for n in kept])
        return np.sum(np.sin(vector)) if is_hessian else vector

    dense = fgrad.hessian if is_hessian else fgrad.jacfwd
    sparse = fgrad.sparse_hessian if is_hessian else fgrad.sparse_jacobian
    with np.errstate(all="ignore"):
        expected = np.asarray(dense(function, varied[0])(*map(fnp.asarray, arguments)))
    actual = sparse(function, varied[0])(*arguments)
    expected = expected.reshape(actual.shape)
    stored = sp.csr_array((np.ones(actual.nnz), actual.indices, actual.indptr), actual.shape)
    assert not np.nan_to_num(expected, posinf=0, neginf=0)[stored.toarray() == 0].any()
    if all(np.isfinite(x).all() and not (np.abs(x) > 1e3).any() for x in (expected, *values)):
        assert_matches(actual, expected, 1e-3 * (1 + np.abs(expected).max(initial=0)))


@pytest.mark.parametrize(("is_hessian", "count"), [(False, 40), (True, 15)])
def test_random_programs_match_dense_derivatives(is_hessian, count):
    check = given(program=programs())(lambda program: _compare(program, is_hessian))
    seed(int(is_hessian))(examples(count)(check))()


def test_arguments_trees_shapes_and_dtypes():
    def f(scale, a, b, power, shift=0.0):
        return {"first": scale * a["w"] ** power + shift, "second": (b * a["w"][0], 3)}

    a, b = {"w": np.arange(1, 7, dtype=np.float32).reshape(3, 2).T}, np.float32(2)
    actual = fgrad.sparse_jacobian(f, (2, 1), static_argnums=3)(0.5, a, b, 2, shift=1.0)
    joined = lambda v: flat(f(0.5, {"w": v[1:].reshape(2, 3)}, v[0], 2))
    assert actual.dtype == np.float32
    assert_matches(actual, fgrad.jacfwd(joined)(flat([b, a])))
    assert fgrad.sparse_jacobian(np.sin)(np.zeros(0)).shape == (0, 0)
    assert fgrad.sparse_hessian(np.sum)(X).nnz == 0
    assert_matches(pickle.loads(pickle.dumps(fgrad.sparse_jacobian(np.sin)))(0.0), [[1]])


def springs(x, edges, weights):
    return np.sum(weights * np.cos(x[edges[:, 0]] - x[edges[:, 1]]))


def test_only_a_change_of_indices_finds_the_pattern_again(monkeypatch):
    detections = []
    monkeypatch.setattr(
        "fgrad.sparsity.evaluation.Detector", lambda: detections.append(1) or Detector()
    )
    hessian, edges = fgrad.sparse_hessian(springs), INDEX.reshape(15, 2).copy()
    for weights, count in ((np.arange(15), 1), (np.arange(15)[::-1], 1), (np.arange(15), 2)):
        edges[0] = 1, count + 1
        result = hessian(X, edges, weights)
        assert_matches(result, fgrad.hessian(springs)(X, edges, weights))
        assert len(detections) == count and result.nnz <= 60
        result.eliminate_zeros()
    edges[3, 1] = N
    with pytest.raises(IndexError):
        hessian(X, edges, weights)


def test_a_count_of_steps_that_is_an_argument():
    f = lambda x, steps: fgrad.fori_loop(0, steps, lambda _, u: diffuse(u), x)
    jacobian = fgrad.sparse_jacobian(f)
    for steps in (1, 3):
        assert_matches(jacobian(X, steps), fgrad.jacfwd(f)(X, steps))
        assert jacobian(X, steps).nnz == N * (steps + 1)


def test_a_check_keeps_the_pattern_and_raises_only_when_it_fails():
    def f(x, count):
        return unless_failed(count < 0, [x * x], lambda n: RuntimeError(f"{n} < 0"), count)[0]

    jacobian = fgrad.sparse_jacobian(f)
    assert jacobian(X, 1).nnz == N
    with pytest.raises(RuntimeError, match="-1 < 0"):
        jacobian(X, -1)


def test_rebinding_and_variables_are_noticed():
    shift, scale = 1, fgrad.Parameter(np.zeros(N))
    jacobian = fgrad.sparse_jacobian(lambda x: scale * np.roll(x, shift))
    assert_matches(jacobian(X), np.zeros((N, N)))
    with fgrad.no_grad():
        scale += 2
    assert_matches(jacobian(fgrad.Parameter(X)), 2 * np.roll(np.eye(N), 1, 0))
    shift = 5
    assert_matches(jacobian(X), 2 * np.roll(np.eye(N), 5, 0))


def _shapes(n):
    band = sp.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n)).tolil()
    row, column = band.copy(), band.copy()
    row[0], column[:, 0] = 1, 1
    grid = sp.kronsum(band[:20, :20], band[:20, :20])
    return [(band, 3), (row, 4), (column, 4), (row + column, 5), (grid, 7), (np.ones((2, n)), 2)]


@pytest.mark.parametrize(("matrix", "most"), _shapes(300))
def test_few_products_are_taken(matrix, most):
    found = colourings(sp.csr_array(matrix).astype(bool), lambda: True)
    assert sum(each.products for each in found) <= most


def test_more_colours_than_one_round_and_one_call_take():
    matrix = sp.random_array((150, 400), density=0.12, format="csr", random_state=1)
    assert colourings(matrix.astype(bool), lambda: True)[0].products > 64
    assert_matches(fgrad.sparse_jacobian(lambda x: matrix @ x)(np.ones(400)), matrix.toarray())


def _chain(x):
    return np.sum((x[1:] - x[:-1]) ** 2) / 2


@pytest.mark.parametrize(
    "energy",
    [
        _chain,
        lambda x: (
            np.sum(
                fgrad.fori_loop(
                    1, len(x), lambda i, y: y.at[i].set(x[i] - x[i - 1]), np.zeros(len(x))
                )
                ** 2
            )
            / 2
        ),
        lambda x: fgrad.fori_loop(1, len(x), lambda i, s: s + (x[i] - x[i - 1]) ** 2 / 2, 0.0),
        lambda x: fgrad.scan(lambda c, a: ((a, c[1] + (a - c[0]) ** 2 / 2), None), (x[0], 0.0), x)[
            0
        ][1],
    ],
)
def test_a_large_band_takes_linear_memory(energy):
    n = 50_000
    tracemalloc.start()
    result = fgrad.sparse_hessian(energy)(np.ones(n))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    difference = sp.eye_array(n - 1, n) - sp.eye_array(n - 1, n, k=1)
    assert abs(result - difference.T @ difference).max() == 0 and peak < 2000 * n


def test_a_long_loop_whose_pattern_settles():
    decay = lambda x: fgrad.scan(lambda u, t: (u * t, None), x, np.full(5000, 0.9999))[0]
    result = fgrad.sparse_jacobian(decay)(np.ones(20_000))
    assert result.nnz == 20_000 and np.allclose(result.diagonal(), 0.9999**5000)


def test_long_loops_with_few_parameters():
    trajectory = lambda p: fgrad.scan(lambda y, _: (y * p[0] + p[1], y), p[2], None, length=20_000)[
        1
    ]

    def relaxed(p):
        step = lambda u: u + p[0] + 0.1 * np.pad(u[1:], (0, 1))
        return fgrad.while_loop(lambda u: u[0] < 3, step, p[1] * np.ones(20_000))

    p = np.array([0.5, 1, 2])
    for f in (trajectory, relaxed):
        assert_matches(fgrad.sparse_jacobian(f)(p), fgrad.jit(fgrad.jacfwd(f))(p))


@pytest.mark.parametrize(
    "name", [name for name in EXACT if re.search("step|delay|rec|index", name)]
)
def test_loops_too_costly_to_follow_still_give_the_right_values(name, monkeypatch):
    monkeypatch.setattr("fgrad.sparsity.loops.all_steps", lambda *_, **__: None)
    if name.endswith(("steps", "backwards", "recurrence", "writes")):
        monkeypatch.setattr("fgrad.sparsity.loops._each_step", lambda *_, **__: None)
    expected = fgrad.jacfwd(lambda x: flat(EXACT[name](x)))(X)
    assert_matches(fgrad.sparse_jacobian(EXACT[name])(X), expected)


@pytest.mark.parametrize(
    "f",
    [
        np.cumsum,
        np.sort,
        lambda x: x - x.mean(),
        lambda x: np.fft.fft(x).real,
        lambda x: fgrad.scan(lambda c, a: (c / 2 + a, c), 0.0, x)[1],
        lambda x: fgrad.while_loop(lambda u: u[0] < 2, diffuse, x),
        lambda x: fgrad.fori_loop(1, len(x), lambda i, y: y.at[i].add(y[i - 1]), x),
    ],
)
def test_a_huge_dense_pattern_is_refused(f):
    with pytest.raises(ValueError, match="100,000 x 100,000 matrix is not sparse"):
        fgrad.sparse_jacobian(f)(np.ones(100_000))


def test_dense_intermediate_values_need_not_make_the_result_dense():
    n = 20_000
    result = fgrad.sparse_jacobian(lambda x: (x - x.mean())[:2])(np.ones(n))
    assert_matches(result, np.eye(2, n) - 1 / n)


def test_overlapping_unions_are_counted_once(monkeypatch):
    monkeypatch.setattr(patterns, "MOST_ENTRIES", 0)
    band = sp.diags_array([1.0] * 31, offsets=range(-15, 16), shape=(300, 300)).tocsr().astype(bool)
    assert not (patterns.product(band, band) != band @ band).nnz
    with pytest.raises(patterns.TooDense):
        patterns.through(band, band, band)


def test_misuse_is_named():
    jacobian = fgrad.sparse_jacobian(lambda x: x * x)
    with pytest.raises(fgrad.NotDifferentiableError, match="`x` is int64"):
        jacobian(np.arange(3))
    with pytest.raises(TypeError, match="real inputs"):
        jacobian(X + 1j)
    for f in (np.sin, lambda x: (x[0], x[1]), np.argmax):
        with pytest.raises(TypeError, match="sparse_hessian needs a function that returns a real"):
            fgrad.sparse_hessian(f)(X)
    for transform in (fgrad.jit, fgrad.grad):
        with pytest.raises(fgrad.TracedValueError, match="outside jit"):
            transform(lambda x: jacobian(x).sum())(X)
        with pytest.raises(fgrad.TracedValueError, match="outside jit"):
            transform(lambda a: fgrad.sparse_jacobian(lambda x: a * x)(X).sum())(2.0)


def test_a_function_prints_once_however_many_passes_it_takes():
    seen = []

    def f(x):
        fgrad.debug.callback(seen.append, x[0])
        return np.cumsum(x) * x

    assert_matches(fgrad.sparse_jacobian(f)(X), fgrad.jacfwd(lambda x: np.cumsum(x) * x)(X))
    assert seen == [X[0]]
