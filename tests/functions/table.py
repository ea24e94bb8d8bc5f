"""The table of public functions, which drives test_functions.py and benchmarks/sweep.py.

Each file `rows_*.py` beside this one has a list `ROWS`. A row is one call:

    row = area("fgrad.numpy", "numpy")
    row("sum", real("a b"), axis=1)
    row("concatenate", [real("a b"), real("c b")])
    row("linalg.cholesky", Data("b n n", positive_definite)).but(call=symmetrized, shortest=1)

Each `Data` stands for an array that is drawn, and that the transforms trace. Its shape is a string
of letters, whose lengths are drawn once for the whole call, and numbers. Other arguments are passed
as they are. `Row` lists what `.but(...)` can change.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fgrad.core import tree

# NumPy's one-letter dtype codes. The first is the one that is differentiated, compiled and timed.
FLOATS = "df"
INEXACT = "dfDF"
INTEGERS = "libBL"
REALS = "dfelibB?"
NUMBERS = "dfDFelibB?"

READS_LITTLE = "The function reads a few elements, but the gradient has the whole argument's size."


def normal(rng, shape, dtype):
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(0 if dtype.kind == "u" else -9, 10, shape)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values


def rising(rng, shape, dtype):
    return np.cumsum(rng.uniform(0.5, 1.5, shape) + (dtype.kind != "f"), -1) - 2


@dataclass(frozen=True)
class Data:
    """An array argument.

    Attributes:
        sample: `(rng, shape, dtype)`, values at which the function is smooth.
        dtypes: The dtypes to try. With "D" among them, complex derivatives are checked too.
        special: Whether values are also compared with zeros, ties, infinities and NaN mixed in.
        fixed: Passed as a NumPy array, and never traced or differentiated.
    """

    shape: str
    sample: Callable = normal
    dtypes: str = FLOATS
    special: bool = False
    fixed: bool = False

    def draw(self, rng, lengths, code=None):
        dtype = np.dtype(code or self.dtypes[0])
        shape = tuple(int(n) if n.isdigit() else lengths[n] for n in self.shape.split())
        return np.asarray(self.sample(rng, shape, dtype)).astype(dtype)


def real(shape="a b", dtypes=REALS, **options):
    return Data(shape, normal, dtypes, **options)


def number(shape="a b", dtypes=NUMBERS, **options):
    return Data(shape, normal, dtypes, **options)


def between(low, high, shape="a b", dtypes=FLOATS, **options):
    """Uniform values. Integers are drawn from `low` up to, but not including, `high`."""

    def sample(rng, shape, dtype):
        values = rng.uniform(low, high, shape)
        if dtype.kind == "c":
            return values + 1j * rng.uniform(0.1, 0.5, shape)
        return values if dtype.kind == "f" else np.floor(values)

    return Data(shape, sample, dtypes, **options)


def mask(shape="a b", **options):
    return Data(shape, normal, "?", **options)


@dataclass(frozen=True)
class Row:
    """One call of a public function.

    Attributes:
        call: `(function, *args, **kwargs)`, applied to fgrad's function and to the reference
            alike. Use it to symmetrize an input, or to compare only what is unique in a result.
        reference: The judge, where that is not NumPy's or SciPy's function of the same name.
        tolerance: A factor on the tolerances, for functions that lose more digits.
        shortest: The least length that a letter takes. 0 tries empty arrays.
        derivatives: The highest order to check: 0, 1 or 2.
        abstract: Whether it works under `jit` and `vmap`, where values cannot decide a shape.
        large: How many elements the largest array has in the sweep, at most. 0 leaves it untimed.
        slow_value: Why it cannot be within twice NumPy's time. The sweep and the docs list these.
        slow_gradient: Why its gradient cannot be within five times its own time.
    """

    module: str
    reference_module: str
    name: str
    args: tuple
    kwargs: dict
    call: Callable = lambda function, *args, **kwargs: function(*args, **kwargs)
    reference: Callable | None = None
    tolerance: float = 1
    shortest: int = 0
    derivatives: int = 2
    abstract: bool = True
    large: int = 1_000_000
    slow_value: str = ""
    slow_gradient: str = ""

    def but(self, **changes):
        return replace(self, **changes)

    def _find(self, module):
        return functools.reduce(getattr, self.name.split("."), importlib.import_module(module))

    @property
    def function(self):
        return self._find(self.module)

    @property
    def judge(self):
        return self.reference or self._find(self.reference_module)

    @property
    def plain(self):
        """NumPy's or SciPy's own function, if that hands traced values over to fgrad."""
        judge = self.judge
        dispatches = isinstance(getattr(judge, "__self__", judge), (np.ufunc, type(np.sum)))
        return judge if dispatches and self.reference is None else self.function

    @property
    def data(self):
        return [x for x in tree.flatten((self.args, self.kwargs))[0] if isinstance(x, Data)]

    @property
    def letters(self):
        return sorted({n for data in self.data for n in data.shape.split() if not n.isdigit()})

    def bound(self, function, arrays):
        """The call of `function`, with an array for each `Data`."""
        remaining = iter(arrays)
        args, kwargs = tree.map_leaves(
            lambda x: next(remaining) if isinstance(x, Data) else x, (self.args, self.kwargs)
        )
        return functools.partial(self.call, function, *args, **kwargs)

    def run(self, function, arrays):
        """The leaves of the call's result."""
        return tree.flatten(self.bound(function, arrays)())[0]

    def partial(self, function, arrays, places):
        """The call as a function of the arrays at these places."""

        def run(*chosen):
            given = dict(zip(places, chosen))
            return self.run(function, [given.get(n, x) for n, x in enumerate(arrays)])

        return run

    def traced(self, arrays, kinds="biufc"):
        """The places of the arrays that a transform traces."""
        pairs = enumerate(zip(self.data, arrays))
        return [n for n, (data, x) in pairs if not data.fixed and x.dtype.kind in kinds]

    def __str__(self):
        return ".".join([self.module.removeprefix("fgrad."), self.name])

    @property
    def call_text(self):
        """The call, with each array shown as its shape."""

        def shown(x):
            if isinstance(x, (list, tuple)) and any(isinstance(each, Data) for each in x):
                return f"[{', '.join(map(shown, x))}]"
            return f"[{x.shape}]" if isinstance(x, Data) else repr(x)

        arguments = [*map(shown, self.args), *(f"{k}={shown(v)}" for k, v in self.kwargs.items())]
        return f"{self}({', '.join(arguments)})"


def area(module: str, reference_module: str) -> Callable[..., Row]:
    """The maker of rows for one of fgrad's modules, judged by one of NumPy's or SciPy's."""

    def row(name: str, /, *args: Any, **kwargs: Any) -> Row:
        return Row(module, reference_module, name, args, kwargs)

    return row


@functools.cache
def all_rows() -> list[Row]:
    names = sorted(path.stem for path in Path(__file__).parent.glob("rows_*.py"))
    return [row for name in names for row in importlib.import_module(f"functions.{name}").ROWS]
