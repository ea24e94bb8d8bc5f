"""`variable_scope` and `get_variable`: sharing variables by name."""

from __future__ import annotations

import copy
import enum
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from fgrad.compat.tf1._graph import GraphKeys, get_collection, get_default_graph, pushed
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._tensor import convert_to_tensor
from fgrad.compat.tf1._types import TensorShape, as_dtype, float32
from fgrad.compat.tf1._variables import Variable, at_root
from fgrad.compat.tf1.initializers import glorot_uniform, zeros
from fgrad.core.errors import located


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


@dataclass(eq=False)
class VariableScope:
    """A prefix, and defaults for the variables that are made under it."""

    reuse: Any = False
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    constraint: Any = None
    dtype: Any = float32
    original_name_scope: str = ""

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def full_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name

    def get_collection(self, name: str) -> list[Any]:
        return get_collection(name, self.name + "/")

    def trainable_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)


class _Scopes:
    """A graph's open scopes, how often each has been opened, and its shared variables."""

    def __init__(self) -> None:
        self.stack = [VariableScope()]
        self.openings: Counter[str] = Counter()
        self.variables: dict[str, Variable] = {}

    def unused_name(self, name: str) -> str:
        made, number = name, 0
        while self.openings[self.stack[-1].full_name(made)]:
            number += 1
            made = f"{name}_{number}"
        return made


def _scopes() -> _Scopes:
    graph = get_default_graph()
    scopes: _Scopes = graph.scopes or _Scopes()
    graph.scopes = scopes
    return scopes


def get_variable_scope() -> VariableScope:
    return _scopes().stack[-1]


@contextmanager
def variable_scope(
    name_or_scope: Any, default_name: str | None = None, values: Any = None,
    initializer: Any = None, regularizer: Any = None, caching_device: Any = None,
    partitioner: Any = None, custom_getter: Any = None, reuse: Any = None, dtype: Any = None,
    use_resource: Any = None, constraint: Any = None, auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:  # fmt: skip
    """A name nests in the current scope and inherits from it. A scope object replaces it."""
    unsupported("variable_scope", partitioner=partitioner, custom_getter=custom_getter)
    scopes, graph = _scopes(), get_default_graph()
    if name_or_scope is None:
        if default_name is None:
            raise located(TypeError, "If default_name is None then name_or_scope is required")
        if reuse:
            raise located(ValueError, "reuse=True cannot be used without a name_or_scope")
        name_or_scope = scopes.unused_name(default_name)
    if not isinstance(name_or_scope, (str, VariableScope)):
        raise located(TypeError, "VariableScope: name_or_scope must be a string or VariableScope.")
    is_new = isinstance(name_or_scope, str)
    scope: Any = copy.copy(scopes.stack[-1] if is_new else name_or_scope)
    label: Any = name_or_scope if is_new else scope.name.rpartition("/")[2]
    scope.name = scope.full_name(label) if is_new else scope.name
    scope.reuse = reuse or scope.reuse
    defaults = {"initializer": initializer, "regularizer": regularizer, "constraint": constraint}
    vars(scope).update({k: x for k, x in {**defaults, "dtype": dtype}.items() if x is not None})
    opens_names = label and auxiliary_name_scope
    scopes.openings[scope.name] += 1
    before = scopes.openings if is_new else scopes.openings.copy()
    with graph.name_scope(label) if opens_names else nullcontext(graph.prefixes[-1]) as prefix:
        scope.original_name_scope = prefix if is_new else scope.original_name_scope
        try:
            with pushed(scopes.stack, scope):
                yield scope
        finally:  # Opened again, it numbers its default names from the start, so they are shared.
            if not is_new:
                scopes.openings = before
            for inner in [name for name in scopes.openings if name.startswith(scope.name + "/")]:
                if is_new:
                    del scopes.openings[inner]


def _shared(found: Variable, name: str, reuse: Any, shape: TensorShape, dtype: Any) -> Variable:
    if not reuse:
        raise located(
            ValueError,
            f"Variable {name} already exists, disallowed. "
            "Did you mean to set reuse=True or reuse=tf.AUTO_REUSE in VarScope?",
            f"Originally defined at {found.node.source}",
        )
    for what, given, held, agree in [
        ("shape", shape, found.shape, shape.is_compatible_with(found.shape)),
        ("dtype", dtype.name, found.dtype.name, dtype is found.dtype),
    ]:
        if not agree:
            problem = f"Trying to share variable {name}, but specified {what} {given}"
            raise located(ValueError, f"{problem} and found {what} {held}.")
    return found


def get_variable(
    name: str, shape: Any = None, dtype: Any = None, initializer: Any = None,
    regularizer: Any = None, trainable: bool | None = None, collections: Any = None,
    caching_device: Any = None, partitioner: Any = None, validate_shape: bool = True,
    use_resource: Any = None, custom_getter: Any = None, constraint: Any = None,
) -> Variable:  # fmt: skip
    unsupported("get_variable", partitioner=partitioner, custom_getter=custom_getter)
    scope, variables = get_variable_scope(), _scopes().variables
    name, shape = scope.full_name(name), TensorShape(shape)
    initializer = scope.initializer if initializer is None else initializer
    is_value = initializer is not None and not callable(initializer)
    if is_value:
        if shape:
            raise located(ValueError, f"If initializer is a constant, do not specify shape: {name}")
        initializer = convert_to_tensor(initializer)
        if dtype is not None and as_dtype(dtype) is not initializer.dtype:
            problem = f"Initializer type '{initializer.dtype}' and explicit dtype '{dtype}'"
            raise located(ValueError, f"{problem} don't match.")
    dtype = initializer.dtype if is_value else as_dtype(dtype or scope.dtype)
    if name in variables:
        return _shared(variables[name], name, scope.reuse, shape, dtype)
    if scope.reuse and scope.reuse is not AUTO_REUSE:
        raise located(
            ValueError,
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "Did you mean to set reuse=tf.AUTO_REUSE in VarScope?",
        )
    if not is_value:
        if not shape.is_fully_defined():
            problem = f"Shape of a new variable ({name}) must be fully defined, but was {shape}."
            raise located(ValueError, problem)
        maker = initializer or (glorot_uniform if dtype.is_floating else zeros)
        maker = maker() if isinstance(maker, type) else maker
        initializer = lambda: maker(shape.as_list(), dtype=dtype)
    with at_root():
        made = variables[name] = Variable(
            initializer, trainable, collections, validate_shape, name=name, dtype=dtype,
            constraint=constraint or scope.constraint,
        )  # fmt: skip
        regularizer = regularizer or scope.regularizer
        if regularizer and (penalty := _penalty(regularizer, made)) is not None:
            made.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, penalty)
    return made


def _penalty(regularizer: Callable[[Variable], Any], variable: Variable) -> Any:
    with variable.graph.name_scope(f"{variable.op.name}/Regularizer/"):
        return regularizer(variable)


def make_template(name_: str, func_: Callable[..., Any], **kwargs: Any) -> Callable[..., Any]:
    """A function that makes its variables when it is first called, and shares them after that."""
    opened: list[VariableScope] = []

    def template(*args: Any, **more: Any) -> Any:
        where = opened[0] if opened else None
        with variable_scope(where, name_, reuse=bool(opened)) as scope:
            result = func_(*args, **kwargs, **more)
        opened.append(scope)
        return result

    return template
