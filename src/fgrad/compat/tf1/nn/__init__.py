"""`tf.nn`."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.tf1._indexing import top_k
from fgrad.compat.tf1._math import sigmoid, tanh
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1.nn import rnn_cell
from fgrad.compat.tf1.nn._functions import (
    batch_normalization, bias_add, dropout, elu, embedding_lookup, in_top_k, l2_loss, l2_normalize,
    leaky_relu, log_softmax, moments, relu, relu6, selu, sigmoid_cross_entropy_with_logits, softmax,
    softmax_cross_entropy_with_logits, softmax_cross_entropy_with_logits_v2, softplus, softsign,
    sparse_softmax_cross_entropy_with_logits, swish, weighted_cross_entropy_with_logits, xw_plus_b,
)
from fgrad.compat.tf1.nn._recurrence import (
    bidirectional_dynamic_rnn, dynamic_rnn, static_bidirectional_rnn, static_rnn,
)
from fgrad.compat.tf1.nn._sampled import (
    log_uniform_candidate_sampler, nce_loss, sampled_softmax_loss,
)
from fgrad.compat.tf1.nn._spatial import (
    atrous_conv2d, avg_pool, avg_pool1d, avg_pool3d, conv1d, conv2d, conv2d_transpose, conv3d,
    depthwise_conv2d, local_response_normalization, max_pool, max_pool1d, max_pool3d,
)

avg_pool2d, lrn, max_pool2d = avg_pool, local_response_normalization, max_pool
__getattr__ = missing_names(__name__)
