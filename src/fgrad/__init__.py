"""Automatic differentiation of NumPy programs, compiled to native code."""

import importlib
from typing import TYPE_CHECKING, Any

from fgrad import numpy, tree
from fgrad.core.array import Array
from fgrad.core.errors import EscapedTracerError, NotDifferentiableError, TracedValueError
from fgrad.transforms.batching import vmap
from fgrad.transforms.branches import checkpoint, cond, stop_gradient, switch
from fgrad.transforms.callbacks import ShapeDtypeStruct, callback
from fgrad.transforms.checking import check_grads
from fgrad.transforms.custom import custom_jvp, custom_vjp
from fgrad.transforms.explain import explain
from fgrad.transforms.forward import jvp
from fgrad.transforms.inspection import eval_shape, make_ir
from fgrad.transforms.jacobians import hessian, jacfwd, jacrev
from fgrad.transforms.jit import jit
from fgrad.transforms.loops import fori_loop, scan, while_loop
from fgrad.transforms.reverse import grad, linearize, value_and_grad, vjp

if TYPE_CHECKING:
    from fgrad import cuda, debug, nn, optim, random
    from fgrad import distributed as distributed  # Not in `__all__`: importing it joins a job.
    from fgrad.checkpoints import CheckpointError, load, save
    from fgrad.facade.modes import no_grad
    from fgrad.facade.variable import Parameter, Variable
    from fgrad.sparsity import sparse_hessian, sparse_jacobian
else:
    # These are imported when first used, so that a program which only fits a model starts sooner.
    _HOMES = {
        **dict.fromkeys(("CheckpointError", "load", "save"), "checkpoints"),
        **dict.fromkeys(("Parameter", "Variable"), "facade.variable"),
        **dict.fromkeys(("sparse_hessian", "sparse_jacobian"), "sparsity"),
        "no_grad": "facade.modes",
    }

    def __getattr__(name: str) -> Any:
        if name in ("cuda", "debug", "distributed", "nn", "optim", "random", "scipy"):
            return importlib.import_module(f"fgrad.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fgrad' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fgrad.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"
__all__ = [
    "Array",
    "CheckpointError",
    "EscapedTracerError",
    "NotDifferentiableError",
    "Parameter",
    "ShapeDtypeStruct",
    "TracedValueError",
    "Variable",
    "callback",
    "check_grads",
    "checkpoint",
    "cond",
    "cuda",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "eval_shape",
    "explain",
    "fori_loop",
    "grad",
    "hessian",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "linearize",
    "load",
    "make_ir",
    "nn",
    "no_grad",
    "numpy",
    "optim",
    "random",
    "save",
    "scan",
    "sparse_hessian",
    "sparse_jacobian",
    "stop_gradient",
    "switch",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
