"""Questions about shapes and dtypes, which have answers even for traced values."""

import math
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import type_of
from fgrad.core.types import DType, Shape
from fgrad.numpy.arguments import axis_numbers, promotion_key
from fgrad.numpy.creation import stack_nested

__array_api_version__ = np.__array_api_version__
# fgrad has NumPy's dtypes, defaults and default device, and uncompiled it has its capabilities too.
__array_namespace_info__ = np.__array_namespace_info__


def shape(a: Any) -> Shape:
    return type_of(stack_nested(a)).shape


def ndim(a: Any) -> int:
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    extents = shape(a)
    return math.prod(extents[each] for each in axis_numbers(axis, len(extents)))


def iscomplexobj(x: Any) -> bool:
    return type_of(stack_nested(x)).dtype.kind == "c"


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """True for 0-d arrays too, since they are fgrad's scalars."""
    return element.ndim == 0 if isinstance(element, Array) else np.isscalar(element)


def _stand_in(x: Any) -> Any:
    """A value that promotes as `x` does."""
    if not isinstance(x, Array):
        return x
    key = promotion_key(x)
    return key() if isinstance(key, type) else np.zeros((), key)


def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(*map(_stand_in, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(from_.dtype if isinstance(from_, Array) else from_, to, casting)


def common_type(*arrays: Any) -> Any:
    return np.common_type(*[np.zeros((), type_of(x).dtype) for x in arrays])
