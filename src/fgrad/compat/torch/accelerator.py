"""`torch.accelerator`: CUDA, if there is a GPU."""

from fgrad.compat.torch._devices import device
from fgrad.compat.torch._refusals import missing_names
from fgrad.cuda import device_count as device_count
from fgrad.cuda import is_available as is_available

__getattr__ = missing_names(__name__)


def current_accelerator(check_available: bool = False) -> device | None:
    return device("cuda") if is_available() else None
