"""Operations that select elements."""

from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat import graph as lazy
from fgrad.compat.arguments import listed
from fgrad.compat.tf1._arrays import Name, axes_of, constant_in_gradients
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._tensor import Tensor, alike, convert_to_tensor, graph_of, of_kind, op, ops
from fgrad.compat.tf1._types import Dimension, as_dtype, boolean, float32
from fgrad.core.errors import located
from fgrad.learning import activations
from fgrad.learning.arguments import along, class_indices


def getitem(x: Tensor, key: Any) -> Any:
    """NumPy's basic indexing. An index may be a tensor; a slice's bound is compiled in."""
    if getattr(key, "dtype", None) in (boolean, np.dtype(bool)):
        return boolean_mask(x, key)
    parts = listed(key)
    tensors: list[Tensor] = []
    static = []
    for part in parts:
        for index in (part.start, part.stop, part.step) if isinstance(part, slice) else [part]:
            if isinstance(index, Tensor):
                of_kind(index, "iu", "an index").shape.assert_is_compatible_with([])
                tensors.append(index)
                static += [len(tensors)] * isinstance(part, slice)
            elif not isinstance(index, (int, np.integer, Dimension, type(None), type(...))):
                problem = "Only integers, slices, ellipsis, None and scalar tensors are indices"
                raise located(TypeError, f"{problem}, got {index!r}.", "Use tf.gather.")

    def index_into(x: Any, *values: Any) -> Any:
        given = iter(values)

        def value(part: Any) -> Any:
            if isinstance(part, slice):
                return slice(value(part.start), value(part.stop), value(part.step))
            return next(given) if isinstance(part, Tensor) else part

        key = [int(part) if isinstance(part, Dimension) else value(part) for part in parts]
        if len(values) == len(static):
            return x[tuple(key)]
        # NumPy would move the axes between two array indices, so each is applied on its own.
        is_array = [isinstance(part, Tensor) for part in parts]
        x = x[tuple(slice(None) if later else part for later, part in zip(is_array, key))]
        kept = [(later, part) for later, part in zip(is_array, key) if later or not _is_int(part)]
        for place in reversed([n for n, (later, _) in enumerate(kept) if later]):
            is_from_end = any(part is ... for _, part in kept[:place])
            after = sum(not later for later, _ in kept[place + 1 :])
            x = fnp.take(x, kept[place][1], -1 - after if is_from_end else place)
        return x

    return op("strided_slice", index_into, x, *tensors, static=static)


def _is_int(part: Any) -> bool:
    return isinstance(part, (int, np.integer))


def slice_of(input_: Any, begin: Any, size: Any, name: Name = None) -> Any:
    def block(x: Any, starts: Any, sizes: Any) -> Any:
        if not starts.shape == sizes.shape == (x.ndim,):
            raise ValueError("it needs one start and one size for each axis.")
        for axis, size in enumerate(axes_of(sizes)):
            if is_fixed:
                start = int(starts[axis])
                stop = x.shape[axis] if size == -1 else start + size
                if not 0 <= start <= stop <= x.shape[axis]:
                    raise ValueError(f"{start}:{stop} is not within axis {axis}.")
                x = x[(slice(None),) * axis + (slice(start, stop),)]
            else:
                size = x.shape[axis] if size == -1 else size
                x = _take(x, starts[axis] + np.arange(size), axis)
        return x

    # A start that changes from run to run needs no new program, unless it decides the size.
    listed = isinstance(begin, (list, tuple)) and isinstance(size, (list, tuple))
    with graph_of([input_]).as_default():
        starts, sizes = of_kind(begin, "iu", "slice"), of_kind(size, "iu", "slice")
    to_end = sizes.node.value is None or (sizes.node.value.value == -1).any()
    if listed and sizes.node.value is not None:
        to_end = any(
            int(n) == -1 and (isinstance(b, Tensor) or b != 0) for b, n in zip(begin, size)
        )
    is_fixed = starts.node.value is not None or to_end
    return op("Slice", block, input_, starts, sizes, name=name, static=[1, 2][not is_fixed :])


def _take(x: Any, indices: Any, axis: int) -> Any:
    return fnp.take(x, class_indices(indices, x.shape[axis], "indices"), axis)


def gather(
    params: Any, indices: Any, validate_indices: Any = None, name: Name = None, axis: Any = None,
    batch_dims: int = 0,
) -> Any:  # fmt: skip
    unsupported("gather", batch_dims=batch_dims or None)
    with graph_of([params, indices]).as_default():
        params, indices = convert_to_tensor(params), of_kind(indices, "iu", "gather")
    made = op("GatherV2", lambda x, rows: _take(x, rows, axis or 0), params, indices, name=name)
    if isinstance(params.node, lazy.Stored) and not axis:
        made.graph.lookups[made.node] = made, indices
    return made


def gather_nd(params: Any, indices: Any, name: Name = None) -> Any:
    def pick(x: Any, places: Any) -> Any:
        columns = fnp.moveaxis(places, -1, 0)
        return x[tuple(class_indices(i, x.shape[n], "indices") for n, i in enumerate(columns))]

    return op("GatherNd", pick, params, of_kind(indices, "iu", "gather_nd"), name=name)


def _true_places(mask: Tensor) -> Any:
    """The flat indices of the true elements. A run is compiled for each number of them."""
    count = op("Sum", fnp.count_nonzero, mask, shape=(), dtype=np.int64)
    places = lambda mask, count: fnp.argsort(~fnp.ravel(mask), stable=True)[: int(count)]
    return op("Where", places, mask, count, static=[1], shape=(None,), dtype=np.int64)


def boolean_mask(
    tensor: Any, mask: Any, name: Name = "boolean_mask", axis: int | None = None
) -> Any:
    start = axis or 0

    def select(x: Any, mask: Any, places: Any) -> Any:
        stop = start + mask.ndim
        if x.shape[start:stop] != mask.shape or not mask.ndim:
            raise ValueError("the mask does not have the shape of the axes that it selects from.")
        return fnp.take(x.reshape(*x.shape[:start], mask.size, *x.shape[stop:]), places, start)

    mask = of_kind(mask, "b", "the mask")
    return op("boolean_mask", select, tensor, mask, _true_places(mask), name=name)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: Name = None) -> Any:
    condition = of_kind(condition, "b", "the condition")
    if x is None and y is None:
        unravel = lambda mask, places: fnp.stack(fnp.unravel_index(places, mask.shape), 1)
        known = (None, condition.shape.ndims)
        places = _true_places(condition)
        return op("Where", unravel, condition, places, name=name, shape=known, dtype=np.int64)
    return op("SelectV2", lambda x, y, c: fnp.where(c, x, y), *alike(x, y), condition, name=name)


def where(condition: Any, x: Any = None, y: Any = None, name: Name = None) -> Any:
    """Nothing is broadcast, except that a vector of conditions chooses rows."""
    if x is None and y is None:
        return where_v2(condition, name=name)

    def choose(x: Any, y: Any, condition: Any) -> Any:
        if x.shape != y.shape or condition.shape not in (x.shape, x.shape[:1], ()):
            raise ValueError("the shapes must be equal. To broadcast, use tf.where_v2.")
        return fnp.where(
            along(condition, 0, x, "condition") if condition.ndim == 1 else condition, x, y
        )

    return op("Select", choose, *alike(x, y), of_kind(condition, "b", "the condition"), name=name)


def one_hot(
    indices: Any, depth: Any, on_value: Any = None, off_value: Any = None, axis: int | None = None,
    dtype: Any = None, name: Name = None,
) -> Any:  # fmt: skip
    indices = of_kind(indices, "iu", "one_hot")
    given = [x for x in (on_value, off_value) if x is not None]
    dtype = as_dtype(dtype or (convert_to_tensor(given[0]).dtype if given else float32))

    def encode(on: Any, off: Any, indices: Any, depth: Any) -> Any:
        place = -1 if axis is None else axis
        return fnp.where(activations.one_hot(indices, int(depth), dtype=bool, axis=place), on, off)

    with indices.graph.as_default():
        on = convert_to_tensor(np.ones(()) if on_value is None else on_value, dtype)
        off = convert_to_tensor(np.zeros(()) if off_value is None else off_value, dtype)
    return constant_in_gradients(
        op("one_hot", encode, on, off, indices, depth, name=name, static=[3])
    )


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = boolean, name: Name = None) -> Any:
    lengths, kind = of_kind(lengths, "iuf", "sequence_mask"), as_dtype(dtype).numpy
    maxlen = op("Max", fnp.max, lengths) if maxlen is None else maxlen
    mask = lambda lengths, count: (np.arange(int(count)) < lengths[..., None]).astype(kind)
    return op("SequenceMask", mask, lengths, maxlen, name=name, static=[1], dtype=kind)


def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: int, batch_axis: int = 0, name: Name = None
) -> Any:
    def flip(x: Any, lengths: Any) -> Any:
        steps = along(fnp.arange(x.shape[seq_axis]), seq_axis % x.ndim, x, "steps")
        lengths = along(lengths, batch_axis % x.ndim, x, "seq_lengths")
        return fnp.take_along_axis(
            x, fnp.where(steps < lengths, lengths - 1 - steps, steps), seq_axis
        )

    return op("ReverseSequence", flip, input, of_kind(seq_lengths, "iu", "seq_lengths"), name=name)


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: Name = None) -> Any:
    def totals(x: Any, ids: Any, count: Any) -> Any:
        rows = fnp.zeros((int(count), *x.shape[ids.ndim :]), x.dtype)
        counts = fnp.reshape(ids >= 0, ids.shape + (1,) * (x.ndim - ids.ndim))
        return rows.at[fnp.maximum(ids, 0)].add(fnp.where(counts, x, 0)) if len(rows) else rows

    return op("UnsortedSegmentSum", totals, data, segment_ids, num_segments, name=name, static=[2])


class TopKV2(NamedTuple):
    values: Any
    indices: Any


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: Name = None) -> TopKV2:
    def largest(x: Any, k: Any) -> Any:
        if not x.ndim or not 0 <= k <= x.shape[-1]:
            raise ValueError(f"the last axis must have at least k = {k} elements.")
        # Sorting the reversed rows puts the first of equal elements first.
        order = fnp.argsort(x[..., ::-1], -1, stable=True)[..., ::-1][..., : int(k)]
        places = x.shape[-1] - 1 - order
        return fnp.take_along_axis(x, places, -1), places.astype(np.int32)

    x = convert_to_tensor(input)
    dtypes = [x.node.dtype, np.int32]
    return TopKV2(*ops("TopKV2", largest, 2, x, k, name=name, static=[1], dtypes=dtypes))
