"""Errors for the names and arguments of another framework that its dialect lacks."""

import importlib
from collections.abc import Callable
from typing import Any

from fgrad.core.errors import located


class Refusals:
    """`advice` says where to read what the dialect of `framework` covers."""

    def __init__(self, framework: str, advice: str) -> None:
        self.dialect, self.advice = f"fgrad's {framework} dialect", advice

    def lacks(self, owner: str, name: str) -> AttributeError:
        if name.startswith("_"):
            return AttributeError(f"{owner} has no attribute {name!r}")
        return located(AttributeError, f"{self.dialect} has no {owner}.{name}.", self.advice)

    def missing_names(self, module: str, **lazy: str) -> Callable[[str], Any]:
        """A `__getattr__` for one of the dialect's modules.

        `lazy` gives the submodule of each name that is imported only when it is used.
        """

        def find(name: str) -> Any:
            if name not in lazy:
                raise self.lacks(module.removeprefix("fgrad.compat."), name)
            home = importlib.import_module(f"{module}.{lazy[name]}")
            return home if name == lazy[name] else getattr(home, name)

        return find

    def unsupported(self, function: str, **arguments: Any) -> None:
        """Raise for any of these arguments that is neither None nor False."""
        for name, value in arguments.items():
            if value is not None and value is not False:
                problem = f"{self.dialect} does not support `{name}` in {function}."
                raise located(NotImplementedError, problem)
