"""A Hypothesis generator of random programs, written as Python source so that a failure can be
pasted into a file and run.

Each line is run uncompiled as it is drawn. Its value carries a bound on how far compiled code may
stray from it: zero for elementwise arithmetic and data movement, more after math functions and
sums. Only exact values feed steps that jump, such as comparisons.
"""

from dataclasses import dataclass

from hypothesis import strategies as st

import fgrad
from judges import assert_same, assert_within
from random_programs import array_steps, control_steps  # noqa: F401 - they register their steps
from random_programs.builder import MOST_ELEMENTS, STEPS, Builder, Value


@dataclass(repr=False)
class RandomProgram:
    source: str
    outputs: list[Value]

    def __repr__(self):
        return f"\n{self.source}\nfgrad.jit(program)(*arguments)\n"


def generate(integer):
    build = Builder(integer)
    build.new_input()
    for _ in range(integer(1, 12)):
        usable = [x for x in build.values if x.size <= MOST_ELEMENTS and x.ndim < 6]
        x = build.choose(*usable[-1:] * len(usable), *usable)
        build.choose(*[function for accept, function in STEPS if accept(x)])(build, x)
    outputs = [x for x in build.values[:-1] if not x.used or build.integer(0, 7) == 7]
    outputs.append(build.values[-1])
    return RandomProgram(build.source([x.name for x in outputs]), outputs)


@st.composite
def programs(draw):
    return generate(lambda low, high: draw(st.sampled_from(range(low, high + 1))))


def compare(program, prepare=lambda x: x):
    """Check the compiled program, on arguments that `prepare` may move in memory."""
    scope = {}
    exec(program.source, scope)
    results = fgrad.jit(scope["program"])(*map(prepare, scope["arguments"]))
    for actual, expected in zip(results, program.outputs, strict=True):
        if expected.error:
            assert_within(actual, expected.array, expected.error, expected.name)
        else:
            assert_same(actual, expected.array, expected.name, signed_zeros=expected.signed_zeros)
