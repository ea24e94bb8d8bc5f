"""Applying a function to the lines, blocks or windows of arrays."""

import functools
import math
import re
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.numpy.arguments import axis_number, integers, operand, require
from fgrad.numpy.composite import Function, composite
from fgrad.numpy.manipulation import moveaxis, stack
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import broadcast_shapes
from fgrad.primitives.indexing import windows
from fgrad.transforms.batching import vmap


def apply_along_axis(func1d: Function, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """Like NumPy's. It calls `func1d` on each line in turn; `vmap` is faster where it applies."""
    arr = operand(arr)
    axis = axis_number(axis, arr.ndim)
    lines = moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    require(all(outer), "apply_along_axis needs at least one line to apply the function to.")
    results = stack([func1d(lines[place], *args, **kwargs) for place in np.ndindex(outer)])
    inner = range(len(outer), len(outer) + results.ndim - 1)
    results = results.reshape(outer + results.shape[1:])
    return moveaxis(results, inner, range(axis, axis + len(inner)))


def apply_over_axes(func: Function, a: Any, axes: Any) -> Any:
    a = operand(a)
    for axis in [axis_number(each, a.ndim) for each in integers(axes)]:
        result = operand(func(a, axis))
        require(a.ndim - result.ndim in (0, 1), "the function must keep or remove only its axis.")
        a = result if result.ndim == a.ndim else result[(slice(None),) * axis + (None,)]
    return a


def vectorize(pyfunc: Function, *, excluded: Any = (), signature: str | None = None) -> Function:
    """Like `np.vectorize`, but through `vmap`: `pyfunc` is traced once, so it cannot use `if`."""
    inputs = re.findall(r"\(([^)]*)\)", (signature or "").partition("->")[0])
    ranks = [len(names.split(",")) if names.strip() else 0 for names in inputs]

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given = dict(enumerate(args)) | kwargs
        arrays = {name: operand(x) for name, x in given.items() if name not in excluded}
        require(
            not signature or len(ranks) == len(arrays),
            f"{signature} needs {len(ranks)} arrays.",
            TypeError,
        )
        cuts = [x.ndim - rank for x, rank in zip(arrays.values(), ranks or [0] * len(arrays))]
        require(min(cuts, default=0) >= 0, f"an argument has too few axes for {signature}.")
        outer = broadcast_shapes(*[x.shape[:cut] for x, cut in zip(arrays.values(), cuts)])
        rows = [
            shapes.broadcast(x, outer + x.shape[cut:]).reshape(math.prod(outer), *x.shape[cut:])
            for x, cut in zip(arrays.values(), cuts)
        ]

        def one(*row: Array) -> Any:
            chosen: dict[Any, Any] = given | dict(zip(arrays, row))
            return pyfunc(*[chosen.pop(number) for number in range(len(args))], **chosen)

        return tree.map_leaves(lambda y: y.reshape(outer + y.shape[1:]), vmap(one)(*rows))

    return vectorized


@composite
def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Array:
    """What `np.lib.stride_tricks.sliding_window_view` does with a traced value."""
    sizes, rank = integers(window_shape), x.ndim
    axes = range(rank) if axis is None else [axis_number(each, rank) for each in integers(axis)]
    require(len(sizes) == len(axes), f"the window {sizes} needs {len(sizes)} axes.")
    for size, each in zip(sizes, axes):
        cut = windows(moveaxis(x, each, -1), sizes=(size,), strides=(1,), dilations=(1,))
        x = moveaxis(cut, -2, each)
    return x
