"""`torch.utils`."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.utils import data as data

__getattr__ = missing_names(__name__)
