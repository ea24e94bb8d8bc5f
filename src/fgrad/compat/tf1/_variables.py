"""`Variable`, and the operations that assign to one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fgrad.compat import graph as lazy
from fgrad.compat.tf1._arrays import identity
from fgrad.compat.tf1._control import group
from fgrad.compat.tf1._graph import GraphKeys, get_collection, get_default_graph
from fgrad.compat.tf1._session import feed_value
from fgrad.compat.tf1._tensor import (
    Operation,
    Tensor,
    alike,
    convert_to_tensor,
    graph_of,
    named,
    of_kind,
    session_or_default,
)
from fgrad.compat.tf1._types import TensorShape
from fgrad.core.errors import located
from fgrad.learning.arguments import class_indices


class Variable(Tensor):
    """Each session has its own value of it, under its name."""

    node: lazy.Stored

    def __init__(
        self, initial_value: Any = None, trainable: bool | None = None, collections: Any = None,
        validate_shape: bool = True, caching_device: Any = None, name: str | None = None,
        *, dtype: Any = None, constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
    ) -> None:  # fmt: skip
        if initial_value is None:
            raise located(ValueError, "initial_value must be specified.")
        if not isinstance(collections, (list, tuple, set, type(None))):
            raise located(ValueError, "collections must be a list, tuple, or set.")
        graph = graph_of([initial_value])
        with (
            graph.as_default(),
            graph.control_dependencies(None),
            graph.name_scope(name or "Variable") as scope,
        ):
            given = initial_value() if callable(initial_value) else initial_value
            start = of_kind(convert_to_tensor(given, dtype, "initial_value"), "biufc", "Variable")
            if validate_shape and not start.shape.is_fully_defined():
                raise located(ValueError, f"initial_value must have a shape specified: {start}")
            node = lazy.Stored(
                scope[:-1], start.node.shape if validate_shape else None, start.node.dtype
            )
            super().__init__(Operation(graph, node, "VariableV2", scope), node)
            self.initial_value, self.constraint = start, constraint
            self.initializer = assign(self, start, validate_shape).op
        graph.initializers.add(self.initializer.node)
        self.trainable = trainable is None or bool(trainable)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        for key in dict.fromkeys(keys + [GraphKeys.TRAINABLE_VARIABLES] * self.trainable):
            graph.add_to_collection(key, self)

    def initialized_value(self) -> Tensor:
        """Its value if it has one by then, and otherwise its initial value."""
        choose = lambda run, initial: run.read(self.node) if run.has(self.node) else initial
        node = lazy.Node(choose, [self.initial_value.node], self.node.shape, self.node.dtype)
        return named(node, "Merge", graph=self.graph)

    def value(self) -> Tensor:
        return self

    def read_value(self) -> Any:
        return identity(self, "read")

    def eval(self, session: Any = None) -> Any:  # type: ignore[override]
        return session_or_default(session).run(self)

    def load(self, value: Any, session: Any = None) -> None:
        """Set the value in a session, without adding to the graph."""
        session, array = session_or_default(session), np.array(feed_value(self, value), order="C")
        session.graph.as_graph_element(self)
        if not lazy.fits(self.node.shape, array.shape):
            problem = f"Cannot feed value of shape {array.shape} for {self!r}."
            raise located(ValueError, problem)
        session.store[self.node.key] = array[()]

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None) -> Any:
        return assign(self, value, name=name)

    def assign_add(self, delta: Any, use_locking: bool = False, name: str | None = None) -> Any:
        return assign_add(self, delta, name=name)

    def assign_sub(self, delta: Any, use_locking: bool = False, name: str | None = None) -> Any:
        return assign_sub(self, delta, name=name)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}_ref>"

    __str__ = __repr__


@contextmanager
def at_root() -> Iterator[None]:
    """For variables whose names are given in full."""
    graph = get_default_graph()
    with graph.name_scope(None), graph.control_dependencies(None):
        yield


def _target(ref: Any) -> Variable:
    if not isinstance(ref, Variable):
        raise located(TypeError, f"only a tf.Variable can be assigned to, not {ref!r}.")
    return ref


def _assignment(type: str, ref: Variable, new: lazy.Node, name: str | None) -> Tensor:
    made = named(lazy.assign(ref.node, new), type, name, ref.graph)
    new.name, new.after = made.op.name, made.node.after
    return made


def _of_shape(ref: Variable, shape: lazy.PartialShape, value: Any) -> Any:
    if not lazy.fits(shape, TensorShape(value.shape).partial):
        problem = (
            f"Assign requires shapes to match, but {ref!r} got a value of shape {value.shape}."
        )
        raise located(ValueError, problem)
    return value


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: Any = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    ref = _target(ref)
    shape = None if validate_shape is False else ref.node.shape
    value = _of_shape(ref, shape, alike(ref, value)[1])
    known = value.shape.merge_with(shape).partial
    new = lazy.operation(lambda x: _of_shape(ref, shape, x), [value.node], shape=known)
    return _assignment("Assign", ref, new, name)


def _accumulation(type: str, combine: Callable[[Any, Any], Any]) -> Callable[..., Tensor]:
    def accumulate(
        ref: Any, value: Any, use_locking: Any = None, name: str | None = None
    ) -> Tensor:
        ref = _target(ref)
        value = _of_shape(ref, ref.node.shape, alike(ref, value)[1])
        function = lambda old, change: combine(old, _of_shape(ref, old.shape, change))
        new = lazy.operation(function, [ref.node, value.node], shape=ref.node.shape)
        return _assignment(type, ref, new, name)

    return accumulate


def _scattering(type: str, update: Callable[[Any, Any], Any]) -> Callable[..., Tensor]:
    def scatter(
        ref: Any, indices: Any, updates: Any, use_locking: Any = None, name: str | None = None
    ) -> Tensor:
        ref = _target(ref)
        with ref.graph.as_default():
            inputs = ref, of_kind(indices, "iu", type), alike(ref, updates)[1]
        function = lambda old, rows, x: update(old.at[class_indices(rows, len(old), "indices")], x)
        new = lazy.operation(function, [x.node for x in inputs])
        return _assignment(type, ref, new, name)

    return scatter


assign_add = _accumulation("AssignAdd", operator.add)
assign_sub = _accumulation("AssignSub", operator.sub)
scatter_update = _scattering("ScatterUpdate", lambda rows, x: rows.set(x))
scatter_add = _scattering("ScatterAdd", lambda rows, x: rows.add(x))
scatter_sub = _scattering("ScatterSub", lambda rows, x: rows.add(-x))


def is_variable_initialized(variable: Variable) -> Tensor:
    node = lazy.Node(lambda run: lazy.strong(run.has(variable.node)), (), (), np.dtype(bool))
    return named(node, "IsVariableInitialized", graph=variable.graph)


def global_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Sequence[Variable], name: str = "init") -> Operation:
    return group(*[variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())
