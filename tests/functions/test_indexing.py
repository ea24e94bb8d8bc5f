"""Every form of index, read and written, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fgrad as fg
import fgrad.numpy as fnp

X = np.arange(24.0).reshape(2, 3, 4) + 1
bounds = st.none() | st.integers(-5, 5)
entries = st.one_of(
    st.integers(-3, 2),
    st.builds(slice, bounds, bounds, st.sampled_from([None, 2, -1, -3])),
    st.sampled_from([None, ..., True, False, np.True_, np.int8(-1), [], [1, 0, 1], (0, 1), 1.0]),
    st.sampled_from([np.array([[0], [-1]]), np.array([1, 1, 0], np.uint8), np.array(1)]),
    st.sampled_from([X[:, 0, 0] > 2, X[0, :, 0] != 5, X[0] % 3 == 0, X[:, :, 0] > 4, X > 9]),
    st.sampled_from([[True, False], range(2)]),
)
keys = entries | st.lists(entries, max_size=4).map(tuple)
UPDATES = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}
UPDATES |= {"subtract": np.subtract, "divide": np.divide}


def same(got, want):
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-13, strict=True)


@settings(max_examples=settings().max_examples * 20)
@given(keys, st.sampled_from(list(UPDATES)))
def test_reads_writes_and_their_gradients_match_numpy(key, update):
    x = fnp.asarray(X)
    try:
        want = X[key]
    except IndexError:
        for attempt in (lambda x: x[key], lambda x: x.at[key].set(0.0)):
            with pytest.raises(IndexError):
                fg.vjp(attempt, X)
        return
    same(x[key], want)
    values = np.random.default_rng(0).uniform(1, 24, want.shape)
    got, pullback = fg.vjp(lambda x: x[key], X)
    same(got, want)
    credited = np.zeros_like(X)
    np.add.at(credited, key, values)
    same(pullback(values)[0], credited)
    for given_values in (values, 2.5):
        written, updated = X.copy(), X.copy()
        written[key] = given_values
        UPDATES[update].at(updated, key, given_values)
        same(x.at[key].set(given_values), written)
        same(getattr(x.at[key], update)(given_values), updated)


def test_a_traced_mask_can_be_written_through_but_not_read():
    rows = X[..., 0] > 6
    want = X.copy()
    want[rows] += [1, 2, 3, 4]
    same(fg.jit(lambda x: x.at[x[..., 0] > 6].add(np.arange(1, 5)))(X), want)
    with pytest.raises(fg.TracedValueError, match=r"where\(mask, x, 0\)"):
        fg.jit(lambda x: x[x > 0])(X)


def test_at_power_raises_once_for_each_index():
    same(fnp.asarray([2.0, 3.0]).at[np.array([0, 0])].power(3), [512.0, 3.0])


def test_a_write_that_would_lose_data_is_refused():
    with pytest.raises(TypeError, match="lose data"):
        fnp.arange(3).at[0].set(0.5)
    with pytest.raises(TypeError, match=r"x\.at\[i\]\.set"):
        fnp.arange(3)[0] = 1


@pytest.mark.parametrize(
    ("dtype", "amount"),
    [("f8", np.uint8(3)), ("i8", np.uint8(3)), ("f4", np.int8(-128)), ("u1", 1), ("f8", True)],
)
def test_subtracting_integers_that_have_no_negative(dtype, amount):
    x = np.full(2, 9, dtype)
    expected = x.copy()
    np.subtract.at(expected, [0, 0], amount)

    def subtract(x, amount):
        return fnp.asarray(x).at[[0, 0]].subtract(amount)

    for f in (subtract, fg.jit(subtract)):
        np.testing.assert_array_equal(np.asarray(f(x, amount)), expected, strict=True)
