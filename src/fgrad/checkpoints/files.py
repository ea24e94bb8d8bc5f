"""`save` and `load`."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from fgrad.checkpoints import formats, manifest
from fgrad.core.errors import located

File = str | bytes | os.PathLike[Any] | IO[bytes]
_PATHS = (str, bytes, os.PathLike)


class CheckpointError(ValueError):
    """A file is damaged, or does not hold what was asked of it."""


@contextmanager
def _replacing(name: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `name` only once all of it is on the disk."""
    if os.path.exists(name) and not os.path.isfile(name):  # A pipe or a device must stay one.
        with open(name, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(name))
    partial = target.with_name(f".fgrad-{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.errno is not None:
            error.filename = name
        raise
    finally:
        partial.unlink(missing_ok=True)


def _name(file: Any) -> str:
    name = file if isinstance(file, _PATHS) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, _PATHS) else "the file"


def save(path: File, tree: Any, *, format: str | None = None) -> None:
    """Write nested arrays and plain values under exactly this name, or to an open binary file.

    `format` is "npz" or "safetensors"; by default the second only for a name that ends so.
    An older file of that name stays whole until the new one is complete.
    """
    if not isinstance(path, _PATHS) and not hasattr(path, "write"):
        problem = f"save takes a path and then a tree, but the path is a {type(path).__name__}."
        raise located(TypeError, problem)
    name = _name(path)
    format = format or ("safetensors" if name.lower().endswith(".safetensors") else "npz")
    if format not in formats.FORMATS:
        raise located(ValueError, f"`format` must be 'npz' or 'safetensors', not {format!r}.")
    container = formats.FORMATS[format]
    contents = manifest.encode(tree, container.safe_name)
    with _replacing(name) if isinstance(path, _PATHS) else nullcontext(path) as file:
        container.write(file, *contents)


def load(path: File, *, like: Any = None) -> Any:
    """Read what `save` wrote, or another program's .npz or .safetensors as a dict of arrays.

    With `like`, the result has that tree's containers, such as named tuples and registered
    classes, and must match its keys and shapes.
    """
    if not isinstance(path, _PATHS) and not hasattr(path, "read"):
        raise located(TypeError, f"load takes a path or an open file, not {type(path).__name__}.")
    with open(path, "rb") if isinstance(path, _PATHS) else nullcontext(path) as file:
        try:
            tree = manifest.decode(*formats.read(file))
        except (ImportError, MemoryError):
            raise
        # Damage surfaces as any of a dozen errors, from zipfile, zlib, NumPy, json or safetensors.
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise located(CheckpointError, f"cannot load {_name(path)}: {cause}") from error
    if like is None:
        return tree
    problems: list[str] = []
    tree = manifest.restored(like, tree, problems)
    if problems:
        raise located(CheckpointError, f"{_name(path)} does not match `like`.", *problems)
    return tree
