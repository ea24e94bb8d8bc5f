"""Plans: one set of fetches and feeds, compiled for each set of shapes that it meets."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

from fgrad.compat.graph.derivatives import Tapes
from fgrad.compat.graph.evaluation import Run, ValueNeeded
from fgrad.compat.graph.inference import strong
from fgrad.compat.graph.nodes import Node, ancestors
from fgrad.compiler import backend, entry_point
from fgrad.core.array import Array
from fgrad.core.conversion import type_of
from fgrad.core.ir import Program
from fgrad.core.staging import StagingTrace
from fgrad.core.tracing import BoundedCache, abstract_values

# NumPy values that nothing else holds, since a run may change rows of one in place.
# Random streams have keys of their own.
Store = dict[Hashable, Any]

_MOST_VERSIONS = 256
# A shorter program gains less from compiling than a script that builds one at each step loses.
_LEAST_COMPILED_EQUATIONS = 4


def _uncompiled(program: Program) -> Callable[..., Any]:
    """Like `entry_point`: its results share no memory, and are None for other types."""

    def entry(*values: Any) -> Any:
        if tuple(map(type_of, values)) != program.input_types:
            return None
        with np.errstate(all="ignore"):
            return [np.array(x, order="C")[()] for x in program.run(*values)]

    return entry


class _Version:
    """A plan's program for one set of types.

    If tracing stopped for want of a value, it computes that value, and `then` has what follows.
    """

    def __init__(self, run: Run, outputs: Sequence[Array], is_complete: bool) -> None:
        written, patches = (run.written, run.patches) if is_complete else ({}, {})
        self.replaced, self.patched = [key for key in written if key not in patches], list(patches)
        changes = [*map(written.__getitem__, self.replaced), *chain(*patches.values())]
        program, _ = run.trace.finish([*outputs, *changes])
        self.read, self.count = tuple(run.inputs), len(outputs)
        self.presence, self.defaulted = tuple(run.presence.items()), run.defaulted
        self.then: BoundedCache[_Version] | None = None
        if not is_complete:
            self.then = BoundedCache(_MOST_VERSIONS)
        self.is_plain = is_complete and not self.presence
        self.program = program
        # A program of random streams alone is an initializer, which runs once.
        is_step = len(program.inputs) > len(run.defaulted)
        if is_step and len(program.equations) >= _LEAST_COMPILED_EQUATIONS and backend() != "numpy":
            self.entry = entry_point(program, program.input_types, range(len(program.outputs)))
        else:
            self.entry = _uncompiled(program)

    def attempt(self, store: Store, feeds: Sequence[Any]) -> Any:
        """The program's results, or None if it was traced for another store."""
        for variable in self.defaulted:
            if variable.key not in store and variable.default:
                store[variable.key] = variable.default()
        if any((key in store) != present for key, present in self.presence):
            return None
        if not all(key in store for key in self.read):
            return None
        return self.entry(*feeds, *map(store.__getitem__, self.read))


class Plan:
    """Computes `fetches`, given values for `feeds`, which may be any nodes.

    Nodes are computed in the order that they were made, and a variable is read when the node that
    uses it is computed. A variable that is fetched gives its value at the end of the run.
    `fixed` gives some nodes constant values.
    """

    def __init__(
        self, fetches: Sequence[Node], feeds: Sequence[Node], fixed: Mapping[Node, Any] = {}
    ) -> None:
        self.fetches, self.feeds, self.fixed = fetches, feeds, fixed
        self.given = {*feeds, *fixed}
        self.nodes = ancestors(fetches, self.given)
        self.versions: BoundedCache[_Version] = BoundedCache(_MOST_VERSIONS)
        self.recent: _Version | None = None

    def check(self, feeds: Sequence[Any]) -> None:
        """A dialect refuses feeds here. It is asked once for each set of shapes and dtypes."""

    def run(self, store: Store, feeds: Sequence[Any]) -> Sequence[Any]:
        """A NumPy value, which the caller may keep or change, for each fetch that has a dtype.

        `feeds` are NumPy values. The store changes only if the whole run succeeds.
        """
        version, results = self.recent, None
        try:
            if version is not None:
                try:
                    stored = [store[key] for key in version.read]
                except KeyError:
                    pass
                else:
                    results = version.entry(*feeds, *stored)
            if version is None or results is None:
                version, results = self._run_slowly(store, feeds)
        except (IndexError, ZeroDivisionError, np.linalg.LinAlgError):
            self._blame(store, feeds)
            raise
        if version.replaced:
            store.update(zip(version.replaced, results[version.count :]))
        if version.patched:
            patches = results[version.count + len(version.replaced) :]
            for key, indices, rows in zip(version.patched, patches[::2], patches[1::2]):
                store[key][indices] = rows
        return results[: version.count]  # type: ignore[no-any-return]

    def _run_slowly(self, store: Store, feeds: Sequence[Any]) -> tuple[_Version, Any]:
        key: Hashable = tuple([(x.shape, x.dtype) for x in feeds])
        versions, known = self.versions, list[Any]()
        while True:
            version = versions.get(key)
            results = version.attempt(store, feeds) if version else None
            if version is None or results is None:
                self.check(feeds)
                version = versions.store(key, _Version(*self._trace(store, feeds, known)))
                results = version.attempt(store, feeds)
                assert results is not None, "a value is not a NumPy array in native byte order"
            if version.then is None:
                self.recent = version if version.is_plain and not known else None
                return version, results
            known.append(results[0][()])
            versions, key = version.then, results[0].tobytes()

    def _blame(self, store: Store, feeds: Sequence[Any]) -> None:
        """A program does not know which node refused a value, so compute them one at a time."""
        self._trace(store, feeds, [], is_concrete=True)

    def _trace(
        self, store: Store, feeds: Sequence[Any], known: Sequence[Any], is_concrete: bool = False
    ) -> tuple[Run, Sequence[Array], bool]:
        with StagingTrace("the graph") as trace, ExitStack() as stack:
            if not is_concrete:
                stack.enter_context(abstract_values(trace))
            tapes = Tapes([x for x in self.nodes if x not in self.given], self.given, trace, stack)
            as_input = strong if is_concrete else lambda x: trace.new_input(type_of(x))
            run = Run(trace, tapes, store, known, as_input)
            given = {node: strong(value) for node, value in self.fixed.items()}
            given |= dict(zip(self.feeds, map(as_input, feeds)))
            values = {node: run.passed_on(node, x) for node, x in given.items()}
            try:
                run.evaluate(self.nodes, values)
                fetched = [run.value(x, values) for x in self.fetches if x.dtype is not None]
                outputs, is_complete = tapes.without(fetched), True
            except ValueNeeded as needed:
                outputs, is_complete = [needed.array], False
        return run, outputs, is_complete
