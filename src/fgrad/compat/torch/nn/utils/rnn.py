"""`torch.nn.utils.rnn`."""

from collections.abc import Sequence
from typing import Any

from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._shapes import stack
from fgrad.compat.torch.nn.functional import pad
from fgrad.learning.arguments import one_of

__getattr__ = missing_names(__name__)


def pad_sequence(
    sequences: Sequence[Any],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Any:
    one_of("padding_side", padding_side, "left", "right")
    longest, direction = max(map(len, sequences)), 1 if padding_side == "right" else -1
    padded = [
        pad(x, (0, 0) * (x.ndim - 1) + (0, longest - len(x))[::direction], value=padding_value)
        for x in sequences
    ]
    return stack(padded, 0 if batch_first else 1)
