"""Making arrays."""

import operator
from functools import wraps
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array, with_weakness
from fgrad.core.conversion import as_array, borrow, filled, type_of
from fgrad.core.devices import CPU, device_of
from fgrad.core.operation import apply, holds_tracer, operation
from fgrad.core.types import BOOL, FLOAT64, DType, array_type, checked_dtype
from fgrad.numpy import ufuncs
from fgrad.numpy.arguments import (
    axis_number,
    cast,
    cast_safely,
    check_placement,
    common_dtype,
    integers,
    one_of,
    operand,
    optional_dtype,
    require,
)
from fgrad.numpy.composite import Function, Weak, composite
from fgrad.primitives import shapes
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert
from fgrad.transforms.transfers import device_name, to_device


def _stack_as_data(*parts: Array) -> Array:
    found = sorted({x.shape for x in parts})
    require(len(found) == 1, f"the items of a list must have one shape, but have {found}.")
    dtype = np.result_type(*{x.dtype for x in parts})
    return shapes.stack([convert(x, dtype) for x in parts])


def stack_nested(nested: Any) -> Any:
    """An array from nested lists that hold traced values."""
    if not isinstance(nested, (list, tuple)) or not holds_tracer(nested):
        return nested
    return apply(_stack_as_data, [stack_nested(part) for part in nested])


@operation(1)
def _astype(x: Array, dtype: DType, casting: str) -> Array:
    return cast_safely(x, dtype, casting)


def astype(
    x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None, casting: str = "unsafe"
) -> Array:
    """`x` in another dtype. Arrays never change, so `copy` makes no difference."""
    converted: Array = _astype(x, checked_dtype(dtype), casting)
    return converted if device is None else to_device(converted, device)


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None
) -> Array:
    """An immutable array with the values of `a`, which may be nested lists of traced values."""
    if order:
        check_placement(order)
    if copy is False:
        is_same = isinstance(a, Array) and (dtype is None or a.dtype == dtype)
        is_same = is_same and (device is None or device_of(a) == device_name(device))
        require(is_same, "an immutable array of this data needs a copy, but copy=False.")
    if not isinstance(a, Array) and not holds_tracer(a):
        if type(a) in (int, float, bool, complex) or (dtype is not None and not np.ma.isMA(a)):
            a = np.asarray(a, dtype)
        a = as_array(a)
    x = with_weakness(operand(a), False)
    x = x if device is None else to_device(x, device)
    return x if dtype is None or x.dtype == dtype else astype(x, dtype)


asanyarray = asarray


def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", ndmin: int = 0
) -> Array:
    """Like `asarray`, with at least `ndmin` axes."""
    x = asarray(object, dtype, order, copy=copy)
    return shapes.reshape(x, (1,) * (ndmin - x.ndim) + x.shape)


def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, ndmin=1)


asfortranarray = ascontiguousarray


def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    x = asarray(a, dtype, order)
    return checked(ufuncs.isfinite(x), x, problem="array must not contain infs or NaNs.")


def copy(a: Any, order: Any = "K") -> Array:
    return asarray(a, order=order)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """An array with the data of another library's. It is copied, since its owner may change it."""
    return asarray(x if isinstance(x, Array) else np.from_dlpack(x), device=device, copy=copy)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Array:
    return shapes.broadcast(asarray(fill_value, dtype, order, device=device), integers(shape))


def _constant(fill: int) -> tuple[Function, Function]:
    def make(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Array:
        check_placement(order)
        made = filled(array_type(integers(shape), optional_dtype(dtype) or FLOAT64), fill)
        return made if device is None else to_device(made, device)

    def make_like(
        a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
    ) -> Array:
        return make(*_like(a, shape, dtype), order, device=device or _gpu_of(a))

    return make, make_like


def _gpu_of(a: Any) -> str | None:
    return None if (device := device_of(a)) == CPU else device


def _like(a: Any, shape: Any, dtype: Any) -> tuple[Any, Any]:
    like = type_of(stack_nested(a))
    return like.shape if shape is None else shape, like.dtype if dtype is None else dtype


zeros, zeros_like = _constant(0)
ones, ones_like = _constant(1)
empty, empty_like = zeros, zeros_like


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    *,
    shape: Any = None,
    device: Any = None,
) -> Array:
    shape, dtype = _like(a, shape, dtype)
    return full(shape, fill_value, dtype, order, device=device or _gpu_of(a))


def _untraced(function: Any, wrap: Function = borrow) -> Function:
    """NumPy's own function, for those whose arguments are sizes, files or other untraced data.

    By default the result is taken over without a copy, so it must be one that nobody else holds.
    """
    advice = "Its result's shape depends on the arguments, so they cannot be traced."

    def known(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        value = x.exported_value(function.__name__, advice)
        return value.item() if x.type.weak else value

    @wraps(function, ("__name__", "__qualname__"), ())
    def made(*args: Any, device: Any = None, **kwargs: Any) -> Any:
        result = function(*map(known, args), **{name: known(x) for name, x in kwargs.items()})
        return tree.map_leaves(lambda x: to_device(wrap(np.asarray(x)), device), result)

    made.__doc__ = f"Like `np.{function.__name__}`. Its arguments cannot be traced."
    return made


arange, eye, identity, tri = map(_untraced, (np.arange, np.eye, np.identity, np.tri))
indices, diag_indices, mask_indices = map(_untraced, (np.indices, np.diag_indices, np.mask_indices))
tril_indices, triu_indices = map(_untraced, (np.tril_indices, np.triu_indices))
bartlett, blackman, hamming, hanning = map(
    _untraced, (np.bartlett, np.blackman, np.hamming, np.hanning)
)
fromiter, fromstring, fromfile = map(_untraced, (np.fromiter, np.fromstring, np.fromfile))
loadtxt, genfromtxt = _untraced(np.loadtxt), _untraced(np.genfromtxt)
frombuffer = _untraced(np.frombuffer, as_array)


def _from_shape(function: Any) -> Function:
    def made(arr: Any, *args: Any, **kwargs: Any) -> Any:
        stand_in = np.broadcast_to(np.zeros((), BOOL), _like(arr, None, None)[0])
        return _untraced(function)(stand_in, *args, **kwargs)

    return made


diag_indices_from, tril_indices_from, triu_indices_from = map(
    _from_shape, (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
)


def fromfunction(function: Function, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def _finished(points: Array, axis: int, dtype: Any) -> Array:
    points = shapes.move_axis(points, 0, axis_number(axis, points.ndim))
    return points if dtype is None else convert(points, dtype)


def _spaced(body: Function) -> Function:
    """Untraced ends go to NumPy, so that no cached program keeps an array for each `num`."""
    traced, known = composite(body), _untraced(getattr(np, body.__name__))

    @wraps(body)
    def spaced(*args: Any, device: Any = None, **kwargs: Any) -> Any:
        made = (traced if holds_tracer([*args, *kwargs.values()]) else known)(*args, **kwargs)
        return made if device is None else tree.map_leaves(lambda x: to_device(x, device), made)

    return spaced


@_spaced
def linspace(
    start: Weak,
    stop: Weak,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    require(operator.index(num) >= 0, f"the number of samples, {num}, must not be negative.")
    working = np.result_type(common_dtype([start, stop]), 1.0)
    start, stop, gaps = cast(start, working), cast(stop, working), num - bool(endpoint)
    span = stop - start
    counts = shapes.reshape(arange(num, dtype=working), (num, *[1] * span.ndim))
    step = span / gaps if gaps > 0 else full((), np.nan)
    points = counts * (step if gaps > 0 else span) + start
    if endpoint and num > 1:
        points = points.at[-1].set(stop)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = ufuncs.floor(points)
    points = _finished(points, axis, dtype)
    return (points, step) if retstep else points


@_spaced
def logspace(
    start: Weak,
    stop: Weak,
    num: int = 50,
    endpoint: bool = True,
    base: Weak | None = None,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """Like `np.logspace`. `base` is 10 by default."""
    exponents = linspace(start, stop, num, endpoint)
    lacking = 0 if base is None else base.ndim + 1 - exponents.ndim
    exponents = shapes.reshape(exponents, (num, *[1] * lacking, *exponents.shape[1:]))
    return _finished(ufuncs.power(10.0 if base is None else base, exponents), axis, dtype)


@_spaced
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    working = np.result_type(start.dtype, stop.dtype, float, dtype or float)
    problem = "a geometric sequence cannot include zero."
    start, stop = (checked(x != 0, convert(x, working), problem=problem) for x in (start, stop))
    sign = ufuncs.sign(start)
    points = sign * logspace(ufuncs.log10(start / sign), ufuncs.log10(stop / sign), num, endpoint)
    if num > 0:
        points = points.at[0].set(start)
    if num > 1 and endpoint:
        points = points.at[-1].set(stop)
    return _finished(points, axis, dtype)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    return apply(_meshgrid, xi, (bool(sparse), one_of("indexing", indexing, "xy", "ij")))


def _meshgrid(*arguments: Any) -> tuple[Array, ...]:
    *lines, sparse, indexing = arguments
    axes = list(range(len(lines)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [lines[axis].size for axis in axes]
    grids = [
        shapes.reshape(x, [x.size if other == axis else 1 for other in range(len(axes))])
        for x, axis in zip(lines, axes)
    ]
    return tuple(grids if sparse else [shapes.broadcast(x, shape) for x in grids])
