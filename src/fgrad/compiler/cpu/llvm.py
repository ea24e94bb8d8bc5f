"""LLVM itself: the target, compiling text to object code, and loading that code."""

import itertools
import mmap
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from fgrad.compiler.cpu import disk_cache
from fgrad.compiler.exclusive import COMPILER_LOCK, using_llvm
from fgrad.compiler.loops.access import Machine
from fgrad.core.errors import located

# More than LLVM needs for a module, and for each character of its text.
_LLVM_BYTES, _LLVM_BYTES_A_CHARACTER = 16 << 20, 100
_USES_OF_A_BUILDER = 256
# On x86, MCJIT reserves no room for the addresses of outside functions. This gets it a page.
_WRITABLE = "\n@writable = global i64 0"
_X86_LEVELS = {
    "x86-64": Machine(16, 16),
    "x86-64-v2": Machine(16, 16),
    "x86-64-v3": Machine(32, 16),
    "x86-64-v4": Machine(64, 32),
}


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    machine: Machine


def current_target() -> Target:
    return _target(os.environ.get("FGRAD_CPU") or "native")


@cache
def _target(cpu: str) -> Target:
    with using_llvm():
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
        host = llvm.get_host_cpu_name()
    if not triple.startswith("x86"):
        native = Machine(16, 32, has_odd_vectors=False)
    else:
        native = _X86_LEVELS[
            "x86-64-v4"
            if features.get("avx512vl")
            else "x86-64-v3"
            if features.get("avx2")
            else "x86-64"
        ]
    if cpu == "native":
        return Target(triple, host, features.flatten(), native)
    allowed = [
        name
        for name, machine in _X86_LEVELS.items()
        if triple.startswith("x86") and machine <= native
    ]
    if cpu not in allowed:
        raise located(
            ValueError, f"FGRAD_CPU={cpu} cannot run here. Choose from {['native', *allowed]}."
        )
    return Target(triple, cpu, "", _X86_LEVELS[cpu])


def _options(triple: str) -> tuple[str, str]:
    """The triple and the code model of object code that LLVM's loader, MCJIT, can place anywhere.

    It needs ELF even on Windows. In Intel's Mach-O, it cannot call what is over 2 GB away.
    """
    return (f"{triple}-elf" if "windows" in triple else triple), (
        "large" if "apple" in triple else "small"
    )


def _new_target_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, model = _options(target.triple)
    return llvm.Target.from_triple(triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel=model, jit=True
    )


_target_machine = cache(_new_target_machine)
_uses = itertools.count()


@lru_cache(maxsize=4)
def _passes(machine: Any, generation: int) -> tuple[Any, Any]:
    """llvmlite leaks 1.5 kB for each pass builder, and one gets slower with each use."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    return passes, llvm.create_pass_builder(machine, options)


@contextmanager
def prepared(text: str, triple: str, machine: Any) -> Iterator[Any]:
    """A module for a code generator. The text is already hoisted, so one pass is all it needs."""
    _require_memory(_LLVM_BYTES + _LLVM_BYTES_A_CHARACTER * len(text))
    with (
        using_llvm(),
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = triple, str(machine.target_data)
        module.verify()
        passes, builder = _passes(machine, next(_uses) // _USES_OF_A_BUILDER)
        passes.run(module, builder)
        yield module


def _require_memory(size: int) -> None:
    """LLVM ends the process if an allocation fails, so find out first."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise located(MemoryError, "too little memory is left to compile this function.") from None


def compile_text(text: str, target: Target) -> bytes:
    """Object code."""
    with using_llvm():
        machine = _target_machine(target)
        with prepared(text, machine.triple, machine) as module:
            code: bytes = machine.emit_object(module)
    return code


class Loaded:
    """Compiled text in memory, for as long as this lives, and the addresses of its `names`."""

    def __init__(
        self, text: str, target: Target, names: Iterable[str], provided: Mapping[str, int] = {}
    ) -> None:
        text += _WRITABLE
        versions = llvmlite.__version__, llvm.llvm_version_info
        key = f"{versions}\n{target}\n{_options(target.triple)}\n{text}"
        code = disk_cache.read(key)
        if code is None:
            code = compile_text(text, target)
            disk_cache.write(key, code)
        _require_memory(_LLVM_BYTES + 4 * len(code))
        with using_llvm():
            for name, address in provided.items():
                llvm.add_symbol(name, address)
            # Only llvmlite's own memory manager keeps code within reach of its constants.
            engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), _new_target_machine(target), use_lmm=True
            )
            weakref.finalize(self, _free, engine).atexit = False
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            self.addresses = {name: engine.get_global_value_address(name) for name in names}
            _free()


_dropped: list[Any] = []


def _free(*engines: Any) -> None:
    """A finalizer may run under any lock, so it must not wait for a compilation."""
    _dropped.extend(engines)
    if COMPILER_LOCK.acquire(blocking=False):
        try:
            with using_llvm():
                while _dropped:
                    _dropped.pop().close()
        finally:
            COMPILER_LOCK.release()
