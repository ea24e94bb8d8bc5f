"""A variable's place in the graph and its `grad`, and how `jit` captures both."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any, Self

from fgrad.core.array import Array, Tracer
from fgrad.core.capture import PRESENT, Address, Capture, here
from fgrad.core.conversion import contiguous
from fgrad.core.devices import GPUS, device_of
from fgrad.core.errors import located
from fgrad.core.graph import Node
from fgrad.core.memory import Memory, rewire
from fgrad.core.stateful import Change
from fgrad.facade import views
from fgrad.facade.history import GradFn, notes_of
from fgrad.facade.holder import Holder, contents
from fgrad.facade.modes import set_grad_enabled
from fgrad.facade.sparse import SparseRows
from fgrad.transforms.cotangents import wrapped
from fgrad.transforms.transfers import follow

# The `grad` of a stand-in, until the traced function reads or sets it.
_UNREAD = object()
_COMPUTED = "computed"


class HookHandle:
    """`remove()`, or leaving a `with` block, takes the hook away."""

    def __init__(self, node: Node, hook: Callable[[Any], Any]) -> None:
        self.notes, self.hook = notes_of(node), partial(hook)  # Distinct, if it is added twice.
        self.is_on_leaf = node.derivative is None
        self._set((*self.notes.hooks, self.hook))

    def remove(self) -> None:
        self._set(tuple(hook for hook in self.notes.hooks if hook is not self.hook))

    def _set(self, hooks: tuple[Callable[[Any], Any], ...]) -> None:
        self.notes.hooks = hooks
        if self.is_on_leaf:
            rewire()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Differentiable(Holder):
    """`_grad` is None, `SparseRows`, a variable, or an array that becomes one when it is read."""

    _leaf: Node | None = None  # Kept while it is frozen, with its hooks.
    _origin: tuple[Capture, Address, Any]  # Of a stand-in.
    _first_grad: Any = _UNREAD
    _first_memory: Memory
    _was_leaf = False

    _refresh = views.refresh

    @property
    def requires_grad(self) -> bool:
        return self._current()._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        x = self._current()
        if (x._node is not None) != bool(wanted):
            x._rewire()
        if x._node is not None and x._node.derivative is not None:
            if not wanted:
                problem = "you can only change requires_grad flags of leaf variables."
                raise located(RuntimeError, problem, "Use detach() for a constant.")
        elif not wanted:
            x._node = None
        elif not x._type.inexact:
            problem = "Only variables of floating point and complex dtype can require gradients"
            raise located(RuntimeError, f"{problem}, not {x._type}.")
        else:
            x._node = x._leaf = x._leaf or Node(None, weakref.ref(x), ())
            x._base = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded operation made it. `backward` fills in the `grad` of leaves."""
        node = self._current()._node
        return node is None or node.derivative is None

    @property
    def grad_fn(self) -> Any:
        node = self._current()._node
        return None if node is None or node.derivative is None else GradFn(node)

    def _tracked_node(self, action: str) -> Node:
        node = self._current()._node
        if node is None:
            raise located(RuntimeError, f"cannot {action} a variable that does not require grad.")
        return node

    def retain_grad(self) -> None:
        """Make `backward` fill in `grad` although this is no leaf."""
        node, x = self._tracked_node("retain_grad on"), here(self)
        if node.derivative is not None and not x.retains_grad:
            notes_of(node).keepers += (weakref.ref(x),)

    @property
    def retains_grad(self) -> bool:
        x = self._current()
        return bool(x._node and x._node.notes and any(k() is x for k in x._node.notes.keepers))

    def register_hook(self, hook: Callable[[Any], Any]) -> HookHandle:
        """Call `hook(gradient)` in each backward pass. What it returns replaces the gradient."""
        return HookHandle(self._tracked_node("register a hook on"), hook)

    @property
    def grad(self) -> Any:
        return here(self)._own_grad()

    @grad.setter
    def grad(self, gradient: Any) -> None:
        x = here(self)
        if gradient is not None and not isinstance(gradient, SparseRows):
            if not isinstance(gradient, Holder):
                gradient = x.result_class(gradient)
            if gradient._type is not x._type:
                problem = f"cannot assign a gradient of type {gradient._type} to a {x._type}."
                raise located(RuntimeError, problem, "Its size and dtype must be the same.")
        x._grad = gradient

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    def _own_grad(self) -> Any:
        gradient = self._grad
        if gradient is _UNREAD:
            capture, address, real = self._origin
            if isinstance(real._grad, SparseRows):
                problem = "a compiled function cannot read a sparse gradient from an earlier call."
                raise located(RuntimeError, problem, "Call zero_grad() before backward().")
            found = None if real._grad is None else PRESENT
            capture.require("a `grad` was set or cleared", address, attrgetter("_grad"), found)
            if found is not None:
                part = address._replace(part=Differentiable._own_grad)
                found = capture.adopt(capture.outside(real._own_grad), part)
            gradient = self._grad = self._first_grad = found
        elif isinstance(gradient, Array) and not isinstance(gradient, Holder):
            gradient = self._grad = self.result_class.wrap(gradient)
        return gradient

    def _accumulate(self, gradient: Any) -> None:
        if GPUS and isinstance(gradient, Array):
            with set_grad_enabled(isinstance(gradient, Holder)):
                gradient = follow(gradient, device_of(self))
        earlier = None if self._grad is None else self._own_grad()
        if earlier is None:
            self._put_grad(gradient)
        elif isinstance(earlier, SparseRows) and isinstance(gradient, SparseRows):
            self._grad = earlier.joined(gradient)
        else:
            dense = [x.to_dense() if isinstance(x, SparseRows) else x for x in (earlier, gradient)]
            if isinstance(gradient, Holder) or isinstance(earlier, SparseRows):
                with set_grad_enabled(True):
                    self._put_grad(Holder.plain_class.wrap(dense[0]) + dense[1])
            else:
                views.overwrite(here(earlier), contents(earlier._payload() + dense[1])[0])

    def _put_grad(self, gradient: Any) -> None:
        is_variable = type(gradient) is not Array and isinstance(gradient, Holder)
        self._grad = self.result_class.wrap(gradient) if is_variable else gradient

    # What `jit` needs.

    def _tracking(self) -> Any:
        """None if it needs no gradient, and otherwise a leaf's hooks."""
        if self._base is not None:
            self._fetch()
        node = self._node
        if node is None:
            return None
        return _COMPUTED if node.derivative else node.notes.hooks if node.notes else ()

    def _is_tracked(self) -> bool:
        return self.requires_grad

    def _fetch(self) -> Any:
        memory = self._memory
        if memory is not None and self._seen != memory.stamp:
            if memory.shared:
                return views.from_memory(self)
            self._refresh()
        return self._value

    def _settle(self) -> None:
        if not isinstance(self._fetch(), Tracer) and not (self._memory and self._memory.shared):
            self._value = contiguous(Array(self._value, self._type)).value
            if self._memory is not None and self._steps is None:
                self._memory.value = self._value

    def _footprint(self) -> Any:
        return self._memory or id(self)

    def _pin(self) -> Memory | None:
        memory = self._own_memory()
        memory.pinned = True
        if memory.shared or self._steps is not None or isinstance(memory.value, Tracer):
            return None
        self._value, self._seen = None, -1  # Or else it would keep the old value alive.
        return memory

    def _stand_in(self, value: Array, capture: Capture, address: Address) -> Self:
        twin, tracking = self._make(value, self._type), self._tracking()
        name, read = "`requires_grad` or a hook changed", type(self)._tracking
        # A view may join a graph when something is written to its base.
        capture.require(name, address, read, tracking, is_wiring=self._base is None)
        twin._first_memory = twin._own_memory()
        twin._grad, twin._origin = _UNREAD, (capture, address, self)
        if tracking is _COMPUTED:
            twin._node = Node(None, None, ())
        elif tracking is not None:
            twin.requires_grad = twin._was_leaf = True
            notes_of(twin._node).hooks = tracking  # type: ignore[arg-type]
        return twin

    def _changes(self, value: Array | None) -> Iterable[Change]:
        is_leaf = self._node is not None and self._node is self._leaf
        if value is None:
            yield Change(partial(Differentiable._restart, is_leaf=is_leaf), self._payload())
        else:
            first, is_recorded = self._first_memory, self._node is not None and not self.is_leaf
            is_moved = self._memory is not first or self._steps is not None
            if first.version:
                # Not `_payload()`, which would go on to tie the new value to the old graph.
                new = self if is_recorded and not is_moved else wrapped(first.value, first.type)
                yield Change(Differentiable._store, new, writes_memory=True)
            if is_moved:
                yield Change(Differentiable._become, self._payload())
            if self._node is None if self._was_leaf else is_leaf:
                yield Change(partial(_set_requires_grad, is_leaf))
        if self._grad is not _UNREAD and self._grad is not self._first_grad:
            yield Change(Differentiable._put_grad, self._grad, sets="_grad")

    def _store(self, new: Any) -> None:
        if type(new) is Array:
            views.overwrite(self, new.value)
        else:
            with set_grad_enabled(isinstance(new, Holder) and new._is_tracked()):
                views.assign(self, new)

    def _become(self, new: Array) -> None:
        self._rewire()
        self._hold(*contents(new)[:2])
        self._steps, self._base, self._seen = None, None, 0

    def _restart(self, new: Array, is_leaf: bool) -> None:
        self._become(new)
        self._born, self._grad, self._node = None, None, self._leaf if is_leaf else None
        for name in ("_origin", "_first_grad", "_first_memory"):
            vars(self).pop(name, None)

    def _reviver(self) -> Callable[[Array], Any]:
        return self.result_class.wrap  # type: ignore[no-any-return]


def _set_requires_grad(wanted: bool, x: Differentiable, _: None) -> None:
    x.requires_grad = wanted
