"""Ctrl-C and a lack of memory raise, and leave every function usable."""

import ctypes
import gc
import os
import signal
import sys
import traceback

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from interpreters import run_script

EFFORT = int(os.environ.get("FGRAD_TEST_EFFORT", "1"))
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limit")

LOOPS = """
import signal, threading
import numpy as np
import fgrad
from fgrad.scipy.integrate import odeint

signal.signal(signal.SIGINT, signal.default_int_handler)

def spin(x, n):
    return fgrad.while_loop(lambda c: (c > -2) & (n > 0), np.cos, x * 0) * 0

@fgrad.custom_vjp
def slow_backward(x, n): return x
slow_backward.defvjp(lambda x, n: (x, n), lambda n, g: (g + spin(g, n), None))

def backward(x, n):
    return fgrad.while_loop(lambda c: c < 9, lambda c: 2 * slow_backward(c, n), x)

def forward(x, n):
    return fgrad.while_loop(lambda c: (c < 9) | (n > 0), lambda c: 2 * c + spin(c, n * 0), x)

def oscillator(x, n):
    times = fgrad.numpy.stack([0.0, 1e-9 + n * 1e12])
    turn = lambda y, t: y[::-1] * np.array([1, -1])
    return odeint(turn, x * np.ones(2), times, mxstep=10**15)[1, 0]

def pairs(x, n):  # One kernel, and no loop of the user's.
    points = x * fgrad.numpy.arange(3e6)
    return fgrad.cond(n > 0, lambda: np.sin(points[:, None] * points).sum(), lambda: x)

for f in [fgrad.grad(forward), fgrad.grad(backward), oscillator, pairs]:
    f = fgrad.jit(f)
    before = f(1.0, 0.0)
    try:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        f(1.0, 1.0)
    except KeyboardInterrupt:
        print(f(1.0, 0.0) == before, round(float(before)))
"""


def test_ctrl_c_stops_sweeps_solvers_and_long_kernels():
    pytest.importorskip("llvmlite")
    assert run_script(LOOPS).split() == ["True", "16", "True", "16", "True", "1", "True", "1"]


COMPILING = """
import concurrent.futures, itertools, random, signal, sys
import numpy as np
import fgrad

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.unraisablehook = lambda _: None  # Python drops a Ctrl-C that comes inside a finalizer.
x, other = np.zeros(3), concurrent.futures.ThreadPoolExecutor(1)

def first_call(f, moment, place):
    events = itertools.count()
    def watch(frame, event, _):
        if event == "call" and place in frame.f_code.co_filename and next(events) == moment:
            signal.raise_signal(signal.SIGINT)
    try:
        sys.setprofile(watch)
        f(x)
    except KeyboardInterrupt:
        return None
    finally:
        sys.setprofile(None)
    return next(events)

new = lambda: fgrad.jit(fgrad.grad(lambda x: (x * x + 3 * x).sum()))
new()(x)
stopped = 0
for place in ("fgrad", "llvmlite"):
    total = first_call(new(), -1, place)
    for moment in random.Random(0).sample(range(total), min(total, MOMENTS)):
        stopped += first_call(f := new(), moment, place) is None
        assert other.submit(f, x).result(60).sum() == f(x).sum() == new()(x).sum() == 9
print(stopped)
"""


def test_ctrl_c_at_any_moment_of_a_compilation():
    assert int(run_script(COMPILING.replace("MOMENTS", str(12 * EFFORT)))) >= 12


LIMITED = """
import gc, os, resource
import numpy as np
import fgrad

def limit(room):
    gc.collect()
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + room if room else -1, -1))

def counted(x, n):
    step = lambda c: (c[0] + 1, np.sin(c[1]))
    return fgrad.while_loop(lambda c: c[0] < n, step, (0, x * np.ones(1000)))[1].sum()

ramp = lambda x: x * fgrad.numpy.ones(5_000_000)
cases = {
    "arena": (lambda x: ramp(x).cumsum()[::-1].cumsum()[0], 24 << 20, 5e6),
    "results": (ramp, 24 << 20, 1.0),
    "tape": (lambda x: fgrad.grad(counted)(x - 1, 8000), 24 << 20, 1000.0),
    "compiler": (lambda x: x + 1, 1 << 20, 2.0),
}
fgrad.jit(fgrad.grad(counted))(1.0, 2)
for name, (f, room, expected) in cases.items():
    f = fgrad.jit(f)
    limit(room)
    try:
        f(1.0)
    except MemoryError:
        limit(0)
        print(name, np.max(f(1.0)) == expected)
"""


@needs_linux
def test_a_failed_allocation_is_a_memory_error_and_the_next_call_works():
    pytest.importorskip("llvmlite")
    printed = run_script(LIMITED, FGRAD_THREADS="2", FGRAD_BACKEND="native", MALLOC_ARENA_MAX="1")
    assert printed.splitlines() == ["arena True", "results True", "tape True", "compiler True"]


def test_a_traceback_holds_no_view_of_memory_that_was_freed():
    with pytest.raises(np.linalg.LinAlgError) as raised:
        fgrad.jit(lambda x: np.linalg.eig(x * np.nan)[0])(np.ones((3, 3)))
    frames = [frame for frame, _ in traceback.walk_tb(raised.tb)]
    for value in fgrad.tree.leaves([list(frame.f_locals.values()) for frame in frames]):
        assert not isinstance(getattr(value, "base", None), ctypes.Array)


def huge(x, size=2**59):
    return fnp.broadcast_to(x, (size,))


def many_buffers(x):
    sums = [(huge(x) + n).cumsum() for n in range(5)]
    return sum(each[::-1] for each in sums).cumsum()[0]


def repeated(x, steps):
    return fgrad.scan(lambda c, _: (np.sin(c), c), huge(x, 2**20), length=steps)


@pytest.mark.parametrize(
    "function",
    [
        many_buffers,
        lambda x: [huge(x) + n for n in range(5)],
        lambda x: huge(x, 2**40)[:, None] * huge(x, 2**40),
        lambda x: repeated(x, 2**44)[1][-1, 0],
        lambda x: repeated(x, 2**39)[1][::-1].cumsum(0)[-1, 0],
        fgrad.grad(lambda x: repeated(x, 2**44)[0].sum()),
        lambda x: fgrad.scan(lambda c, _: (np.sin(c), None), x, length=2**64)[0],
        lambda x: fgrad.fori_loop(-(2**63), 2**63 - 1, lambda i, c: np.sin(c), x),
    ],
)
def test_sizes_that_overflow_are_refused(function):
    with pytest.raises((ValueError, MemoryError), match=r"too big|too many|Unable to allocate"):
        fgrad.jit(function)(1.0)


def test_llvm_is_never_entered_while_ctrl_c_can_raise():
    ffi = pytest.importorskip("llvmlite.binding.ffi")
    handlers, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    callbacks = lambda: handlers.append(signal.getsignal(signal.SIGINT)), lambda: None
    gc.collect()
    ffi.register_lock_callback(*callbacks)
    try:
        fgrad.jit(lambda x: x * 0.375)(np.ones(3))
        gc.collect()
    finally:
        ffi.unregister_lock_callback(*callbacks)
        signal.signal(signal.SIGINT, before)
    assert bool(handlers) == (fgrad.compiler.backend() == "native")
    assert signal.default_int_handler not in handlers
