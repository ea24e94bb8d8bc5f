"""Guards: the facts that a traced program took for granted, checked before each call."""

import builtins
import dis
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from fgrad.core.errors import is_library_file
from fgrad.core.tree import exact_key
from fgrad.transforms.wrapper import Wrapper

_UNBOUND = object()
_PLAIN_VALUES = (bool, int, float, complex, str)
# Methods that code runs without naming them.
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_OPERATORS = frozenset(
    f"__{side}{name}__"
    for name in ("add", "sub", "mul", "matmul", "truediv", "pow", "neg", "getitem", "iter")
    for side in ("", "r", "i")
)


class Guard(NamedTuple):
    """`read()` gave `value` when the program was traced."""

    name: str
    read: Callable[[], Any]
    value: Any

    def holds(self) -> bool:
        return is_same(self.read(), self.value)


def is_same(now: Any, before: Any) -> bool:
    if type(now) is tuple is type(before):
        return len(now) == len(before) and (
            all(map(operator.is_, now, before)) or all(map(is_same, now, before))
        )
    if now is before or type(now) is not type(before) or type(now) not in _PLAIN_VALUES:
        return now is before
    return bool(now == before if type(now) is int else exact_key(now) == exact_key(before))


class _Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    assigned: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> _Names:
    """The names that a function's code uses, functions defined inside it included."""
    uses: dict[str, set[str]] = {}
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith(("_GLOBAL", "_NAME", "_ATTR", "_METHOD", "_DEREF")):
            uses.setdefault(instruction.opname, set()).add(instruction.argval)
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]

    def gathered(field: int, *operations: str) -> frozenset[str]:
        return frozenset().union(
            *(uses.get(name, ()) for name in operations), *(n[field] for n in nested)
        )

    return _Names(
        gathered(0, "LOAD_GLOBAL", "LOAD_NAME"),
        gathered(1, "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"),
        gathered(2, "STORE_GLOBAL", "STORE_DEREF"),
    )


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _variables(function: FunctionType) -> Iterator[tuple[Any, str, Callable[[], Any]]]:
    """An identity, a name and a reader for each global and closure variable of a function."""
    for name in sorted(_names(function.__code__).globals):
        if name in function.__globals__ or name not in vars(builtins):
            yield (
                (id(function.__globals__), name),
                name,
                functools.partial(function.__globals__.get, name),
            )
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        yield id(cell), name, functools.partial(_cell_value, cell)


def _is_users(value: Any) -> bool:
    """Whether a module or a function was written by the user, and not installed."""
    file = (
        value.__code__.co_filename
        if isinstance(value, FunctionType)
        else vars(value).get("__file__")
    )
    return isinstance(file, str) and not is_library_file(file) and "-packages" not in file


def _callables_within(value: Any, attributes: Iterable[str]) -> Iterator[Any]:
    """What calling `value`, or one of those attributes of it, may run."""
    if isinstance(value, Wrapper):
        yield from (value.__wrapped__, *getattr(value, "rules", ()))
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, (staticmethod, classmethod)):
        yield value.__func__
    elif isinstance(value, FunctionType):
        yield from (vars(value).get("__wrapped__"), *(value.__defaults__ or ()))
        yield from (value.__kwdefaults__ or {}).values()
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        yield from (filter(callable, items) if len(value) <= 256 else ())
        if hasattr(type(value), "_fields"):  # A named tuple may have methods.
            yield type(value)
    elif _is_users(value) if isinstance(value, ModuleType) else type(value).__module__ != "numpy":
        if callable(value) and not isinstance(value, type):
            # A module runs its `forward` and parts.
            attributes = ["forward", *attributes]
            parts = getattr(value, "__dict__", {}).values()
            yield from (x for x in parts if callable(x) or isinstance(x, (list, dict)))
        kind = value if isinstance(value, type) else type(value)
        unnamed = [name for base in kind.__mro__ for name in _OPERATORS.intersection(vars(base))]
        for name in (*unnamed, *(_CONSTRUCTORS if kind is value else ()), "__call__", *attributes):
            found = inspect.getattr_static(value, name, None)
            if callable(found) or isinstance(found, (classmethod, property, ModuleType)):
                yield found


def rebinding_guards(*roots: Any) -> list[Guard]:
    """A guard for each variable that the user's functions name, and that their helpers name.

    A variable that those functions assign to, such as a count of calls, is theirs to change.
    """
    guards: dict[Any, Guard] = {}
    assigned: set[Any] = set()
    attributes: set[str] = set()
    seen: dict[int, Any] = {}
    pending, searched = list(roots), -1
    while searched != len(attributes):  # A new attribute name can reveal a method of an old object.
        searched = len(attributes)
        pending += [
            x for value in list(seen.values()) for x in _callables_within(value, attributes)
        ]
        while pending:
            value = pending.pop()
            if id(value) in seen or type(value) in _PLAIN_VALUES or value is None:
                continue
            seen[id(value)] = value
            if isinstance(value, FunctionType) and (
                _is_users(value) or any(value is r for r in roots)
            ):
                attributes |= _names(value.__code__).attributes
                for identity, name, read in _variables(value):
                    guards[identity] = Guard(f"`{name}` was rebound", read, read())
                    pending.append(read())
                    if name in _names(value.__code__).assigned:
                        assigned.add(identity)
            pending += _callables_within(value, attributes)
    return [guard for identity, guard in guards.items() if identity not in assigned]
