"""Attaches NumPy's operators, methods and dispatch protocols to `Array`."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array, Tracer, with_weakness
from fgrad.core.devices import GPUS
from fgrad.core.errors import TracedValueError, located
from fgrad.core.operation import KNOWN_ARRAYS, apply, shortcut
from fgrad.core.shortcuts import SCALARS
from fgrad.core.stateful import Stateful
from fgrad.core.tracing import BoundedCache
from fgrad.core.watching import WATCH
from fgrad.numpy import (
    creation,
    indexing,
    manipulation,
    mapping,
    picking,
    protocols,
    sparse,
    ufunc_methods,
    ufuncs,
)

Function = Callable[..., Any]

OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul, "pow": np.power,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
COMPARISONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_METHODS = """all any argmax argmin argpartition argsort astype choose clip conj conjugate copy
    cumprod cumsum diagonal dot max mean min nonzero prod ravel repeat round searchsorted squeeze
    std sum swapaxes take trace var"""
_NUMBERS = (int, float, complex)
_ARRAY_LIKE = (Array, *_NUMBERS, np.ndarray, np.generic, list, tuple, range)


def _as_python_would(result: Array, other: Any) -> Array:
    """Python's operators on Python's scalars give Python's scalars, which stay weak."""
    is_weak = other.type.weak if isinstance(other, Array) else type(other) in (bool, *_NUMBERS)
    return with_weakness(result, is_weak)


def _binary(original: np.ufunc, reflected: bool = False) -> Function:
    traced = ufuncs.OPERATIONS[original]

    shortcuts: BoundedCache[Function] = WATCH.shortcuts(BoundedCache(1024))

    def general(x: Any, y: Any) -> Any:
        self, other = (y, x) if reflected else (x, y)
        # A dialect's variable computes for itself, so that the result is of its class.
        if not isinstance(other, _ARRAY_LIKE) and (
            isinstance(other, Stateful) or not hasattr(other, "__array__")
        ):
            return sparse.sparse_operator(traced, x, y)
        result = apply(traced, (x, y))
        return _as_python_would(result, other) if self.type.weak else result

    def choose(self: Array, other: Any) -> Function:
        is_known = type(other) in KNOWN_ARRAYS or type(other) in SCALARS
        if not is_known or type(self) not in KNOWN_ARRAYS or self.type.weak:
            return general
        return shortcut(traced, (other, self) if reflected else (self, other), ())

    def method(self: Array, other: Any) -> Any:
        kind = type(other)
        key = type(self), self.type, kind, other.type if kind in KNOWN_ARRAYS else None
        found = shortcuts.get(key) or shortcuts.store(key, choose(self, other))
        return found(other, self) if reflected else found(self, other)

    return method


def _unary(original: np.ufunc) -> Function:
    traced = ufuncs.OPERATIONS[original]

    def method(self: Array) -> Any:
        result = apply(traced, (self,))
        return with_weakness(result, True) if self.type.weak else result

    return method


def _power(self: Array, exponent: Any) -> Array:
    result: Array = ufuncs.power(self, exponent)
    return _as_python_would(result, exponent) if self.type.weak else result


def _on_numpy_values(function: Function, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree.map_leaves(
        lambda x: np.asarray(x) if isinstance(x, Array) else x, (args, kwargs)
    )
    return function(*args, **kwargs)


def _is_traced(arguments: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in tree.flatten(arguments)[0])


def _unsupported(name: str) -> TracedValueError:
    return located(
        TracedValueError,
        f"fgrad cannot trace {name}.",
        "Compose it from the functions of fgrad.numpy, or give it a rule with custom_jvp.",
        *["For an array on a GPU, call its cpu() first."] * bool(GPUS),
    )


def _array_ufunc(self: Array, original: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if original not in ufuncs.IMPLEMENTATIONS and not hasattr(np, original.__name__):
        importlib.import_module("fgrad.scipy.special")  # It registers SciPy's ufuncs.
    function = ufuncs.IMPLEMENTATIONS.get(original)
    if function is not None and method != "__call__":
        function = ufunc_methods.methods_of(original).get(method)
    if function is not None and not kwargs and method != "at":
        return function(*args)
    if not _is_traced((args, kwargs)):
        return _on_numpy_values(getattr(original, method), args, kwargs)
    if "out" in kwargs:
        raise located(
            TracedValueError,
            "a traced value cannot be written into a NumPy array.",
            "For total += x, write total = total + x; for out=, use the function's result.",
        )
    if function is None:
        raise _unsupported(original.__name__ + ("" if method == "__call__" else f".{method}"))
    return function(*args, **kwargs)


def _array_function(self: Array, original: Function, types: Any, args: Any, kwargs: Any) -> Any:
    """On traced values, fgrad's function of the same name. On known ones, NumPy's own, so that
    code which goes on to plot a result or write into it gets the NumPy array that it expects."""
    is_followed = WATCH.follows_numpy() and _counterpart(original) is not None
    if not is_followed and not _is_traced((args, kwargs)):
        result = _on_numpy_values(original, args, kwargs)
        return (
            result.copy() if type(result) is np.ndarray and not result.flags.writeable else result
        )
    function = _counterpart(original)
    if function is None:
        raise _unsupported(f"{original.__module__}.{original.__name__}")
    return function(*args, **kwargs)


def _counterpart(original: Function) -> Any:
    if original is np.lib.stride_tricks.sliding_window_view:
        return mapping.sliding_window_view
    namespace: Any = importlib.import_module("fgrad")
    for name in (*original.__module__.split("."), original.__name__):
        namespace = getattr(namespace, name, None)
    return namespace


def _one_or_many(function: Function) -> Function:
    """For methods that take `(2, 3)` or `2, 3`."""
    return lambda self, *values, **options: function(
        self, *(values if len(values) < 2 else [values]), **options
    )


def _name_functions(namespace: Any) -> None:
    """Many functions come from factories. Pickling and `help` need their public names."""
    for name in reversed(namespace.__all__):
        function = getattr(namespace, name)
        if inspect.isfunction(function) and function.__module__.startswith("fgrad"):
            if getattr(namespace, function.__qualname__, None) is not function:
                function.__name__ = function.__qualname__ = name
            function.__module__ = namespace.__name__
            function.__doc__ = function.__doc__ or f"Like `np.{name}`, on immutable arrays."


def attach() -> None:
    namespace = importlib.import_module("fgrad.numpy")
    _name_functions(namespace)
    for original, function in ufuncs.IMPLEMENTATIONS.items():
        vars(function).update(ufunc_methods.methods_of(original))
    members: dict[str, Any] = {
        **{f"__{name}__": _binary(each) for name, each in {**OPERATORS, **COMPARISONS}.items()},
        **{f"__r{name}__": _binary(each, reflected=True) for name, each in OPERATORS.items()},
        **{f"__{name}__": _unary(each) for name, each in UNARY.items()},
        **{name: getattr(namespace, name) for name in _METHODS.split()},
        **protocols.MEMBERS,
        "__pow__": _power,
        "__getitem__": picking.get_item,
        "__setitem__": indexing.set_item,
        "__array__": sparse.deferring(Array.__array__),
        "__array_ufunc__": _array_ufunc,
        "__array_function__": _array_function,
        "at": property(indexing.At),
        "T": property(manipulation.transpose),
        "mT": property(manipulation.matrix_transpose),
        "real": property(ufuncs.real),
        "imag": property(ufuncs.imag),
        "reshape": _one_or_many(manipulation.reshape),
        "transpose": _one_or_many(manipulation.transpose),
        "flatten": manipulation.ravel,
        "stack_nested": staticmethod(creation.stack_nested),
    }
    for name, member in members.items():
        setattr(Array, name, member)
