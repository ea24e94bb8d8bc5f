"""Cells that change inside control flow, as the random key does in dropout.

A traced body cannot change anything outside it. So when it tries to set a cell, it is traced again
with that cell's value as one more argument and result. The values are those of a Python loop.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

from fgrad.core.capture import Scope
from fgrad.core.cells import CarriedCell, Cell, CellNotCarried
from fgrad.core.errors import TracedValueError, located
from fgrad.transforms.batching import BatchTracer

Function = Callable[..., Any]
Construct = TypeVar("Construct", bound=Function)


class Carrier:
    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells, self.values = cells, [cell.get() for cell in cells]

    def call(self, body: Function, values: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Run `body` while the cells hold `values`. Gives their new values, and its result."""
        with Scope() as scope:
            for cell, value in zip(self.cells, values):
                scope.stand_ins[id(cell)] = cell, CarriedCell(value)
            result = body(*args, **kwargs)
            return [cell.get() for cell in self.cells], result

    def closing_over(self, body: Function) -> Function:
        return partial(self.call, body, self.values)


def _carries_cells(carried: Function) -> Callable[[Construct], Construct]:
    """`carried(construct, carrier, *arguments)` gives the cells' new values, and the result."""

    def decorate(construct: Construct) -> Construct:
        @wraps(construct)
        def run(*args: Any, **kwargs: Any) -> Any:
            cells: list[Cell] = []
            while True:
                try:
                    if not cells:
                        return construct(*args, **kwargs)
                    values, result = carried(construct, Carrier(cells), *args, **kwargs)
                    break
                except CellNotCarried as error:
                    if error.cell in cells:
                        raise
                    cells.append(error.cell)
            if any(isinstance(value, BatchTracer) for value in values):
                raise located(
                    TracedValueError,
                    "state changes in a branch or a loop that differs between the lanes of vmap.",
                    "For random numbers, as in dropout, pass a key in and use the pure function.",
                )
            for cell, value in zip(cells, values):
                cell.set(value)
            return result

        return cast(Construct, run)

    return decorate


@_carries_cells
def scan_carries_cells(
    scan: Function, carrier: Carrier, f: Function, init: Any, *args: Any, **kwargs: Any
) -> Any:
    def step(carry: Any, x: Any) -> Any:
        values, (state, y) = carrier.call(f, *carry, x)
        return (values, state), y

    (values, state), ys = scan(step, (carrier.values, init), *args, **kwargs)
    return values, (state, ys)


@_carries_cells
def while_carries_cells(
    loop: Function, carrier: Carrier, cond_fun: Function, body_fun: Function, init_val: Any
) -> Any:
    """The condition may set cells too, so it runs at the end of the body."""

    def step(state: Any) -> Any:
        state = body_fun(state)
        return cond_fun(state), state

    values, verdict = carrier.call(cond_fun, carrier.values, init_val)
    start = values, (verdict, init_val)
    values, (_, state) = loop(lambda s: s[1][0], lambda s: carrier.call(step, s[0], s[1][1]), start)
    return values, state


@_carries_cells
def branches_carry_cells(
    branch: Function, carrier: Carrier, name: str, index: Any, bodies: Any, operands: Any
) -> Any:
    return branch(name, index, list(map(carrier.closing_over, bodies)), operands)


@_carries_cells
def call_carries_cells(call: Function, carrier: Carrier, body: Function, *options: Any) -> Any:
    return call(carrier.closing_over(body), *options)
