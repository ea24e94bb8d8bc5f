"""Runs the scripts in examples/ as a user would, for the gallery and for the tests."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = {path.stem: path for path in sorted(ROOT.glob("examples/*.py"))}
NIST_DATA = Path(os.environ.get("FGRAD_NIST_DIR", ROOT.parent / "shared/data/nist")).resolve()


class Run(NamedTuple):
    output: str
    plots: dict[str, bytes]


def arguments(name):
    """What follows the script's name in the shell. Most take just a path for their plot."""
    special = {"gpt2": "--steps 3", "nist": "--start 1 --plot nist.png *.dat"}
    return special.get(name, f"{name}.png")


def obstacle(name):
    """Why the example cannot run here, if it cannot."""
    if name == "gpt2" and os.environ.get("FGRAD_TEST_DOWNLOADS") != "1":
        return "It downloads a model, which `FGRAD_TEST_DOWNLOADS=1` allows."
    if name == "nist" and not any(NIST_DATA.glob("*.dat")):
        return "It needs NIST's files, in the folder that `FGRAD_NIST_DIR` names."
    return None


def run(name):
    return _run(name, EXAMPLES[name].stat().st_mtime_ns)


@cache  # `mkdocs serve` builds again after every edit.
def _run(name, _version):
    words = []
    for word in arguments(name).split():
        words += sorted(NIST_DATA.glob(word)) if "*" in word else [word]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, EXAMPLES[name], *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"examples/{name}.py failed:\n{done.stdout}{done.stderr}")
        plots = {path.name: path.read_bytes() for path in sorted(Path(folder).glob("*.png"))}
    return Run(done.stdout, plots)
