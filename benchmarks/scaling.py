"""Check that time and memory grow in proportion to the work.

    python scaling.py

First each workload at its large size and with ten times the work, then a program with no loop in
it of 1,000 and of 10,000 operations. Each measurement has a process of its own.
"""

import multiprocessing
import os

import numpy as np
from compare import prepare, resident_bytes, seconds_a_call
from libraries import load_fgrad
from workloads import WORKLOADS

# Sizes with about ten times the arithmetic. The lattice of pair_forces has
# only 1,000 points, so it is measured from a tenth of its work.
TENFOLD = {
    "rosenbrock": (10_000_000,),
    "logistic": (1_000_000, 50),
    "mlp_adam": (2560, 784, 512),
    "gaussian_mixture": (100_000, 20, 25),
    "ode_fit": (50_000,),
    "lstm": (1000, 32, 128),
    "transformer_block": (80, 128, 128),
    "convnet": (640, 28, 16),
    "pair_forces": (1000,),
    "gaussian_process": (1077,),
    "heat_adjoint": (256, 500),
    "factorisation": (2_000_000, 100_000, 32),
    "poisson_net": (20_480, 64),
}


def unrolled(lib, rng, operations, shape):
    def loss(x, w):
        for step in range(operations // 5):
            x = x + lib.np.tanh(x * w + step % 7) * 0.01
        return lib.np.sum(x)

    return lib.value_and_grad(loss), (rng.normal(size=shape), rng.normal(size=shape))


def measure(name, sizes):
    lib = load_fgrad()
    lib.jit(lambda x: x * x)(np.ones(3))
    level, build = resident_bytes("VmRSS"), WORKLOADS[name][0] if name in WORKLOADS else unrolled
    call, first = prepare(lib, True, (build, {"": sizes}), "")
    seconds = min(seconds_a_call(call, lib.wait) for _ in range(4))
    return seconds, first, resident_bytes("VmHWM") - level


def main():
    os.environ["FGRAD_CACHE_DIR"] = ""
    pairs = {name: (WORKLOADS[name][1]["large"], sizes) for name, sizes in TENFOLD.items()}
    pairs["pair_forces"] = (316,), (1000,)
    for name, shape in {"unrolled vectors": (100,), "unrolled scalars": ()}.items():
        pairs[name] = (1000, shape), (10_000, shape)
    print(f"{'growth for 10x the work':26}{'a call':>9}{'first call':>12}{'memory':>9}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, sizes in pairs.items():
            before, after = (pool.apply(measure, (name, each)) for each in sizes)
            call, first, memory = (b / a for a, b in zip(before, after))
            print(
                f"{name:26}{call:9.1f}{first:12.1f}{memory:9.1f}   first call {after[1]:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
