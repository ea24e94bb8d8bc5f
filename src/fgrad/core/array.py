"""The immutable `Array`, and `Tracer`, which stands in for one while a transform runs.

NumPy's operators and methods are attached by `fgrad.numpy.methods`.
"""

from __future__ import annotations

import copyreg
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fgrad.core.errors import EscapedTracerError, TracedValueError, located, raise_hidden_advice
from fgrad.core.types import ArrayType, DType, Shape, array_type

if TYPE_CHECKING:
    from fgrad.core.ir import Program
    from fgrad.core.primitive import Primitive

_levels = itertools.count()


class Trace:
    """One running transform. An operation goes to the newest trace among its operands."""

    name = "a transform"

    def __init__(self) -> None:
        self.level: float = next(_levels)
        self.alive = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.alive = False
        if error is not None:
            raise_hidden_advice(error)

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        """Run a program on operands, some of which belong to this trace."""
        raise NotImplementedError

    def bind(self, primitive: Primitive, operands: Sequence[Any], params: Any) -> list[Array]:
        return self.call(primitive.as_program(operands, params), operands)


class EagerTrace(Trace):
    """The bottom of the stack: values are known, and NumPy computes."""

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        values = program.run(*[x.value if type(x) is Array else x for x in operands])
        return list(map(Array, values, program.output_types))

    def bind(self, primitive: Primitive, operands: Sequence[Any], params: Any) -> list[Array]:
        types = primitive.output_types(operands, params)
        values = primitive.numpy(*[x.value if type(x) is Array else x for x in operands], **params)
        return list(map(Array, values if primitive.multiple_outputs else [values], types))


EAGER = EagerTrace()


class Array:
    """An immutable n-dimensional array. Make one with `fgrad.numpy.asarray`."""

    __slots__ = ("__weakref__", "type", "value")
    __hash__ = None  # type: ignore[assignment]
    # Above pandas, so that `series * array` is fgrad's to compute.
    __pandas_priority__ = 5000
    owner: Trace = EAGER  # Not `trace`, which is one of NumPy's methods.

    def __init__(self, value: Any, type: ArrayType) -> None:
        self.value = value  # A NumPy array or scalar that nobody will write to.
        self.type = type

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def itemsize(self) -> int:
        return self.type.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.type.nbytes

    def known_value(self, use: str, *advice: str) -> Any:
        """The NumPy value, for a use that has no derivative to lose, such as `if`."""
        return self.value

    def exported_value(self, use: str, *advice: str) -> Any:
        """The NumPy value, for a use that takes the numbers out of fgrad's sight."""
        return self.value

    def __len__(self) -> int:
        if not self.type.shape:
            raise located(TypeError, "len() of a 0-d array.")
        return self.type.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not self.type.shape:
            raise located(TypeError, "iteration over a 0-d array.")
        return (self[i] for i in range(self.type.shape[0]))

    def __bool__(self) -> bool:
        return bool(
            self.known_value(
                "`if`",
                "To choose between arrays, use where(condition, a, b).",
                "To run only one branch, use cond(condition, on_true, on_false).",
                "To repeat while a condition holds, use while_loop.",
            )
        )

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise located(TypeError, f"only an integer scalar can be an index, not {self.type}.")
        advice = (
            "For a size, an axis or a slice bound, list the argument in jit's static_argnums.",
            "To index a NumPy array or a list, write fgrad.numpy.asarray(table)[i].",
            "For a loop, use fori_loop.",
        )
        return int(self.known_value("a Python integer", *advice))

    def __int__(self) -> int:
        return int(self.known_value("int()", "To truncate, write x.astype(int)."))

    def __float__(self) -> float:
        return float(self.exported_value("float()", *_SCALAR_ADVICE))

    def __complex__(self) -> complex:
        return complex(self.exported_value("complex()", *_SCALAR_ADVICE))

    def item(self, *position: Any) -> Any:
        return self.exported_value("item()", "Keep the value as an array.").item(*position)

    def tolist(self) -> Any:
        return self.exported_value("tolist()", "Write list(x) for a list of arrays.").tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        value = self.exported_value(
            "conversion to a NumPy array",
            "For np.array([x, y]), write np.stack([x, y]) or fgrad.numpy.array([x, y]).",
            "For np.asarray(x), write fgrad.numpy.asarray(x).",
            "For buffer[i] = x, write buffer = fgrad.numpy.asarray(buffer).at[i].set(x).",
            "For table[x] or table.dot(x), write fgrad.numpy.asarray(table)[x] or table @ x.",
            "For frame @ x with pandas data, write frame.to_numpy() @ x.",
            "For a SciPy sparse matrix, only products such as A @ x can be traced.",
            "For a function of SciPy's that is not a ufunc, use the one in fgrad.scipy.",
        )
        view = np.asarray(value).view()
        view.flags.writeable = False
        return np.array(view, dtype=dtype, copy=copy)

    def block_until_ready(self) -> Self:
        """Return the array itself: fgrad computes before it returns."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (self.exported_value("pickling"), self.type)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        return format(self.known_value("formatting"), specification)

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        text = np.array2string(np.asarray(self.value), separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if self.size == 0 else ""
        return f"Array({text}{shape}, dtype={self.dtype})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Array: ...
        def __neg__(self) -> Array: ...
        def __eq__(self, other: Any) -> Array: ...  # type: ignore[override]
        def __ne__(self, other: Any) -> Array: ...  # type: ignore[override]
        def __add__(self, other: Any) -> Array: ...

        __pos__ = __abs__ = __invert__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = __add__
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __add__
        __matmul__ = __rmatmul__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__
        __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __add__


_SCALAR_ADVICE = (
    "For math.sin(x) and the like, write np.sin(x).",
    "For float(x), keep x as it is, or write x.astype(float).",
    "For buffer[i] = x, write buffer = fgrad.numpy.asarray(buffer).at[i].set(x).",
)


class Tracer(Array):
    """A value that belongs to a trace. `value` is what lies one level below it."""

    __slots__ = ("owner",)

    def why_unknown(self) -> str:
        return "It has a different value for each element of the batch."

    def known_value(self, use: str, *advice: str) -> Any:
        self.check_alive()
        problem = f"{use} needs a concrete value, but this {self.type} is traced by "
        raise located(TracedValueError, f"{problem}{self.owner.name}.", self.why_unknown(), *advice)

    def exported_value(self, use: str, *advice: str) -> Any:
        return self.known_value(use, *advice)

    def check_alive(self) -> None:
        if not self.owner.alive:
            raise located(
                EscapedTracerError,
                f"this {self.type} was traced by {self.owner.name}, which has already returned.",
                "It escaped through a side effect, such as a global, an attribute or a list.",
                "Return it from the function instead (with has_aux=True under grad).",
            )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__reduce__()

    def __repr__(self) -> str:
        return f"Traced<{self.type} by {self.owner.name}>"

    __str__ = __repr__


class DerivativeTracer(Tracer):
    """A value with a derivative attached. Python may look at it, but not take it away."""

    __slots__ = ()

    def known_value(self, use: str, *advice: str) -> Any:
        self.check_alive()
        value = self.value
        return value.known_value(use, *advice) if isinstance(value, Array) else value

    def exported_value(self, use: str, *advice: str) -> Any:
        self.check_alive()
        raise located(
            TracedValueError,
            f"{use} would drop the derivative of this {self.type}, traced by {self.owner.name}.",
            *advice,
            "To use the value alone on purpose, apply stop_gradient first.",
        )

    def __repr__(self) -> str:
        return f"Traced<{self.value} by {self.owner.name}>"

    __str__ = __repr__


def with_weakness(x: Array, weak: bool) -> Array:
    """The same value, promoting as a Python scalar does (`weak`) or as an array does."""
    if x.type.weak == weak:
        return x
    twin = object.__new__(type(x))
    for name in copyreg._slotnames(type(x)):  # type: ignore[attr-defined]
        setattr(twin, name, getattr(x, name))
    twin.type = array_type(x.shape, x.dtype, weak)
    return twin
