"""Patterns of long loops, found without following them step by step.

The carry gets columns of its own, which turns the body into links from one step's carry to the one
before. Those links are then followed by doubling.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fgrad.core.ir import Atom, Equation, Literal, Program, dependents
from fgrad.primitives.control import parts, stacked_type
from fgrad.sparsity import patterns
from fgrad.sparsity.facts import Fact
from fgrad.sparsity.patterns import Pattern, numbered, taken, union
from fgrad.sparsity.rules import scattered
from fgrad.transforms.batching import batch_program
from fgrad.transforms.flags import Flags, chosen, settle

if TYPE_CHECKING:
    from fgrad.sparsity.detection import Detector

# Limits on a scan that is taken all at once: its links, and the elements of one value of its body.
_MOST_LINKS = 2**24
_MOST_ELEMENTS = 2**26


def width_of(facts: Sequence[Fact]) -> int:
    return next((x.pattern.shape[1] for x in facts if x.pattern is not None), 0)


def joined(facts: Sequence[Fact], width: int) -> Pattern:
    blocks = [patterns.empty(x.type.size, width) if x.pattern is None else x.pattern for x in facts]
    return patterns.stacked(blocks) if blocks else patterns.empty(0, width)


def widened(x: Fact, width: int) -> Fact:
    return x if x.pattern is None else x._replace(pattern=patterns.widened(x.pattern, width))


def moving_operands(body: Program, facts: Sequence[Fact], constants: int, carries: int) -> Flags:
    """Which of a loop's operands are tangents, or become so."""
    fixed, carry, xs = parts([x.pattern is not None for x in facts], constants, carries)

    def step(flags: Flags) -> list[bool]:
        reached = dependents(body.equations, chosen(body.inputs, [*fixed, *flags, *xs]))
        return [atom in reached and atom.type.inexact for atom in body.outputs[:carries]]

    return (*fixed, *settle(carry, step), *xs)


def symbolic(facts: Sequence[Fact], moving: Flags, width: int) -> tuple[list[Fact], int]:
    """Facts in which each element of a moving one is a new column, and the width that results."""
    sizes = [x.type.size * flag for x, flag in zip(facts, moving)]
    *starts, total = itertools.accumulate(sizes, initial=width)
    made = [
        Fact(x.type, patterns.identity(size, start, total) if size else None)
        for x, size, start in zip(facts, sizes, starts)
    ]
    return made, total


def any_number_of_steps(
    detector: Detector, body: Program, fixed: list[Fact], carry: list[Fact], xs: list[Fact]
) -> list[Fact]:
    """What holds of the carry at every step, given what holds of every row of the xs."""
    facts = fixed + carry + xs
    width = width_of(facts)
    moving = parts(moving_operands(body, facts, len(fixed), len(carry)), len(fixed), len(carry))[1]
    symbols, total = symbolic(carry, tuple(moving), width)
    if total == width:
        return [Fact(x.type) for x in carry]
    inputs = [*(widened(x, total) for x in fixed), *symbols, *(widened(x, total) for x in xs)]
    step = joined(chosen(detector.run(body, inputs), moving), total)
    entering = union([step[:, :width], joined(chosen(carry, moving), width)])
    whole = patterns.reachable(step[:, width:], entering)
    return [
        Fact(x.type, None if x.pattern is None else whole[x.pattern.indices - width])
        for x in symbols
    ]


def _writes(body: Program, constants: int, carries: int) -> dict[int, list[Equation]]:
    """The parts of the carry that the body changes only by scatters, each with those scatters, if
    no step can read a tangent that another has written there."""
    readers = Counter([*body.outputs, *(x for each in body.equations for x in each.inputs)])
    scatters: dict[Atom, Equation] = {
        each.outputs[0]: each for each in body.equations if each.primitive.name == "scatter"
    }
    found = {}
    for position, atom in enumerate(body.outputs[:carries]):
        chain = []
        while readers[atom] == 1 and atom in scatters:
            chain.append(scatters[atom])
            atom = chain[-1].inputs[0]
        only_erases = all(isinstance(each.inputs[1], Literal) for each in chain)
        if atom is body.inputs[constants + position] and (only_erases or readers[atom] == 1):
            found[position] = chain
    return found


def all_steps(
    detector: Detector, facts: list[Fact], body: Program, length: int, reverse: bool, **counts: int
) -> list[Fact] | None:
    """Run a scan's body once, on a batch of all the steps, or give None if that would cost more.

    An array that the loop writes element by element would be repeated for each step. It becomes a
    constant instead, and its updates further outputs, which are scattered afterwards.
    """
    constants, carries = counts["constants"], counts["carries"]
    writes = _writes(body, constants, carries)
    is_written = [position in writes for position in range(carries)]
    scatters = [each for chain in writes.values() for each in chain]
    updates = [atom for each in scatters for atom in each.inputs[1:]]
    fixed, initial, xs = parts(facts, constants, carries)
    fixed += [Fact(x.type, x.pattern) for x in chosen(initial, is_written)]
    carry = chosen(initial, is_written, False)
    held, state, rows = parts(body.inputs, constants, carries)
    body = Program(
        [*held, *chosen(state, is_written), *chosen(state, is_written, False), *rows],
        [each for each in body.equations if not any(each is other for other in scatters)],
        [*chosen(body.outputs, is_written, False), *body.outputs[carries:], *updates],
    )
    moving = moving_operands(body, fixed + carry + xs, len(fixed), len(carry))
    tangents = dependents(body.equations, chosen(body.inputs, moving))
    varying = tangents & dependents(body.equations, body.inputs[len(fixed) :])
    moving = moving[len(fixed) : len(fixed) + len(carry)]
    size = sum(x.type.size for x in chosen(carry, moving))
    is_narrow = length * size**2 <= _MOST_LINKS or size <= 8 or (size <= length and width_of(xs))
    if not is_narrow or any(length * atom.type.size > _MOST_ELEMENTS for atom in varying):
        return None
    mapped = (False,) * len(fixed) + (True,) * (len(carry) + len(xs))
    batched = batch_program(body, length, mapped, (True,) * len(body.outputs))[0]
    last, ys = _solve_steps(detector, batched, (fixed, carry, xs), moving, length, reverse)
    ys, written = parts(ys, len(ys) - len(updates))
    for position, chain in writes.items():
        x = initial[position]
        shares = [x.pattern]
        for each in chain:
            (update,), indices, written = parts(written, 1, len(each.inputs) - 2)
            detector.rely_on(indices if update.pattern is not None else ())
            shares.append(scattered(x.type.shape, update, indices))
        last.insert(position, Fact(x.type, union(shares)))
    return last + ys


def _solve_steps(
    detector: Detector,
    batched: Program,
    operands: tuple[list[Fact], list[Fact], list[Fact]],
    moving: Flags,
    length: int,
    reverse: bool,
) -> tuple[list[Fact], list[Fact]]:
    """The last carry and the stacked outputs of a scan, from its body for all steps at once."""
    fixed, carry, xs = operands
    width = width_of(fixed + carry + xs)
    symbols, total = symbolic([Fact(stacked_type(x.type, length)) for x in carry], moving, width)
    inputs = [*(widened(x, total) for x in fixed), *symbols, *(widened(x, total) for x in xs)]
    stepped, ys = parts(detector.run(batched, inputs), len(carry))
    received, last = [], []  # What each step's carry is made from, and what the last step gives.
    for first, after, flag in zip(carry, stepped, moving):
        rows = numbered((length + 1, first.type.size))
        pattern = None
        if flag:
            pair = [after, widened(first, total)] if reverse else [widened(first, total), after]
            every = joined(pair, total)
            received.append(taken(every, rows[1:] if reverse else rows[:-1]))
            pattern = taken(every, rows[0 if reverse else -1])
        last.append(Fact(first.type, pattern))
    sources = patterns.stacked(received) if received else patterns.empty(0, total)
    links, entering = sources[:, width:], sources[:, :width]

    def solved(x: Fact) -> Fact:
        if x.pattern is None:
            return x
        chain = x.pattern[:, width:], links, entering
        patterns.check_sample(*chain)
        return Fact(x.type, union([x.pattern[:, :width], patterns.through(*chain)]))

    return list(map(solved, last)), list(map(solved, ys))
