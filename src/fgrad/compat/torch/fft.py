"""`torch.fft`, on `fgrad.numpy.fft`."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.torch._creation import as_factory
from fgrad.compat.torch._dtypes import DEFAULTS, floating
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._translation import Function, translate
from fgrad.core.array import Array

__getattr__ = missing_names(__name__)


def _along_one(name: str) -> Function:
    def body(input: Array, n: int | None = None, dim: int = -1, norm: Any = None) -> Any:
        return getattr(fnp.fft, name)(*floating(input), n, dim, norm)

    return translate(body, name)


def _along_many(name: str) -> Function:
    usual = (-2, -1) if name.endswith("2") else None

    def body(input: Array, s: Any = None, dim: Any = usual, norm: Any = None) -> Any:
        dim = tuple(range(-len(s), 0)) if dim is None and s is not None else dim
        return getattr(fnp.fft, name)(*floating(input), s, dim, norm)

    return translate(body, name)


def _shift(name: str) -> Function:
    def body(input: Array, dim: Any = None) -> Any:
        return getattr(fnp.fft, name)(input, dim)

    return translate(body, name)


def _frequencies(name: str) -> Function:
    def make(n: int, d: float = 1.0, *, dtype: Any) -> Array:
        return fnp.astype(getattr(fnp.fft, name)(n, d), dtype or DEFAULTS.floating)

    return as_factory(make)


fft, ifft, rfft, irfft = map(_along_one, ("fft", "ifft", "rfft", "irfft"))
hfft, ihfft = map(_along_one, ("hfft", "ihfft"))
fft2, ifft2, rfft2, irfft2 = map(_along_many, ("fft2", "ifft2", "rfft2", "irfft2"))
fftn, ifftn, rfftn, irfftn = map(_along_many, ("fftn", "ifftn", "rfftn", "irfftn"))
fftshift, ifftshift = map(_shift, ("fftshift", "ifftshift"))
fftfreq, rfftfreq = map(_frequencies, ("fftfreq", "rfftfreq"))
