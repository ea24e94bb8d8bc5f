"""From LLVM IR to PTX, which the driver compiles for the GPU at hand."""

from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from fgrad.compiler.cpu import disk_cache
from fgrad.compiler.cpu.llvm import prepared
from fgrad.compiler.native import compiling
from fgrad.core.errors import located

_TRIPLE = "nvptx64-nvidia-cuda"
# PTX for one of these also runs on every later GPU.
_ARCHITECTURES = (70, 75, 80, 90)


def architecture(capability: tuple[int, int]) -> str:
    known = [n for n in _ARCHITECTURES if n <= 10 * capability[0] + capability[1]]
    if not known:
        problem = f"fgrad needs a GPU of CUDA compute capability 7.0 or later, not {capability}."
        raise located(RuntimeError, problem)
    return f"sm_{known[-1]}"


@cache
def _machine(architecture: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(architecture, "+ptx78", opt=2)


def compile_text(text: str, architecture: str) -> bytes:
    """Its arithmetic names a rounding mode, which forbids the driver to fuse any of it."""
    key = f"{llvmlite.__version__}\n{architecture}\n{text}"
    code = disk_cache.read(key)
    if code is None:
        with compiling(), prepared(text, _TRIPLE, _machine(architecture)) as module:
            code = _machine(architecture).emit_assembly(module).encode()
        disk_cache.write(key, code)
    return code
