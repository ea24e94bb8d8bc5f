"""`tf.contrib.seq2seq`: the loss of language models."""

from typing import Any

from fgrad.compat.tf1._arrays import Name
from fgrad.compat.tf1._math import div_no_nan, reduce_sum
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1.nn._functions import sparse_softmax_cross_entropy_with_logits


def sequence_loss(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    average_across_batch: bool = True, *, name: Name = None,
) -> Any:  # fmt: skip
    losses = sparse_softmax_cross_entropy_with_logits(labels=targets, logits=logits) * weights
    axes = [0] * average_across_batch + [1] * average_across_timesteps
    return div_no_nan(reduce_sum(losses, axes), reduce_sum(weights, axes), name) if axes else losses


__getattr__ = missing_names(__name__)
