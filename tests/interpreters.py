"""Running code in an interpreter of its own, for settings read once and for signals."""

import os
import subprocess
import sys


def run_script(source, **settings):
    """What the script prints. BLAS is held to one thread, so that only fgrad's own vary."""
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", source],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": paths, **settings},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
