"""`Variable`: what the variables of both modes share. `layers/_operators.py` adds arithmetic."""

from typing import TYPE_CHECKING, Any

from fgrad.core.errors import located


class Variable:
    """A named value of a program, or in dygraph mode the value itself."""

    __array_ufunc__ = None  # NumPy's operators then leave the work to the variable's.
    __hash__ = object.__hash__

    def __init__(self, *_: Any, **__: Any) -> None:
        advice = "Use fluid.data, Block.create_var or dygraph.to_variable."
        raise located(TypeError, "a Variable is not made by calling its class.", advice)

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_string(False)

    __str__ = __repr__

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
