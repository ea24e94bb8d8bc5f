"""Saving and loading the variables of programs, in fgrad's format, and readers of data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fgrad.checkpoints import files
from fgrad.compat import graph
from fgrad.compat.arguments import listed
from fgrad.compat.fluid import _saved_programs
from fgrad.compat.fluid._refusals import missing_names
from fgrad.compat.fluid._scope import private_copy
from fgrad.compat.fluid._static import Parameter, StaticVariable
from fgrad.compat.fluid.backward import names_of
from fgrad.compat.fluid.core import EnforceNotMet
from fgrad.compat.fluid.executor import global_scope
from fgrad.compat.fluid.framework import Program, default_main_program
from fgrad.compat.fluid.reader import DataLoader as DataLoader
from fgrad.compat.fluid.reader import batch as batch
from fgrad.compat.fluid.reader import shuffle as shuffle
from fgrad.core.errors import located

__getattr__ = missing_names(__name__)

Predicate = Callable[[StaticVariable], bool]
# The file that stands for Fluid's one file for each variable.
_VARIABLES, _MODEL = "__variables__", "__model__"


def is_parameter(var: Any) -> bool:
    return isinstance(var, Parameter)


def is_persistable(var: Any) -> bool:
    return bool(var.persistable)


def write(path: Any, tree: Any) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    files.save(path, tree)


def read(path: Any) -> Any:
    advice = "Files that Paddle itself saved are not read; docs/fluid.md shows how to convert them."
    try:
        return files.load(path)
    except FileNotFoundError:
        raise located(FileNotFoundError, f"there is no file {path}.", advice) from None
    except files.CheckpointError as error:
        raise files.CheckpointError(f"{error}\n{advice}") from None


def _chosen(program: Program | None, given: Any, predicate: Predicate | None) -> list[Any]:
    variables = (program or default_main_program()).list_vars()
    return list(filter(predicate, variables) if given is None else given)


def _values(variables: Sequence[StaticVariable]) -> dict[str, Any]:
    store = global_scope().store
    if missing := [each.name for each in variables if each.name not in store]:
        problem = f"cannot save {', '.join(missing)}: not initialized."
        raise located(EnforceNotMet, problem, "Run the startup program first, in the same scope.")
    return {each.name: store[each.name] for each in variables}


def _restore(variables: Sequence[StaticVariable], saved: Any, source: Any) -> None:
    """If a value is missing or unfit, none changes."""
    values = {}
    for variable in variables:
        if variable.name not in saved:
            raise located(EnforceNotMet, f"{source} has no variable {variable.name}.")
        value = values[variable.name] = private_copy(saved[variable.name])
        shape, dtype = variable.array_type
        if not graph.fits(shape, value.shape) or dtype != value.dtype:
            raise located(
                RuntimeError,
                f"Variable {variable.name} is {dtype} of shape {variable.shape}, "
                f"but {source} has {value.dtype} of shape {value.shape}.",
            )
    global_scope().store.update(values)


def save_vars(
    executor: Any, dirname: Any, main_program: Program | None = None, vars: Any = None,
    predicate: Predicate | None = None, filename: str | None = None,
) -> None:  # fmt: skip
    """Without a `filename`, other variables that were saved in the folder stay."""
    values = _values(_chosen(main_program, vars, predicate))
    path = Path(dirname, filename or _VARIABLES)
    write(path, {**read(path), **values} if filename is None and path.exists() else values)


def load_vars(
    executor: Any, dirname: Any, main_program: Program | None = None, vars: Any = None,
    predicate: Predicate | None = None, filename: str | None = None,
) -> None:  # fmt: skip
    path = Path(dirname, filename or _VARIABLES)
    _restore(_chosen(main_program, vars, predicate), read(path), path)


def _for_all(function: Callable[..., None], predicate: Predicate) -> Callable[..., None]:
    def applied(
        executor: Any, dirname: Any, main_program: Program | None = None, filename: Any = None
    ) -> None:
        function(executor, dirname, main_program, None, predicate, filename)

    return applied


save_params, load_params = _for_all(save_vars, is_parameter), _for_all(load_vars, is_parameter)
save_persistables = _for_all(save_vars, is_persistable)
load_persistables = _for_all(load_vars, is_persistable)


def save(program: Program, model_path: Any) -> None:
    """Write the parameters and the optimizer's state together, to `model_path` + ".pdparams"."""
    write(f"{os.fspath(model_path)}.pdparams", _values(_chosen(program, None, is_persistable)))


def load_program_state(model_path: Any) -> dict[str, Any]:
    """The arrays, by name, that `save` wrote, or that a folder of saved variables holds."""
    path = f"{os.fspath(model_path).removesuffix('.pdparams')}.pdparams"
    is_folder = os.path.isdir(model_path) and not os.path.exists(path)
    saved = read(Path(model_path, _VARIABLES) if is_folder else path)
    return {name: np.array(value) for name, value in saved.items()}


def load(program: Program, model_path: Any, executor: Any = None, var_list: Any = None) -> None:
    _restore(_chosen(program, var_list, is_persistable), load_program_state(model_path), model_path)


def set_program_state(program: Program, state_dict: Any) -> None:
    """Set those of the program's variables that the dict has."""
    is_given = lambda variable: variable.persistable and variable.name in state_dict
    _restore(_chosen(program, None, is_given), state_dict, "the state")


def save_inference_model(
    dirname: Any, feeded_var_names: Any, target_vars: Any, executor: Any,
    main_program: Program | None = None, model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[str]:  # fmt: skip
    """Save the part of a program, cloned for testing, that leads from the feeds to the targets."""
    feeds, targets = names_of(feeded_var_names), names_of(listed(target_vars))
    program = _saved_programs.pruned(main_program or default_main_program(), feeds, targets)
    description = _saved_programs.described(program)
    save_persistables(executor, dirname, program, params_filename)
    write(Path(dirname, model_filename or _MODEL), [description, feeds, targets])
    return targets


def load_inference_model(
    dirname: Any, executor: Any, model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:  # fmt: skip
    """The program, the names of its feeds, and its targets. Its variables go to the scope."""
    path = Path(dirname, model_filename or _MODEL)
    saved = read(path)
    try:
        description, feeds, targets = saved
        program = _saved_programs.rebuilt(description)
    except (KeyError, TypeError, ValueError) as error:
        raise located(files.CheckpointError, f"{path} holds no program: {error!r}.") from None
    load_persistables(executor, dirname, program, params_filename)
    return [program, feeds, list(map(program.global_block().var, targets))]
