"""Data-parallel training on single-threaded ranks, against one such rank on the same batches.

python benchmarks/ranks.py             # two ranks, which must be 1.6 times as fast as one
python benchmarks/ranks.py --ranks 4
python benchmarks/ranks.py --quick     # a tiny network, to check that it runs

It also prints the quantities of the cost model in docs/distributed.md.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np

import fgrad
from fgrad import distributed, nn, optim

# (the batch of all ranks together, layer widths)
LARGE, TINY = (2048, [784, 1024, 1024, 1024, 10]), (32, [8, 16, 10])
LEAST_SPEEDUP_OF_TWO = 1.6


def median_time(function, repeats):
    times = []
    for _ in range(3 + repeats):
        distributed.barrier()
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times[3:])


def training(batch, widths):
    """The model, a function that makes a step on this rank's part of a batch, and its losses."""
    rng, own = np.random.default_rng(0), slice(distributed.rank(), None, distributed.size())
    x = rng.normal(size=(batch, widths[0])).astype(np.float32)[own].copy()
    y = rng.integers(widths[-1], size=batch)[own].copy()
    nn.manual_seed(0)
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.Tanh())]
    model, losses = distributed.DataParallel(nn.Sequential(*layers[:-1])), []
    optimizer = optim.Adam(model.parameters(), lr=1e-4)

    @fgrad.jit
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return distributed.pmean(loss.detach())

    return model, lambda: losses.append(step(x, y).item()), losses


def sum_time(elements, repeats):
    """Of one compiled sum, with the copy into its message."""

    @fgrad.jit
    def sums(x):
        return fgrad.scan(lambda _, __: (None, distributed.psum(x)[0]), None, None, length=10)

    x = np.ones(elements, np.float32)
    return median_time(lambda: sums(x), repeats) / 10


def measure(batch, widths, repeats):
    model, step, losses = training(batch, widths)
    elements = sum(parameter.array.size for parameter in model.parameters())
    found = {"step": median_time(step, repeats), "losses": losses, "bytes": 4 * elements}
    if distributed.size() == 1:
        found["half_step"] = median_time(training(batch // 2, widths)[1], repeats)
    else:
        found.update(small_sum=sum_time(1, repeats), large_sum=sum_time(elements, repeats))
    if distributed.rank() == 0:
        print(json.dumps(found))


def launch(ranks):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=path) or sys.exit("This needs mpiexec.")
    settings = {"FGRAD_THREADS": "1", "OMP_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "300"}
    command = [mpiexec, "-n", str(ranks), sys.executable, *sys.argv, "--worker"]
    job = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    return json.loads(job.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2, choices=[2, 4, 8, 16, 32])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    (batch, widths), ranks = TINY if options.quick else LARGE, options.ranks
    if options.worker:
        return measure(batch, widths, 2 if options.quick else 20)

    one, many = launch(1), launch(ranks)
    np.testing.assert_allclose(many["losses"], one["losses"], rtol=1e-3)
    speedup, size = one["step"] / many["step"], one["bytes"]
    fixed = max(0, 2 * one["half_step"] - one["step"])
    shared = one["step"] - fixed
    latency = many["small_sum"] / (2 * np.log2(ranks))
    per_byte = max(many["large_sum"] - many["small_sum"], 1e-9) / (2 * (ranks - 1) / ranks * size)
    print(f"widths {widths}, batch {batch}, float32, Adam; the losses agree")
    print(f"1 rank: {one['step'] * 1e3:.1f} ms a step; {ranks}: {many['step'] * 1e3:.1f} ms")
    print(f"speedup {speedup:.2f}")
    print(f"C = {shared * 1e3:.1f} ms, U = {fixed * 1e3:.1f} ms, M = {size / 1e6:.1f} MB, ", end="")
    print(f"L = {latency * 1e6:.2f} us, W = {1e-9 / per_byte:.2f} GB/s")
    for n in (2, 4, 8, 16, 32):
        exchange = 2 * latency * np.log2(n) + 2 * (n - 1) / n * size * per_byte
        print(f"model, {n:2} ranks: speedup {one['step'] / (shared / n + fixed + exchange):.2f}")
    if ranks == 2 and not options.quick and speedup < LEAST_SPEEDUP_OF_TWO:
        sys.exit(f"Two ranks must be {LEAST_SPEEDUP_OF_TWO} times as fast as one.")


if __name__ == "__main__":
    main()
