"""The release of PyTorch that the dialect follows, and that of CUDA."""

from typing import Any

import fgrad.cuda
from fgrad.compat.torch._refusals import lacks

__version__ = "2.13.0+fgrad"
hip = None


def __getattr__(name: str) -> Any:
    if name == "cuda":  # Asked late, since it imports CuPy.
        return fgrad.cuda.version()
    raise lacks("torch.version", name)
