"""The gradient of a Lotka-Volterra fit, in fgrad and in Diffrax under `jax.jit`, at equal accuracy.

    pip install jax diffrax && python benchmarks/ode.py

For each accuracy asked of the gradient, every solver gets the loosest tolerance that reaches it, as
judged by SciPy's DOP853 on the sensitivity equations. Diffrax's time is the best of its explicit
solvers and of its ways to differentiate.
"""

import itertools
import timeit

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.integrate

import fgrad
from fgrad.scipy.integrate import odeint

jax.config.update("jax_enable_x64", True)
START, TIMES, RATES = np.ones(2), np.linspace(0, 10, 51), np.array([1.4, 0.9, 3.1, 1.1])
TOLERANCES = 10 ** -np.arange(2, 13, 0.25)


def slope(y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


def exact(rates):
    """The solution, and its derivatives by the complex step."""
    field = lambda t, y: slope(y, rates)
    options = {"rtol": 1e-13, "atol": 1e-14}
    return scipy.integrate.solve_ivp(field, (0, 10), START + 0j, "DOP853", TIMES, **options).y.T


DATA = exact(np.array([1.5, 1, 3, 1])).real
GRADIENT = [np.sum((exact(RATES + 1e-30j * e) - DATA) ** 2).imag * 1e30 for e in np.eye(4)]


def with_fgrad(rates, tolerance):
    y = odeint(lambda y, t: slope(y, rates), START, TIMES, rtol=tolerance, atol=tolerance)
    return np.sum((y - DATA) ** 2)


def with_diffrax(solver, adjoint):
    def loss(rates, tolerance):
        term = diffrax.ODETerm(lambda t, y, p: jnp.stack(slope(y, p)))
        y = diffrax.diffeqsolve(
            term, solver, 0, 10, None, START, rates,
            saveat=diffrax.SaveAt(ts=TIMES),
            stepsize_controller=diffrax.PIDController(tolerance, tolerance),
            adjoint=adjoint,
        ).ys  # fmt: skip
        return jnp.sum((y - DATA) ** 2)

    return jax.jit((jax.jacfwd if isinstance(adjoint, diffrax.ForwardMode) else jax.grad)(loss))


def seconds(gradient, accuracy):
    run = lambda tolerance: np.asarray(gradient(RATES, tolerance))
    error = lambda tolerance: np.linalg.norm(run(tolerance) - GRADIENT) / np.linalg.norm(GRADIENT)
    # The next tolerance must pass too, so that a lucky cancellation does not count.
    tolerance = next(
        a for a, b in itertools.pairwise(TOLERANCES) if max(error(a), error(b)) < accuracy
    )
    return min(timeit.repeat(lambda: run(tolerance), number=20, repeat=15)) / 20


def main():
    ours = {mode.__name__: fgrad.jit(mode(with_fgrad)) for mode in (fgrad.grad, fgrad.jacfwd)}
    solvers = diffrax.Dopri5(), diffrax.Tsit5(), diffrax.Dopri8()
    modes = {"grad": diffrax.RecursiveCheckpointAdjoint(), "jacfwd": diffrax.ForwardMode()}
    theirs = {name: [with_diffrax(s, adjoint) for s in solvers] for name, adjoint in modes.items()}
    for accuracy, mode in itertools.product((1e-3, 1e-6, 1e-9), modes):
        own, best = seconds(ours[mode], accuracy), min(seconds(g, accuracy) for g in theirs[mode])
        times = f"fgrad {own * 1e6:6.1f} us, Diffrax {best * 1e6:7.1f} us"
        print(f"{accuracy:g} {mode:6} {times}, {best / own:.1f}x", flush=True)


if __name__ == "__main__":
    main()
