"""`Graph`: names, collections and control dependencies, and which graph is the default."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from fgrad.compat.graph import Node
from fgrad.core.errors import located

if TYPE_CHECKING:
    from fgrad.compat.tf1._tensor import Operation

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*")


class GraphKeys:
    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    METRIC_VARIABLES = "metric_variables"
    REGULARIZATION_LOSSES = "regularization_losses"
    LOSSES = "losses"
    SUMMARIES = "summaries"
    UPDATE_OPS = "update_ops"
    GLOBAL_STEP = "global_step"
    WEIGHTS, BIASES, ACTIVATIONS = "weights", "biases", "activations"


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Any] = []


DEFAULTS = _Defaults()


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:  # Interactive sessions may be closed in any order.
        del stack[max(n for n, each in enumerate(stack) if each is item)]


class Graph:
    def __init__(self) -> None:
        self.seed: int | None = None
        self.finalized = False
        self.operations: dict[str, Operation] = {}
        self.prefixes = [""]
        self.controls: list[tuple[Node, ...]] = [()]
        self.initializers: set[Node] = set()
        self.lookups: dict[Node, tuple[Any, Any]] = {}  # Of rows of variables: (rows, indices).
        self.scopes: Any = None  # The state of `variable_scope`, made when it is first needed.
        self._uses: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}

    def as_default(self) -> AbstractContextManager[Graph]:
        return pushed(DEFAULTS.graphs, self)

    def finalize(self) -> None:
        self.finalized = True

    def check_open(self) -> None:
        if self.finalized:
            raise located(RuntimeError, "Graph is finalized and cannot be modified.")

    def unique_name(self, name: str) -> str:
        """The name in the current scope, numbered if it is taken in any mix of cases."""
        if name.endswith("/"):  # The name of a scope stands for itself.
            return name[:-1]
        made = name = self.prefixes[-1] + name
        if not _VALID_NAME.fullmatch(name):
            raise located(ValueError, f"'{name}' is not a valid scope name")
        while made.lower() in self._uses:
            self._uses[name.lower()] += 1
            made = f"{name}_{self._uses[name.lower()]}"
        self._uses[made.lower()] = 0
        return made

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        return pushed(self.prefixes, self.unique_name(name) + "/" if name else "")

    def get_name_scope(self) -> str:
        return self.prefixes[-1][:-1]

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Any:
        if control_inputs is None:
            return pushed(self.controls, ())
        nodes = [self.as_graph_element(x).node for x in control_inputs]
        return pushed(self.controls, (*self.controls[-1], *nodes))

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        """Everything runs on the CPU, as with `allow_soft_placement`."""
        return nullcontext()

    def get_operations(self) -> list[Operation]:
        return list(self.operations.values())

    def get_operation_by_name(self, name: str) -> Operation:
        if name not in self.operations:
            raise located(KeyError, f"The name {name!r} refers to an Operation not in the graph.")
        return self.operations[name]

    def get_tensor_by_name(self, name: str) -> Any:
        operation, _, number = name.rpartition(":")
        if not operation or not number.isdecimal():
            advice = 'Tensor names must be of the form "<op_name>:<output_index>".'
            raise located(ValueError, f"The name {name!r} is not that of a Tensor.", advice)
        outputs = self.operations[operation].outputs if operation in self.operations else []
        if int(number) >= len(outputs):
            raise located(KeyError, f"The name {name!r} refers to a Tensor which does not exist.")
        return outputs[int(number)]

    def as_graph_element(self, obj: Any) -> Any:
        if isinstance(obj, str):
            return self.get_tensor_by_name(obj) if ":" in obj else self.get_operation_by_name(obj)
        if not isinstance(getattr(obj, "node", None), Node):
            problem = f"Can not convert a {type(obj).__name__} into a Tensor or Operation."
            raise located(TypeError, problem)
        if obj.graph is not self:
            raise located(ValueError, f"{obj!r} is not an element of this graph.")
        return obj

    def add_to_collection(self, name: Any, value: Any) -> None:
        self.check_open()
        self.get_collection_ref(name).append(value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        items = self._collections.get(name, [])
        return [x for x in items if scope is None or re.match(scope, getattr(x, "name", ""))]

    def clear_collection(self, name: Any) -> None:
        self._collections.pop(name, None)


_global_graph = Graph()


def get_default_graph() -> Graph:
    return DEFAULTS.graphs[-1] if DEFAULTS.graphs else _global_graph


def reset_default_graph() -> None:
    global _global_graph
    if DEFAULTS.graphs:
        problem = "Do not use tf.reset_default_graph() to clear nested graphs."
        raise located(AssertionError, problem, "Leave the `with` block, and make a new graph.")
    _global_graph = Graph()


def get_default_session() -> Any:
    return DEFAULTS.sessions[-1] if DEFAULTS.sessions else None


def name_scope(name: str | None, default_name: str | None = None, values: Any = None) -> Any:
    """`values` would only select the graph, which each operation takes from its inputs."""
    return get_default_graph().name_scope(default_name if name is None else name)


def control_dependencies(control_inputs: Iterable[Any] | None) -> Any:
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    return get_default_graph().device(device_name_or_function)


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)


def set_random_seed(seed: int | None) -> None:
    get_default_graph().seed = seed
