"""Awkward points: missing data, ties, zeros, and shapes that depend on values."""

import functools
import math

import numpy as np
import pytest
from scipy import special

import fgrad as fg
import fgrad.numpy as fnp
from judges import assert_derivatives

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def close(got, want, rtol=1e-12):
    np.testing.assert_allclose(np.asarray(got), want, rtol=rtol, atol=1e-300, equal_nan=False)


def derivative(function, order):
    for _ in range(order):
        function = fg.grad(function)
    return function


@pytest.mark.parametrize("x", [0.0, 1e-9, -0.01, 0.31, 0.33, 2.5])
def test_sinc_has_four_accurate_derivatives(x):
    # sinc(x) is the mean of cos(pi x t) over t from -1 to 1.
    t, weights = np.polynomial.legendre.leggauss(30)
    for order, (sign, wave) in enumerate([(-1, np.sin), (-1, np.cos), (1, np.sin), (1, np.cos)], 1):
        want = sign * weights @ ((np.pi * t) ** order * wave(np.pi * x * t)) / 2
        close(derivative(fnp.sinc, order)(x), want, 1e-11)


@pytest.mark.parametrize("x", [0.0, 1e-9, -3.0, 700.0])
def test_i0_has_accurate_derivatives(x):
    close(derivative(fnp.i0, 1)(x), special.i1(x))
    close(derivative(fnp.i0, 2)(x), special.ivp(0, x, 2))


SKIPPING = {
    **{name: getattr(np, f"nan{name}") for name in ("sum", "prod", "mean", "std", "max", "median")},
    "quantile": lambda y: np.nanquantile(y, 0.3),
    "cumprod": lambda y: np.nancumprod(y)[-1],
    "where=": lambda y: np.var(y, where=y == y) + np.max(y, where=y == y, initial=0),
    "nan_to_num": lambda y: np.nan_to_num(y).sum(),
    "fmax": lambda y: np.fmax(y, 0).sum(),
    "select": lambda y: np.select([y == y], [y]).sum(),
    "choose": lambda y: np.choose(y == y, [0, y]).sum(),
}


@pytest.mark.parametrize("name", SKIPPING)
def test_values_that_are_skipped_add_nothing_to_first_or_second_derivatives(name):
    function = lambda x: SKIPPING[name](np.sqrt(x))
    x, present = np.array([4.0, -1.0, 9.0, 1.0]), np.array([0, 2, 3])
    for transform in (fg.grad, fg.jacfwd):
        close(transform(function)(x), np.insert(transform(function)(x[present]), 1, 0))
    want = np.zeros((4, 4))
    want[np.ix_(present, present)] = fg.hessian(function)(x[present])
    close(fg.hessian(function)(x), want)


@pytest.mark.parametrize("dtype", [float, np.float32, np.int64, np.uint64])
@pytest.mark.parametrize("shape", [(3000,), (50, 60), (20, 3, 50)])
def test_large_sorts_are_stable_among_ties_and_near_ties(shape, dtype):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        near = 1 + np.arange(9) * np.finfo(dtype).eps
        pool = [*near, *-near, 0.0, -0.0, 5e-324, np.inf, -np.inf, np.nan, -np.nan]
    else:
        pool = [0, 1, np.iinfo(dtype).min, *(np.iinfo(dtype).max - n for n in range(9))]
    crowded, apart = rng.choice(np.array(pool, dtype), 3000), rng.permutation(3000).astype(dtype)
    for x in (crowded, apart, np.where(np.arange(3000) % 50, apart, crowded)):
        for axis in (0, -1):
            want = np.argsort(x.reshape(shape), axis, kind="stable")
            np.testing.assert_array_equal(fnp.argsort(x.reshape(shape), axis), want)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_frexp_of_every_binade(dtype):
    info = np.finfo(dtype)
    x = np.ldexp(dtype(0.75), np.arange(info.minexp - info.nmant, info.maxexp + 1))
    x = np.concatenate([x, -x, np.array([0, -0.0, np.inf, np.nan, info.max], dtype)])
    for frexp in (fnp.frexp, fg.jit(fnp.frexp)):
        for got, want in zip(frexp(x), np.frexp(x)):
            np.testing.assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_running_products_that_where_drops_add_nothing():
    x = np.array([[4.0, 0, 9, np.nan], [-1, 1, 1, 1]])
    keep = np.array([[True, False, False, False], [False] * 4])
    gradient = fg.grad(lambda x: fnp.where(keep, fnp.cumprod(fnp.sqrt(x), 1), 0).sum())
    for each in (gradient, fg.jit(gradient)):
        np.testing.assert_array_equal(each(x), keep / 4)


@pytest.mark.parametrize(
    ("name", "x", "values"),
    [("divide", [1e300, -3, 5], [1e200, 7, 1e200]), ("power", [-2.0, 3, -5], [2, 1.5, 0.5])],
)
def test_repeated_indices_divide_and_raise_in_turn(name, x, values):
    x, values, index = np.array(x), np.array(values), np.array([0, 1, 0])
    update = lambda x, values: getattr(fnp.asarray(x).at[index], name)(values)
    want = x.copy()
    getattr(np, name).at(want, index, values)
    for each in (update, fg.jit(update)):
        np.testing.assert_array_equal(each(x, values), want)
    assert_derivatives(update, [np.array([1.5, 3, -5]), np.array([2, 1.5, 0.7])])
    with np.errstate(invalid="ignore"):
        assert_derivatives(lambda x: update(x, [2, 1.5, 0.5]), [np.array([-2.0, 3, -5])])


def test_pieces_triangles_and_windows_that_are_not_used_add_nothing():
    x = np.array([4.0, -1.0])
    close(
        fg.grad(lambda x: np.piecewise(x, [x > 0], [np.sqrt, lambda x: 3 * x]).sum())(x), [0.25, 3]
    )
    close(fg.grad(lambda a: np.tril(np.sqrt(a)).sum())(4 * np.tri(2)), np.tri(2) / 4)
    data = np.array([1.0, 2.0, 3.0, np.nan])
    smoothed = lambda taps: np.where([1, 1, 0], np.convolve(data, taps, "valid"), 0).sum()
    close(fg.grad(smoothed)(np.ones(2)), [5, 3])


@pytest.mark.parametrize(
    "function",
    [np.median, np.nanmax, lambda y: np.quantile(y, 0.6), lambda y: np.partition(y, 2)[2]],
)
def test_a_choice_among_copies_of_one_value_has_that_value_s_slope(function):
    copies = lambda t: function(np.stack([3 * t, t - 9, 3 * t, 3 * t]))
    for transform in (fg.grad, fg.jacfwd):
        close(transform(copies)(1.0), 3)


def test_polynomials_at_zero():
    c = np.array([7.0, 2.0, -3.0, 5.0])
    for function in (lambda x: np.polyval(c, x), lambda x: (np.vander(x[None], 4) @ c)[0]):
        for order, want in enumerate([-3, 4, 42], 1):
            close(derivative(function, order)(np.float64(0)), want)


def test_log_space_sums_with_impossible_terms():
    x, mask = np.array([0.3, -1.0, 0.0, 1.0]), np.array([-np.inf, -np.inf, 0, 0])
    close(fg.grad(lambda x: np.logaddexp2.reduce(x + mask))(x), [0, 0, 1 / 3, 2 / 3])
    share = 1 / (1 + math.e)
    close(fg.grad(lambda x: np.logaddexp.accumulate(x + mask)[-1])(x), [0, 0, share, 1 - share])


def test_slopes_that_fit_although_a_factor_would_not():
    close(fg.jvp(lambda x: np.ldexp(x, 1100), (1e-300,), (1e-300,))[1], math.ldexp(1e-300, 1100))


def test_squared_spread_and_perfect_correlation_are_smooth():
    close(fg.grad(lambda x: np.std(x) ** 2)(np.ones(3)), np.zeros(3))
    line = np.array([-1.0, 0.0, 1.0])
    bend = lambda t: np.corrcoef(line, line + t * np.array([1.0, -2.0, 1.0]))[0, 1]
    close(derivative(bend, 2)(0.0), -3)  # It is (1 + 3 t^2) ** -0.5.


def test_unique_and_masks_carry_gradients_uncompiled():
    x = np.array([3.0, 1.0, -2.0, 3.0])
    close(fg.grad(lambda x: (np.unique(x) ** 2).sum())(x), [6, 2, -4, 0])
    close(fg.grad(lambda x: x[np.nonzero(x > 0)].sum() + x[x > 2].sum())(x), [2, 1, 0, 2])


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        *((f, "size=") for f in (np.nonzero, np.unique, np.argwhere, np.where)),
        (lambda x: np.extract(x, x), r"where\(mask, x, 0\)"),
        (lambda x: np.union1d(x, x), "size="),
        (lambda x: np.repeat(x, x), "total_repeat_length="),
        (np.bincount, "length="),
    ],
)
def test_a_shape_that_depends_on_traced_values_says_what_to_write(function, advice):
    with pytest.raises(fg.TracedValueError, match=advice) as raised:
        fg.jit(function)(np.arange(3))
    assert "test_edges.py" in str(raised.value)


def test_size_cuts_or_fills_a_result():
    def sized(x):
        return (
            *fnp.nonzero(x.reshape(2, 2), size=4, fill_value=(-1, -2)),
            *fnp.unique(x, True, True, True, size=4),
            fnp.unique_counts(x, size=2).counts,
            fnp.intersect1d(x, x + 3, size=3, fill_value=-1),
            fnp.setxor1d(x, x + 3, size=3, fill_value=-1),
            fnp.compress(x > 3, x, size=3),
            fnp.repeat(x, x // 3, total_repeat_length=5),
            fnp.bincount(x, length=4),
        )

    want = [[0, 1, 1, -1], [0, 0, 1, -2], [0, 3, 6, 0], [1, 0, 2, 1], [1, 0, 2, 1], [1, 2, 1, 0]]
    want += [[1, 2], [3, 6, -1], [0, 9, -1], [6, 0, 0], [3, 6, 6, 3, 3], [1, 0, 0, 2]]
    assert [y.tolist() for y in fg.jit(sized)(np.array([3, 0, 6, 3]))] == want


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.quantile(x, x[2]),
        lambda x: np.choose(x.astype(int), [1, 2]),
        lambda x: np.unravel_index(x.astype(int), (2,)),
        lambda x: np.digitize(1.0, (x - 1) ** 2),
        lambda x: np.nanargmax(x * np.nan),
        lambda x: np.histogram(x / 0)[0],
    ],
)
def test_bad_values_raise_in_compiled_code_too(function):
    for run in (function, fg.jit(function)):
        with pytest.raises(ValueError):
            run(np.arange(3.0))


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: np.sum(x, out=np.empty(())), "immutable"),
        (lambda x: np.divide(1, x, where=x > 0), r"where\(condition"),
        (lambda x: np.put(x, 0, 1), "inplace=False"),
        (lambda x: np.add.at(x, 0, 1), "inplace=False"),
        (lambda x: x.sort(), r"np\.sort"),
        (lambda x: np.busday_count(x, x), "cannot trace"),
    ],
)
def test_what_cannot_be_done_is_refused(function, advice):
    with pytest.raises(TypeError, match=advice):
        fg.vjp(function, np.ones(2))


def test_einsum_avoids_large_intermediates():
    column, row = np.ones((300, 2)), np.ones((2, 300))
    for count in (2, 4):
        chain = ",".join("abcdefghi"[n : n + 2] for n in range(2 * count - 1))
        program = fg.make_ir(functools.partial(np.einsum, chain))(
            *[column, row] * (count - 1), column
        )
        assert max(var.type.size for step in program.equations for var in step.outputs) <= 600
