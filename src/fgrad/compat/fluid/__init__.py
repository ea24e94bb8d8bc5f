"""Paddle Fluid 1.x: `import fgrad.compat.fluid as fluid` in place of `paddle.fluid`."""

# ruff: noqa: F401, F403
from fgrad.compat.fluid import (
    backward,
    clip,
    core,
    dygraph,
    executor,
    framework,
    initializer,
    io,
    layers,
    nets,
    optimizer,
    param_attr,
    regularizer,
    unique_name,
)  # fmt: skip
from fgrad.compat.fluid._refusals import missing_names as _missing_names
from fgrad.compat.fluid._scope import LoDTensor, Scope
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.backward import gradients
from fgrad.compat.fluid.core import CPUPlace, CUDAPlace, cpu_places, is_compiled_with_cuda
from fgrad.compat.fluid.dygraph import *
from fgrad.compat.fluid.executor import CompiledProgram, Executor, global_scope, scope_guard
from fgrad.compat.fluid.framework import (
    Program,
    default_main_program,
    default_startup_program,
    in_dygraph_mode,
    name_scope,
    program_guard,
)  # fmt: skip
from fgrad.compat.fluid.io import load, load_program_state, save, set_program_state
from fgrad.compat.fluid.layers._creation import checked_data as data
from fgrad.compat.fluid.layers._embedding import embedding_v2 as embedding
from fgrad.compat.fluid.layers._shapes import one_hot_v2 as one_hot
from fgrad.compat.fluid.param_attr import ParamAttr
from fgrad.compat.fluid.reader import DataFeeder

__getattr__ = _missing_names(__name__)
