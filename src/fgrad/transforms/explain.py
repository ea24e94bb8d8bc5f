"""`explain`: look inside a compiled function."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fgrad.core.staging import stage
from fgrad.transforms.wrapper import flatten_arrays

if TYPE_CHECKING:
    from fgrad.compiler.report import Report


def explain(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Report":
    """Compile `fun` for these arguments, run it for a moment, and report what it became.

    Print the report for each kernel's time, or its `ir`, `kernels` or `llvm`. Every argument is
    traced; bind static ones first, with `functools.partial`.
    """
    from fgrad.compiler.report import report  # It needs llvmlite, which fgrad does not.

    leaves, structure = flatten_arrays((args, kwargs))

    def flat(*arrays: Any) -> Any:
        positional, keywords = structure.unflatten(arrays)
        return fun(*positional, **keywords)

    staged = stage(flat, [x.type for x in leaves], "explain")
    return report(
        staged.program, [x.exported_value("explain") for x in (*staged.captured, *leaves)]
    )
