"""Arguments that the dialects read alike."""

from typing import Any


def listed(values: Any) -> list[Any]:
    """For an argument that is one item, or a list or tuple of them."""
    return list(values) if isinstance(values, (list, tuple)) else [values]
