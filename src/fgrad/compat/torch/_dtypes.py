"""PyTorch's dtypes, its default dtype and its rules of promotion."""

import functools
from typing import Any, final

import numpy as np

from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.types import BOOL, DTYPES, FLOAT32, INT64, ArrayType, DType
from fgrad.numpy.arguments import cast

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


@final
class dtype:
    """There is one object for each dtype. NumPy and fgrad accept it wherever they take theirs."""

    def __init__(self, numpy: DType) -> None:
        self.dtype, self.itemsize = numpy, numpy.itemsize
        self.is_floating_point, self.is_complex = numpy.kind == "f", numpy.kind == "c"
        self.is_signed = numpy.kind in "ifc"

    def __repr__(self) -> str:
        return f"torch.{self.dtype.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy_dtype, (self.dtype,)


BY_NUMPY = {numpy: dtype(numpy) for numpy in DTYPES}
BY_NAME = {numpy.name: own for numpy, own in BY_NUMPY.items()}
BY_NAME |= {
    alias: BY_NAME[name]
    for alias, name in {
        "half": "float16", "float": "float32", "double": "float64", "short": "int16",
        "int": "int32", "long": "int64", "cfloat": "complex64", "cdouble": "complex128",
    }.items()
}  # fmt: skip
# The word in `torch.LongTensor` and in `x.long()`.
LEGACY_NAMES = {
    "Half": "float16", "Float": "float32", "Double": "float64", "Byte": "uint8", "Char": "int8",
    "Short": "int16", "Int": "int32", "Long": "int64", "Bool": "bool",
}  # fmt: skip


def from_numpy_dtype(numpy: DType) -> dtype:
    return BY_NUMPY[numpy]


class _Defaults:
    floating: DType = FLOAT32


DEFAULTS = _Defaults()


def get_default_dtype() -> dtype:
    return BY_NUMPY[DEFAULTS.floating]


def numpy_dtype(given: Any, otherwise: Any = None) -> Any:
    """NumPy's form of a `dtype=` argument, or `otherwise` if that is None."""
    if given is None:
        return otherwise
    if type(given) is dtype:
        return given.dtype
    if isinstance(given, type) and given in (bool, int, float, complex):
        return np.dtype(given)
    raise located(TypeError, f"dtype must be a torch.dtype such as torch.float32, not {given!r}.")


def scalar_dtype(kind: str) -> DType:
    """The dtype that Python's numbers of one kind get."""
    if kind in "fc":
        return DEFAULTS.floating if kind == "f" else _complex(DEFAULTS.floating)
    return BOOL if kind == "b" else INT64


def _complex(real: DType) -> DType:
    return np.promote_types(real, np.complex64)


def promote(a: DType, b: DType) -> DType:
    """Unlike in NumPy, an integer never widens a floating type."""
    low, high = sorted((a, b), key=lambda each: _KINDS[each.kind])
    return high if low.kind in "biu" and high.kind in "fc" else np.promote_types(a, b)


def common_dtype(*types: ArrayType) -> DType:
    """Tensors with axes outrank those without, and those outrank Python's numbers. A lower rank
    counts only if it is of a higher kind: bool < integer < floating < complex."""
    ranks: list[list[DType]] = [[], [], []]
    for each in types:
        rank = 0 if each.weak else 2 if each.ndim else 1
        ranks[rank].append(scalar_dtype(each.dtype.kind) if each.weak else each.dtype)
    result, *higher = [functools.reduce(promote, rank) for rank in ranks if rank]
    for stronger in higher:
        if _KINDS[result.kind] <= _KINDS[stronger.kind]:
            result = stronger
        elif stronger.kind == "f":
            result = _complex(stronger)
    return result


def promoted(*arrays: Array) -> list[Array]:
    common = common_dtype(*[x.type for x in arrays])
    return [_strong(x, common) for x in arrays]


def floating(*arrays: Array) -> list[Array]:
    """Like `promoted`, for functions that take integers to the default floating dtype."""
    common = common_dtype(*[x.type for x in arrays])
    return [_strong(x, common if common.kind in "fc" else DEFAULTS.floating) for x in arrays]


def _strong(x: Array, to: DType) -> Array:
    return with_weakness(cast(x, to), False)


def promote_types(type1: dtype, type2: dtype) -> dtype:
    return BY_NUMPY[promote(type1.dtype, type2.dtype)]


def can_cast(from_: Any, to: Any) -> bool:
    return _KINDS[np.dtype(from_).kind] <= _KINDS[np.dtype(to).kind]


class finfo:
    def __init__(self, type: Any = None) -> None:
        info = np.finfo(numpy_dtype(type, DEFAULTS.floating))
        self.bits, self.dtype = info.bits, info.dtype.name
        self.eps, self.min, self.max = float(info.eps), float(info.min), float(info.max)
        self.tiny = self.smallest_normal = float(info.tiny)
        self.resolution = 10.0**-info.precision


class iinfo:
    def __init__(self, type: Any) -> None:
        info = np.iinfo(numpy_dtype(type))
        self.bits, self.dtype, self.min, self.max = info.bits, info.dtype.name, info.min, info.max
