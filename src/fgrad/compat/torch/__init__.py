"""PyTorch's spellings of fgrad: `import fgrad.compat.torch as torch`."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from fgrad.compat.torch import (
    _creation,
    _dtypes,
    _methods,
    _translation,
    accelerator,
    autograd,
    backends,
    cuda,
    fft,
    func,
    linalg,
    nn,
    optim,
    random,
    special,
    utils,
    version,
)
from fgrad.compat.torch._compiling import compile
from fgrad.compat.torch._devices import Size, device, layout, memory_format
from fgrad.compat.torch._dtypes import (
    can_cast,
    dtype,
    finfo,
    get_default_dtype,
    iinfo,
    promote_types,
)
from fgrad.compat.torch._printing import set_printoptions
from fgrad.compat.torch._random import Generator
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._settings import SETTINGS as _SETTINGS
from fgrad.compat.torch._tensor import Tensor
from fgrad.compat.torch._translation import set_default_dtype
from fgrad.compat.torch.autograd.anomaly_mode import (
    is_anomaly_check_nan_enabled,
    is_anomaly_enabled,
)
from fgrad.compat.torch.func import vmap
from fgrad.compat.torch.random import get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from fgrad.compat.torch.serialization import load, save
from fgrad.facade.modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

# Importing it joins the other ranks, which a script that does not use it must not do.
__getattr__ = missing_names(__name__, distributed="distributed")
__version__ = version.__version__

_methods.attach()
_TABLES = {
    **_translation.FUNCTIONS,
    **_dtypes.BY_NAME,
    **_SETTINGS,
    **_creation.LEGACY_TYPES,
    **layout.__members__,
    **memory_format.__members__,
}
globals().update(_TABLES)
newaxis = None

__all__ = [
    "Generator", "Size", "Tensor", "accelerator", "autograd", "backends", "can_cast", "compile",
    "cuda", "device", "dtype", "enable_grad", "fft", "finfo", "func", "get_default_dtype",
    "get_rng_state", "iinfo", "initial_seed", "is_anomaly_check_nan_enabled", "is_anomaly_enabled",
    "is_grad_enabled", "layout", "linalg", "load",
    "manual_seed", "memory_format", "nn", "no_grad", "optim", "promote_types", "random", "save",
    "seed", "set_default_dtype", "set_grad_enabled", "set_printoptions", "set_rng_state", "special",
    "utils", "version", "vmap",
]  # fmt: skip
__all__ += _TABLES
