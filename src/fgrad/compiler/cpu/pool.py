"""The thread pool, in native code: `parallel(arena, task, parts)` runs every part of a task.

Each thread starts on its own run of parts, which keeps rows in the cache that last had them, and
then takes what others have left. The caller works too, so a worker that is slow to wake delays
nothing. Idle workers spin for about 100 microseconds and then sleep. A caller that finds the pool
busy does all the parts itself, with the same result. Threads and locks are CPython's portable ones.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from fgrad.compiler.cpu.builder import INT32, POINTER, Function, Module, Value, Variable
from fgrad.compiler.cpu.frame import Word, slot
from fgrad.core.types import INT64

MOST_THREADS = 256
_SPINS_BEFORE_SLEEP = 4000
_SPINS_BEFORE_YIELD = 2000
_YIELD_FUNCTION = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_TRIAL_CALLS = 9
_CALLS_BETWEEN_TRIALS = 512


class _Pool(IntEnum):
    """Words of the pool's state. Those that different threads write have their own cache lines."""

    BUSY = 0
    STARTED = 1
    EPOCH = 16  # Odd while a job is open.
    ARENA = 17
    TASK = 18
    PARTS = 19
    THREADS = 20
    INSIDE = 32  # How many workers are in the job.
    PER_THREAD = 48


class _Thread(IntEnum):
    NEXT = 0  # The next part of this thread's run.
    SLEEPING = 8
    LOCK = 9
    SIZE = 16


POOL_WORDS = _Pool.PER_THREAD + MOST_THREADS * _Thread.SIZE


class _Writer(Function):
    def __init__(self, module: Module, triple: str) -> None:
        super().__init__(module)
        self.triple, self.pool = triple, Value(self, "@pool", POINTER)

    def own(self, thread: Value, word: _Thread) -> Value:
        return self.pool.word(thread * _Thread.SIZE + (_Pool.PER_THREAD + word))

    def read(self, address: Value) -> Value:
        return self.emit(f"load atomic i64, {address} seq_cst, align 8", INT64)

    def update(self, operation: str, address: Value, amount: int) -> Value:
        return self.emit(f"atomicrmw {operation} {address}, i64 {amount} seq_cst", INT64)

    def pause(self) -> None:
        if self.triple.startswith("x86"):
            self.call("llvm.x86.sse2.pause", None)
        elif self.triple.startswith(("aarch64", "arm64")):
            self.call("llvm.aarch64.isb", None, self.constant(15, INT32))

    def sleep_on(self, lock: Value) -> None:
        self.call("PyThread_acquire_lock", INT32, lock, self.constant(1, INT32))


def _take_parts(module: Module, triple: str) -> str:
    f = _Writer(module, triple)
    thread = f.parameter(INT64)
    arena, task = (f.pool.word(word).load(POINTER) for word in (_Pool.ARENA, _Pool.TASK))
    parts, threads = (f.pool.word(word).load() for word in (_Pool.PARTS, _Pool.THREADS))
    with f.repeat(0, threads) as distance:
        owner = (thread + distance) % threads
        end, counter = (owner + 1) * parts // threads, f.own(owner, _Thread.NEXT)
        with f.forever() as done:
            f.jump_if(f.read(counter) >= end, done)
            f.jump_if((part := f.update("add", counter, 1)) >= end, done)
            f.call(task, None, arena, part, thread)
    return f.finish()


def _worker(module: Module, triple: str, take_parts: str) -> str:
    f = _Writer(module, triple)
    thread = f.parameter(POINTER).cast("ptrtoint", INT64)
    epoch, sleeping = f.pool.word(_Pool.EPOCH), f.own(thread, _Thread.SLEEPING)
    seen, spins = Variable(f.constant(0, INT64)), Variable(f.constant(0, INT64))
    with f.forever():
        now = f.read(epoch)
        with f.when(now != seen.get()):
            seen.set(now)
            spins.set(0)
            with f.when((now & 1) == 1):
                f.update("add", f.pool.word(_Pool.INSIDE), 1)
                with (
                    f.when(f.read(epoch) == now),
                    f.when(thread < f.pool.word(_Pool.THREADS).load()),
                ):
                    f.call(take_parts, None, thread)
                f.update("sub", f.pool.word(_Pool.INSIDE), 1)
        f.pause()
        spins.set(spins.get() + 1)
        with f.when(spins.get() > _SPINS_BEFORE_SLEEP):
            spins.set(0)
            f.update("xchg", sleeping, 1)
            awake = f.label()
            # If a job came meanwhile, take the flag back, unless its caller has answered it.
            with f.when(f.read(epoch) != now):
                f.jump_if(f.update("xchg", sleeping, 0) == 1, awake)
            f.sleep_on(f.own(thread, _Thread.LOCK).load(POINTER))
            f.place(awake)
    return f.finish()


def write_pool(module: Module, triple: str) -> None:
    module.declarations["pool"] = f"@pool = global [{POOL_WORDS} x i64] zeroinitializer, align 128"
    take_parts = _take_parts(module, triple)
    worker = _worker(module, triple, take_parts)
    f = _Writer(module, triple)
    arena, task, parts = f.parameter(POINTER), f.parameter(POINTER), f.parameter(INT64)
    threads = f.intrinsic("smin", slot(arena, Word.THREADS).load(), parts)
    alone, done, started = f.label(), f.label(), f.pool.word(_Pool.STARTED)
    f.jump_if(threads < 2, alone)
    f.jump_if(f.update("xchg", f.pool.word(_Pool.BUSY), 1) == 1, alone)
    with f.count(started.load() + 1, threads) as thread:
        started.store(thread)
        f.own(thread, _Thread.LOCK).store(lock := f.call("PyThread_allocate_lock", POINTER))
        with f.when(lock != 0):  # If a thread cannot be had, the others take its parts.
            f.sleep_on(lock)
            f.call(
                "PyThread_start_new_thread",
                INT64,
                Value(f, worker, POINTER),
                thread.cast("inttoptr", POINTER),
            )
    for word, value in (
        (_Pool.ARENA, arena),
        (_Pool.TASK, task),
        (_Pool.PARTS, parts),
        (_Pool.THREADS, threads),
    ):
        f.pool.word(word).store(value)
    with f.repeat(0, threads) as thread:
        f.own(thread, _Thread.NEXT).store(thread * parts // threads)
    f.update("add", f.pool.word(_Pool.EPOCH), 1)
    with f.repeat(1, threads) as thread:
        sleeping = f.own(thread, _Thread.SLEEPING)
        with f.when(f.read(sleeping) == 1), f.when(f.update("xchg", sleeping, 0) == 1):
            f.call("PyThread_release_lock", None, f.own(thread, _Thread.LOCK).load(POINTER))
    f.call(take_parts, None, 0)
    f.update("add", f.pool.word(_Pool.EPOCH), 1)
    spins = Variable(f.constant(0, INT64))
    with f.forever() as left:
        f.jump_if(f.read(f.pool.word(_Pool.INSIDE)) == 0, left)
        f.pause()
        spins.set(spins.get() + 1)
        with f.when(spins.get() > _SPINS_BEFORE_YIELD):  # The worker may be waiting for this core.
            f.call(_YIELD_FUNCTION, INT32)
    f.update("xchg", f.pool.word(_Pool.BUSY), 0)
    f.jump(done)
    f.place(alone)
    with f.repeat(0, parts) as part:
        f.call(task, None, arena, part, 0)
    f.place(done)
    f.finish(name="parallel")


@contextmanager
def choosing_threads(arena: Value) -> Iterator[None]:
    """Around a short program's run: now and then, try it with threads and without.

    Which is faster depends on how near the cores are and how busy. The result is the same.
    """
    f, threads = arena.function, slot(arena, Word.TRIED_THREADS).load()
    phase = slot(arena, Word.CALLS).load() & (_CALLS_BETWEEN_TRIALS - 1)
    slot(arena, Word.CALLS).store(phase + 1)
    is_trial, is_alone = (threads != 0) & (phase < 2 * _TRIAL_CALLS), phase >= _TRIAL_CALLS
    started = Variable(f.constant(0, INT64))
    with f.when(is_trial, rarely=True):
        slot(arena, Word.THREADS).store(f.select(is_alone, 1, threads))
        started.set(f.call("llvm.readcyclecounter", INT64))
    yield
    with f.when(is_trial, rarely=True):
        elapsed = f.call("llvm.readcyclecounter", INT64) - started.get()
        best = slot(arena, is_alone.resized(INT64) + Word.BEST_TIME)
        # The first calls each way still run on what the other way left in the caches.
        is_settled = phase % _TRIAL_CALLS > _TRIAL_CALLS // 3
        best.store(f.select(is_settled, f.intrinsic("smin", best.load(), elapsed), elapsed))
        together, alone = (slot(arena, Word.BEST_TIME + k).load() for k in (0, 1))
        slot(arena, Word.THREADS).store(f.select(together * 16 < alone * 15, threads, 1))
