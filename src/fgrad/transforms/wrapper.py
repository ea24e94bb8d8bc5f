"""What every transformed function shares: a name, a signature, method binding and pickling."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, ParamSpec, TypeVar

from fgrad.core import tree
from fgrad.core.array import Array, Trace
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.core.stateful import seen_by
from fgrad.core.threads import cached_property

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Wrapper:
    """A callable made from a user's function. Unlike a closure, it can be pickled."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            problem = f"expected a function to transform, got {type(function).__name__}."
            raise located(TypeError, problem, "Write grad(f)(x), not grad(f(x)).")
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def recipe(self) -> tuple[Any, ...]:
        """What `__reduce__` gives when the wrapper cannot be found by its name."""
        raise NotImplementedError

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is not self:
            return self.recipe()
        if self.__module__ != "__main__":
            return name
        # pickle saves a script's functions by name, and cloudpickle, which joblib uses, by value.
        # Each treats these two functions in its own way, and so decides how this one travels.
        return operator.call, (self._find,), self._describe

    def __setstate__(self, state: Any) -> None:
        """A second step, because the function or its rules may refer to the wrapper itself."""
        if isinstance(state, dict):
            vars(self).update(state)
        elif not vars(self):
            kind, arguments, *rest = state()
            kind.__init__(self, *arguments)
            vars(self).update(*rest)

    @cached_property
    def _find(self) -> Callable[[], Any]:
        kind, here = type(self), _LeftBehind([self])
        return self._named("_find", lambda: here[0] if here else kind.__new__(kind))

    @cached_property
    def _describe(self) -> Callable[[], Any]:
        recipe = _Recipe(self)
        return self._named("_describe", lambda: recipe)

    def _named(self, name: str, function: Callable[[], Any]) -> Callable[[], Any]:
        function.__module__ = self.__module__
        function.__qualname__ = f"{self.__dict__['__qualname__']}.{name}"
        return function

    def __repr__(self) -> str:
        return f"<fgrad transform of {self.__wrapped__!r}>"


class _LeftBehind(list[Wrapper]):
    def __reduce__(self) -> Any:
        return list, ()


class _Recipe:
    """Is pickled as a wrapper's recipe of that moment, since rules may be added at any time."""

    def __init__(self, wrapper: Wrapper) -> None:
        self.wrapper = wrapper

    def __reduce__(self) -> Any:
        return tuple, (self.wrapper.recipe(),)


class Transformed(Wrapper):
    """Calls `transform(function, args, kwargs, *options)`."""

    def __init__(self, transform: Callable[..., Any], function: Any, *options: Any) -> None:
        super().__init__(function)
        self.transform, self.options = transform, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.transform(self.__wrapped__, args, kwargs, *self.options)

    def recipe(self) -> tuple[Any, ...]:
        return Transformed, (self.transform, self.__wrapped__, *self.options)


def flatten_arrays(value: Any, trace: Trace | None = None) -> tuple[list[Array], tree.Structure]:
    """Pass the trace if `value` is the result of the function that it runs."""
    leaves, structure = tree.flatten(value)
    if trace is not None:
        leaves = [seen_by(trace, leaf) for leaf in leaves]
    return [as_array(leaf) for leaf in leaves], structure


def positions_of(argnums: int | Sequence[int], count: int, option: str) -> list[int]:
    """Argument numbers, checked and made non-negative."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(-count <= number < count for number in numbers):
        problem = f"{option}={argnums}, but the call has {count} positional argument(s)."
        raise located(TypeError, problem, "Pass those arguments by position.")
    numbers = [number % count for number in numbers]
    if len(set(numbers)) < len(numbers):
        raise located(ValueError, f"{option}={argnums} names an argument twice.")
    return numbers


def with_arguments(args: Sequence[Any], positions: Sequence[int], values: Any) -> list[Any]:
    replaced = list(args)
    for position, value in zip(positions, values):
        replaced[position] = value
    return replaced


def leaf_names(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
    """A name such as `params['w']` for each leaf of `(args, kwargs)`."""
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except ValueError:  # Some built-in functions have no signature.
        names = []
    names += [f"args[{position}]" for position in range(len(names), len(args))]
    named = [*zip(names, args), *sorted(kwargs.items())]
    return [name + path for name, value in named for path in tree.flatten(value)[1].paths()]
