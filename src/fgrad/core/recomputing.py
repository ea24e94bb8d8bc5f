"""Which values a later pass over the same steps should keep, and which it should compute again."""

from collections.abc import Callable, Iterable, Sequence

from fgrad.core.ir import Atom, Equation, Var, dependents

VIEWS = frozenset({"broadcast", "reshape", "transpose", "slice", "windows"})
_CHEAP = VIEWS | frozenset(
    "add subtract multiply divide negative accumulate small_power absolute sign maximum minimum "  # noqa: SIM905
    "equal not_equal less less_equal greater greater_equal bitwise_and bitwise_or invert "
    "where select convert stop_gradient concatenate update_slice gather".split()
)

# Given the known equations and the known outputs: which of the equations to run again rather
# than keep their results.
Policy = Callable[[Sequence[Equation], Sequence[Atom], set[Atom]], list[Equation]]


def free_variables(equations: Sequence[Equation], outputs: Iterable[Atom]) -> set[Atom]:
    read = {*outputs, *(atom for equation in equations for atom in equation.inputs)}
    made = {var for equation in equations for var in equation.outputs}
    return {atom for atom in read - made if isinstance(atom, Var)}


def recomputing(
    now: Sequence[Equation], needed: set[Atom], allowed: Callable[[Equation], bool]
) -> list[Equation]:
    """The allowed equations that lead to the needed values."""
    wanted, again = set(needed), []
    for equation in reversed(now):
        if not wanted.isdisjoint(equation.outputs) and allowed(equation):
            wanted.update(equation.inputs)
            again.append(equation)
    return again[::-1]


def fewest_bytes(changing: Iterable[Var], free: Iterable[Var]) -> Policy:
    """For a loop's body, whose residuals are stored at every step: redo cheap arithmetic if that
    stores less. Inputs that are `free` are in memory anyway, and only `changing` ones vary."""

    def policy(now: Sequence[Equation], _: Sequence[Atom], needed: set[Atom]) -> list[Equation]:
        varying = dependents(now, changing)

        def is_fixed(equation: Equation) -> bool:
            return varying.isdisjoint(equation.outputs) and not equation.has_effect

        def redoing(names: frozenset[str]) -> list[Equation]:
            return recomputing(now, needed, lambda e: e.primitive.name in names or is_fixed(e))

        def stored(again: list[Equation]) -> int:
            return sum(atom.type.nbytes for atom in free_variables(again, needed) - set(free))

        return min(redoing(VIEWS), redoing(_CHEAP), key=stored)

    return policy
