"""`torch.save` and `torch.load`, in fgrad's format, which holds no code."""

from typing import Any

import fgrad
from fgrad.compat.torch._devices import placement
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import Tensor, as_tensors
from fgrad.compat.torch.nn.modules import Module
from fgrad.core import tree
from fgrad.core.errors import located

__getattr__ = missing_names(__name__)


def save(obj: Any, f: Any) -> None:
    if isinstance(obj, Module):
        problem = "a whole module cannot be saved: that would need pickle, which runs code."
        raise located(TypeError, problem, "Save model.state_dict(), and use load_state_dict.")
    fgrad.save(f, obj)


def load(f: Any, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """No file runs code, whatever `weights_only` says.

    A file records no devices, so tensors come to the CPU unless `map_location` names a GPU.
    """
    is_device = not callable(map_location) and not isinstance(map_location, dict)
    place = placement(map_location) if is_device else None
    move = lambda x: x.to_device(place) if isinstance(x, Tensor) else x
    return tree.map_leaves(move, as_tensors(fgrad.load(f)))
