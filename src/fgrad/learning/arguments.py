"""Arguments that many layers share."""

from collections.abc import Sequence
from typing import Any

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import Operation, apply
from fgrad.core.types import INT64, Shape
from fgrad.numpy.arguments import inexact, integers
from fgrad.primitives.checks import nonnegative
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reshape


def without_gaps(function: Operation, operands: Sequence[Any], static: Any) -> tuple[Any, Any, Any]:
    """The arguments of `apply` for a call in which any operand may be None."""
    given = [x for x in operands if x is not None]
    if len(given) == len(operands):
        return function, given, static
    return _with_gaps, given, (function, tuple([x is None for x in operands]), static)


def apply_optional(function: Operation, operands: Sequence[Any], *static: Any) -> Any:
    return apply(*without_gaps(function, operands, static))


def _with_gaps(*arguments: Any) -> Any:
    *given, function, missing, static = arguments
    remaining = iter(given)
    return function(*[None if gap else next(remaining) for gap in missing], *static)


def floating(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise located(TypeError, f"this function takes real numbers, not {x.type}.")
    return inexact(x)


def one_of(name: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise located(ValueError, f"`{name}` must be one of {listed}, not {value!r}.")


def per_axis(value: Any, rank: int) -> Shape:
    if type(value) is int:
        return (value,) * rank
    values = integers(value)
    if len(values) not in (1, rank):
        raise located(ValueError, f"expected one number or {rank}, got {value}.")
    return values * (rank // len(values))


def along(values: Array, axis: int, x: Array, name: str) -> Array:
    """One value for each position on an axis of `x`, shaped to broadcast against it."""
    if values.shape != (x.shape[axis],):
        raise located(
            ValueError,
            f"`{name}` has shape {values.shape}, but axis {axis} of {x.type} "
            f"needs {x.shape[axis]} values.",
        )
    return reshape(values, values.shape + (1,) * (x.ndim - axis - 1))


def class_indices(indices: Array, count: int, name: str) -> Array:
    """Indices for a gather that fails on negative ones too, rather than count from the end."""
    if indices.dtype.kind not in "iu":
        raise located(TypeError, f"`{name}` must hold integers, not {indices.dtype}.")
    checked: Array = nonnegative(convert(indices, INT64), extent=count)
    return checked
