"""Errors for the names and arguments of another framework that its dialect lacks."""

from collections.abc import Callable
from typing import Any, NoReturn

from fgrad.core.errors import located


class Refusals:
    """`advice` says where to read what the dialect of `framework` covers."""

    def __init__(self, framework: str, advice: str) -> None:
        self.dialect, self.advice = f"fgrad's {framework} dialect", advice

    def lacks(self, owner: str, name: str) -> AttributeError:
        if name.startswith("_"):
            return AttributeError(f"{owner} has no attribute {name!r}")
        return located(AttributeError, f"{self.dialect} has no {owner}.{name}.", self.advice)

    def missing_names(self, module: str) -> Callable[[str], NoReturn]:
        """A `__getattr__` for one of the dialect's modules."""

        def refuse(name: str) -> NoReturn:
            raise self.lacks(module.removeprefix("fgrad.compat."), name)

        return refuse

    def unsupported(self, function: str, **arguments: Any) -> None:
        """Raise for any of these arguments that is neither None nor False."""
        for name, value in arguments.items():
            if value is not None and value is not False:
                problem = f"{self.dialect} does not support `{name}` in {function}."
                raise located(NotImplementedError, problem)
