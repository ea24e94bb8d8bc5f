"""TensorFlow 1's graphs and sessions: `import fgrad.compat.tf1 as tf`."""

# ruff: noqa: F401, F403, I001
# fmt: off
import sys as _sys
from types import SimpleNamespace as _Namespace

from fgrad.compat.tf1 import (
    _operators, _types, contrib, errors, initializers, layers, linalg, logging, losses, math,
    metrics, nn, random, summary, train,
)
from fgrad.compat.tf1._arrays import (
    broadcast_to, cast, concat, expand_dims, identity, pad, rank, reshape, reverse, shape, size,
    split, squeeze, stack, stop_gradient, tile, to_double, to_float, to_int32, to_int64, transpose,
    unstack,
)
from fgrad.compat.tf1._control import cond, foldl, foldr, group, map_fn, no_op, scan, while_loop
from fgrad.compat.tf1._creation import (
    arange as range, constant, eye, fill, linspace, linspace as lin_space, ones, ones_like,
    placeholder, placeholder_with_default, zeros, zeros_like,
)
from fgrad.compat.tf1._gradients import (
    clip_by_global_norm, clip_by_norm, clip_by_value, global_norm, gradients,
)
from fgrad.compat.tf1._graph import (
    Graph, GraphKeys, add_to_collection, control_dependencies, device, get_collection,
    get_collection_ref, get_default_graph, get_default_session, name_scope, reset_default_graph,
    set_random_seed,
)
from fgrad.compat.tf1._indexing import (
    boolean_mask, gather, gather_nd, one_hot, reverse_sequence, sequence_mask, slice_of as slice,
    where, where_v2,
)
from fgrad.compat.tf1._math import (
    argmax as arg_max, argmin as arg_min, cholesky, diag, diag_part, div, div_no_nan, einsum,
    matmul, matrix_determinant, matrix_diag_part, matrix_inverse, matrix_solve, matrix_transpose,
    norm, tensordot, trace,
)
from fgrad.compat.tf1._random import (
    multinomial, random_crop, random_gamma, random_normal, random_shuffle, random_uniform,
    truncated_normal,
)
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1._scopes import (
    AUTO_REUSE, VariableScope, get_variable, get_variable_scope, make_template, variable_scope,
)
from fgrad.compat.tf1._session import ConfigProto, GPUOptions, InteractiveSession, Session
from fgrad.compat.tf1._tensor import IndexedSlices, Operation, Tensor, convert_to_tensor
from fgrad.compat.tf1._types import (
    Dimension, DType, TensorShape, as_dtype, boolean as bool, float32, float64, int32, int64,
    string,
)
from fgrad.compat.tf1._variables import (
    Variable, assign, assign_add, assign_sub, global_variables, global_variables as all_variables,
    global_variables_initializer, global_variables_initializer as initialize_all_variables,
    is_variable_initialized, local_variables, local_variables_initializer, moving_average_variables,
    scatter_add, scatter_sub, scatter_update, trainable_variables, variables_initializer,
)
from fgrad.compat.tf1.initializers import (
    constant as constant_initializer, glorot_normal as glorot_normal_initializer,
    glorot_uniform as glorot_uniform_initializer, ones as ones_initializer,
    orthogonal as orthogonal_initializer, random_normal as random_normal_initializer,
    random_uniform as random_uniform_initializer, truncated_normal as truncated_normal_initializer,
    variance_scaling as variance_scaling_initializer, zeros as zeros_initializer,
)
from fgrad.compat.tf1.math import *

__version__ = VERSION = "1.15.5"
float16, int8, int16, uint8, uint16, uint32, uint64, complex64, complex128 = map(as_dtype, (
    "float16", "int8", "int16", "uint8", "uint16", "uint32", "uint64", "complex64", "complex128",
))
compat = _Namespace(v1=_sys.modules[__name__])
half, double = float16, float64
__getattr__ = missing_names(__name__)


def disable_v2_behavior() -> None:
    """Graphs and sessions are all that this dialect has, so there is nothing to turn off."""


disable_eager_execution = disable_v2_behavior
