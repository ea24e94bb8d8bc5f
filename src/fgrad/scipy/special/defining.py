"""Making a primitive of one of SciPy's ufuncs, given its slopes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special

import fgrad.numpy as fnp
from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.primitive import Primitive, Rule
from fgrad.numpy.arguments import common_dtype
from fgrad.numpy.ufuncs import loop_operands, ufunc
from fgrad.primitives.elementwise import convert, elementwise, stop_gradient_p
from fgrad.primitives.expansions import along_new_axis

Function = Callable[..., Any]

# The central difference of order 8.
_OFFSETS = np.outer([1, -1], [1.0, 2, 3, 4])
_WEIGHTS = np.array([4 / 5, -1 / 5, 4 / 105, -1 / 280])


def scipy_ufunc(name: str) -> np.ufunc:
    # With SCIPY_ARRAY_API set, SciPy wraps some of them.
    found: np.ufunc = inspect.unwrap(getattr(scipy.special, name))
    return found


def registered(original: np.ufunc, body: Function) -> Function:
    """The public function for a ufunc, which SciPy's own then hands traced values to."""

    def promoting(*operands: Array) -> Any:
        # Some of SciPy's ufuncs would widen float32 to meet a Python scalar.
        if common_dtype(operands) in (np.float32, np.complex64):
            narrow: Function = lambda x: np.complex64 if x.dtype.kind == "c" else np.float32
            operands = tuple(
                with_weakness(convert(x, narrow(x)), False) if x.type.weak else x for x in operands
            )
        return body(*loop_operands(original, operands))

    return ufunc(original, promoting, promote=False)


def unavailable(name: str, argument: str) -> Rule:
    """Stands for a slope that fgrad does not have."""

    def slope(*_: Any) -> Any:
        raise located(
            NotDifferentiableError,
            f"fgrad has no derivative of {name} in {argument}.",
            "To hold that argument constant, pass it through stop_gradient.",
        )

    return slope


def special(name: str | np.ufunc, *slopes: Rule) -> Function:
    """fgrad's version of a ufunc of SciPy's. Each slope is a function of `(out, *operands)`."""
    original = scipy_ufunc(name) if isinstance(name, str) else name

    def share(slope: Rule) -> Rule:
        return lambda tangent, out, *operands: convert(tangent, out.dtype) * slope(out, *operands)

    return registered(original, elementwise(original.__name__, original, *map(share, slopes)))


def special_tuple(name: str, slopes: Rule) -> Function:
    """Like `special`, for one operand and several results. `slopes(outs, x)` gives one each."""
    original = scipy_ufunc(name)

    def jvp(tangents: Sequence[Array], outs: Sequence[Array], x: Array) -> list[Array]:
        return [tangents[0] * slope for slope in slopes(outs, x)]

    primitive: Primitive = Primitive(
        name,
        infer=lambda x: [x] * original.nout,
        numpy=original,
        jvp=jvp,
        batch=lambda _, x: primitive(x),
        multiple_outputs=True,
    )
    return registered(original, lambda x: tuple(primitive(x)))


def differenced(function: Function, step: Function, parameter: Array, *others: Array) -> Any:
    """The slope of `function(parameter, *others)` in a parameter that it is analytic in.

    For slopes with no usable formula. `step`, of the same arguments, should be about a sixteenth
    of the distance over which the function changes by a factor of e, and at most a 64th of the
    distance to a pole. Then about 11 digits are right.
    """
    narrow = parameter.dtype == np.float32
    wide = [convert(x, np.promote_types(x.dtype, np.float64)) for x in (parameter, *others)]
    # A power of two, so that the points are spaced exactly.
    spacing = fnp.exp2(fnp.floor(fnp.log2(step(*map(stop_gradient_p, wide)))))
    values = function(wide[0] + along_new_axis(_OFFSETS, parameter) * spacing, *wide[1:])
    slope = fnp.sum(along_new_axis(_WEIGHTS, parameter) * (values[0] - values[1]), 0) / spacing
    return convert(slope, slope.dtype.char.replace("d", "f").replace("D", "F")) if narrow else slope
