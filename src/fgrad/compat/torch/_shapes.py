"""Views, and joining, splitting and repeating tensors."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.torch._dtypes import promoted
from fgrad.compat.torch._reductions import axes
from fgrad.compat.torch._translation import Function, export, shared, translate
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.numpy.arguments import axis_number, integers


def _reshaped(input: Array, *shape: int) -> Any:
    return fnp.reshape(input, shape)


def _view_or_copy(body: Function, name: str) -> Function:
    """Export a function that aliases a contiguous tensor, and copies any other."""
    viewing, copying = translate(body, name, view=True), translate(body, name)

    def function(input: Any, *args: Any, **options: Any) -> Any:
        return (viewing if input.is_contiguous() else copying)(input, *args, **options)

    return export(function, name)


reshape = _view_or_copy(_reshaped, "reshape")
view = translate(_reshaped, "view", view=True)


def _flatten(input: Array, start_dim: int = 0, end_dim: int = -1) -> Any:
    first, last = (axis_number(dim, input.ndim or 1) for dim in (start_dim, end_dim))
    if first > last:
        raise located(ValueError, "flatten's start_dim cannot come after its end_dim.")
    shape = input.shape
    return fnp.reshape(
        input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])
    )


_view_or_copy(_flatten, "flatten")


@shared(view=True)
def _unflatten(input: Array, dim: int, sizes: Any) -> Any:
    dim = axis_number(dim, input.ndim)
    return fnp.reshape(input, (*input.shape[:dim], *sizes, *input.shape[dim + 1 :]))


@shared(view=True)
def _squeeze(input: Array, dim: Any = None) -> Any:
    return fnp.squeeze(input, [axis for axis in axes(input, dim) if input.shape[axis] == 1])


@shared(view=True)
def _unsqueeze(input: Array, dim: int) -> Any:
    return fnp.expand_dims(input, dim)


@shared("transpose", "swapaxes", "swapdims", view=True)
def transpose(input: Array, dim0: int, dim1: int) -> Any:
    return fnp.swapaxes(input, dim0, dim1)


@shared(view=True)
def _t(input: Array) -> Any:
    if input.ndim > 2:
        raise located(ValueError, f"t() takes at most 2 dimensions, not shape {input.shape}.")
    return fnp.transpose(input)


@shared(view=True)
def permute(input: Array, *dims: int) -> Any:
    return fnp.transpose(input, dims)


@shared("movedim", "moveaxis", view=True)
def _movedim(input: Array, source: Any, destination: Any) -> Any:
    return fnp.moveaxis(input, source, destination)


def _expanded(input: Array, *size: int) -> Any:
    own = (-1,) * (len(size) - input.ndim) + input.shape
    return fnp.broadcast_to(input, [own[axis] if n == -1 else n for axis, n in enumerate(size)])


expand = export(translate(_expanded, "expand", view=True), "broadcast_to")


@shared(view=True)
def _diagonal(input: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    return fnp.diagonal(input, offset, dim1, dim2)


def _windows(input: Array, dimension: int, size: int, step: int) -> Any:
    dimension = axis_number(dimension, input.ndim)
    if not 0 <= size <= input.shape[dimension]:
        raise located(
            ValueError, f"no window of {size} fits dimension {dimension} of {input.shape}."
        )
    starts = fnp.arange(0, input.shape[dimension] - size + 1, step)
    taken = fnp.take(input, starts[:, None] + fnp.arange(size), dimension)
    return fnp.moveaxis(taken, dimension + 1, -1)


unfold = translate(_windows, "unfold", view=True)
export(lambda input: reshape(input, -1), "ravel")
export(lambda input: transpose(input, -2, -1).conj(), "adjoint")


def _along(input: Any, dim: int, entry: Any) -> Any:
    return input[(slice(None),) * axis_number(dim, input.ndim) + (entry,)]


@export
def select(input: Any, dim: int, index: int) -> Any:
    return _along(input, dim, operator.index(index))


@export
def narrow(input: Any, dim: int, start: int, length: int) -> Any:
    extent, start = input.shape[dim], operator.index(start)
    start += extent * (start < 0)
    if not 0 <= start <= start + length <= extent:
        raise located(RuntimeError, f"{length} elements from {start} exceed the size {extent}.")
    return _along(input, dim, slice(start, start + length))


@export
def unbind(input: Any, dim: int = 0) -> tuple[Any, ...]:
    return tuple(_along(input, dim, i) for i in range(input.shape[dim]))


def _between(input: Any, dim: int, bounds: Any) -> tuple[Any, ...]:
    return tuple(_along(input, dim, slice(*pair)) for pair in itertools.pairwise(bounds))


@export
def split(tensor: Any, split_size_or_sections: Any, dim: int = 0) -> Any:
    extent, sizes = tensor.shape[dim], split_size_or_sections
    if not isinstance(sizes, Sequence) and (sizes > 0 or not extent):
        return _between(tensor, dim, [*range(0, extent or 1, sizes or 1), extent])
    if not isinstance(sizes, Sequence) or sum(sizes) != extent or min(sizes) < 0:
        raise located(RuntimeError, f"cannot split a dimension of size {extent} into {sizes}.")
    return _between(tensor, dim, itertools.accumulate(sizes, initial=0))


@export
def chunk(input: Any, chunks: int, dim: int = 0) -> Any:
    return split(input, -(-input.shape[dim] // chunks), dim)


@export
def tensor_split(input: Any, indices_or_sections: Any, dim: int = 0) -> tuple[Any, ...]:
    cuts = indices_or_sections
    if isinstance(cuts, int):
        size, longer = divmod(input.shape[dim], cuts)
        cuts = [part * size + min(part, longer) for part in range(1, cuts)]
    return _between(input, dim, [0, *integers(cuts), None])


@shared("cat", "concat", "concatenate", method=False)
def cat(tensors: Sequence[Array], dim: int = 0) -> Any:
    """An empty vector joins anything, so that a result can grow from `torch.tensor([])`."""
    parts = promoted(*tensors) if tensors else []
    return fnp.concatenate([x for x in parts if x.shape != (0,)] or parts, dim)


@shared(method=False)
def stack(tensors: Sequence[Array], dim: int = 0) -> Any:
    return fnp.stack(promoted(*tensors) if tensors else [], dim)


def _joining(join: Function) -> Function:
    def body(tensors: Sequence[Array]) -> Any:
        return join(promoted(*tensors))

    return body


def _alone(function: Function) -> Function:
    def body(input: Array) -> Any:
        return function(input)

    return body


def _by_diagonal(function: Function) -> Function:
    def body(input: Array, diagonal: int = 0) -> Any:
        return function(input, diagonal)

    return body


for _make, _names, _is_method in (
    (_joining, "hstack vstack dstack column_stack", False),
    (_alone, "atleast_1d atleast_2d atleast_3d", False),
    (_alone, "fliplr flipud", True),
    (_by_diagonal, "diag diagflat tril triu", True),
):
    for _name in _names.split():
        shared(_name, method=_is_method)(_make(getattr(fnp, _name)))


@shared()
def _diag_embed(input: Array) -> Any:
    return fnp.where(fnp.eye(input.shape[-1], dtype=bool), input[..., None, :], False)


@shared()
def _flip(input: Array, *dims: int) -> Any:
    return fnp.flip(input, dims)


@shared()
def _roll(input: Array, shifts: Any, dims: Any = None) -> Any:
    return fnp.roll(input, shifts, dims)


@shared()
def _rot90(input: Array, k: int = 1, dims: Any = (0, 1)) -> Any:
    return fnp.rot90(input, k, dims)


@shared()
def tile(input: Array, *dims: int) -> Any:
    return fnp.tile(input, dims)


def _repeated(input: Array, *repeats: int) -> Any:
    if len(repeats) < input.ndim:
        raise located(ValueError, f"repeat needs a count for each of {input.ndim} dimensions.")
    return fnp.tile(input, repeats)


repeat = translate(_repeated, "repeat")


@shared(method=False)
def _broadcast_tensors(*tensors: Array) -> Any:
    return tuple(fnp.broadcast_arrays(*tensors))


@shared(method=False)
def _meshgrid(*tensors: Array, indexing: str = "ij") -> Any:
    return tuple(fnp.meshgrid(*tensors, indexing=indexing))


@shared(method=False)
def _cartesian_prod(*tensors: Array) -> Any:
    columns = [fnp.ravel(grid) for grid in fnp.meshgrid(*tensors, indexing="ij")]
    return fnp.stack(columns, 1) if len(columns) > 1 else columns[0]
