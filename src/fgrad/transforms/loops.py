"""`scan`, `while_loop` and `fori_loop`.

Under `jit` and `vmap` the body is traced once. Elsewhere they are Python loops, with the same
checks, so the body may branch on values and reverse mode goes through the tape.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.array import EAGER, Array, with_weakness
from fgrad.core.canonical import reused
from fgrad.core.conversion import as_array
from fgrad.core.devices import is_traced
from fgrad.core.errors import located
from fgrad.core.ir import Program, Var
from fgrad.core.operation import apply
from fgrad.core.staging import Staged, stage
from fgrad.core.stateful import Stateful
from fgrad.core.tracing import STATE
from fgrad.core.types import BOOL, INT64, ArrayType, common_type
from fgrad.core.watching import WATCH
from fgrad.primitives.callbacks import restartable
from fgrad.primitives.control import parts, scan_p, while_p
from fgrad.primitives.elementwise import convert, narrow
from fgrad.primitives.shapes import stack
from fgrad.transforms import loop_rules, while_rules  # noqa: F401 - the primitives' rules
from fgrad.transforms.carrying import scan_carries_cells, while_carries_cells
from fgrad.transforms.wrapper import flatten_arrays

Function = Callable[..., Any]


def conformed(x: Array, type: ArrayType) -> Array:
    """Give `x` a type from `common_type`. A Python integer must fit its new dtype."""
    if x.type is type:
        return x
    if x.dtype != type.dtype and x.dtype.kind in "iu" and type.dtype.kind in "iu":
        x = narrow(x, to=type.dtype)
    x = convert(x, type.dtype)
    return x if isinstance(x, Stateful) else with_weakness(x, type.weak)  # No variable is weak.


class _State:
    """A loop's carry: its structure, and the types that it must keep from step to step."""

    def __init__(self, loop: str, initial: Any) -> None:
        self.loop = loop
        self.initial, self.structure = flatten_arrays(initial)
        self.types = [x.type for x in self.initial]

    def tree(self, leaves: Sequence[Array]) -> Any:
        return self.structure.unflatten(leaves)

    def checked(self, returned: Any) -> list[Array]:
        leaves, structure = flatten_arrays(returned)
        if structure != self.structure:
            problem = (
                f"the state of {self.loop} starts as {self.structure}, but became {structure}."
            )
            raise located(
                TypeError, problem, "The body must return the structure that it was given."
            )
        for position, (x, before) in enumerate(zip(leaves, self.types)):
            common = common_type(before, x.type)
            if common is None:
                raise located(
                    TypeError,
                    f"the state of {self.loop} changes type: state{structure.paths()[position]} "
                    f"starts as {before}, but the body returns {x.type}.",
                    "Give the initial state the shape and dtype that the body produces.",
                )
            self.types[position] = common
        return list(map(conformed, leaves, self.types))

    def settle(self, attempt: Function) -> Any:
        """Call `attempt` with the state's types, and again if a Python scalar in the state took on
        an array's dtype, so that every step computes with the same types."""
        with restartable() as restart:
            while True:
                types = list(self.types)
                result = attempt(types)
                if types == self.types:
                    return result
                restart()

    def stage(self, body: Function, other_types: Sequence[ArrayType]) -> Staged:
        staged: Staged = self.settle(lambda types: stage(body, [*types, *other_types], self.loop))
        return staged

    def start(self) -> list[Array]:
        return list(map(conformed, self.initial, self.types))

    def end(self, leaves: Sequence[Array]) -> Any:
        return self.tree(list(map(conformed, leaves, self.types)))


def _kept(program: Program) -> Program:
    """Under `vmap` alone, deriving a loop's programs anew would cost far more than running it."""
    return reused(program) if STATE.staging is EAGER else program


def _scan_length(xs: Sequence[Array], length: int | None) -> int:
    if any(not x.ndim for x in xs):
        raise located(
            ValueError, "scan cannot step through a 0-d value in xs.", "Close over it instead."
        )
    lengths = {len(x) for x in xs} | (set() if length is None else {operator.index(length)})
    if len(lengths) != 1 or min(lengths) < 0:
        found = f"got {sorted(lengths)}" if lengths else "pass xs or length"
        raise located(ValueError, f"scan needs one number of steps that is not negative: {found}.")
    if min(lengths) >= 2**63:
        raise located(ValueError, f"{min(lengths)} steps are too many for a loop to count.")
    return lengths.pop()


def _stack_rows(*rows: Array) -> Array:
    if any(row.type.strong is not rows[0].type.strong for row in rows):
        raise located(TypeError, "the outputs of scan's steps must all have one shape and dtype.")
    return stack(rows)


@scan_carries_cells
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each `x` along the first axis of `xs`.

    Returns the last carry and the stacked `y`s. Each may be a tree, and the carry keeps its
    shapes and dtypes. `reverse` runs from the last row to the first. The compiler lays out loops
    itself, so `unroll`, which in JAX affects only speed, changes nothing.
    """
    state, (rows, row_structure) = _State("scan", init), flatten_arrays(xs)
    steps, carries = _scan_length(rows, length), len(state.types)

    def step(*leaves: Array) -> tuple[list[Array], Any]:
        result = f(state.tree(leaves[:carries]), row_structure.unflatten(leaves[carries:]))
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            problem = "scan's function must return a pair (carry, y)."
            raise located(TypeError, problem, "With nothing to collect, return (carry, None).")
        return state.checked(result[0]), result[1]

    def run(types: list[ArrayType]) -> tuple[list[Array], list[Any]]:
        carry, ys = state.start(), []
        for position in WATCH.steps("scan", range(steps)[:: -1 if reverse else 1]):
            carry, y = step(*carry, *[row[position] for row in rows])
            ys.append(tree.map_leaves(as_array, y))
            if types != state.types:
                break
        return carry, ys

    if steps and not STATE.abstract:
        carry, ys = state.settle(run)
        stacked = tree.map_leaves(lambda *y: apply(_stack_rows, y), *(ys[::-1] if reverse else ys))
        return state.tree(carry), stacked
    staged = state.stage(step, [x.type.with_shape(x.shape[1:]) for x in rows])
    results = scan_p(
        *staged.captured, *state.start(), *rows,
        body=_kept(staged.program),
        length=steps,
        reverse=bool(reverse),
        constants=len(staged.captured),
        carries=carries,
    )  # fmt: skip
    return state.end(results[:carries]), staged.structure.children[1].unflatten(results[carries:])


def share_captures(staged: Sequence[Staged]) -> tuple[list[Program], list[Array]]:
    """Make several programs all take every value that any of them closed over."""
    captured = {id(x): x for each in staged for x in each.captured}
    programs = []
    for each in staged:
        own, declared = parts(each.program.inputs, len(each.captured))
        named = {id(x): var for x, var in zip(each.captured, own)}
        shared = [named.get(key) or Var(x.type.strong) for key, x in captured.items()]
        programs.append(each.program.replace(inputs=shared + declared))
    return programs, list(captured.values())


@while_carries_cells
def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Run `state = body_fun(state)` for as long as `cond_fun(state)` is true."""
    state = _State("while_loop", init_val)

    def step(*leaves: Array) -> list[Array]:
        return state.checked(body_fun(state.tree(leaves)))

    def test(*leaves: Array) -> Array:
        verdict = as_array(cond_fun(state.tree(leaves)))
        if verdict.shape or verdict.dtype != BOOL:
            problem = f"while_loop's condition must be a boolean scalar, not {verdict.type}."
            raise located(TypeError, problem, "Reduce it with any() or all().")
        return verdict

    def run(types: list[ArrayType]) -> list[Array] | None:
        carry = state.start()
        for _ in WATCH.steps("while_loop", itertools.count()):
            if types != state.types:
                break
            verdict = test(*carry)
            if is_traced(verdict):  # Such as a test on the tangents that jacfwd maps.
                return None
            if not verdict:
                break
            carry = step(*carry)
        return carry

    if not STATE.abstract and (carry := state.settle(run)) is not None:
        return state.tree(carry)
    body = state.stage(step, [])
    (tester, stepper), captured = share_captures([stage(test, state.types, "while_loop"), body])
    if tester.has_effect:  # The rules may run a test again, so carry its verdict instead.
        tested: Function = lambda leaves: (test(*leaves), leaves)
        start = tested(state.start())
        return state.end(while_loop(lambda s: s[0], lambda s: tested(step(*s[1])), start)[1])
    results = while_p(
        *captured, *state.start(), test=_kept(tester), body=_kept(stepper), constants=len(captured)
    )
    return state.end(results)


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
) -> Any:
    """Run `state = body_fun(i, state)` for `i` from `lower` up to, but not including, `upper`.

    As in `scan`, `unroll` changes nothing.
    """
    lower, upper = as_array(lower), as_array(upper)
    for bound in (lower, upper):
        if bound.shape or bound.dtype.kind not in "iu":
            raise located(
                TypeError, f"fori_loop's bounds must be integer scalars, not {bound.type}."
            )

    state = _State("fori_loop", init_val)  # So that errors speak of the user's state alone.

    def step(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        return carry[0] + 1, state.tree(state.checked(body_fun(*carry)))

    # The counter must be able to reach `upper`, which may be the wider of the two.
    first = lower if lower.dtype == upper.dtype else convert(lower, INT64)
    if is_traced(lower) or is_traced(upper):
        return while_loop(lambda carry: carry[0] < upper, step, (first, init_val))[1]
    steps = int(upper) - int(lower)
    if steps <= 0:  # Tracing the body would compute with its constants, which could raise.
        return state.tree(state.initial)
    return scan(lambda carry, _: (step(carry), None), (first, init_val), length=steps)[0][1]
