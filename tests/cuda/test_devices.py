"""Arrays, variables and modules on a GPU, uncompiled and compiled."""

import copy
import json
import pickle
import sys
import zlib

import numpy as np
import pytest

import fgrad
import fgrad.compat.torch as torch
import fgrad.numpy as fnp
from fgrad import nn, optim
from fgrad.scipy.integrate import odeint
from functions.table import all_rows
from gpus import IS_THOROUGH, on_gpu
from interpreters import run_script
from judges import assert_close
from primitive_cases import Sampler, all_cases
from torch_dialect import record

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])


def devices(tree):
    return {str(x.device) for x in fgrad.tree.leaves(tree)}


def test_without_cupy_queries_answer_and_use_raises(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert (fgrad.cuda.is_available(), fgrad.cuda.device_count()) == (False, 0)
    assert fgrad.cuda.version() is None
    for use in (fnp.ones(2).cuda, fgrad.Variable(X).cuda, nn.Linear(1, 1).cuda):
        with pytest.raises(RuntimeError, match=r"CuPy could not be imported(?s:.*)\[cuda\]"):
            use()


def test_the_cpu_never_imports_the_cuda_target():
    script = """
import sys, fgrad
fgrad.grad(lambda x: x.to("cpu").sum())(fgrad.numpy.ones(3, device="cpu"))
print([name for name in sys.modules if "cupy" in name or "cuda" in name])
"""
    assert run_script(script).strip() == "[]"


def test_without_a_gpu_the_error_says_so(counts, monkeypatch):
    monkeypatch.setattr(sys.modules["cupy"].cuda, "is_available", lambda: False)
    assert not torch.cuda.is_available()
    with pytest.raises(RuntimeError, match="no NVIDIA GPU was found"):
        torch.ones(2).cuda()


def test_bad_devices(gpu):
    with pytest.raises(RuntimeError, match="no CUDA device 99"):
        fnp.ones(2).cuda(99)
    with pytest.raises(ValueError, match="`device` must be"):
        fnp.ones(2).to("gpu")


def test_transfers_keep_values_and_share_nothing(gpu):
    source = np.asfortranarray(X).astype(">f8")
    x = fnp.asarray(source, device="cuda")
    source[...] = 0
    assert (x.device, x.cpu().device, x.to("cuda") is x) == ("cuda:0", "cpu", True)
    assert x.block_until_ready().tolist() == x.cpu().tolist() == X.tolist()
    assert repr(x[0, 0]) == "Array(1., dtype=float64, device='cuda:0')"
    twin = pickle.loads(pickle.dumps(x))
    assert (twin.device, twin.tolist()) == ("cuda:0", X.tolist())
    made = [
        fnp.zeros_like(x), fnp.full_like(x, 2), fnp.arange(3, device="cuda"), x[:0],
        fnp.linspace(0, 1, device="cuda"), fnp.eye(2, device="cuda"), fnp.ones(()).cuda(),
    ]  # fmt: skip
    assert devices(made) == {"cuda:0"}


def test_uncompiled_arithmetic_runs_on_cupy_and_stays_there(counts):
    f = lambda x: np.tanh(x @ x.T * 2 + 1).sum()
    x = on_gpu(X)
    found = fgrad.grad(f)(x)
    assert (counts["module"], counts["download"], counts["tanh"]) == (0, 0, 1)
    assert_close(found, fgrad.grad(f)(X))


def _compare_uncompiled(case, dtype):
    operands = case.operands[0](Sampler(np.random.default_rng(0), dtype))
    found, wanted = (case.function(*on_gpu(operands, device)) for device in ("cuda", "cpu"))
    for a, b in zip(fgrad.tree.leaves(found), fgrad.tree.leaves(wanted), strict=True):
        assert a.dtype == b.dtype, case
        if case.primitive.name in ("eigh", "svd", "qr"):  # cuSOLVER chooses its own signs.
            a, b = abs(a), abs(b)
        tolerance = 1e3 * float(np.finfo(b.dtype).eps) if b.dtype.kind in "fc" else 0
        assert_close(np.asarray(a) + 0, np.asarray(b) + 0, tolerance)


def test_every_primitive_uncompiled(gpu):
    cases, mixing = all_cases(), set()
    for case in cases:
        usual = "float64" if "float64" in case.dtypes else case.dtypes[-1]
        for dtype in case.dtypes if IS_THOROUGH else [usual]:
            try:
                _compare_uncompiled(case, dtype)
            except RuntimeError as error:  # A few cases bring in arrays of their own, on the CPU.
                assert "same device" in str(error)
                mixing.add(str(case))
    assert len(mixing) < len(cases) / 20, mixing


def test_rules_that_choose_by_size_also_run_on_cupy(counts):
    def f(x):
        a = x @ x.T
        ordered = np.sort(x), np.argsort(x), np.cumsum(x, 1), np.cumprod(np.cos(x), 1), x.sum(0)
        solved = np.linalg.solve(a, x), np.linalg.cholesky(a), np.linalg.eigvalsh(a)
        return ordered, solved, np.fft.rfft(x), np.where(x > 0, x, 1) ** 1.5, np.linalg.svdvals(x)

    x = np.random.default_rng(0).normal(size=(40, 2000))
    assert_close(fgrad.tree.leaves(f(on_gpu(x))), fgrad.tree.leaves(f(x)))
    assert all(counts[name] for name in ("argsort", "sort", "solve", "cholesky", "rfft", "svd"))


@pytest.mark.parametrize("length", [2, 7, 8, 12])
def test_real_transforms_ignore_the_imaginary_parts_that_numpy_does(gpu, run, length):
    x, y = np.random.default_rng(0).normal(size=(2, 5, 3))
    inverse = lambda z: np.fft.irfft(z, length, 0)
    z = on_gpu(x + 1j * y)
    assert_close(run(inverse, z), inverse(x + 1j * y))
    assert_close(z, x + 1j * y, 0)
    gradient = fgrad.grad(lambda x: (np.fft.rfft(x, length) * (1 + 2j)).real.sum())
    assert_close(run(gradient, on_gpu(x)), gradient(x))


def test_a_constant_array_shapes_the_result_of_a_scalar_on_the_gpu(gpu):
    assert (on_gpu(np.float64(2)) + fnp.ones(3)).tolist() == [3, 3, 3]


def test_public_functions_take_arrays_on_a_gpu(gpu):
    failures = []
    for row in [r for r in all_rows() if IS_THOROUGH or zlib.crc32(r.name.encode()) % 12 == 0]:
        rng = np.random.default_rng(0)
        lengths = {letter: row.shortest + n for letter, n in zip(row.letters, (3, 4, 2, 5, 6, 7))}
        arrays = [data.draw(rng, lengths) for data in row.data]
        call = row.bound(row.function, arrays)
        args, options = on_gpu((call.args, call.keywords))
        try:
            found, wanted = map(fgrad.tree.leaves, (call.func(*args, **options), call()))
            for a, b in zip(found, wanted, strict=True):
                if np.asarray(b).dtype.kind in "biufc":
                    assert_close(a, b, 1e-5 * row.tolerance)
        except Exception as error:
            failures.append(f"{row}: {error!r}"[:300])
    assert not failures, "\n".join(failures)


def test_mixed_devices_raise(gpu, run):
    with pytest.raises(RuntimeError, match=r"cuda:0 and a float64\[2,3\] on cpu.\n.*test_devices"):
        run(lambda x, y: x * np.exp(y), on_gpu(X), X)
    assert_close(run(lambda x: x + [1.0, 2.0, 3.0], on_gpu(X)), X + [1, 2, 3])
    assert (fgrad.Variable(X).cuda() * [1.0, 2.0, 3.0]).device == "cuda:0"
    # Scalars, indices and masks go along.
    found = run(lambda x, s, i, m: np.where(m, x[i] * s, 0), on_gpu(X), X[0, 1], np.array(1), X > 0)
    assert found.device == "cuda:0"
    assert_close(found, np.where(X > 0, X[1] * -2, 0))


def test_two_gpus(gpu, run):
    if fgrad.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    first, second = on_gpu(X), on_gpu(X, "cuda:1")
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        run(np.add, first, second)
    assert run(np.max, second).device == "cuda:1"
    gradient = fgrad.grad(lambda x: (x.cuda(1) * second).sum())(first)
    assert (gradient.device, gradient.tolist()) == ("cuda:0", X.tolist())


@pytest.mark.parametrize("start", ["cpu", "cuda:0"])
def test_derivatives_cross_transfers_and_come_home(gpu, run, start):
    def f(x, move):
        y = np.sin(move(x, "cpu")) * X
        return move(np.where(y > 0, np.sqrt(move(y, "cuda")), 0) ** 3, "cpu").sum()

    for transform in (fgrad.grad, fgrad.hessian, lambda f: fgrad.vmap(fgrad.grad(f))):
        found = run(transform(lambda x: f(x, lambda y, to: y.to(to))), on_gpu(X, start))
        assert_close(found, transform(lambda x: f(x, lambda y, to: y))(X))
    assert run(fgrad.grad(lambda x: f(x, fgrad.Array.to)), on_gpu(X, start)).device == start


def test_constant_gradients_are_on_their_arguments_device(gpu, run):
    gradients = run(fgrad.grad(lambda x, unused: (2 * x).sum(), (0, 1)), on_gpu(X), on_gpu(X))
    assert devices(gradients) == {"cuda:0"}


def test_functions_that_make_arrays_of_their_own(gpu):
    x, times = on_gpu(X[0]), np.linspace(0, 1, 3)
    fgrad.check_grads(lambda x: np.sin(x) * x, (x,), 1)
    path = odeint(lambda y, t: -y, x, times)
    assert path.device == "cuda:0"
    assert_close(path, np.exp(-times)[:, None] * X[0], 1e-6)
    with pytest.raises(TypeError, match=r"cpu\(\) first"):
        np.savetxt(sys.stdout, x)


def test_variables(gpu):
    def losses(device):
        leaf, scale = fgrad.Variable(X, requires_grad=True), fgrad.Parameter([2.0, 3.0])
        moved = leaf.to(device) * (scale * scale).sum()
        moved[0] += np.exp(moved[1] / 100)
        row = moved[1]
        moved[:, 2] = fnp.asarray([7.0, 8.0])  # A write may cross devices, as a copy does.
        assert row.device == moved.device == device
        (row * moved).cpu().sum().backward()
        assert leaf.grad.device == scale.grad.device == "cpu"
        return leaf.grad.array, scale.grad.array

    assert_close(losses("cuda:0"), losses("cpu"))
    x = fgrad.Variable(X).cuda()
    assert x.zero_().device == copy.deepcopy(x).device == "cuda:0" and "cuda:0" in repr(x)
    with pytest.raises(TypeError, match=r"cpu\(\) first"):
        x.numpy()


def test_variables_are_made_on_a_device(gpu):
    for data in (X, X.tolist(), fgrad.Variable(X), fgrad.Parameter(X)):
        x = fgrad.Parameter(data, device="cuda")
        (x * x).sum().backward()
        assert (x.is_leaf, x.grad.device, x.grad.tolist()) == (True, "cuda:0", (2 * X).tolist())
        assert getattr(data, "grad", None) is None
    assert fgrad.Variable(x, device="cpu").device == "cpu"


@pytest.mark.parametrize("wrap", [lambda f: f, fgrad.jit], ids=["eager", "jit"])
def test_training_moves_between_devices_and_through_a_checkpoint(gpu, wrap, tmp_path):
    def train(route):
        nn.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        optimizer, losses = optim.Adam(model.parameters(), lr=0.01), []

        @wrap
        def step(x):
            optimizer.zero_grad()
            loss = (model(x) ** 2).mean()
            loss.backward()
            optimizer.step()
            return loss

        for device in route:
            fgrad.save(tmp_path / "state", [model.state_dict(), optimizer.state_dict()])
            weights, moments = fgrad.load(tmp_path / "state")
            model.to(device).load_state_dict(weights)
            optimizer.load_state_dict(moments)
            batch = fnp.asarray(np.random.default_rng(0).normal(size=(9, 3)), "f4", device=device)
            losses += [step(batch).item() for _ in range(3)]
            assert devices([model.state_dict(), [p.grad for p in model.parameters()]]) == {device}
        return losses

    np.testing.assert_allclose(train(["cuda:0", "cpu", "cuda:0"]), train(["cpu"] * 3), rtol=2e-2)


@pytest.mark.parametrize("compiled", [False, True], ids=["uncompiled", "compiled"])
def test_a_pytorch_script_finds_the_gpu_and_gives_pytorchs_losses(counts, compiled):
    (script,) = [each for each in record.SCRIPTS if each.stem == "classifier"]
    expected = json.loads(record.LOSSES.read_text())["losses"]["classifier"]
    np.testing.assert_allclose(record.run(script, torch.__name__, compiled), expected, rtol=2e-5)
    assert counts["replay" if compiled else "matmul"]


def test_the_torch_dialect(gpu, tmp_path):
    x = torch.ones(2, device="cuda", requires_grad=True)
    assert (x.device, x.is_cuda, x.is_leaf, x.get_device()) == (torch.device("cuda:0"), 1, 1, 0)
    assert repr(x) == "tensor([1., 1.], device='cuda:0', requires_grad=True)"
    assert x.to("cuda") is x and x.cuda() is x and x.to("cpu", torch.float64).dtype == torch.float64
    made = [
        torch.randn_like(x), x.new_zeros(3), torch.zeros(2).to(x), torch.arange(3).type_as(x),
        torch.nn.Linear(2, 2, device=x.device).weight, torch.empty(2).cuda().normal_(),
        torch.nn.LayerNorm(2).to("cuda", torch.float64).bias,
        x.detach().clone().copy_(torch.ones(2)),
    ]  # fmt: skip
    assert devices(made) == {"cuda:0"}
    assert torch.ones(1).type(x.type()).type() == "torch.cuda.FloatTensor"
    (x * 3).sum().backward()
    assert (x.grad.is_cuda, x.grad.cpu().numpy().tolist()) == (True, [3, 3])
    torch.save({"x": x}, tmp_path / "x")
    assert torch.load(tmp_path / "x")["x"].is_cpu
    assert torch.load(tmp_path / "x", map_location="cuda")["x"].is_cuda


def test_queries(counts):
    cuda = torch.cuda
    assert (cuda.is_available(), cuda.device_count(), cuda.current_device()) == (True, 2, 0)
    assert (cuda.get_device_name(0), cuda.get_device_capability()) == ("Emulated GPU", (9, 0))
    assert (torch.version.cuda, torch.backends.mps.is_available()) == ("13.0", False)
    cuda.empty_cache()
    cuda.synchronize()
    assert counts["free_all_blocks"] == counts["synchronize"] == 1
    try:
        cuda.set_device(1)
        assert torch.ones(1).cuda().device.index == cuda.current_device() == 1
    finally:
        cuda.set_device(0)
