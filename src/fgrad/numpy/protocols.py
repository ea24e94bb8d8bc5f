"""The members of `Array` that are not one of fgrad.numpy's functions under the same name."""

import importlib
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.devices import CPU, device_of
from fgrad.numpy import manipulation, pointwise, searching
from fgrad.numpy.arguments import one_of, require
from fgrad.numpy.composite import composite
from fgrad.primitives.elementwise import bitcast
from fgrad.transforms.transfers import gpu_name, to_device

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_CPU = (1, 0)


def _array_namespace(self: Array, /, *, api_version: str | None = None) -> Any:
    one_of(
        "api_version", api_version, None, *[v for v in _VERSIONS if v <= np.__array_api_version__]
    )
    return importlib.import_module("fgrad.numpy")


def _dlpack(self: Array, /, *, copy: bool | None = None, **options: Any) -> Any:
    """Most consumers ignore DLPack's read-only flag, so they get a copy unless they forbid it."""
    value = self.exported_value("DLPack export")
    if copy is False:
        shared = np.asarray(value).view()
        shared.flags.writeable = False
        return shared.__dlpack__(copy=False, **options)
    return np.array(value, order="C").__dlpack__(**options)


def _to_device(self: Array, device: Any, /, *, stream: None = None) -> Array:
    one_of("stream", stream, None)
    return to_device(self, device)


@composite
def _view(x: Array, dtype: Any) -> Any:
    """The same bits as another dtype of the same width."""
    to = np.dtype(dtype)
    require(to.itemsize == x.itemsize, f"cannot view {x.dtype} as {to}, which differs in width.")
    problem = f"cannot view {x.dtype} as {to}: use astype, or .real and .imag."
    require(to == x.dtype or {to.kind, x.dtype.kind} <= set("iuf"), problem, TypeError)
    return x if to == x.dtype else bitcast(x, to=to)


def _round(self: Array, ndigits: int | None = None) -> Any:
    return pointwise.round(self).astype(int) if ndigits is None else pointwise.round(self, ndigits)


def _in_place(name: str, instead: str) -> Any:
    def method(self: Array, *_: Any, **__: Any) -> None:
        require(False, f"{name}() would change an immutable array. Write {instead}.", TypeError)

    return method


MEMBERS: dict[str, Any] = {
    "__array_namespace__": _array_namespace,
    "__dlpack__": _dlpack,
    "__dlpack_device__": lambda self: _DLPACK_CPU,
    "__divmod__": pointwise.divmod,
    "__rdivmod__": lambda self, other: pointwise.divmod(other, self),
    "__round__": _round,
    "__contains__": lambda self, value: bool((self == value).any()),
    "device": property(device_of),
    "to": lambda self, device: self.to_device(device),
    "cuda": lambda self, device=None: self.to_device(gpu_name(device)),
    "cpu": lambda self: self.to_device(CPU),
    "to_device": _to_device,
    "view": _view,
    "flat": property(manipulation.ravel),
    "compress": lambda self, condition, *args, **kwargs: searching.compress(
        condition, self, *args, **kwargs
    ),
    "tobytes": lambda self, order="C": self.exported_value("tobytes()").tobytes(order),
    "sort": _in_place("sort", "x = np.sort(x)"),
    "partition": _in_place("partition", "x = np.partition(x, kth)"),
    "fill": _in_place("fill", "x = np.full_like(x, value)"),
    "put": _in_place("put", "x = x.at[i].set(y)"),
}
