"""Running a GPU kernel's LLVM IR on the host, for every thread of every block.

Each thread is a coroutine that runs from one barrier to the next. Their order changes at every
barrier, so a missing barrier or a race gives a wrong answer. It is an error for the threads of a
block to wait at different barriers.
"""

import ctypes
import itertools
import re
from functools import cache

import llvmlite.binding
import numpy as np

from fgrad.compiler.cpu import llvm
from fgrad.compiler.cpu.builder import INT32, POINTER, Function, Module, Value, Variable
from fgrad.compiler.native import compiling
from fgrad.core.types import INT64

_MOST_THREADS, _STACK_BYTES, _FINISHED = 1024, 1 << 16, -1
_SAVED = ("rbp", "rbx", "r12", "r13", "r14", "r15")
# switch(place for this stack's pointer, the other stack's pointer)
_SWITCH = [
    ".text",
    ".globl emulated_switch",
    "emulated_switch:",
    *(f"push %{name}" for name in _SAVED),
    "mov %rsp, (%rdi)",
    "mov %rsi, %rsp",
    *(f"pop %{name}" for name in reversed(_SAVED)),
    "ret",
]
_STACKS = np.empty(_MOST_THREADS * _STACK_BYTES + 16, np.uint8)


def _scheduler_text():
    module = Module()
    module.declarations["switch"] = "\n".join(f'module asm "{line}"' for line in _SWITCH)

    def variable(function, name, words=1):
        module.declarations[name] = f"@{name} = internal global [{words} x i64] zeroinitializer"
        return Value(function, f"@{name}", POINTER)

    for name in ("tid", "ctaid"):
        function = Function(module)
        function.finish(variable(function, name).load(INT32), f"emulated_{name}")

    function = Function(module)
    variable(function, "site").store(function.parameter(INT32).resized(INT64))
    own = variable(function, "stacks", _MOST_THREADS).word(variable(function, "tid").load())
    function.call("emulated_switch", None, own, variable(function, "main").load(POINTER))
    function.finish(name="emulated_barrier")

    function = Function(module)
    kernel, arena = (variable(function, name).load(POINTER) for name in ("kernel", "arena"))
    function.call(kernel, None, arena)
    function.call("@emulated_barrier", None, function.constant(_FINISHED, INT32))
    thread_start = function.finish()

    function = Function(module)
    kernel, arena, memory = (function.parameter(POINTER) for _ in range(3))
    blocks, threads, has_barriers = (function.parameter(INT64) for _ in range(3))
    stacks, site = variable(function, "stacks", _MOST_THREADS), variable(function, "site")
    variable(function, "kernel").store(kernel)
    variable(function, "arena").store(arena)
    diverged, rounds = (Variable(function.constant(0, INT64)) for _ in range(2))

    def shuffled(turn):
        thread = (turn * (74 * rounds.get() + 101) + 13 * rounds.get()) % threads
        variable(function, "tid").store(thread)
        return thread

    with function.repeat(0, blocks) as block:
        variable(function, "ctaid").store(blocks - 1 - block)
        with function.when(has_barriers == 0), function.repeat(0, threads) as turn:
            shuffled(turn)
            function.call(kernel, None, arena)
        with function.when(has_barriers != 0):
            with function.repeat(0, threads) as thread:
                top = memory.at((thread + 1) * _STACK_BYTES)
                top.word(-2).store(Value(function, thread_start, POINTER))
                stacks.word(thread).store(top.word(-2 - len(_SAVED)))
            with function.forever() as done:
                rounds.set(rounds.get() + 1)
                with function.repeat(0, threads) as turn:
                    before, stack = site.load(), stacks.word(shuffled(turn)).load(POINTER)
                    function.call("emulated_switch", None, variable(function, "main"), stack)
                    with function.when((turn > 0) & (site.load() != before)):
                        diverged.set(1)
                function.jump_if((site.load() == _FINISHED) | (diverged.get() != 0), done)
    function.finish(diverged.get(), "emulated_launch")
    return str(module)


@cache
def _scheduler():
    llvmlite.binding.initialize_native_target()
    llvmlite.binding.initialize_native_asmparser()
    names = "emulated_launch", "emulated_tid", "emulated_ctaid", "emulated_barrier"
    loaded = llvm.Loaded(_scheduler_text(), llvm.current_target(), names)
    # It keeps the GIL, so one kernel runs at a time, as on one stream.
    signature = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 7)
    return loaded, signature(loaded.addresses["emulated_launch"])


class Kernels:
    def __init__(self, text):
        sites = itertools.count(1)
        text = re.sub(r"llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x", r"emulated_\1", text)
        text = text.replace("llvm.nvvm.barrier.cta.sync.aligned.all", "emulated_barrier")
        text = re.sub(r"(?<=emulated_barrier\(i32 )0", lambda _: str(next(sites)), text)
        self.bodies = dict(re.findall(r"(?s)define ptx_kernel +void @(\w+)(.*?)\n}", text))
        with compiling():
            text, provided = text.replace("ptx_kernel", ""), _scheduler()[0].addresses
            self.loaded = llvm.Loaded(text, llvm.current_target(), self.bodies, provided)

    def launch(self, name, blocks, threads, arena):
        assert 0 < blocks < 2**31 and 0 < threads <= _MOST_THREADS and threads.bit_count() == 1
        kernel, stacks = self.loaded.addresses[name], _STACKS.ctypes.data + 15 & ~15
        has_barriers = "emulated_barrier" in self.bodies[name]
        diverged = _scheduler()[1](kernel, arena, stacks, blocks, threads, has_barriers)
        assert not diverged, f"the threads of {name} did not all reach the same barrier"
