"""`Tensor` and `Operation`: nodes with names. And how values and functions become them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat import graph as lazy
from fgrad.compat.graph import Node
from fgrad.compat.graph.inference import STAND_INS
from fgrad.compat.tf1._graph import Graph, get_default_graph, get_default_session
from fgrad.compat.tf1._types import Dimension, DType, TensorShape, as_dtype, string
from fgrad.core.errors import located

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def session_or_default(session: Any) -> Any:
    session = session or get_default_session()
    if session is None:
        advice = "Use `with sess.as_default()`, or pass the session."
        raise located(ValueError, "No default session is registered.", advice)
    return session


class Operation:
    def __init__(self, graph: Graph, node: Node, type: str, name: str | None = None) -> None:
        graph.check_open()
        self.graph, self.node, self.type = graph, node, type
        self.name = node.name = graph.unique_name(name or type)
        self.outputs: list[Tensor] = []
        if node.compute is not None:
            node.after += graph.controls[-1]
        graph.operations[self.name] = self

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        session_or_default(session).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


class Tensor:
    """Its operators are attached by `_operators.py`."""

    __array_ufunc__ = None  # So that NumPy leaves `array * tensor` to the tensor.
    text: Any = None  # The value of a string constant, which no operation takes.

    def __init__(self, op: Operation, node: Node) -> None:
        self.op, self.node, self.graph = op, node, op.graph
        self.name = f"{op.name}:{len(op.outputs)}"
        self.dtype = string if node.dtype is None else as_dtype(node.dtype)
        op.outputs.append(self)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.node.shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self.node.shape = self.shape.merge_with(shape).partial

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return session_or_default(session).run(self, feed_dict)

    def __bool__(self) -> bool:
        problem = "Using a `tf.Tensor` as a Python `bool` is not allowed."
        raise located(TypeError, problem, "Use `if t is not None:`, tf.cond or tf.where.")

    def __iter__(self) -> Iterator[Tensor]:
        problem = "Tensor objects are not iterable while the graph is built."
        raise located(TypeError, problem, "Use tf.unstack or tf.map_fn.")

    def __array__(self, *_: Any, **__: Any) -> Any:
        problem = f"Cannot convert a symbolic Tensor ({self.name}) to a numpy array."
        raise located(NotImplementedError, problem, "Get its value with Session.run.")

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = f"shape={self.shape}, " if self.shape else ""
        return f'Tensor("{self.name}", {shape}dtype={self.dtype.name})'

    if TYPE_CHECKING:

        def __getitem__(self, key: Any) -> Any: ...


class Summary(Tensor):
    """A run gives the bytes of its parts, joined. A part is a tensor and how to encode it."""

    def __init__(self, graph: Graph, parts: list[tuple[Tensor, Any]], name: str) -> None:
        node, self.parts = lazy.group(x.node for x, _ in parts), parts
        node.shape = ()
        super().__init__(Operation(graph, node, "Summary", name), node)

    def encoded(self, values: Sequence[Any]) -> bytes:
        return b"".join(encode(x) for (_, encode), x in zip(self.parts, values))


class IndexedSlices:
    """A gradient that is zero but for the rows at `indices`, which may repeat."""

    def __init__(self, values: Tensor, indices: Tensor, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape
        self.dtype, self.name, self.graph = values.dtype, values.name, values.graph

    def dense(self) -> Any:
        def spread(values: Any, indices: Any, shape: Any) -> Any:
            return fnp.zeros(tuple(shape), values.dtype).at[indices].add(values)

        parts = self.values, self.indices, self.dense_shape
        return op("UnsortedSegmentSum", spread, *parts, static=[2])


def graph_of(values: Sequence[Any]) -> Graph:
    """The graph that the tensors among these belong to, or else the default one."""
    owned = [x for x in values if isinstance(x, (Tensor, Operation))]
    for x in owned:
        if x.graph is not owned[0].graph:
            raise located(ValueError, f"{x!r} must be from the same graph as {owned[0]!r}.")
    return owned[0].graph if owned else get_default_graph()


def named(node: Node, type: str, name: str | None = None, graph: Graph | None = None) -> Tensor:
    return Tensor(Operation(graph or get_default_graph(), node, type, name), node)


def _holds(value: Any, kinds: Any) -> bool:
    if not isinstance(value, (list, tuple)):
        return isinstance(value, kinds)
    suspects = (list, tuple, *kinds)
    return any(issubclass(kind, suspects) for kind in set(map(type, value))) and any(
        _holds(x, kinds) for x in value
    )


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple, TensorShape)):
        return list(map(_plain, value))
    return int(value) if isinstance(value, Dimension) else value


def as_numpy(value: Any, dtype: DType | None) -> np.ndarray[Any, Any]:
    """Python's floats are float32 and its integers int32. They never lose a fraction."""
    value = _plain(value) if _holds(value, (Dimension, TensorShape)) else value
    array = np.asarray(value)
    if array.dtype.kind in "SU" and dtype in (None, string):
        return (np.char.encode(array) if array.dtype.kind == "U" else array).astype(object)
    if value is None:
        raise located(ValueError, "None values not supported.")
    if array.dtype.kind not in _KINDS or dtype is string:
        raise located(
            TypeError, f"Failed to convert {type(value).__name__} to a Tensor of numbers."
        )
    is_python = not hasattr(value, "dtype") and not _holds(value, (np.ndarray,))
    if dtype is None:
        if not is_python or hasattr(value, "__array__"):
            return array
        is_small = array.dtype.kind == "i" and (array.astype(np.int32) == array).all()
        return array.astype("f4" if array.dtype.kind == "f" else "i4" if is_small else array.dtype)
    if is_python and array.size and _KINDS[array.dtype.kind] > _KINDS[dtype.numpy.kind]:
        raise located(TypeError, f"Expected {dtype.name}, got {array.flat[0].item()!r} instead.")
    if is_python and dtype.is_integer and (array.astype(dtype.numpy) != array).any():
        raise located(ValueError, f"an integer is out of the range of {dtype.name}.")
    return array.astype(dtype.numpy, copy=False)


def from_numpy(array: Any, name: str | None = None, graph: Graph | None = None) -> Tensor:
    if array.dtype != object:
        return named(lazy.constant(array), "Const", name, graph)
    made = named(Node(lambda run: None, (), array.shape), "Const", name, graph)
    made.text = array[()]
    return made


def convert_to_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(value, IndexedSlices):
        value = value.dense()
    elif not isinstance(value, Tensor) and _holds(value, (Tensor,)):
        value = op("packed", lambda *xs: fnp.stack(xs), *alike(*value, dtype=dtype), name=name)
    if not isinstance(value, Tensor):
        return from_numpy(as_numpy(value, dtype), name)
    if dtype is not None and value.dtype is not dtype:
        problem = f"Tensor conversion requested dtype {dtype.name} for {value!r}."
        raise located(ValueError, problem, "Convert it with tf.cast.")
    return value


def alike(*values: Any, dtype: DType | None = None) -> list[Tensor]:
    """Tensors of one dtype: that of the first tensor among the values. Nothing is promoted."""
    with graph_of(values).as_default():
        given = [convert_to_tensor(x) if _holds(x, (Tensor, IndexedSlices)) else x for x in values]
        tensors = [x for x in given if isinstance(x, Tensor)]
        if not tensors and given:
            tensors = given[:1] = [convert_to_tensor(given[0], dtype)]
        for x in tensors:
            if x.dtype is not tensors[0].dtype:
                problem = (
                    f"Input '{x.name}' has type {x.dtype.name} that does not match type "
                    f"{tensors[0].dtype.name} of '{tensors[0].name}'."
                )
                raise located(TypeError, problem, "Convert one with tf.cast.")
        return [convert_to_tensor(x, tensors[0].dtype) for x in given]


def of_kind(value: Any, kinds: str, what: str) -> Tensor:
    """A tensor whose dtype has one of NumPy's `kinds`."""
    is_empty = isinstance(value, (list, tuple, TensorShape)) and not len(value)
    x = convert_to_tensor(value, "int32" if is_empty and kinds == "iu" else None)
    if x.dtype.numpy.kind not in kinds:
        wanted = {"iu": "an integer", "b": "a boolean", "f": "a floating-point"}
        problem = f"{what} needs {wanted.get(kinds.rstrip('c'), 'a numeric')} dtype, but got {x!r}."
        raise located(TypeError, problem, "Convert it with tf.cast.")
    return x


def _built(
    type: str, make: Callable[[list[Node]], Any], values: Sequence[Any]
) -> tuple[Graph, Any]:
    graph = graph_of(values)
    with graph.as_default():
        inputs = [of_kind(x, "biufc", type) for x in values]
    try:
        return graph_of(inputs), make([x.node for x in inputs])
    except (ValueError, IndexError, ArithmeticError) as error:
        cause = str(error).partition("\n")[0]
        if not all(x.shape.is_fully_defined() for x in inputs):
            cause = re.sub(rf"\b{STAND_INS[0]}\b", "?", cause)
        given = ", ".join(f"'{x.name}' of shape {x.shape}" for x in inputs)
        raise located(ValueError, f"{type} cannot take {given}: {cause}") from None


def op(
    type: str, function: Callable[..., Any], *values: Any, name: str | None = None, **options: Any
) -> Any:
    """A tensor for `function(*arrays)`. The options are those of the graph's `operation`."""
    graph, node = _built(type, lambda inputs: lazy.operation(function, inputs, **options), values)
    return named(node, type, name, graph)


def with_outputs(graph: Graph, nodes: Sequence[Node], type: str, name: str | None) -> list[Any]:
    """One operation for the nodes that pick the values of another."""
    operation = Operation(graph, nodes[0].inputs[0], type, name)
    return [Operation(graph, x, "NoOp") if x.dtype is None else Tensor(operation, x) for x in nodes]


def ops(
    type: str, function: Callable[..., Any], count: int, *values: Any, name: str | None = None,
    **options: Any,
) -> list[Any]:  # fmt: skip
    """`op` for a function that returns `count` arrays."""
    make = lambda inputs: lazy.operations(function, inputs, count, **options)
    return with_outputs(*_built(type, make, values), type, name)
