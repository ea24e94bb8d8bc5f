"""`torch.nn.parameter`."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import Parameter as Parameter

__getattr__ = missing_names(__name__)
