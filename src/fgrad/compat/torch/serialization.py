"""`torch.save` and `torch.load`, in fgrad's format, which holds no code."""

from typing import Any

import fgrad
from fgrad.compat.torch._devices import require_cpu
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import as_tensors
from fgrad.compat.torch.nn.modules import Module
from fgrad.core.errors import located

__getattr__ = missing_names(__name__)


def save(obj: Any, f: Any) -> None:
    if isinstance(obj, Module):
        problem = "a whole module cannot be saved: that would need pickle, which runs code."
        raise located(TypeError, problem, "Save model.state_dict(), and use load_state_dict.")
    fgrad.save(f, obj)


def load(f: Any, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """No file runs code, whatever `weights_only` says."""
    if not callable(map_location) and not isinstance(map_location, dict):
        require_cpu(map_location)
    return as_tensors(fgrad.load(f))
