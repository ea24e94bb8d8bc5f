"""`sweeps`: a while loop whose steps are gone over again, which is what its derivatives need.

It has the operands and the one body of `while`, and a *phase* for each part of the carry. Phase 0
is the while loop itself, and fixes the steps. Odd phases go over them backwards and even ones
forwards. At each step a phase sees the values that earlier phases had at that step, from a tape.
So the tape, whose length has no bound, is never a value of the IR.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fgrad.core.ir import Atom, Program, Var, derivation, live_equations
from fgrad.core.primitive import Primitive
from fgrad.core.recomputing import fewest_bytes, free_variables
from fgrad.core.watching import WATCH
from fgrad.primitives.control import parts


class Sweep(NamedTuple):
    step: Program  # (*constants, *its carry, *reads) -> (*its carry, *writes)
    carries: list[int]  # Its places in the whole carry.
    reads: list[Var]  # The body's values that it takes from tapes.
    writes: list[Var]  # Those that it puts on its own.
    backwards: bool


@derivation
def plan_sweeps(body: Program, constants: int, phases: tuple[int, ...]) -> list[Sweep]:
    """Cut the body into one program for each phase, last first, as that says what to record."""
    fixed, carry = parts(body.inputs, constants)
    phase_of: dict[Atom, int] = dict(zip(carry, phases))
    earliest = []
    for equation in body.equations:
        earliest.append(max((phase_of.get(atom, 0) for atom in equation.inputs), default=0))
        phase_of.update(dict.fromkeys(equation.outputs, earliest[-1]))
    variables = [*carry, *(var for equation in body.equations for var in equation.outputs)]
    recorded: set[Atom] = set()
    sweeps = []
    for phase in sorted({0, *phases}, reverse=True):
        places = [place for place, own in enumerate(phases) if own == phase]
        inputs = [*fixed, *(carry[place] for place in places)]
        writes = [var for var in variables if var in recorded and phase_of[var] == phase]
        outputs = [*(body.outputs[place] for place in places), *writes]
        own = live_equations([e for e, p in zip(body.equations, earliest) if p == phase], outputs)
        earlier = [e for e, p in zip(body.equations, earliest) if p < phase]
        needed = free_variables(own, outputs).difference(inputs)
        own = fewest_bytes(carry, fixed)(earlier, (), needed) + own
        needed = free_variables(own, outputs).difference(inputs)
        reads = [var for var in variables if var in needed]
        recorded |= needed
        step = body.replace(inputs=inputs + reads, equations=own, outputs=outputs)
        sweeps.append(Sweep(step, places, reads, writes, phase % 2 == 1))
    return sweeps[::-1]


def _sweeps(
    *operands: Any, test: Program, body: Program, constants: int, phases: tuple[int, ...]
) -> Sequence[Any]:
    fixed, carry = parts(operands, constants)
    first, *later = plan_sweeps(body, constants, phases)
    tape: list[dict[Var, Any]] = []

    def advance(sweep: Sweep, row: dict[Var, Any]) -> None:
        own = [carry[place] for place in sweep.carries]
        results = sweep.step.run(*fixed, *own, *[row[var] for var in sweep.reads])
        for place, value in zip(sweep.carries, results):
            carry[place] = value
        row.update(zip(sweep.writes, results[len(own) :]))

    for _ in WATCH.steps("while_loop", itertools.count()):
        if not test.run(*fixed, *carry)[0]:
            break
        tape.append({})
        advance(first, tape[-1])
    for sweep in later:
        for step in WATCH.steps("while_loop", range(len(tape))[:: -1 if sweep.backwards else 1]):
            advance(sweep, tape[step])
    return carry


sweeps_p = Primitive(
    "sweeps",
    lambda *_, body, **__: body.output_types,
    _sweeps,
    multiple_outputs=True,
    may_fail=True,
)
