"""The memory that the gradients of long loops take."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from judges import assert_close


def repeated(step, count, x):
    return fgrad.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, step(s[1])), (0, x))[1]


def traced_bytes(function, *arguments):
    """The most that a compiled call holds, and what it leaves behind."""
    compiled = fgrad.jit(function)
    compiled(*arguments)
    tracemalloc.start()
    try:
        compiled(*arguments)
        left, peak = tracemalloc.get_traced_memory()
        return peak + fgrad.explain(function, *arguments).arena_bytes, left
    finally:
        tracemalloc.stop()


def deep(x):
    for _ in range(8):
        x = fnp.sin(x)
    return x


LOOPS = {"while": repeated, "scan": lambda f, n, x: fgrad.fori_loop(0, n, lambda _, x: f(x), x)}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_checkpoints_inside_and_around_loops_lower_peak_memory(loop):
    x = np.linspace(0, 1, 500)
    forms = [
        lambda x: loop(deep, 1024, x),
        lambda x: loop(fgrad.checkpoint(deep), 1024, x),
        lambda x: loop(fgrad.checkpoint(lambda x: loop(deep, 32, x)), 32, x),
    ]
    slopes = [fgrad.grad(lambda x, form=form: form(x).sum()) for form in forms]
    (plain, left), (inside, _), (around, _) = (traced_bytes(slope, x) for slope in slopes)
    assert left < 10_000
    assert inside < plain / 6
    assert around < plain / 20
    for slope in slopes[1:]:
        assert_close(fgrad.jit(slope)(x), fgrad.jit(slopes[0])(x))


def test_an_error_in_the_backward_sweep_frees_the_tape():
    identity = fgrad.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, dx: (dx[(dx > 0) * 1000],))
    slope = fgrad.jit(fgrad.grad(lambda x: repeated(lambda x: identity(x * x), 5000, x).sum()))
    for _ in range(2):
        tracemalloc.start()
        with pytest.raises(IndexError):
            slope(np.ones(100))
        left = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert left < 100_000


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_tape_that_outgrows_memory_is_a_memory_error():
    script = """if True:
        import resource, numpy as np, fgrad
        step = lambda s: (s[0] + 1, s[1] * s[1])
        loss = lambda x, n: fgrad.while_loop(lambda s: s[0] < n, step, (0, x))[1].sum()
        slope, x = fgrad.jit(fgrad.grad(loss)), np.ones(1000)
        slope(x, 2)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**8, -1))
        try:
            slope(x, 10**6)
        except MemoryError:
            print(slope(x, 2)[0])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "4.0\n"
