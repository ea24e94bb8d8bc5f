"""Fluid's layers. Each runs at once in dygraph mode, and otherwise adds to the default program."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.fluid._refusals import missing_names as _missing_names
from fgrad.compat.fluid.layers import _operators
from fgrad.compat.fluid.layers._activations import (
    abs, acos, asin, atan, brelu, ceil, cos, elu, exp, floor, gelu, hard_sigmoid, hard_swish,
    leaky_relu, log, log_softmax, logsigmoid, reciprocal, relu, relu6, round, rsqrt, selu, sigmoid,
    sign, sin, softmax, softplus, softsign, sqrt, square, swish, tanh,
)
from fgrad.compat.fluid.layers._creation import (
    assign, cast, create_global_var, create_parameter, create_tensor, data, fill_constant,
    fill_constant_batch_size_like, gaussian_random, increment, linspace, ones, ones_like, range,
    uniform_random, zeros, zeros_like,
)
from fgrad.compat.fluid.layers._dense import conv2d, conv2d_transpose, fc
from fgrad.compat.fluid.layers._dropout import dropout
from fgrad.compat.fluid.layers._embedding import embedding
from fgrad.compat.fluid.layers._losses import (
    accuracy, cross_entropy, huber_loss, kldiv_loss, label_smooth, log_loss, mse_loss,
    sigmoid_cross_entropy_with_logits, smooth_l1, softmax_with_cross_entropy, square_error_cost,
)
from fgrad.compat.fluid.layers._math import (
    clip, clip_by_norm, cos_sim, cumsum, elementwise_add, elementwise_div, elementwise_floordiv,
    elementwise_max, elementwise_min, elementwise_mod, elementwise_mul, elementwise_pow,
    elementwise_sub, equal, greater_equal, greater_than, l2_normalize, less_equal, less_than,
    logical_and, logical_not, logical_or, logical_xor, matmul, mean, mul, not_equal, pow,
    reduce_all, reduce_any, reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum, scale,
    sum, sums,
)
from fgrad.compat.fluid.layers._normalization import batch_norm, layer_norm
from fgrad.compat.fluid.layers._schedules import (
    cosine_decay, exponential_decay, inverse_time_decay, linear_lr_warmup, natural_exp_decay,
    noam_decay, piecewise_decay, polynomial_decay,
)
from fgrad.compat.fluid.layers._shapes import (
    argmax, argmin, argsort, concat, expand, flatten, gather, one_hot, pad, reshape, reverse, shape,
    slice, split, squeeze, stack, topk, transpose, unsqueeze, unstack,
)
from fgrad.compat.fluid.layers._spatial import adaptive_pool2d, pool2d
# fmt: on

__getattr__ = _missing_names(__name__)
_operators.attach()
