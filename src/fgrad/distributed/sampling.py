"""Dealing a data set out among the ranks."""

import operator
from collections.abc import Iterator, Sized

import numpy as np

from fgrad import random
from fgrad.core.errors import located
from fgrad.distributed import world


class ShardedSampler:
    """This rank's indices into a data set, which is given as itself or as its length.

    Every rank shuffles alike and takes each `size`-th index, so the ranks' first batches together
    are one process's first batch. All get as many, or else they would not make the same steps: the
    order's first few samples come again, or with `drop_last` its last few are left out.
    """

    def __init__(
        self,
        dataset: Sized | int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        size: int | None = None,
    ) -> None:
        self.length = len(dataset) if isinstance(dataset, Sized) else operator.index(dataset)
        self.rank = world.rank() if rank is None else rank
        self.size = world.size() if size is None else size
        if not 0 <= self.rank < self.size:
            raise located(ValueError, f"there is no rank {self.rank} among {self.size}.")
        if self.length < 0:
            raise located(ValueError, f"a data set cannot have {self.length} samples.")
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0

    def set_epoch(self, epoch: int) -> None:
        """The order depends on the seed and on this number alone."""
        self.epoch = epoch

    def indices(self) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
        order = np.arange(self.length)
        if self.shuffle and self.length:
            key = random.fold_in(random.key(self.seed), self.epoch)
            order = np.asarray(random.permutation(key, self.length))
        return np.resize(order, len(self) * self.size)[self.rank :: self.size]

    def __iter__(self) -> Iterator[int]:
        return map(int, self.indices())

    def __len__(self) -> int:
        return self.length // self.size if self.drop_last else -(-self.length // self.size)
