"""Readers, which are functions that return iterators of examples, and feeds made from them."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid._static import StaticVariable
from fgrad.compat.fluid.dygraph.base import to_variable
from fgrad.compat.fluid.framework import Program, default_main_program, in_dygraph_mode
from fgrad.core.errors import located

Reader = Callable[[], Iterable[Any]]


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """A reader of lists of examples."""
    if batch_size < 1:
        raise located(ValueError, f"batch_size must be positive, not {batch_size}.")

    def batches() -> Iterator[list[Any]]:
        examples = iter(reader())
        while taken := list(itertools.islice(examples, int(batch_size))):
            if len(taken) == batch_size or not drop_last:
                yield taken

    return batches


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """A reader that shuffles `buf_size` examples at a time, with Python's `random`."""

    def shuffled() -> Iterator[Any]:
        for examples in batch(reader, buf_size)():
            random.shuffle(examples)
            yield from examples

    return shuffled


class DataFeeder:
    """Turns a list of examples, each with one item for each variable, into a feed."""

    def __init__(
        self, feed_list: Sequence[Any], place: Any, program: Program | None = None
    ) -> None:
        block = (program or default_main_program()).global_block()
        self.variables = [block.var(x) if isinstance(x, str) else x for x in feed_list]
        if not all(isinstance(each, StaticVariable) for each in self.variables):
            raise located(TypeError, "feed_list should hold variables or their names.")
        unsupported("DataFeeder", lod_level=any(each.lod_level for each in self.variables))

    def feed(self, iterable: Iterable[Any]) -> dict[str, Any]:
        examples = list(iterable)
        if any(len(example) != len(self.variables) for example in examples):
            problem = f"each example must have {len(self.variables)} fields, as feed_list has."
            raise located(AssertionError, problem)
        feed = {}
        for position, variable in enumerate(self.variables):
            values = np.array([example[position] for example in examples], variable.array_type[1])
            shape = variable.shape
            try:
                feed[variable.name] = values if values.ndim == len(shape) else values.reshape(shape)
            except ValueError:
                problem = f"{variable.name} has shape {shape}, but the batch has {values.shape}."
                raise located(ValueError, problem) from None
        return feed


class DataLoader:
    """Gives batches in the calling thread: feeds for a program, or lists of dygraph variables."""

    def __init__(self, feed_list: Sequence[Any] | None, return_list: bool) -> None:
        self.feeder = None if in_dygraph_mode() else DataFeeder(feed_list or (), None)
        self.return_list = return_list
        self.batches: Reader | None = None

    @classmethod
    def from_generator(
        cls, feed_list: Any = None, capacity: int | None = None, use_double_buffer: bool = True,
        iterable: bool = True, return_list: bool = False, use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> DataLoader:  # fmt: skip
        """`drop_last` is about batches left over among several places, and there is one."""
        unsupported("DataLoader.from_generator", iterable=not iterable)
        return cls(feed_list, return_list)

    def set_batch_generator(self, reader: Reader, places: Any = None) -> DataLoader:
        """The reader gives one array for each variable."""
        self.batches = reader
        return self

    def set_sample_list_generator(self, reader: Reader, places: Any = None) -> DataLoader:
        """The reader gives lists of examples."""

        def stacked(examples: list[Any]) -> list[Any]:
            if self.feeder is not None:
                return list(self.feeder.feed(examples).values())
            return [np.array(column) for column in zip(*examples, strict=True)]

        return self.set_batch_generator(lambda: map(stacked, reader()))

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> DataLoader:
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last))

    def __iter__(self) -> Iterator[Any]:
        if self.batches is None:
            raise located(AssertionError, "the loader has no data: set a generator first.")
        for arrays in self.batches():
            if self.feeder is None:
                yield [to_variable(np.asarray(each)) for each in arrays]
            elif self.return_list:
                yield [list(arrays)]
            else:  # One feed for each place.
                yield [
                    {x.name: each for x, each in zip(self.feeder.variables, arrays, strict=True)}
                ]

    __call__ = __iter__
