"""Keys, and the counter-based generator that turns one into random words.

Word `i` of a key's stream is a hash of the key and `i`: SplitMix64's output function (Steele, Lea
and Flood, 2014), then one more round that takes the key again, so that two keys never share a
stretch of words. It is all integer arithmetic, so every target gives the same words.
"""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array, with_weakness
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import DType, Shape, array_type
from fgrad.numpy.arguments import integers
from fgrad.primitives.elementwise import convert
from fgrad.primitives.shapes import reshape, slice_axis, stack

UINT32, UINT64 = np.dtype("uint32"), np.dtype("uint64")

_GOLDEN = 0x9E3779B97F4A7C15
_KEY_MULTIPLIER = 0xD1342543DE82EF95
_ROUNDS = ((_GOLDEN, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31))
# The streams of one key start this far apart. Samplers number theirs from zero.
_STREAM_SPACING = 2**56
_SUBKEY_STREAM, _SPLIT_STREAM, _FOLD_STREAM = 64, 128, 192
# Cached programs all share these, so that none keeps a counter for each word that it draws.
_COUNTERS = np.arange(1 << 16, dtype=UINT64)
_SHORTEST_ROW, _BLOCK = 32, 4096


def _word_of(key: Array) -> Array:
    """One key, in either form, as a 64-bit word."""
    if key.dtype == UINT64 and not key.shape and not key.type.weak:
        return key
    if key.dtype == UINT32 and key.shape == (2,):
        return _joined(key)
    batched = key.dtype == UINT64 or (key.dtype == UINT32 and key.shape[-1:] == (2,))
    raise located(
        TypeError,
        f"expected one random key, got {key.type}.",
        "For several keys, use vmap."
        if batched and key.shape
        else "Make a key from a seed with fgrad.random.key(seed).",
    )


def _joined(halves: Array) -> Array:
    wide = convert(halves, UINT64)
    return (wide[..., 0] << np.uint64(32)) | wide[..., 1]


def _halves(words: Array) -> Array:
    return convert(stack([words >> np.uint64(32), words], words.ndim), UINT32)


def _start(key: Array, stream: int) -> Array:
    # Multiplying spreads out neighbouring keys, such as those of the seeds 0, 1 and 2.
    return _word_of(key) * np.uint64(_KEY_MULTIPLIER) + np.uint64(stream * _STREAM_SPACING + 1)


def _hash(counter: Array, start: Array) -> Array:
    x = counter
    for multiplier, shift in _ROUNDS:
        x = x * np.uint64(multiplier)
        x = x ^ (x >> np.uint64(shift))
    x = (x ^ start) * np.uint64(_KEY_MULTIPLIER)
    return x ^ (x >> np.uint64(32))


def _counters(count: int) -> Array:
    return Array(_COUNTERS[:count], array_type((count,), UINT64))


def words(key: Array, shape: Shape, stream: int = 0) -> Array:
    """Random 64-bit words. The streams of a key are independent of each other."""
    start, size = _start(key, stream), math.prod(shape)
    if not shape:
        return _hash(start, start)
    if size <= _COUNTERS.size:
        return reshape(_hash(start + _counters(size), start), shape)
    # Rows of the result's own length need no reshaping, which suits the compiler.
    width = shape[-1] if _SHORTEST_ROW <= shape[-1] <= _COUNTERS.size else _BLOCK
    rows = np.arange(0, size, width, dtype=UINT64)[:, None]
    flat = reshape(_hash(start + rows + _counters(width), start), (rows.size * width,))
    return reshape(slice_axis(flat, 0, 0, size), shape)


def subkey(key: Array, number: int) -> Array:
    """A key for one part of a sampler, unrelated to any that `split` and `fold_in` give."""
    return words(key, (), _SUBKEY_STREAM + number)


def fraction(random_words: Array, dtype: DType) -> Array:
    """The top bits of each word as a multiple of the dtype's precision, in [0, 1)."""
    digits = np.finfo(dtype).nmant + 1
    top = random_words >> np.uint64(64 - digits)
    return convert(top if digits > 31 else convert(top, np.int32), dtype) * 2.0**-digits


def open_fraction(random_words: Array, dtype: DType) -> Array:
    """Like `fraction`, but symmetric about one half and never 0, so its logarithm is finite."""
    odd = random_words | np.uint64(1 << (63 - np.finfo(dtype).nmant))
    return fraction(odd, dtype)


def static_shape(shape: Any) -> Shape:
    extents = integers(shape)
    if extents and min(extents) < 0:
        raise located(ValueError, f"negative dimensions are not allowed, got shape {extents}.")
    return extents


def _integer_word(x: Array, name: str) -> Array:
    if x.shape or x.dtype.kind not in "iub":
        raise located(TypeError, f"{name} must be one integer of at most 64 bits, not {x.type}.")
    return convert(with_weakness(x, False), UINT64)


def _like(key: Array, new_words: Array) -> Array:
    return _halves(new_words) if key.shape else new_words


@operation(1)
def _key(seed: Array) -> Array:
    return _integer_word(seed, "a seed")


def key(seed: Any) -> Any:
    """A key for an integer seed. It is a uint64 scalar, so an array of keys has no extra axis."""
    return _key(seed)


def PRNGKey(seed: Any) -> Any:
    """`key(seed)` in its other form, two uint32 words. Both forms give the same numbers."""
    return key_data(_key(seed))


@operation(1)
def _key_data(keys: Array) -> Array:
    return _halves(_wrap_key_data(keys))


def key_data(keys: Any) -> Any:
    """Keys as pairs of uint32 words, along a new last axis."""
    return _key_data(keys)


@operation(1)
def _wrap_key_data(data: Array) -> Array:
    if data.dtype == UINT32 and data.shape[-1:] == (2,):
        return _joined(data)
    if data.dtype != UINT64:
        raise located(TypeError, f"expected random keys or pairs of uint32, got {data.type}.")
    return data


def wrap_key_data(key_bits_array: Any) -> Any:
    """The inverse of `key_data`."""
    return _wrap_key_data(key_bits_array)


def clone(key: Any) -> Any:
    """The same key, for code that reuses one on purpose."""
    return as_array(key)


@operation(1)
def _split(key: Array, shape: Shape) -> Array:
    return _like(key, words(key, shape, _SPLIT_STREAM))


def split(key: Any, num: Any = 2) -> Any:
    """`num` new keys, independent of each other and of `key`. `num` may be a shape."""
    return _split(key, static_shape(num))


@operation(2)
def _fold_in(key: Array, data: Array) -> Array:
    start = _start(key, _FOLD_STREAM)
    return _like(key, _hash(start + _integer_word(data, "fold_in's data"), start))


def fold_in(key: Any, data: Any) -> Any:
    """A new key that depends on `key` and on an integer, such as a step's number."""
    return _fold_in(key, data)


@operation(1)
def _bits(key: Array, shape: Shape, dtype: DType) -> Array:
    if dtype.kind != "u":
        raise located(ValueError, f"bits needs an unsigned integer dtype, not {dtype}.")
    return convert(words(key, shape), dtype)


def bits(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Uniformly random unsigned integers, 64 bits wide by default."""
    return _bits(key, static_shape(shape), UINT64 if dtype is None else np.dtype(dtype))
