"""A program under construction, and the registry of steps that extend one."""

import math
from dataclasses import dataclass

import numpy as np

from judges import magnitude
from primitive_cases import EVERY_DTYPE, Sampler

HEADER = """\
import numpy as np
import fgrad
import fgrad.numpy as fnp
from fgrad.nn import conv2d
from fgrad.primitives.indexing import windows
from random_programs.builder import data, indices
"""
DTYPES = ("float64", "float32") * 5 + ("int64", "int32") + EVERY_DTYPE
EXTENTS = (3, 2, 1, 4, 5, 7, 8, 16, 17, 33, 0, 67, 130)
LARGE_SHAPES = [(100_003,), (317, 331), (3, 40_001), (40_001, 3), (47, 48, 49)]
MOST_ELEMENTS = 500_000


def data(seed, shape, dtype, rough=False, layout="C"):
    values = Sampler(np.random.default_rng(seed), dtype, rough)(*shape)
    if layout == "strided" and shape:
        return np.repeat(values, 2, -1)[..., ::-2]
    return np.array(values, order="F" if layout == "F" else "C")


def indices(seed, extent, shape):
    return Sampler(np.random.default_rng(seed), "int64").index(extent, *shape)


@dataclass
class Value:
    name: str
    array: np.ndarray
    error: float = 0
    signed_zeros: bool = True  # Which of 0.0 and -0.0 a maximum returns is not specified.
    used: bool = False

    def __post_init__(self):
        self.shape, self.ndim, self.dtype = self.array.shape, self.array.ndim, self.array.dtype
        self.kind, self.size = self.dtype.kind, self.array.size
        self.magnitude = magnitude(self.array)
        self.exact = not self.error and self.signed_zeros
        self.tame = bool(np.isfinite(self.array).all()) and self.magnitude < 100

    def __str__(self):
        self.used = True
        return self.name


class Builder:
    def __init__(self, integer):
        """`integer(low, high)` makes every choice. Both ends are included."""
        self.integer, self.scope = integer, {}
        self.arguments, self.lines, self.values = {}, [], []
        exec(HEADER, self.scope)

    def choose(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in range(len(left))]

    def argument(self, source):
        name = f"x{len(self.arguments)}"
        self.arguments[name] = source
        self.scope[name] = eval(f"fnp.asarray({source})", self.scope)
        return Value(name, np.asarray(self.scope[name]), used=True)

    def new_input(self, shape=None, dtype=None, tame=False):
        if shape is None and self.integer(0, 7) == 7:
            shape = self.choose(*LARGE_SHAPES)
        elif shape is None:
            shape = tuple(self.choose(*EXTENTS) for _ in range(self.choose(1, 2, 2, 3, 0)))
            shape = shape if math.prod(shape) < MOST_ELEMENTS else shape[1:]
        dtype = str(dtype or self.choose(*DTYPES))
        rough = not tame and "complex" not in dtype and self.choose(False, False, True)
        layout = self.choose("C", "C", "C", "F", "strided")
        seed = len(self.arguments)
        self.values.append(self.argument(f"data({seed}, {shape}, {dtype!r}, {rough}, {layout!r})"))
        return self.values[-1]

    def index(self, extent, shape):
        return self.argument(f"indices({len(self.arguments)}, {extent}, {shape})")

    def partner(self, x, accept=lambda y: True, shape=None, tame=False):
        """An earlier value or a new one, of the dtype of `x`, that broadcasts to `shape`."""
        if shape is None:
            shape = x.shape
            if self.choose(False, False, True):
                shape = tuple(self.choose(n, 1) for n in shape[self.integer(0, x.ndim) :])
        found = [y for y in self.values if (y.shape, y.dtype) == (shape, x.dtype) and accept(y)]
        found = [y for y in found if y.tame or not tame]
        return self.choose(*found[::-1], None) or self.new_input(shape, x.dtype, tame)

    def emit(self, source, operands=(), gain=1, rounding=0, scale=0, signed_zeros=True):
        """Add a line. Its operands' errors grow by `gain`, and it adds `rounding` units of the
        last place of `scale` or of its largest element."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {source}")
        try:
            with np.errstate(all="ignore"):
                exec(self.lines[-1], self.scope)
        except Exception as error:
            error.add_note(self.source([name]))
            raise
        array = np.asarray(self.scope[name])
        error = gain * sum(x.error for x in operands)
        if array.dtype.kind in "fc" and (error or rounding):
            info = np.finfo(array.dtype)
            unit = float(info.eps) * max(scale, magnitude(array)) + float(info.smallest_subnormal)
            error += max(rounding, 1) * unit
        signed_zeros = signed_zeros and all(x.signed_zeros for x in operands)
        self.values.append(Value(name, array, error, signed_zeros))
        return self.values[-1]

    def source(self, outputs):
        body = [*self.lines, f"return [{', '.join(outputs)}]"]
        lines = [f"def program({', '.join(self.arguments)}):", *(f"    {line}" for line in body)]
        return "\n".join([HEADER, *lines, f"arguments = [{', '.join(self.arguments.values())}]"])


STEPS = []


def step(accept=lambda x: True, weight=1):
    """Register a way to extend a program from a value that `accept` allows."""

    def register(function):
        STEPS.extend([(accept, function)] * weight)
        return function

    return register


def is_smooth(x):
    return x.kind == "f" and x.tame and x.dtype != np.float16


def is_summable(x):
    return x.kind in "biu" or (x.tame and x.dtype != np.float16)


def has_axes(x):
    return x.ndim > 0
