"""`composite`: make one cached operation of a function that has NumPy's signature."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import numpy as np

from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.operation import apply
from fgrad.numpy.arguments import reject

Function = Callable[..., Any]
# An operand that, given as a Python scalar, adopts the dtype of the arrays that it meets.
Weak = Annotated[Array, "weak"]
Arrays = Sequence[Array]
WeakArrays = Sequence[Weak]

_SINGLE = (Array, Array | None, Weak, Weak | None)
_WEAK = (Weak, Weak | None, WeakArrays)
_HASHABLE = frozenset({int, bool, str, float, type, type(None)})


def frozen(value: Any) -> Any:
    """A static argument as hashable Python data."""
    if type(value) in _HASHABLE:
        return value
    if isinstance(value, Array):
        advice = "List the argument in jit's static_argnums, or pass a Python value."
        value = value.known_value("a size, an axis or an option", advice)
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    return tuple(map(frozen, value)) if isinstance(value, (list, tuple, range)) else value


def composite(body: Function) -> Function:
    """The parameters annotated as arrays are operands, and the others are static.

    The body runs once for each set of operand types and static values, on traced `Array`s, and
    sees static lists as tuples. `out` is refused here, so the body need not look at it.
    """
    parameters = inspect.signature(body).parameters
    positional = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    kinds = {name: p.annotation for name, p in parameters.items()}
    singles = {name for name, kind in kinds.items() if kind in _SINGLE}
    optional = {name for name in singles if parameters[name].default is None}
    lists = {name for name, kind in kinds.items() if kind in (Arrays, WeakArrays)}

    def traced(*arguments: Any) -> Any:
        operands, given = iter(arguments), {}

        def take(name: str) -> Array:
            x: Array = next(operands)
            return x if kinds[name] in _WEAK else with_weakness(x, False)

        for entry in arguments[-1]:
            name, value = (entry, take(entry)) if type(entry) is str else entry
            given[name] = [take(name) for _ in range(value)] if name in lists else value
        reject(body.__name__, out=given.get("out"))
        return body(**given)

    @wraps(body)
    def public(*args: Any, **kwargs: Any) -> Any:
        pairs: Any = zip(positional, args)
        if kwargs or len(args) > len(positional):
            if len(args) > len(positional) or not kwargs.keys().isdisjoint(positional[: len(args)]):
                raise located(TypeError, f"{body.__name__}() was given too many arguments.")
            pairs = [*pairs, *kwargs.items()]
        operands: list[Any] = []
        layout: list[Any] = []
        for name, value in pairs:
            if name in singles and (value is not None or name not in optional):
                operands.append(value)
                layout.append(name)
            elif name in lists:
                before = len(operands)
                operands.extend(value)
                layout.append((name, len(operands) - before))
            elif type(value) in _HASHABLE:
                layout.append((name, value))
            else:
                layout.append((name, True if name == "out" else frozen(value)))
        return apply(traced, operands, (tuple(layout),))

    return public
