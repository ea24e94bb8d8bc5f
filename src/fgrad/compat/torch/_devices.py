"""Devices, layouts and `Size`. Every tensor is strided."""

import enum
import math
import re
from typing import Any, final

from fgrad.core.errors import located
from fgrad.transforms.transfers import device_name

_DEVICE = re.compile(r"(cpu|cuda|mps|xpu|xla|hpu|meta)(?::(\d+))?")


@final
class device:
    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: Any, index: int | None = None) -> None:
        parsed = _DEVICE.fullmatch(f"cuda:{type}" if isinstance(type, int) else str(type))
        if parsed is None or (parsed[2] and index is not None):
            raise located(RuntimeError, f"invalid device {type!r}: expected 'cpu' or 'cuda:0'.")
        self.type, self.index = parsed[1], int(parsed[2]) if parsed[2] else index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"


CPU = device("cpu")


def placement(given: Any) -> str | None:
    """fgrad's name for a `device` argument, or None if there is none."""
    if given is None:
        return None
    wanted = device(given)
    if wanted.type not in ("cpu", "cuda"):
        problem = f"{wanted.type.upper()} is not available: fgrad runs on the CPU and on CUDA."
        advice = 'Choose the device with "cuda" if torch.cuda.is_available() else "cpu".'
        raise located(RuntimeError, problem, advice)
    return "cpu" if wanted.type == "cpu" else device_name(wanted)


class _Named(enum.Enum):
    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


class layout(_Named):
    strided = enum.auto()
    sparse_coo = enum.auto()


class memory_format(_Named):
    """The order in memory changes no value, and here it is fgrad's to choose."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()


class Size(tuple[int, ...]):
    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if type(key) is slice else found

    def __add__(self, other: Any) -> "Size":
        return Size(tuple(self) + other)

    def __radd__(self, other: Any) -> "Size":
        return Size(tuple.__add__(other, self)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"
