"""This process's place among the ranks: joining them, and never leaving one of them waiting."""

import atexit
import contextlib
import ctypes
import hashlib
import itertools
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fgrad.core.errors import located

# How launchers say how many processes they started: MPICH's, Open MPI's, Slurm's and torchrun.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE")
# A rank's children inherit the launcher's variables. This one tells them that they are no ranks.
_PARENT_VARIABLE = "FGRAD_PARENT_RANK"
_BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LEAVING = "the end of its program"
_MOST_SHOWN = 160
# Seconds for which a rank waits for the others to join, before it says so and before it gives up.
_QUIET_WAIT, _LONGEST_WAIT = 30, 600
# Compiled code shares these two words: it may outlive a fork, and it counts its collectives too.
IS_FORKED, COLLECTIVES_MADE = np.zeros(1, np.int64), np.zeros(1, np.int64)


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # Among those on this host.
    # Both are None in a world of one, and in a process that a rank has started.
    mpi: Any = None
    communicator: Any = None

    def connection(self) -> Any:
        if self.communicator is None:
            problem = f"a process that rank {self.rank} started cannot take part in a collective."
            raise located(RuntimeError, problem, "Return the value to the rank itself.")
        return self.communicator

    def agree(self, step: str, origin: int = 0) -> None:
        """Wait for every rank, and raise on all of them unless they have come to the same step.

        This message always has one size. MPI would hang on unlike ones, or mix them up.
        For a derivative, `origin` is the number of the collective that it differentiates.
        """
        # The greatest of each over the ranks add up to zero if the ranks agree, and else to more.
        header = np.array([1, -1]) * (digest_of(step) + origin)
        self.connection().Allreduce(self.mpi.IN_PLACE, header, self.mpi.MAX)
        COLLECTIVES_MADE[0] += 1
        if header[0] + header[1]:
            self.report_disagreement(step)

    def report_disagreement(self, step: str) -> NoReturn:
        ranks: dict[str, list[int]] = {}
        for rank, each in enumerate(self.communicator.allgather(step)):
            ranks.setdefault(each, []).append(rank)
        if len(ranks) == 1:
            raise located(
                RuntimeError,
                f"the ranks are differentiating different calls, each in {_excerpt(step, 0)}.",
                "Every rank's result must depend on the same collectives. Choose with where.",
            )
        alike = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*ranks))
        start = max(0, len(list(alike)) - _MOST_SHOWN // 2)
        lines = [
            f"  rank {first}{f' and {len(others)} more' if others else ''}: {_excerpt(each, start)}"
            for each, (first, *others) in list(ranks.items())[:4]
        ]
        raise located(
            RuntimeError,
            "\n".join(["the ranks have not come to the same collective.", *lines]),
            "Every rank must make the same collectives, in the same order, on the same types.",
        )


def digest_of(step: str) -> int:
    return int.from_bytes(hashlib.sha256(step.encode()).digest()[:7], "little")


def _excerpt(text: str, start: int) -> str:
    end = start + _MOST_SHOWN
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))


@contextlib.contextmanager
def _limited_wait() -> Iterator[None]:
    """MPICH's launcher does not notice a rank that exits before it has joined."""
    setting = os.environ.get("FGRAD_JOIN_TIMEOUT") or str(_LONGEST_WAIT)
    if not setting.isdecimal():
        raise located(ValueError, f"FGRAD_JOIN_TIMEOUT must be whole seconds, not {setting!r}.")
    limit, has_joined = int(setting), threading.Event()

    def watch() -> None:
        quiet = min(limit, _QUIET_WAIT)
        if not has_joined.wait(quiet):
            problem = "a rank has not imported fgrad.distributed, and may have exited"
            fate = f"The job ends after {limit} s in all (FGRAD_JOIN_TIMEOUT)."
            print(f"fgrad: {problem}. {fate}", file=sys.stderr, flush=True)
            if not has_joined.wait(limit - quiet):
                os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_joined.set()
        watcher.join()


def _initialize(mpi: Any, thread_level: str) -> None:
    """What mpi4py does on import, but through ctypes, which lets the watcher have the GIL."""
    wanted, provided = getattr(mpi, f"THREAD_{thread_level.upper()}"), ctypes.c_int()
    with _limited_wait():
        ctypes.CDLL(mpi.__file__).MPI_Init_thread(None, None, wanted, ctypes.byref(provided))
    for communicator in (mpi.COMM_SELF, mpi.COMM_WORLD):
        communicator.Set_errhandler(mpi.ERRORS_RETURN)  # The user's own calls raise, as usual.
    atexit.register(mpi.Finalize)


def _join() -> World:
    if _PARENT_VARIABLE in os.environ:
        rank, size, local_rank = map(int, os.environ[_PARENT_VARIABLE].split())
        return World(rank, size, local_rank)
    launcher = next((name for name in _SIZE_VARIABLES if name in os.environ), None)
    expected = int(os.environ[launcher]) if launcher else None
    is_launched = launcher or "PMIX_RANK" in os.environ or "mpi4py.MPI" in sys.modules
    if not is_launched or expected == 1:
        return World()
    try:
        import mpi4py
        import threadpoolctl  # noqa: F401 - to fail before any rank has begun to wait

        mpi4py.rc.initialize = False  # The import would wait for the others, holding the GIL.
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise located(
            ImportError,
            f"this process is one of several that a launcher started, but it has no MPI: {error}",
            'Run pip install ".[mpi]" mpich in fgrad\'s folder.',
        ) from error
    if not MPI.Is_initialized():
        _initialize(MPI, mpi4py.rc.thread_level)
    size = MPI.COMM_WORLD.size
    if size == 1 and expected:
        raise located(
            RuntimeError,
            f"{launcher} is {expected}, but MPI finds no other process.",
            "Start the job with the mpiexec of the MPI library that mpi4py uses.",
        )
    if size == 1:
        return World()
    _abort_on_exceptions(MPI)
    communicator = MPI.COMM_WORLD.Dup()  # So the user's own messages never meet these.
    communicator.Set_errhandler(MPI.ERRORS_ARE_FATAL)  # Compiled code reads no error codes.
    host = communicator.Split_type(MPI.COMM_TYPE_SHARED)
    world = World(communicator.rank, size, host.rank, MPI, communicator)
    _share_cores(host)
    os.environ[_PARENT_VARIABLE] = f"{world.rank} {size} {host.rank}"
    atexit.register(_leave)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_disconnect)
    return world


def _disconnect() -> None:
    global _world
    IS_FORKED[0] = 1
    _world = replace(_world, mpi=None, communicator=None)


def _abort(mpi: Any, message: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
    time.sleep(0.2)  # The launcher drops output that it has not yet passed on.
    mpi.COMM_WORLD.Abort(1)


def _abort_on_exceptions(mpi: Any) -> None:
    show, process = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], *details: Any) -> None:
        try:
            show(kind, *details)
        finally:
            if os.getpid() == process and not mpi.Is_finalized():
                _abort(mpi, f"fgrad: {kind.__name__} on rank {mpi.COMM_WORLD.rank} ends the job.")

    sys.excepthook = hook


def _leave() -> None:
    """The last collective, which any rank that still expects another one sees as a mismatch."""
    if _world.mpi is not None and not _world.mpi.Is_finalized():
        try:
            _world.agree(_LEAVING)
        except RuntimeError as error:
            _abort(_world.mpi, f"fgrad: rank {_world.rank} has exited, but {error}")


def share_of(own: set[int], everyones: list[set[int]]) -> int:
    """How many threads a rank gets, when each core is divided among the ranks that may use it."""
    users = Counter(core for cores in everyones for core in cores)
    return max(1, int(sum(1 / users[core] for core in own) + 1e-6))


def _share_cores(host: Any) -> None:
    import threadpoolctl

    has_affinity = hasattr(os, "sched_getaffinity")
    own = os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))
    threads = share_of(own, host.allgather(own))
    if not os.environ.get("FGRAD_THREADS"):
        os.environ["FGRAD_THREADS"] = str(threads)
    if not any(map(os.environ.get, _BLAS_VARIABLES)):
        threadpoolctl.threadpool_limits(threads)
        os.environ["OMP_NUM_THREADS"] = str(threads)  # For a BLAS that is loaded later.


# On import, since a launcher waits for ever for a rank that fails before it has joined.
_world = _join()


def current_world() -> World:
    return _world


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    return _world.rank


def size() -> int:
    """How many processes the launcher started: 1 without one."""
    return _world.size
