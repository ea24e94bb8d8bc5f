"""How patterns cross loops and branches."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fgrad.compiler import compile_program
from fgrad.core.ir import Atom, Equation, Program, Var
from fgrad.primitives.control import parts, stacked_type
from fgrad.sparsity import patterns
from fgrad.sparsity.facts import Fact, is_predictable
from fgrad.sparsity.patterns import TooDense, taken, union
from fgrad.sparsity.recurrences import all_steps, any_number_of_steps, joined, width_of

if TYPE_CHECKING:
    from fgrad.sparsity.detection import Detector

_SHORT_SCAN = 8
_MOST_WHILE_STEPS = 256
# Following an equation takes about as long as handling this many entries of a pattern.
_EQUATION_COST = 10_000


def _branches(detector: Detector, equation: Equation, facts: list[Fact]) -> list[Fact]:
    operands = facts[equation.primitive.name == "switch" :]
    results = [detector.run(branch, operands) for branch in equation.subprograms()]
    if len(results) == 1:
        return results[0]
    return [Fact(each[0].type, union(x.pattern for x in each)) for each in zip(*results)]


def _while(detector: Detector, equation: Equation, facts: list[Fact]) -> list[Fact]:
    test, body, constants = (equation.params[name] for name in ("test", "body", "constants"))
    fixed, carry = parts(facts, constants)
    # A few steps that constants and integer arguments count out are followed exactly.
    for _ in range(_MOST_WHILE_STEPS if width_of(facts) and "phases" not in equation.params else 0):
        (verdict,) = detector.run(test, [x._replace(pattern=None) for x in fixed + carry])
        if verdict.value is None:
            break
        detector.rely_on([verdict])
        if not verdict.value:
            return carry
        carry = detector.run(body, fixed + carry)
    return any_number_of_steps(detector, body, fixed, carry, [])


def _scan(detector: Detector, equation: Equation, facts: list[Fact]) -> list[Fact]:
    """First runs the part of the loop that is known, such as its counter, as a loop of its own."""
    length, carries = equation.params["length"], equation.params["carries"]
    if not length:
        carry = parts(facts, equation.params["constants"], carries)[1]
        return carry + [Fact(var.type) for var in equation.outputs[carries:]]
    inputs = tuple(Var(x.type) for x in facts)
    found: dict[Atom, Fact] = dict(zip(inputs, facts))
    rest = equation._replace(inputs=inputs)
    if not equation.has_effect:
        assert equation.primitive.split is not None
        (known,), (rest,) = equation.primitive.split(rest, tuple(x.value is None for x in facts))
        found.update(_run_known(known, [found[atom] for atom in known.inputs]))
    operands = [found[atom] for atom in rest.inputs]
    results = [Fact(var.type) for var in rest.outputs]
    if width_of(operands):
        results = _unknown_scan(detector, operands, **rest.params)
    found.update(zip(rest.outputs, results))
    return [found[var] for var in equation.outputs]


def _run_known(scan: Equation, facts: Sequence[Fact]) -> dict[Atom, Fact]:
    program = Program([x for x in scan.inputs if isinstance(x, Var)], [scan], scan.outputs)
    sources = frozenset[int]().union(*[x.sources for x in facts])
    values: Sequence[Any] = [None] * len(scan.outputs)
    # In a branch that is never taken, the code is free to fail.
    if scan.outputs and all(map(is_predictable, program.walk())):
        with contextlib.suppress(IndexError, ValueError, OverflowError), np.errstate(all="ignore"):
            run = compile_program(program) if scan.params["length"] > 1000 else program.run
            values = run(*[x.value for x in facts])
    return {var: Fact(var.type, None, value, sources) for var, value in zip(scan.outputs, values)}


def _unknown_scan(detector: Detector, facts: list[Fact], **params: Any) -> list[Fact]:
    """Exactly, if one of two ways can afford it; or else as if all its steps were alike."""
    with contextlib.suppress(TooDense):
        found = all_steps(detector, facts, **params) if params["length"] > _SHORT_SCAN else None
        if found := found or _each_step(detector, facts, **params):
            return found
    body, length = params["body"], params["length"]
    fixed, carry, xs = parts(facts, params["constants"], params["carries"])
    rows = [
        Fact(type, None if x.pattern is None else patterns.reduced(x.pattern, x.type.shape, [0]))
        for x, type in zip(xs, body.input_types[len(fixed) + len(carry) :])
    ]
    carry = any_number_of_steps(detector, body, fixed, carry, rows)
    for y in detector.run(body, fixed + carry + rows)[len(carry) :]:
        type = stacked_type(y.type, length)
        if y.pattern is not None:
            patterns.check(length * y.pattern.nnz, type.size, y.pattern.shape[1])
        carry.append(
            Fact(
                type,
                None if y.pattern is None else taken(y.pattern, patterns.groups(type.shape, [0])),
            )
        )
    return carry


def _each_step(
    detector: Detector, facts: list[Fact], body: Program, length: int, reverse: bool, **counts: int
) -> list[Fact] | None:
    """Gives up, with None, as soon as the steps promise to take more than some seconds."""
    carries, width, order = counts["carries"], width_of(facts), -1 if reverse else 1
    fixed, carry, xs = parts(facts, counts["constants"], carries)
    budget = 8 * patterns.limit(width, *[x.type.size for x in carry])
    overhead = _EQUATION_COST * sum(1 for _ in body.walk())
    rows: list[list[Fact]] = []

    def row(x: Fact, step: int) -> Fact:
        type = x.type.with_shape(x.type.shape[1:])
        pattern = (
            None if x.pattern is None else x.pattern[step * type.size : (step + 1) * type.size]
        )
        value, support = (None if each is None else each[step] for each in (x.value, x.support))
        return Fact(type, pattern, value, x.sources, support)

    for step in range(length)[::order]:
        results = detector.run(body, fixed + carry + [row(x, step) for x in xs])
        carry, ys = parts(results, carries)
        rows.append(ys)
        cost = overhead + sum(x.type.size + x.pattern.nnz for x in results if x.pattern is not None)
        budget -= cost
        if cost * (length - len(rows)) > budget and length > _SHORT_SCAN:
            return None
    return carry + [
        Fact(stacked_type(each[0].type, length), joined(each, width) if width_of(each) else None)
        for each in zip(*rows[::order])
    ]


RULES: dict[str, Callable[[Detector, Equation, list[Fact]], list[Fact]]] = {
    "scan": _scan,
    "while": _while,
    "sweeps": _while,
    "switch": _branches,
    "checkpoint": _branches,
}
