"""Scalar expressions: what a kernel computes at one point of its axes, index arithmetic included.

Expressions are interned, so equal ones are one object and common work is found for free. The
constructors simplify as they build, using each integer's bounds; that is how a reshape of a
reshape cancels, and how a test for an edge vanishes in a loop that stays away from the edge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, final

import numpy as np

from fgrad.core.types import BOOL, INT64, DType

if TYPE_CHECKING:
    from fgrad.compiler.loops.statements import Buffer

# The position of the axis that runs across a vector's lanes.
LANE = 0x7F
_UNBOUNDED = 2**63
_INDEX_OPERATIONS = frozenset(
    {"axis", "affine", "quotient", "residue", "clamp", "below", "bounded"}
)
# Rough costs, in additions.
_COSTS = {
    **dict.fromkeys(_INDEX_OPERATIONS | {"constant", "load", "bitcast"}, 0),
    **dict.fromkeys(("divide", "sqrt", "hypot"), 7),
    **dict.fromkeys(("floor_divide", "remainder", "exp", "expm1", "log", "log1p"), 20),
    **dict.fromkeys(("tanh", "logistic", "sin", "cos", "sinh", "cosh", "arctan"), 30),
    **dict.fromkeys(("erf", "logaddexp", "power", "arctan2"), 50),
    "ufunc": 200,
}

# Cleared after each compilation, which holds a lock.
INTERNED: dict[Any, Expression] = {}


@final
class Expression:
    """`axes` has a bit for each axis that it varies along, and `work` is its cost as a tree."""

    __slots__ = (
        "arguments",
        "axes",
        "cost",
        "data",
        "depth",
        "dtype",
        "high",
        "lanes",
        "low",
        "number",
        "operation",
        "work",
    )

    def __init__(
        self, operation: str, dtype: DType, arguments: tuple[Expression, ...], data: Any
    ) -> None:
        self.operation, self.dtype, self.arguments, self.data = operation, dtype, arguments, data
        self.number = len(INTERNED)
        self.low, self.high = -_UNBOUNDED, _UNBOUNDED
        self.cost = _COSTS.get(operation, 1)
        axes, lanes, work, depth = 0, 1, self.cost, 0
        for argument in set(arguments):
            axes |= argument.axes
            work += argument.work
            lanes = max(lanes, argument.lanes)
            depth = max(depth, argument.depth)
        self.depth: int = depth + 1
        self.axes: int = axes
        self.lanes: int = lanes
        self.work: int = work

    def __repr__(self) -> str:
        return describe(self, repr)


Index = Sequence[Expression]
Terms = dict[Expression, int]


def node(
    operation: str, dtype: DType, arguments: tuple[Expression, ...], data: Any = None
) -> Expression:
    key = (operation, dtype, arguments, data)
    found = INTERNED.get(key)
    if found is None:
        found = INTERNED[key] = Expression(operation, dtype, arguments, data)
    return found


def _integer(
    operation: str, arguments: tuple[Expression, ...], data: Any, low: int, high: int
) -> Expression:
    made = node(operation, INT64, arguments, data)
    made.low, made.high = low, high
    return made


def constant(value: Any, dtype: DType) -> Expression:
    """Its data is the value's bytes, which tell -0.0 from 0.0."""
    if dtype == INT64:
        return number(int(value))
    return node("constant", dtype, (), np.asarray(value, dtype).tobytes())


def number(value: int) -> Expression:
    return _integer("affine", (), ((), value), value, value)


def known_value(x: Expression) -> Any:
    """A constant's value as a NumPy scalar, or else None."""
    if x.operation == "constant":
        return np.frombuffer(x.data, x.dtype)[0]
    return np.int64(x.low) if x.operation == "affine" and not x.arguments else None


def axis(position: int, extent: int) -> Expression:
    if extent == 1:
        return number(0)
    made = _integer("axis", (), (position, extent), 0, extent - 1)
    made.axes = 1 << position
    made.lanes = extent if position == LANE else 1
    return made


def axes_of(extents: Sequence[int]) -> list[Expression]:
    return [axis(position, extent) for position, extent in enumerate(extents)]


def terms_of(x: Expression) -> tuple[Terms, int]:
    """An integer as a sum of multiples of other expressions, and an offset."""
    if x.operation == "affine":
        return dict(zip(x.arguments, x.data[0])), x.data[1]
    return {x: 1}, 0


def affine(parts: Iterable[tuple[Expression, int]], offset: int = 0) -> Expression:
    """`offset` plus the sum of each part times its factor."""
    terms: Terms = {}
    for part, factor in parts:
        if part.operation == "affine":
            offset += factor * part.data[1]
            for atom, own in zip(part.arguments, part.data[0]):
                terms[atom] = terms.get(atom, 0) + own * factor
        else:
            terms[part] = terms.get(part, 0) + factor
    atoms = sorted([atom for atom, factor in terms.items() if factor], key=lambda atom: atom.number)
    low = high = offset
    for atom in atoms:
        factor = terms[atom]
        if atom.operation == "residue":  # n * (x // n) + x % n is x.
            whole = INTERNED.get(("quotient", INT64, atom.arguments, atom.data))
            if whole is not None and terms.get(whole) == factor * atom.data:
                del terms[atom], terms[whole]
                return affine([*terms.items(), (atom.arguments[0], factor)], offset)
        low += factor * (atom.low if factor > 0 else atom.high)
        high += factor * (atom.high if factor > 0 else atom.low)
    if len(atoms) == 1 and not offset and terms[atoms[0]] == 1:
        return atoms[0]
    return _integer(
        "affine", tuple(atoms), (tuple([terms[atom] for atom in atoms]), offset), low, high
    )


def shifted(x: Expression, offset: int, factor: int = 1) -> Expression:
    return affine([(x, factor)], offset)


def divided(x: Expression, divisor: int) -> tuple[Expression, Expression]:
    """The quotient and the remainder of an index that is not negative."""
    terms, offset = terms_of(x)
    whole = [(atom, factor // divisor) for atom, factor in terms.items() if factor % divisor == 0]
    rest = affine([pair for pair in terms.items() if pair[1] % divisor], offset)
    laps = rest.low // divisor
    rest = shifted(rest, -laps * divisor)
    if rest.high < divisor:
        return affine(whole, laps), rest
    quotient = _integer("quotient", (rest,), divisor, 0, rest.high // divisor)
    return affine([*whole, (quotient, 1)], laps), _integer(
        "residue", (rest,), divisor, 0, divisor - 1
    )


def clamp(x: Expression, low: int, high: int) -> Expression:
    if x.high <= low or x.low >= high or low == high:
        return number(low if x.high <= low else high)
    if low <= x.low and x.high <= high:
        return x
    return _integer("clamp", (x,), (low, high), max(low, x.low), min(high, x.high))


def below(x: Expression, limit: int) -> Expression:
    if x.high < limit or x.low >= limit:
        return constant(x.high < limit, BOOL)
    return node("below", BOOL, (x,), limit)


def bounded(x: Expression, extent: int) -> Expression:
    """An integer that the compiler knows to be a valid index, such as a loop's counter."""
    return _integer("bounded", (x,), extent, 0, extent - 1) if extent > 1 else number(0)


def checked(x: Expression, extent: int, site: int) -> Expression:
    """A user's index. One that is out of range is reported as from `site`, and replaced by zero."""
    if 0 <= x.low and x.high < extent:  # noqa: SIM300
        return x
    if -extent <= x.low and x.high < 0:
        return shifted(x, extent)
    return _integer("checked", (x,), (extent, site), 0, extent - 1)


def after_checks(value: Expression, checks: Iterable[Expression]) -> Expression:
    """A value that does not depend on some checks, which must be made all the same."""
    for check in checks:
        value = node("after", value.dtype, (value, check))
    return value


def select(condition: Expression, x: Expression, y: Expression) -> Expression:
    if condition.operation == "constant" or x is y:
        return x if x is y or known_value(condition) else y
    return node("select", x.dtype, (condition, x, y))


def load(buffer: Buffer, index: Index) -> Expression:
    if buffer.constant is not None and not index[0].arguments and index[0].operation == "affine":
        return constant(buffer.constant[index[0].low], buffer.dtype)
    return node("load", buffer.dtype, tuple(index), buffer)


def compute(operation: str, dtype: DType, *arguments: Expression, data: Any = None) -> Expression:
    """An elementwise operation, named as its primitive is."""
    if operation == "multiply" and dtype.kind in "fiu":
        for x, y in (arguments, arguments[::-1]):
            if not x.arguments and known_value(x) == 1:
                return y
    if dtype == INT64 and operation in ("add", "subtract", "multiply"):
        # Arithmetic on indices cannot overflow, and as an affine form it can make loads contiguous.
        x, y = arguments if arguments[0].low == arguments[0].high else arguments[::-1]
        if all(each.low > -(2**31) and each.high < 2**31 for each in arguments):
            if operation != "multiply":
                return affine(zip(arguments, (1, 1 if operation == "add" else -1)))
            if x.low == x.high:
                return shifted(y, 0, x.low)
    return node(operation, dtype, arguments, data)


def rebuilt(x: Expression, arguments: tuple[Expression, ...]) -> Expression:
    """`x` with other arguments, simplified anew."""
    operation = x.operation
    if operation == "affine":
        return affine(zip(arguments, x.data[0]), x.data[1])
    if operation == "load":
        return load(x.data, arguments)
    if operation == "select":
        return select(*arguments)
    if operation in ("quotient", "residue"):
        return divided(arguments[0], x.data)[operation == "residue"]
    if operation in ("clamp", "checked"):
        return (clamp if operation == "clamp" else checked)(arguments[0], *x.data)
    if operation in ("below", "bounded"):
        return (below if operation == "below" else bounded)(arguments[0], x.data)
    return compute(operation, x.dtype, *arguments, data=x.data)


def walk(
    roots: Iterable[Expression], within: Callable[[Expression], Any] | None = None
) -> list[Expression]:
    """Each expression once, after its arguments. It skips those for which `within` is false."""
    seen: set[Expression] = set()
    order = []
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        x, ready = pending.pop()
        if ready:
            order.append(x)
        elif x not in seen and (within is None or within(x)):
            seen.add(x)
            pending.append((x, True))
            pending += [(argument, False) for argument in reversed(x.arguments)]
    return order


def rewrite(
    roots: Sequence[Expression], replace: Callable[[Expression], Expression | None]
) -> list[Expression]:
    """Rebuild from the leaves up, giving `replace` each expression with its new arguments."""
    new: dict[Expression, Expression] = {}
    for x in walk(roots):
        arguments = tuple([new[argument] for argument in x.arguments])
        changed = x if arguments == x.arguments else rebuilt(x, arguments)
        new[x] = (changed.operation == x.operation and replace(changed)) or changed
    return [new[root] for root in roots]


def substitute(roots: Sequence[Expression], axes: Mapping[int, Expression]) -> list[Expression]:
    """Replace the axes at the given positions, all at once."""
    mask = sum(1 << position for position in axes)
    new: dict[Expression, Expression] = {}
    for x in walk(roots, lambda x: x.axes & mask):
        if x.operation == "axis":
            new[x] = axes[x.data[0]]
        else:
            new[x] = rebuilt(x, tuple([new.get(argument, argument) for argument in x.arguments]))
    return [new.get(root, root) for root in roots]


def at(x: Expression, index: Index) -> Expression:
    """An array's expression, which is in terms of its own axes, at another index."""
    return substitute([x], dict(enumerate(index)))[0]


def flat_index(index: Index, shape: Sequence[int]) -> Expression:
    return affine((x, math.prod(shape[place + 1 :])) for place, x in enumerate(index))


def loads_in(roots: Iterable[Expression]) -> list[Expression]:
    return [x for x in walk(roots) if x.operation == "load"]


def describe(x: Expression, name: Callable[[Expression], str]) -> str:
    """One step of an expression as text, with its arguments as `name` gives them."""
    arguments = [name(argument) for argument in x.arguments]
    if known_value(x) is not None:
        return str(known_value(x))
    if x.operation == "axis":
        return f"i{x.data[0]}"
    if x.operation == "load":
        return f"{x.data}[{', '.join(arguments)}]"
    if x.operation == "affine":
        terms = [
            text if factor == 1 else f"{factor}*{text}"
            for text, factor in zip(arguments, x.data[0])
        ]
        return " + ".join(terms + [str(x.data[1])] * bool(x.data[1]))
    if x.operation == "ufunc":
        return f"{x.data.__name__}({', '.join(arguments)})"
    return f"{x.operation}({', '.join(arguments + [str(x.data)] * (x.data is not None))})"
