"""Turning a function of arrays, with PyTorch's signature, into a function of tensors.

The body's annotations say what is an operand: `Array`, `Array | None`, `Sequence[Array]` or
`*arrays: Array`. Other arguments are static. The body, with its promotion and its checks, runs
once for each set of types. What runs at each call is a few generated lines, which hand the
arguments to one cached operation.
"""

import collections
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.compat.torch._dtypes import DEFAULTS, numpy_dtype
from fgrad.compat.torch._tensor import Tensor, as_tensors, write
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.facade.base import BaseVariable
from fgrad.facade.operations import run

Function = Callable[..., Any]

FUNCTIONS: dict[str, Function] = {}  # What `torch` holds.
METHODS: dict[str, Function] = {}  # Those that are also methods of `Tensor`.

_NUMPY_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}
_PLAIN = frozenset({int, float, bool, str, type(None)})
_INTEGER = frozenset({int})
_REBUILDERS: list[Callable[[], None]] = []


def with_each_default(build: Callable[[], None]) -> None:
    """Build operations now, and anew when the default dtype changes. It then needs no place in
    the key that each call looks up."""
    _REBUILDERS.append(build)
    build()


def set_default_dtype(d: Any) -> None:
    if numpy_dtype(d).kind != "f":
        raise located(TypeError, f"the default dtype must be a floating point type, not {d}.")
    DEFAULTS.floating = numpy_dtype(d)
    for build in _REBUILDERS:
        build()


def traced_as(name: str, body: Function) -> Function:
    """A new operation, whose name shows in `grad_fn` and whose errors have PyTorch's class."""

    def traced(*arguments: Any) -> Any:
        try:
            return body(*arguments)
        except IndexError:
            raise
        except ValueError as error:
            raise RuntimeError(str(error)) from None

    traced.__name__ = name
    return traced


def _frozen(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(value if _INTEGER.issuperset(map(type, value)) else map(_frozen, value))
    if isinstance(value, (BaseVariable, Array, np.ndarray, np.generic)):
        return _frozen(value.tolist())
    return value


def spread(arguments: Sequence[Any]) -> Any:
    """For functions that take `(2, 3)` or `2, 3`."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments


def sizes(arguments: Sequence[Any]) -> tuple[int, ...]:
    if _INTEGER.issuperset(map(type, arguments)):
        return tuple(arguments)
    return tuple(map(operator.index, spread(arguments)))


def finished(result: Any, out: Any) -> Any:
    result = as_tensors(result)
    if out is None:
        return result
    for target, value in zip(tree.flatten(out)[0], tree.flatten(result)[0], strict=True):
        if target.shape != value.shape:
            target.data = target.new_empty(value.shape)
        write(target, value)
    return out


def _is_many(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.VAR_POSITIONAL or parameter.annotation == Sequence[Array]


def _is_operand(parameter: inspect.Parameter) -> bool:
    return parameter.annotation in (Array, Array | None, Sequence[Array])


def _has_static_part(parameter: inspect.Parameter) -> bool:
    """An operand that may be absent, or that is a list, passes its count as a static argument."""
    return parameter.annotation is not Array or _is_many(parameter)


def _unpacked(body: Function, parameters: Sequence[inspect.Parameter], *flat: Any) -> Any:
    boundary = len(flat) - sum(map(_has_static_part, parameters))
    operands, static = iter(flat[:boundary]), iter(flat[boundary:])
    args: list[Any] = []
    kwargs = {}
    for parameter in parameters:
        value: Any = next(static) if _has_static_part(parameter) else 1
        if _is_operand(parameter):
            taken = list(itertools.islice(operands, value))
            value = taken if _is_many(parameter) else taken[0] if taken else None
        if parameter.kind is parameter.KEYWORD_ONLY:
            kwargs[parameter.name] = value
        else:
            args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
    return body(*args, **kwargs)


def _source(parameters: Sequence[inspect.Parameter], view: bool) -> str:
    """The text of the wrapper. Only the dialect's own parameter names go into it."""
    header, extra, lines, operands, static = (list[str]() for _ in range(5))
    for parameter in parameters:
        name, starred = parameter.name, parameter.kind is parameter.VAR_POSITIONAL
        default = "" if parameter.default is parameter.empty else f"=_defaults[{name!r}]"
        if alias := _NUMPY_SPELLINGS.get(name):
            extra.append(f"{alias}=None")
            lines.append(f"if {alias} is not None: {name} = {alias}")
            if not default and parameter is parameters[1] and len(parameters) < 4:
                default = "=None" * all(p.default is not p.empty for p in parameters[2:])
                lines += [f"elif {name} is None: raise _missing({name!r})"] * bool(default)
        target = extra if parameter.kind is parameter.KEYWORD_ONLY else header
        target.append(f"{'*' * starred}{name}{default}")
        if not _is_operand(parameter) and starred:
            header[-1] = "*_given"
            extra.append(f"{name}=None")
            static.append(f"_sizes(_given if {name} is None else ({name},))")
        elif not _is_operand(parameter):
            static.append(f"{name} if type({name}) in _PLAIN else _frozen({name})")
        elif _is_many(parameter):
            lines += [f"{name} = _spread({name})"] * starred
            operands.append(f"*{name}")
            static.append(f"len({name})")
        elif parameter.annotation is Array:
            operands.append(name)
        else:
            operands.append(f"*(() if {name} is None else ({name},))")
            static.append(f"{name} is not None")
    if view:
        lines.append(f"return {operands[0]}.view_by(_traced, {', '.join(static)})")
    else:
        extra.append("out=None")
        listed = ["".join(f"{each}, " for each in part) for part in (operands, static)]
        lines.append(f"_result = _run(_traced, ({listed[0]}), ({listed[1]}))")
        lines.append("if out is None and type(_result) is _Tensor: return _result")
        lines.append("return _finished(_result, out)")
    star = ["*"] * (bool(extra) and not header[-1].startswith("*"))
    return "\n    ".join([f"def function({', '.join(header + star + extra)}):", *lines])


@functools.cache
def _compiled(source: str) -> Any:
    return compile(source, "<fgrad torch>", "exec")


def translate(body: Function, name: str = "", *, view: bool = False) -> Function:
    """With `view`, the body only rearranges the elements of its one operand."""
    name = name or body.__name__.strip("_")
    parameters = list(inspect.signature(body).parameters.values())
    scope: dict[str, Any] = {
        "_defaults": {parameter.name: parameter.default for parameter in parameters},
        "_missing": lambda what: located(TypeError, f"{name}() needs the argument `{what}`."),
        "_PLAIN": _PLAIN, "_Tensor": Tensor, "_finished": finished, "_frozen": _frozen,
        "_run": run, "_sizes": sizes, "_spread": spread,
    }  # fmt: skip

    def build() -> None:
        scope["_traced"] = traced_as(name, functools.partial(_unpacked, body, parameters))

    with_each_default(build)
    exec(_compiled(_source(parameters, view)), scope)
    function: Function = scope["function"]
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = __package__, f"Like PyTorch's `{name}`."
    return function


def export(function: Function, *names: str, method: bool = True) -> Function:
    """Publish a function of tensors in `torch`, and as a method."""
    for name in names or [function.__name__.strip("_")]:
        FUNCTIONS[name] = function
        if method:
            METHODS[name] = function
    return function


def shared(*names: str, method: bool = True, view: bool = False) -> Callable[[Function], Function]:
    """Decorate a body, to translate and export it."""
    return lambda body: export(translate(body, *names[:1], view=view), *names, method=method)


@functools.cache
def result_tuple(name: str, fields: str = "values indices") -> Any:
    def text(self: Any) -> str:
        listed = ",\n".join(f"{field}={value!r}" for field, value in self._asdict().items())
        return f"torch.return_types.{name}(\n{listed})"

    def reduce(self: Any) -> Any:
        return _unpickled, (name, fields, tuple(self))

    kind = collections.namedtuple(name, fields)  # type: ignore[misc]
    return type(name, (kind,), {"__slots__": (), "__repr__": text, "__reduce__": reduce})


def _unpickled(name: str, fields: str, values: tuple[Any, ...]) -> Any:
    return result_tuple(name, fields)(*values)
