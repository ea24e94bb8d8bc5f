"""The operators, indexing and `astype` of variables in both modes."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.fluid._eager import VarBase
from fgrad.compat.fluid._kernels import compute, kernel, plain
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.framework import DEFAULTS, program_guard
from fgrad.compat.fluid.layers._creation import cast
from fgrad.compat.fluid.layers._math import ARITHMETIC, at_least_one_axis
from fgrad.core.array import Array
from fgrad.core.errors import located

_ARITHMETIC = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floordiv",
    "mod": "mod", "pow": "pow",
}  # fmt: skip
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _in_own_program(x: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Unlike a layer, a method adds to its variable's program, whichever is the default."""
    if isinstance(x, VarBase) or DEFAULTS.is_dygraph:
        return function(*arguments)
    with program_guard(x.block.program):
        return function(*arguments)


def _method(name: str, combine: Callable[[Any, Any], Any], reflected: bool) -> Any:
    def function(x: Array, other: Array) -> Any:
        other = fnp.astype(other, x.dtype)
        return combine(other, x) if reflected else combine(x, other)

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, Variable):
            if not isinstance(other, (float, numbers.Real)):
                return NotImplemented
            other = plain(other)
            if type(other) is float and not other.is_integer() and "FP" not in self.dtype.name:
                problem = f"float value {other} cannot convert to the {self.dtype} of {self.name}."
                raise located(AssertionError, problem, "Convert the variable with astype first.")
        return _in_own_program(self, compute, function, (self, other))

    function.__name__ = f"operator_{name}"
    kernel(function)
    return method


@kernel
def _negative(x: Array) -> Any:
    return -x


@kernel
def _index(x: Array, key: tuple[Any, ...]) -> Any:
    entries = [
        slice(*each) if type(each) is tuple else ... if each is None else each for each in key
    ]
    return at_least_one_axis(x[tuple(entries)])


def _key_entry(entry: Any) -> Any:
    if isinstance(entry, slice):
        return plain((entry.start, entry.stop, entry.step))
    if entry is not ... and not isinstance(entry, (int, np.integer, Variable)):
        problem = f"a Variable is indexed by integers and slices, not by {type(entry).__name__}."
        raise located(IndexError, problem, "Use layers.gather to pick rows.")
    return None if entry is ... else operator.index(plain(entry))


def _get_item(self: Any, key: Any) -> Any:
    entries = tuple(map(_key_entry, key if type(key) is tuple else (key,)))
    return _in_own_program(self, compute, _index, (self,), entries)


def _set_item(self: Any, key: Any, value: Any) -> None:
    raise located(TypeError, "a Variable has no item assignment.", "Use set_value or concat.")


def attach() -> None:
    members = {
        "__neg__": lambda self: _in_own_program(self, compute, _negative, (self,)),
        "__getitem__": _get_item,
        "__setitem__": _set_item,
        "astype": lambda self, dtype: _in_own_program(self, cast, self, dtype),
    }
    for method, name in _ARITHMETIC.items():
        members[f"__{method}__"] = _method(method, ARITHMETIC[name], False)
        members[f"__r{method}__"] = _method(f"r{method}", ARITHMETIC[name], True)
    for name in _COMPARISONS:
        members[f"__{name}__"] = _method(name, getattr(operator, name), False)
    for name, member in members.items():
        setattr(Variable, name, member)
