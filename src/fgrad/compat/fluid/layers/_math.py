"""Arithmetic, comparisons, reductions and products."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.arguments import listed
from fgrad.compat.fluid._kernels import compute, kernel, layer
from fgrad.compat.fluid.layers._activations import activate
from fgrad.compat.graph.training import within_norm
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.learning import activations, normalization
from fgrad.numpy.arguments import axis_number
from fgrad.primitives.elementwise import stop_gradient_p


def same_dtype(*arrays: Array | None) -> None:
    """Fluid never promotes."""
    dtypes = list(dict.fromkeys(str(x.dtype) for x in arrays if x is not None))
    if len(dtypes) > 1:
        problem = f"the inputs must have one data type, but have {' and '.join(dtypes)}."
        raise located(ValueError, problem, "Convert one with astype.")


def at_least_one_axis(x: Array) -> Any:
    """Where NumPy gives a scalar, Fluid gives the shape [1]."""
    return x if x.ndim else fnp.reshape(x, (1,))


def as_matrix(x: Array, row_axes: int) -> Any:
    return fnp.reshape(x, (math.prod(x.shape[:row_axes]), math.prod(x.shape[row_axes:])))


def _aligned(x: Array, y: Array, axis: int) -> list[Any]:
    """The operand with fewer axes starts at `axis` of the other, or by default ends with it."""
    same_dtype(x, y)
    if axis == -1 or x.ndim == y.ndim:
        return [x, y]
    ndim = max(x.ndim, y.ndim)
    if not 0 <= axis <= ndim - min(x.ndim, y.ndim):
        raise located(ValueError, f"shapes {x.shape} and {y.shape} do not align at axis {axis}.")
    added = (1,) * (ndim - axis - min(x.ndim, y.ndim))
    return [z if z.ndim == ndim else fnp.reshape(z, z.shape + added) for z in (x, y)]


def _divide(x: Array, y: Array) -> Any:
    """Integers divide as in C: towards zero."""
    return x / y if x.type.inexact else (x - fnp.fmod(x, y)) // y


# By the name that follows "elementwise_". Of equal operands, the second takes the slope.
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "floordiv": lambda x, y: fnp.trunc(x / y) if x.type.inexact else _divide(x, y),
    "mod": fnp.fmod,
    "pow": operator.pow,
    "max": lambda x, y: fnp.where(x > y, x, y),
    "min": lambda x, y: fnp.where(x < y, x, y),
}


def _elementwise(name: str) -> Any:
    def function(x: Array, y: Array, axis: int = -1, act: str | None = None) -> Any:
        return activate(ARITHMETIC[name](*_aligned(x, y, axis)), act)

    function.__name__ = f"elementwise_{name}"
    return layer(2)(function)


elementwise_add, elementwise_sub, elementwise_mul = map(_elementwise, ("add", "sub", "mul"))
elementwise_div, elementwise_floordiv = map(_elementwise, ("div", "floordiv"))
elementwise_mod, elementwise_pow = map(_elementwise, ("mod", "pow"))
elementwise_max, elementwise_min = map(_elementwise, ("max", "min"))


def _predicate(name: str, test: Callable[[Any, Any], Any]) -> Any:
    def function(x: Array, y: Array) -> Any:
        return test(*_aligned(x, y, -1))

    function.__name__ = name
    return layer(2)(function)


equal, not_equal = _predicate("equal", operator.eq), _predicate("not_equal", operator.ne)
less_than, less_equal = _predicate("less_than", operator.lt), _predicate("less_equal", operator.le)
greater_than = _predicate("greater_than", operator.gt)
greater_equal = _predicate("greater_equal", operator.ge)
logical_and = _predicate("logical_and", fnp.logical_and)
logical_or = _predicate("logical_or", fnp.logical_or)
logical_xor = _predicate("logical_xor", fnp.logical_xor)


@layer(1)
def logical_not(x: Array) -> Any:
    return fnp.logical_not(x)


@kernel
def _scale(x: Array, scale: Array, bias: Array, bias_after_scale: bool, act: str | None) -> Any:
    scale, bias = fnp.astype(scale, x.dtype), fnp.astype(bias, x.dtype)
    return activate(x * scale + bias if bias_after_scale else (x + bias) * scale, act)


def scale(
    x: Any, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True,
    act: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    return compute(_scale, (x, scale, bias), bool(bias_after_scale), act, name=name)


@layer(1)
def pow(x: Array, factor: float = 1.0) -> Any:
    return x**factor


@layer(1)
def clip(x: Array, min: float, max: float) -> Any:
    if min > max:
        raise located(ValueError, f"`max` is {max}, which is less than `min`, {min}.")
    return activations.hard_tanh(x, min, max)


@layer(1)
def clip_by_norm(x: Array, max_norm: float) -> Any:
    return within_norm(x, normalization.vector_norm(x, 2, None), max_norm)


@layer(1)
def l2_normalize(x: Array, axis: int, epsilon: float = 1e-12) -> Any:
    return x / fnp.sqrt(fnp.sum(x * x, 0 if x.ndim == 1 else axis, keepdims=True) + epsilon)


@layer(2)
def cos_sim(X: Array, Y: Array) -> Any:
    return normalization.cosine_similarity(as_matrix(X, 1), as_matrix(Y, 1))[:, None]


@kernel
def _sum(*terms: Array) -> Any:
    same_dtype(*terms)
    if len({x.shape for x in terms}) != 1:
        raise located(ValueError, "the terms of a sum must have one shape.")
    return functools.reduce(operator.add, terms)


def sums(input: Sequence[Any], out: Any = None) -> Any:
    return compute(_sum, listed(input), into=[out])


def sum(x: Any) -> Any:
    return sums(x)


def _reduction(name: str, reduce: Callable[..., Any]) -> Any:
    def function(input: Array, dim: Any = None, keep_dim: bool = False) -> Any:
        reduced = reduce(input, None if dim == () else dim, keepdims=bool(keep_dim))
        return at_least_one_axis(fnp.astype(reduced, input.dtype))

    function.__name__ = f"reduce_{name}"
    return layer(1)(function)


def _extreme(reduce: Callable[..., Any]) -> Callable[..., Any]:
    """Each of several equal extremes takes the whole slope, where NumPy's functions share it."""

    def function(x: Array, axis: Any, keepdims: bool) -> Any:
        if not x.type.inexact:
            return reduce(x, axis, keepdims=keepdims)
        fixed = stop_gradient_p(x)
        is_extreme = (fixed == reduce(fixed, axis, keepdims=True)) & fnp.isfinite(fixed)
        zero = fnp.sum(fnp.where(is_extreme, x - fixed, 0), axis, keepdims=keepdims)
        return reduce(fixed, axis, keepdims=keepdims) + zero

    return function


reduce_sum, reduce_mean = _reduction("sum", fnp.sum), _reduction("mean", fnp.mean)
reduce_max, reduce_min = _reduction("max", _extreme(fnp.max)), _reduction("min", _extreme(fnp.min))
reduce_prod = _reduction("prod", fnp.prod)
reduce_all, reduce_any = _reduction("all", fnp.all), _reduction("any", fnp.any)


@layer(1)
def mean(x: Array) -> Any:
    return at_least_one_axis(fnp.mean(x))


@layer(1)
def cumsum(x: Array, axis: int | None = None, exclusive: Any = None, reverse: Any = None) -> Any:
    axis = axis_number(-1 if axis is None else axis, x.ndim)
    totals = fnp.cumulative_sum(
        fnp.flip(x, axis) if reverse else x,
        axis=axis,
        dtype=x.dtype,
        include_initial=bool(exclusive),
    )
    totals = totals[(slice(None),) * axis + (slice(x.shape[axis]),)]
    return fnp.flip(totals, axis) if reverse else totals


@layer(2)
def matmul(
    x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Any:
    same_dtype(x, y)
    left, right = x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y
    left = fnp.swapaxes(left, -1, -2) if transpose_x else left
    out = left @ (fnp.swapaxes(right, -1, -2) if transpose_y else right)
    added = [axis for axis, z in ((-2, x), (-1, y)) if z.ndim == 1 and out.shape[axis] == 1]
    out = at_least_one_axis(fnp.squeeze(out, tuple(added)))
    return out if alpha == 1 else out * alpha


def flattened_product(x: Array, y: Array, x_num_col_dims: int, y_num_col_dims: int) -> Any:
    same_dtype(x, y)
    if not 0 < x_num_col_dims < x.ndim or not 0 < y_num_col_dims < y.ndim:
        raise located(ValueError, f"cannot split shapes {x.shape} and {y.shape} into matrices.")
    out = as_matrix(x, x_num_col_dims) @ as_matrix(y, y_num_col_dims)
    return fnp.reshape(out, x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:])


@layer(2)
def mul(x: Array, y: Array, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Any:
    return flattened_product(x, y, x_num_col_dims, y_num_col_dims)
