"""`torch.nn`."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.nn import functional, init, utils
from fgrad.compat.torch.nn._transformer import Transformer
from fgrad.compat.torch.nn._wrappers import WRAPPERS
from fgrad.compat.torch.nn.modules import LAYERS, Module
from fgrad.compat.torch.nn.parameter import Parameter

_CLASSES = LAYERS | {each.__name__: each for each in WRAPPERS}
globals().update(_CLASSES)

__getattr__ = missing_names(__name__, parallel="parallel")
__all__ = ["Module", "Parameter", "Transformer", "functional", "init", "utils"]
__all__ += _CLASSES
