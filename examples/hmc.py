"""Sample the posterior of a saturation curve by Hamiltonian Monte Carlo, and plot it.

The sampler is one compiled function: all chains, their leapfrog steps, the gradients and the
tuning of the step size. Run `python examples/hmc.py posterior.png`.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fgrad
from fgrad import random

NAMES, TRUTH = ("top rate", "half saturation", "noise"), np.array([2.0, 1.5, 0.15])
CHAINS, LEAPS, ROUND, WARM_UP_ROUNDS, TARGET_ACCEPTANCE = 4, 12, 250, 4, 0.85


def rate(concentration, top, half):
    """The Michaelis-Menten law."""
    return top * concentration / (half + concentration)


def measurements():
    concentration = np.linspace(0.2, 6, 20)
    noise = np.random.default_rng(0).normal(0, TRUTH[2], 20)
    return concentration, rate(concentration, *TRUTH[:2]) + noise


def log_posterior(logarithms, concentration, measured):
    """Up to a constant. The logarithm of each parameter has a normal prior of width 2."""
    top, half, noise = np.exp(logarithms)
    misfit = (measured - rate(concentration, top, half)) / noise
    return -np.sum(misfit**2 / 2 + np.log(noise)) - np.sum(logarithms**2) / 8


def transition(log_density, key, position, step):
    """The next position, and the probability with which the proposal was accepted."""
    for_momentum, for_step, for_acceptance = random.split(key, 3)
    momentum = random.normal(for_momentum, position.shape)
    # A path of one fixed length could keep returning to its start.
    step = step * random.uniform(for_step, minval=0.5, maxval=1.5)
    with_slope = fgrad.value_and_grad(log_density)

    def leap(_, state):
        position, momentum, _, slope = state
        momentum = momentum + step / 2 * slope
        position = position + step * momentum
        height, slope = with_slope(position)
        return position, momentum + step / 2 * slope, height, slope

    before, slope = with_slope(position)
    proposal, final, after, _ = fgrad.fori_loop(0, LEAPS, leap, (position, momentum, before, slope))
    gain = after - before - (final @ final - momentum @ momentum) / 2
    chance = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
    return np.where(random.uniform(for_acceptance) < chance, proposal, position), chance


@fgrad.jit
def advance(keys, positions, step, tuning, data):
    """One draw of every chain for each key. `tuning` is how fast the step size adapts."""

    def move(key, position, step):
        return transition(lambda q: log_posterior(q, *data), key, position, step)

    def draw(state, key):
        positions, step = state
        keys = random.split(key, CHAINS)
        positions, chances = fgrad.vmap(move, (0, 0, None))(keys, positions, step)
        step = step * np.exp(tuning * (chances.mean() - TARGET_ACCEPTANCE))
        return (positions, step), (positions, chances.mean())

    return fgrad.scan(draw, (positions, step), keys)


def sample(data, count):
    """The logarithms of the parameters, with axes for draws, chains and parameters."""
    for_start, key = random.split(random.key(0))
    state, kept = (random.normal(for_start, (CHAINS, len(NAMES))), np.full(len(NAMES), 0.01)), []
    for number in range(-WARM_UP_ROUNDS, -(-count // ROUND)):
        key, for_round = random.split(key)
        tuning = 0.03 * max(-number, 0)
        state, (draws, chances) = advance(random.split(for_round, ROUND), *state, tuning, data)
        if number >= 0:
            kept.append(np.asarray(draws))
        elif number == -2:  # From here on, each parameter's step is in proportion to its spread.
            spread = np.std(draws, axis=(0, 1))
            state = state[0], state[1] * spread / spread.min()
        stage = "warm-up" if number < 0 else f"draw {min((number + 1) * ROUND, count)}"
        print(f"{stage:11} {float(chances.mean()):.0%} accepted", flush=True)
    return np.concatenate(kept)[:count]


def split_r_hat(draws):
    """Near 1 if the halves of all the chains agree."""
    half = len(draws) // 2
    halves = np.concatenate([draws[:half], draws[-half:]], axis=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    return np.sqrt((half - 1) / half + halves.mean(axis=0).var(axis=0, ddof=1) / within)


def plot(path, data, draws):
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    curve, joint, trace = figure.subplots(1, 3)
    top, half, _ = draws.reshape(-1, len(NAMES)).T
    grid = np.linspace(0, 7, 100)
    low, middle, high = np.percentile(rate(grid[:, None], top, half), [2.5, 50, 97.5], axis=1)
    curve.plot(*data, "k.", label="measured")
    curve.plot(grid, middle, label="posterior median")
    curve.fill_between(grid, low, high, alpha=0.3, label="95% interval")
    curve.set(xlabel="concentration", ylabel="rate", title="Fit")
    curve.legend(loc="lower right")
    joint.plot(half, top, ".", markersize=2, alpha=0.3)
    joint.plot(TRUTH[1], TRUTH[0], "kx", markersize=9, label="true value")
    joint.set(xlabel=NAMES[1], ylabel=NAMES[0], title="Posterior draws")
    joint.legend(loc="lower right")
    trace.plot(draws[:300, :, 1], linewidth=0.6)
    trace.set(xlabel="draw", ylabel=NAMES[1], title=f"{CHAINS} chains")
    figure.savefig(path, dpi=120)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", type=Path, help="where to write the picture")
    parser.add_argument("--draws", type=int, default=2000, help="for each chain")
    options = parser.parse_args(arguments)
    if options.draws < 4:
        parser.error("--draws must be at least 4")
    if not options.plot.parent.is_dir():
        parser.error(f"there is no folder {options.plot.parent}")
    data = measurements()
    logarithms = sample(data, options.draws)
    draws = np.exp(logarithms)
    for name, x, truth, r_hat in zip(NAMES, draws.T, TRUTH, split_r_hat(logarithms)):
        print(f"{name:15} {x.mean():.3f} +- {x.std():.3f} (true {truth}), R-hat {r_hat:.3f}")
    plot(options.plot, data, draws)
    print(f"wrote {options.plot}")
    return logarithms


if __name__ == "__main__":
    main()
