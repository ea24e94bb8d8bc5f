"""`torch.cuda`. With no GPU, the harmless queries answer and any use raises."""

from types import SimpleNamespace
from typing import Any, NoReturn

from fgrad import cuda
from fgrad.compat.torch._refusals import lacks, missing_names
from fgrad.compiler.cuda.driver import load_cupy
from fgrad.core.devices import GPUS

__getattr__ = missing_names(__name__)

is_available, device_count = cuda.is_available, cuda.device_count
current_device, set_device, synchronize = cuda.current_device, cuda.set_device, cuda.synchronize
get_device_name, get_device_capability = cuda.get_device_name, cuda.get_device_capability
memory_allocated, memory_reserved = cuda.memory_allocated, cuda.memory_reserved
empty_cache = cuda.empty_cache


def is_initialized() -> bool:
    return bool(GPUS)


def is_bf16_supported() -> bool:
    return False


def manual_seed(seed: int) -> None:
    """All devices draw on the one stream of keys, which `torch.manual_seed` seeds."""


def get_device_properties(device: Any = None) -> Any:
    found = load_cupy().cuda.runtime.getDeviceProperties(cuda.device_index(device))
    return SimpleNamespace(
        name=get_device_name(device),
        major=found["major"],
        minor=found["minor"],
        total_memory=found["totalGlobalMem"],
        multi_processor_count=found["multiProcessorCount"],
    )


def max_memory_allocated(device: Any = None) -> int:
    """CuPy keeps no peak, so there is an answer only while no GPU has been used."""
    if GPUS:
        raise lacks("torch.cuda", "max_memory_allocated")
    return 0


def current_stream(*arguments: Any, **options: Any) -> NoReturn:
    load_cupy()
    raise lacks("torch.cuda", "Stream")


manual_seed_all, max_memory_reserved = manual_seed, max_memory_allocated
Event = Stream = current_stream
