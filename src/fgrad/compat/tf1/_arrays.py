"""Shapes, and operations that move elements about."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.arguments import listed
from fgrad.compat.tf1._creation import shaped
from fgrad.compat.tf1._refusals import either
from fgrad.compat.tf1._tensor import alike, convert_to_tensor, of_kind, op, ops
from fgrad.compat.tf1._types import as_dtype, float32, float64, int32, int64
from fgrad.core.errors import located
from fgrad.learning.arguments import one_of

Name = str | None


def axes_of(axis: Any) -> tuple[int, ...]:
    return tuple(np.ravel(axis).tolist())


def identity(input: Any, name: Name = None) -> Any:
    x = convert_to_tensor(input)
    return op("Identity", lambda x: x, x, name=name)


def stop_gradient(input: Any, name: Name = None) -> Any:
    return constant_in_gradients(op("StopGradient", lambda x: x, input, name=name))


def constant_in_gradients(x: Any) -> Any:
    x.node.stops_gradient = True
    return x


def cast(x: Any, dtype: Any, name: Name = None) -> Any:
    x, dtype = convert_to_tensor(x), as_dtype(dtype)
    convert = lambda x: (x if dtype.is_complex else fnp.real(x)).astype(dtype.numpy)
    return x if x.dtype is dtype else op("Cast", convert, x, name=name)


def _cast_to(dtype: Any) -> Callable[..., Any]:
    return lambda x, name=None: cast(x, dtype, name)


to_float, to_double, to_int32, to_int64 = map(_cast_to, (float32, float64, int32, int64))


def _measure(type: str, measure: Callable[[Any], Any]) -> Callable[..., Any]:
    def measured(input: Any, name: Name = None, out_type: Any = int32) -> Any:
        made = op(type, lambda x: np.array(measure(x), as_dtype(out_type).numpy), input, name=name)
        made.set_shape([None] if type == "Shape" else [])
        return made

    return measured


shape = _measure("Shape", lambda x: x.shape)
size = _measure("Size", lambda x: x.size)
rank = _measure("Rank", lambda x: x.ndim)


def reshape(tensor: Any, shape: Any, name: Name = None) -> Any:
    x = convert_to_tensor(tensor)
    return shaped("Reshape", lambda shape, x: fnp.reshape(x, shape), shape, [x], x.dtype, name)


def flatten(inputs: Any, name: Name = None) -> Any:
    """All axes after the first as one."""
    return op("flatten", lambda x: x.reshape(len(x), math.prod(x.shape[1:])), inputs, name=name)


def broadcast_to(input: Any, shape: Any, name: Name = None) -> Any:
    x = convert_to_tensor(input)
    spread = lambda shape, x: fnp.broadcast_to(x, shape)
    return shaped("BroadcastTo", spread, shape, [x], x.dtype, name)


def _with_axes(type: str, function: Callable[..., Any], x: Any, axes: Any, name: Name) -> Any:
    x = convert_to_tensor(x)
    with x.graph.as_default():
        axes = of_kind(axes, "iu", type)
    return op(type, lambda x, axes: function(x, axes_of(axes)), x, axes, name=name, static=[1])


def expand_dims(input: Any, axis: Any = None, name: Name = None, dim: Any = None) -> Any:
    return _with_axes("ExpandDims", fnp.expand_dims, input, either(axis, dim), name)


def squeeze(input: Any, axis: Any = None, name: Name = None, squeeze_dims: Any = None) -> Any:
    x, axes = convert_to_tensor(input), either(axis, squeeze_dims)
    axes = None if axes is None else axes_of(axes) or None
    if axes is None and not x.shape.is_fully_defined():  # An unknown extent may be 1.
        return op("Squeeze", fnp.squeeze, x, name=name, shape=None)
    return op("Squeeze", lambda x: fnp.squeeze(x, axes), x, name=name)


def transpose(a: Any, perm: Any = None, name: Name = "transpose") -> Any:
    if perm is None:
        return op("Transpose", fnp.transpose, a, name=name)
    return _with_axes("Transpose", fnp.transpose, a, perm, name)


def reverse(tensor: Any, axis: Any, name: Name = None) -> Any:
    return _with_axes("ReverseV2", fnp.flip, tensor, axis, name)


def tile(input: Any, multiples: Any, name: Name = None) -> Any:
    def repeat(x: Any, counts: tuple[int, ...]) -> Any:
        if len(counts) != x.ndim:
            raise ValueError(f"it needs one multiple for each axis, not {counts}.")
        return fnp.tile(x, counts)

    return _with_axes("Tile", repeat, input, multiples, name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: Name = None, constant_values: Any = 0
) -> Any:
    one_of("mode", mode.upper(), "CONSTANT", "REFLECT", "SYMMETRIC")

    def padded(x: Any, fill: Any, widths: Any) -> Any:
        if widths.shape != (x.ndim, 2):
            raise ValueError("it needs a pair of widths for each axis.")
        options = {"constant_values": fill} if mode.upper() == "CONSTANT" else {}
        return fnp.pad(x, widths.tolist(), mode.lower(), **options)

    return op("Pad", padded, *alike(tensor, constant_values), paddings, name=name, static=[2])


def concat(values: Any, axis: Any, name: Name = "concat") -> Any:
    values = listed(values)
    join = lambda *xs: fnp.concatenate(xs[:-1], int(xs[-1]))
    return op("ConcatV2", join, *alike(*values), axis, name=name, static=[len(values)])


def stack(values: Any, axis: int = 0, name: Name = "stack") -> Any:
    if not isinstance(values, (list, tuple)):
        return op("Pack", lambda x: fnp.moveaxis(x, 0, axis), values, name=name)
    return op("Pack", lambda *xs: fnp.stack(xs, axis), *alike(*values), name=name)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: Name = "unstack") -> Any:
    x = convert_to_tensor(value)
    if x.shape and not -len(x.shape) <= axis < len(x.shape):
        raise located(ValueError, f"axis = {axis} is not an axis of {x!r}.")
    count = x.shape[axis].value if num is None else int(num)
    if count is None:
        raise located(ValueError, f"Cannot infer num from shape {x.shape}")

    def rows(x: Any) -> Any:
        if x.shape[axis] != count:
            raise ValueError(f"axis {axis} has {x.shape[axis]} elements, not {count}.")
        return list(fnp.moveaxis(x, axis, 0))

    if x.shape and x.shape[axis].value is None:
        x = identity(x)
        x.set_shape([count if n == axis % len(x.shape) else None for n in range(len(x.shape))])
    return ops("Unpack", rows, count, x, name=name) if count else []


def split(
    value: Any, num_or_size_splits: Any, axis: int = 0, num: int | None = None, name: Name = "split"
) -> Any:
    if isinstance(num_or_size_splits, (int, np.integer)):
        count = int(num_or_size_splits)
        return ops("Split", lambda x: fnp.split(x, count, axis), count, value, name=name)

    def parts(x: Any, sizes: Any) -> Any:
        sizes = np.where(sizes == -1, x.shape[axis] - sizes.sum() - 1, sizes)
        if sizes.sum() != x.shape[axis] or (sizes < 0).any():
            raise ValueError(f"the sizes do not add up to {x.shape[axis]}.")
        return fnp.split(x, np.cumsum(sizes)[:-1].tolist(), axis)

    sizes = of_kind(num_or_size_splits, "iu", "split")
    return ops("SplitV", parts, num or int(sizes.shape[0]), value, sizes, name=name, static=[1])
