"""Fit a predator and prey model to noisy counts, with error bars from exact derivatives.

python examples/ode_fit.py [plot.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fgrad
from fgrad.scipy.integrate import odeint
from fgrad.scipy.optimize import curve_fit

TRUTH = {"birth": 1.1, "hunting": 0.4, "death": 0.4, "feeding": 0.1, "prey": 9.0, "predators": 2.0}
NOISE = 0.5


def populations(t, birth, hunting, death, feeding, prey, predators):
    def growth(y, t):
        return [y[0] * (birth - hunting * y[1]), y[1] * (feeding * y[0] - death)]

    return odeint(growth, [prey, predators], t)


def main(path="ode_fit.png"):
    t = np.linspace(0, 20, 31)
    counts = populations(t, **TRUTH) + np.random.default_rng(0).normal(0, NOISE, (len(t), 2))
    guess = [1.0, 0.5, 0.5, 0.1, 8.0, 2.5]
    best, covariance = curve_fit(lambda t, *p: populations(t, *p).ravel(), t, counts.ravel(), guess)
    errors = np.sqrt(np.diag(covariance))
    for (name, true), value, error in zip(TRUTH.items(), best, errors):
        print(f"{name:10} {value:.3f} +- {error:.3f}   (true {true})")

    # The parameters' covariance, carried to the curves by their Jacobian.
    fine = np.linspace(0, 30, 301)
    curves = np.asarray(populations(fine, *best))
    jacobian = fgrad.jacfwd(lambda p: populations(fine, *p))(best)
    bands = 2 * np.sqrt(np.einsum("tki,ij,tkj->tk", jacobian, covariance, jacobian))
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, seen, curve, band in zip(("prey", "predators"), counts.T, curves.T, bands.T):
        (line,) = axes.plot(fine, curve, label=name)
        axes.fill_between(fine, curve - band, curve + band, color=line.get_color(), alpha=0.25)
        axes.errorbar(t, seen, NOISE, fmt=".", color=line.get_color())
    axes.set(xlabel="time", ylabel="population", title="Fit and forecast, with two standard errors")
    axes.legend()
    figure.savefig(path)
    return best, errors


if __name__ == "__main__":
    main(*sys.argv[1:])
