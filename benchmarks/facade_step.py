"""A compiled training step written with modules, against the same step written functionally.

python benchmarks/facade_step.py            # times, and the limit of 1.2x plus 10 us
python benchmarks/facade_step.py --memory   # resident memory over 100,000 steps
"""

import argparse
import resource
import sys
import timeit
from itertools import pairwise

import numpy as np

import fgrad
import fgrad.numpy as fnp
from fgrad import nn, optim

# name: (batch, layer widths)
SIZES = {
    "tiny": (8, [4, 8, 2]),
    "small": (32, [64, 64, 64, 10]),
    "deep": (32, [32] * 12 + [10]),
    "large": (256, [784, 512, 512, 10]),
}


def steps(batch, widths):
    """The step in three forms, each from the same weights: functional, compiled and uncompiled."""
    rng = np.random.default_rng(0)
    x = fnp.asarray(rng.normal(size=(batch, widths[0])).astype(np.float32))
    y = fnp.asarray(rng.integers(widths[-1], size=batch))

    def facade():
        nn.manual_seed(0)
        layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.Tanh())]
        model = nn.Sequential(*layers[:-1])
        optimizer = optim.Adam(model.parameters(), lr=1e-3)

        def step(x, y):
            optimizer.zero_grad()
            loss = nn.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        return model, step

    def loss(params, x, y):
        for weight, bias in zip(params[:-2:2], params[1:-2:2]):
            x = fnp.tanh(nn.linear(x, weight, bias))
        return nn.cross_entropy(nn.linear(x, *params[-2:]), y)

    @fgrad.jit
    def update(params, state, x, y):
        value, grads = fgrad.value_and_grad(loss)(params, x, y)
        return value, *rule.update(params, grads, state)

    (model, step), (_, uncompiled), rule = facade(), facade(), optim.adam(1e-3)
    params, compiled = [p.array for p in model.parameters()], fgrad.jit(step)
    state = rule.init(params)

    def functional():
        nonlocal params, state
        value, params, state = update(params, state, x, y)
        return value

    return functional, lambda: compiled(x, y), lambda: uncompiled(x, y)


def microseconds(function):
    timer = timeit.Timer(function)
    count = timer.autorange()[0]
    return 1e6 * min(timer.repeat(5, count)) / count


def compare_times():
    print(f"{'us':6}{'functional':>12}{'facade':>10}{'limit':>10}{'uncompiled':>12}")
    within = True
    for name, size in SIZES.items():
        forms = steps(*size)
        for _ in range(3):
            losses = [form().item() for form in forms]
            np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
        functional, facade, uncompiled = map(microseconds, forms)
        limit = 1.2 * functional + 10
        within &= facade <= limit
        print(f"{name:6}{functional:12.1f}{facade:10.1f}{limit:10.1f}{uncompiled:12.1f}")
    return within


def watch_memory(count):
    """The peak resident size, which any growth raises, after each fifth of the steps."""
    unit = 2**20 if sys.platform == "darwin" else 2**10
    within = True
    for name, step in zip(("compiled", "uncompiled"), steps(*SIZES["tiny"])[1:]):
        peaks = []
        for _ in range(5):
            for _ in range(count // 5):
                step()
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)
        within &= peaks[-1] - peaks[0] < 1
        print(f"{name:11}" + "".join(f"{peak:9.2f}" for peak in peaks), "MiB")
    return within


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--steps", type=int, default=100_000)
    options = parser.parse_args()
    sys.exit(not (watch_memory(options.steps) if options.memory else compare_times()))
