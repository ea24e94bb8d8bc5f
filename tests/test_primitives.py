"""Every primitive: its derivatives, its batching rule and its compiled code.

The cases are in `primitive_cases/`.
"""

import importlib
import itertools
import pkgutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fgrad
import fgrad.numpy as fnp
import fgrad.primitives
from fgrad import tree
from fgrad.core.primitive import Primitive
from judges import (
    assert_close,
    assert_derivatives,
    assert_same,
    assert_within,
    examples,
    magnitude,
)
from primitive_cases import Sampler, all_cases, special_values

CASES = all_cases()
KINDS = {"integer": "biu", "float": "f", "complex": "c"}
SEEDS = st.integers(0, 2**32)
WIDER = {"float16": np.float64, "float32": np.float64, "float64": np.longdouble}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_every_primitive_has_a_case():
    modules = pkgutil.walk_packages(fgrad.primitives.__path__, "fgrad.primitives.")
    members = [x for each in modules for x in vars(importlib.import_module(each.name)).values()]
    missing = {x for x in members if isinstance(x, Primitive)} - {c.primitive for c in CASES}
    assert not missing, "add cases to tests/primitive_cases/"


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        (c, name)
        for c in CASES
        for name in ("float64", "complex128")
        if c.smooth and name in c.dtypes
    ],
    ids=str,
)
@examples(2)
@given(seed=SEEDS)
def test_both_modes_match_finite_differences_to_second_order(case, dtype, seed):
    rng = np.random.default_rng(seed)
    operands = case.operands[0](Sampler(rng, dtype))
    varied = [i for i, x in enumerate(operands) if x.dtype.kind in "fc"]
    if len(varied) > 1 and seed % 2:  # Rules have separate paths for operands that are constant.
        del varied[rng.integers(len(varied))]

    def function(*xs):
        given = dict(zip(varied, xs))
        return case.function(*[fnp.asarray(given.get(i, x)) for i, x in enumerate(operands)])

    assert_derivatives(function, [operands[i] for i in varied], rng)


@pytest.mark.parametrize("case", CASES, ids=str)
@examples(2)
@given(seed=SEEDS)
def test_vmap_matches_a_loop(case, seed):
    rng = np.random.default_rng(seed)
    sample = Sampler(rng, "float64" if "float64" in case.dtypes else case.dtypes[-1])
    lanes = [case.operands[0](sample) for _ in range(3)]
    for mapped in list(itertools.product([False, True], repeat=len(lanes[0])))[1:]:
        calls = [[x if m else x0 for m, x, x0 in zip(mapped, lane, lanes[0])] for lane in lanes]
        results = [case.function(*map(fnp.asarray, call)) for call in calls]
        axes = [int(rng.integers(x.ndim + 1)) if m else None for m, x in zip(mapped, lanes[0])]
        stacks = [xs[0] if a is None else np.stack(xs, a) for a, xs in zip(axes, zip(*calls))]
        actual = fgrad.vmap(case.function, tuple(axes))(*map(fnp.asarray, stacks))
        assert_close(actual, tree.map(lambda *ys: np.stack(list(map(np.asarray, ys))), *results))


def _calls(case, dtype):
    # NumPy's complex loops treat infinities differently from one CPU to the next.
    rough = case.rough and np.dtype(dtype).kind != "c"
    calls = [make(Sampler(np.random.default_rng(0), dtype, rough)) for make in case.operands]
    if case.elementwise and rough:
        grid = np.meshgrid(*[special_values(dtype)] * len(calls[0]))
        calls.append([x.ravel() for x in grid])
    return calls


def _has_wide_loop(function):
    return not isinstance(function, np.ufunc) or any("g" in loop for loop in function.types)


def _check(case, operands, results):
    dtype, label = operands[-1].dtype, " ".join(f"{x.dtype}{list(x.shape)}" for x in operands)
    expected = [np.asarray(y) for y in tree.leaves(case.numpy(*operands))]
    if case.accuracy == "ulp" and dtype.kind == "f" and _has_wide_loop(case.numpy):
        wide = tree.leaves(case.numpy(*[x.astype(WIDER[dtype.name]) for x in operands]))
        expected = [np.asarray(y).astype(like.dtype) for y, like in zip(wide, expected)]
    for actual, wanted in zip(tree.leaves(results), expected, strict=True):
        # NumPy itself fuses the multiplications and additions of complex arithmetic.
        if wanted.dtype.kind in "fc" and (case.accuracy == "sum" or dtype.kind == "c"):
            error = 32 * float(np.finfo(wanted.dtype).eps) * max(1, magnitude(wanted))
            assert_within(actual, wanted, error, label)
        else:
            ulp = 4 * (case.accuracy == "ulp")
            assert_same(actual, wanted, label, ulp, case.accuracy != "zeros", operands)


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        (case, kind)
        for case in CASES
        for kind, codes in KINDS.items()
        if any(np.dtype(name).kind in codes for name in case.dtypes)
    ],
    ids=str,
)
def test_compiled_code_matches_numpy(case, kind):
    dtypes = [name for name in case.dtypes if np.dtype(name).kind in KINDS[kind]]
    calls = [call for dtype in dtypes for call in _calls(case, dtype)]
    compiled = fgrad.jit(lambda calls: [case.function(*call) for call in calls])
    for operands, results in zip(calls, compiled(calls)):
        _check(case, operands, results)
