"""What needs no MPI: a world of one, the sampler, and the errors of a launch that cannot work."""

import os
import subprocess
import sys

import numpy as np
import pytest

import fgrad
import fgrad.compat.torch as torch
from fgrad import distributed
from fgrad.distributed.messages import Route
from fgrad.distributed.primitive import collective_p
from fgrad.distributed.world import share_of


def test_collectives_in_a_world_of_one(run):
    x = np.arange(3.0)
    for collective in (distributed.psum, distributed.pmean, distributed.broadcast):
        np.testing.assert_array_equal(run(collective, {"x": x})["x"], x, strict=True)
    np.testing.assert_array_equal(run(distributed.all_gather, x), x[None], strict=True)
    assert (distributed.rank(), distributed.size()) == (0, 1)


def test_a_result_does_not_follow_its_argument():
    x, variable = np.zeros(3), fgrad.Variable(np.zeros(3))
    results = distributed.psum(x), distributed.psum(variable)
    x[0] = variable[0] = 1
    assert [result[0].item() for result in results] == [0, 0]


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="no rank 1 among 1"):
        distributed.broadcast(1.0, 1)
    with pytest.raises(TypeError, match="expected a module"):
        distributed.DataParallel(len)
    with pytest.raises(ValueError, match="mpiexec"):
        torch.distributed.init_process_group("gloo", rank=0, world_size=2)
    with pytest.raises(ValueError, match="nccl"):
        torch.distributed.init_process_group("nccl")
    with pytest.raises(ValueError, match="Send the tree in parts"):
        huge = fgrad.numpy.broadcast_to(0.0, (2**31,))
        collective_p.output_types(
            [fgrad.numpy.asarray(0), huge], {"route": Route("sum", "psum", ("",))}
        )


@pytest.mark.parametrize("length", [0, 2, 10, 12])
@pytest.mark.parametrize("drop_last", [False, True])
def test_shards_are_as_long_and_interleave_to_the_order_of_one_process(length, drop_last):
    whole = list(distributed.ShardedSampler(length, seed=3))
    assert sorted(whole) == list(range(length))
    shards = [
        distributed.ShardedSampler(range(length), seed=3, drop_last=drop_last, rank=rank, size=4)
        for rank in range(4)
    ]
    each = length // 4 if drop_last else (length + 3) // 4
    assert [len(shard) for shard in shards] == [each] * 4
    assert [i for row in zip(*shards, strict=True) for i in row] == (whole * 2)[: 4 * each]


def test_each_epoch_has_its_own_order():
    sampler = distributed.ShardedSampler(20)
    first = list(sampler)
    sampler.set_epoch(1)
    assert list(sampler) == list(sampler) != first
    assert list(torch.utils.data.DistributedSampler(range(5), 2, 1, shuffle=False)) == [1, 3, 0]


def test_cores_are_divided_among_the_ranks_that_may_use_them():
    eight = set(range(8))
    assert [share_of(eight, [eight] * ranks) for ranks in (1, 2, 3, 16)] == [8, 4, 2, 1]
    assert share_of({0, 1}, [{0, 1}, {2, 3}]) == 2


def test_without_mpi4py_one_process_runs_but_several_do_not():
    source = (
        "import sys; sys.modules['mpi4py'] = None; import fgrad.compat.torch as torch\n"
        "print('imported'); print(torch.distributed.get_world_size())"
    )
    alone, launched = (
        subprocess.run(
            [sys.executable, "-c", source], env=os.environ | more, capture_output=True, text=True
        )
        for more in ({}, {"PMI_SIZE": "2"})
    )
    assert alone.stdout == "imported\n1\n"
    assert launched.stdout == "imported\n"
    assert "ImportError: this process is one of several" in launched.stderr
