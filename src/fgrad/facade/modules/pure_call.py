"""Calling a module as a pure function, which `grad` and `vmap` can transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from fgrad.core.errors import located
from fgrad.facade.base import substituted
from fgrad.facade.modules.module import Module


def functional_call(
    module: Module,
    values: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    strict: bool = False,
    return_buffers: bool = False,
) -> Any:
    """Call a module as a pure function of the given parameters and buffers.

    The module does not change. With `return_buffers`, the result comes in a pair with the buffers
    as the call left them, such as new running statistics.
    """
    tables = [values] if isinstance(values, Mapping) else values
    given = {name: value for table in tables for name, value in table.items()}
    buffers = dict(module.named_buffers(remove_duplicate=False))
    members = dict(module.named_parameters(remove_duplicate=False)) | buffers
    if unknown := [name for name in given if name not in members]:
        raise located(KeyError, f"{type(module).__name__} has no parameter or buffer {unknown}.")
    pairs = {id(members[name]): (members[name], value) for name, value in given.items()}
    if strict and (missing := [name for name, x in members.items() if id(x) not in pairs]):
        raise located(KeyError, f"no value was given for {missing}.")
    pairs = {id(buffer): (buffer, buffer.array) for buffer in buffers.values()} | pairs
    with substituted(list(pairs.values())) as stand_ins:
        result = module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    if not return_buffers:
        return result
    by_member = dict(zip(pairs, stand_ins))
    return result, {name: by_member[id(buffer)].array for name, buffer in buffers.items()}
