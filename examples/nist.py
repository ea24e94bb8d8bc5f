"""Fit NIST's nonlinear regression problems with SciPy, using exact compiled Jacobians.

The models are plain NumPy. The data are NIST's Statistical Reference Datasets, which come with
certified answers. Download any of the .dat files from
https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml and run
`python examples/nist.py Misra1a.dat Thurber.dat`.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import fgrad


def saturation(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def damped_ratio(b, x):
    return np.exp(-b[0] * x) / (b[1] + b[2] * x)


def rational(b, x):
    degree = len(b) // 2
    powers = x[:, None] ** np.arange(1, degree + 1)
    return (b[0] + powers @ b[1 : degree + 1]) / (1 + powers @ b[degree + 1 :])


def decays(b, x):
    return np.exp(-np.outer(x, b[1::2])) @ b[::2]


def peaks(b, x):
    bumps = (height * np.exp(-(((x - at) / width) ** 2)) for height, at, width in (b[2:5], b[5:]))
    return b[0] * np.exp(-b[1] * x) + sum(bumps)


def cycles(b, x):
    waves = [(12, b[1], b[2]), b[3:6], b[6:]]
    turn = 2 * np.pi * x
    return b[0] + sum(
        c * np.cos(turn / period) + s * np.sin(turn / period) for period, c, s in waves
    )


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": damped_ratio,
    "Chwirut2": damped_ratio,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": peaks,
    "Gauss2": peaks,
    "Gauss3": peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": decays,
    "Lanczos2": decays,
    "Lanczos3": decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * np.exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": rational,
}


def read_problem(path):
    """The second starting point, the certified parameters, the response and the predictors."""
    text = path.read_text()
    _, start, certified, _ = np.loadtxt(re.findall(r"^ *b\d+ =(.*)", text, re.MULTILINE)).T
    y, *xs = np.loadtxt(text.splitlines()[60:]).T
    return start, certified, np.log(y) if path.stem == "Nelson" else y, xs


def fit(path):
    """The fitted parameters, and the certified ones."""
    start, certified, y, xs = read_problem(path)
    model = MODELS[path.stem]

    def residuals(b):
        return model(b, *xs) - y

    jacobian = fgrad.jit(fgrad.jacfwd(residuals))
    solution = least_squares(
        residuals, start, jacobian, method="lm", xtol=1e-15, ftol=1e-15, gtol=1e-15
    )
    return solution.x, certified


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="NIST's .dat files, under their names")
    for path in parser.parse_args().files:
        if path.stem not in MODELS or not path.is_file():
            parser.error(f"{path} must be a file named after one of {', '.join(MODELS)}")
        found, certified = fit(path)
        error = max(np.max(abs(found / certified - 1)), 1e-11)  # NIST certifies 11 digits.
        print(f"{path.stem:9} {-np.log10(error):4.1f} correct digits")


if __name__ == "__main__":
    main()
