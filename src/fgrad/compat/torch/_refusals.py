"""Errors for the names and arguments of PyTorch that the dialect lacks."""

from collections.abc import Callable
from typing import Any, NoReturn

from fgrad.core.errors import located


def lacks(owner: str, name: str) -> AttributeError:
    if name.startswith("_"):
        return AttributeError(f"{owner} has no attribute {name!r}")
    return located(
        AttributeError,
        f"fgrad's PyTorch dialect has no {owner}.{name}.",
        "docs/pytorch.md lists what it covers. Every fgrad.numpy function also takes tensors.",
    )


def missing_names(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for one of the dialect's modules."""

    def refuse(name: str) -> NoReturn:
        raise lacks(module.removeprefix("fgrad.compat."), name)

    return refuse


def unsupported(function: str, **arguments: Any) -> None:
    """Raise for any of these arguments that is neither None nor False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise located(
                NotImplementedError,
                f"fgrad's PyTorch dialect does not support `{name}` in {function}.",
            )
