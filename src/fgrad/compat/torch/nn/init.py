"""`torch.nn.init`, which fgrad spells the same way."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.nn.init import *  # noqa: F403

__getattr__ = missing_names(__name__)
