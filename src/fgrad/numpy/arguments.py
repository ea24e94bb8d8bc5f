"""Checking and normalizing the arguments that many NumPy functions share."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array, type_of
from fgrad.core.errors import TracedValueError, located
from fgrad.core.operation import holds_tracer
from fgrad.core.types import DType, Shape, checked_dtype
from fgrad.primitives.elementwise import convert, narrow


def axis_number(axis: Any, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise located(
            np.exceptions.AxisError, f"axis {axis} is out of bounds for array of dimension {ndim}."
        )
    return int(axis % ndim)


def axis_numbers(axis: Any, ndim: int) -> Shape:
    """None for all axes, one axis or several, as a tuple of non-negative numbers."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(axis_number(each, ndim) for each in integers(axis))
    if len(set(axes)) < len(axes):
        raise located(ValueError, f"an axis is repeated in {axis}.")
    return axes


def integers(value: Any) -> Shape:
    """A shape or a list of axes, which may be given as one integer."""
    if isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) > 0:
        return tuple(map(operator.index, value))
    return (operator.index(value),)


def static_axis(axis: Any) -> Any:
    """An `axis` argument in a form that can be part of a cache key."""
    return axis if axis is None or type(axis) is int else integers(axis)


def optional_dtype(dtype: Any) -> DType | None:
    return None if dtype is None else checked_dtype(dtype)


def reject(function: str, **arguments: Any) -> None:
    """Raise for any of these arguments that was given."""
    for name, value in arguments.items():
        if value is not None:
            advice = ["Arrays are immutable: use the result instead."] if name == "out" else []
            raise located(TypeError, f"fgrad's {function} does not support `{name}`.", *advice)


def operand(x: Any) -> Array:
    """Any array-like as an `Array`, for functions that are not cached operations."""
    if isinstance(x, (list, tuple)) and holds_tracer(x):
        return Array.stack_nested(x)  # type: ignore[attr-defined, no-any-return]
    return as_array(x)


def promotion_key(x: Array) -> Any:
    """What NumPy's promotion should see: a Python type if `x` is weak, and else its dtype."""
    if x.type.weak and x.dtype.kind != "b":
        return {"i": int, "u": int, "f": float, "c": complex}[x.dtype.kind]
    return x.dtype


def common_dtype(arrays: Iterable[Any]) -> DType:
    keys = {promotion_key(x) if isinstance(x, Array) else type_of(x).dtype for x in arrays}
    return np.result_type(*[key() if isinstance(key, type) else key for key in keys])


def cast(x: Array, dtype: DType) -> Array:
    """Convert for promotion. A Python integer must fit the dtype that it takes on."""
    if x.type.weak and x.dtype.kind in "iu" and dtype.kind in "iu" and x.dtype != dtype:
        narrowed: Array = narrow(x, to=dtype)
        return narrowed
    return convert(x, dtype)


def promoted(*arrays: Array) -> list[Array]:
    dtype = common_dtype(arrays)
    return [cast(x, dtype) for x in arrays]


def inexact(x: Array) -> Array:
    """Integers and booleans as float64, as NumPy's statistics and linear algebra take them."""
    return x if x.type.inexact else convert(x, np.float64)


def one_of(name: str, value: Any, *choices: Any) -> Any:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise located(ValueError, f"`{name}` must be one of {listed}, not {value!r}.")
    return value


def require(condition: Any, problem: str, kind: type[Exception] = ValueError) -> None:
    if not condition:
        raise located(kind, problem)


def check_placement(order: Any) -> None:
    """An immutable array shows no memory layout, so every order gives the same array."""
    one_of("order", order, None, "C", "F", "A", "K")


def cast_safely(x: Array, dtype: DType, casting: Any) -> Array:
    if not np.can_cast(x.dtype, dtype, casting) and not (
        x.type.weak and common_dtype([x, np.zeros((), dtype)]) == dtype
    ):
        raise located(TypeError, f"cannot cast {x.dtype} to {dtype} by the rule {casting!r}.")
    return cast(x, dtype)


def is_abstract(*arrays: Any) -> bool:
    """Whether any of these has no one value now, as under `jit` and `vmap`."""
    try:
        for x in arrays:
            if isinstance(x, Array):
                x.known_value("a test")
    except TracedValueError:
        return True
    return False


def value_for_shape(x: Any, function: str, *advice: str) -> Any:
    """The NumPy value of an argument that decides the shape of a function's result."""
    advice = advice or (
        "The shape of its result depends on the values. Pass size= to fix that shape,",
        "or keep every element: for sum(x[mask]), write sum(where(mask, x, 0)).",
    )
    return (x if isinstance(x, Array) else operand(x)).known_value(function, *advice)
