"""A training step in a static-graph dialect, against the same script on the real framework.

python benchmarks/graph_step.py --dialect tf1 --python PATH   # PATH: a Python with TensorFlow 1
python benchmarks/graph_step.py --dialect fluid --python PATH   # ... or with Paddle 1.8

The steps are in graph_steps_<dialect>.py. Each runs in a process of its own, from the same weights,
and the first losses must agree. This file is also valid on Python 3.7.
"""

import argparse
import importlib
import json
import subprocess
import sys
import timeit

import numpy as np

# name: (batch, shape of an example, shapes of the convolutions' kernels, widths of dense layers)
NETWORKS = {
    "small dense": (32, (64,), [], [64, 64, 10]),
    "mid-sized dense": (128, (784,), [], [512, 256, 10]),
    "small conv": (16, (1, 12, 12), [(8, 1, 3, 3)], [10]),
    "mid-sized conv": (64, (1, 28, 28), [(32, 1, 5, 5), (64, 32, 5, 5)], [256, 10]),
}


def problem(name):
    """The kind of network, its weights, and one batch."""
    batch, shape, kernels, widths = NETWORKS[name]
    rng = np.random.RandomState(0)
    draw = lambda shape, inputs: (rng.normal(size=shape) / np.sqrt(inputs)).astype(np.float32)
    weights = [(draw(size, np.prod(size[1:])), draw(size[0], 100)) for size in kernels]
    features = kernels[-1][0] * (shape[1] >> len(kernels)) ** 2 if kernels else shape[0]
    for inputs, outputs in zip([features, *widths], widths):
        weights.append((draw((inputs, outputs), inputs), draw(outputs, 100)))
    examples = draw((batch, *shape), 1), rng.randint(10, size=batch).astype(np.int64)
    return "conv" if kernels else "dense", weights, examples


def measure(steps, builder, name, real, quick):
    kind, weights, batch = problem(name)
    step = getattr(steps, builder)(steps.load(real), kind, weights)
    batch = steps.arrange(*batch)
    losses = [float(np.ravel(step(*batch))[0]) for _ in range(3)]
    timer = timeit.Timer(lambda: step(*batch))
    count = 1 if quick else timer.autorange()[0]
    return {"losses": losses, "seconds": min(timer.repeat(1 if quick else 7, count)) / count}


def in_process(python, options, *job):
    command = [python, __file__, "--dialect", options.dialect, *["--quick"] * options.quick]
    done = subprocess.run([*command, "--job", *job], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dialect", choices=["tf1", "fluid"], default="tf1")
    parser.add_argument("--python", help="an interpreter that has the real framework")
    parser.add_argument(
        "--quick", action="store_true", help="check the answers; times mean nothing"
    )
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    steps = importlib.import_module(f"graph_steps_{options.dialect}")
    if options.job:
        builder, name, side = options.job
        print(json.dumps(measure(steps, builder, name, side == "real", options.quick)))
        return
    print(f"{'step':32}{'fgrad, us':>12}" + f"{'real, us':>12}{'ratio':>8}" * bool(options.python))
    for builder in [each for each in dir(steps) if each.startswith("build")]:
        for name in NETWORKS:
            ours = in_process(sys.executable, options, builder, name, "fgrad")
            label = f"{name} {builder.partition('_')[2]}"
            line = f"{label:32}{ours['seconds'] * 1e6:12.1f}"
            if options.python:
                theirs = in_process(options.python, options, builder, name, "real")
                np.testing.assert_allclose(ours["losses"], theirs["losses"], rtol=1e-3)
                line += (
                    f"{theirs['seconds'] * 1e6:12.1f}{theirs['seconds'] / ours['seconds']:7.2f}x"
                )
            print(line, flush=True)


if __name__ == "__main__":
    main()
