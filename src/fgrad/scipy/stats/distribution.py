"""A distribution as users call it: SciPy's arguments, and each method one cached operation."""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, final

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.operation import apply
from fgrad.numpy.arguments import common_dtype
from fgrad.primitives.elementwise import convert, select

Function = Callable[..., Any]
REQUIRED: Any = inspect.Parameter.empty


def _as_floats(operands: tuple[Array, ...]) -> list[Array]:
    dtype = common_dtype(operands)
    if dtype.kind == "c":
        raise located(TypeError, "a distribution's arguments must be real, not complex.")
    dtype = np.promote_types(dtype, np.float32 if dtype.kind == "f" else np.float64)
    return [convert(with_weakness(x, False), dtype) for x in operands]


def _method(label: str, formula: Function, parameters: Mapping[str, Any]) -> Function:
    point = "q" if label.endswith(("ppf", "isf")) else "x"
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(n, kind, default=d) for n, d in {point: REQUIRED, **parameters}.items()]
    )
    names, defaults = list(signature.parameters), (REQUIRED, *parameters.values())
    fewest = sum(default is REQUIRED for default in defaults)

    def traced(*operands: Array) -> Any:
        return formula(*_as_floats(operands))

    def method(*args: Any, **kwargs: Any) -> Any:
        if "k" in kwargs and "k" not in names:  # SciPy's name for the point, where it is discrete.
            kwargs[point] = kwargs.pop("k")
        count = len(args)
        rest = [kwargs.pop(name, default) for name, default in zip(names[count:], defaults[count:])]
        missing = count < fewest and any(value is REQUIRED for value in rest)
        if kwargs or missing or count > len(names):
            extra = f" It got an unexpected or repeated {', '.join(kwargs)}." if kwargs else ""
            raise located(TypeError, f"the arguments of {label} are {signature}.{extra}")
        operands = zip((*args, *rest), defaults)
        # SciPy spells the default mean of a multivariate distribution as None.
        return apply(traced, [0 if x is None and default == 0 else x for x, default in operands])

    method.__name__ = method.__qualname__ = label
    method.__doc__ = f"Like `scipy.stats.{label}`."
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


@final
class Distribution:
    """Has those of SciPy's methods that it is given formulas for.

    Calling it with parameters freezes them, as in `norm(0, 2).logpdf(x)`.
    """

    def __init__(self, name: str, parameters: Mapping[str, Any], **formulas: Function) -> None:
        self._name = name
        self._methods = {
            method: _method(f"{name}.{method}", formula, parameters)
            for method, formula in formulas.items()
        }
        vars(self).update(self._methods)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        def frozen(method: Function) -> Function:
            return lambda x: method(x, *args, **kwargs)

        return SimpleNamespace(**{name: frozen(method) for name, method in self._methods.items()})

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        problem = f"fgrad's {self._name} has no `{name}`. It has {', '.join(self._methods)}."
        raise located(AttributeError, problem, "To draw samples, use fgrad.random.")

    def __repr__(self) -> str:
        return f"<fgrad.scipy.stats.{self._name}>"


def nan_unless(valid: Any, x: Array) -> Any:
    """`x`, with NaN for its value and its slope where it is not valid."""
    return x if valid is True else x * select(valid, x.dtype.type(1), np.nan)


def densities(logpdf: Function) -> dict[str, Function]:
    """`logpdf` and `pdf`. Where the density is 0, so is its slope."""

    def pdf(*arguments: Array) -> Any:
        log_density = logpdf(*arguments)
        return fnp.where(log_density == -np.inf, 0, fnp.exp(log_density))

    return {"logpdf": logpdf, "pdf": pdf}
