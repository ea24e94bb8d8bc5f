import platform

import pytest

import gpus
from fgrad.compiler import backend

collect_ignore_glob = [] if backend() == "native" else ["*.py"]


@pytest.fixture
def gpu(request):
    """Makes "cuda" a device."""
    is_real = request.config.getoption("--gpu")
    if not is_real and platform.machine() != "x86_64":
        pytest.skip("the emulator of a GPU switches threads as x86-64 does")
    with gpus.provided(is_real):
        yield


@pytest.fixture
def counts(gpu, request):
    """What the emulated GPUs have been asked to do, by name."""
    if request.config.getoption("--gpu"):
        pytest.skip("only the emulator counts")
    from gpus.cupy_stand_in import COUNTS

    for name in COUNTS.keys() - {"bytes"}:
        del COUNTS[name]
    return COUNTS
