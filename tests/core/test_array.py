import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fgrad
import fgrad.numpy as fnp
from judges import assert_close, assert_same, examples

SHAPES = arrays.array_shapes(min_dims=1, max_dims=3, max_side=4)


@st.composite
def indexed(draw):
    """An array, and a key that mixes slices, integers, new axes, masks and integer arrays."""
    shape = draw(SHAPES)
    x = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    basic = arrays.basic_indices(shape, allow_newaxis=True)
    mask = arrays.arrays(bool, shape[: draw(st.integers(1, len(shape)))])
    mixed = st.tuples(
        *[
            st.slices(n)
            | st.integers(-n, n - 1)
            | arrays.arrays(int, st.sampled_from([(2,), (3, 1)]), elements=st.integers(-n, n - 1))
            for n in shape
        ]
    )
    return x, draw(basic | mixed | mixed | mask)


@examples(100)
@given(indexed())
def test_reading_writing_and_their_gradients_match_numpy(example):
    x, key = example
    assert_same(fnp.asarray(x)[key], x[key])
    values = np.arange(float(x[key].size)).reshape(x[key].shape)
    written, added = x.copy(), np.zeros_like(x)
    written[key] = values
    np.add.at(added, key, values)
    assert_same(fnp.asarray(x).at[key].set(values), written)
    assert_same(fnp.asarray(x).at[key].add(values), x + added)
    assert_same(fgrad.grad(lambda x: (x[key] * values).sum())(x), added)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(4.0)[::-1].copy()[::-1],
        np.arange(4.0).astype(">f8"),
        np.frombuffer(np.arange(4.0).tobytes()),
        np.frombuffer(b"\0" + np.arange(4.0).tobytes(), offset=1),
        pd.Series([0.0, 1, 2, 3], index=[9, 8, 7, 6]),
        np.ma.array([0.0, 1, 2, 3]),
    ],
    ids=["reversed", "big-endian", "read-only", "unaligned", "pandas", "nothing-masked"],
)
def test_data_as_users_have_it(column):
    slope = fgrad.grad(lambda x, y: (x * x * y).sum())
    for function in (slope, fgrad.jit(slope)):
        assert_close(function(column, column), 2 * np.arange(4.0) ** 2)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("text", "array or a number|numbers"),
        (np.array(["a"]), "hold numbers"),
        (np.ma.array([1.0], mask=[True]), "mask"),
    ],
)
def test_data_that_is_not_numbers_is_refused(value, message):
    with pytest.raises(TypeError, match=message):
        fnp.asarray(value)


def test_python_protocols():
    x = fnp.asarray([[1.5, 2.0]])
    assert (len(x), x.tolist(), [row.shape for row in x]) == (1, [[1.5, 2.0]], [(2,)])
    assert (float(x[0, 0]), int(x[0, 0]), f"{x[0, 0]:.2f}", "ab"[x.argmax()]) == (
        1.5,
        1,
        "1.50",
        "b",
    )
    assert repr(x) == "Array([[1.5, 2. ]], dtype=float64)"
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert_same(twin + x, np.array([[3.0, 4.0]]))
    for misuse in (len, iter, hash, range):
        with pytest.raises(TypeError):
            misuse(x[0, 0])


def test_the_ir_is_typed_and_printable():
    program = fgrad.make_ir(lambda x: fnp.sin(x).sum())(np.ones(3, np.float32))
    assert str(program).splitlines() == [
        "program(a: float32[3]):",
        "  b: float32[3] = sin(a)",
        "  c: float32[] = sum(b, axes=(0,))",
        "  return c",
    ]


def test_eval_shape_computes_nothing():
    huge = np.broadcast_to(np.float32(1), (10**6, 10**6))
    found = fgrad.eval_shape(lambda x: {"product": x @ x > 0}, huge)["product"]
    assert (found.shape, found.dtype) == (huge.shape, bool)
    assert fgrad.eval_shape(fnp.sum, found).dtype == np.int64
