"""`torch.backends`: the switches that scripts set for devices which are absent here."""

from types import SimpleNamespace

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.cuda import is_available

__getattr__ = missing_names(__name__)


def _never() -> bool:
    return False


mps = SimpleNamespace(is_available=_never, is_built=_never)
cuda = SimpleNamespace(is_built=is_available, matmul=SimpleNamespace(allow_tf32=False))
cudnn = SimpleNamespace(
    is_available=_never, enabled=True, benchmark=False, deterministic=False, allow_tf32=True
)
