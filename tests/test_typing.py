"""A type checker sees a function's signature through the transforms."""

import os
import re
import subprocess
import sys
from pathlib import Path

import fgrad

# A comment gives the type that the line reveals, or the code of the error that it must raise.
PROGRAM = """
import fgrad

@fgrad.jit
def bare(x: float, *, scale: int = 1) -> complex: return x

@fgrad.jit(static_argnames="scale")
def with_options(x: float, scale: int) -> complex: return x

def plain(x: float, scale: int) -> float: return x

class Model:
    @fgrad.jit
    def bare(self, x: float) -> complex: return x
    @fgrad.jit(static_argnums=2)
    def with_options(self, x: float, scale: int) -> complex: return x
    @fgrad.grad
    def slope(self, x: float) -> float: return x

reveal_type(bare)  # def (x: float, *, scale: int =) -> complex
reveal_type(with_options)  # def (x: float, scale: int) -> complex
reveal_type(fgrad.jit(plain, static_argnums=1))  # def (x: float, scale: int) -> float
reveal_type(Model().bare)  # def (x: float) -> complex
reveal_type(Model().with_options)  # def (x: float, scale: int) -> complex
reveal_type(Model().slope)  # def (x: float) -> Any
reveal_type(fgrad.checkpoint(plain))  # def (x: float, scale: int) -> float
reveal_type(fgrad.jit(fgrad.grad(plain)))  # def (x: float, scale: int) -> Any
reveal_type(fgrad.value_and_grad(plain))  # def (x: float, scale: int) -> tuple[Any, Any]
reveal_type(fgrad.hessian(plain))  # def (x: float, scale: int) -> Any
bare("one")  # arg-type
Model().with_options(1.0)  # call-arg
fgrad.grad(plain)(1.0, 2, size=3)  # call-arg

# A batch of floats is no float, so vmap must not promise the same parameters.

fgrad.vmap(plain, (0, None))(fgrad.numpy.ones(3), 2)
"""


def test_signatures_survive_the_transforms(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(fgrad.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    report = r'^program.py:(\d+): (?:note: Revealed type is "(.*)"|error: .*\[(.*)\])$'
    found = {
        int(line): revealed.replace("builtins.", "") or error
        for line, revealed, error in re.findall(report, done.stdout, re.MULTILINE)
    }
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = {number: line.split("  # ")[1] for number, line in lines if "  # " in line}
    assert found == expected, done.stdout + done.stderr
