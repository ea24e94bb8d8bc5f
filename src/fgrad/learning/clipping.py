"""Clipping of gradients, given as any tree of arrays."""

from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.operation import apply
from fgrad.core.types import real_dtype
from fgrad.learning.normalization import vector_norm
from fgrad.learning.rule import slot_dtype
from fgrad.numpy.arguments import inexact
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reshape

# PyTorch adds it to the norm, which keeps a zero gradient from being divided by zero.
_TINY = 1e-6


def _global_norm(*arguments: Any) -> Any:
    *leaves, order = arguments
    sizes = [abs(x) if x.dtype.kind == "c" else inexact(x) for x in leaves if x.size]
    if not sizes:
        return np.float64(0)
    norms = [reshape(vector_norm(convert(x, slot_dtype(x.dtype)), order, None), ()) for x in sizes]
    return reshape(vector_norm(fnp.stack(norms), order, None), ())


def global_norm(grads: Any, order: float = 2.0) -> Any:
    """The norm of all the arrays together, as if they were one vector."""
    return apply(_global_norm, tree.flatten(grads)[0], (float(order),))


def _clip_by_norm(max_norm: Array, *arguments: Any) -> tuple[list[Array], Array]:
    norm = _global_norm(*arguments)
    factor = fnp.minimum(max_norm / (norm + _TINY), 1)
    return [x * convert(factor, real_dtype(inexact(x).dtype)) for x in arguments[:-1]], norm


def clip_by_global_norm(grads: Any, max_norm: Any, order: float = 2.0) -> tuple[Any, Any]:
    """The gradients scaled down together to a norm of at most `max_norm`, and their old norm."""
    leaves, structure = tree.flatten(grads)
    clipped, norm = apply(_clip_by_norm, [max_norm, *leaves], (float(order),))
    return structure.unflatten(clipped), norm


def _clip_by_value(limit: Array, *leaves: Array) -> list[Array]:
    return [fnp.clip(x, -convert(limit, x.dtype), convert(limit, x.dtype)) for x in leaves]


def clip_by_value(grads: Any, limit: Any) -> Any:
    """The gradients with each element clipped to [-limit, limit]."""
    leaves, structure = tree.flatten(grads)
    return structure.unflatten(apply(_clip_by_value, [limit, *leaves]))
