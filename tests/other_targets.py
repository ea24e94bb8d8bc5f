"""Compiling for a processor that cannot run the tests."""

import llvmlite.binding

from fgrad.compiler import native
from fgrad.compiler.cpu import llvm
from fgrad.compiler.cpu.program import write_program
from fgrad.compiler.loops.access import Machine

llvmlite.binding.initialize_all_targets()
llvmlite.binding.initialize_all_asmprinters()


def object_code(program, triple, strides=()):
    target = llvm.Target(triple, "generic", "", Machine(16, 32, has_odd_vectors=False))
    with native.compiling():
        code = write_program(native.plan(program, target.machine, strides), target.machine)
        return llvm.compile_text(code.text, target)


def compile_everything_for(triple):
    original = native._executable

    def both(program, strides, is_operation):
        object_code(program, triple, strides)
        return original(program, strides, is_operation)

    native._executable = both
