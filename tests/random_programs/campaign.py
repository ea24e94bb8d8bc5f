"""Many random programs, native against NumPy, with guard pages around every buffer.

    cd tests && python -m random_programs.campaign FIRST_SEED COUNT

Each seed fixes a program, its guards, the number of threads and the instruction set. A mismatch
prints the program; after a crash, the last line of progress has the seed.
"""

import contextlib
import faulthandler
import os
import random
import sys
import traceback
from unittest import mock

import numpy as np

from fgrad.compiler.cpu.llvm import current_target
from random_programs import compare, generate
from random_programs.guards import Guards


# The judge is NumPy alone, so large uncompiled operations must not become native.
@mock.patch("fgrad.compiler.is_worth_compiling", lambda _: False)
def check(seed):
    rng, host = random.Random(seed), current_target()
    guards = Guards(at_start=rng.random() < 0.3, apart=rng.random() < 0.7)
    older = {16: "x86-64", 32: "x86-64-v3"} if host.triple.startswith("x86") else {}
    processors = [name for width, name in older.items() if width < host.machine.vector_bytes]
    settings = {
        "FGRAD_THREADS": str(rng.choice([1, 2, 3, 7])),
        "FGRAD_CPU": rng.choice(["", "", *processors]),
    }
    program = generate(rng.randint)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, settings))
        guards.installed(stack)
        try:
            compare(program, guards.copy)
        except Exception as error:
            error.add_note(f"Seed {seed}, {settings}:{program!r}")
            raise


def main(first, count):
    faulthandler.enable()
    os.environ["FGRAD_CACHE_DIR"] = ""
    np.seterr(all="ignore")
    failures = 0
    for seed in range(first, first + count):
        print(f"seed {seed}, {failures} failed", end="\r", file=sys.stderr)
        try:
            check(seed)
        except Exception:
            failures += 1
            print(f"FAILED {seed}\n{traceback.format_exc()}", flush=True)
    print(f"\n{failures} of {count} programs failed.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
