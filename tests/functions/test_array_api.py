"""The Array API standard, the members of `Array`, and the objects that are not functions."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fgrad as fg
import fgrad.numpy as fnp

# The main namespace of the 2024.12 standard.
STANDARD = """e inf nan newaxis pi bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32
    float64 complex64 complex128 arange asarray empty empty_like eye from_dlpack full full_like
    linspace meshgrid ones ones_like tril triu zeros zeros_like astype can_cast finfo iinfo isdtype
    result_type abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
    bitwise_invert bitwise_or bitwise_right_shift bitwise_xor ceil clip conj copysign cos cosh
    divide equal exp expm1 floor floor_divide greater greater_equal hypot imag isfinite isinf isnan
    less less_equal log log1p log2 log10 logaddexp logical_and logical_not logical_or logical_xor
    maximum minimum multiply negative nextafter not_equal positive pow real reciprocal remainder
    round sign signbit sin sinh square sqrt subtract tan tanh trunc take take_along_axis matmul
    matrix_transpose tensordot vecdot broadcast_arrays broadcast_to concat expand_dims flip moveaxis
    permute_dims repeat reshape roll squeeze stack tile unstack argmax argmin count_nonzero nonzero
    searchsorted where unique_all unique_counts unique_inverse unique_values argsort sort
    cumulative_prod cumulative_sum max mean min prod std sum var all any diff linalg fft
    __array_namespace_info__ __array_api_version__"""
X = np.array([[3.0, -1.5, 2.25], [0.5, 4.0, 2.25]])


def same(got, want):
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def test_the_namespace_is_complete():
    x = fnp.asarray(X)
    namespace = x.__array_namespace__(api_version="2023.12")
    assert not [name for name in STANDARD.split() if not hasattr(namespace, name)]
    assert namespace is fnp
    assert x.device == fnp.__array_namespace_info__().default_device()
    assert x.to_device("cpu") is x
    assert fnp.finfo(x).eps == np.finfo(float).eps
    assert fnp.iinfo(x.astype(np.int8)).max == 127
    for refused in (
        lambda: x.__array_namespace__(api_version="1999.01"),
        lambda: fnp.zeros(2, device="gpu"),
        lambda: fnp.asarray(X, copy=False),
    ):
        with pytest.raises(ValueError):
            refused()


def test_every_function_pickles():
    for function in filter(callable, (getattr(fnp, name) for name in fnp.__all__)):
        assert pickle.loads(pickle.dumps(function)) is function


def test_descending_sorts_are_stable():
    same(fnp.argsort([1, 2, 1, 2], descending=True), [1, 3, 0, 2])
    same(fnp.sort(X, descending=True), np.sort(X)[:, ::-1])


def test_dlpack_never_lets_an_array_change():
    source = X.copy()
    x = fnp.from_dlpack(source)
    source[0] = 0
    exported = np.from_dlpack(x)
    if exported.flags.writeable:
        exported[1] = 0
    same(x, X)
    assert not np.from_dlpack(x, copy=False).flags.writeable
    with pytest.raises(fg.TracedValueError):
        fg.vjp(np.from_dlpack, X)


MEMBERS = {
    "reshape": lambda x: x.reshape(3, 2).reshape((1, 6), order="F").flatten(),
    "transpose": lambda x: x.transpose(1, 0).T.mT.transpose().swapaxes(0, 1).copy(),
    "reductions": lambda x: x.sum(0) + x.prod(0) + x.mean() + x.max(0) - x.min(initial=-2),
    "spread": lambda x: x.var(1, ddof=1) + x.std(1),
    "positions": lambda x: x.argsort(kind="stable") + x.argmax(0) + x.argmin(0),
    "tests": lambda x: (x > 0).all(0) ^ (x > 3).any(0),
    "running": lambda x: x.cumsum(1) + x.cumprod(0),
    "picking": lambda x: x.take([2, 0], 1).repeat(2, 0).compress([1, 0, 1], 0).diagonal(),
    "trace": lambda x: x.trace(1),
    "rounding": lambda x: x.round(1).clip(0, 3).astype(np.float32).real + x.imag,
    "products": lambda x: x.conj().dot(x.T) @ x,
    "searchsorted": lambda x: x[0, 1:].searchsorted(x),
    "choose": lambda x: (x > 1).choose([x, -x]),
    "view": lambda x: x.view(np.int64),
    "divmod": lambda x: divmod(x, 2)[1] + divmod(7, x)[0],
    "flat": lambda x: x.flat[4],
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 2)),
}


@pytest.mark.parametrize("name", MEMBERS)
def test_members_of_traced_arrays_match_numpy_s(name):
    got, _ = fg.jvp(MEMBERS[name], (X,), (X,))
    np.testing.assert_allclose(np.asarray(got), MEMBERS[name](X), rtol=1e-14, strict=True)


def test_python_s_protocols():
    x = fnp.asarray(X)
    assert 4.0 in x
    assert 5.0 not in x
    assert [0, 1][round(x[1, 0] + 0.25)] == 1
    assert x.tobytes() == X.tobytes()


def test_integers_compare_by_value_whatever_their_types():
    assert fg.jit(lambda n: n > 3)(5)
    assert fnp.asarray(np.uint64(2**63)) > -1
    assert fnp.asarray(np.int8(1)) < 1000


def test_ufunc_at_returns_the_updated_array():
    same(fnp.maximum.at(np.zeros(2), [0, 0], [2.0, 1.0], inplace=False), [2.0, 0.0])


def test_brackets_build_what_numpy_s_do():
    for name, key in [
        ("r_", np.s_[X[0], 1, 0:2, 0:1:3j]),
        ("c_", np.s_[X, X[:, 0]]),
        ("mgrid", np.s_[0:2, -1:1:3j]),
        ("mgrid", np.s_[1:7:2]),
    ]:
        same(getattr(fnp, name)[key], getattr(np, name)[key])
    for got, want in zip(fnp.ogrid[:2, :3], np.ogrid[:2, :3], strict=True):
        same(got, want)
    assert fg.grad(lambda t: fnp.r_[t, 1, 2 * t].sum())(1.0) == 3


@pytest.mark.parametrize("name", ["sum", "sort", "diff", "median", "unique", "hstack", "nonzero"])
def test_data_as_users_have_it(name):
    values = np.array([3.0, 0.0, 3.0, -2.0])
    read_only = np.broadcast_to(values, 4)
    for given in (values.tolist(), tuple(values), pd.Series(values, [9, 8, 7, 6]), read_only):
        same(getattr(fnp, name)(given), getattr(np, name)(values))
    with pytest.raises(TypeError, match="mask"):
        getattr(fnp, name)(
            [np.ma.masked_less(values, 0)] if name == "hstack" else np.ma.masked_less(values, 0)
        )
