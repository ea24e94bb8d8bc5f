"""LLVM itself: the target, compiling text to object code, and loading that code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from fgrad.compiler.cpu import disk_cache
from fgrad.compiler.loops.access import Machine
from fgrad.core.errors import located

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
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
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
        return Target(triple, llvm.get_host_cpu_name(), features.flatten(), native)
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


def _new_target_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_target_machine = cache(_new_target_machine)


@cache
def _pass_builder(machine: Any) -> Any:
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0))


@contextmanager
def prepared(text: str, triple: str, machine: Any) -> Iterator[Any]:
    """A module for a code generator. The text is already hoisted, so one pass is all it needs."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = triple, str(machine.target_data)
        module.verify()
        with llvm.create_new_module_pass_manager() as passes:
            passes.add_sroa_pass()
            passes.run(module, _pass_builder(machine))
        yield module


def compile_text(text: str, target: Target) -> bytes:
    """Object code."""
    machine = _target_machine(target)
    with prepared(text, target.triple, machine) as module:
        code: bytes = machine.emit_object(module)
    return code


def load(text: str, target: Target) -> Any:
    """An engine that holds the compiled text, and frees it when it is dropped."""
    key = f"{llvmlite.__version__}\n{target}\n{text}"
    code = disk_cache.read(key)
    if code is None:
        code = compile_text(text, target)
        disk_cache.write(key, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target_machine(target))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def provide_symbol(name: str, address: int) -> None:
    llvm.add_symbol(name, address)
