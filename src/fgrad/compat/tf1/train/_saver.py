"""`Saver`. A checkpoint is one file of `fgrad.save`, which maps names to arrays."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fgrad.checkpoints import CheckpointError, load, save
from fgrad.compat import graph as lazy
from fgrad.compat.tf1 import errors
from fgrad.compat.tf1._refusals import unsupported
from fgrad.compat.tf1._session import op_error, uninitialized
from fgrad.compat.tf1._tensor import Tensor
from fgrad.compat.tf1._variables import Variable, global_variables
from fgrad.core.errors import located

_SUFFIX = ".npz"


class CheckpointState(NamedTuple):
    model_checkpoint_path: str
    all_model_checkpoint_paths: list[str]


def _state_file(directory: Any, name: str | None) -> str:
    """Not "checkpoint" itself, which may be TensorFlow's own list."""
    return os.path.join(directory, f"{name or 'checkpoint'}.state")


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    file = _state_file(checkpoint_dir, latest_filename)
    if not os.path.isfile(file):
        if os.path.isfile(file.removesuffix(".state")):  # None would restart the training.
            raise _foreign(file.removesuffix(".state"))
        return None
    paths = [os.path.normpath(os.path.join(checkpoint_dir, name)) for name in _read(file)]
    return CheckpointState(paths[-1], paths)


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return os.path.isfile(os.fspath(checkpoint_prefix) + _SUFFIX)


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    is_there = state and checkpoint_exists(state.model_checkpoint_path)
    return state.model_checkpoint_path if is_there else None


def _foreign(path: str) -> ValueError:
    problem = f"{path} is a checkpoint of TensorFlow's own, which fgrad does not read."
    return located(ValueError, problem, "docs/tensorflow.md shows how to convert it.")


def _read(file: str) -> Any:
    try:
        return load(file)
    except CheckpointError as error:
        raise errors.DataLossError(None, None, str(error)) from None


def _arrays(path: Any) -> dict[str, Any]:
    path = os.fspath(path)
    if not checkpoint_exists(path):
        if os.path.exists(path + ".index"):
            raise _foreign(path)
        raise located(ValueError, f"The passed save_path is not a valid checkpoint: {path}")
    return {name: np.array(x, order="C") for name, x in _read(path + _SUFFIX).items()}


def _arrays_at(path: Any) -> dict[str, Any]:
    return _arrays((os.path.isdir(path) and latest_checkpoint(path)) or path)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return sorted((name, list(x.shape)) for name, x in _arrays_at(ckpt_dir_or_file).items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return _entry(_arrays_at(ckpt_dir_or_file), name.removesuffix(":0"))[()]


def _entry(arrays: dict[str, Any], name: str) -> Any:
    if name not in arrays:
        raise op_error(errors.NotFoundError, f"Key {name} not found in checkpoint")
    return arrays[name]


class Saver:
    def __init__(
        self, var_list: Any = None, reshape: bool = False, sharded: bool = False,
        max_to_keep: int | None = 5, keep_checkpoint_every_n_hours: float | None = None,
        name: str | None = None, *, allow_empty: bool = False, save_relative_paths: bool = True,
    ) -> None:  # fmt: skip
        unsupported(
            "Saver", reshape=reshape, keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours
        )
        given = global_variables() if var_list is None else var_list
        for x in given.values() if isinstance(given, dict) else given:
            if not isinstance(x, Variable):
                raise located(TypeError, f"Variable to save is not a Variable: {x!r}")
        self._variables = dict(given) if isinstance(given, dict) else {x.op.name: x for x in given}
        if not self._variables and not allow_empty:
            raise located(ValueError, "No variables to save")
        self._most_kept = max_to_keep
        self.last_checkpoints: list[str] = []

    def _store(self, session: Any) -> lazy.Store:
        for variable in self._variables.values():
            session.graph.as_graph_element(variable)
        store: lazy.Store = session.store
        return store

    def save(
        self, sess: Any, save_path: Any, global_step: Any = None,
        latest_filename: str | None = None, *, write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str:  # fmt: skip
        """Write the variables, but not the graph, to `save_path` + ".npz"."""
        path, store = os.fspath(save_path), self._store(sess)
        if global_step is not None:
            step = sess.run(global_step) if isinstance(global_step, Tensor) else global_step
            path += f"-{int(step)}"
        for variable in self._variables.values():
            if variable.node.key not in store:
                raise uninitialized(variable.op.name)
        directory = os.path.dirname(path) or os.curdir
        os.makedirs(directory, exist_ok=True)
        save(path + _SUFFIX, {name: store[x.node.key] for name, x in self._variables.items()})
        if write_state:
            self._record(path, directory, latest_filename)
        return str(path)

    def _record(self, path: str, directory: str, latest_filename: str | None) -> None:
        """An old checkpoint is deleted only after the list has stopped naming it."""
        is_other = lambda old: os.path.realpath(old + _SUFFIX) != os.path.realpath(path + _SUFFIX)
        paths = [*filter(is_other, self.last_checkpoints), path]
        self.last_checkpoints = paths[-(self._most_kept or 0) :]
        names = [os.path.relpath(each, directory) for each in self.last_checkpoints]
        save(_state_file(directory, latest_filename), names)
        for old in paths[: -len(self.last_checkpoints)]:
            Path(old + _SUFFIX).unlink(missing_ok=True)

    def restore(self, sess: Any, save_path: Any) -> None:
        """Set all of this saver's variables, or none."""
        if save_path is None:
            raise located(ValueError, "Can't load save_path when it is None.")
        store, arrays = self._store(sess), _arrays(save_path)
        for name, variable in self._variables.items():
            x = _entry(arrays, name)
            if x.dtype != variable.node.dtype or not lazy.fits(variable.node.shape, x.shape):
                problem = f"{name} is {x.dtype} of shape {x.shape} in the checkpoint"
                raise op_error(errors.InvalidArgumentError, f"{problem}, but here {variable!r}.")
        store.update({x.node.key: arrays[name][()] for name, x in self._variables.items()})
