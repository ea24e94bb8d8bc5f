"""The orders in which a loader visits samples."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from fgrad.compat.torch._random import Generator, multinomial, randint, randperm
from fgrad.core.errors import located

Index = TypeVar("Index", covariant=True)


class Sampler(Generic[Index]):
    def __iter__(self) -> Iterator[Index]:
        raise located(NotImplementedError, f"{type(self).__name__} must define __iter__.")


@dataclass(eq=False)
class SequentialSampler(Sampler[int]):
    data_source: Sized

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


@dataclass(eq=False)
class RandomSampler(Sampler[int]):
    data_source: Sized
    replacement: bool = False
    num_samples: int | None = None
    generator: Generator | None = None

    def __post_init__(self) -> None:
        if len(self) <= 0 or not len(self.data_source):
            raise located(ValueError, "cannot shuffle: there are no samples to draw.")

    def __iter__(self) -> Iterator[int]:
        total = len(self.data_source)
        if self.replacement:
            return map(int, randint(total, (len(self),), generator=self.generator).tolist())
        rounds = (randperm(total, generator=self.generator).tolist() for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(rounds), len(self))

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples


@dataclass(eq=False)
class SubsetRandomSampler(Sampler[int]):
    indices: Sequence[int]
    generator: Generator | None = None

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in randperm(len(self), generator=self.generator).tolist())

    def __len__(self) -> int:
        return len(self.indices)


@dataclass(eq=False)
class WeightedRandomSampler(Sampler[int]):
    weights: Any
    num_samples: int
    replacement: bool = True
    generator: Generator | None = None

    def __iter__(self) -> Iterator[int]:
        weights = np.asarray(self.weights, np.float64)
        drawn = multinomial(weights, self.num_samples, self.replacement, generator=self.generator)
        return map(int, drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


@dataclass(eq=False)
class BatchSampler(Sampler[list[Any]]):
    sampler: Iterable[Any]
    batch_size: int
    drop_last: bool

    def __post_init__(self) -> None:
        if type(self.batch_size) is not int or self.batch_size <= 0:
            problem = f"batch_size should be a positive integer, not {self.batch_size!r}."
            raise located(ValueError, problem)

    def __iter__(self) -> Iterator[list[Any]]:
        remaining = iter(self.sampler)
        while batch := list(itertools.islice(remaining, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + (rest > 0 and not self.drop_last)
