"""What scripts rely on besides arithmetic: data, randomness, files, Functions and compile."""

import collections
import copy
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import fgrad
import fgrad.compat.torch as torch
from fgrad.compat.torch import nn
from fgrad.compat.torch.utils import data


class TestRefusals:
    @pytest.mark.parametrize(
        "owner",
        [torch, nn, nn.functional, nn.init, nn.utils, torch.optim, torch.linalg],
        ids=lambda owner: owner.__name__,
    )
    def test_a_missing_name_says_so(self, owner):
        with pytest.raises(AttributeError, match=r"dialect has no [\w.]+\.abacus"):
            _ = owner.abacus

    def test_a_missing_method_says_so(self):
        with pytest.raises(AttributeError, match=r"dialect has no Tensor\.stride"):
            torch.ones(1).stride()

    def test_an_unsupported_argument_raises(self):
        x = torch.ones(1, 1, 4, 4)
        with pytest.raises(TypeError, match="return_indices"):
            nn.functional.max_pool2d(x, 2, return_indices=True)
        with pytest.raises(RuntimeError, match="bicubic"):
            nn.functional.interpolate(x, 8, mode="bicubic")
        with pytest.raises(NotImplementedError, match="layout"):
            torch.zeros(2, layout=torch.sparse_coo)

    def test_a_negative_index_is_not_counted_from_the_end(self):
        x, index = torch.arange(3.0), torch.tensor([-1])
        for attempt in (x.gather, x.index_select):
            with pytest.raises(IndexError):
                attempt(0, index)
        with pytest.raises(IndexError):
            nn.functional.one_hot(index, 3)

    def test_the_everyday_functions_need_no_scipy(self):
        code = (
            "import sys; sys.modules['scipy'] = None; import fgrad.compat.torch as torch; "
            "print(torch.nn.functional.gelu(torch.zeros(2)).logsumexp(0).sigmoid())"
        )
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert done.stdout == "tensor(0.6667)\n", done.stderr


class TestTensors:
    def test_a_new_default_dtype_reaches_operations_that_already_ran(self):
        whole = torch.arange(3)
        results = lambda: [whole / 2, whole.exp(), torch.ones(1), nn.Linear(1, 1).bias]
        assert {x.dtype for x in results()} == {torch.float32}
        torch.set_default_dtype(torch.float64)
        try:
            assert {x.dtype for x in results()} == {torch.float64}
        finally:
            torch.set_default_dtype(torch.float32)

    def test_a_size_given_as_a_tensor_is_read_at_each_call(self):
        x, dim = torch.ones(2, 3), torch.tensor(0)
        assert x.sum(dim).shape == (3,)
        dim += 1
        assert x.sum(dim).shape == (2,)

    def test_pieces_alias_their_tensor(self):
        x = torch.zeros(2, 4)
        x.chunk(2, 1)[1].add_(1)
        x.T[0, 1] = 5
        x.diagonal().sub_(2)
        assert x.tolist() == [[-2, 0, 1, 1], [5, -2, 1, 1]]

    def test_only_a_contiguous_tensor_aliases_its_reshape(self):
        x = torch.zeros(2, 2, 2)
        copies = (
            x.mT.contiguous(),
            x[:, 0].reshape(-1),
            x.mT.flatten(),
            x[0].expand(2, 2, 2).contiguous(),
        )
        for each in copies:
            each.add_(1)
        assert not x.any()
        x[1].contiguous().reshape(4)[1:].flatten().add_(1)
        assert x.view(-1).tolist() == [0, 0, 0, 0, 0, 1, 1, 1]

    def test_out_takes_the_shape_of_the_result(self):
        values, indices = torch.empty(0), torch.empty(0, dtype=torch.long)
        torch.max(torch.tensor([[1.0, 4], [3, 2]]), 1, out=(values, indices))
        assert (values.tolist(), indices.tolist()) == ([4, 3], [1, 0])

    def test_numpy_and_fgrad_take_tensors(self):
        x = torch.tensor([0.0, 1.0], requires_grad=True)
        fgrad.numpy.sin(x).sum().backward()
        np.testing.assert_allclose(np.asarray(x.grad), np.cos([0, 1]), rtol=1e-6)
        assert np.asarray(torch.tensor([2, 3])).tolist() == [2, 3]

    def test_copies_keep_their_class(self):
        assert pickle.loads(pickle.dumps(torch.arange(3).max(0))).indices == 2
        model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Upsample(4))
        for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            assert type(twin[0]) is nn.Linear and type(twin[0].weight) is nn.Parameter
            assert twin[1].num_batches_tracked.dtype is torch.int64
            assert torch.equal(twin[0].weight, model[0].weight)


class TestRandom:
    def test_a_seed_repeats_the_draws_and_a_generator_has_its_own(self):
        torch.manual_seed(3)
        first = torch.rand(3), nn.Linear(2, 2).weight
        torch.manual_seed(3)
        own = torch.randn(3, generator=torch.Generator().manual_seed(1))
        assert torch.equal(torch.rand(3), first[0]) and torch.equal(
            nn.Linear(2, 2).weight, first[1]
        )
        assert torch.equal(torch.randn(3, generator=torch.Generator().manual_seed(1)), own)
        state = torch.get_rng_state()
        drawn = torch.rand(3)
        torch.set_rng_state(state)
        assert torch.equal(torch.rand(3), drawn) and not torch.equal(drawn, first[0])

    @pytest.mark.parametrize(
        "expression, mean, variance",
        [
            ("torch.randint(2, 5, (n,))", 3, 2 / 3),
            ("torch.randint_like(x, 2)", 0.5, 0.25),
            ("torch.rand_like(x)", 0.5, 1 / 12),
            ("torch.randn_like(x)", 0, 1),
            ("torch.normal(1, 2, size=(n,))", 1, 4),
            ("torch.normal(x, 0.5)", 0.25, 0.25),
            ("torch.bernoulli(x)", 0.25, 0.1875),
            ("torch.poisson(x)", 0.25, 0.25),
            ("x.uniform_(-1, 1)", 0, 1 / 3),
            ("x.normal_(mean=2, std=0.5)", 2, 0.25),
            ("x.exponential_(2)", 0.5, 0.25),
            ("x.bernoulli_(0.75)", 0.75, 0.1875),
            ("x.random_(3)", 1, 2 / 3),
            ("torch.multinomial(torch.tensor([1.0, 0, 3]), n, True)", 1.5, 0.75),
            ("torch.multinomial(torch.tensor([1.0, 0, 3]).expand(n, 3), 2)[:, 1]", 0.5, 0.75),
        ],
    )
    def test_moments(self, expression, mean, variance):
        torch.manual_seed(0)
        n = 20_000
        drawn = eval(expression, {"torch": torch, "n": n, "x": torch.full((n,), 0.25)}).float()
        assert drawn.shape == (n,)
        assert drawn.mean().item() == pytest.approx(mean, abs=4 * (variance / n) ** 0.5)
        assert drawn.var().item() == pytest.approx(variance, rel=0.08)

    @pytest.mark.parametrize(
        "weights", [[1.0, -1, 1], [0.0, 0, 0], [1.0, torch.nan, 1], [1.0, 0, 0]]
    )
    def test_multinomial_refuses_impossible_draws(self, weights):
        with pytest.raises(ValueError, match="must be finite"):
            torch.multinomial(torch.tensor(weights), 2)

    def test_vmap_does_not_share_draws_in_silence(self):
        noisy = lambda row: nn.functional.dropout(row)
        with pytest.raises(RuntimeError, match="randomness"):
            torch.vmap(noisy)(torch.ones(2, 8))
        rows = torch.vmap(noisy, randomness="same")(torch.ones(2, 8))
        assert torch.equal(rows[0], rows[1])


class TestData:
    def test_shuffling_visits_each_sample_once_in_a_new_order(self):
        torch.manual_seed(0)
        parts = data.random_split(
            data.TensorDataset(torch.arange(21), -torch.arange(21)), [0.8, 0.2]
        )
        assert [len(part) for part in parts] == [17, 4]
        loader = data.DataLoader(parts[0], batch_size=5, shuffle=True, num_workers=2)
        epochs = [torch.cat([2 * x + y for x, y in loader]).tolist() for _ in range(2)]
        assert len(loader) == 4 and epochs[0] != epochs[1]
        assert sorted(epochs[0] + parts[1].indices) == sorted(epochs[1] + parts[1].indices)
        assert sorted(epochs[0] + parts[1].indices) == list(range(21))

    def test_samples_keep_their_structure(self):
        Pair = collections.namedtuple("Pair", "label weight")
        samples = [
            {"x": np.full(2, i, np.float32), "y": Pair(i, i / 2), "id": str(i)} for i in range(5)
        ]
        _, batch = data.DataLoader(samples, batch_size=2, drop_last=True)
        assert repr(batch["x"]) == "tensor([[2., 2.],\n        [3., 3.]])"
        assert (batch["y"].label.tolist(), batch["id"]) == ([2, 3], ["2", "3"])
        assert batch["y"].weight.dtype is torch.float64

    def test_streams_samplers_and_joined_sets(self):
        class Stream(data.IterableDataset):
            def __iter__(self):
                return iter(range(3))

        assert [batch.tolist() for batch in data.DataLoader(Stream(), 2)] == [[0, 1], [2]]
        joined = data.ConcatDataset([[10, 11], [], [12]])
        sampler = data.WeightedRandomSampler([0, 0, 1], 3)
        assert list(data.DataLoader(joined, 2, sampler=sampler, collate_fn=sum)) == [24, 12]
        assert list(data.DataLoader(joined, batch_size=None)) == [10, 11, 12]
        with pytest.raises(ValueError, match="exclusive"):
            data.DataLoader(joined, shuffle=True, sampler=sampler)


class TestFiles:
    def test_a_checkpoint_resumes_training_exactly(self, tmp_path):
        def build():
            model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
            return model, torch.optim.Adam(model.parameters(), betas=(0.8, 0.9))

        def step(model, optimizer):
            optimizer.zero_grad()
            model(torch.arange(6.0).view(3, 2)).exp().sum().backward()
            optimizer.step()
            return nn.utils.parameters_to_vector(model.parameters())

        first, second = build(), build()
        step(*first)
        torch.save(
            {"epoch": 1, 7: (first[0].state_dict(), first[1].state_dict())}, tmp_path / "model.pt"
        )
        assert [path.name for path in tmp_path.iterdir()] == ["model.pt"]
        loaded = torch.load(tmp_path / "model.pt", map_location="cpu", weights_only=True)
        assert loaded["epoch"] == 1 and type(loaded[7]) is tuple
        assert type(loaded[7][0]["0.weight"]) is torch.Tensor
        for part, state in zip(second, loaded[7]):
            part.load_state_dict(state)
        assert torch.equal(step(*first), step(*second))

    def test_pickles_are_refused_with_advice(self, tmp_path):
        with zipfile.ZipFile(tmp_path / "real.pt", "w") as archive:
            archive.writestr("real/data.pkl", pickle.dumps({}))
        with pytest.raises(ValueError, match="safetensors"):
            torch.load(tmp_path / "real.pt")
        with pytest.raises(TypeError, match="state_dict"):
            torch.save(nn.Linear(1, 1), tmp_path / "whole.pt")


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(x, slope):
        return x**3, x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(None, inputs[0])
        ctx.slope = inputs[1]

    @staticmethod
    def backward(ctx, grad, _):
        return ctx.slope * ctx.saved_tensors[1] ** 2 * grad, None


class TestFunction:
    def test_gradcheck_tells_a_right_backward_from_a_wrong_one(self):
        x = torch.tensor([0.5, -2.0], dtype=torch.double, requires_grad=True)
        assert torch.autograd.gradcheck(Cube.apply, (x, 3))
        assert torch.autograd.gradgradcheck(Cube.apply, (x, 3))
        assert not torch.autograd.gradcheck(Cube.apply, (x, 2), raise_exception=False)
        with pytest.raises(torch.autograd.GradcheckError, match="mismatch"):
            torch.autograd.gradcheck(Cube.apply, (x, 2))
        assert x.tolist() == [0.5, -2] and x.grad is None

    def test_forward_and_backward_may_use_numpy(self):
        class Sinh(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return torch.from_numpy(np.sinh(x.detach().numpy()))

            @staticmethod
            def backward(ctx, grad):
                return grad * torch.from_numpy(np.cosh(ctx.saved_tensors[0].detach().numpy()))

        x = torch.tensor([0.5, 1.0], dtype=torch.double, requires_grad=True)
        assert Sinh.apply(x).grad_fn.name() == "SinhBackward"
        assert torch.autograd.gradcheck(Sinh.apply, x)

    def test_the_transforms_use_its_backward(self):
        slope = torch.func.grad(lambda x: Cube.apply(x, 5)[0].sum())
        assert torch.vmap(slope)(torch.tensor([[1.0], [2.0]])).tolist() == [[5], [20]]


class TestModules:
    def test_layers_and_their_parts_are_the_dialects(self):
        model = nn.TransformerEncoderLayer(8, 2, 16)
        assert all(isinstance(part, nn.Module) for part in model.modules())
        assert {type(p) for p in model.parameters()} == {nn.Parameter}
        assert type(model.linear1) is nn.Linear
        assert type(model(torch.ones(3, 2, 8))) is torch.Tensor
        output, (hidden, _) = nn.LSTM(8, 2)(torch.ones(3, 2, 8))
        assert type(output) is type(hidden) is torch.Tensor

    def test_conversion_keeps_the_parameters_and_integer_buffers(self):
        model = nn.BatchNorm1d(2)
        weight = model.weight
        assert model.to("cpu").double() is model and model.weight is weight
        assert (weight.dtype, model.num_batches_tracked.dtype) == (torch.float64, torch.int64)
        with pytest.raises(RuntimeError, match="CUDA"):
            model.to("cuda:99")

    def test_per_sample_gradients(self):
        model, inputs = nn.Linear(3, 1), torch.arange(6.0).view(2, 3)
        output = lambda params, x: torch.func.functional_call(model, params, (x,)).sum()
        found = torch.vmap(torch.func.grad(output), (None, 0))(
            dict(model.named_parameters()), inputs
        )
        assert found["weight"].squeeze(1).tolist() == inputs.tolist()
        params, _ = torch.func.stack_module_state([model, model])
        assert torch.allclose(torch.vmap(output, (0, None))(params, inputs), model(inputs).sum())


class TestCompile:
    def test_flags_are_static_and_floats_are_traced(self):
        traces = []

        @torch.compile
        def scaled(x, factor, times, mode="sum"):
            traces.append(times)
            y = factor * x.repeat(times)
            return y.sum(dim=0) if mode == "sum" else y.size(0) * y.mean()

        x = torch.ones(2)
        assert [scaled(x, f, n).item() for f, n in [(1.5, 1), (2.5, 1), (2.5, 2)]] == [3, 5, 10]
        assert traces == [1, 2] and scaled(x.sum()[None], 0.5, 1).dtype is torch.float32
        assert repr(scaled(x, 1.5, 1, mode="mean")) == "tensor(3.)"

    def test_each_call_draws_afresh(self):
        noisy = torch.compile(lambda x: x + torch.randn_like(x) + torch.randint(9, x.shape))
        torch.manual_seed(0)
        first, second = noisy(torch.zeros(4)), noisy(torch.zeros(4))
        torch.manual_seed(0)
        assert torch.allclose(first, noisy.__wrapped__(torch.zeros(4)))
        assert not torch.allclose(first, second)

    def test_a_compiled_module_shares_the_state_of_the_original(self):
        model = nn.Linear(2, 1)
        compiled = torch.compile(model)
        assert compiled.weight is model.weight and not compiled.eval()._orig_mod.training
        compiled(torch.ones(3, 2)).sum().backward()
        assert model.weight.grad.tolist() == [[3, 3]]
        compiled.weight, compiled.bias = nn.Parameter(torch.ones(1, 2)), None
        assert model.bias is None and compiled(torch.ones(3, 2)).tolist() == [[2]] * 3

    def test_reading_a_value_names_the_line(self):
        with pytest.raises(fgrad.TracedValueError, match="test_scripting"):
            torch.compile(lambda x: x * x.item())(torch.ones(1))
