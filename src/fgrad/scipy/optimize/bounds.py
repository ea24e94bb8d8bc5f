"""Bounds and scales that are given as trees."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from fgrad.core import tree
from fgrad.core.errors import located
from fgrad.scipy.optimize.layout import Parameters, Vector


def _is_value(x: Any) -> bool:
    return x is None or tree.node_kind(type(x)) is None


def _is_pair(x: Any) -> bool:
    return type(x) in (tuple, list) and len(x) == 2 and all(map(_is_value, x))


def _for_leaves(
    given: Any, structure: tree.Structure, is_whole: Callable[[Any], bool], path: str
) -> list[Any]:
    """What `given` says of each leaf. An entry covers its subtree, and a dict may omit keys."""
    if given is None or structure.kind is None or is_whole(given):
        return [given] * structure.num_leaves
    kind = tree.node_kind(type(given))
    if isinstance(given, dict) and isinstance(structure.data, tree.DictKeys):
        for key in given.keys() - set(structure.data.sorted):
            raise located(ValueError, f"{path} has the key {key!r}, which is not a parameter.")
        children = [given.get(key) for key in structure.data.sorted]
    elif kind and type(given) is structure.kind and kind.split(given)[1] == structure.data:
        children = list(kind.split(given)[0])
    elif type(given) in (tuple, list) and issubclass(structure.kind, (tuple, list)):
        children = list(given)
    else:
        children = None
    if children is None or len(children) != len(structure.children):
        problem = f"{path} must have the structure of the parameters, {structure}, not {given!r}."
        raise located(ValueError, problem)
    return [
        x
        for child, below, label in zip(children, structure.children, structure.labels())
        for x in _for_leaves(child, below, is_whole, path + label)
    ]


def _filled(parameters: Parameters, values: list[Any], default: float, name: str) -> Vector:
    parts = []
    for value, like, path in zip(values, parameters.leaves, parameters.structure.paths()):
        entries = np.asarray(default if value is None else value)
        if entries.dtype == object:
            entries = np.where(np.equal(entries, np.array(None)), default, entries)
        try:
            parts.append(np.broadcast_to(entries.astype(float), like.shape).ravel())
        except (TypeError, ValueError):
            problem = f"{name}{path} is {value!r}, which does not fit the shape {like.shape}."
            raise located(ValueError, problem) from None
    return np.concatenate(parts)


def per_parameter(parameters: Parameters, given: Any, default: float, name: str) -> Vector:
    """A vector from one number, or from a tree like the parameters."""
    return _filled(
        parameters, _for_leaves(given, parameters.structure, _is_value, name), default, name
    )


def _sides(pair: Any, like: Any) -> Any:
    """The lower and upper bounds of one leaf, from one pair or from a pair for each element."""
    if pair is None or _is_pair(pair):
        return pair or (None, None)
    pairs = np.array(pair, object)
    if pairs.shape[-1:] != (2,) or pairs.size not in (2, 2 * like.size):
        problem = f"bounds must hold one (low, high) pair or {like.size} of them, not {pair!r}."
        raise located(ValueError, problem)
    sides = pairs.reshape(-1, 2).T
    return sides.reshape(2, *like.shape) if pairs.size > 2 else sides[:, 0]


def flat_bounds(parameters: Parameters, bounds: Any, in_pairs: bool) -> Any:
    """SciPy's `Bounds` from `(lower, upper)` or from a tree of `(low, high)` pairs.

    Where the parameters are an array or a sequence, both look alike, and `in_pairs` decides.
    """
    keep_feasible = False
    if isinstance(bounds, Bounds):  # It wraps a number, or a dict, in an array of one.
        keep_feasible = bounds.keep_feasible
        bounds = [x.item() if x.size == 1 else x for x in (bounds.lb, bounds.ub)]
        in_pairs = False
    elif not issubclass(parameters.structure.kind or list, (tuple, list)):
        in_pairs = type(bounds) not in (tuple, list)
    elif in_pairs and parameters.is_vector and not _is_pair(bounds):
        bounds = list(bounds)  # It may be an iterator, such as zip(lower, upper).
    if in_pairs:
        if parameters.is_vector and _is_pair(bounds) and np.ndim(bounds[0]):
            bounds = np.array(bounds)  # Two arrays are two pairs, as SciPy reads them.
        pairs = _for_leaves(bounds, parameters.structure, _is_pair, "bounds")
        lows, highs = map(list, zip(*map(_sides, pairs, parameters.leaves)))
        lower = _filled(parameters, lows, -np.inf, "bounds")
        upper = _filled(parameters, highs, np.inf, "bounds")
    elif len(bounds) == 2:
        lower = per_parameter(parameters, bounds[0], -np.inf, "bounds[0]")
        upper = per_parameter(parameters, bounds[1], np.inf, "bounds[1]")
    else:
        raise located(ValueError, f"bounds must be (lower, upper), not {len(bounds)} items.")
    if not (lower <= upper).all():
        name = parameters.name("the parameters", (lower <= upper).argmin())
        raise located(ValueError, f"the lower bound of {name} is NaN or above its upper bound.")
    return Bounds(lower, upper, keep_feasible)
