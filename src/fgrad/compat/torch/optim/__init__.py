"""`torch.optim`: fgrad's optimizers, which have PyTorch's signatures."""

import fgrad.optim
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.optim import lr_scheduler

_OPTIMIZERS = {
    name: each
    for name, each in vars(fgrad.optim).items()
    if isinstance(each, type) and issubclass(each, fgrad.optim.Optimizer)
}
globals().update(_OPTIMIZERS)

__getattr__ = missing_names(__name__)
__all__ = ["lr_scheduler"]
__all__ += _OPTIMIZERS
