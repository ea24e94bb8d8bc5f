"""Finding a Jacobian's pattern, by running its forward-mode program on facts instead of values."""

import contextlib
from collections.abc import Iterable, Sequence

import numpy as np

from fgrad.core.errors import located
from fgrad.core.ir import Atom, Equation, Literal, Program
from fgrad.sparsity import loops, patterns
from fgrad.sparsity.facts import FIRST_INDEX, Fact, is_predictable, support_of
from fgrad.sparsity.patterns import TooDense
from fgrad.sparsity.rules import pattern_of


class Detector:
    def __init__(self) -> None:
        self.relied_on: set[int] = set()  # The arguments whose values have shaped the pattern.

    def rely_on(self, facts: Iterable[Fact]) -> None:
        self.relied_on.update(*[x.sources for x in facts])

    def run(self, program: Program, inputs: Sequence[Fact]) -> list[Fact]:
        facts: dict[Atom, Fact] = dict(zip(program.inputs, inputs, strict=True))
        last_reader = {atom: each for each in program.equations for atom in each.inputs}
        for atom in program.outputs:
            last_reader.pop(atom, None)

        def read(atom: Atom) -> Fact:
            return Fact(atom.type, value=atom.value) if isinstance(atom, Literal) else facts[atom]

        for equation in program.equations:
            try:
                results = self._apply(equation, list(map(read, equation.inputs)))
            except TooDense as error:
                if error.equation is None or error.equation.source is None:
                    error.equation = equation
                raise
            for var, x in zip(equation.outputs, results, strict=True):
                is_blank = x.pattern is not None and not x.pattern.nnz
                facts[var] = x._replace(pattern=None) if is_blank else x
            for atom in equation.inputs:
                if last_reader.get(atom) is equation:
                    facts.pop(atom, None)
        return list(map(read, program.outputs))

    def _apply(self, equation: Equation, facts: list[Fact]) -> list[Fact]:
        name, types = equation.primitive.name, [var.type for var in equation.outputs]
        results = [Fact(type) for type in types]
        is_tangent = any(x.pattern is not None for x in facts)
        if name in loops.RULES and (is_tangent or not all(type.inexact for type in types)):
            return loops.RULES[name](self, equation, facts)
        if not is_tangent:
            # The code may lie in a branch that is never taken, where it is free to fail.
            with contextlib.suppress(IndexError, ValueError, OverflowError):
                results = _evaluated(equation, facts) or results
            return results
        if equation.has_effect:  # Such as an exchange with processes that colour differently.
            problem = f"a sparse derivative cannot pass through `{name}`."
            raise located(NotImplementedError, problem, source=equation.source)
        self.rely_on(facts[FIRST_INDEX.get(name, len(facts)) :])
        if not any(x.type.size for x in facts if x.pattern is not None):
            return results
        if (largest := max(type.size for type in types)) > patterns.MOST_ROWS:
            raise TooDense(largest)
        return [
            Fact(type, pattern_of(equation, facts, type) if type.size and type.inexact else None)
            for type in types
        ]


def _evaluated(equation: Equation, facts: Sequence[Fact]) -> list[Fact] | None:
    """What is known of the outputs of an equation that has no tangent among its operands."""
    primitive, types = equation.primitive, [var.type for var in equation.outputs]
    is_huge = any(type.size > patterns.MOST_ROWS for type in types)
    if not is_predictable(equation) or equation.subprograms() or is_huge:
        return None
    with np.errstate(all="ignore"):
        is_constant = all(x.value is not None and not x.sources for x in facts)
        support = None if is_constant or len(types) != 1 else support_of(equation, facts)
        if any(x.value is None for x in facts):
            return None if support is None else [Fact(types[0], support=support)]
        values = primitive.numpy(*[x.value for x in facts], **equation.params)
    sources = frozenset[int]().union(*[x.sources for x in facts])
    pairs = zip(types, values if primitive.multiple_outputs else [values])
    return [Fact(type, None, value, sources, support) for type, value in pairs]
