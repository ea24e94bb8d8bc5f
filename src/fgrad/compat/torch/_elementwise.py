"""Elementwise functions: PyTorch's promotion, then the function of `fgrad.numpy`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad import nn
from fgrad.compat.torch._dtypes import floating, promoted
from fgrad.compat.torch._translation import Function, export, shared, translate
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.primitives.elementwise import convert, make_complex, select

Promotion = Callable[..., list[Array]]


def _unchanged(*arrays: Array) -> list[Array]:
    return list(arrays)


# PyTorch's names for one function; where none is NumPy's, that follows a colon.
_UNARY: dict[Promotion, str] = {
    floating: """exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh sinc deg2rad
        rad2deg reciprocal angle asin,arcsin acos,arccos atan,arctan asinh,arcsinh acosh,arccosh
        atanh,arctanh""",
    promoted: """abs,absolute neg,negative positive sgn:sign sign signbit square floor ceil
        fix,trunc isnan isinf isfinite isposinf isneginf isreal conj_physical,conj logical_not
        bitwise_not:invert""",
}
_BINARY: dict[Promotion, str] = {
    floating: "true_divide atan2,arctan2 hypot logaddexp logaddexp2 copysign nextafter",
    promoted: """mul,multiply floor_divide remainder fmod maximum minimum fmax fmin gcd lcm
        eq:equal ne,not_equal lt,less le,less_equal gt,greater ge,greater_equal
        bitwise_and bitwise_or bitwise_xor bitwise_left_shift:left_shift
        bitwise_right_shift:right_shift""",
    _unchanged: "logical_and logical_or logical_xor",
}


def unary(compute: Function, promote: Promotion = floating) -> Function:
    def body(input: Array) -> Any:
        return compute(*promote(input))

    return body


def binary(compute: Function, promote: Promotion = floating) -> Function:
    def body(input: Array, other: Array) -> Any:
        return compute(*promote(input, other))

    return body


for _make, _table in ((unary, _UNARY), (binary, _BINARY)):
    for _promote, _entries in _table.items():
        for _entry in _entries.split():
            _names, _, _source = _entry.partition(":")
            _compute = getattr(fnp, _source or _names.split(",")[-1])
            shared(*_names.split(","))(_make(_compute, _promote))

shared("heaviside")(binary(lambda x, y: convert(fnp.heaviside(x, y), x.dtype), promoted))
shared("sigmoid")(unary(nn.sigmoid))
shared("relu")(unary(nn.relu, promoted))
shared("rsqrt")(unary(lambda x: 1 / fnp.sqrt(x)))
shared("frac")(unary(lambda x: x - fnp.trunc(x)))
export(translate(unary(fnp.real, promoted), "real"), "real", method=False)
export(translate(unary(fnp.imag, promoted), "imag"), "imag", method=False)
plus, minus = binary(fnp.add, promoted), binary(fnp.subtract, promoted)


def scaled(x: Array, factor: Array | None) -> Any:
    return x if factor is None else fnp.multiply(*promoted(x, factor))


@shared()
def _add(input: Array, other: Array, *, alpha: Array | None = None) -> Any:
    input, other = promoted(input, other)
    return plus(input, scaled(other, alpha))


@shared("sub", "subtract")
def _sub(input: Array, other: Array, *, alpha: Array | None = None) -> Any:
    input, other = promoted(input, other)
    return minus(input, scaled(other, alpha))


@shared("div", "divide")
def _div(input: Array, other: Array, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return fnp.divide(*floating(input, other))
    x, y = promoted(input, other)
    if rounding_mode == "trunc":
        return fnp.trunc(x / y) if x.type.inexact else (x - fnp.fmod(x, y)) // y
    if rounding_mode != "floor":
        raise located(ValueError, f"rounding_mode is 'trunc' or 'floor', not {rounding_mode!r}.")
    return x // y


@shared()
def _addcmul(input: Array, tensor1: Array, tensor2: Array, *, value: Array | None = None) -> Any:
    return plus(input, scaled(scaled(tensor1, value), tensor2))


@shared()
def _addcdiv(input: Array, tensor1: Array, tensor2: Array, *, value: Array | None = None) -> Any:
    return plus(input, fnp.divide(*floating(scaled(tensor1, value), tensor2)))


@shared()
def _lerp(input: Array, end: Array, weight: Array) -> Any:
    input, end, weight = floating(input, end, weight)
    return input + weight * (end - input)


def _constant_power(input: Array, exponent: float, is_float: bool) -> Any:
    (x,) = floating(input) if is_float else promoted(input)
    return fnp.power(x, exponent)


_power_by_constant = translate(_constant_power, "pow")
_power = translate(binary(fnp.power, promoted), "pow")
_CONSTANT_EXPONENTS = frozenset((2, 3, 4, 1, 0.5, -1))


def power(input: Any, exponent: Any, *, out: Any = None) -> Any:
    """Common exponents are part of the operation, which then multiplies and calls no pow."""
    kind = type(exponent)
    if (kind is int or kind is float) and exponent in _CONSTANT_EXPONENTS:
        return _power_by_constant(input, exponent, kind is float, out=out)
    return _power(input, exponent, out=out)


export(power, "pow")


@shared("clamp", "clip")
def clamp(input: Array, min: Array | None = None, max: Array | None = None) -> Any:
    """At a bound the slope is 1, where `maximum` would share it."""
    if min is None and max is None:
        raise located(ValueError, "clamp needs at least one of min and max.")
    x, *bounds = promoted(input, *[bound for bound in (min, max) if bound is not None])
    if min is not None:
        x = select(x < bounds[0], bounds[0], x)
    return x if max is None else select(x > bounds[-1], bounds[-1], x)


export(lambda input, min: clamp(input, min=min), "clamp_min")
export(lambda input, max: clamp(input, max=max), "clamp_max")


@shared()
def _round(input: Array, *, decimals: int = 0) -> Any:
    return fnp.round(input, decimals)


@shared()
def _nan_to_num(input: Array, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    return fnp.nan_to_num(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)


@shared()
def isclose(
    input: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    x, y = promoted(input, other)
    return fnp.isclose(x, y, rtol, atol, equal_nan)


@export
def allclose(input: Any, other: Any, *tolerances: Any, **options: Any) -> bool:
    return bool(isclose(input, other, *tolerances, **options).all())


@export
def equal(input: Any, other: Any) -> bool:
    return bool(input.shape == other.shape and (input == other).all())


def _choose(condition: Array, input: Array, other: Array) -> Any:
    if condition.dtype.kind != "b":
        raise located(ValueError, f"where needs a boolean condition, not {condition.dtype}.")
    return fnp.where(condition, *promoted(input, other))


choose = translate(_choose, "where")


@shared()
def _masked_fill(input: Array, mask: Array, value: Array) -> Any:
    return _choose(mask, convert(value, input.dtype), input)


@shared(method=False)
def _complex(real: Array, imag: Array) -> Any:
    return make_complex(*fnp.broadcast_arrays(*floating(real, imag)))


@shared(method=False)
def _polar(abs: Array, angle: Array) -> Any:
    return make_complex(abs * fnp.cos(angle), abs * fnp.sin(angle))


@shared(method=False)
def _view_as_real(input: Array) -> Any:
    return fnp.stack([fnp.real(input), fnp.imag(input)], -1)


@shared(method=False)
def _view_as_complex(input: Array) -> Any:
    if input.shape[-1:] != (2,):
        raise located(ValueError, f"the last dimension must have size 2, in shape {input.shape}.")
    return make_complex(input[..., 0], input[..., 1])


def _cast(input: Array, to: np.dtype[Any]) -> Any:
    return convert(input, to)


converted = translate(_cast, "to_copy")
