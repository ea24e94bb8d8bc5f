"""Jobs of several local processes. They are skipped without mpi4py and an mpiexec."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
MPIEXEC = shutil.which("mpiexec", path=PATH)
SCRIPT = Path(__file__).with_name("on_ranks.py")
CHECKS = re.findall(r"@check\ndef (\w+)", SCRIPT.read_text())
ON_FOUR = ["values_of_every_kind", "vmap_of_a_gradient", "training_reproduces_one_process"]

pytestmark = pytest.mark.skipif(
    not MPIEXEC or not importlib.util.find_spec("mpi4py"), reason="needs mpi4py and mpiexec"
)


def launch(ranks, *arguments):
    settings = {
        "MPIEXEC_TIMEOUT": "240",  # It then ends all the ranks itself.
        "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",  # Waiting ranks leave the cores to the others.
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    inherited = {name: x for name, x in os.environ.items() if not name.endswith("_THREADS")}
    return subprocess.run(
        [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)],
        env=inherited | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize(("ranks", "checks"), [(2, CHECKS), (4, ON_FOUR)], ids=["two", "four"])
def test_every_rank_passes_its_checks(ranks, checks, tmp_path):
    job = launch(ranks, SCRIPT, tmp_path, *checks)
    for rank in range(ranks):
        outcomes = json.loads((tmp_path / f"{rank}.json").read_text())
        failures = [text for text in outcomes.values() if text != "passed"]
        assert not failures, f"rank {rank}:\n" + "\n".join(failures)
        assert list(outcomes) == checks, job.stderr
    assert job.returncode == 0, job.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise KeyError('lost')", r"(?s)KeyError: 'lost'.*on rank 1 ends the job"),
        ("sys.exit()", r"rank 0: psum of float64\[\]\n  rank 1: the end of its program"),
        ("os.kill(os.getpid(), 9)", r"(?i)signal 9|killed"),
    ],
    ids=["exception", "exit", "death"],
)
def test_a_rank_that_fails_ends_the_job(fault, message):
    lines = [
        "import os, sys, fgrad",
        "from fgrad import distributed",
        f"if distributed.rank() == 1: {fault}",
        "fgrad.jit(distributed.psum)(1.0)",
        "print('went on' + ' alone')",
    ]
    job = launch(2, "-c", "\n".join(lines))
    assert job.returncode != 0
    assert re.search(message, job.stdout + job.stderr), job.stdout + job.stderr
    assert "went on alone" not in job.stdout


def test_a_rank_that_exits_before_it_joins_ends_the_job(monkeypatch):
    monkeypatch.setenv("FGRAD_JOIN_TIMEOUT", "1")
    is_first = "'0' in map(os.environ.get, ['PMI_RANK', 'OMPI_COMM_WORLD_RANK'])"
    job = launch(2, "-c", f"import os\nif {is_first}: import fgrad.distributed")
    assert job.returncode != 0
    # Open MPI's launcher notices by itself.
    assert re.search("a rank has not imported fgrad|without calling", job.stdout + job.stderr)
