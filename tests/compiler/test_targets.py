"""Other processors. The whole suite can be run for them too: see docs/architecture.md."""

import platform

import numpy as np
import pytest

import fgrad
from fgrad.compiler.passes.simplify import simplify


def mixed(x, w, i):
    y = np.tanh(x @ w)
    return np.floor(y[i]).sum(0) + np.sin(y).max(0) + np.linalg.solve(w.T @ w, y[0]) + i[0] // 3


ARGUMENTS = [*map(np.random.default_rng(0).standard_normal, [(37, 21), (21, 9)]), np.arange(7, 12)]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86-64")
def test_baseline_code_gives_the_same_answer(monkeypatch):
    monkeypatch.setenv("FGRAD_CPU", "x86-64")
    np.testing.assert_allclose(fgrad.jit(mixed)(*ARGUMENTS), mixed(*ARGUMENTS), 1e-11)


def test_a_cpu_that_cannot_run_here_is_refused(monkeypatch):
    monkeypatch.setenv("FGRAD_CPU", "abacus")
    with pytest.raises(ValueError, match="FGRAD_CPU=abacus"):
        fgrad.jit(mixed)(*ARGUMENTS)


@pytest.mark.parametrize(
    ("triple", "start", "processor"),
    [
        ("aarch64-unknown-linux-gnu", b"\x7fELF", 183),
        ("x86_64-pc-windows-msvc", b"\x7fELF", 62),  # Not COFF, which MCJIT cannot load.
        ("arm64-apple-darwin23", b"\xcf\xfa\xed\xfe", 12),
        ("x86_64-apple-darwin23", b"\xcf\xfa\xed\xfe", 7),
    ],
)
def test_programs_and_the_runtime_compile_for_other_platforms(triple, start, processor):
    from fgrad.compiler.cpu import builder, entry, llvm, pool
    from other_targets import object_code

    module = builder.Module()
    pool.write_pool(module, triple)
    entry.write_entry(module)
    runtime = llvm.compile_text(str(module), llvm.Target(triple, "generic", "", None))
    for code in (runtime, object_code(simplify(fgrad.make_ir(mixed)(*ARGUMENTS)), triple)):
        assert (code[:4], code[18 if b"ELF" in start else 4]) == (start, processor)
