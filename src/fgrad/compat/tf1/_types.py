"""`DType`, `Dimension` and `TensorShape`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fgrad.compat.graph import PartialShape, fits
from fgrad.core.errors import located
from fgrad.core.types import DTYPES


class DType:
    def __init__(self, name: str, numpy: Any) -> None:
        self.name, self.numpy = name, np.dtype(numpy)
        self.as_numpy_dtype, self.size = self.numpy.type, self.numpy.itemsize
        kind = self.numpy.kind
        self.is_floating, self.is_complex, self.is_bool = kind == "f", kind == "c", kind == "b"
        self.is_integer, self.is_unsigned = kind in "iu", kind == "u"
        self.base_dtype = self

    @property
    def min(self) -> Any:
        return (np.finfo if self.is_floating else np.iinfo)(self.numpy).min

    @property
    def max(self) -> Any:
        return (np.finfo if self.is_floating else np.iinfo)(self.numpy).max

    def is_compatible_with(self, other: Any) -> bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> bool:
        try:
            return other is not None and self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


BY_NAME = {dtype.name: DType(dtype.name, dtype) for dtype in DTYPES}
string = BY_NAME["string"] = DType("string", object)
float32, float64, int32, int64, boolean = (
    BY_NAME[name] for name in ("float32", "float64", "int32", "int64", "bool")
)


def as_dtype(type_value: Any) -> DType:
    if isinstance(type_value, DType):
        return type_value
    if type_value is float or (isinstance(type_value, str) and type_value == "float"):
        return float32
    try:
        return BY_NAME[
            type_value
            if type(type_value) is str and type_value in BY_NAME
            else np.dtype(type_value).name
        ]
    except (KeyError, TypeError):
        problem = f"Cannot convert value {type_value!r} to a TensorFlow DType."
        raise located(TypeError, problem) from None


def _on_values(function: Callable[[Any, Any], Any], gives_size: bool = True) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        if not isinstance(other, (Dimension, int, np.integer)):
            return NotImplemented
        value = other.value if isinstance(other, Dimension) else int(other)
        result = None if self.value is None or value is None else function(self.value, value)
        return Dimension(result) if gives_size else result

    return method


class Dimension:
    """An extent, whose `value` is None if it is unknown."""

    def __init__(self, value: Any) -> None:
        value = value.value if isinstance(value, Dimension) else value
        self.value: int | None = None if value is None else operator.index(value)
        if self.value is not None and self.value < 0:
            raise located(ValueError, f"Dimension {value} must be >= 0")

    def __index__(self) -> int:
        if self.value is None:
            advice = "For its size in a run, use tf.shape."
            raise located(TypeError, "this dimension is unknown while the graph is built.", advice)
        return self.value

    __int__ = __index__
    __add__ = __radd__ = _on_values(operator.add)
    __mul__ = __rmul__ = _on_values(operator.mul)
    __sub__, __rsub__ = _on_values(operator.sub), _on_values(lambda a, b: b - a)
    __floordiv__, __rfloordiv__ = _on_values(operator.floordiv), _on_values(lambda a, b: b // a)
    __mod__ = _on_values(operator.mod)
    __eq__, __ne__ = _on_values(operator.eq, False), _on_values(operator.ne, False)
    __lt__, __le__ = _on_values(operator.lt, False), _on_values(operator.le, False)
    __gt__, __ge__ = _on_values(operator.gt, False), _on_values(operator.ge, False)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


class TensorShape:
    """What is known of a shape while the graph is built."""

    def __init__(self, dims: Any) -> None:
        if isinstance(dims, TensorShape):
            dims = dims.partial
        elif isinstance(dims, (int, np.integer, Dimension)):
            dims = [dims]
        self.partial: PartialShape = None
        if dims is not None:
            self.partial = tuple(Dimension(size).value for size in dims)

    @property
    def ndims(self) -> int | None:
        return None if self.partial is None else len(self.partial)

    rank = ndims

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self.partial is None else list(self)

    def as_list(self) -> list[Any]:
        if self.partial is None:
            raise located(ValueError, "as_list() is not defined on an unknown TensorShape.")
        return list(self.partial)

    def is_fully_defined(self) -> bool:
        return self.partial is not None and None not in self.partial

    def num_elements(self) -> int | None:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        return fits(self.partial, TensorShape(other).partial)

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise located(ValueError, f"Shapes {self} and {TensorShape(other)} are incompatible")

    def merge_with(self, other: Any) -> TensorShape:
        self.assert_is_compatible_with(other)
        ours, theirs = self.partial, TensorShape(other).partial
        if ours is None or theirs is None:
            return TensorShape(theirs if ours is None else ours)
        return TensorShape([b if a is None else a for a, b in zip(ours, theirs)])

    def concatenate(self, other: Any) -> TensorShape:
        ours, theirs = self.partial, TensorShape(other).partial
        return TensorShape(None if ours is None or theirs is None else ours + theirs)

    __add__ = concatenate

    def __getitem__(self, key: Any) -> Any:
        part = None if self.partial is None else self.partial[key]
        return TensorShape(part) if isinstance(key, slice) else Dimension(part)

    def __len__(self) -> int:
        return len(self.as_list())

    def __iter__(self) -> Iterator[Dimension]:
        return map(Dimension, self.as_list())

    def __bool__(self) -> bool:
        return self.partial is not None

    def __eq__(self, other: object) -> bool:
        try:
            return self.partial == TensorShape(other).partial
        except TypeError:
            return False

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        if self.partial is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' * (len(self) == 1)})"
