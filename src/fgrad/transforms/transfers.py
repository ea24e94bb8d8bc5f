"""Moving arrays between devices, differentiably."""

import re
from typing import Any

from fgrad.core.array import EAGER, Array, with_weakness
from fgrad.core.devices import CPU, GPUS, device_of
from fgrad.core.errors import located
from fgrad.core.tracing import STATE
from fgrad.primitives.transfers import transfer


def device_name(device: Any) -> str:
    """A device's full name: "cpu", or one such as "cuda:0". That GPU is then ready for use."""
    name = str(device)
    if name == CPU or name in GPUS:
        return name
    parsed = re.fullmatch(r"cpu:0|cuda(?::(\d+))?", name)
    if parsed is None:
        problem = f'`device` must be "cpu", "cuda" or like "cuda:1", not {device!r}.'
        raise located(ValueError, problem)
    if name.startswith(CPU):
        return CPU
    from fgrad.compiler.cuda.trace import gpu_trace  # It needs the extra, and is slow to import.

    return gpu_trace(int(parsed[1]) if parsed[1] else None).name


def gpu_name(device: Any) -> str:
    """What the argument of a `cuda` method means: the current GPU, a number, or a name."""
    name = "cuda" if device is None else f"cuda:{device}" if type(device) is int else str(device)
    if not name.startswith("cuda"):
        raise located(ValueError, f"expected a CUDA device, not {device!r}.")
    return name


def to_device(x: Array, device: Any) -> Array:
    """`x` on a device; itself if it is there already, or if `device` is None."""
    if device is None:
        return x
    source, to = device_of(x), device_name(device)
    if source == to:
        return x
    if CPU not in (source, to):
        return to_device(to_device(x, CPU), to)
    anchor = GPUS[to if source == CPU else source].anchor
    return with_weakness(transfer(x, anchor, source=source, to=to), x.type.weak)


def follow(x: Array, device: str) -> Array:
    """A derivative, on the device of the value that it belongs to."""
    # The operands of a loop's body, and the like, say that they are on the CPU wherever they are.
    return to_device(x, device) if device != CPU or STATE.staging is EAGER else x
