"""`Variable` and `Parameter`: variables with NumPy's operators, methods and promotion."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array, Tracer
from fgrad.core.devices import CPU, is_traced
from fgrad.core.errors import TracedValueError, located
from fgrad.facade.base import BaseVariable
from fgrad.facade.custom import CustomizableTrace
from fgrad.facade.holder import Holder
from fgrad.facade.operations import binary_method, run, unary_method
from fgrad.numpy import manipulation, methods, sparse, ufuncs
from fgrad.numpy.composite import frozen


class Variable(BaseVariable, Tracer):  # type: ignore[misc]
    """An array that can change in place, and that records what is computed from it.

    Every function of `fgrad.numpy`, and so of NumPy, takes it and returns another. `data` is
    copied, unless it is another variable on the same device, whose memory is then shared.
    """

    owner = CustomizableTrace()
    type = BaseVariable.array_type
    value = property(lambda self: self._payload().value)

    def _apply(self, function: Any, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
        return run(function, operands, static)

    def __array_ufunc__(self, *call: Any, **kwargs: Any) -> Any:
        return _or_on_values(Array.__array_ufunc__, self, call, kwargs)  # type: ignore[attr-defined]

    def __array_function__(self, *call: Any) -> Any:
        return _or_on_values(Array.__array_function__, self, call, {})  # type: ignore[attr-defined]

    to = BaseVariable.to_device

    def copy(self) -> Any:
        return self.clone()

    def flatten(self) -> Any:
        return self.ravel().clone()

    def zero_(self) -> Variable:
        return self.assign(0)

    def fill(self, value: Any) -> None:
        self.assign(value)

    def __repr__(self) -> str:
        name, payload = type(self).__name__, self._payload()
        text = repr(payload)
        if not is_traced(payload):
            text = np.array2string(np.asarray(payload), separator=", ", prefix=f"{name}(")
        state = ", requires_grad=True" if self.is_leaf else f", grad_fn={self.grad_fn}"
        place = "" if self.device == CPU else f", device={self.device!r}"
        return f"{name}({text}, dtype={self.dtype}{place}{state if self.requires_grad else ''})"

    __str__ = __repr__


class Parameter(Variable):
    """A variable that a module trains. It requires a gradient unless told otherwise."""

    is_parameter = True

    def __init__(self, data: Any, requires_grad: bool = True, *, device: Any = None) -> None:
        super().__init__(data, requires_grad, device=device)


def _or_on_values(protocol: Callable[..., Any], x: Variable, call: Any, kwargs: Any) -> Any:
    """What fgrad cannot trace, such as `np.savetxt`, NumPy may do if no gradient is lost."""
    try:
        return protocol(x, *call, **kwargs)
    except TracedValueError:
        leaves, structure = tree.flatten((call, kwargs))
        variables = [leaf for leaf in leaves if isinstance(leaf, Variable)]
        if any(each.requires_grad or isinstance(each._payload(), Tracer) for each in variables):
            raise
    values = [leaf.array if isinstance(leaf, Variable) else leaf for leaf in leaves]
    call, kwargs = structure.unflatten(values)
    return protocol(x.array, *call, **kwargs)


def _in_place(name: str) -> Callable[[Variable, Any], Any]:
    def method(self: Variable, other: Any) -> Any:
        result = getattr(self, name)(other)
        if result is NotImplemented:
            return result
        before, after = self.type, result._type
        if after is not before and (
            after.shape != before.shape or not np.can_cast(after.dtype, before.dtype, "same_kind")
        ):
            problem = f"an in-place operation cannot put its {after} result in a {before}."
            raise located(TypeError, problem, "Write x = x + y for x += y.")
        return self.assign(result)

    return method


def _view(name: str) -> Callable[..., Any]:
    """The method of `Array` that has this name, as a view."""

    def function(x: Array, args: Any, kwargs: Any) -> Any:
        return getattr(x, name)(*args, **dict(kwargs))

    def method(self: Variable, *args: Any, **kwargs: Any) -> Any:
        return self.view_by(function, frozen(args), frozen(list(kwargs.items())))

    function.__name__ = name
    return method


def _attach() -> None:
    def operators(table: Mapping[str, Any], prefix: str, make: Any) -> dict[str, Any]:
        return {f"__{prefix}{name}__": make(ufuncs.OPERATIONS[f]) for name, f in table.items()}

    members = {
        **operators({**methods.OPERATORS, **methods.COMPARISONS}, "", binary_method),
        **operators(methods.OPERATORS, "r", lambda f: binary_method(f, reflected=True)),
        **operators(methods.UNARY, "", unary_method),
        **{f"__i{name}__": _in_place(f"__{name}__") for name in methods.OPERATORS},
        **{name: _view(name) for name in ("ravel", "reshape", "squeeze", "swapaxes", "transpose")},
        "__array__": sparse.deferring(BaseVariable.__array__),
        "__pow__": ufuncs.power,
        "T": property(lambda self: self.view_by(manipulation.transpose)),
        "mT": property(lambda self: self.swapaxes(-1, -2)),
    }
    for name, member in members.items():
        setattr(Variable, name, member)
    Holder.plain_class = Variable


_attach()
