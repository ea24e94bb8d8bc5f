"""Questions about the GPUs and their memory."""

from typing import Any

from fgrad.compiler.cuda import driver
from fgrad.compiler.cuda.driver import device_count
from fgrad.core.devices import GPUS
from fgrad.transforms.transfers import device_name, gpu_name

__all__ = [
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "is_available",
    "memory_allocated",
    "memory_reserved",
    "set_device",
    "synchronize",
    "version",
]


def device_index(device: Any) -> int:
    return int(device_name(gpu_name(device)).removeprefix("cuda:"))


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    return device_count() > 0


def version() -> str | None:
    """The release of CUDA in use, such as "13.0", or None."""
    if not is_available():
        return None
    major, rest = divmod(driver.load_cupy().cuda.runtime.runtimeGetVersion(), 1000)
    return f"{major}.{rest // 10}"


def current_device() -> int:
    """The number of the GPU that "cuda" means in this thread."""
    return device_index(None)


def set_device(device: Any) -> None:
    driver.load_cupy().cuda.Device(device_index(device)).use()


def get_device_name(device: Any = None) -> str:
    return str(
        driver.load_cupy().cuda.runtime.getDeviceProperties(device_index(device))["name"].decode()
    )


def get_device_capability(device: Any = None) -> tuple[int, int]:
    return driver.capability(device_index(device))


def synchronize(device: Any = None) -> None:
    """Wait for all the work that fgrad has given a GPU."""
    cuda = driver.load_cupy().cuda
    # Waiting for the whole device is an error while another thread captures a graph.
    with cuda.Device(device_index(device)):
        cuda.Stream.null.synchronize()


def _ask_pool(question: str, device: Any) -> Any:
    cupy = driver.load_cupy()
    with cupy.cuda.Device(device_index(device)):
        return getattr(cupy.get_default_memory_pool(), question)()


def memory_allocated(device: Any = None) -> int:
    """The bytes that arrays and compiled functions hold on a GPU."""
    return int(_ask_pool("used_bytes", device)) if GPUS else 0


def memory_reserved(device: Any = None) -> int:
    """Those, and the freed bytes that are kept for reuse."""
    return int(_ask_pool("total_bytes", device)) if GPUS else 0


def empty_cache() -> None:
    """Give the freed memory that is kept for reuse back to the driver."""
    for name in list(GPUS):
        _ask_pool("free_all_blocks", name)
