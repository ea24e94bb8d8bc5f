"""`torch.cuda`, as on a machine with no GPU: queries answer, and any use raises."""

from typing import Any, NoReturn

from fgrad.compat.torch._devices import no_accelerator
from fgrad.compat.torch._refusals import missing_names

__getattr__ = missing_names(__name__)


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def memory_allocated(device: Any = None) -> int:
    return 0


def empty_cache() -> None:
    """There is no cache to empty."""


def manual_seed(seed: int) -> None:
    """There is no device to seed."""


def current_device(*arguments: Any, **options: Any) -> NoReturn:
    no_accelerator()


is_initialized = is_bf16_supported = is_available
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
manual_seed_all = manual_seed
get_device_name = get_device_capability = get_device_properties = current_device
set_device = synchronize = current_stream = Event = Stream = current_device
