"""Checks that every rank runs: `mpiexec -n 2 python on_ranks.py FOLDER [check ...]`.

Each rank can make all the ranks' inputs, so NumPy or one process is the judge.
"""

import copy
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import fgrad
import fgrad.compat.torch as torch
import fgrad.numpy as fnp
from fgrad import distributed, nn, optim, tree
from fgrad.distributed import all_gather, broadcast, pmean, psum

RANK, SIZE = distributed.rank(), distributed.size()
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function


def same(actual, expected, rtol=1e-12):
    for x, y in zip(tree.leaves(actual), tree.leaves(expected), strict=True):
        x, y = (np.asarray(getattr(each, "array", each)) for each in (x, y))
        np.testing.assert_allclose(x, y, rtol, rtol / 100, strict=True)


def both(function):
    return function, fgrad.jit(function)


def everyones(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(SIZE, *shape))


@check
def values_of_every_kind():
    whole = {
        "matrix": everyones(3, 4).transpose(0, 2, 1),
        "scalar": everyones(),
        "empty": everyones(0, 2),
        "swapped": everyones(5).astype(">f4"),
        "half": np.round(everyones(3) * 8).astype(np.float16),
        "complex": everyones(2) + 1j * everyones(2, seed=1),
        "count": np.arange(SIZE * 2, dtype=np.int32).reshape(SIZE, 2),
        "flags": everyones(4) > 0,
    }
    own = tree.map(lambda x: x[RANK], whole)
    whole["swapped"] = whole["swapped"].astype(np.float32)
    sums = tree.map(lambda x: x.sum(0, x.dtype if x.dtype != bool else None), whole)
    expected = sums, tree.map(lambda x: x.mean(0), whole), whole, tree.map(lambda x: x[-1], whole)
    for run in both(lambda x: (psum(x), pmean(x), all_gather(x), broadcast(x, SIZE - 1))):
        same(run(own), expected, 1e-6)
    same(psum([1, RANK + 0.5]), [np.int64(SIZE), np.float64(SIZE**2 / 2)])
    assert psum({}) == {}


def mixed(x, y, total, gathered, first):
    """Of one rank's values and the three collectives' results."""
    return np.sum(np.sin(total[0] * x) * total[1]) + np.sum(gathered**3 * y) + first @ np.cos(x)


def on_a_rank(x, y):
    return mixed(x, y, psum((x * x, y)), all_gather(np.tanh(x)), broadcast(x * y, 1))


def in_one_process(xs, ys):
    shared = (np.sum(xs * xs, 0), np.sum(ys)), np.tanh(xs), xs[1] * ys[1]
    return fnp.stack([mixed(x, y, *shared) for x, y in zip(xs, ys)])


@check
def derivatives_are_those_of_one_program():
    xs, ys, dxs = (fnp.asarray(x) for x in (everyones(3), everyones(seed=1), everyones(3, seed=2)))

    def derivatives(function, x, y, dx):
        gradient = fgrad.grad(lambda x, y: np.sum(function(x, y)), (0, 1))
        return (
            fgrad.jvp(lambda x: function(x, y), (x,), (dx,)),
            fgrad.jvp(lambda x: gradient(x, y), (x,), (dx,)),
            fgrad.grad(lambda x: np.sum(gradient(x, y)[0] * dx))(x),
        )

    expected = tree.map(lambda x: x[RANK], derivatives(in_one_process, xs, ys, dxs))
    for run in both(lambda *own: derivatives(on_a_rank, *own)):
        same(run(xs[RANK], ys[RANK], dxs[RANK]), expected, 1e-10)
    x = fgrad.Variable(xs[RANK], requires_grad=True)
    on_a_rank(x, ys[RANK]).backward()
    same(x.grad, expected[1][0][0], 1e-10)


@check
def vmap_of_a_gradient():
    xs, ys = fnp.asarray(everyones(5, 3)), fnp.asarray(everyones(seed=1))
    expected = fgrad.vmap(fgrad.grad(lambda xs: np.sum(in_one_process(xs, ys))), 1, 1)(xs)
    for run in both(fgrad.vmap(fgrad.grad(on_a_rank), (0, None))):
        same(run(xs[RANK], ys[RANK]), expected[RANK], 1e-10)


@check
def a_branch_counts_if_any_rank_selects_it():
    def loss(x):
        return np.sum(np.where(np.array([False, RANK == 0, True]), psum(np.sqrt(x)), 0))

    for run in both(fgrad.grad(loss)):
        same(run(np.array([0.0, 4.0, 1.0])), np.array([0, 0.25, SIZE / 2]))
    gradient = fgrad.grad(lambda x: broadcast(np.sqrt(x)))(4.0 if RANK == 0 else 0.0)
    same(gradient, np.float64(SIZE / 4 if RANK == 0 else 0))


@check
def compiled_collectives_keep_their_order_and_their_number():
    def program(x):
        psum(x)  # Nothing reads it, but the other ranks make it too.
        total = psum(1.0) + psum(1.0)
        distributed.barrier()
        x, steps = fgrad.scan(lambda c, _: (pmean(c) + RANK, psum(x)), x, None, length=3)
        return fgrad.cond(total > 0, all_gather, lambda x: -all_gather(x), x), steps, total

    x = np.full(2, float(RANK))
    expected, compiled = program(fnp.asarray(x)), fgrad.jit(program)
    same(expected[0][:, 0], 3 * (SIZE - 1) / 2 + np.arange(SIZE))
    for _ in range(2):  # Tracing sends nothing, so one rank alone may compile.
        same((compiled if RANK else program)(fnp.asarray(x)), expected)


@check
def gradients_through_loops_and_checkpoints():
    def loss(mean, x):
        step = fgrad.checkpoint(lambda c: np.sin(mean(c * c)) * x)
        return np.sum(fgrad.scan(lambda c, _: (step(c) + mean(x), None), x, None, length=3)[0])

    xs = everyones(2)
    expected = fgrad.grad(lambda xs: loss(lambda c: np.mean(c, 0), xs))(xs)[RANK]
    for run in both(fgrad.grad(lambda x: loss(pmean, x))):
        same(run(xs[RANK]), expected, 1e-10)


@check
def a_tree_is_one_native_call():
    def step(x):
        return tree.map(np.sin, psum(tree.map(np.cos, x)))

    x = [np.ones((40, 50)), np.ones(7), np.ones(())]
    kernels = fgrad.explain(step, x).kernels
    assert kernels.count("MPI_Allreduce") == 2, kernels  # The header, and the tree.
    compiled, called = fgrad.jit(step), []
    compiled(x)
    sys.setprofile(lambda frame, *_: called.append(frame.f_code.co_filename))
    compiled(x)
    sys.setprofile(None)
    assert called
    assert not [name for name in called if "fgrad/distributed" in name or "executable" in name]


@check
def mismatches_raise_on_every_rank():
    for run in both(psum):
        with pytest.raises(RuntimeError, match=r"rank 0: psum of float64\[1\]\n.*float64\[2\]"):
            run(np.ones(1 + bool(RANK)))
    with pytest.raises(RuntimeError, match=r"(?s)psum of \['a'\].*psum of \['b'\].*on_ranks.py"):
        psum({"b" if RANK else "a": 1.0})
    with pytest.raises(RuntimeError, match=r"(?s)from rank 0.*from rank 1"):
        broadcast(1.0, RANK)
    assert psum(1) == SIZE


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.hidden = nn.Embedding(9, 4, sparse=True), nn.Linear(4, 8)
        self.frozen, self.unused, self.out = nn.Linear(8, 8), nn.Linear(2, 2), nn.Linear(8, 3)
        self.frozen.requires_grad_(False)

    def forward(self, x, words):
        return self.out(np.tanh(self.frozen(np.tanh(self.hidden(x + self.table(words))))))


def train(is_parallel, is_compiled):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(24, 4)), rng.integers(9, size=24), rng.integers(3, size=24)
    nn.manual_seed(RANK if is_parallel else 0)
    model = Network().astype(np.float64)
    model = distributed.DataParallel(model) if is_parallel else model
    optimizer = optim.AdamW(model.parameters(), lr=0.05, weight_decay=0.1)
    sampler = distributed.ShardedSampler(24, **({} if is_parallel else {"rank": 0, "size": 1}))

    def step(x, words, labels):
        optimizer.zero_grad()
        loss = nn.cross_entropy(model(x, words), labels)
        loss.backward()
        optimizer.step()
        return pmean(loss.detach()) if is_parallel else loss.detach()

    run, losses = fgrad.jit(step) if is_compiled else step, []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for batch in sampler.indices().reshape(2, -1):
            losses.append(run(*[column[batch] for column in data]))
    return losses, list(model.parameters())


@check
def training_reproduces_one_process():
    expected = train(False, False)
    assert expected[0][2].item() + expected[0][3].item() < sum(x.item() for x in expected[0][:2])
    for is_compiled in (False, True):
        losses, parameters = train(True, is_compiled)
        same((losses, parameters), expected, 1e-8)
    for stacked in all_gather([x.array for x in parameters]):
        assert (stacked == stacked[0]).all()


@check
def a_parameter_that_only_one_rank_uses():
    model = distributed.DataParallel(nn.Sequential(*[nn.Linear(1, 1) for _ in range(3)]))

    def step():
        model.zero_grad()
        model.module[bool(RANK)].bias.sum().backward()

    step()
    first, second, third = (layer.bias.grad for layer in model.module)
    same([first, second], [np.float32([1 / SIZE]), np.float32([1 - 1 / SIZE])], 1e-6)
    assert third is None
    with pytest.raises(RuntimeError, match=r"(?s)0\.bias.*1\.bias"):
        fgrad.jit(step)()


@check
def sparse_gradients_of_unlike_lengths():
    model = distributed.DataParallel(nn.Embedding(SIZE + 1, 1, sparse=True))
    for _ in range(2):
        model(np.arange(RANK + 1)).sum().backward()
    same(model.module.weight.grad.to_dense()[:, 0], np.float32(2 - 2 * np.arange(SIZE + 1) / SIZE))


@check
def accumulation_and_buffers():
    nn.manual_seed(0)
    alone = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).astype(np.float64)
    xs, start = everyones(2, 6, 2), copy.deepcopy(alone)
    for number, x in enumerate(xs.reshape(-1, 6, 2)):
        (np.sum(alone(x) ** 3) / SIZE).backward()
        if number == 1:
            buffers = [x.array for x in alone.buffers()]
    for is_compiled in (False, True):
        model = copy.deepcopy(distributed.DataParallel(copy.deepcopy(start)))

        def step(x, model=model):
            np.sum(model(x) ** 3).backward()

        run = fgrad.jit(step) if is_compiled else step
        with model.no_sync():
            run(xs[RANK, 0])
        assert len(set(all_gather(model.module[1].weight.grad.array[0]).tolist())) == SIZE
        run(xs[RANK, 1])
        same([x.grad for x in model.parameters()], [x.grad for x in alone.parameters()], 1e-8)
        same(list(model.buffers()), buffers)


@check
def one_rank_writes_a_checkpoint():
    folder = Path(sys.argv[1])
    distributed.save(folder / "state.npz", {"rank": np.array(RANK)})
    assert fgrad.load(folder / "state.npz")["rank"] == 0
    with pytest.raises(OSError, match="rank 0 could not" if RANK else "absent"):
        distributed.save(folder / "absent" / "state.npz", {})


@check
def ranks_share_the_cores():
    import threadpoolctl

    from fgrad.compiler.cpu.executable import thread_count

    counts = [thread_count(), *[pool["num_threads"] for pool in threadpoolctl.threadpool_info()]]
    assert psum(max(counts)) <= max(SIZE, os.cpu_count())


@check
def a_child_process_is_no_rank():
    if RANK == 1:
        source = "from fgrad import distributed as d; print(d.rank()); d.barrier()"
        child = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
        assert child.stdout == "1\n"
        assert "that rank 1 started cannot take part" in child.stderr


@check
def a_forked_child_cannot_run_a_compiled_collective():
    compiled = fgrad.jit(psum)
    compiled(1.0)
    if not (child := os.fork()):
        try:
            compiled(100.0)
        except RuntimeError as error:
            os._exit("started cannot take part" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert compiled(1.0) == SIZE


@check
def lanes_must_be_idle_on_all_ranks_or_on_none():
    def branch(x, count):
        return fgrad.cond(count > 0, lambda x: psum(x) * SIZE ** (count - 1.0), lambda x: x, x)

    def loop(x, count):
        step = lambda carry: (carry[0] + 1, psum(carry[1]))
        return fgrad.while_loop(lambda carry: carry[0] < count, step, (0, x))[1]

    x, counts = np.ones(3), np.array([2, 0, 1])
    for lane in (branch, loop):
        total = lambda *given, lane=lane: fgrad.vmap(lane)(*given).sum()
        for run in both(fgrad.value_and_grad(total)):
            powers = float(SIZE) ** counts
            same(run(x, counts), (powers.sum(), powers))
            with pytest.raises(RuntimeError, match="on some ranks and not on others"):
                run(x, np.array([2, RANK, 1]))


@check
def a_backward_pass_never_pairs_different_calls():
    def loss(x, choose):
        return choose(psum(x), psum(x**2))

    x, own = np.float64(3), lambda *sums: sums[bool(RANK)]
    for run in both(fgrad.grad(lambda x: loss(x, own))):
        with pytest.raises(RuntimeError, match="differentiating different calls"):
            run(x)
    eager, compiled = both(fgrad.grad(lambda x: loss(x, lambda a, b: np.where(RANK, b, a))))
    for run in (compiled, eager if RANK else compiled, eager):
        same(run(x), 1 + 2 * x * (SIZE - 1))


@check
def the_spellings_of_pytorch():
    dist = torch.distributed
    dist.init_process_group("gloo", rank=int(os.environ["RANK"]), world_size=SIZE)
    assert (dist.get_rank(), dist.get_world_size(), dist.is_initialized()) == (RANK, SIZE, True)
    ranks = np.arange(1.0, SIZE + 1, dtype=np.float32)
    judges = {"SUM": np.sum, "AVG": np.mean, "PRODUCT": np.prod, "MIN": np.min, "MAX": np.max}
    for name, judge in judges.items():
        x = torch.tensor(RANK + 1.0)
        dist.all_reduce(x, dist.ReduceOp[name])
        same(x, judge(ranks))
    x, parts = torch.tensor([RANK + 1.0]), [torch.zeros(1) for _ in ranks]
    dist.all_gather(parts, x, async_op=True).wait()
    dist.all_gather_into_tensor(joined := torch.zeros(SIZE), x)
    same([torch.cat(parts), joined], [ranks, ranks])
    dist.reduce(x, 1)
    same(x[0], ranks.sum() if RANK == 1 else ranks[RANK])
    dist.broadcast(x, 1)
    same(x[0], ranks.sum())

    data = torch.utils.data.TensorDataset(torch.arange(4.0 * SIZE).reshape(-1, 1))
    sampler = torch.utils.data.DistributedSampler(data)
    ((batch,),) = torch.utils.data.DataLoader(data, batch_size=4, sampler=sampler)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1)).double()
    for run in (torch.compile(model), model):  # The backward pass is outside the compiled code.
        model.zero_grad()
        run(batch.double()).mean().backward()
        assert isinstance(model.module.weight.grad, torch.Tensor)
        assert model.module.weight.grad.item() == pytest.approx((4 * SIZE - 1) / 2)
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    dist.destroy_process_group()


if __name__ == "__main__":
    outcomes = {}
    for name in sys.argv[2:] or CHECKS:
        try:
            CHECKS[name]()
            outcomes[name] = "passed"
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
        Path(sys.argv[1], f"{RANK}.json").write_text(json.dumps(outcomes))
