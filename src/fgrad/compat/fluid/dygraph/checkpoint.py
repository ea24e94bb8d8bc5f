"""The state of layers and optimizers, in fgrad's format under Fluid's file names."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from fgrad.compat.fluid import io
from fgrad.compat.fluid._eager import ParamBase
from fgrad.core.errors import located


def save_dygraph(state_dict: Mapping[str, Any], model_path: Any) -> None:
    """Write a layer's state to `model_path` + ".pdparams", or an optimizer's to ".pdopt"."""
    path = os.fspath(model_path)
    if not state_dict or not os.path.basename(path):
        raise located(AssertionError, "save_dygraph needs a state and a name for its file.")
    is_model = isinstance(next(iter(state_dict.values())), ParamBase)
    arrays = {key: np.asarray(value) for key, value in state_dict.items()}
    io.write(path + (".pdparams" if is_model else ".pdopt"), arrays)


def load_dygraph(model_path: Any) -> tuple[Any, Any]:
    """The layer's state and the optimizer's, as dicts of arrays. One of them may be None."""
    stem = os.fspath(model_path).removesuffix(".pdparams").removesuffix(".pdopt")
    model, optimizer = (
        {key: np.array(x) for key, x in io.read(path).items()} if os.path.exists(path) else None
        for path in (f"{stem}.pdparams", f"{stem}.pdopt")
    )
    if model is None and optimizer is None:
        raise located(RuntimeError, f"Parameter file [ {stem}.pdparams ] does not exist.")
    return model, optimizer
