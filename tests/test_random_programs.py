"""Compiled programs give the answers of uncompiled ones. Run with FGRAD_TEST_EFFORT=20 after
changing the compiler."""

import pytest
from hypothesis import given, seed

import fgrad
from judges import assert_same, assert_within, examples
from random_programs import programs


def _compare(program):
    scope = {}
    exec(program.source, scope)
    results = fgrad.jit(scope["program"])(*scope["arguments"])
    for actual, expected in zip(results, program.outputs, strict=True):
        if expected.error:
            assert_within(actual, expected.array, expected.error, expected.name)
        else:
            assert_same(actual, expected.array, expected.name, signed_zeros=expected.signed_zeros)


@pytest.mark.parametrize("batch", range(4))
def test_compiled_programs_match_uncompiled_ones(batch):
    seed(batch)(examples(25)(given(program=programs())(lambda program: _compare(program))))()
