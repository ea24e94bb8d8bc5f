"""Promise 9 under stress: threads, `fork`, other processes and the end of the interpreter."""

import concurrent.futures
import os
import sys

import pytest

from interpreters import run_script
from promises.features import check, features

EFFORT = int(os.environ.get("FGRAD_TEST_EFFORT", "1"))
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork with threads running")


def test_every_feature_is_first_called_by_many_threads_at_once():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        for _ in range(EFFORT):
            with concurrent.futures.ThreadPoolExecutor(3) as pool:
                list(pool.map(check, [features()] * 9 * EFFORT, [1.1, 1.2, 1.3] * 3 * EFFORT))
    finally:
        sys.setswitchinterval(interval)


FORKS = """
import faulthandler, itertools, os, threading, time
import numpy as np
import fgrad

x, done = np.zeros(300_000), False
f = fgrad.jit(lambda x: np.cos(x).sum())

def compile_and_drop():
    for n in itertools.takewhile(lambda _: not done, itertools.count(1)):
        assert fgrad.jit(lambda x: np.cos(x).sum())(np.zeros(n)) == n

def call():
    while not done:
        assert f(x) == x.size

threads = [threading.Thread(target=work) for work in (compile_and_drop, call)]
for thread in threads:
    thread.start()
for attempt in range(FORKS):  # The first comes while llvmlite is being imported.
    time.sleep(0.02)
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(30, exit=True)
        os._exit(int(f(x) != x.size or fgrad.jit(lambda x: np.exp(x).sum())(x) != x.size))
    if os.waitpid(child, 0)[1]:
        break
else:
    print(all(thread.is_alive() for thread in threads))
done = True
"""


@needs_fork
def test_fork_while_other_threads_compile_and_call():
    script = FORKS.replace("FORKS", str(4 * EFFORT))
    assert run_script(script, FGRAD_THREADS="3").split() == ["True"]


WORKERS = """
import copy, multiprocessing, pickle, joblib
import numpy as np
import fgrad

@fgrad.custom_jvp
def double(x): return 2 * x

@fgrad.jit
def loss(x): return double(x) ** 2

double.defjvp(lambda primals, tangents: (double(*primals), 3 * tangents[0]))
assert loss(1.0) == 4 and copy.deepcopy(loss) is loss is pickle.loads(pickle.dumps(loss))
jobs = [joblib.delayed(f)(1.0) for f in (loss, fgrad.grad(loss))]
if "fork" in multiprocessing.get_all_start_methods():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(loss, [2.0]) == [16]
print(*joblib.Parallel(2, batch_size=2)(jobs))
"""


def test_a_script_sends_its_decorated_functions_to_joblib_and_multiprocessing():
    assert run_script(WORKERS).split() == ["4.0", "12.0"]


EXIT = """
import threading, time
import numpy as np
import fgrad

def endless(step, x):
    f = fgrad.jit(lambda x, n: fgrad.while_loop(lambda c: c[0] > n, step, x))
    f(x, 2.0)
    threading.Thread(target=f, args=(x, -2.0), daemon=True).start()

def compile_forever():
    while True:
        fgrad.jit(np.tanh)(np.ones(99))

endless(np.cos, np.ones(300_000))
endless(lambda c: fgrad.callback(np.cos, c, c), np.ones(3))
threading.Thread(target=compile_forever, daemon=True).start()
time.sleep(0.1)
print("done")
"""


def test_a_clean_exit_while_daemon_threads_run_native_code_and_compile():
    for _ in range(EFFORT):
        assert run_script(EXIT, FGRAD_THREADS="3").split() == ["done"]


SHARING = """
import random
from fgrad.compiler.cpu import disk_cache

disk_cache.MOST_BYTES = 20_000
for key in random.choices([f"key {n}" for n in range(60)], k=400):
    code = disk_cache.read(key)
    assert code in (None, key.encode() * 200)
    if code is None:
        disk_cache.write(key, key.encode() * 200)
"""


def test_processes_share_a_cache_while_it_is_trimmed(tmp_path):
    pytest.importorskip("llvmlite")
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda _: run_script(SHARING, FGRAD_CACHE_DIR=str(tmp_path)), range(3 * EFFORT)
            )
        )
    sizes = [path.stat().st_size for path in tmp_path.iterdir()]
    assert 0 < min(sizes) < sum(sizes) <= 20_000
