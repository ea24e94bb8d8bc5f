"""`torch.nn.utils`."""

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch.nn.utils import rnn as rnn
from fgrad.nn.utils import *  # noqa: F403

__getattr__ = missing_names(__name__)
