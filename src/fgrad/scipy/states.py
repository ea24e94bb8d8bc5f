"""Matching what a user's function returns to the tree of arrays that it was given."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.primitives.elementwise import convert


def for_leaves(given: Any, structure: tree.Structure) -> list[Any]:
    """What stands for each of the state's leaves. Any sequence may stand for a tuple."""
    if structure.kind is None:
        return [given]
    if (
        issubclass(structure.kind, (list, tuple))
        and (isinstance(given, (list, tuple)) or getattr(given, "ndim", 0) > 0)
        and len(given) == len(structure.children)
    ):
        children = given
    else:
        shallow = structure._replace(children=(tree.LEAF,) * len(structure.children))
        children = shallow.flatten_up_to(given)
    return [x for pair in zip(children, structure.children) for x in for_leaves(*pair)]


def conformed(
    returned: Any, structure: tree.Structure, state: list[Array], name: str, role: str
) -> list[Array]:
    """One array of the same type for each leaf. Errors call the state `name` and these `role`."""
    arrays = []
    for value, like, path in zip(for_leaves(returned, structure), state, structure.paths()):
        x = fnp.asarray(value)
        if x.shape != like.shape and not x.size == like.size == 1:
            problem = f"{name}{path} has shape {like.shape}, but its {role} has {x.shape}."
            raise located(ValueError, problem)
        if x.dtype.kind == "c" and like.dtype.kind != "c":
            problem = f"{name}{path} is real, but its {role} is complex."
            raise located(TypeError, problem, "Make the initial state complex.")
        arrays.append(convert(fnp.reshape(x, like.shape), like.dtype))
    return arrays
