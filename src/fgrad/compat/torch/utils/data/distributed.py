"""`torch.utils.data.distributed`."""

from collections.abc import Sized

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.utils.data.sampler import Sampler
from fgrad.distributed import ShardedSampler

__getattr__ = missing_names(__name__)


class DistributedSampler(ShardedSampler, Sampler[int]):
    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        super().__init__(
            dataset, shuffle=shuffle, seed=seed, drop_last=drop_last, rank=rank, size=num_replicas
        )
        self.dataset, self.num_replicas = dataset, self.size
        self.num_samples, self.total_size = len(self), len(self) * self.size
