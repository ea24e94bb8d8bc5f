"""Paths in trees, and JAX's other functions of whole trees."""

import collections

import pytest

import fgrad
from fgrad import tree

Layer = collections.namedtuple("Layer", "weight bias")
MODEL = {"layers": [Layer(1, None), Layer(2, 3)], "head": collections.OrderedDict(z=4, a=5)}


def test_paths_lead_to_their_leaves():
    pairs = tree.leaves_with_path(MODEL)
    assert [eval("MODEL" + tree.keystr(path)) for path, _ in pairs] == [4, 5, 1, 2, 3]
    path = pairs[-1][0]
    assert path == (tree.DictKey("layers"), tree.SequenceKey(1), tree.GetAttrKey("bias"))
    assert tree.keystr(path, simple=True, separator="/") == "layers/1/bias"


def test_map_with_path():
    add_to_biases = lambda path, x, y: x + y * (path[-1] == tree.GetAttrKey("bias"))
    assert tree.leaves(tree.map_with_path(add_to_biases, MODEL, MODEL)) == [4, 5, 1, 2, 6]


def test_whole_trees():
    assert tree.all(MODEL) and not tree.all([MODEL, 0])
    assert tree.broadcast((1, 2), ([0, 0], {"a": 0})) == ([1, 1], {"a": 2})
    rows = [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert tree.transpose(tree.structure([0, 0]), None, rows) == {"a": [1, 3], "b": [2, 4]}


def test_branches_take_an_operand_by_name(run):
    assert run(lambda x: fgrad.cond(x > 0, lambda _: x, lambda _: -x, operand=None), -2.0) == 2
    assert run(lambda x: fgrad.switch(1, [abs, lambda y: 3 * y], operand=x), -2.0) == -6
    with pytest.raises(TypeError, match="not both"):
        fgrad.cond(True, abs, abs, 1, operand=1)
