"""`torch.accelerator`, as on a machine with none."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.cuda import device_count as device_count
from fgrad.compat.torch.cuda import is_available as is_available

__getattr__ = missing_names(__name__)


def current_accelerator(check_available: bool = False) -> None:
    return None
