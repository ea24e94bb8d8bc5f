"""`jit`: trace a function once for each signature, compile it, and find that code again quickly."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import MethodType
from typing import Any, overload

import numpy as np

from fgrad.compiler import compile_program
from fgrad.core import tree
from fgrad.core.capture import StateTouched
from fgrad.core.devices import is_traced
from fgrad.core.errors import located
from fgrad.core.ir import Program
from fgrad.core.staging import Staged
from fgrad.core.threads import cached_property
from fgrad.core.tracing import STATE, BoundedCache, call
from fgrad.core.watching import WATCH, is_logging_compiles
from fgrad.transforms.dispatch import MISS, Dispatcher, make_dispatcher
from fgrad.transforms.guards import rebinding_guards
from fgrad.transforms.matrices import MatrixBudget
from fgrad.transforms.signatures import Call, Place, Signature, static_places
from fgrad.transforms.state import Plan
from fgrad.transforms.traced import Traced
from fgrad.transforms.wrapper import Parameters, Result, Wrapper

Function = Callable[..., Any]

# How many signatures a call tries directly, before it pays to flatten and hash its arguments.
_RECENT = 4
# How many programs one signature keeps, for different values of the flags that it watches.
_VERSIONS = 16
# After this many traces in a row that cannot be used again, the user is told.
_PATIENCE = 3


class Jitted(Wrapper):
    def __init__(
        self, function: Function, places: tuple[Place, ...], is_method: bool = False
    ) -> None:
        super().__init__(function)
        self._places, self._is_method = places, is_method
        self._traced: BoundedCache[list[Traced]] = BoundedCache(512)
        self._has_state, self._wasted, self._budget = False, 0, MatrixBudget()
        self._recent: tuple[Dispatcher, ...] = ()
        WATCH.compiled.add(self)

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
        return self._call_slowly(
            Call(self.__wrapped__, args, kwargs, self._places, self._is_method)
        )

    def clear_cache(self) -> None:
        """Drop all compiled code, so that the next call traces again."""
        self._traced.clear()
        self._budget = MatrixBudget()
        self.forget_shortcuts()

    def forget_shortcuts(self) -> None:
        self._recent = ()

    def _call_slowly(self, this: Call) -> Any:
        # Within another function's capture, state is that function's to record.
        is_nested = STATE.scope is not None
        if is_nested and (self._has_state or any(this.signature.kinds)):
            return this.inline()
        # A debugger needs a trace of its own, in which each step backward knows its line.
        versions = [] if WATCH.watcher else self._traced.get(this.signature, [])
        usable = (each for each in versions if each.plan.is_pure or not is_nested)
        traced = next((each for each in usable if not each.failed(this.leaves)), None)
        if traced is None:
            try:
                self._log(this, versions)
                staged, plan = this.stage("jit", pure=is_nested)
            except StateTouched:
                self._has_state = True
                return self._call_slowly(this)
            plan.check_apart(this.leaves)
            if any(map(is_traced, staged.captured)) or not plan.is_reusable or WATCH.watcher:
                return self._call_once(this, staged, plan)
            traced = self._remember(this, staged, plan)
        if traced.dispatcher is None and not this.is_traced():
            traced.dispatcher = make_dispatcher(
                this.structure, this.static_tests(), traced.guards, traced.entry(), traced.structure
            )
        if traced.dispatcher is not None and traced.dispatcher not in self._recent:
            self._recent = (traced.dispatcher, *self._recent[: _RECENT - 1])
        return traced.structure.unflatten(traced.run(this))

    def pure_program(self, this: Call, name: str) -> tuple[Program, list[Any]]:
        """For a transform that works on the IR itself: the program that a call is traced to, and
        the variables that it reads after the call's own arrays."""
        versions = self._traced.get(this.signature, [])
        traced = next((each for each in versions if not each.failed(this.leaves)), None)
        if traced is None:
            self._log(this, versions)
            staged, plan = this.stage(name)
            for x in staged.captured:
                x.exported_value(name, "Call it outside jit, grad and vmap.")
            if plan.changes or not plan.is_reusable:
                raise located(ValueError, f"{name} needs a function that changes no variable.")
            traced = self._remember(this, staged, plan)
        return traced.program, [address.find(this.leaves) for address in traced.plan.inputs]

    def _call_once(self, this: Call, staged: Staged, plan: Plan) -> Any:
        """For a trace that closes over values of a running transform, or that made new state."""
        program = staged.program
        if plan.is_reusable:
            program = program.replace(compiler=compile_program)
        else:
            self._wasted += 1
            if self._wasted == _PATIENCE:
                problem = f"{self._name} is traced again at every call, because it stores a new "
                advice = "Return that variable, or write into an existing one with assign or copy_."
                warnings.warn(
                    located(RuntimeWarning, problem + "variable outside.", advice), stacklevel=4
                )
        with np.errstate(all="ignore"):
            outputs = call(program, [*staged.captured, *plan.operands(this.leaves)])
        return staged.structure.unflatten(plan.finish(outputs, this.leaves))

    def _remember(self, this: Call, staged: Staged, plan: Plan) -> Traced:
        roots = (self.__wrapped__, *this.static.values(), *this.structure.classes())
        traced = Traced(staged, plan, rebinding_guards(*roots), this.leaves)
        forget = partial(_forget, weakref.ref(self), this.signature)
        for place, key in this.signature.static:
            if type(key) is int:  # Known by its id, which must not outlive the object.
                value = this.static[place]
                can_watch = type(value).__weakrefoffset__
                traced.watchers.append(weakref.ref(value, forget) if can_watch else value)
        earlier = self._traced.get(this.signature, [])
        kept = [each for each in earlier if all(guard.holds() for guard in each.guards)]
        if len(kept[: _VERSIONS - 1]) < len(earlier):
            self._recent = ()
        self._traced.store(this.signature, [traced, *kept[: _VERSIONS - 1]])
        for signature in self._budget.spend(this.signature, this.matrices):
            self._traced.pop(signature, None)
        self._wasted = 0
        return traced

    @property
    def _name(self) -> str:
        return str(getattr(self, "__qualname__", self))

    def _log(self, this: Call, versions: Sequence[Traced]) -> None:
        if is_logging_compiles():
            reason = versions and versions[0].failed(this.leaves)
            reason = reason or this.difference(next(reversed(list(self._traced)), None))
            print(f"fgrad: compiling {self._name} because {reason}", file=sys.stderr)


def _forget(owner: weakref.ref[Jitted], signature: Signature, _: Any) -> None:
    jitted = owner()
    if jitted is not None:
        jitted._traced.pop(signature, None)
        jitted._recent = ()


@overload
def jit(
    fun: Callable[Parameters, Result],
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
) -> Callable[Parameters, Result]: ...
@overload
def jit(
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]: ...
def jit(
    fun: Any = MISS,
    *,
    static_argnums: Any = None,
    static_argnames: Any = None,
    donate_argnums: Any = None,
    donate_argnames: Any = None,
) -> Any:
    """Compile `fun`, loops and branches included, into one native function.

    It is traced again for new shapes, dtypes, tree structures or static values, and when a global
    or closure variable that it names is rebound. Static arguments are hashable Python values, on
    which `fun` may branch; all others are arrays, numbers or trees of them. `fun` may also read
    and change variables, modules and optimizers, whether it is passed them or closes over them.
    `donate_argnums` and `donate_argnames` permit reuse of an argument's memory, as in JAX; fgrad
    never takes that up, so the argument stays valid.
    """
    if fun is MISS:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    return Jitted(fun, static_places(fun, static_argnums, static_argnames))
