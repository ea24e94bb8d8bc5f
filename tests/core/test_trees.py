import collections
import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fgrad
from fgrad import tree

Point = collections.namedtuple("Point", "x y")
TREES = st.recursive(
    st.integers() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.builds(Point, inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=3)
        | st.dictionaries(st.text(max_size=2), inner, max_size=3).map(collections.OrderedDict)
    ),
    max_leaves=10,
)


@tree.register_dataclass
@dataclasses.dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    power: int = dataclasses.field(metadata={"static": True})

    def __post_init__(self):
        assert self.weight > 0


@given(TREES)
def test_unflatten_undoes_flatten(value):
    leaves, structure = tree.flatten(value)
    assert repr(tree.unflatten(structure, leaves)) == repr(value)
    assert len(structure.paths()) == structure.num_leaves == len(leaves)
    assert hash(structure) == hash(tree.structure(tree.map(str, value)))


def test_dicts_match_in_any_order_and_keep_their_own():
    added = tree.map(lambda a, b: a + b, {"b": 1, "a": 2}, {"a": 10, "b": 20})
    assert list(added.items()) == [("b", 21), ("a", 12)]


def test_a_defaultdict_keeps_its_factory():
    assert tree.map(abs, collections.defaultdict(list, a=-1))["missing"] == []


def test_is_leaf_stops_the_descent():
    assert tree.leaves([(1, 2), None, 3], lambda x: isinstance(x, tuple)) == [(1, 2), 3]


def test_reduce():
    assert tree.reduce(max, {"a": [1, 7], "b": 3}) == 7
    assert tree.reduce(max, None, 5) == 5


def test_mismatched_trees_are_both_shown():
    with pytest.raises(ValueError, match=r"expected \{'a': \*\}, got \{'b': \*\}"):
        tree.map(max, {"a": 1}, {"b": 1})
    with pytest.raises(ValueError, match="has 2 leaves, not 1"):
        tree.unflatten(tree.structure((1, 2)), [1])


def test_a_dataclass_has_a_gradient_that_need_not_pass_its_checks(run):
    slope = run(fgrad.grad(lambda layer: -sum([layer.weight] * layer.power)), Layer(2.0, 3))
    assert (type(slope), float(slope.weight), slope.power) == (Layer, -3.0, 3)


def test_a_registered_class_is_a_node(run):
    class Box:
        def __init__(self, content):
            self.content = content

    tree.register_node(Box, lambda box: ([box.content], None), lambda _, children: Box(*children))
    assert run(fgrad.grad(lambda box: box.content**2), Box(3.0)).content == 6
