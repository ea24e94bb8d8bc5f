"""Placeholders, constants and sequences."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat import graph as lazy
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._tensor import (
    Tensor,
    alike,
    as_numpy,
    convert_to_tensor,
    from_numpy,
    graph_of,
    named,
    of_kind,
    op,
)
from fgrad.compat.tf1._types import TensorShape, as_dtype, float32, string
from fgrad.core.errors import located


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    unsupported("placeholder", **{"tf.string": as_dtype(dtype) is string})
    node = lazy.placeholder(TensorShape(shape).partial, as_dtype(dtype).numpy)
    return named(node, "Placeholder", name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Any:
    default = convert_to_tensor(input)
    default.shape.assert_is_compatible_with(shape)
    known = TensorShape(shape).partial
    return op("PlaceholderWithDefault", lambda x: x, default, name=name, shape=known)


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:  # fmt: skip
    """With too few values for `shape`, the last one fills the rest."""
    if isinstance(value, Tensor):
        raise located(TypeError, f"tf.constant takes numbers, not {value!r}.")
    array = as_numpy(value, None if dtype is None else as_dtype(dtype))
    if shape is not None:
        shape = tuple(map(int, TensorShape(shape)))
        missing = math.prod(shape) - array.size
        if verify_shape and array.shape != shape:
            raise located(TypeError, f"Expected Tensor's shape: {shape}, got {array.shape}.")
        if missing < 0 and array.ndim:
            problem = f"Too many elements provided. Needed at most {math.prod(shape)}"
            raise located(ValueError, f"{problem}, but received {array.size}")
        if array.size == 1:
            array = np.broadcast_to(array.reshape(()), shape)
        else:
            array = np.pad(array.ravel(), (0, missing), "edge").reshape(shape)
    return from_numpy(array, name)


def forecast(shape: Tensor) -> lazy.PartialShape:
    """What is known of the shape that an integer vector stands for."""
    if shape.node.shape is not None and len(shape.node.shape) > 1:
        raise located(ValueError, f"Shape must be rank 1, but is {shape!r}.")
    first, second = (lazy.sample_of(shape.node, trial) for trial in range(2))
    if first is None or second is None:
        rank = shape.node.shape[0] if shape.node.shape else None
        return None if rank is None else (None,) * rank
    pairs = zip(np.ravel(first.value).tolist(), np.ravel(second.value).tolist())
    return tuple(a if a == b >= 0 else None for a, b in pairs)


def shaped(
    type: str, function: Callable[..., Any], shape: Any, values: Sequence[Any], dtype: Any,
    name: str | None,
) -> Any:  # fmt: skip
    """`op` for `function(shape, *arrays)`, whose result has that shape. It may be a tensor."""
    with graph_of([shape, *values]).as_default():
        shape = of_kind(shape, "iu", f"the shape in {type}")
        values = list(map(convert_to_tensor, values))
    known = forecast(shape)
    is_exact = shape.node.value is not None and all(x.shape.is_fully_defined() for x in values)
    return op(
        type, lambda sizes, *xs: function(tuple(np.ravel(sizes).tolist()), *xs), shape, *values,
        name=name, static=[0], shape=... if is_exact else known, dtype=as_dtype(dtype).numpy,
    )  # fmt: skip


def fill(dims: Any, value: Any, name: str | None = None) -> Any:
    with graph_of([dims]).as_default():
        value = convert_to_tensor(value)
    value.shape.assert_is_compatible_with([])
    return shaped(
        "Fill", lambda shape, x: fnp.broadcast_to(x, shape), dims, [value], value.dtype, name
    )


def _filling(type: str, number: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def filled(shape: Any, dtype: Any = float32, name: str | None = None) -> Any:
        full = lambda shape: fnp.full(shape, number, as_dtype(dtype).numpy)
        return shaped(type, full, shape, [], dtype, name)

    def like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Any:
        tensor = convert_to_tensor(tensor)
        dtype = as_dtype(dtype or tensor.dtype).numpy
        made = op(f"{type}_like", lambda x: fnp.full(x.shape, number, dtype), tensor, name=name)
        made.node.stops_gradient = True
        return made

    return filled, like


zeros, zeros_like = _filling("zeros", 0)
ones, ones_like = _filling("ones", 1)


def eye(
    num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = float32,
    name: str | None = None,
) -> Any:  # fmt: skip
    shape = [*(batch_shape or []), num_rows, num_rows if num_columns is None else num_columns]
    make = lambda shape: fnp.broadcast_to(fnp.eye(*shape[-2:], dtype=as_dtype(dtype).numpy), shape)
    return shaped("eye", make, shape, [], dtype, name)


def _sequence(type: str, function: Callable[..., Any], *values: Any, **options: Any) -> Any:
    made = op(type, function, *values, **options)
    made.set_shape([None])
    return made


def arange(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range"
) -> Any:
    given = (0, start, delta) if limit is None else (start, limit, delta)
    with graph_of(given).as_default():
        bounds = [of_kind(x, "iuf", "range") for x in given]
    widest = max((x.dtype for x in bounds), key=lambda each: (each.is_floating, each.size))
    kind = as_dtype(dtype or widest).numpy

    def count(start: Any, limit: Any, delta: Any) -> Any:
        if delta == 0 or np.sign(limit - start) == -np.sign(delta):
            raise ValueError(f"steps of {delta} do not lead from {start} to {limit}.")
        steps = math.ceil((limit - start) / delta)
        return (start + np.arange(steps).astype(kind) * delta).astype(kind)

    return _sequence("range", count, *bounds, name=name, static=[0, 1, 2], dtype=kind)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Any:
    start, stop = (of_kind(x, "f", "linspace") for x in alike(start, stop))
    spaced = lambda start, stop, num: fnp.linspace(start, stop, int(num)).astype(start.dtype)
    return _sequence("LinSpace", spaced, start, stop, num, name=name, static=[2])
