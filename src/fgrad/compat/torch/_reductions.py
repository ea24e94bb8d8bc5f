"""Reductions, running totals, sorting and softmax."""

from typing import Any

import fgrad.numpy as fnp
from fgrad import nn
from fgrad.compat.torch._dtypes import floating, numpy_dtype
from fgrad.compat.torch._translation import (
    FUNCTIONS,
    Function,
    export,
    result_tuple,
    shared,
    translate,
)
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import INT64
from fgrad.facade.base import BaseVariable
from fgrad.numpy.arguments import axis_number, axis_numbers
from fgrad.numpy.log_space import logsumexp
from fgrad.primitives.elementwise import convert


def axes(x: Array, dim: Any) -> tuple[int, ...]:
    """An empty list of dimensions means all of them, and a scalar has a dimension 0."""
    return axis_numbers(None if dim == () else dim, x.ndim or 1)[: x.ndim]


def as_dtype(x: Array, dtype: Any) -> Array:
    return convert(x, numpy_dtype(dtype, x.dtype))


def _accumulated(x: Array, dtype: Any) -> Array:
    return convert(x, numpy_dtype(dtype, x.dtype if x.type.inexact else INT64))


def require_floating(name: str, x: Array) -> Array:
    if not x.type.inexact:
        problem = f"{name}() needs a floating point or complex tensor, not {x.dtype}."
        raise located(ValueError, problem, "Convert it with .float().")
    return x


def _total(reduce: Function) -> Function:
    def body(input: Array, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        x = _accumulated(input, dtype)
        return reduce(x, axes(x, dim), x.dtype, keepdims=keepdim)

    return body


def _average(reduce: Function) -> Function:
    def body(input: Array, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        x = require_floating("mean", as_dtype(input, dtype))
        return reduce(x, axes(x, dim), keepdims=keepdim)

    return body


def _plain(reduce: Function) -> Function:
    def body(input: Array, dim: Any = None, keepdim: bool = False) -> Any:
        return reduce(input, axes(input, dim), keepdims=keepdim)

    return body


def _position(find: Function) -> Function:
    def body(input: Array, dim: Any = None, keepdim: bool = False) -> Any:
        return find(input, dim if input.ndim else None, keepdims=keepdim)

    return body


def _running(accumulate: Function) -> Function:
    def body(input: Array, dim: int, *, dtype: Any = None) -> Any:
        x = _accumulated(input, dtype)
        return fnp.reshape(accumulate(fnp.atleast_1d(x), dim, x.dtype), x.shape)

    return body


def _normalizing(function: Function) -> Function:
    def body(input: Array, dim: int, dtype: Any = None) -> Any:
        return function(require_floating("softmax", as_dtype(input, dtype)), dim)

    return body


def _spread(measure: Function, with_mean: bool = False) -> Function:
    def body(
        input: Array,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        over, lost = axes(input, dim), int(unbiased) if correction is None else correction
        spread = measure(require_floating("var", input), over, ddof=lost, keepdims=keepdim)
        return (spread, fnp.mean(input, over, keepdims=keepdim)) if with_mean else spread

    translated = translate(body, measure.__name__)

    def function(input: Any, *args: Any, **options: Any) -> Any:
        """In `x.std(False)` the argument is `unbiased`."""
        return translated(
            input, *(None,) * (bool(args) and type(args[0]) is bool), *args, **options
        )

    return function


for _make, _module, _names in (
    (_total, fnp, "sum prod nansum"),
    (_average, fnp, "mean nanmean"),
    (_plain, fnp, "amax amin any all count_nonzero"),
    (_position, fnp, "argmax argmin"),
    (_running, fnp, "cumsum cumprod"),
    (_normalizing, nn, "softmax log_softmax"),
):
    for _name in _names.split():
        shared(_name)(_make(getattr(_module, _name)))
for _name in ("std", "var"):
    export(_spread(getattr(fnp, _name)), _name)
    export(_spread(getattr(fnp, _name), with_mean=True), f"{_name}_mean", method=False)


@shared()
def _logsumexp(input: Array, dim: Any, keepdim: bool = False) -> Any:
    (x,) = floating(input)
    return logsumexp(x, axes(x, dim), keepdims=keepdim)


def _chosen(name: str, x: Array, positions: Array, dim: int, keepdim: bool) -> Any:
    """Values read at their positions, so that a gradient goes to that one element of a tie."""
    pair = fnp.take_along_axis(x, positions, dim), positions
    return result_tuple(name)(*[each if keepdim else fnp.squeeze(each, dim) for each in pair])


def _extremum(name: str, find: Function, pairwise: str) -> None:
    def body(input: Array, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return getattr(fnp, name)(input)
        x = fnp.atleast_1d(input)
        return _chosen(name, x, find(x, dim, keepdims=True), dim, keepdim and input.ndim > 0)

    reduce = translate(body, name)

    def function(input: Any, *args: Any, **options: Any) -> Any:
        if "other" in options or (args and isinstance(args[0], BaseVariable)):
            return FUNCTIONS[pairwise](input, *args, **options)
        return reduce(input, *args, **options)

    export(function, name)


_extremum("max", fnp.argmax, "maximum")
_extremum("min", fnp.argmin, "minimum")


@shared()
def _aminmax(input: Array, *, dim: Any = None, keepdim: bool = False) -> Any:
    both = [_plain(reduce)(input, dim, keepdim) for reduce in (fnp.min, fnp.max)]
    return result_tuple("aminmax", "min max")(*both)


def _order(x: Array, dim: int, descending: bool) -> Any:
    """Equal elements keep their order in both directions."""
    if not descending:
        return fnp.argsort(x, dim)
    return x.shape[dim] - 1 - fnp.flip(fnp.argsort(fnp.flip(x, dim), dim), dim)


def _ranked(x: Array, dim: int, start: int, count: int, descending: bool = False) -> Any:
    dim = axis_number(dim, x.ndim)
    if start < 0 or not 0 <= count <= x.shape[dim] - start:
        raise located(ValueError, f"k is out of range for a dimension of size {x.shape[dim]}.")
    return _order(x, dim, descending)[(slice(None),) * dim + (slice(start, start + count),)]


@shared()
def _argsort(input: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return _order(input, dim, descending)


@shared()
def _sort(input: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return _chosen("sort", input, _order(input, dim, descending), dim, True)


@shared()
def _topk(input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return _chosen("topk", input, _ranked(input, dim, 0, k, largest), dim, True)


@shared()
def _kthvalue(input: Array, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _chosen("kthvalue", input, _ranked(input, dim, k - 1, 1), dim, keepdim)


@shared()
def _median(input: Array, dim: Any = None, keepdim: bool = False) -> Any:
    """The lower of the two middle elements, or the first NaN."""
    x, axis = (fnp.ravel(input), 0) if dim is None else (input, dim)
    middle, is_nan = _ranked(x, axis, (x.shape[axis] - 1) // 2, 1), fnp.isnan(x)
    first_nan = fnp.argmax(is_nan, axis, keepdims=True)
    middle = fnp.where(fnp.any(is_nan, axis, keepdims=True), first_nan, middle)
    found = _chosen("median", x, middle, axis, keepdim)
    return found.values if dim is None else found


@shared()
def _quantile(
    input: Array, q: Array, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Any:
    found = fnp.quantile(input, q, dim, method=interpolation, keepdims=keepdim)
    return convert(found, require_floating("quantile", input).dtype)


def vector_norm(
    x: Array, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    x = require_floating("norm", as_dtype(x, dtype))
    return fnp.linalg.vector_norm(x, ord=ord, axis=axes(x, dim), keepdims=keepdim)


@shared()
def norm(
    input: Array, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if p == "nuc":
        return fnp.linalg.norm(as_dtype(input, dtype), p, dim, keepdim)
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


export(lambda input, other, p=2: norm(input - other, p), "dist")


@shared(method=False)
def _cdist(x1: Array, x2: Array, p: float = 2.0) -> Any:
    return vector_norm(x1[..., :, None, :] - x2[..., None, :, :], p, -1)


@shared()
def _diff(input: Array, n: int = 1, dim: int = -1) -> Any:
    return fnp.diff(input, n, dim)


@shared()
def _cov(input: Array, *, correction: int = 1) -> Any:
    (x,) = floating(input)
    return convert(fnp.cov(x, ddof=correction), x.dtype)


@shared()
def _corrcoef(input: Array) -> Any:
    (x,) = floating(input)
    return convert(fnp.corrcoef(x), x.dtype)


@shared("trapezoid", "trapz", method=False)
def _trapezoid(y: Array, x: Array | None = None, *, dx: float = 1.0, dim: int = -1) -> Any:
    return fnp.trapezoid(*floating(y, *([] if x is None else [x])), dx=dx, axis=dim)
