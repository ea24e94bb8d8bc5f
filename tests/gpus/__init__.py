"""The GPU that tests use: by default an emulated one, and with `--gpu` the real one."""

import os
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import fgrad.compiler
from fgrad.core.devices import GPUS

IS_THOROUGH = int(os.environ.get("FGRAD_TEST_EFFORT", "1")) > 1


@contextmanager
def provided(is_real):
    """Within the block, "cuda" is a device. It yields the module that acts as CuPy."""
    if is_real:
        fgrad.cuda.current_device()  # Without a GPU this raises, and says why.
        yield sys.modules["cupy"]
        return
    from fgrad.compiler.cuda import ptx
    from gpus import cupy_stand_in

    with pytest.MonkeyPatch.context() as patch:
        for name, module in cupy_stand_in.MODULES.items():
            patch.setitem(sys.modules, name, module)
        # The emulator runs the LLVM IR from which the PTX would be made.
        patch.setattr(ptx, "compile_text", lambda text, architecture: text.encode())
        before = dict(GPUS)
        try:
            yield cupy_stand_in.MODULES["cupy"]
        finally:
            GPUS.clear()
            GPUS.update(before)
    assert not cupy_stand_in.OVERRUNS, "a kernel wrote outside its memory"


def compile_everything_for_gpu():
    """Make every `jit` of host arrays copy them to the GPU, run there, and copy the results."""
    from fgrad.compiler.cuda import driver
    from fgrad.compiler.cuda.executable import Executable
    from fgrad.compiler.cuda.library import download

    def on_gpu(program):
        executable = Executable(program, driver.load_cupy(), 0, keeps_memory=True)
        return lambda *values: tuple(map(download, executable(list(map(as_numpy, values)))))

    def as_numpy(value):
        return fgrad.numpy.asarray(value).value

    os.environ["FGRAD_BACKEND"] = "numpy"
    fgrad.compiler._on_numpy = on_gpu


def on_gpu(tree, device="cuda"):
    """A tree with its NumPy arrays moved."""

    def move(x):
        is_array = isinstance(x, (np.ndarray, np.generic, fgrad.Array))
        return fgrad.numpy.asarray(x, device=device) if is_array else x

    return fgrad.tree.map(move, tree)
