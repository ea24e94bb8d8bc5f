"""`jit`: trace a function once for each signature, compile it, and find that code again quickly."""

from __future__ import annotations

import inspect
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import MethodType
from typing import Any, overload

import numpy as np

from fgrad.compiler import compile_program, entry_point
from fgrad.core import tree
from fgrad.core.array import Array, Tracer
from fgrad.core.capture import StateTouched
from fgrad.core.conversion import borrow, contiguous
from fgrad.core.devices import CPU, GPUS, device_of, is_traced
from fgrad.core.errors import located
from fgrad.core.ir import Program
from fgrad.core.staging import Staged
from fgrad.core.stateful import Stateful
from fgrad.core.threads import cached_property
from fgrad.core.tracing import STATE, BoundedCache, call, must_record
from fgrad.core.types import ArrayType
from fgrad.core.watching import WATCH, is_logging_compiles
from fgrad.transforms.dispatch import MISS, Dispatcher, make_dispatcher
from fgrad.transforms.guards import Guard, rebinding_guards
from fgrad.transforms.matrices import MatrixBudget, with_fixed_matrices
from fgrad.transforms.signatures import Call, Place, Signature, is_array
from fgrad.transforms.state import Plan, stage_with_state
from fgrad.transforms.state_entry import StateEntry
from fgrad.transforms.wrapper import Parameters, Result, Transformed, Wrapper

Function = Callable[..., Any]

# How many signatures a call tries directly, before it pays to flatten and hash its arguments.
_RECENT = 4
# How many programs one signature keeps, for different values of the flags that it watches.
_VERSIONS = 16
# After this many traces in a row that cannot be used again, the user is told.
_PATIENCE = 3


class _Traced:
    """What one signature was traced to."""

    def __init__(
        self, staged: Staged, plan: Plan, guards: list[Guard], leaves: Sequence[Any]
    ) -> None:
        self.program = staged.program.replace(compiler=compile_program)
        self.structure, self.plan, self.guards = staged.structure, plan, guards
        self.types = plan.types
        self.constants = staged.captured  # The arrays on a GPU that it closes over.
        self.devices = self.devices_of(leaves)
        self.dispatcher: Dispatcher | None = None
        self.watchers: list[Any] = []

    @cached_property
    def compiled(self) -> Function:
        return entry_point(self.program, self.types)

    def devices_of(self, leaves: Sequence[Any]) -> dict[int, str]:
        """By position, those of the inputs that are on a GPU."""
        inputs = [*leaves, *[address.find(leaves) for address in self.plan.inputs]] if GPUS else []
        return {n: device for n, device in enumerate(map(device_of, inputs)) if device != CPU}

    def failed(self, leaves: Sequence[Any]) -> str | None:
        """Why this cannot serve a call that has its signature, if it cannot."""
        reason = ", ".join(guard.name for guard in self.guards if not guard.holds())
        reason = reason or self.plan.failed(leaves) or ""
        for address, type in zip(self.plan.inputs, self.types[len(leaves) :]):
            if not reason and address.find(leaves)._array_type() is not type:
                reason = f"a variable that it reads is no longer {type}"
        if not reason and self.devices_of(leaves) != self.devices:
            reason = "an array that it reads is on another device"
        return reason or None

    def run(self, this: Call) -> list[Any]:
        plan = self.plan
        plan.settle(this.leaves)
        operands = this.arrays if plan.is_pure else plan.operands(this.leaves)
        is_plain = not any(isinstance(x, Tracer) for x in (*self.constants, *operands))
        if is_plain and not must_record(self.program):
            return plan.finish(self.compiled(*map(contiguous, operands)), this.leaves)
        return plan.finish(
            call(self.program, [*self.constants, *plan.operands(this.leaves)]), this.leaves
        )

    def record(self, *leaves: Any) -> list[Any] | None:
        """The entry point of a call that becomes one node on the tape, or runs on a GPU."""
        kinds = [type(x) if isinstance(x, Stateful) else None for x in leaves]
        if STATE.scope is not None or kinds != self.plan.kinds or not all(map(is_array, leaves)):
            return None
        if self.plan.failed(leaves):
            return None
        operands = self.plan.operands(leaves)
        if [x.type for x in operands] != self.types:
            return None
        if GPUS and self.devices_of(leaves) != self.devices:
            return None
        return self.plan.finish(call(self.program, self.constants + operands), leaves)

    def entry(self) -> Function:
        program, direct = self.program, self._direct_entry()
        if not program.has_effect:
            return direct
        return lambda *leaves: None if must_record(program) else direct(*leaves)

    def _direct_entry(self) -> Function:
        if self.plan.is_differentiable or self.constants or self.devices:
            return self.record
        if self.plan.is_pure and not any(self.plan.revivers):
            return self.compiled
        return StateEntry(self.plan, partial(entry_point, self.program, self.types)).call


class Jitted(Wrapper):
    def __init__(
        self, function: Function, places: tuple[Place, ...], is_method: bool = False
    ) -> None:
        super().__init__(function)
        self._places, self._is_method = places, is_method
        self._traced: BoundedCache[list[_Traced]] = BoundedCache(512)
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

    def _remember(self, this: Call, staged: Staged, plan: Plan) -> _Traced:
        roots = (self.__wrapped__, *this.static.values(), *this.structure.classes())
        traced = _Traced(staged, plan, rebinding_guards(*roots), this.leaves)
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

    def _log(self, this: Call, versions: Sequence[_Traced]) -> None:
        if is_logging_compiles():
            reason = versions and versions[0].failed(this.leaves)
            reason = reason or this.difference(next(reversed(list(self._traced)), None))
            print(f"fgrad: compiling {self._name} because {reason}", file=sys.stderr)


def _forget(owner: weakref.ref[Jitted], signature: Signature, _: Any) -> None:
    jitted = owner()
    if jitted is not None:
        jitted._traced.pop(signature, None)
        jitted._recent = ()


def static_places(function: Function, numbers: Any, names: Any) -> tuple[Place, ...]:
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


def _make_ir(fun: Function, args: Any, kwargs: Any, places: tuple[Place, ...]) -> Program:
    return Call(fun, args, kwargs, places).stage("make_ir")[0].program


def make_ir(fun: Function, static_argnums: int | Sequence[int] = ()) -> Callable[..., Program]:
    """Make a function that returns the program that `fun` traces to. Print it to read it."""
    return Transformed(_make_ir, fun, static_places(fun, static_argnums, ()))


def eval_shape(fun: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The shape and dtype of each of `fun`'s outputs, without computing anything.

    An argument may be an array, or a result of an earlier `eval_shape`.
    """
    leaves, structure = tree.flatten(with_fixed_matrices((args, kwargs)))

    def flat(*arrays: Array) -> Any:
        positional, keywords = structure.unflatten(arrays)
        return fun(*positional, **keywords)

    types = [x if isinstance(x, ArrayType) else borrow(x).type for x in leaves]
    staged, plan = stage_with_state(flat, leaves, types, "eval_shape")
    return staged.structure.unflatten(staged.program.output_types[: len(plan.revivers)])
