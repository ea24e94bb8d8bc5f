"""Splitting a program into what can run now and what must wait for its unknown inputs.

Applied to a forward-mode program, with the tangents unknown, it gives the forward pass and the
linear map that reverse mode transposes. Values that cross between them are residuals.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fgrad.core.ir import Atom, Equation, Program, Var, derivation, live_equations
from fgrad.core.recomputing import VIEWS, Policy, free_variables, recomputing
from fgrad.transforms.effects import silenced_equations
from fgrad.transforms.flags import Flags, chosen, either


class Split(NamedTuple):
    known: Program  # known inputs -> (*known outputs, *residuals)
    unknown: Program  # (*residuals, *unknown inputs) -> unknown outputs
    out_unknown: Flags
    residuals: tuple[Var, ...]


def split_equations(
    program: Program, unknown: Flags
) -> tuple[list[Equation], list[Equation], set[Atom]]:
    waiting: set[Atom] = set(chosen(program.inputs, unknown))
    now: list[Equation] = []
    later: list[Equation] = []
    for equation in program.equations:
        flags = tuple([atom in waiting for atom in equation.inputs])
        if not any(flags):
            now.append(equation)
            continue
        rule = equation.primitive.split
        known, rest = rule(equation, flags) if rule else ([], [equation])
        now += known
        later += rest
        waiting.update(var for part in rest for var in part.outputs)
    return now, later, waiting


def unknown_outputs(program: Program, unknown: Flags) -> Flags:
    waiting = _split_once(program, unknown)[2]
    return tuple([atom in waiting for atom in program.outputs])


_split_once = derivation(split_equations)


def split_program(program: Program, unknown: Flags, force: Flags, policy: Policy) -> Split:
    """Outputs flagged in `force` belong to the unknown program even if they are known."""
    now, later, waiting = _split_once(program, unknown)
    out_unknown = either(unknown_outputs(program, unknown), force)
    known_outputs = chosen(program.outputs, out_unknown, False)
    outputs = chosen(program.outputs, out_unknown)
    later = live_equations(later, outputs)
    needed = free_variables(later, outputs) - waiting
    again = policy(now, known_outputs, needed)
    needed = free_variables(again + later, outputs) - waiting
    made = (var for equation in now for var in equation.outputs)
    residuals = tuple(var for var in (*program.inputs, *made) if var in needed)
    known_outputs += residuals
    known = program.replace(
        inputs=chosen(program.inputs, unknown, False),
        equations=live_equations(now, known_outputs),
        outputs=known_outputs,
    )
    inputs = (*residuals, *chosen(program.inputs, unknown))
    rest = program.replace(
        inputs=inputs, equations=silenced_equations(again) + later, outputs=outputs
    )
    return Split(known, rest, out_unknown, residuals)


def recompute_everything(
    now: Sequence[Equation], _: Sequence[Atom], needed: set[Atom]
) -> list[Equation]:
    return recomputing(now, needed, lambda _: True)


def defer_slopes(
    now: Sequence[Equation], outputs: Sequence[Atom], needed: set[Atom]
) -> list[Equation]:
    """Leave to the backward pass whatever the outputs do not need, and take views again there."""
    essential = {var for equation in live_equations(now, outputs) for var in equation.outputs}
    return recomputing(
        now, needed, lambda e: e.primitive.name in VIEWS or essential.isdisjoint(e.outputs)
    )
