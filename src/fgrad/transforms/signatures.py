"""The arguments of a compiled call, and the signature that decides which program it runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import as_array, borrow, is_sparse
from fgrad.core.devices import is_traced
from fgrad.core.errors import located
from fgrad.core.staging import Staged
from fgrad.core.stateful import Stateful
from fgrad.core.threads import cached_property
from fgrad.core.types import ArrayType
from fgrad.transforms.matrices import FixedMatrix, with_fixed_matrices
from fgrad.transforms.state import Plan, stage_with_state
from fgrad.transforms.wrapper import leaf_names

Place = int | str  # An argument's position or keyword.


class Signature(NamedTuple):
    structure: Hashable
    static: tuple[tuple[Place, Hashable], ...]
    types: tuple[ArrayType, ...]
    kinds: tuple[type | None, ...]  # The class of each leaf that is a cell or a variable.


def is_array(x: Any) -> bool:
    return isinstance(x, (Array, Stateful, int, float, complex)) or hasattr(x, "__array__")


def _by_identity(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__hash__ is object.__hash__ and hasattr(kind, "__weakref__")


def _is_component(value: Any) -> bool:
    """Whether it is a module, an optimizer or the like, which is static without being listed."""
    has_role = callable(value) or hasattr(value, "state_dict")
    return has_role and _by_identity(value) and not tree.node_kind(type(value))


def _static_key(place: Place, value: Any, is_self: bool) -> Hashable:
    if is_self or _by_identity(value):
        return id(value)
    key = FixedMatrix(value) if is_sparse(value) else tree.exact_key(value)
    try:
        hash(key)
    except TypeError:
        raise located(
            TypeError,
            f"the static argument {place!r} is a {type(value).__name__}, which is not hashable.",
            "Use a tuple for a list; pass arrays as ordinary arguments.",
        ) from None
    return key


def _has_key(place: Place, key: Hashable, value: Any) -> bool:
    if type(key) is int:
        return id(value) == key
    return _static_key(place, value, False) == key


def _described(type: ArrayType) -> str:
    return f"a Python scalar ({type.dtype})" if type.weak else str(type)


class Call:
    """A call's arguments, parted into static values and array leaves."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        places: Iterable[Place],
        is_method: bool = False,
    ) -> None:
        self.function, self.is_method = function, is_method
        self.args, self.kwargs = list(args), dict(kwargs)
        self.static: dict[Place, Any] = {}
        named = (*enumerate(args), *kwargs.items())
        for place in (*places, *[place for place, value in named if _is_component(value)]):
            if isinstance(place, str) and place in kwargs:
                self.static[place], self.kwargs[place] = kwargs[place], None
            elif isinstance(place, int) and -len(args) <= place < len(args):
                self.static[place % len(args)], self.args[place] = args[place], None
        self.leaves, self.structure = tree.flatten((tuple(self.args), self.kwargs))
        self.matrices = list(filter(is_sparse, (*self.leaves, *self.static.values())))
        if self.matrices:
            self.args, self.kwargs = with_fixed_matrices((self.args, self.kwargs))
            self.leaves, self.structure = tree.flatten((tuple(self.args), self.kwargs))
        self.arrays = [self.array(number) for number in range(len(self.leaves))]

    def names(self) -> list[str]:
        return leaf_names(self.function, self.args, self.kwargs)

    def array(self, number: int) -> Array:
        leaf = self.leaves[number]
        if is_array(leaf):
            return leaf._payload() if isinstance(leaf, Stateful) else borrow(leaf)
        name, kind = self.names()[number], type(leaf).__name__
        advice = "List it in static_argnums or static_argnames, or register its class as a tree."
        raise located(
            TypeError, f"the argument `{name}` is a {kind}, which cannot be traced.", advice
        )

    def is_traced(self) -> bool:
        return any(map(is_traced, self.arrays))

    @cached_property
    def signature(self) -> Signature:
        keys = [(p, _static_key(p, x, self.is_method and p == 0)) for p, x in self.static.items()]
        return Signature(
            tree.exact_key(self.structure),
            tuple(keys),
            tuple([x.type for x in self.arrays]),
            tuple([type(x) if isinstance(x, Stateful) else None for x in self.leaves]),
        )

    def static_tests(self) -> dict[Place, Callable[[Any], bool]]:
        return {place: partial(_has_key, place, key) for place, key in self.signature.static}

    def _call_with(self, *leaves: Any) -> Any:
        args, kwargs = self.structure.unflatten(leaves)
        args = [self.static.get(position, x) for position, x in enumerate(args)]
        return self.function(*args, **{key: self.static.get(key, x) for key, x in kwargs.items()})

    def inline(self) -> Any:
        """Call the function as plain Python, on arguments like those that tracing would pass."""
        return self._call_with(
            *[x if isinstance(x, Stateful) else as_array(x) for x in self.leaves]
        )

    def stage(self, name: str, pure: bool = False) -> tuple[Staged, Plan]:
        types: Sequence[ArrayType] = [x.type for x in self.arrays]
        return stage_with_state(self._call_with, self.leaves, types, name, self.names, pure)

    def difference(self, last: Signature | None) -> str:
        """How this call differs from an earlier one, in words."""
        now = self.signature
        if last is None:
            return "it is the first call"
        if last.structure != now.structure or last.kinds != now.kinds:
            if self.matrices:
                return "a sparse matrix has other entries, or the arguments a new structure"
            return f"the arguments have a new structure, {self.structure}"
        if last.static != now.static:
            places = [place for place, key in now.static if (place, key) not in last.static]
            return ", ".join(f"the static argument {p!r} is now {self.static[p]!r}" for p in places)
        return ", ".join(
            f"`{name}` was {_described(a)} and is {_described(b)}"
            for name, a, b in zip(self.names(), last.types, now.types)
            if a is not b
        )


def static_places(function: Callable[..., Any], numbers: Any, names: Any) -> tuple[Place, ...]:
    """The static arguments, each by both its position and its name where it has both."""
    places: list[Place] = [numbers] if isinstance(numbers, int) else list(numbers or ())
    places += [names] if isinstance(names, str) else list(names or ())
    if not places:
        return ()
    parameters = list(inspect.signature(function).parameters.values())
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    kinds = {p.kind for p in parameters}
    for place in list(places):
        if place in positional:
            places.append(positional.index(place))
        elif isinstance(place, int) and -len(positional) <= place < len(positional):
            places.append(positional[place])
        elif place not in [p.name for p in parameters]:
            catch_all = (
                inspect.Parameter.VAR_KEYWORD
                if isinstance(place, str)
                else inspect.Parameter.VAR_POSITIONAL
            )
            if catch_all not in kinds:
                raise located(ValueError, f"the function has no argument {place!r} to make static.")
    return tuple(dict.fromkeys(places))
