"""`debug.print` and `debug.callback`: looking at values when the program runs, not when traced."""

import builtins
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.errors import located
from fgrad.primitives.callbacks import observe_p
from fgrad.primitives.elementwise import stop_gradient_p
from fgrad.transforms.callbacks import on_arrays


def callback(
    function: Callable[..., Any], /, *args: Any, ordered: bool = True, **kwargs: Any
) -> None:
    """Call `function(*args, **kwargs)` on NumPy arrays each time that the program comes here.

    Under `vmap` it is called for each lane, if an argument is mapped. Calls are always in order,
    whatever `ordered` says.
    """
    flat, operands = on_arrays(function, args, kwargs)
    values: list[Array] = [stop_gradient_p(x) if isinstance(x, Tracer) else x for x in operands]
    observe_p(True, *values, function=flat)


class _Formatter(string.Formatter):
    def check_unused_args(self, used: Any, args: Any, kwargs: Any) -> None:
        unused = [key for key in (*range(len(args)), *kwargs) if key not in used]
        if unused:
            raise located(
                ValueError,
                f"debug.print's format has no field for the arguments {unused}.",
                'Write debug.print("x = {}", x), with a plain string and not an f-string.',
            )

    def get_value(self, key: Any, args: Any, kwargs: Any) -> Any:
        if key not in (*range(len(args)), *kwargs):
            problem = f"debug.print has no argument for the field {key!r} of its format."
            raise located(ValueError, problem, "For a literal brace, write {{ or }}.")
        return super().get_value(key, args, kwargs)

    def format_field(self, value: Any, specification: str) -> Any:
        if specification and isinstance(value, np.ndarray) and value.ndim:
            return np.array2string(value, formatter={"all": lambda x: format(x, specification)})
        return format(value, specification)


def print(fmt: str, /, *args: Any, ordered: bool = True, **kwargs: Any) -> None:
    """Print `fmt.format(*args, **kwargs)` each time that the program comes here.

    A specification such as `{:.3f}` applies to each element of an array.
    """
    if not isinstance(fmt, str):
        problem = f"debug.print takes a format string first, not {type(fmt).__name__}."
        raise located(TypeError, problem, 'Write debug.print("x = {}", x).')

    def show(args: Any, kwargs: Any) -> None:
        builtins.print(_Formatter().vformat(fmt, args, kwargs), flush=True)

    callback(show, args, kwargs)
