"""`Executor`, which runs a program as one compiled function."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fgrad.compat import graph
from fgrad.compat.arguments import listed
from fgrad.compat.fluid._kernels import refusal
from fgrad.compat.fluid._lowering import ProgramPlan
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid._scope import LoDTensor, Scope, private_copy
from fgrad.compat.fluid._static import StaticVariable
from fgrad.compat.fluid.core import CPUPlace, EnforceNotMet
from fgrad.compat.fluid.framework import Program, default_main_program
from fgrad.core.errors import located

_scopes = [Scope()]


def global_scope() -> Scope:
    return _scopes[-1]


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global one within the block."""
    if not isinstance(scope, Scope):
        raise located(TypeError, f"scope_guard takes a Scope, not {type(scope).__name__}.")
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()


class CompiledProgram:
    """Every program is compiled when it runs, and uses all cores, so this only wraps one."""

    def __init__(self, program_or_graph: Program) -> None:
        self.program = program_or_graph

    def with_data_parallel(
        self, loss_name: str | None = None, share_vars_from: Any = None, places: Any = None
    ) -> CompiledProgram:
        """There is one place, so a batch is not split."""
        unsupported("with_data_parallel", several_places=len(listed(places)) > 1)
        return self


def _name(variable: Any) -> str:
    if isinstance(variable, str):
        return variable
    if not isinstance(variable, StaticVariable):
        raise located(TypeError, f"cannot fetch a {type(variable).__name__}: give a Variable.")
    return variable.name  # type: ignore[no-any-return]


def _from_numbers(value: Any, dtype: Any) -> Any:
    array = np.array(value, dtype, ndmin=1)
    if dtype.kind in "biu" and not np.array_equal(array, np.array(value, ndmin=1)):
        raise ValueError(f"it is {dtype}, which cannot hold all of the numbers given.")
    return array


def _feed_value(node: graph.Node, value: Any) -> Any:
    if type(value) is np.ndarray and value.flags.c_contiguous and value.dtype is node.dtype:
        return value
    try:
        if isinstance(value, (list, tuple, int, float)) and not isinstance(value, np.generic):
            return _from_numbers(value, node.dtype)
        return private_copy(value)
    except (ValueError, TypeError, OverflowError) as error:
        problem = str(error).partition("\n")[0]
        raise located(ValueError, f"cannot feed Variable {node.name!r}: {problem}") from None


def _plan(program: Program, fed: tuple[str, ...], fetched: tuple[str, ...]) -> ProgramPlan:
    block = program.global_block()
    for name in fetched:
        if not block.has_var(name):
            raise located(EnforceNotMet, f"cannot fetch {name}: it is not in the program.")
    for name in fed:
        if not isinstance(name, str):
            raise located(TypeError, "the keys of `feed` are the names of variables.")
        if not block.has_var(name):
            warnings.warn(f"The fed variable {name} is not found in the program.", stacklevel=3)
    return ProgramPlan(block, list(filter(block.has_var, fed)), fetched)


class Executor:
    def __init__(self, place: CPUPlace | None = None) -> None:
        if not isinstance(place, CPUPlace | None):
            raise located(TypeError, f"an Executor's place is CPUPlace(), not {place!r}.")
        self.place = place or CPUPlace()

    def run(
        self, program: Any = None, feed: Any = None, fetch_list: Any = None,
        feed_var_name: str = "feed", fetch_var_name: str = "fetch", scope: Scope | None = None,
        return_numpy: bool = True, use_program_cache: bool = False, return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Run a program, by default the main one. If that fails, no variable changes."""
        if use_prune or not return_merged:
            unsupported("Executor.run", use_prune=use_prune, return_merged=not return_merged)
        if not isinstance(program, Program):
            if not isinstance(program, CompiledProgram | None):
                raise located(TypeError, f"cannot run a {type(program).__name__}: give a Program.")
            program = program.program if program else default_main_program()
        if type(feed) is not dict:
            feed = feed[0] if isinstance(feed, list) and len(feed) == 1 else feed
            if not isinstance(feed, Mapping | None):
                raise located(TypeError, f"`feed` is a dict, not a {type(feed).__name__}.")
            feed = feed or {}
        key = tuple(feed), () if fetch_list is None else tuple(map(_name, listed(fetch_list)))
        plan = program.plans.get(key)
        if plan is None:
            plan = program.plans[key] = _plan(program, *key)
        values = [_feed_value(node, feed[node.name]) for node in plan.feeds]
        try:
            results = plan.run((scope or _scopes[-1]).store, values)
        except graph.GraphError as error:
            raise plan.explained(error) from None
        except IndexError as error:  # No single operator repeated it.
            raise refusal("run", key[0], error) from None
        arrays = list(map(np.asarray, results))
        return arrays if return_numpy else [LoDTensor({"": each}, "") for each in arrays]

    def close(self) -> None:
        """An executor holds nothing."""
