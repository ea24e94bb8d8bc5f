"""The lazy graph under the static dialects: nodes, which a run traces to the IR and compiles."""

from fgrad.compat.graph.derivatives import gradients
from fgrad.compat.graph.inference import operation, operations, sample_of, strong
from fgrad.compat.graph.nodes import (
    GraphError,
    Node,
    NodeFailed,
    PartialShape,
    Stored,
    Unfed,
    Uninitialized,
    ancestors,
    constant,
    fits,
    placeholder,
)
from fgrad.compat.graph.plans import Plan, Store
from fgrad.compat.graph.state import assign, group, random_key

__all__ = [
    "GraphError", "Node", "NodeFailed", "PartialShape", "Plan", "Store", "Stored", "Unfed",
    "Uninitialized", "ancestors", "assign", "constant", "fits", "gradients", "group", "operation",
    "operations", "placeholder", "random_key", "sample_of", "strong",
]  # fmt: skip
