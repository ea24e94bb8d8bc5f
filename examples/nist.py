"""Fit NIST's nonlinear regression problems with `curve_fit`, and count the correct digits.

The models are plain NumPy. The data are NIST's Statistical Reference Datasets, which come with
certified answers. Download any of the .dat files from
https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml and run
`python examples/nist.py Misra1a.dat Thurber.dat`.
"""

import argparse
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure

from fgrad.scipy.optimize import curve_fit


def saturation(x, b):
    return b[0] * (1 - np.exp(-b[1] * x))


def damped_ratio(x, b):
    return np.exp(-b[0] * x) / (b[1] + b[2] * x)


def rational(x, b):
    degree = len(b) // 2
    powers = x[:, None] ** np.arange(1, degree + 1)
    return (b[0] + powers @ b[1 : degree + 1]) / (1 + powers @ b[degree + 1 :])


def decays(x, b):
    return np.exp(-np.outer(x, b[1::2])) @ b[::2]


def peaks(x, b):
    bumps = (height * np.exp(-(((x - at) / width) ** 2)) for height, at, width in (b[2:5], b[5:]))
    return b[0] * np.exp(-b[1] * x) + sum(bumps)


def cycles(x, b):
    waves = [(12, b[1], b[2]), b[3:6], b[6:]]
    turn = 2 * np.pi * x
    return b[0] + sum(
        c * np.cos(turn / period) + s * np.sin(turn / period) for period, c, s in waves
    )


MODELS = {
    "Bennett5": lambda x, b: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": damped_ratio,
    "Chwirut2": damped_ratio,
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "ENSO": cycles,
    "Eckerle4": lambda x, b: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": peaks,
    "Gauss2": peaks,
    "Gauss3": peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": decays,
    "Lanczos2": decays,
    "Lanczos3": decays,
    "MGH09": lambda x, b: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda x, b: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda x, b: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda x, b: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda x, b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda x, b: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda x, b: b[0] - b[1] * x[0] * np.exp(-b[2] * x[1]),
    "Rat42": lambda x, b: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda x, b: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda x, b: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": rational,
}


class Problem(NamedTuple):
    model: Callable
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray  # Far from the solution, and near it.
    certified: np.ndarray  # The parameters, and their standard errors.


def read_problem(path):
    text = path.read_text()
    table = np.loadtxt(re.findall(r"^ *b\d+ =(.*)", text, re.MULTILINE)).T
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    y = np.log(y) if path.stem == "Nelson" else y
    return Problem(MODELS[path.stem], np.squeeze(x), y, table[:2], table[2:])


def correct_digits(problem, start, fit=curve_fit):
    """Those of the worst parameter and of the worst standard error; none if the fit fails."""
    try:
        found, covariance = fit(problem.model, problem.x, problem.y, problem.starts[start])
    except RuntimeError:
        return np.zeros(2)
    errors = abs([found, np.sqrt(np.diag(covariance))] / problem.certified - 1).max(axis=1)
    return np.log10(1 / np.clip(errors, 1e-11, 1))  # NIST certifies 11 digits.


def with_differences(model, x, y, start, **options):
    """SciPy's own fit, whose Jacobian comes from finite differences."""
    with warnings.catch_warnings(action="ignore"):
        return scipy.optimize.curve_fit(lambda x, *b: model(x, np.array(b)), x, y, start, **options)


FITS = {
    "fgrad": curve_fit,
    "SciPy": with_differences,
    "SciPy, tight": partial(with_differences, ftol=1e-15, xtol=1e-15, gtol=1e-15, maxfev=100_000),
}


def plot(path, names, digits):
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, column, marker in zip(FITS, digits.T, "ox+"):
        axes.plot(names, column, marker, label=label)
    axes.set(ylabel="correct digits of the worst parameter", ylim=(-0.5, 11.5))
    axes.tick_params("x", labelrotation=90)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(FITS))
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="NIST's .dat files, under their names")
    parser.add_argument("--start", type=int, choices=(1, 2), default=2, help="1 is the harder")
    parser.add_argument("--plot", type=Path, help="where to write a picture of the table")
    options = parser.parse_args()
    for path in options.files:
        if path.stem not in MODELS or not path.is_file():
            parser.error(f"{path} must be a file named after one of {', '.join(MODELS)}")

    def show(label, digits):
        print(f"{label:9}", *(f"{a:8.1f} /{b:5.1f}" for a, b in digits), flush=True)

    print("Correct digits of the parameters / of their standard errors")
    print(" " * 9, *(f"{name:>15}" for name in FITS))
    rows = []
    for path in options.files:
        problem = read_problem(path)
        rows.append([correct_digits(problem, options.start - 1, fit) for fit in FITS.values()])
        show(path.stem, rows[-1])
    show("median", np.median(rows, axis=0))
    show("worst", np.min(rows, axis=0))
    if options.plot:
        plot(options.plot, [path.stem for path in options.files], np.array(rows)[..., 0])


if __name__ == "__main__":
    main()
