"""`x[key]` and `x.at[key]`, with NumPy's basic and advanced indexing.

A key is parsed into a pattern, which is part of the cache key, and operands, which are not: the
indices and the starts of the slices.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.conversion import as_array, borrow
from fgrad.core.errors import located
from fgrad.core.operation import apply, holds_tracer
from fgrad.core.types import BOOL, INT64, Shape
from fgrad.numpy import introspection
from fgrad.numpy.arguments import cast, inexact, operand, require
from fgrad.primitives import shapes
from fgrad.primitives.elementwise import BY_UFUNC, convert, select, where
from fgrad.primitives.indexing import SCATTER_UFUNCS, gather, scatter

# A pattern has one entry for each axis: INDEX, or a slice's (size, step); and None for a new axis.
INDEX = "index"
_MASK_ADVICE = (
    "A boolean mask selects a number of elements that depends on its values.",
    "For sum(x[mask]), write sum(where(mask, x, 0)); for x.at[mask].set(y), where(mask, y, x).",
)


class _Key(NamedTuple):
    pattern: tuple[Any, ...]
    adjacent: bool  # Whether the indices stand together, which keeps their axes in place.


def _index_array(entry: Any) -> Any:
    x = operand(entry) if holds_tracer(entry) else borrow(entry)
    if isinstance(entry, (list, tuple)) and not x.size:
        return np.zeros(x.shape, INT64)
    if x.dtype.kind not in "biu":
        raise located(
            IndexError, f"an index must be an integer, a boolean or a slice, not {x.type}."
        )
    return x if isinstance(x, Tracer) else x.value


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, (Array, np.ndarray, np.generic)) and entry.dtype == BOOL


def _parse(shape: Shape, key: Any) -> tuple[_Key, list[Any]]:
    entries = [
        entry
        if entry is None or entry is ... or type(entry) in (int, slice)
        else _index_array(entry)
        for entry in (key if type(key) is tuple else (key,))
    ]
    spare = len(shape) - sum(
        e.ndim if _is_mask(e) else e is not None and e is not ... for e in entries
    )
    ellipses = sum(entry is ... for entry in entries)
    if spare < 0 or ellipses > 1:
        raise located(
            IndexError, f"too many indices, or more than one ..., for an array of shape {shape}."
        )
    pattern: list[Any] = []
    operands: list[Any] = []
    runs, in_run = 0, False
    for entry in entries if ellipses else [*entries, ...]:
        axis = len(pattern) - pattern.count(None) - pattern.count(True)
        is_index = entry is not None and entry is not ... and type(entry) is not slice
        runs, in_run = runs + (is_index and not in_run), is_index
        if entry is None:
            pattern.append(None)
        elif entry is ...:
            pattern += [(extent, 1) for extent in shape[axis : axis + spare]]
            operands += [0] * spare
        elif type(entry) is slice:
            span = range(*entry.indices(shape[axis]))
            pattern.append((len(span), span.step if len(span) > 1 else 1))
            operands.append(span.start if span else 0)
        elif _is_mask(entry):
            mask = (
                entry.known_value("a boolean index", *_MASK_ADVICE)
                if isinstance(entry, Tracer)
                else entry
            )
            if mask.shape != shape[axis : axis + mask.ndim]:
                raise located(
                    IndexError, f"a boolean index of shape {mask.shape} does not fit shape {shape}."
                )
            pattern += [INDEX] * mask.ndim or [True]  # A scalar mask indexes a new axis.
            operands += np.nonzero(np.atleast_1d(mask))
        else:
            if type(entry) is int and not -shape[axis] <= entry < shape[axis]:
                raise located(
                    IndexError,
                    f"index {entry} is out of bounds for axis {axis} with size {shape[axis]}.",
                )
            pattern.append(INDEX)
            operands.append(entry)
    return _Key(tuple(pattern), runs <= 1), operands


class _Selection:
    """What a key picks from an array, in terms of the primitives."""

    def __init__(self, x: Array, operands: Any, key: _Key) -> None:
        entries = [entry for entry in key.pattern if entry is not None]
        extents = iter(x.shape)
        self.x = shapes.reshape(x, [1 if entry is True else next(extents) for entry in entries])
        self.indexed = [axis for axis, entry in enumerate(entries) if type(entry) is not tuple]
        self.sliced = [axis for axis, entry in enumerate(entries) if type(entry) is tuple]
        spans = [
            entry if type(entry) is tuple else (n, 1) for entry, n in zip(entries, self.x.shape)
        ]
        self.sizes, self.steps = tuple(size for size, _ in spans), tuple(step for _, step in spans)
        self.partial = [axis for axis in self.sliced if spans[axis] != (self.x.shape[axis], 1)]
        self.starts = [
            operands[axis] if axis in self.partial else 0 for axis in range(len(entries))
        ]
        try:
            self.index_shape = np.broadcast_shapes(*[operands[axis].shape for axis in self.indexed])
        except ValueError:
            listed = " ".join(str(operands[axis].shape) for axis in self.indexed)
            raise located(
                IndexError, f"index arrays of shapes {listed} cannot be broadcast together."
            ) from None
        self.indices = [
            shapes.broadcast(as_int64(operands[axis]), self.index_shape) for axis in self.indexed
        ]
        # The primitives put the indices' axes first; NumPy leaves them in place if it can.
        rank = len(self.index_shape)
        others = [e for e in key.pattern if e is None or type(e) is tuple]
        first = next((n for n, e in enumerate(key.pattern) if e in (INDEX, True)), 0) * key.adjacent
        before = sum(entry is not None for entry in others[:first])
        self.order = [
            *range(rank, rank + before),
            *range(rank),
            *range(rank + before, rank + len(self.sliced)),
        ]
        extents_around = [1 if entry is None else entry[0] for entry in others]
        self.shape = (*extents_around[:first], *self.index_shape, *extents_around[first:])

    def window(self) -> Array:
        return (
            shapes.slice_p(self.x, *self.starts, sizes=self.sizes, steps=self.steps)
            if self.partial
            else self.x
        )

    def read(self) -> Array:
        picked = self.window()
        if self.indexed:
            picked = gather(shapes.transpose(picked, self.indexed + self.sliced), *self.indices)
        return shapes.reshape(shapes.transpose(picked, self.order), self.shape)

    def write(self, values: Array, mode: str) -> Array:
        extra = values.ndim - len(self.shape)
        if extra > 0 and values.shape[:extra] == (1,) * extra:
            values = shapes.reshape(values, values.shape[extra:])
        gathered = (*self.index_shape, *[self.sizes[axis] for axis in self.sliced])
        values = shapes.reshape(
            shapes.broadcast(values, self.shape), [gathered[axis] for axis in self.order]
        )
        values = shapes.transpose(values, shapes.inverse_permutation(self.order))
        if self.indexed:
            return self._scatter(values, mode)
        if mode not in ("set", "add"):
            values, mode = BY_UFUNC[SCATTER_UFUNCS[mode]](self.window(), values), "set"
        written: Array = shapes.update_slice_p(
            self.x, values, *self.starts, steps=self.steps, mode=mode
        )
        return written

    def _scatter(self, values: Array, mode: str) -> Array:
        """Partial slices become indices too, so that only the chosen elements are touched."""
        rank = len(self.index_shape)
        whole = [axis for axis in self.sliced if axis not in self.partial]
        shape = (*self.index_shape, *[self.sizes[axis] for axis in self.partial])
        indices = [shapes.expand(index, range(rank, len(shape)), shape) for index in self.indices]
        for place, axis in enumerate(self.partial, rank):
            line = self.starts[axis] + self.steps[axis] * shapes.positions((self.sizes[axis],), 0)
            indices.append(shapes.expand(line, shapes.without(range(len(shape)), [place]), shape))
        values = shapes.transpose(
            values, [*range(rank), *[rank + self.sliced.index(a) for a in self.partial + whole]]
        )
        order = self.indexed + self.partial + whole
        written = scatter(shapes.transpose(self.x, order), values, *indices, mode=mode)
        return shapes.transpose(written, shapes.inverse_permutation(order))


def as_int64(index: Array) -> Array:
    converted = convert(index, INT64)
    if index.dtype == np.uint64:  # A huge index must not wrap round to a valid negative one.
        return select(converted < 0, np.iinfo(INT64).max, converted)  # type: ignore[no-any-return]
    return converted


def index(x: Array, *arguments: Any) -> Array:
    return _Selection(x, arguments[:-1], arguments[-1]).read()


def _write(x: Array, values: Array, *arguments: Any) -> Array:
    *operands, key, mode = arguments
    if "biufc".index(values.dtype.kind) > "biufc".index(x.dtype.kind) and values.type.inexact:
        raise located(
            TypeError,
            f"writing {values.dtype} values into an array of {x.dtype} would lose data.",
            "Make the array with a wider dtype, or convert the values with astype.",
        )
    return shapes.reshape(_Selection(x, operands, key).write(cast(values, x.dtype), mode), x.shape)


def _write_masked(x: Array, values: Array, mask: Array, mode: str) -> Any:
    """One value for every selected row needs no count of them, so the mask may be traced."""
    require(mask.shape == x.shape[: mask.ndim], f"{mask.type} does not fit {x.type}.", IndexError)
    written = _write(x, values, *[as_array(0)] * x.ndim, _parse(x.shape, ...)[0], mode)
    return where(shapes.expand(mask, range(mask.ndim, x.ndim), x.shape), written, x)


def get_item(x: Array, key: Any) -> Any:
    if type(x) is Array and _is_mask(key) and not isinstance(key, Tracer):
        try:
            return borrow(x.value[key.value if type(key) is Array else key])
        except IndexError:
            pass  # The general path raises it again, with the user's line.
    return apply(*reading(x, x.shape, key))


def reading(x: Any, shape: Shape, key: Any) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """`x[key]` as an operation: its function, its operands and its static arguments."""
    parsed, operands = _parse(shape, key)
    return index, (x, *operands), (parsed,)


def set_item(x: Array, key: Any, value: Any) -> None:
    raise located(
        TypeError,
        "fgrad arrays cannot be changed in place.",
        "For x[i] = y, write x = x.at[i].set(y).",
    )


class At:
    """`x.at[key]`: its methods return an updated copy of `x`. Under `jit` no copy is made if
    `x` is not used again. Repeated indices all count, and for `set` the last one wins."""

    __slots__ = ("array", "key")

    def __init__(self, array: Array, key: Any = ...) -> None:
        self.array, self.key = array, key

    def __getitem__(self, key: Any) -> "At":
        return At(self.array, key)

    def _update(self, values: Any, mode: str) -> Any:
        key = self.key
        if _is_mask(key) and introspection.ndim(values) <= self.array.ndim - key.ndim:
            return apply(_write_masked, (self.array, values, key), (mode,))
        parsed, operands = _parse(self.array.shape, key)
        return apply(_write, (self.array, values, *operands), (parsed, mode))

    def get(self) -> Any:
        return self.array[self.key]

    def set(self, values: Any) -> Any:
        return self._update(values, "set")

    def add(self, values: Any) -> Any:
        return self._update(values, "add")

    def subtract(self, values: Any) -> Any:
        values = operand(values)
        if values.dtype.kind in "biu":  # Negated in its own dtype, a uint8 3 would become 253.
            values = cast(values, self.array.dtype)
        return self._update(operator.neg(values), "add")

    def multiply(self, values: Any) -> Any:
        return self._update(values, "multiply")

    def divide(self, values: Any) -> Any:
        return At(inexact(self.array), self.key)._update(values, "divide")

    def power(self, values: Any) -> Any:
        return self._update(values, "power")

    def min(self, values: Any) -> Any:
        return self._update(values, "minimum")

    def max(self, values: Any) -> Any:
        return self._update(values, "maximum")
