"""`find_nans`: run every program one equation at a time, and note the line behind each NaN.

So that it costs nothing otherwise, the watcher stands in for three methods only while it is on.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import EagerTrace, Trace, Tracer
from fgrad.core.conversion import as_array, is_sparse
from fgrad.core.errors import Source, located, user_source, within
from fgrad.core.graph import Node
from fgrad.core.ir import Atom, Literal, Program
from fgrad.core.stateful import Stateful
from fgrad.core.threads import fork_safe_lock
from fgrad.core.tracing import STATE
from fgrad.core.watching import WATCH
from fgrad.debug.origins import Origins, Place
from fgrad.debug.printing import callback
from fgrad.primitives.elementwise import accumulate
from fgrad.transforms.callbacks import is_numeric
from fgrad.transforms.tape import KNOWN, backward, check_saved
from fgrad.transforms.wrapper import Transformed, Wrapper

Function = Callable[..., Any]


class _Here(threading.local):
    source: Source | None = None  # Of the equation or the node that is running.
    caller: Source | None = None  # The user's innermost line when that began.
    steps: tuple[tuple[str, int], ...] = ()
    searches = 0  # How many are open in this thread.


_HERE = _Here()


def _source() -> Source | None:
    """A newer line of the user's is in a custom rule, a hook or a callback, and says more."""
    line = user_source()
    return within(None if line == _HERE.caller else line, _HERE.source)


def _place() -> Place:
    return Place(_source(), _HERE.steps)


@contextmanager
def _at(place: Place, caller: Source | None) -> Iterator[None]:
    before = _HERE.source, _HERE.steps, _HERE.caller
    _HERE.source, _HERE.steps, _HERE.caller = *place, caller
    try:
        yield
    finally:
        _HERE.source, _HERE.steps, _HERE.caller = before


_make_node = Node.__init__


def _make_placed_node(node: Node, *fields: Any) -> None:
    _make_node(node, *fields)
    node.place = _place()


def _interpreter(program: Program) -> Function:
    def run(*values: Any) -> Sequence[Any]:
        watcher = WATCH.watcher  # Whoever kept this function may call it after the search.
        return watcher.interpret(program, values) if watcher else program.run(*values)

    return run


_STAND_INS = [
    (Program, "run", property(_interpreter)),
    (EagerTrace, "bind", Trace.bind),
    (Node, "__init__", _make_placed_node),
]


class Watcher:
    def __init__(self) -> None:
        self.origins, self.searches = Origins(), 0
        self.originals = [(owner, name, vars(owner)[name]) for owner, name, _ in _STAND_INS]

    def is_searching(self) -> bool:
        return _HERE.searches > 0

    def steps(self, loop: str, numbers: Iterable[int]) -> Iterator[int]:
        outer = _HERE.steps
        try:
            for number in numbers:
                _HERE.steps = (*outer, (loop, number))
                yield number
        finally:
            _HERE.steps = outer

    def interpret(self, program: Program, operands: Sequence[Any]) -> tuple[Any, ...]:
        values: dict[Atom, Any] = dict(zip(program.inputs, operands))
        outer, caller = _source(), user_source()

        def read(atom: Atom) -> Any:
            return atom.value if isinstance(atom, Literal) else values[atom]

        for equation in program.equations:
            primitive, inputs, outputs, params, source = equation
            given = list(map(read, inputs))
            with _at(Place(within(source, outer), _HERE.steps), caller), np.errstate(all="ignore"):
                if equation.subprograms():
                    results = primitive.numpy(*given, **params)
                    results = results if primitive.multiple_outputs else [results]
                else:
                    results = self.origins.run(primitive, params, given, _place)
            values.update(zip(outputs, results))
        return tuple(map(read, program.outputs))

    def backward(self, seeds: Any, attend: Function | None, release: bool) -> dict[Node, Any]:
        """The tape's backward pass, in which each node runs as the line that made it."""
        outer = _place()
        infinities: dict[Node, Any] = {}

        def summable(parent: Node, share: Any) -> Any:
            """The tape adds shares with NumPy alone, where opposite infinities would go unseen."""
            if type(share) not in KNOWN or not np.isinf(share).any():
                return share
            pair = infinities.get(parent, np.zeros_like(share)), share
            (total,) = self.origins.run(accumulate, {}, pair, _place)
            infinities[parent] = total
            return np.where(np.isnan(total), total, share)[()]

        def watched(node: Node, cotangent: Any) -> Sequence[Any]:
            source, steps = getattr(node, "place", outer)
            # This holds until the next node, and so while the shares are added up.
            _HERE.source, _HERE.steps = source and source._replace(backward=True), steps
            return list(map(summable, node.parents, (attend or _pull)(node, cotangent)))

        watched.is_watched = True  # type: ignore[attr-defined]
        staging: Any = STATE.staging
        is_recorded = getattr(staging, "locate", None) is user_source
        with _at(outer, user_source()):
            try:
                if is_recorded:
                    staging.locate = _source
                return backward(seeds, watched, -math.inf, release)
            finally:
                if is_recorded:
                    staging.locate = user_source

    def check(self, result: Any) -> None:
        """Raise, as soon as this tree has values, if it holds a NaN made under the watch."""
        if self.is_searching():
            leaves = [x.tocoo().data if is_sparse(x) else x for x in tree.flatten(result)[0]]
            callback(self.origins.check, *filter(is_numeric, leaves))


def _pull(node: Node, cotangent: Any) -> Any:
    check_saved(node)
    return node.derivative.pull(node.residuals, cotangent)


_lock = fork_safe_lock()


def _switch(methods: Iterable[tuple[type, str, Any]], watcher: Watcher | None) -> None:
    for owner, name, method in methods:
        setattr(owner, name, method)
    WATCH.attach(watcher)


def start_search() -> Watcher:
    with _lock:
        watcher: Watcher = WATCH.watcher or Watcher()
        if not watcher.searches:
            _switch(_STAND_INS, watcher)
        watcher.searches += 1
        _HERE.searches += 1
        return watcher


def end_search() -> None:
    with _lock:
        WATCH.watcher.searches -= 1
        _HERE.searches -= 1
        if not WATCH.watcher.searches:
            _switch(WATCH.watcher.originals, None)


def _visible(is_transformed: bool, argument: Any) -> Any:
    """NumPy would compute on its own arrays unseen. A transform may need a number as it is."""
    kinds = (np.ndarray, np.inexact) if is_transformed else (np.ndarray, np.inexact, float)
    leaves, structure = tree.flatten(argument)
    hidden = [isinstance(x, kinds) and is_numeric(x) for x in leaves]
    if not any(hidden):
        return argument
    return structure.unflatten(as_array(x) if flag else x for x, flag in zip(leaves, hidden))


def _find_nans(fun: Function, args: Any, kwargs: Any) -> Any:
    leaves = tree.flatten((args, kwargs))[0]
    is_traced = any(isinstance(x, Tracer) and not isinstance(x, Stateful) for x in leaves)
    if (is_traced or STATE.abstract) and not _HERE.searches:
        problem = "find_nans must be the outermost transform, or it would miss some of the work."
        raise located(TypeError, problem, "Write find_nans(jit(grad(f))), not jit(find_nans(...)).")
    visible = partial(_visible, isinstance(fun, Wrapper))
    watcher = start_search()
    try:
        result = fun(*map(visible, args), **{name: visible(x) for name, x in kwargs.items()})
        watcher.check(result)
        return result
    finally:
        end_search()


def find_nans(fun: Function) -> Function:
    """Make a function like `fun` that raises `NanError` if its result has a NaN that it made.

    The error names the line and the operation that made the first such NaN, the pass, and the step
    of each loop. A `backward()` inside `fun` checks its loss and its gradients too. NaNs that came
    in as data, or that `where` discards, are not errors. Nothing is compiled, so it runs slowly.
    """
    return Transformed(_find_nans, fun)
