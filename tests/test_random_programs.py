"""Compiled programs give the answers of uncompiled ones. Run with FGRAD_TEST_EFFORT=20 after
changing the compiler."""

import pytest
from hypothesis import given, seed

from judges import examples
from random_programs import compare, programs


@pytest.mark.parametrize("batch", range(4))
def test_compiled_programs_match_uncompiled_ones(batch):
    seed(batch)(examples(25)(given(program=programs())(lambda program: compare(program))))()
