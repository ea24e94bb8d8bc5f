"""What detection knows of each array of a program, in place of its value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fgrad.core.conversion import compact
from fgrad.core.ir import Equation
from fgrad.core.types import ArrayType
from fgrad.sparsity.patterns import Pattern

# For each primitive that has them, the first of the operands that say where it reads or writes.
FIRST_INDEX = {"slice": 1, "gather": 1, "update_slice": 2, "scatter": 2}


class Fact(NamedTuple):
    """What holds of one array, whatever the floating-point arguments are."""

    type: ArrayType
    pattern: Pattern = None  # None if it does not depend on the input's tangent.
    value: Any = None  # If constants and integer arguments settle it.
    sources: frozenset[int] = frozenset()  # The arguments that settle it.
    support: Any = None  # Where it may be nonzero, if constants rule out some elements.

    def nonzero(self) -> Any:
        """Where it may be nonzero, or None for everywhere. Only constants count, so that a mask
        that is passed anew at each call does not change the pattern."""
        if self.value is None or self.sources:
            return self.support
        flags = compact(self.value) != 0
        return None if flags.all() else np.broadcast_to(flags, self.type.shape)


def is_predictable(equation: Equation) -> bool:
    """Whether it can be run ahead of time, even in a branch that is never taken. A callback might
    answer differently later, and a `while` might not end."""
    name = equation.primitive.name
    return not equation.has_effect and name not in ("callback", "raise", "while", "sweeps")


def everywhere(flags: Any, type: ArrayType) -> Any:
    return np.broadcast_to(True, type.shape) if flags is None else flags


def support_of(equation: Equation, facts: Sequence[Fact]) -> Any:
    """Where a value that is not a tangent may be nonzero, as in `banded * np.exp(x)`."""
    name, out = equation.primitive.name, equation.outputs[0].type
    if name in ("negative", "convert", "divide"):
        return facts[0].nonzero()
    if name == "multiply":
        a, b = (x.nonzero() for x in facts)
        return b if a is None else a if b is None else a & b
    if name in ("add", "subtract", "accumulate"):
        a, b = (x.nonzero() for x in facts)
        return None if a is None or b is None else a | b
    if name in ("where", "select"):
        condition, a, b = (x.nonzero() for x in facts)
        is_fixed = facts[0].value is not None and not facts[0].sources
        if condition is None or not is_fixed or (a is None and b is None):
            return None
        return np.where(condition, everywhere(a, out), everywhere(b, out))
    if equation.primitive.masks != "move":
        return None
    first = FIRST_INDEX.get(name, len(facts))
    flags, indices = [x.nonzero() for x in facts[:first]], facts[first:]
    if all(x is None for x in flags) or any(x.value is None or x.sources for x in indices):
        return None
    data = [everywhere(each, x.type) for each, x in zip(flags, facts)]
    params = equation.params
    if params.get("mode") not in (None, "set", "add"):
        return None
    return equation.primitive.numpy(*data, *[x.value for x in indices], **params)
