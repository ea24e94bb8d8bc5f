"""Results that PyTorch gave, as recorded by `reference_cases.py`."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fgrad
from fgrad import Variable, nn, optim
from training import reference_cases as cases

RECORDED = fgrad.load(cases.REFERENCE)


def check_layer(name, compile):
    make, *arguments = cases.LAYERS[name]
    state, shapes, expected = RECORDED["layers"][name]
    module = make(nn, Variable).astype(np.float64)
    assert list(module.state_dict()) == list(state)
    module.load_state_dict(state)
    results = compile(lambda: cases.differentiated(module, arguments, Variable))()
    assert [x.shape for x in results] == shapes
    flat = np.concatenate([np.ravel(x.tolist()) for x in results])
    # PyTorch rounds the 1 / 6 in Hardsigmoid's slope to float32.
    assert_allclose(flat, expected, rtol=1e-7 if name == "Hardsigmoid" else 1e-8, atol=1e-10)


@pytest.mark.parametrize("name", cases.LAYERS)
def test_layer_outputs_gradients_and_buffers(name):
    check_layer(name, lambda function: function)


@pytest.mark.parametrize("name", cases.LAYERS)
def test_compiled_layer(name):
    check_layer(name, fgrad.jit)


@pytest.mark.parametrize("name", cases.LAYERS)
def test_float32_stays_float32(name):
    def single(x):
        return x.astype(np.float32) if getattr(x, "dtype", None) == np.float64 else x

    make, *arguments = cases.LAYERS[name]
    outputs = make(nn, single)(*fgrad.tree.map(single, arguments))
    assert {out.dtype.name for out in fgrad.tree.leaves(outputs)} == {"float32"}


@pytest.mark.parametrize("name", cases.OPTIMIZERS)
def test_optimizer_and_its_pure_rule(name):
    expected = RECORDED["optimizers"][name]
    assert_allclose(cases.trained(optim, name, Variable), expected, rtol=1e-12)

    kind, settings = cases.OPTIMIZERS[name]
    rule = getattr(optim, kind.lower())(0.1, **settings)

    def train(params):
        step = lambda carry, gradient: (rule.update(carry[0], {"w": gradient}, carry[1]), None)
        return fgrad.scan(step, (params, rule.init(params)), cases.GRADIENTS)[0]

    for run in (train, fgrad.jit(train)):
        params, state = run({"w": cases.START})
        assert_allclose(params["w"], expected[0], rtol=1e-12)
        assert state["step"] == len(cases.GRADIENTS)


@pytest.mark.parametrize("name", cases.SCHEDULERS)
def test_scheduler_across_a_checkpoint(name):
    first, second = (cases.scheduled(optim, name, Variable) for _ in range(2))
    rows = cases.history(*first, range(6))
    file = io.BytesIO()
    fgrad.save(file, [each.state_dict() for each in first])
    for each, state in zip(second, fgrad.load(io.BytesIO(file.getvalue()))):
        each.load_state_dict(state)
    rows += cases.history(*second, range(6, 12))
    assert_allclose(rows, RECORDED["schedulers"][name], rtol=1e-9, atol=1e-15)
