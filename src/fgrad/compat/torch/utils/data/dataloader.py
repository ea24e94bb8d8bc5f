"""The loader. It reads samples in the calling thread."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from fgrad.compat.torch._creation import tensor
from fgrad.compat.torch._dtypes import BY_NAME
from fgrad.compat.torch._random import Generator
from fgrad.compat.torch._shapes import stack
from fgrad.compat.torch._tensor import Tensor
from fgrad.compat.torch.utils.data.dataset import IterableDataset, Subset, TensorDataset
from fgrad.compat.torch.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from fgrad.core import tree
from fgrad.core.errors import located

Sample = TypeVar("Sample", covariant=True)


def get_worker_info() -> None:
    """None, as in PyTorch's main process: there are no workers."""


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples into tensors, keeping the structure that each sample has."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic)):
        return tensor(np.stack(batch))
    if isinstance(first, (int, float)):
        return tensor(batch, dtype=BY_NAME["float64"] if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if not isinstance(first, Sequence):
        problem = f"default_collate cannot batch a {type(first).__name__}."
        raise located(TypeError, problem, "Return tensors from the data set, or pass a collate_fn.")
    if any(len(sample) != len(first) for sample in batch):
        raise located(RuntimeError, "each element in list of batch should be of equal size.")
    columns = [default_collate(column) for column in zip(*batch)]
    return type(first)(*columns) if hasattr(first, "_fields") else columns


def _gathered(dataset: Any, indices: Any) -> list[Any] | None:
    """A batch of plain tensor data in one read for each tensor; None for any other data set."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
    if type(dataset) is not TensorDataset:
        return None
    return list(dataset[np.fromiter(indices, np.int64)])


class DataLoader(Generic[Sample]):
    """The arguments about workers and pinned memory change no batch, and have no effect."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._streams = isinstance(dataset, IterableDataset)
        orders = (self._streams, bool(shuffle), sampler is not None, batch_sampler is not None)
        if sum(orders) > 1:
            problem = "shuffle, sampler, batch_sampler and an IterableDataset each set the order."
            raise located(ValueError, problem, "They are mutually exclusive: give only one.")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise located(ValueError, "batch_sampler excludes batch_size and drop_last.")
        if shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = dataset if self._streams else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.collate_fn = collate_fn or (_converted if batch_sampler is None else default_collate)

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is not None:
            return map(self.collate_fn if self._streams else self._batch, self.batch_sampler)
        return (self.collate_fn(i if self._streams else self.dataset[i]) for i in self.sampler)

    def _batch(self, indices: Any) -> Any:
        if self.collate_fn is default_collate and (batch := _gathered(self.dataset, indices)):
            return batch
        return self.collate_fn([self.dataset[i] for i in indices])

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)


def _converted(sample: Any) -> Any:
    return tree.map_leaves(lambda x: tensor(x) if isinstance(x, np.ndarray) else x, sample)
