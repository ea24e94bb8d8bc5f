"""The lazy graph that the static dialects share."""

import numpy as np
import pytest

import fgrad
from fgrad.compat import graph
from fgrad.compat.graph import training
from fgrad.learning import updates


def rows(width=3):
    return graph.placeholder((None, width), float, "rows")


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (np.matmul, [(None, 3), (3, 4)], (None, 4)),
        (np.matmul, [(None, None), (3, 4)], (None, 4)),
        (np.add, [(None, 3), (5, 3)], (5, 3)),
        (lambda x: x.reshape(-1, 6), [(None, 2, 3)], (None, 6)),
        (lambda x: x.sum(0), [(None, 3)], (3,)),
        (np.add, [None, (3,)], None),
    ],
)
def test_shapes_are_forecast(function, shapes, expected):
    inputs = [graph.placeholder(shape, float) for shape in shapes]
    assert graph.operation(function, inputs).shape == expected


def test_shapes_that_cannot_fit_are_refused_while_building():
    with pytest.raises(ValueError):
        graph.operation(np.matmul, [rows(), graph.constant(np.ones((4, 2)))])


def test_a_fed_size_compiles_for_each_value():
    size = graph.placeholder((), int)
    ones = graph.operation(lambda n: np.ones((n, 2)), [size], static=[0])
    assert ones.shape == (None, 2)
    plan = graph.Plan([ones], [size])
    assert [plan.run({}, [np.int64(n)])[0].shape for n in (1, 3, 1)] == [(1, 2), (3, 2), (1, 2)]


def test_a_failed_run_changes_nothing():
    total, index = graph.Stored("total", (3,), float), graph.placeholder((), int)
    bumped = graph.assign(total, graph.operation(lambda x: np.exp(x + 1) * 2, [total]))
    plan = graph.Plan([graph.operation(lambda x, i: x[i], [bumped, index])], [index])
    with pytest.raises(graph.Uninitialized):
        plan.run({}, [np.int64(0)])
    store = {"total": np.zeros(3)}
    with pytest.raises(graph.NodeFailed) as failure:
        plan.run(store, [np.int64(3)])
    assert failure.value.node is plan.fetches[0] and type(failure.value.__cause__) is IndexError
    assert not store["total"].any()
    assert plan.run(store, [np.int64(2)])[0] == store["total"][0] == pytest.approx(2 * np.e)


def test_gradients_of_gradients_and_of_intermediates():
    x = rows()
    square = graph.operation(np.square, [x])
    y = graph.operation(np.sin, [square])
    first, inner, unrelated = graph.gradients([y], [x, square, rows()])
    (second,) = graph.gradients([first], [x])
    a = np.array([[0.1, 0.5, 2.0]])
    found = graph.Plan([inner, first, second], [x]).run({}, [a])
    slope = np.cos(a * a)
    np.testing.assert_allclose(found, [slope, 2 * a * slope, 2 * slope - 4 * a * a * np.sin(a * a)])
    assert unrelated is None


def test_a_step_computes_the_forward_pass_once():
    x, w = rows(), graph.Stored("w", (3,), float)
    last = graph.operation(
        lambda x, w: fgrad.scan(lambda h, row: (np.tanh(h * w + row), None), w, x)[0], [x, w]
    )
    (slope,) = graph.gradients([last], [w])
    step = training.descend(updates.sgd, [graph.constant(0.5)], slope, w)
    plan, store = graph.Plan([last, step, slope], [x]), {"w": np.ones(3)}
    _, found = plan.run(store, [np.ones((4, 3))])
    np.testing.assert_allclose(store["w"], 1 - 0.5 * found)
    assert sum(each.primitive.name == "tanh" for each in plan.recent.program.walk()) == 1


def test_seeded_streams_repeat_in_each_store():
    plan = graph.Plan([graph.operation(fgrad.random.uniform, [graph.random_key([1])])], [])
    first, second = ([plan.run(store, [])[0] for _ in range(3)] for store in ({}, {}))
    assert first == second and len(set(first)) == 3


def test_a_long_chain_needs_no_recursion():
    x = y = graph.placeholder((), float)
    for _ in range(1200):
        y = graph.operation(lambda value: value, [y], shape=())
    assert graph.Plan(graph.gradients([y], [x]), [x]).run({}, [np.float64(2)])[0] == 1


def test_adding_a_zero_keeps_the_sign_of_zero():
    """Gradient nodes add -0.0 to what they watch, and rely on the compiler to drop it."""
    zeros = np.array([0.0, -0.0])
    found = fgrad.jit(lambda x: (x + -0.0, x + 0.0))(zeros)
    assert np.signbit(np.array(found)).tolist() == [[False, True], [False, False]]
