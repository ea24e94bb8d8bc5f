"""Nodes that apply a function of arrays, with their shapes forecast by tracing that function.

It is traced twice, with different stand-ins for the unknown extents. An extent of the result is
known if it is the same both times, and with the least extents that work, which cut slices short.
So no operation needs a shape rule of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from fgrad.compat.graph.nodes import MOST_SAMPLED, Node, PartialShape, common_shape, pick
from fgrad.core.array import Array, Tracer, with_weakness
from fgrad.core.conversion import as_array, filled
from fgrad.core.staging import StagingTrace
from fgrad.core.threads import cached_property
from fgrad.core.tracing import abstract_values
from fgrad.core.types import array_type

Function = Callable[..., Any]
Trials = list[list[Array]]

# Large enough for any window, and with many divisors for splits and reshapes.
STAND_INS = (720, 840)
_MOST_RANK = 5
_SIZE_DTYPES = (np.dtype(np.int32), np.dtype(np.int64))
REFUSALS = (ValueError, TypeError, IndexError, ArithmeticError)


def strong(x: Any) -> Array:
    return with_weakness(as_array(x), False)


def sample_of(node: Node, trial: int) -> Array | None:
    if node.value is not None:
        return node.value
    if node.samples is not None:
        return node.samples[trial]
    if node.shape == () and node.dtype is not None and node.dtype in _SIZE_DTYPES:
        return filled(array_type((), node.dtype), STAND_INS[trial])  # It may be a size.
    return None


def _varies(node: Node) -> Any:
    """Which elements of a node's samples stand for something unknown."""
    first, last = (np.asarray(sample_of(node, trial)) for trial in range(2))
    return first != last


class _Guess(NamedTuple):
    """What to try for the unknown parts of shapes."""

    extent: int | None = None  # For the axes from `start` on. The others get a stand-in.
    start: int = 0
    rank: int = 0
    is_least: bool = False  # The extent is also for sizes that are given as values.

    def filled_in(self, shape: Sequence[int | None], stand_in: int) -> tuple[int, ...]:
        extent = stand_in if self.extent is None else self.extent
        tried = [stand_in] * len(shape[: self.start]) + [extent] * len(shape)
        return tuple(guess if size is None else size for size, guess in zip(shape, tried))


class _Forecast:
    """The results of a function of nodes, as far as they can be known before a run."""

    def __init__(self, function: Function, inputs: Sequence[Node], static: Collection[int]) -> None:
        self.function, self.inputs, self.static = function, inputs, static
        self.is_constant = all(x.value is not None for x in inputs)
        self.is_sure = all(inputs[position].value is not None for position in static)
        self.is_exact = all(x.shape is not None and None not in x.shape for x in inputs)

    def attempt(self, trial: int, guess: _Guess, concrete: bool = False) -> list[Array]:
        with StagingTrace("the graph") as trace, abstract_values(trace), np.errstate(all="ignore"):
            arguments: list[Any] = []
            for position, node in enumerate(self.inputs):
                sample = sample_of(node, trial) if concrete or position in self.static else None
                if sample is None:
                    assert node.dtype is not None, f"{node} has no value"
                    shape = (None,) * guess.rank if node.shape is None else node.shape
                    sizes = guess.filled_in(shape, STAND_INS[trial])
                    arguments.append(trace.new_input(array_type(sizes, node.dtype)))
                elif guess.is_least:
                    arguments.append(np.where(_varies(node), guess.extent or 0, sample.value)[()])
                else:
                    arguments.append(sample.value if position in self.static else sample)
            return list(map(strong, self.function(*arguments)))

    def both(self, guess: _Guess) -> Trials:
        samples = [sample_of(x, 0) for x in self.inputs]
        if self.is_exact and all(x is not None and x.size <= MOST_SAMPLED for x in samples):
            try:
                return [self.attempt(trial, guess, True) for trial in range(2 - self.is_constant)]
            except REFUSALS:  # Such as a stand-in that is used as an index.
                pass
        count = 1 if self.is_exact and self.is_sure else 2
        return [self.attempt(trial, guess) for trial in range(count)]

    def results(self) -> tuple[Trials, bool]:
        """The results of each trial, if any worked, and whether their shapes mean anything."""
        if any(sample_of(self.inputs[position], 0) is None for position in self.static):
            return [], False
        shapes = [x.shape for x in self.inputs if x.shape is not None]
        if len(shapes) < len(self.inputs):
            trials = [_Guess(rank=rank) for rank in range(_MOST_RANK + 1)]
            return self.first_that_works(trials), False
        try:
            return self.both(_Guess()), True
        except REFUSALS:
            # An unknown extent may have to equal a known one.
            extents = sorted({size for shape in shapes for size in shape if size}, reverse=True)
            guesses = [_Guess(size, start) for start in (-1, 1, 0) for size in [*extents, 1]]
            if not self.is_exact and (found := self.first_that_works(guesses)):
                return found, True
            if not self.is_sure or any(None in shape[1:] for shape in shapes):
                return [], False
            raise

    def first_that_works(self, guesses: Sequence[_Guess]) -> Trials:
        for guess in guesses:
            try:
                return self.both(guess)
            except REFUSALS:
                continue
        return []

    @cached_property
    def least(self) -> list[Array]:
        """The results for the least unknown extents that work, if any do."""
        for extent in range(2):
            with suppress(*REFUSALS):
                return self.attempt(0, _Guess(extent, is_least=True))
        return []

    def describe(self, node: Node, position: int, trials: Trials, has_shape: bool) -> None:
        first, last = trials[0][position], trials[-1][position]
        node.dtype = first.dtype
        if not has_shape:
            return
        node.shape = common_shape(first.shape, last.shape)
        if node.shape and not (self.is_exact and self.is_sure):
            least = self.least[position].shape if self.least else node.shape
            # An empty axis may be a slice that starts beyond the stand-ins.
            node.shape = common_shape(node.shape, tuple(size or None for size in least))
        is_sampled = all(not isinstance(x, Tracer) for x in (first, last))
        if is_sampled and first.shape == last.shape == node.shape and first.size <= MOST_SAMPLED:
            node.samples = self.told_apart(first, last)
            from_shapes = self.is_exact and all(sample_of(x, 0) is None for x in self.inputs)
            node.value = first if self.is_constant or from_shapes else None

    def told_apart(self, first: Array, last: Array) -> list[Array] | None:
        """Samples that differ wherever the result is unknown, as those of `min(n, 5)` do not."""
        samples = [sample_of(x, 0) for x in self.inputs]
        is_same = np.asarray(first.value == last.value)
        if self.is_constant or any(x is None for x in samples) or not is_same.any():
            return [first, last]
        is_same &= self.computed_from_unknowns(first.shape)
        if not is_same.any():
            return [first, last]
        if first.dtype not in _SIZE_DTYPES:
            return None
        return [strong(np.where(is_same, n, x.value)) for n, x in zip(STAND_INS, (first, last))]

    def computed_from_unknowns(self, shape: tuple[int, ...]) -> Any:
        """Which elements of a result may be. Those that are only moved about are not."""
        unknown = {n: mask for n, x in enumerate(self.inputs) if (mask := _varies(x)).any()}
        if not unknown or unknown.keys() & self.static:
            return bool(unknown)
        with StagingTrace("the graph") as trace, abstract_values(trace):
            arguments: list[Any] = [sample_of(x, 0) for x in self.inputs]
            for n, x in enumerate(arguments):
                if n in unknown or n in self.static:
                    arguments[n] = trace.new_input(x.type) if n in unknown else x.value
            self.function(*arguments)
        primitives = [equation.primitive for equation in trace.equations]
        if all(each.transpose and not each.elementwise for each in primitives):
            return False
        is_aligned = all(mask.shape == shape for mask in unknown.values())
        if is_aligned and all(each.elementwise for each in primitives):
            return np.any(list(unknown.values()), 0)
        return True


def _applying(function: Function, static: Collection[int]) -> Function:
    def compute(run: Any, *values: Array) -> list[Array]:
        arguments = [run.known(x) if n in static else x for n, x in enumerate(values)]
        return list(map(strong, function(*arguments)))

    return compute


def operation(
    function: Function,
    inputs: Sequence[Node],
    *,
    static: Collection[int] = (),
    shape: PartialShape | EllipsisType = ...,
    dtype: Any = None,
    name: str = "",
) -> Node:
    """A node for `function(*arrays)`. Raises what the function does, if no shapes could suit it.

    Args:
        static: The positions of inputs that the function needs as NumPy values, such as a shape.
            If one depends on a feed or a variable, the run is compiled for each value.
        shape: The result's shape, in place of a forecast. The function is then not traced yet.
        dtype: The result's dtype where there is no forecast. By default the first input's.
    """
    listed = lambda *arrays: [function(*arrays)]
    several = _applying(listed, static)
    fallback = inputs[0].dtype if dtype is None else np.dtype(dtype)
    node = Node(lambda *arguments: several(*arguments)[0], inputs, None, fallback, name)
    if shape is not ...:
        node.shape = shape
        return node
    forecast = _Forecast(listed, inputs, static)
    trials, has_shape = forecast.results()
    if trials:
        forecast.describe(node, 0, trials, has_shape)
    return node


def operations(
    function: Function,
    inputs: Sequence[Node],
    count: int,
    *,
    static: Collection[int] = (),
    dtypes: Sequence[Any] = (),
    name: str = "",
) -> list[Node]:
    """`operation` for a function that returns `count` arrays."""
    source = Node(_applying(function, static), inputs, name=name)
    forecast = _Forecast(function, inputs, static)
    trials, has_shape = forecast.results()
    fallbacks: list[Any] = list(map(np.dtype, dtypes)) or [inputs[0].dtype] * count
    nodes = [pick(source, position, None, dtype) for position, dtype in enumerate(fallbacks)]
    for position, node in enumerate(nodes if trials else ()):
        forecast.describe(node, position, trials, has_shape)
    return nodes
