"""Collectives and data parallelism over MPI. Without a launcher, this process is the only rank."""

from fgrad.distributed import native  # noqa: F401 - tells the compiler how to call MPI
from fgrad.distributed.collectives import all_gather, barrier, broadcast, pmean, psum, save
from fgrad.distributed.replicas import DataParallel
from fgrad.distributed.sampling import ShardedSampler
from fgrad.distributed.world import rank, size

__all__ = [
    "DataParallel",
    "ShardedSampler",
    "all_gather",
    "barrier",
    "broadcast",
    "pmean",
    "psum",
    "rank",
    "save",
    "size",
]
