"""What `test_primitives.py` checks. Every module in this package has a list `CASES`."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
EVERY_DTYPE = ("bool", *INTEGERS, *FLOATS, *COMPLEX)
LAPACK_DTYPES = ("float32", "float64", *COMPLEX)


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        edges = [0, 1, 2, 7, info.bits - 1, info.bits, info.max - 1, info.max, info.min]
        return np.array(edges + [-1, -3] * (dtype.kind == "i"), dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 1, 2.5, 3, 1e4, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


@dataclass
class Sampler:
    """Makes operands. A `rough` one adds special values; the others stay where slopes exist."""

    rng: np.random.Generator
    dtype: str
    rough: bool = False

    def __call__(self, *shape, low=-2.0, high=2.0):
        """Values of the dtype under test; floats lie between `low` and `high`."""
        kind = np.dtype(self.dtype).kind
        if kind in "biu":
            values = self.rng.integers(0 if kind != "i" else -9, 2 if kind == "b" else 10, shape)
        else:
            values = self.rng.uniform(low, high, shape)
        if kind == "c":
            values = values + 1j * self.rng.uniform(0.2, 1, shape)
        values = np.array(values, self.dtype)
        if self.rough:
            chosen = self.rng.choice(special_values(self.dtype), shape)
            values = np.where(self.rng.random(shape) < 0.2, chosen, values)
        return values

    def index(self, extent, *shape):
        return np.asarray(self.rng.integers(-extent, extent, shape))

    def flags(self, *shape):
        return np.asarray(self.rng.random(shape) < 0.5)


@dataclass
class Case:
    """One use of a primitive.

    Attributes:
        function: Takes fgrad arrays, and applies the primitive.
        numpy: The judge: the same function of NumPy arrays.
        operands: Functions from a `Sampler` to the operands. All are compiled; the first, which
            should be small, is also differentiated and mapped.
        accuracy: "exact" (the same bits), "zeros" (but for the signs of zeros), "ulp" (4 ULP),
            or "sum" (rounding errors relative to the largest result).
        rough: Whether NaN, infinities and extreme values are among the compiled operands.
        smooth: Whether to check derivatives in float64 and complex128, where those are in `dtypes`.
        elementwise: Also try every combination of special values.
    """

    primitive: object
    function: Callable
    numpy: Callable
    operands: Sequence[Callable]
    dtypes: Sequence[str] = EVERY_DTYPE
    accuracy: str = "exact"
    rough: bool = True
    smooth: bool = True
    elementwise: bool = False
    label: str = ""

    def __str__(self):
        return f"{self.primitive.name}-{self.label}".rstrip("-")


def shaped(*shapes, **bounds):
    """Operands of these shapes."""
    return lambda sample: [sample(*shape, **bounds) for shape in shapes]


def elementwise_case(primitive, numpy=None, arity=None, low=-2.0, high=2.0, **options):
    """A case for an elementwise primitive, smooth between `low` and `high`. A ufunc is its own
    judge, and knows its arity and dtypes."""
    numpy = numpy or primitive.numpy
    arity = arity or numpy.nin
    if isinstance(numpy, np.ufunc):
        loops = {np.dtype(loop[0]).name for loop in numpy.types if len(set(loop[:arity])) == 1}
        options.setdefault("dtypes", [name for name in EVERY_DTYPE if name in loops])
    shapes = [(2, 3), (), (0, 3), (67,)]
    options.setdefault("operands", [shaped(*[s] * arity, low=low, high=high) for s in shapes])
    function = options.pop("function", primitive)
    return Case(primitive, function, numpy, elementwise=True, **options)


def all_cases():
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return [case for name in names for case in importlib.import_module(f"{__name__}.{name}").CASES]
