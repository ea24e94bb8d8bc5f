"""`explain`: look inside a compiled function."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fgrad.transforms.effects import silenced
from fgrad.transforms.signatures import Call

if TYPE_CHECKING:
    from fgrad.compiler.report import Report


def explain(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Report":
    """Compile `fun` for these arguments, run it for a moment, and report what it became.

    Print the report for each kernel's time, or its `ir`, `kernels` or `llvm`. Every argument is
    traced; bind static ones first, with `functools.partial`. Calls of `debug.print` and
    `debug.callback` are left out, since the program runs many times.
    """
    from fgrad.compiler.report import report  # It needs llvmlite, which fgrad does not.

    this = Call(fun, args, kwargs, ())
    staged, plan = this.stage("explain")
    operands = [*staged.captured, *plan.operands(this.leaves)]
    return report(silenced(staged.program), [x.known_value("explain") for x in operands])
