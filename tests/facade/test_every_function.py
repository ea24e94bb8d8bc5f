"""Every function in the table takes variables, and gives what it gives under `grad`."""

import zlib

import numpy as np
import pytest
from hypothesis import settings

import fgrad
from fgrad import Variable
from fgrad.facade import autograd
from functions.table import all_rows

pytestmark = pytest.mark.filterwarnings("ignore")


def squares(outputs):
    inexact = [y for y in outputs if isinstance(y, fgrad.Array) and y.type.inexact]
    return sum((y.real**2 + y.imag**2).sum() for y in inexact)


def assert_alike(variables, arrays):
    for variable, array in zip(variables, arrays, strict=True):
        found = variable.array if isinstance(variable, Variable) else variable
        np.testing.assert_allclose(0 if found is None else found, array, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("row", all_rows(), ids=str)
def test_values_and_two_derivatives(row):
    rng = np.random.default_rng(0)
    lengths = {letter: row.shortest + n for letter, n in zip(row.letters, (3, 4, 2, 5, 6, 7))}
    arrays = [data.draw(rng, lengths) for data in row.data]
    places = row.traced(arrays, "fc") if row.derivatives else []
    variables = [
        x if data.fixed else Variable(x, requires_grad=place in places)
        for place, (data, x) in enumerate(zip(row.data, arrays))
    ]
    outputs = row.run(row.function, variables)
    assert_alike(outputs, row.run(row.function, arrays))
    total, leaves = squares(outputs), [variables[place] for place in places]
    # Derivatives are checked for an eighth of the rows, and for all from FGRAD_TEST_EFFORT=8 on.
    is_sampled = zlib.crc32(str(row).encode()) % 200 < settings().max_examples
    if not is_sampled or not places or not isinstance(total, fgrad.Array):
        return
    function = row.partial(row.function, arrays, places)
    gradient = fgrad.grad(lambda xs: squares(function(*xs)))
    xs = [arrays[place] for place in places]
    for order in range(1, row.derivatives + 1):
        found = [None] * len(leaves)
        if getattr(total, "requires_grad", False):
            found = autograd.grad(total, leaves, create_graph=order == 1, allow_unused=True)
        expected = gradient(xs) if order == 1 else fgrad.grad(lambda xs: squares(gradient(xs)))(xs)
        assert_alike(found, [np.conjugate(x) for x in expected])
        total = squares(found)
