"""`torch.utils.data`: data sets, samplers and the loader that batches them."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.utils.data.dataloader import DataLoader, default_collate, get_worker_info
from fgrad.compat.torch.utils.data.dataset import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from fgrad.compat.torch.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__getattr__ = missing_names(__name__, distributed="distributed", DistributedSampler="distributed")
__all__ = [
    "BatchSampler", "ConcatDataset", "DataLoader", "Dataset", "IterableDataset", "RandomSampler",
    "Sampler", "SequentialSampler", "Subset", "SubsetRandomSampler", "TensorDataset",
    "WeightedRandomSampler", "default_collate", "get_worker_info", "random_split",
]  # fmt: skip
