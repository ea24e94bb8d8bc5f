"""Property tests are seeded. FGRAD_TEST_EFFORT=20 runs twenty times as many examples."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fgrad

settings.register_profile(
    "fgrad",
    max_examples=25 * int(os.environ.get("FGRAD_TEST_EFFORT", "1")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fgrad")
# Tests exercise the compiler itself, and leave nothing in the user's cache.
os.environ.setdefault("FGRAD_CACHE_DIR", "")


def _uncompiled(function, *args):
    def as_array(x):
        return fgrad.numpy.asarray(x) if isinstance(x, (np.ndarray, np.generic)) else x

    return function(*fgrad.tree.map(as_array, args))


def _compiled(function, *args):
    return fgrad.jit(function)(*args)


@pytest.fixture(params=[_uncompiled, _compiled], ids=["eager", "jit"])
def run(request):
    """`run(function, *args)` calls a function on fgrad's arrays, without `jit` and with it."""
    return request.param


def pytest_addoption(parser):
    parser.addoption(
        "--also-compile-for",
        metavar="TRIPLE",
        help="also compile every native program for this target, such as aarch64-linux-gnu",
    )
    parser.addoption("--gpu", action="store_true", help="use a real GPU, and not the emulator")
    parser.addoption("--jit-on-gpu", action="store_true", help="compile every jit for the GPU")


def pytest_configure(config):
    triple = config.getoption("--also-compile-for")
    if triple:
        from other_targets import compile_everything_for

        compile_everything_for(triple)
    if config.getoption("--jit-on-gpu"):
        import gpus

        config.gpu = gpus.provided(config.getoption("--gpu"))
        config.gpu.__enter__()
        config.add_cleanup(lambda: config.gpu.__exit__(None, None, None))
        gpus.compile_everything_for_gpu()
