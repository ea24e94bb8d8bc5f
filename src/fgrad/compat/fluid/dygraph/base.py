"""Dygraph mode, in which layers run at once and record what `backward` needs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from fgrad.compat.arguments import listed
from fgrad.compat.fluid import unique_name
from fgrad.compat.fluid._eager import VarBase, check_unspent
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.core import CPUPlace, numpy_dtype
from fgrad.compat.fluid.framework import DEFAULTS, Program, in_dygraph_mode, program_guard
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.facade import autograd, modes

_enabled = ExitStack()
enabled = in_dygraph_mode


@contextmanager
def guard(place: CPUPlace | None = None) -> Iterator[None]:
    """Dygraph mode within the block, with default programs and names that start afresh."""
    if not isinstance(place, CPUPlace | None):
        raise located(TypeError, f"the place is CPUPlace(), not {place!r}.")
    before, DEFAULTS.is_dygraph = DEFAULTS.is_dygraph, True
    try:
        with program_guard(Program(), Program()), unique_name.guard(), modes.enable_grad():
            yield
    finally:
        DEFAULTS.is_dygraph = before


def enable_dygraph(place: CPUPlace | None = None) -> None:
    if not in_dygraph_mode():
        _enabled.enter_context(guard(place))


def disable_dygraph() -> None:
    _enabled.close()


def no_grad(func: Any = None) -> Any:
    """A context manager, or with a function a decorator, within which nothing is recorded."""
    return modes.no_grad(func)


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None) -> Any:
    """A copy of an array, with `stop_gradient` set."""
    if not DEFAULTS.is_dygraph:
        raise located(AssertionError, "to_variable works only within fluid.dygraph.guard().")
    if isinstance(value, Variable):
        return value
    if zero_copy:
        unsupported("to_variable", zero_copy=zero_copy)
    array = as_array(np.asarray(value))
    numpy_dtype(array.dtype)
    made = VarBase._make(array.value, array.type)
    if name is not None:
        made.name = name
    return made


def grad(
    outputs: Any, inputs: Any, grad_outputs: Any = None, retain_graph: bool | None = None,
    create_graph: bool = False, only_inputs: bool = True, allow_unused: bool = False,
    no_grad_vars: Any = None, backward_strategy: Any = None,
) -> list[Any]:  # fmt: skip
    """The gradient of the outputs in each input. No variable's own gradient changes."""
    unsupported("dygraph.grad", only_inputs=not only_inputs, no_grad_vars=no_grad_vars)
    outputs = listed(outputs)
    given = [None] * len(outputs) if grad_outputs is None else listed(grad_outputs)
    seeds = [np.ones(y.shape) if x is None else x for y, x in zip(outputs, given, strict=True)]
    check_unspent(outputs, listed(inputs))
    # The graph is always kept: only `backward` takes operations off the tape.
    return list(autograd.grad(outputs, inputs, seeds, True, create_graph, allow_unused))
