"""Data sets, and ways to join and split them."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from fgrad.compat.torch._random import Generator, randperm
from fgrad.core.errors import located

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    def __getitem__(self, index: Any) -> Sample:
        raise located(NotImplementedError, f"{type(self).__name__} must define __getitem__.")

    def __add__(self, other: "Dataset[Sample]") -> "ConcatDataset[Sample]":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample]):
    def __iter__(self) -> Iterator[Sample]:
        raise located(NotImplementedError, f"{type(self).__name__} must define __iter__.")


class TensorDataset(Dataset[tuple[Any, ...]]):
    def __init__(self, *tensors: Any) -> None:
        lengths = [len(tensor) for tensor in tensors]
        if len(set(lengths)) != 1:
            raise located(AssertionError, f"Size mismatch between tensors: lengths {lengths}.")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Sample]):
    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Sample:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Sample]):
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint subsets of the given lengths, or of the given fractions if they add up to 1."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1):
        whole = [math.floor(total * fraction) for fraction in lengths]
        lengths = [count + (part < total - sum(whole)) for part, count in enumerate(whole)]
    if sum(lengths) != total or min(lengths) < 0:
        raise located(ValueError, f"lengths {list(lengths)} do not divide up {total} samples.")
    order = randperm(total, generator=generator).tolist()
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]
