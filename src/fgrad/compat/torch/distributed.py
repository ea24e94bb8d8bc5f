"""`torch.distributed`, on MPI. There is one group, of all the ranks."""

import enum
import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import fgrad.numpy as fnp
from fgrad import distributed
from fgrad.compat.torch._refusals import missing_names, unsupported
from fgrad.compat.torch._tensor import Tensor
from fgrad.core.errors import located
from fgrad.distributed.world import current_world

__getattr__ = missing_names(__name__)

group = SimpleNamespace(WORLD=None)
_STATE = SimpleNamespace(is_initialized=False)

if distributed.size() > 1:  # Scripts read what torchrun would have set.
    os.environ.setdefault("RANK", str(distributed.rank()))
    os.environ.setdefault("WORLD_SIZE", str(distributed.size()))
    os.environ.setdefault("LOCAL_RANK", str(current_world().local_rank))


class ReduceOp(enum.Enum):
    SUM = enum.auto()
    AVG = enum.auto()
    PRODUCT = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()


_REDUCTIONS: dict[ReduceOp, Callable[[Any], Any]] = {
    ReduceOp.SUM: distributed.psum,
    ReduceOp.AVG: distributed.pmean,
    ReduceOp.PRODUCT: lambda x: fnp.prod(distributed.all_gather(x), 0),
    ReduceOp.MIN: lambda x: fnp.min(distributed.all_gather(x), 0),
    ReduceOp.MAX: lambda x: fnp.max(distributed.all_gather(x), 0),
}


class Work:
    """What `async_op=True` returns. The collective is already complete."""

    def wait(self) -> bool:
        return True

    is_completed = wait


def is_available() -> bool:
    return True


def is_nccl_available() -> bool:
    return False


def is_initialized() -> bool:
    return bool(_STATE.is_initialized)


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """The launcher has already joined the ranks, so this checks what the script expects of them."""
    unsupported(
        "init_process_group",
        init_method=None if init_method == "env://" else init_method,
        timeout=timeout,
    )
    if backend not in (None, "gloo", "mpi"):
        problem = f"fgrad has no {backend!r} backend."
        raise located(ValueError, problem, 'Pass "mpi", or "gloo", which here means the same.')
    if world_size not in (-1, distributed.size()) or rank not in (-1, distributed.rank()):
        raise located(
            ValueError,
            f"this is rank {distributed.rank()} of {distributed.size()}, "
            f"but the script gives rank={rank} and world_size={world_size}.",
            "Start the ranks with: mpiexec -n 2 python script.py",
        )
    _STATE.is_initialized = True


def destroy_process_group(group: None = None) -> None:
    unsupported("destroy_process_group", group=group)
    _STATE.is_initialized = False


def get_backend(group: None = None) -> str:
    unsupported("get_backend", group=group)
    return "mpi"


def get_rank(group: None = None) -> int:
    unsupported("get_rank", group=group)
    return distributed.rank()


def get_world_size(group: None = None) -> int:
    unsupported("get_world_size", group=group)
    return distributed.size()


def _written(targets: Sequence[Tensor], values: Any, async_op: bool) -> Work | None:
    """As in PyTorch, the write is not recorded for the backward pass."""
    for target, value in zip(targets, values):
        target.data.assign(value)
    return Work() if async_op else None


def barrier(group: None = None, async_op: bool = False) -> Work | None:
    unsupported("barrier", group=group)
    distributed.barrier()
    return _written([], [], async_op)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> Work | None:
    unsupported("all_reduce", group=group)
    return _written([tensor], [_REDUCTIONS[ReduceOp(op)](tensor.array)], async_op)


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: None = None,
    async_op: bool = False,
) -> Work | None:
    unsupported("reduce", group=group)
    if not 0 <= dst < distributed.size():
        raise located(ValueError, f"there is no rank {dst} among {distributed.size()}.")
    result = _REDUCTIONS[ReduceOp(op)](tensor.array)
    return _written([tensor] if dst == distributed.rank() else [], [result], async_op)


def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> Work | None:
    unsupported("broadcast", group=group)
    return _written([tensor], [distributed.broadcast(tensor.array, src)], async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    unsupported("all_gather", group=group)
    if [x.array_type for x in tensor_list] != [tensor.array_type] * distributed.size():
        problem = f"all_gather needs a list of {distributed.size()} tensors of {tensor.array_type}."
        raise located(ValueError, problem)
    return _written(tensor_list, distributed.all_gather(tensor.array), async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    unsupported("all_gather_into_tensor", group=group)
    stacked = distributed.all_gather(input_tensor.array)
    return _written([output_tensor], [stacked.reshape(output_tensor.array_type.shape)], async_op)
