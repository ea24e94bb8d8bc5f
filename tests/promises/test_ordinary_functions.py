"""Promise 9: compiled functions are ordinary Python functions."""

import concurrent.futures
import gc
import os
import pickle
import sys
import weakref

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp
from interpreters import run_script
from judges import assert_close


def test_calls_from_many_threads():
    # Large enough to need both scratch memory and the thread pool.
    f = fgrad.jit(lambda x: fnp.sin(x - fnp.cos(x).mean())[::-1].cumsum().sum())

    def work(seed):
        x = np.random.default_rng(seed).normal(size=(150_000, 7)[seed % 2])
        for _ in range(4):
            assert_close(f(x), np.sin(x - np.cos(x).mean())[::-1].cumsum().sum())

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))


def test_pickling_after_compiling():
    f = fgrad.jit(fgrad.vmap(fgrad.grad(fgrad.checkpoint(np.sin))))
    f(np.zeros(2))
    script = f"import pickle, numpy; print(pickle.loads({pickle.dumps(f)})(numpy.zeros(2)))"
    assert run_script(script).strip() == "[1. 1.]"


def test_a_decorated_function_is_pickled_by_name():
    script = """
import pickle, fgrad
@fgrad.jit
def double(x): return 2 * x
same, slope = pickle.loads(pickle.dumps([double, fgrad.grad(double)]))
print(same is double, slope(1.0))
"""
    assert run_script(script).split() == ["True", "2.0"]


FORK = """
import os
import numpy as np
import fgrad

x = np.zeros(1_000_000)
f = fgrad.jit(lambda x: np.cos(x).sum())
f(x)
child = os.fork()
right = f(x) == x.size and fgrad.jit(lambda x: np.exp(x).sum())(x) == x.size
if not child:
    os._exit(0 if right else 1)
print(right, os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_old_and_new_code_runs_after_fork():
    assert run_script(FORK, FGRAD_THREADS="3").split() == ["True", "0"]


INTERRUPT = """
import os, signal, threading
import numpy as np
import fgrad

signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.ones(3)
endless = fgrad.jit(lambda x, n: fgrad.while_loop(lambda c: c[0] > n, np.cos, x))
counted = lambda x: fgrad.fori_loop(0, 10**15, lambda i, c: np.cos(c), x)
long = fgrad.jit(lambda x, n: fgrad.cond(n > 0, abs, counted, x))
for f in (endless, long):
    f(x, 2.0)
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        f(x, -2.0)
    except KeyboardInterrupt:
        print(f(x, 2.0).sum())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_long_loop():
    assert run_script(INTERRUPT).split() == ["3.0", "3.0"]


def test_a_dropped_function_frees_what_it_closed_over():
    def use_once():
        data = fnp.asarray(np.arange(1000.0))
        f = fgrad.jit(lambda x: fgrad.fori_loop(0, 2, lambda i, c: fnp.sin(c * data).sum(), x))
        f(1.0), fgrad.grad(f)(1.0)
        return weakref.ref(f), weakref.ref(data.value)

    references = use_once()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


GROWTH = """
import gc, os
import numpy as np
import fgrad

def resident():
    gc.collect()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

def use_once(size):  # The running total needs scratch memory as large as the argument.
    fgrad.jit(lambda x: (x.cumsum()[::-1] * x).sum())(np.ones(size))

for k in range(3):
    use_once(1_000_000 + k)
before = resident()
for k in range(3, 23):
    use_once(1_000_000 + k)
print(resident() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory statistics")
def test_dropped_functions_free_their_code_and_scratch_memory():
    assert int(run_script(GROWTH)) < 40e6  # Twenty arenas would be 160 MB.


def test_everything_runs_without_llvmlite():
    script = """
import sys
sys.modules["llvmlite"] = None
import fgrad
print(fgrad.compiler.backend(), fgrad.jit(fgrad.grad(lambda x: x * x))(3.0))
"""
    assert run_script(script, FGRAD_BACKEND="").split() == ["numpy", "6.0"]


SCATTERED = """
import ctypes, mmap
import numpy as np
import fgrad

ctypes.pythonapi.Py_DecRef.argtypes = ctypes.pythonapi.Py_IncRef.argtypes = [ctypes.py_object]
x = np.arange(3.0)
fgrad.jit(lambda x: x * 0.1)(x)
region = lambda size: mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0)
for n in range(4):  # Each leaves a single free page, over 2 GB from any other.
    pages = [region(mmap.PAGESIZE) for _ in range(3000)]
    kept = [region(size << 12) for size in (1024, 256, 64, 16) for _ in range(20)], region(5 << 30)
    below = [region(mmap.PAGESIZE) for _ in range(3000)]
    pages[n].close()
    assert (fgrad.jit(lambda x: x * (n + 0.3))(x) == x * (n + 0.3)).all()
print("right")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="depends on where Linux maps memory")
def test_code_is_right_in_a_process_that_others_have_changed():
    assert run_script(SCATTERED).split() == ["right"]


@pytest.mark.parametrize("code", "iIlLqQ")
def test_integer_types_that_are_the_same_under_two_names(code):
    """`long` is the same as `long long` on Linux and macOS, and as `int` on Windows."""
    f, x = fgrad.jit(lambda x, y: np.gcd(x, y) + np.fmod(x, y)), np.array([4, 9], code)
    for _ in range(2):
        for y in (x[0], np.array(4, code), fnp.asarray(x[0]), fnp.asarray(x)[0]):
            np.testing.assert_array_equal(f(x, y), np.array([4, 2], code), strict=True)
