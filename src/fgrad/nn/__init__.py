"""Building blocks of neural networks."""

from fgrad.nn.convolution import conv2d

__all__ = ["conv2d"]
