"""Nodes that apply a function of arrays, with their shapes forecast by tracing that function.

It is traced twice, with different stand-ins for the unknown extents. An extent of the result is
known if it is the same both times. So no operation needs a shape rule of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from fgrad.compat.graph.nodes import MOST_SAMPLED, Node, PartialShape, common_shape, pick
from fgrad.core.array import Array, Tracer, with_weakness
from fgrad.core.conversion import as_array, filled
from fgrad.core.staging import StagingTrace
from fgrad.core.tracing import abstract_values
from fgrad.core.types import array_type

Function = Callable[..., Any]

# Large enough for any window, and with many divisors for splits and reshapes.
STAND_INS = (720, 840)
_MOST_RANK = 5
REFUSALS = (ValueError, TypeError, IndexError, ArithmeticError)


def strong(x: Any) -> Array:
    return with_weakness(as_array(x), False)


def sample_of(node: Node, trial: int) -> Array | None:
    if node.value is not None:
        return node.value
    if node.samples is not None:
        return node.samples[trial]
    if node.shape == () and node.dtype is not None and node.dtype.name in ("int32", "int64"):
        return filled(array_type((), node.dtype), STAND_INS[trial])  # It may be a size.
    return None


class _Guess(NamedTuple):
    """What to try for the unknown parts of shapes."""

    extent: int | None = None  # For the axes from `start` on. The others get a stand-in.
    start: int = 0
    rank: int = 0

    def filled_in(self, shape: Sequence[int | None], stand_in: int) -> tuple[int, ...]:
        tried = [stand_in] * len(shape[: self.start]) + [self.extent or stand_in] * len(shape)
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
                else:
                    arguments.append(sample.value if position in self.static else sample)
            return list(map(strong, self.function(*arguments)))

    def both(self, guess: _Guess) -> list[list[Array]]:
        samples = [sample_of(x, 0) for x in self.inputs]
        if self.is_exact and all(x is not None and x.size <= MOST_SAMPLED for x in samples):
            try:
                return [self.attempt(trial, guess, True) for trial in range(2 - self.is_constant)]
            except REFUSALS:  # Such as a stand-in that is used as an index.
                pass
        count = 1 if self.is_exact and self.is_sure else 2
        return [self.attempt(trial, guess) for trial in range(count)]

    def results(self) -> tuple[list[list[Array]], bool]:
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

    def first_that_works(self, guesses: Sequence[_Guess]) -> list[list[Array]]:
        for guess in guesses:
            try:
                return self.both(guess)
            except REFUSALS:
                continue
        return []

    def describe(self, node: Node, results: Sequence[Array], has_shape: bool) -> None:
        first, last = results[0], results[-1]
        node.dtype = first.dtype
        if has_shape:
            node.shape = common_shape(first.shape, last.shape)
            if all(not isinstance(x, Tracer) and x.size <= MOST_SAMPLED for x in results):
                node.samples = first, last
                from_shapes = self.is_exact and all(sample_of(x, 0) is None for x in self.inputs)
                node.value = first if self.is_constant or from_shapes else None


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
        forecast.describe(node, [results[0] for results in trials], has_shape)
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
    for node, results in zip(nodes, zip(*trials)):
        forecast.describe(node, results, has_shape)
    return nodes
