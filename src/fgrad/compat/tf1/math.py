"""`tf.math`. All of it is also at the top level."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.tf1._indexing import top_k, unsorted_segment_sum
from fgrad.compat.tf1._math import (
    absolute as abs, acos, add, add_n, argmax, argmin, asin, atan, atan2, ceil, cos, cosh,
    count_nonzero, cumprod, cumsum, digamma, div_no_nan as divide_no_nan, equal, erf, erfc, exp,
    expm1, floor, floordiv, greater, greater_equal, is_finite, is_inf, is_nan, less, less_equal,
    lgamma, log, log1p, log_sigmoid, logical_and, logical_not, logical_or, logical_xor, maximum,
    minimum, mod, mod as floormod, multiply, multiply as scalar_mul, negative, not_equal,
    power as pow, reciprocal, reduce_all, reduce_any, reduce_logsumexp, reduce_max, reduce_mean,
    reduce_min, reduce_prod, reduce_std, reduce_sum, reduce_variance, rounded as round, rsqrt,
    sigmoid, sign, sin, sinh, sqrt, square, squared_difference, subtract, tan, tanh, truediv,
    truediv as divide,
)
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1.nn._functions import in_top_k, l2_normalize, log_softmax, softmax, softplus

__getattr__ = missing_names(__name__)
