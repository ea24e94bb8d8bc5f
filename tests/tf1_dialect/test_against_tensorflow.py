"""The dialect against what TensorFlow 1.15.5 did, as record.py wrote it down."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import fgrad.compat.tf1 as tf
from tf1_dialect.expressions import EXPRESSIONS, outcome
from tf1_dialect.programs import PROGRAMS, numbers

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_whole_program_gives_the_same_numbers(name):
    np.testing.assert_allclose(numbers(tf, name), RECORDED[name], rtol=1e-4)


def approximately(digests):
    close = lambda x: pytest.approx(x, rel=1e-4, abs=1e-5) if isinstance(x, float) else x
    return [list(map(close, each)) if isinstance(each, list) else each for each in digests]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_has_the_same_outcome(expression, monkeypatch):
    monkeypatch.setenv("FGRAD_BACKEND", os.environ.get("FGRAD_BACKEND", "numpy"))  # For speed.
    found, expected = outcome(tf, expression), RECORDED[expression]
    assert found.keys() == expected.keys(), (found, expected)
    for part, recorded in expected.items():
        if part == "shapes":  # The dialect may know more than TensorFlow does.
            for ours, theirs, value in zip(found[part], recorded, expected["values"], strict=True):
                real = tf.TensorShape(json.loads(value[0][value[0].index("[") :]))
                assert parsed(ours).merge_with(parsed(theirs)) == parsed(ours), (
                    found[part],
                    recorded,
                )
                assert parsed(ours).is_compatible_with(real)
        else:
            assert found[part] == (
                recorded if isinstance(recorded, str) else approximately(recorded)
            ), part


def parsed(shape):
    sizes = [None if size == "?" else int(size) for size in re.findall(r"\?|\d+", shape)]
    return tf.TensorShape(None if shape == "<unknown>" else sizes)
