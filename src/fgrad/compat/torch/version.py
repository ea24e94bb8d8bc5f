"""The release of PyTorch that the dialect follows."""

__version__ = "2.13.0+fgrad"
cuda = hip = None
