"""`torch.optim.optimizer`."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.optim import Optimizer as Optimizer

__getattr__ = missing_names(__name__)
