"""Keeping observations, such as `debug.print`, to one for each time that the user's code runs.

Transforms run code again (to recompute values) and run it for lanes that did not ask for it. The
first kind of copy is silenced, and the second guarded. Other effects give results, so they stay,
though they may check which lanes are idle.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from fgrad.core.ir import Atom, Equation, Program, Var, derivation, subprograms
from fgrad.core.primitive import Primitive
from fgrad.core.types import BOOL, array_type
from fgrad.primitives.callbacks import observe_p
from fgrad.primitives.control import checkpoint_p, custom_p, rederived_p, switch_p, transposed_p
from fgrad.primitives.elementwise import where

# For an effect that cannot leave out idle lanes: `active -> ()`, which raises if they do harm.
LANE_CHECKS: dict[Primitive, Callable[[], Program]] = {}


def _observes(equation: Equation) -> bool:
    return (
        equation.primitive is observe_p
        or equation.primitive in LANE_CHECKS
        or "rule_is_observed" in equation.params
        or any(map(is_observed, equation.subprograms()))
    )


@derivation
def is_observed(program: Program) -> bool:
    """Whether a program, or one of its custom rules, makes an observation."""
    return any(map(_observes, program.equations))


def _with_programs(equation: Equation, change: Callable[[Program], Program]) -> dict[str, Any]:
    """An equation's parameters with every program changed, those made on demand included."""
    params = dict(equation.params)
    for name, value in equation.params.items():
        if subprograms({name: value}):
            params[name] = change(value) if type(value) is Program else tuple(map(change, value))
    lazy = {custom_p: "rule", transposed_p: "forward"}.get(equation.primitive)
    if lazy is not None:
        params[lazy] = functools.cache(lambda: change(equation.params[lazy]()))
    if equation.primitive is rederived_p:
        variant, count = equation.params["variant"], len(equation.inputs)
        params["variant"] = lambda nonzero: change(variant(nonzero[-count:]))
    return params


def silenced_equations(equations: Iterable[Equation]) -> list[Equation]:
    # A backward rule has not run yet, so it keeps its observations.
    return [
        equation._replace(params=_with_programs(equation, silenced))
        if equation.primitive is not transposed_p and _observes(equation)
        else equation
        for equation in equations
        if equation.primitive is not observe_p
    ]


@derivation
def silenced(program: Program) -> Program:
    """The program without its observations, for a second run of it."""
    return program.replace(equations=silenced_equations(program.equations))


@derivation
def guarded(program: Program) -> Program:
    """The program with a new first input, a boolean, without which it observes nothing."""
    active = Var(array_type((), BOOL))
    equations = []
    for equation in program.equations:
        primitive, inputs = equation.primitive, equation.inputs
        if primitive is observe_p:
            both = Var(active.type)
            equations.append(Equation(where, (active, inputs[0], active), (both,), {}))
            equation = equation._replace(inputs=(both, *inputs[1:]))
        elif primitive in LANE_CHECKS:
            check = LANE_CHECKS[primitive]()
            renamed: dict[Atom, Atom] = {check.inputs[0]: active}
            for each in check.equations:
                given = tuple(renamed.get(x, x) for x in each.inputs)
                equations.append(each._replace(inputs=given, source=equation.source))
        elif _observes(equation):
            params = _with_programs(equation, guarded)
            counts = params.keys() & {"constants", "residuals"}
            params.update({name: params[name] + 1 for name in counts})
            if primitive is custom_p:
                params["differentiable"] = (False, *params["differentiable"])
            if counts or primitive in (switch_p, checkpoint_p, custom_p, rederived_p):
                place = int(primitive is switch_p)
                inputs = (*inputs[:place], active, *inputs[place:])
                equation = equation._replace(inputs=inputs, params=params)
        equations.append(equation)
    return program.replace(inputs=[active, *program.inputs], equations=equations)
