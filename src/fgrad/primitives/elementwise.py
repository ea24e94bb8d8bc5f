"""The elementwise family, and the primitives that change a dtype or choose between values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import as_array, filled
from fgrad.core.errors import located
from fgrad.core.primitive import Linear, Primitive, Rule
from fgrad.core.types import BOOL, PYTHON_SCALAR_TYPES, ArrayType, DType, real_dtype
from fgrad.primitives.shapes import all_mapped, broadcast

# Each elementwise primitive that is exactly a NumPy or SciPy ufunc, by that ufunc.
BY_UFUNC: dict[np.ufunc, "Elementwise"] = {}


@dataclass(eq=False, repr=False)
class Elementwise(Primitive):
    """In the IR, all operands have the output's shape, and dtypes that need no promotion.

    For the sake of rules, a call broadcasts, and gives Python scalars the last array's dtype.
    """

    def __call__(self, *operands: Any, **params: Any) -> Any:
        arrays = [as_array(x) for x in operands if type(x) not in PYTHON_SCALAR_TYPES]
        shapes = {x.shape for x in arrays}
        shape = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*(x.shape for x in arrays))
        like = arrays[-1].type.with_shape(shape)
        remaining = iter(arrays)
        conformed = [
            filled(like, x) if type(x) in PYTHON_SCALAR_TYPES else broadcast(next(remaining), shape)
            for x in operands
        ]
        return self.bind(conformed, params)[0]


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError as error:
        listed = " ".join(map(str, shapes))
        if "too large" in str(error):
            raise located(
                ValueError, f"shapes {listed} broadcast to one too big to address."
            ) from None
        raise located(
            ValueError,
            f"operands could not be broadcast together with shapes {listed}.",
            "Counting from the last axis, lengths must be equal or 1.",
        ) from None


def elementwise(
    name: str,
    numpy: Rule,
    *slopes: Rule | None,
    dtype: Callable[..., DType] | None = None,
    **rules: Any,
) -> Elementwise:
    """Define an elementwise primitive.

    Args:
        slopes: For each operand, `(tangent, out, *operands)`, its share of the output's tangent.
            None, or no slopes at all, means that the function is flat in that operand.
        dtype: `(*dtypes)`, the output's dtype. A ufunc knows its own; otherwise it is the last
            operand's.
    """

    def infer(*types: ArrayType, **params: Any) -> ArrayType:
        dtypes = [x.dtype for x in types]
        if dtype is not None:
            return types[0].with_dtype(dtype(*dtypes, **params))
        if not isinstance(numpy, np.ufunc):
            return types[-1]
        *expected, result = numpy.resolve_dtypes((*dtypes, None))
        assert expected == dtypes, f"{name} was given {dtypes} without promotion"
        return types[0].with_dtype(result)

    def jvp(tangents: Sequence[Any], out: Array, *operands: Array, **params: Any) -> Any:
        shares = [
            slope(tangent, out, *operands, **params)
            for slope, tangent in zip(slopes, tangents)
            if slope is not None and tangent is not None
        ]
        return reduce(accumulate, shares) if shares else None

    def batch(mapped: Sequence[bool], *operands: Array, **params: Any) -> Any:
        return primitive(*all_mapped(mapped, operands), **params)

    defaults = {"jvp": jvp, "batch": batch, "masks": "keep", "fresh": isinstance(numpy, np.ufunc)}
    primitive = Elementwise(name, infer, numpy, elementwise=True, **{**defaults, **rules})
    if isinstance(numpy, np.ufunc):
        BY_UFUNC.setdefault(numpy, primitive)
    return primitive


def unchanged(tangent: Array, *_: Any, **__: Any) -> Array:
    return tangent


def _add_transpose(cotangent: Array, x: Any, y: Any) -> list[Array]:
    return [cotangent, cotangent]


add = elementwise("add", np.add, unchanged, unchanged, transpose=_add_transpose)
# Adds the shares of a derivative. Unlike the user's additions, these may be regrouped.
accumulate = elementwise("accumulate", np.add, unchanged, unchanged, transpose=_add_transpose)

stop_gradient_p = elementwise("stop_gradient", lambda x: x, is_identity=True)


# ---- changes of dtype


def _convert(x: Any, to: DType) -> Any:
    # A scalar's constructor is several times faster than its astype.
    return to.type(x) if to.kind == "f" and not x.shape else x.astype(to)


convert_p: Elementwise = elementwise(
    "convert",
    _convert,
    lambda dx, out, x, to: convert(dx, to),
    dtype=lambda _, to: to,
    transpose=lambda cotangent, x, to: [convert(cotangent, x.type.dtype)],
    fresh=True,
)


def convert(x: Array, dtype: Any) -> Array:
    dtype = np.dtype(dtype)
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = real(x)
    return x if x.dtype == dtype else convert_p(x, to=dtype)


def _narrow(x: Any, to: DType) -> Any:
    narrowed = x.astype(to)
    if (narrowed != x).any():
        raise OverflowError(f"Python integer {x[narrowed != x][0]} out of bounds for {to}")
    return narrowed


# A Python integer that meets an integer array: it must fit, where an array's value would wrap.
narrow = elementwise("narrow", _narrow, dtype=lambda _, to: to, may_fail=True, fresh=True)
bitcast = elementwise("bitcast", lambda x, to: x.view(to), dtype=lambda _, to: to)


def _complex(re: Any, im: Any) -> Any:
    out = np.empty(np.broadcast(re, im).shape, np.result_type(re, np.complex64))
    out.real, out.imag = re, im
    return out[()]


# Cotangents pair with tangents as Re(cotangent * tangent), which is JAX's convention.
real: Elementwise = elementwise(
    "real",
    lambda z: z.real,
    lambda dz, out, z: real(dz),
    dtype=real_dtype,
    transpose=lambda cotangent, z: [make_complex(cotangent, 0)],
)
imag: Elementwise = elementwise(
    "imag",
    lambda z: z.imag,
    lambda dz, out, z: imag(dz),
    dtype=real_dtype,
    transpose=lambda cotangent, z: [make_complex(0, -cotangent)],
)
make_complex: Elementwise = elementwise(
    "complex",
    _complex,
    lambda dx, out, x, y: make_complex(dx, 0),
    lambda dy, out, x, y: make_complex(0, dy),
    dtype=lambda re, im: np.result_type(re, np.complex64),
    transpose=lambda cotangent, x, y: [real(cotangent), -imag(cotangent)],
    fresh=True,
)
conjugate_p: Elementwise = elementwise(
    "conjugate",
    np.conjugate,
    lambda dz, out, z: conjugate(dz),
    transpose=lambda cotangent, z: [conjugate(cotangent)],
)


def conjugate(x: Array) -> Array:
    return conjugate_p(x) if x.dtype.kind == "c" else x


# ---- choosing


@dataclass(frozen=True, slots=True)
class Masked:
    """A cotangent that counts only where `mask` is true. Elsewhere `value` may be anything.

    Multiplying a zero cotangent by an infinite slope would give NaN. The mask travels with the
    cotangent instead, and is applied only when values are about to be summed.
    """

    value: Any
    mask: Any
    applied: bool = False  # `value` is already zero where `mask` is false.


def unmasked(cotangent: Any) -> Any:
    if not isinstance(cotangent, Masked):
        return cotangent
    return cotangent.value if cotangent.applied else where(cotangent.mask, cotangent.value, 0)


def add_cotangents(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    total = accumulate(unmasked(a), unmasked(b))
    if isinstance(a, Masked) and isinstance(b, Masked):
        return Masked(total, add(a.mask, b.mask), applied=True)
    return total


def _choice(name: str, **rules: Any) -> Elementwise:
    def jvp(tangents: Sequence[Any], out: Array, condition: Array, x: Array, y: Array) -> Any:
        return primitive(
            condition, *(0 if tangent is None else tangent for tangent in tangents[1:])
        )

    def numpy(condition: Any, x: Any, y: Any) -> Any:
        return np.where(condition, x, y)[()]

    primitive = elementwise(name, numpy, jvp=jvp, fresh=True, **rules)
    return primitive


def _where_transpose(cotangent: Any, condition: Array, x: Any, y: Any) -> list[Any]:
    assert condition.dtype == BOOL

    def branch(operand: Any, taken: Array) -> Masked | None:
        if not isinstance(operand, Linear):
            return None
        if isinstance(cotangent, Masked):
            return Masked(cotangent.value, cotangent.mask & taken)
        return Masked(cotangent, taken)

    return [None, branch(x, condition), branch(y, ~condition)]


# The branch that `where` does not select adds nothing to a derivative, even if its slope is NaN.
where = _choice("where", transpose=_where_transpose, masks="own")
# For rules whose branches have finite slopes: the same values, without the cost of masks.
select: Elementwise = _choice(
    "select",
    transpose=lambda cotangent, condition, x, y: [
        None,
        select(condition, cotangent, 0),
        select(condition, 0, cotangent),
    ],
)
