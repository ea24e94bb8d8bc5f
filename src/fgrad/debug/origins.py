"""Where each NaN came from. A NaN carries the number of its origin in its own spare bits.

So the number follows it through views, writes, saved values and `where`, and one that is discarded
takes its number with it. A NaN with no known number is data.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fgrad.core.errors import Source, located
from fgrad.core.primitive import Primitive
from fgrad.core.tracing import BoundedCache
from fgrad.primitives.callbacks import callback_p

# A tag fills float32's spare bits. Float16 keeps only the high ones, which tell recent tags apart.
_HIGH_BITS, _LOW_BITS = 9, 13
# An operation on NaNs of more origins than this passes on the later ones as the hardware does.
_MOST_FOLLOWED = 8
_numbers = itertools.count()


class NanError(FloatingPointError, RuntimeError):
    """An operation made a NaN, which reached a result."""


class Place(NamedTuple):
    source: Source | None
    steps: tuple[tuple[str, int], ...]  # Each running loop and its step, outermost first.


class Origin(NamedTuple):
    number: int
    operation: str
    detail: str
    place: Place

    def error(self) -> NanError:
        source, steps = self.place
        direction = "backward" if source and source.backward else "forward"
        when = "".join(f", at step {step} of {loop}" for loop, step in reversed(steps))
        problem = f"{self.operation} made the first NaN in the {direction} pass{when}."
        return located(NanError, problem, self.detail, source=source)


def _parts(value: Any) -> Any:
    """The value's real numbers, along a new last axis."""
    return np.asarray(value)[..., None].view(value.real.dtype)


def _shift(parts: Any) -> int:
    return int(np.finfo(parts.dtype).nmant) - 1 - _HIGH_BITS - _LOW_BITS


def _tags(value: Any) -> Any:
    """The tag of each element: -1 for a number, and usually 0 for a NaN that is data."""
    parts = _parts(value)
    bits, shift = parts.view(f"i{parts.itemsize}").astype(np.int64), _shift(parts)
    bits = (bits >> shift if shift > 0 else bits << -shift) % (1 << _HIGH_BITS + _LOW_BITS)
    return np.where(np.isnan(parts), bits, -1).max(axis=-1)


def _with_tags(value: Any, tags: Any) -> Any:
    tagged = np.array(value)
    parts = _parts(tagged)
    bits, shift = parts.view(f"i{parts.itemsize}"), _shift(parts)
    quiet, tags = np.array(np.nan, parts.dtype).view(bits.dtype), np.asarray(tags)[..., None]
    spare = tags << shift if shift > 0 else tags >> -shift
    np.copyto(bits, quiet | spare, "unsafe", where=np.isnan(parts))
    return tagged[()]


def _has_nan(value: Any) -> bool:
    return getattr(value, "dtype", np.dtype(int)).kind in "fc" and bool(np.isnan(value).any())


def _keeping(value: Any, tag: int | None) -> Any:
    """The value with a harmless number in place of each NaN, but for those with this tag."""
    if not _has_nan(value):
        return value
    return np.where(np.isnan(value) & (_tags(value) != tag), value.dtype.type(1), value)[()]


def _detail(primitive: Primitive, operands: Sequence[Any], made: Any) -> str:
    index = tuple(map(int, np.argwhere(made)[0]))
    where = f" at index {list(index)} of shape {made.shape}" if index else ""
    if primitive.elementwise:
        given = ", ".join(str(np.broadcast_to(x, made.shape)[index]) for x in operands)
        return f"It computed {primitive.name}({given}){where}."
    is_infinite = any(np.isinf(x).any() for x in operands)
    return f"The NaN is{where or ' its result'}." + " An operand is infinite." * is_infinite


class Origins:
    def __init__(self) -> None:
        self.known: BoundedCache[Origin] = BoundedCache(1 << 17)

    def _new_tag(self, operation: str, detail: str, place: Place) -> int:
        number = next(_numbers)
        lap, high = divmod(number, (1 << _HIGH_BITS) - 1)
        short = (high + 1) << _LOW_BITS
        tag = short + lap % ((1 << _LOW_BITS) - 2) + 1
        self.known[short] = self.known.store(tag, Origin(number, operation, detail, place))
        return tag

    def _found_in(self, values: Iterable[Any]) -> tuple[dict[int, Origin], bool]:
        """The origins of the values' NaNs, earliest first, and whether some NaNs are data."""
        tags = {tag for x in values if _has_nan(x) for tag in np.unique(_tags(x)).tolist()} - {-1}
        # Stored again, so that the NaNs still in use are the last to be forgotten.
        found = {t: self.known.store(t, x) for t in tags if (x := self.known.pop(t, None))}
        return dict(sorted(found.items(), key=lambda item: item[1].number)), len(found) < len(tags)

    def check(self, *values: Any) -> None:
        """Raise for the earliest NaN among the values that is not data."""
        for origin in self._found_in(values)[0].values():
            raise origin.error()

    def run(
        self,
        primitive: Primitive,
        params: dict[str, Any],
        operands: Sequence[Any],
        place: Callable[[], Place],
    ) -> list[Any]:
        """Apply a primitive, and tag the NaNs among its results."""

        def compute(values: Sequence[Any]) -> list[Any]:
            results = primitive.numpy(*values, **params)
            return list(results) if primitive.multiple_outputs else [results]

        results = compute(operands)
        if not any(map(_has_nan, results)):
            return results
        inherited, has_data = self._found_in(operands)

        def nans_keeping(tag: int | None, otherwise: bool) -> list[Any]:
            """Try the operation without some NaNs, to see which results they do not explain."""
            if primitive is not callback_p and not primitive.has_effect:
                with contextlib.suppress(Exception):
                    return list(map(np.isnan, compute([_keeping(x, tag) for x in operands])))
            return [np.bool_(otherwise)] * len(results)

        # In anything else, such as a factorization, the harmless number may not be harmless.
        is_simple = primitive.elementwise or primitive.transpose is not None
        made: list[Any] = [np.bool_(not inherited and not has_data)] * len(results)
        if is_simple and not made[0]:
            made = nans_keeping(None, False)
        followed = {tag: nans_keeping(tag, True) for tag in list(inherited)[:_MOST_FOLLOWED]}
        for number, result in enumerate(results):
            if not _has_nan(result):
                continue
            tags, new = _tags(result), made[number] & np.isnan(result)
            if inherited and not has_data:  # Some functions return a NaN of their own.
                tags = np.where(np.isin(tags, list(inherited)), tags, next(iter(inherited)))
            for tag, reached in reversed(followed.items()):
                tags = np.where(reached[number] & ~new, tag, tags)
            if new.any():
                name = params["name"] if primitive is callback_p else primitive.name
                tag = self._new_tag(name, _detail(primitive, operands, new), place())
                tags = np.where(new & ~np.isin(_tags(result), list(inherited)), tag, tags)
            results[number] = _with_tags(result, tags)
        return results
