"""`jit`: trace a function once for each signature, compile it, and find that code again quickly."""

from __future__ import annotations

import inspect
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from types import MethodType
from typing import Any, NamedTuple, ParamSpec, TypeVar, overload

from fgrad.compiler import compile_program, entry_point
from fgrad.core import tree
from fgrad.core.array import Array, Tracer
from fgrad.core.conversion import as_array, borrow
from fgrad.core.errors import located
from fgrad.core.ir import Program
from fgrad.core.staging import Staged, stage
from fgrad.core.tracing import BoundedCache, call
from fgrad.core.types import ArrayType
from fgrad.transforms.dispatch import MISS, Dispatcher, make_dispatcher
from fgrad.transforms.guards import Guard, rebinding_guards
from fgrad.transforms.wrapper import Transformed, Wrapper, leaf_names

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = Callable[..., Any]
Place = int | str  # An argument's position or keyword.

# How many signatures a call tries directly, before it pays to flatten and hash its arguments.
_RECENT = 4


class _Signature(NamedTuple):
    structure: Hashable
    static: tuple[tuple[Place, Hashable], ...]
    types: tuple[ArrayType, ...]


class _Call:
    """A call's arguments, parted into static values and array leaves."""

    def __init__(self, function: Function, args: Any, kwargs: Any, places: Iterable[Place]) -> None:
        self.function, self.args, self.kwargs = function, list(args), dict(kwargs)
        self.static: dict[Place, Any] = {}
        for place in places:
            if isinstance(place, str) and place in kwargs:
                self.static[place], self.kwargs[place] = kwargs[place], None
            elif isinstance(place, int) and -len(args) <= place < len(args):
                self.static[place % len(args)], self.args[place] = args[place], None
        self.leaves, self.structure = tree.flatten((tuple(self.args), self.kwargs))
        self.arrays = [self.array(number) for number in range(len(self.leaves))]

    def names(self) -> list[str]:
        return leaf_names(self.function, self.args, self.kwargs)

    def array(self, number: int) -> Array:
        leaf = self.leaves[number]
        if (
            isinstance(leaf, Array)
            or hasattr(leaf, "__array__")
            or isinstance(leaf, (int, float, complex))
        ):
            return borrow(leaf)
        raise located(
            TypeError,
            f"the argument `{self.names()[number]}` is a {type(leaf).__name__}, which cannot be traced.",
            "List it in static_argnums or static_argnames, or register its class as a tree.",
        )

    def stage(self, name: str) -> Staged:
        def flat(*arrays: Array) -> Any:
            args, kwargs = self.structure.unflatten(arrays)
            args = [self.static.get(position, x) for position, x in enumerate(args)]
            return self.function(
                *args, **{key: self.static.get(key, x) for key, x in kwargs.items()}
            )

        return stage(flat, [x.type for x in self.arrays], name, self.names)


class _Traced:
    """What one signature was traced to."""

    def __init__(self, staged: Staged, signature: _Signature, guards: list[Guard]) -> None:
        self.program = staged.program.replace(compiler=compile_program)
        self.structure, self.signature, self.guards = staged.structure, signature, guards
        self.dispatcher: Dispatcher | None = None
        self.watchers: list[Any] = []

    @cached_property
    def entry(self) -> Function:
        return entry_point(self.program, self.signature.types)


def _by_identity(value: Any) -> bool:
    return type(value).__hash__ is object.__hash__ and hasattr(type(value), "__weakref__")


def _static_key(place: Place, value: Any, is_self: bool) -> Hashable:
    if is_self or _by_identity(value):
        return id(value)
    key = tree.exact_key(value)
    try:
        hash(key)
    except TypeError:
        problem = (
            f"the static argument {place!r} is a {type(value).__name__}, which is not hashable."
        )
        raise located(
            TypeError, problem, "Use a tuple for a list; pass arrays as ordinary arguments."
        ) from None
    return key


def _has_key(place: Place, is_self: bool, key: Hashable, value: Any) -> bool:
    return _static_key(place, value, is_self) == key


class Jitted(Wrapper):
    def __init__(
        self, function: Function, places: tuple[Place, ...], is_method: bool = False
    ) -> None:
        super().__init__(function)
        self._places, self._is_method = places, is_method
        self._traced: BoundedCache[_Traced] = BoundedCache(512)
        self._recent: tuple[Dispatcher, ...] = ()

    def recipe(self) -> tuple[Any, ...]:
        return Jitted, (self.__wrapped__, self._places, self._is_method)

    @cached_property
    def _as_method(self) -> Jitted:
        return Jitted(self.__wrapped__, (0, *self._places), is_method=True)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """A method's `self` is traced if its class is a tree, and is otherwise static."""
        if instance is None or 0 in self._places or tree.node_kind(type(instance)):
            return super().__get__(instance, owner)
        return MethodType(self._as_method, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for dispatch in self._recent:
            result = dispatch(args, kwargs)
            if result is not MISS:
                return result
        return self._call_slowly(_Call(self.__wrapped__, args, kwargs, self._places))

    def clear_cache(self) -> None:
        """Drop all compiled code, so that the next call traces again."""
        self._traced.clear()
        self._recent = ()

    def _call_slowly(self, this: _Call) -> Any:
        keys = [(p, _static_key(p, x, self._is_method and p == 0)) for p, x in this.static.items()]
        signature = _Signature(
            tree.exact_key(this.structure), tuple(keys), tuple(x.type for x in this.arrays)
        )
        traced = self._traced.get(signature)
        if traced is None or not all(guard.holds() for guard in traced.guards):
            self._log(this, signature, traced)
            staged = this.stage("jit")
            if staged.captured:  # It closes over values of a running transform, so cannot be kept.
                program = staged.program.replace(compiler=compile_program)
                return staged.structure.unflatten(
                    call(program, [*staged.captured, *map(as_array, this.leaves)])
                )
            traced = self._remember(this, signature, staged)
        if any(isinstance(x, Tracer) for x in this.arrays):
            return traced.structure.unflatten(
                call(traced.program, list(map(as_array, this.leaves)))
            )
        if traced.dispatcher is None:
            tests = {p: partial(_has_key, p, self._is_method and p == 0, key) for p, key in keys}
            traced.dispatcher = make_dispatcher(
                this.structure, tests, traced.guards, traced.entry, traced.structure
            )  # type: ignore[arg-type]
        if traced.dispatcher not in self._recent:
            self._recent = (traced.dispatcher, *self._recent[: _RECENT - 1])
        return traced.structure.unflatten(traced.entry(*map(_contiguous, this.arrays)))

    def _remember(self, this: _Call, signature: _Signature, staged: Staged) -> _Traced:
        traced = _Traced(
            staged, signature, rebinding_guards(self.__wrapped__, *this.static.values())
        )
        forget = partial(_forget, weakref.ref(self), signature)
        for place, key in signature.static:
            if type(key) is int:  # Known by its id, which must not outlive the object.
                value = this.static[place]
                traced.watchers.append(
                    weakref.ref(value, forget) if hasattr(type(value), "__weakref__") else value
                )
        if signature in self._traced:
            self._recent = ()
        return self._traced.store(signature, traced)

    def _log(self, this: _Call, signature: _Signature, stale: _Traced | None) -> None:
        if "compile" not in os.environ.get("FGRAD_LOG", "").split(","):
            return
        last = next(reversed(list(self._traced)), None)
        if stale is not None:
            reason = ", ".join(guard.name for guard in stale.guards if not guard.holds())
        elif last is None:
            reason = "it is the first call"
        elif last.structure != signature.structure:
            reason = f"the arguments have a new structure, {this.structure}"
        elif last.static != signature.static:
            places = [place for place, key in signature.static if (place, key) not in last.static]
            reason = ", ".join(
                f"the static argument {p!r} is now {this.static[p]!r}" for p in places
            )
        else:
            changes = zip(this.names(), last.types, signature.types)
            described = lambda t: f"a Python scalar ({t.dtype})" if t.weak else t
            reason = ", ".join(
                f"`{n}` was {described(a)} and is {described(b)}"
                for n, a, b in changes
                if a is not b
            )
        print(
            f"fgrad: compiling {getattr(self, '__qualname__', self)} because {reason}",
            file=sys.stderr,
        )


def _forget(owner: weakref.ref[Jitted], signature: _Signature, _: Any) -> None:
    jitted = owner()
    if jitted is not None:
        jitted._traced.pop(signature, None)
        jitted._recent = ()


def _contiguous(x: Array) -> Array:
    flags = x.value.flags
    return x if flags.c_contiguous and flags.aligned else Array(x.value.copy(), x.type)


def _static_places(function: Function, numbers: Any, names: Any) -> tuple[Place, ...]:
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
            places.append(positional.index(place))  # type: ignore[arg-type]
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


@overload
def jit(
    fun: Callable[Parameters, Result],
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[Parameters, Result]: ...
@overload
def jit(
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]: ...
def jit(fun: Any = MISS, *, static_argnums: Any = None, static_argnames: Any = None) -> Any:
    """Compile `fun`, loops and branches included, into one native function.

    It is traced again for new shapes, dtypes, tree structures or static values, and when a global
    or closure variable that it names is rebound. Static arguments are hashable Python values, on
    which `fun` may branch; all others are arrays, numbers or trees of them.
    """
    if fun is MISS:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    return Jitted(fun, _static_places(fun, static_argnums, static_argnames))


def _make_ir(fun: Function, args: Any, kwargs: Any, places: tuple[Place, ...]) -> Program:
    return _Call(fun, args, kwargs, places).stage("make_ir").program


def make_ir(fun: Function, static_argnums: int | Sequence[int] = ()) -> Callable[..., Program]:
    """Make a function that returns the program that `fun` traces to. Print it to read it."""
    return Transformed(_make_ir, fun, _static_places(fun, static_argnums, ()))


def eval_shape(fun: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The shape and dtype of each of `fun`'s outputs, without computing anything.

    An argument may be an array, or a result of an earlier `eval_shape`.
    """
    leaves, structure = tree.flatten((args, kwargs))

    def flat(*arrays: Array) -> Any:
        positional, keywords = structure.unflatten(arrays)
        return fun(*positional, **keywords)

    staged = stage(
        flat, [x if isinstance(x, ArrayType) else borrow(x).type for x in leaves], "eval_shape"
    )
    return staged.structure.unflatten(staged.program.output_types)
