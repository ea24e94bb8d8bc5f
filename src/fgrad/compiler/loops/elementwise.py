"""Elementwise primitives as scalar expressions."""

from typing import Any

import numpy as np

from fgrad.compiler.loops.expressions import (
    Expression,
    after_checks,
    compute,
    constant,
    known_value,
    node,
    select,
)
from fgrad.compiler.loops.scope import Scope
from fgrad.compiler.loops.statements import Site
from fgrad.core.ir import Equation
from fgrad.core.types import DType, real_dtype

# The operations that a target computes itself, and for which kinds of operand. "f" is float32
# and float64: float16 and complex numbers go to NumPy's own loops.
NATIVE = {
    name: kinds
    for kinds, names in {
        "biuf": "add multiply absolute maximum minimum "
        "equal not_equal less less_equal greater greater_equal",
        "iuf": "subtract negative sign",
        "biu": "bitwise_and bitwise_or bitwise_xor invert",
        "iu": "left_shift right_shift floor_divide remainder",
        "f": "divide sqrt floor ceil trunc rint copysign signbit "
        "exp expm1 log log1p tanh logistic logaddexp sin cos erf "
        "power sinh cosh hypot arctan arctan2",
    }.items()
    for name in names.split()
}
_BY_PARTS = ("add", "subtract", "negative")


def is_native(dtype: DType) -> bool:
    return dtype.kind != "c" and dtype != np.float16


def lower_elementwise(scope: Scope, equation: Equation) -> Expression | None:
    """None if only the primitive's NumPy rule can compute it."""
    name, params = equation.primitive.name, equation.params
    operands, dtype = [scope[atom] for atom in equation.inputs], equation.outputs[0].type.dtype
    x = operands[0]
    if name in ("where", "select"):
        return select(*operands)
    if name == "convert":
        return converted(x, dtype)
    if name == "narrow":
        message = f"Python integer {{}} out of bounds for {dtype}."
        return node(
            "narrow", dtype, (x,), scope.shared.site(Site(OverflowError, message, equation.source))
        )
    if name == "nonnegative":
        message = f"index {{}} is out of bounds for size {params['extent']}."
        site = Site(IndexError, message, equation.source)
        return converted(node("narrow", np.dtype(np.uint64), (x,), scope.shared.site(site)), dtype)
    if name == "checked":
        site = Site(
            ValueError, params["problem"].replace("{", "{{").replace("}", "}}"), equation.source
        )
        return after_checks(operands[1], [node("require", x.dtype, (x,), scope.shared.site(site))])
    if name == "bitcast" and x.dtype.kind != "b" and dtype.kind != "b":
        return node(name, dtype, (x,))
    if name in ("real", "imag"):
        return _parts(x)[name == "imag"]
    if name == "complex" and is_native(x.dtype):
        return node(name, dtype, tuple(operands))
    if name == "conjugate" and dtype.kind == "c":
        re, im = _parts(x)
        return node("complex", dtype, (re, compute("negative", im.dtype, im)))
    if name == "small_power":
        square = _apply("multiply", np.multiply, dtype, x, x)
        other = x if params["exponent"] == 3 else square
        return (
            square
            if params["exponent"] == 2
            else _apply("multiply", np.multiply, dtype, square, other)
        )
    if name == "power" and dtype.kind in "iu":  # Its loop raises for a negative exponent.
        return None
    return _apply(
        "add" if name == "accumulate" else name, equation.primitive.numpy, dtype, *operands
    )


def _apply(name: str, rule: Any, dtype: DType, *operands: Any) -> Expression | None:
    given = operands[0].dtype
    if is_native(given) and given.kind in NATIVE.get(name, ""):
        if name == "divide" and (inverse := _exact_inverse(operands[1])) is not None:
            return compute("multiply", dtype, operands[0], inverse)
        return compute(name, dtype, *operands)
    if given.kind == "c" and name in _BY_PARTS:
        halves = zip(*map(_parts, operands))
        return node(
            "complex", dtype, tuple(compute(name, real_dtype(dtype), *half) for half in halves)
        )
    if (
        isinstance(rule, np.ufunc)
        and loop_signature(dtype, [x.dtype for x in operands]) in rule.types
    ):
        return node("ufunc", dtype, operands, rule)
    return None


def loop_signature(result: DType, operands: list[DType]) -> str:
    return f"{''.join(dtype.char for dtype in operands)}->{result.char}"


def _exact_inverse(divisor: Expression) -> Expression | None:
    """Dividing by a power of two is the same as multiplying by its inverse."""
    value = known_value(divisor)
    if value is None or abs(np.frexp(value)[0]) != 0.5 or not 1e-30 < abs(value) < 1e30:
        return None
    return constant(1 / value, divisor.dtype)


def _parts(z: Expression) -> tuple[Expression, ...]:
    if z.operation == "complex":
        return z.arguments
    return tuple(node(name, real_dtype(z.dtype), (z,)) for name in ("real", "imag"))


def converted(x: Expression, dtype: DType) -> Expression | None:
    if x.dtype == dtype:
        return x
    if np.float16 in (x.dtype, dtype) or (x.dtype.kind == "c" and dtype.kind != "c"):
        return None
    if dtype.kind != "c":
        return node("convert", dtype, (x,))
    part = real_dtype(dtype)
    halves = _parts(x) if x.dtype.kind == "c" else (x, constant(0, part))
    return node(
        "complex",
        dtype,
        tuple(half if half.dtype == part else node("convert", part, (half,)) for half in halves),
    )
