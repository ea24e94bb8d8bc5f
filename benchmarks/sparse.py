"""Sparse Hessians: the first call, later calls and peak memory. Then products with SciPy matrices.

    python benchmarks/sparse.py [--quick]

Each Hessian runs in a process of its own, with no disk cache, so the first call includes tracing,
detection, colouring and compiling. Its peak memory is counted beyond that of the problem's data.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import timeit

import numpy as np
import scipy.sparse
import scipy.spatial

import fgrad
import fgrad.numpy as fnp


def banded(n, rng):
    return lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), [rng.random(n)]


def stencil(n, rng):
    def area(u):
        across, down = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return np.sum(np.sqrt(1 + across**2 + down**2))

    side = round(n**0.5)
    return area, [rng.random((side, side))]


def mesh(n, rng):
    def energy(u, triangles):
        a, b, c = u[triangles].T
        return np.sum(np.sqrt(1 + (a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2))

    return energy, [rng.random(n), scipy.spatial.Delaunay(rng.random((n, 2))).simplices]


def arrowhead(n, rng):
    def energy(x):
        mean, log_scale, effects = x[0], x[1], x[2:]
        return np.sum(np.log1p(((effects - mean) / np.exp(log_scale)) ** 2) + log_scale)

    return energy, [rng.random(n)]


def fastest(function, number=1):
    return min(timeit.repeat(function, number=number, repeat=5)) / number


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(problem, arguments):
    function = problem(16, np.random.default_rng(0))[0]
    hessian, before = fgrad.sparse_hessian(function), peak_megabytes()
    start = time.perf_counter()
    matrix = hessian(*arguments)
    first = time.perf_counter() - start
    later = fastest(lambda: hessian(*arguments))
    memory = peak_megabytes() - before
    x, *rest = arguments
    v = np.random.default_rng(1).normal(size=x.shape)
    expected = np.ravel(fgrad.jvp(lambda x: fgrad.grad(function)(x, *rest), (x,), (v,))[1])
    np.testing.assert_allclose(matrix @ v.ravel(), expected, atol=1e-9 * np.abs(expected).max())
    print(
        f"{problem.__name__:10}{x.size:>11,}{matrix.nnz:>12,}{first:10.2f}{later * 1e3:11.1f}"
        f"{memory:10.0f}",
        flush=True,
    )


def products(side):
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    a = scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))
    x = np.random.default_rng(0).random(side * side)
    array, compiled = fnp.asarray(x), fgrad.jit(lambda x: a @ x)
    gradient = fgrad.grad(lambda x: (a @ x).sum())
    ones, number = np.ones_like(x), max(1, 100_000 // x.size)
    pairs = [
        (lambda: a @ array, lambda: a @ x),
        (lambda: compiled(array), lambda: a @ x),
        (lambda: gradient(array), lambda: ((a @ x).sum(), a.T @ ones)[1]),
    ]
    ratios = ""
    for ours, scipys in pairs:
        np.testing.assert_allclose(ours(), scipys(), atol=1e-12)
        ratios += f"{fastest(ours, number) / fastest(scipys, number):12.2f}"
    print(f"{x.size:>11,}{ratios}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    sizes = [400] if parser.parse_args().quick else [100_000, 1_000_000]
    os.environ["FGRAD_CACHE_DIR"] = ""
    print("Hessian      unknowns     entries  first, s  later, ms  peak, MB", flush=True)
    for problem in (banded, stencil, mesh, arrowhead):
        for n in sizes:
            # A forked child would share this process's peak; one from the server starts afresh.
            process = multiprocessing.get_context("forkserver").Process(
                target=measure, args=(problem, problem(n, np.random.default_rng(0))[1])
            )
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{problem.__name__} failed")
    print("\nTime of A @ x as a multiple of SciPy's, for a 2-D Laplacian in CSR")
    print(f"{'unknowns':>11}{'uncompiled':>12}{'jit':>12}{'grad':>12}")
    for n in (100, *sizes):
        products(round(n**0.5))


if __name__ == "__main__":
    main()
