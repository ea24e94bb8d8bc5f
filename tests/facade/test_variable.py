"""Variables on their own: the graph, `grad`, hooks, modes, and the ways out to NumPy."""

import copy
import gc
import io
import pickle
import threading
import weakref

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from fgrad import Parameter, Variable, no_grad
from fgrad.facade import autograd
from fgrad.facade.custom import custom_node
from fgrad.facade.modes import enable_grad, is_grad_enabled, set_grad_enabled
from fgrad.facade.sparse import SparseRows, take_rows

POINT = np.array([[0.3, 1.2, 0.7], [1.9, 0.5, 1.1]])


def leaf(values):
    return Variable(values, requires_grad=True)


def close(actual, expected):
    np.testing.assert_allclose(actual.tolist(), expected, rtol=1e-10, atol=1e-12)


FUNCTIONS = {
    "arithmetic": lambda x: (2 * x**3 - 1 / x + abs(-x) / (1 + x)) ** 2,
    "saved output": lambda x: np.tanh(np.exp(x)),
    "saved inner value": lambda x: fnp.std(x, axis=1) ** 3,
    "matmul": lambda x: np.sin(x @ x.T @ POINT),
    "views": lambda x: x[0, ::-1] * x.T[1, 1] * x.reshape(-1)[2:5],
    "gather": lambda x: x[[0, 1, 1], [2, 0, 0]] ** 3 + x[x > 1].sum() ** 2,
    "where": lambda x: np.where(x > 1, np.sqrt(x - 1), x * x)[0] ** 3,
    "several outputs": lambda x: np.prod(np.stack(np.split(x, 3, axis=1)), axis=0) ** 2,
    "linalg": lambda x: np.linalg.solve(x @ x.T, x[:, 0]) ** 2,
    "list": lambda x: fnp.array([x[0, 0] * x[1, 1], x[0, 2] ** 3]),
    "scan": lambda x: fgrad.scan(lambda c, row: (c * row, np.sin(c)), x[0], x)[1],
    "vmap": lambda x: fgrad.vmap(lambda row: np.cos(row * x[0]))(x),
    "grad": lambda x: fgrad.grad(lambda y: np.sum(np.sin(y * x)))(POINT),
    "hessian": lambda x: fgrad.vmap(fgrad.hessian(lambda y: np.sum(np.sin(y * x))))(POINT),
    "checkpoint": lambda x: fgrad.checkpoint(lambda y: np.exp(y * x))(x),
    "jit": lambda x: fgrad.jit(lambda y: np.exp(y * x))(x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_first_and_second_derivatives_match_finite_differences(name):
    function, step = FUNCTIONS[name], 1e-5
    direction = np.random.default_rng(0).normal(size=POINT.shape)
    along = lambda t: float(np.sum(function(fnp.asarray(POINT + t * direction))))
    x = leaf(POINT)
    out = function(x)
    assert type(out) is Variable
    (first,) = autograd.grad(out.sum(), x, create_graph=True)
    slope = (first * direction).sum()
    assert slope.item() == pytest.approx((along(step) - along(-step)) / (2 * step), rel=1e-6)
    slope.backward()
    curvature = (along(1e-4) - 2 * along(0) + along(-1e-4)) / 1e-8
    assert (x.grad * direction).sum().item() == pytest.approx(curvature, rel=1e-4)
    x.grad = None
    function(x).sum().backward()
    close(x.grad, first.tolist())


def test_gradients_accumulate_in_place_and_the_graph_is_freed():
    x = leaf([3.0])
    y = x * x
    y.backward(retain_graph=True)
    held = x.grad
    y.backward()
    assert held is x.grad and held.tolist() == [12]
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_graph_attributes():
    x, constant = Parameter([1.0]), Variable([2.0])
    y = x * constant
    assert type(y) is Variable and (y.requires_grad, y.is_leaf) == (True, False)
    assert y.grad_fn.name() == "multiply" and x.grad_fn is None
    assert [made.name() for made, _ in (y + x).grad_fn.next_functions] == ["multiply", "accumulate"]
    assert repr(y) == "Variable([2.], dtype=float64, grad_fn=<multiply>)"
    assert not (x > 0).requires_grad and not fgrad.stop_gradient(x).requires_grad
    assert (Variable(np.float32(2)) * 2.5).dtype == np.float32


def test_hooks_and_retained_gradients():
    x = leaf([1.0, 2.0])
    middle = x * 3
    middle.retain_grad()
    middle.register_hook(lambda gradient: gradient * 10)
    with x.register_hook(lambda gradient: gradient + 1):
        middle.sum().backward(retain_graph=True)
    assert middle.grad.tolist() == [10, 10] and x.grad.tolist() == [31, 31]
    middle.sum().backward()
    assert x.grad.tolist() == [61, 61]


def test_grad_runs_and_frees_only_what_leads_to_its_inputs():
    x, other = leaf(2.0), leaf(5.0)
    middle, aside = x * x, other * other
    assert [g.item() for g in autograd.grad(middle * aside, [middle, x])] == [25, 100]
    aside.backward()
    assert x.grad is None and other.grad.item() == 10
    assert autograd.grad(x * 2, other, allow_unused=True) == (None,)


def test_complex_gradients_point_uphill():
    z = leaf(3 + 4j)
    abs(z * (1 + 2j)).backward()
    close(z.grad, 5**0.5 * (0.6 + 0.8j))


def test_modes_nest_decorate_and_belong_to_one_thread():
    x, seen = leaf(1.0), []
    with no_grad():
        with enable_grad():
            assert (x * 2).requires_grad
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        assert not (x * 2).requires_grad and seen == [True]
        assert fgrad.grad(lambda y: (Variable(y) * x) ** 2)(3.0) == 6
    for decorator in (set_grad_enabled(False), no_grad, no_grad()):
        doubled = decorator(lambda y: y * 2)
        assert is_grad_enabled() and not doubled(x).requires_grad and is_grad_enabled()


def test_detach_and_no_grad_stop_the_transforms_too():
    def function(y):
        v = Variable(y, requires_grad=True)
        with no_grad():
            frozen = v * v
        return v * v.detach() * frozen, v

    gradient, aux = fgrad.grad(function, has_aux=True)(2.0)
    assert gradient == 8 and aux == 2
    assert fgrad.jvp(function, (2.0,), (1.0,), has_aux=True)[1] == 8


def test_backward_inside_vmap_gives_one_gradient_for_each_row():
    def gradient(row):
        v = Variable(row, requires_grad=True)
        (v**3).sum().backward()
        return v.grad

    close(fgrad.vmap(gradient)(POINT), 3 * POINT**2)


def test_custom_rule_is_one_node_and_may_branch():
    @fgrad.custom_vjp
    def square(x):
        return x * x

    square.defvjp(lambda x: (square(x), x), lambda x, g: (7 * x * x * g if x > 0 else g,))
    x = leaf(2.0)
    y = square(x)
    assert y.grad_fn.name() == "square" and y.grad_fn.next_functions[0][0].name() == "accumulate"
    (first,) = autograd.grad(y, x, create_graph=True)
    assert first.item() == 28 and autograd.grad(first, x)[0].item() == 28


def test_custom_node_works_everywhere():
    def doubled_slope_exp(x):
        with no_grad():
            y = np.exp(x)
        return custom_node("Exp", [x], [y], [y], lambda saved, g: [2 * saved[0] * g[0]])[0]

    x = leaf(1.0)
    (first,) = autograd.grad(doubled_slope_exp(x), x, create_graph=True)
    close(first, 2 * np.e)
    close(autograd.grad(first, x)[0], 4 * np.e)
    close(fgrad.grad(fgrad.grad(lambda y: doubled_slope_exp(Variable(y))))(1.0), 4 * np.e)
    fgrad.jit(doubled_slope_exp)(x).backward()
    close(x.grad, 2 * np.e)


def test_sparse_rows_add_up_to_the_dense_gradient():
    table = leaf(POINT)
    for indices in ([1, 1], Variable([[-2]])):
        (take_rows(table, indices) * 2).sum().backward()
    assert isinstance(table.grad, SparseRows) and table.grad.indices.tolist() == [1, 1, 0]
    table.sum().backward()
    assert table.grad.tolist() == [[3] * 3, [5] * 3]


def test_a_million_operations_run_backward_and_are_freed():
    x = y = leaf(1.0)
    gc.disable()  # Reference counts alone must free it.
    try:
        hook = lambda gradient: None
        y = x * 1.0
        y.register_hook(hook)
        oldest = weakref.ref(hook)
        for _ in range(1_000_000):
            y = -y
        y.backward()
        del y, hook
        assert oldest() is None and x.grad.item() == 1
    finally:
        gc.enable()


def test_numpy_itself_takes_over_where_no_gradient_is_at_stake():
    total, text = np.ones(2), io.StringIO()
    total += Variable([1.0, 2.0])
    np.savetxt(text, Variable([3.0]), "%d")
    assert total.tolist() == [2, 3] and text.getvalue() == "3\n"
    with pytest.raises(fgrad.TracedValueError):
        total += leaf([1.0, 2.0])


def test_copies_and_pickles_are_independent():
    x = Parameter([1.0, 2.0])
    x.sum().backward()
    x.label = "kept"
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (type(twin), twin.requires_grad, twin.label) == (Parameter, True, "kept")
        twin.data[0] = 9
        assert twin.tolist() == [9, 2] and x.tolist() == [1, 2]
    plain = Variable([1.0])
    for twin in (fnp.array(plain), fnp.copy(plain), plain.copy(), plain.flatten(), +plain):
        twin += 1
        assert plain.tolist() == [1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: (x * 2).backward(), "scalar outputs"),
        (lambda x: x.backward(np.ones(3)), "Mismatch in shape"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: np.asarray(x), "detach"),
        (lambda x: x.numpy(), "detach"),
        (lambda x: x.item(), "2 elements"),
        (lambda x: x[0].assign(1), "in-place"),
        (lambda x: (x * 2).requires_grad_(False), "only change requires_grad flags of leaf"),
        (lambda x: Variable([1], requires_grad=True), "floating point"),
        (lambda x: setattr(x, "grad", np.ones(3)), "size and dtype"),
        (lambda x: autograd.grad(leaf(1.0) * 2, x), "allow_unused"),
    ],
)
def test_misuse_names_the_cause_and_the_line(action, message):
    with pytest.raises(RuntimeError, match=message) as error:
        action(leaf([1.0, 2.0]))
    assert "test_variable.py" in str(error.value)
