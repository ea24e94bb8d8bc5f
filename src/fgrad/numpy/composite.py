"""`composite`: make one cached operation of a function that has NumPy's signature."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array, with_weakness
from fgrad.core.conversion import as_array, borrow
from fgrad.core.errors import located
from fgrad.core.operation import apply, holds_tracer
from fgrad.core.watching import WATCH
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
    lone_array = ((positional[0],),) if positional[0] in singles else ()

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

    traced.__name__ = body.__name__

    @wraps(body)
    def public(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and lone_array:
            return apply(traced, args, lone_array)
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


# From this many elements on, an uncompiled call costs what its passes over the data cost.
LARGE = 4096
_KNOWN = (Array, np.ndarray)
_PLAIN = _HASHABLE | {*_KNOWN, list, tuple, slice, np.float64, np.float32, np.int64}


def numpy_if_large(function: Function, original: Function | None = None) -> Function:
    """Hand large, untraced arrays to `original`: by default NumPy's function of the same name.

    It is for compositions that compile to one loop, but uncompiled take several passes where NumPy
    takes one.
    """
    original = original or getattr(np, function.__name__)

    @wraps(function)
    def choose(*args: Any, **kwargs: Any) -> Any:
        for x in args:
            if type(x) in _KNOWN and x.size >= LARGE:
                break
        else:
            return function(*args, **kwargs)
        given = [*args, *kwargs.values()]
        if not _PLAIN.issuperset(map(type, given)) or holds_tracer(given) or WATCH.follows_numpy():
            return function(*args, **kwargs)
        try:
            result = original(
                *map(_read_only, args), **{k: _read_only(x) for k, x in kwargs.items()}
            )
        except (TypeError, ValueError, IndexError):  # Ours takes more, and explains more.
            return function(*args, **kwargs)
        return tree.map_leaves(_taken_over, result)

    return choose


def _read_only(x: Any) -> Any:
    """NumPy can then neither use an argument as `out` nor return it unnoticed."""
    if type(x) not in _KNOWN:
        return x
    x = borrow(x)
    return x.item() if x.type.weak else np.asarray(x)


def _taken_over(result: Any) -> Array:
    result = np.asarray(result)
    return borrow(result) if result.flags.writeable else as_array(result)
