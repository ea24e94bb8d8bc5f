"""Errors for the names and arguments of TensorFlow that the dialect lacks."""

from typing import Any

from fgrad.compat.refusals import Refusals
from fgrad.core.errors import located

_REFUSALS = Refusals("TensorFlow", "docs/tensorflow.md lists what it covers.")
missing_names, unsupported = _REFUSALS.missing_names, _REFUSALS.unsupported


def either(value: Any, older_spelling: Any) -> Any:
    """The value of an argument that TensorFlow has renamed, and takes under both names."""
    if value is not None and older_spelling is not None:
        raise located(ValueError, "Cannot specify both an argument and its deprecated name.")
    return older_spelling if value is None else value
