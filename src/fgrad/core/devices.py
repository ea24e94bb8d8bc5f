"""Where a value lives: on "cpu", or on a GPU such as "cuda:0".

An array on a GPU is a tracer of that GPU's trace, which lies just above the eager one. So every
transform handles it as it does any other tracer, and work on the CPU never asks about devices.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fgrad.core.array import Array, Trace, Tracer
from fgrad.core.stateful import Stateful
from fgrad.core.tracing import STATE
from fgrad.core.types import ArrayType

CPU = "cpu"


class DeviceTrace(Trace):
    """Runs programs on one GPU, whose name it has."""

    anchor: "DeviceArray"  # As an operand, it brings an operation on host arrays here.

    def __init__(self, name: str) -> None:
        self.name, self.level, self.alive = name, 0.5, True

    def download(self, value: Any) -> Any:
        """The NumPy value of an array in this GPU's memory."""
        raise NotImplementedError


# The GPUs that have been used. While there is none, everything is on the CPU.
GPUS: dict[str, DeviceTrace] = {}


class DeviceArray(Tracer):
    """An immutable array on a GPU. `value` is a CuPy array that nobody will write to."""

    __slots__ = ()
    owner: DeviceTrace

    def __init__(self, owner: DeviceTrace, value: Any, type: ArrayType) -> None:
        self.owner, self.value, self.type = owner, value, type

    def known_value(self, use: str, *advice: str) -> Any:
        return self.owner.download(self.value)

    def block_until_ready(self) -> Any:
        """Wait for the work that this GPU has been given."""
        self.owner.download(self.owner.anchor.value)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (Array(self.known_value("pickling"), self.type), self.owner.name)

    def __str__(self) -> str:
        return str(self.known_value("str"))

    def __repr__(self) -> str:
        text = repr(Array(self.known_value("repr"), self.type))
        return f"{text[:-1]}, device={self.owner.name!r})"


def _unpickle(x: Array, device: str) -> Any:
    return x.to_device(device)


def is_traced(value: Any) -> bool:
    """Whether a transform is tracing a value. An array on a GPU is as known as any other."""
    return isinstance(value, Tracer) and type(value) is not DeviceArray


def device_of(x: Any) -> str:
    """The device of anything that can be an operand."""
    while GPUS and isinstance(x, (Tracer, Stateful)):
        if isinstance(x, Stateful):
            x = (x if STATE.scope is None else STATE.scope.resolve(x))._fetch()
        elif type(x) is DeviceArray:
            return x.owner.name
        elif isinstance(x.value, (Array, np.ndarray, np.generic)):
            x = x.value
        else:
            return x.owner.device_of(x.value)  # type: ignore[attr-defined, no-any-return]
    return CPU


def with_lists_moved(given: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """The operands, with those that were given as lists, and so have no device, on the others'."""
    device = max(map(device_of, operands), default=CPU)  # Any GPU's name sorts after "cpu".
    is_list = [isinstance(x, (list, tuple)) and type(y) is Array for x, y in zip(given, operands)]
    return [x.to_device(device) if moves else x for x, moves in zip(operands, is_list)]
