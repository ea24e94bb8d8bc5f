"""`Session`: the values of a graph's variables, and the plans that it has run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from fgrad.compat import graph as lazy
from fgrad.compat.tf1 import errors
from fgrad.compat.tf1._graph import DEFAULTS, Graph, get_default_graph, pushed
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._tensor import IndexedSlices, Operation, Summary, Tensor
from fgrad.core import tree
from fgrad.core.errors import located
from fgrad.core.tracing import BoundedCache

_MOST_PLANS = 512


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class GPUOptions(SimpleNamespace):
    """There is no GPU for these to apply to."""


class ConfigProto(SimpleNamespace):
    """Hints about devices and threads, which change no result. FGRAD_THREADS sets the threads."""

    def __init__(self, **hints: Any) -> None:
        super().__init__(**{"gpu_options": GPUOptions(), **hints})


def _element(graph: Graph, key: Any, role: str) -> Any:
    try:
        return graph.as_graph_element(key)
    except (TypeError, ValueError, KeyError) as error:
        kind = TypeError if isinstance(error, TypeError) or role != "Fetch argument" else ValueError
        raise kind(f"{role} {key!r} cannot be interpreted as a Tensor: {error.args[0]}") from None


class _Plan(lazy.Plan):
    def __init__(self, graph: Graph, fetches: Sequence[Any], feeds: Sequence[Any]) -> None:
        self.fetched = [_element(graph, x, "Fetch argument") for x in fetches]
        self.fed = [_element(graph, x, "The feed_dict key") for x in feeds]
        for x in self.fed:
            if not isinstance(x, Tensor) or x.node.dtype is None:
                raise located(TypeError, f"The feed_dict key {x!r} is not a Tensor of numbers.")
        # An operation is run for its effect, so its value need not be returned.
        nodes = [x.node if isinstance(x, Tensor) else lazy.group([x.node]) for x in self.fetched]
        super().__init__(nodes, [x.node for x in self.fed])
        self.dtypes = [x.node.dtype for x in self.fed]
        self.has_values = [node.dtype is not None for node in nodes]
        self.others = [None if isinstance(x, Operation) else x.text for x in self.fetched]
        if graph.initializers.isdisjoint(self.nodes):  # One initializer may read what another set.
            self._put_assignments_last()

    def _put_assignments_last(self) -> None:
        """Whatever is not made to wait for an assignment reads the values from before the run."""
        late = set[lazy.Node]()
        for node in self.nodes:
            assigns = any(variable.default is None for variable in node.writes)
            if assigns or not late.isdisjoint(node.inputs + node.after):
                late.add(node)
        self.nodes.sort(key=late.__contains__)

    def check(self, feeds: Sequence[Any]) -> None:
        for x, value in zip(self.fed, feeds):
            if not lazy.fits(x.node.shape, value.shape):
                raise located(
                    ValueError,
                    f"Cannot feed value of shape {value.shape} for Tensor '{x.name}', "
                    f"which has shape '{x.shape}'",
                )

    def converted(self, values: Any) -> list[Any]:
        try:
            return list(map(np.asarray, values, self.dtypes))
        except (NotImplementedError, TypeError, ValueError, OverflowError):
            return list(map(feed_value, self.fed, values))


def feed_value(x: Tensor, value: Any) -> Any:
    if isinstance(value, Tensor):
        problem = f"The value of a feed cannot be a tf.Tensor object, but '{x.name}' got {value!r}."
        raise located(TypeError, problem, "Feed numbers, lists or NumPy arrays.")
    try:
        return np.asarray(value, x.node.dtype)
    except (NotImplementedError, TypeError, ValueError, OverflowError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise located(kind, f"Cannot feed Tensor '{x.name}': {error}") from None


def _flat_feeds(feed_dict: dict[Any, Any]) -> dict[Any, Any]:
    """A key may be a nested tuple of tensors, such as the state of a recurrent cell."""
    flat, pending = {}, list(feed_dict.items())
    while pending:
        key, value = pending.pop()
        if isinstance(key, tuple):
            pending += zip(key, value, strict=True)
        else:
            flat[key] = value
    return flat


def uninitialized(name: str) -> errors.OpError:
    problem = f"Attempting to use uninitialized value {name}"
    advice = "Run tf.global_variables_initializer(), made after the variables and the optimizer."
    return op_error(errors.FailedPreconditionError, problem, advice)


def op_error(
    kind: type[errors.OpError], problem: str, *advice: str, **where: Any
) -> errors.OpError:
    return kind(None, None, str(located(Exception, problem, *advice, **where)))


def _translated(error: lazy.GraphError, graph: Graph) -> errors.OpError:
    node = error.node
    if isinstance(error, lazy.Uninitialized):
        made = uninitialized(node.name)
    elif isinstance(error, lazy.Unfed):
        problem = (
            f"You must feed a value for placeholder tensor '{node.name}' with dtype {node.dtype} "
            f"and shape {node.shape}"
        )
        made = op_error(errors.InvalidArgumentError, problem, source=node.source)
    else:
        cause = str(error.__cause__).partition("\n")[0]
        given = ", ".join(repr(x.name) for x in node.inputs)
        problem = f"'{node.name}' failed on {given or 'no inputs'}: {cause}"
        made = op_error(errors.InvalidArgumentError, problem, source=node.source)
    made.op = graph.operations.get(node.name)
    return made


class Session:
    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        unsupported("Session", target=target or None)
        self.graph = graph or get_default_graph()
        self._store: lazy.Store | None = {}
        self._plans: BoundedCache[_Plan] = BoundedCache(_MOST_PLANS)
        self._defaults = ExitStack()

    @property
    def store(self) -> lazy.Store:
        if self._store is None:
            raise located(RuntimeError, "Attempted to use a closed Session.")
        return self._store

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """The values of `fetches`, nested as they are. If it fails, no variable has changed."""
        if options is not None or run_metadata is not None:
            unsupported("Session.run", options=options, run_metadata=run_metadata)
        leaves, structure = tree.flatten(fetches, is_leaf=lambda x: x is None)
        feed_dict = feed_dict or {}
        key = (len(leaves), *leaves, *feed_dict)
        try:
            plan = self._plans.get(key)
        except TypeError:  # Such as an array among the fetches, which the plan will refuse.
            plan = None
        if plan is None:
            named = [
                _element(self.graph, x, "Fetch argument") if type(x) is str else x for x in leaves
            ]
            if any(isinstance(x, (IndexedSlices, Summary)) for x in named):
                found = zip(named, self.run(list(map(_in_parts, named)), feed_dict))
                return structure.unflatten(
                    [x.encoded(value) if isinstance(x, Summary) else value for x, value in found]
                )
            if any(isinstance(x, tuple) for x in feed_dict):
                return self.run(fetches, _flat_feeds(feed_dict))
            plan = _Plan(self.graph, leaves, list(feed_dict))
            self._plans.store(key, plan)
        feeds = plan.converted(feed_dict.values())
        try:
            results = iter(plan.run(self.store, feeds))
        except lazy.GraphError as error:
            raise _translated(error, self.graph) from error.__cause__
        except (IndexError, ZeroDivisionError, np.linalg.LinAlgError) as error:
            raise errors.InvalidArgumentError(None, None, str(error)) from None
        values = [next(results) if has else x for has, x in zip(plan.has_values, plan.others)]
        return structure.unflatten(
            [x[()] if type(x) is np.ndarray and not x.ndim else x for x in values]
        )

    def as_default(self) -> AbstractContextManager[Session]:
        return pushed(DEFAULTS.sessions, self)

    def close(self) -> None:
        self._store = None
        self._plans.clear()

    def __enter__(self) -> Self:
        self._defaults.enter_context(self.graph.as_default())
        self._defaults.enter_context(self.as_default())
        return self

    def __exit__(self, *_: object) -> None:
        self._defaults.close()
        self.close()


def _in_parts(x: Any) -> Any:
    if isinstance(x, IndexedSlices):
        return IndexedSlicesValue(x.values, x.indices, x.dense_shape)
    return [tensor for tensor, _ in x.parts] if isinstance(x, Summary) else x


class InteractiveSession(Session):
    """A session that is the default one until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._defaults.enter_context(self.as_default())
        if graph is not None:
            self._defaults.enter_context(graph.as_default())

    def close(self) -> None:
        self._defaults.close()
        super().close()
