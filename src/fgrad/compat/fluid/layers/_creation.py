"""Inputs, constants, random values, and variables that last from run to run."""

from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad import random
from fgrad.compat.fluid import initializer, unique_name
from fgrad.compat.fluid._kernels import check_variables, compute, kernel, layer, plain
from fgrad.compat.fluid._parameters import Owner, persistent_variable
from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.core import VarType, numpy_dtype
from fgrad.compat.fluid.framework import default_main_program, in_dygraph_mode
from fgrad.compat.fluid.param_attr import ParamAttr
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import Shape


def data(
    name: str, shape: Any, append_batch_size: bool = True, dtype: Any = "float32",
    lod_level: int = 0, type: VarType = VarType.LOD_TENSOR, stop_gradient: bool = True,
) -> Any:  # fmt: skip
    """An input. Unless the shape has an unknown length, one is put in front for the batch."""
    if in_dygraph_mode():
        raise located(AssertionError, "dygraph mode has no feeds.", "Use dygraph.to_variable.")
    if append_batch_size and all(length is not None and length >= 0 for length in shape):
        shape = [-1, *shape]
    block = default_main_program().global_block()
    variable = block.create_var(name, shape, dtype, lod_level, type, stop_gradient=stop_gradient)
    variable.is_data = True
    return variable


def checked_data(name: str, shape: Any, dtype: Any = "float32", lod_level: int = 0) -> Any:
    """An input whose feeds must have this dtype and shape. None or -1 stands for any length."""
    variable = data(name, shape, False, dtype, lod_level)
    variable.need_check_feed = True
    return variable


def create_parameter(
    shape: Any, dtype: Any, name: str | None = None, attr: Any = None, is_bias: bool = False,
    default_initializer: Any = None,
) -> Any:  # fmt: skip
    attr = ParamAttr(name) if attr is None else attr
    return Owner("create_parameter").parameter(attr, shape, dtype, is_bias, default_initializer)


def create_global_var(
    shape: Any, value: float, dtype: Any, persistable: bool = False, force_cpu: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """A variable that the startup program fills. Unless it persists, each run fills it anew."""
    if not persistable:
        block = default_main_program().global_block()
        out = None if in_dygraph_mode() else block.create_var(name, shape, dtype)
        return fill_constant(shape, dtype, value, out=out)
    name = name or unique_name.generate("global_var")
    return persistent_variable(name, shape, dtype, initializer.Constant(value))


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Any:
    """A variable for `assign` to write to."""
    block = default_main_program().global_block()
    return block.create_var(name, dtype=dtype, persistable=persistable)


@kernel
def _cast(x: Array, dtype: str) -> Any:
    return fnp.astype(x, dtype)


def cast(x: Any, dtype: Any) -> Any:
    check_variables("cast", x=x)
    return compute(_cast, (x,), numpy_dtype(dtype).name)


@kernel
def _assign(x: Array) -> Any:
    return x


def assign(input: Any, output: Any = None) -> Any:
    """A copy of a variable or of a NumPy array."""
    if not isinstance(input, (Variable, np.ndarray)):
        problem = f"assign takes a Variable or a NumPy array, not {type(input).__name__}."
        raise located(TypeError, problem)
    return compute(_assign, (input,), into=[output])


@kernel
def _increment(x: Array, value: float) -> Any:
    return x + x.dtype.type(value)


def increment(x: Any, value: float = 1.0, in_place: bool = True) -> Any:
    return compute(_increment, (x,), plain(value), into=[x] if in_place else [])


def fill_constant(
    shape: Any, dtype: Any, value: Any, force_cpu: bool = False, out: Any = None
) -> Any:
    return initializer.Constant(value).values(shape, dtype, into=out)


def zeros(shape: Any, dtype: Any, force_cpu: bool = False) -> Any:
    return fill_constant(shape, dtype, 0)


def ones(shape: Any, dtype: Any, force_cpu: bool = False) -> Any:
    return fill_constant(shape, dtype, 1)


@kernel
def _fill_like(x: Array, value: int) -> Any:
    return fnp.full(x.shape, value, x.dtype)


def zeros_like(x: Any, out: Any = None) -> Any:
    return compute(_fill_like, (x,), 0, into=[out])


def ones_like(x: Any, out: Any = None) -> Any:
    return compute(_fill_like, (x,), 1, into=[out])


@layer(1)
def fill_constant_batch_size_like(
    input: Array, shape: Shape, dtype: str, value: float, input_dim_idx: int = 0,
    output_dim_idx: int = 0, force_cpu: bool = False,
) -> Any:  # fmt: skip
    lengths = list(shape)
    lengths[output_dim_idx] = input.shape[input_dim_idx]
    return fnp.full(lengths, value, dtype)


@layer(0)
def range(start: float, end: float, step: float, dtype: str) -> Any:
    return fnp.arange(start, end, step, dtype=dtype)


@layer(0)
def linspace(start: float, stop: float, num: int, dtype: str) -> Any:
    return fnp.linspace(start, stop, num, dtype=dtype)


def random_key(seed: int | None) -> Any:
    """As in Fluid, an operator with a seed of its own draws the same numbers each time."""
    return random.key(seed) if seed else default_main_program().random_key()


def uniform_random(
    shape: Any, dtype: Any = "float32", min: float = -1.0, max: float = 1.0, seed: int = 0
) -> Any:
    return initializer.Uniform(min, max).values(shape, dtype, random_key(seed))


def gaussian_random(
    shape: Any, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: Any = "float32"
) -> Any:
    return initializer.Normal(mean, std).values(shape, dtype, random_key(seed))
