"""NumPy's stable argsort, at about the speed of its vectorized sort of values."""

from typing import Any

import numpy as np

_LEAST_SIZE, _SHORTEST_LINE = 2048, 16
_MAGNITUDE = np.iinfo(np.int64).max


def _keys(lines: Any, low: int) -> tuple[Any, bool]:
    """Integers without the `low` bits, which never fall where the values rise and are equal where
    they tie; and whether they are sure to differ wherever the values do."""
    with np.errstate(invalid="ignore"):
        values = np.add(lines, 0.0, dtype=np.float64, order="C")  # No negative zeros.
    keys, largest = values.view(np.int64), values.max()
    if np.isnan(largest):
        values[np.isnan(values)] = abs(np.float64("nan"))
    is_exact = not np.bitwise_or.reduce(keys, None) & low
    if lines.dtype.kind != "f":
        is_exact &= max(largest, -values.min()) < 2**53
    flips = keys >> 63
    flips &= _MAGNITUDE
    keys ^= flips
    keys &= ~low
    return keys, is_exact


def _mended(order: Any, lines: Any, is_close: Any) -> Any:
    """Sort again the neighbours whose keys were equal."""
    if np.count_nonzero(is_close) > order.size // 16:
        found = np.take_along_axis(lines, order, -1)  # Nearly in order, so this sort is quick.
        return np.take_along_axis(order, np.argsort(found, kind="stable"), -1)
    firsts = np.flatnonzero(is_close)
    places = np.unravel_index(np.union1d(firsts, firsts + 1), order.shape)
    sources = order[places]
    order[places] = sources[np.lexsort((lines[(*places[:-1], sources)], *places[:-1][::-1]))]
    return order


def stable_order(x: Any, axis: int) -> Any:
    """Each element's position replaces the last bits of its key, so sorting the keys sorts the
    positions too. Only values that differ in those bits alone can come out in the wrong order."""
    length = x.shape[axis]
    if x.size < _LEAST_SIZE or length < _SHORTEST_LINE or x.itemsize < 4 or x.dtype.kind == "c":
        return np.argsort(x, axis, kind="stable").astype(np.int64, copy=False)
    lines, low = np.moveaxis(x, axis, -1), (1 << (length - 1).bit_length()) - 1
    keys, is_exact = _keys(lines, low)
    keys |= np.arange(length)
    keys.sort()
    flat = keys.reshape(-1).view(np.uint64)
    is_close = None if is_exact else (flat[1:] ^ flat[:-1]) <= low
    keys &= low
    return np.moveaxis(keys if is_close is None else _mended(keys, lines, is_close), -1, axis)
