"""Native code touches only its own memory. `random_programs/campaign.py` tries many more."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def run(*arguments):
    tests = Path(__file__).parents[1]
    return subprocess.run([sys.executable, *arguments], cwd=tests, capture_output=True, text=True)


def test_random_programs_stay_within_their_buffers():
    done = run("-m", "random_programs.campaign", "0", "50")
    assert (done.returncode, done.stdout) == (0, "\n0 of 50 programs failed.\n"), done.stderr


@pytest.mark.parametrize("prefix", "xykt", ids=["argument", "result", "constant", "temporary"])
def test_the_guards_catch_a_compiler_that_is_off_by_one(prefix):
    script = f"""if True:
        import contextlib, numpy as np, fgrad
        from fgrad.compiler.cpu.program import _ProgramWriter as writer
        from random_programs.guards import Guards
        right = writer.pointer
        writer.pointer = lambda self, a, b: right(self, a, b).at(8 * (b.name[0] == {prefix!r}))
        x, guards = np.linspace(0, 1, 50), Guards(at_start=False, apart=True)
        guards.installed(stack := contextlib.ExitStack())
        fgrad.jit(lambda y: np.cumsum(y * x)[::-1] + 1)(guards.copy(x))
    """
    assert -run("-c", script).returncode in (signal.SIGSEGV, signal.SIGBUS)
