"""What all samplers share: their shape and dtype arguments, and running as one operation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.operation import apply
from fgrad.core.primitive import Primitive
from fgrad.core.types import FLOAT32, FLOAT64, INT64, DType, Shape, checked_dtype
from fgrad.primitives.elementwise import broadcast_shapes, convert, elementwise, select
from fgrad.primitives.shapes import broadcast
from fgrad.random.generator import fold_in, static_shape, subkey
from fgrad.transforms.loops import while_loop

# `(key, shape, dtype, *parameters)`, the sample.
Sampler = Callable[..., Any]


def _dtype_of_kind(dtype: Any, kinds: str, description: str) -> DType:
    found = checked_dtype(dtype)
    if found.kind not in kinds:
        raise located(ValueError, f"this sampler needs {description} dtype, not {found}.")
    return found


def float_dtype(dtype: Any) -> DType:
    return FLOAT64 if dtype is None else _dtype_of_kind(dtype, "f", "a floating-point")


def integer_dtype(dtype: Any) -> DType:
    return INT64 if dtype is None else _dtype_of_kind(dtype, "iu", "an integer")


def optional_shape(shape: Any) -> Shape | None:
    return None if shape is None else static_shape(shape)


def sample_shape(shape: Shape | None, *parameter_shapes: Shape) -> Shape:
    """The shape that was asked for, to which the parameters must broadcast, or else theirs."""
    common = broadcast_shapes(shape or (), *parameter_shapes)
    if shape is not None and common != shape:
        listed = " and ".join(map(str, parameter_shapes))
        raise located(
            ValueError,
            f"parameters of shape {listed} do not broadcast to the sample's shape {shape}.",
            "The shape is that of the whole result, the parameters' axes included.",
        )
    return common


def real_parameter(x: Array, dtype: DType) -> Array:
    if x.dtype.kind == "c":
        raise located(TypeError, f"a distribution's parameter must be real, not {x.type}.")
    return convert(with_weakness(x, False), dtype)


def working_dtype(dtype: DType) -> DType:
    """Half precision is too coarse to transform in, and counts are computed in float64."""
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize < 8 else FLOAT64


def _drawn(key: Array, *arguments: Any) -> Array:
    *parameters, sampler, shape, dtype = arguments
    shape, working = sample_shape(shape, *[x.shape for x in parameters]), working_dtype(dtype)
    sample = sampler(key, shape, working, *[real_parameter(x, working) for x in parameters])
    return broadcast(convert(sample, dtype), shape)


def draw(sampler: Sampler, key: Any, shape: Any, dtype: DType, *parameters: Any) -> Any:
    """Run an elementwise sampler, whose parameters are real numbers, as one cached operation."""
    return apply(_drawn, (key, *parameters), (sampler, optional_shape(shape), np.dtype(dtype)))


def until_accepted(key: Array, propose: Callable[[Array], Any], value: Array, done: Array) -> Any:
    """Rejection sampling. `propose(key)` gives candidates, and which of them are accepted.

    Each element keeps its first accepted candidate, whatever the others do, so a sample is the
    same under `vmap`. Those that are `done` from the start keep `value`.
    """

    rounds = subkey(key, 0)

    def attempt(state: Any) -> Any:
        number, value, done = state
        candidate, accepted = propose(fold_in(rounds, number))
        return number + 1, select(done, value, candidate), done | accepted

    return while_loop(lambda state: ~state[2].all(), attempt, (0, value, done))[1]


def as_quantile(name: str, slope: Callable[[Array, Array], Any]) -> Primitive:
    """The primitive `(sample, parameter) -> sample`, with the slope `slope(parameter, sample)`.

    A sampler that accepts, rejects or chooses has no useful slope of its own. Its sample is given
    that of the quantile which it is (Figurnov, Mohamed and Mnih, 2018).
    """
    return elementwise(
        name,
        lambda sample, parameter: sample + np.zeros_like(parameter),
        None,
        lambda tangent, out, sample, parameter: tangent * slope(parameter, out),
        is_identity=True,
        fresh=True,
    )
