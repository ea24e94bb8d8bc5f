"""Losses that compare the true classes with a sample of the others, as word2vec does."""

import math
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad import random
from fgrad.compat.tf1._arrays import Name, constant_in_gradients, stop_gradient
from fgrad.compat.tf1._math import reduce_sum
from fgrad.compat.tf1._random import random_key
from fgrad.compat.tf1._tensor import of_kind, op, ops
from fgrad.compat.tf1.nn import _functions
from fgrad.core.errors import located
from fgrad.transforms.loops import while_loop


class Candidates(NamedTuple):
    sampled_candidates: Any
    true_expected_count: Any
    sampled_expected_count: Any


def _log_uniform(key: Any, shape: tuple[int, ...], classes: int) -> Any:
    position = random.uniform(key, shape, np.float64) * math.log1p(classes)
    return fnp.minimum(fnp.expm1(position).astype(np.int64), classes - 1)


def _distinct(key: Any, count: int, classes: int) -> tuple[Any, Any]:
    """The first `count` different draws, and how many draws that took."""

    def draw(state: Any) -> Any:
        found, filled, tries = state
        new = _log_uniform(random.fold_in(key, tries), (), classes)
        is_new = fnp.all(found != new)
        return found.at[filled].set(fnp.where(is_new, new, -1)), filled + is_new, tries + 1

    start = np.full(count, -1, np.int64), np.int64(0), np.int64(0)
    found, _, tries = while_loop(lambda state: state[1] < count, draw, start)
    return found, tries


def log_uniform_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, range_max: int,
    seed: int | None = None, name: Name = None,
) -> Candidates:  # fmt: skip
    """Classes drawn by Zipf's law, and how often these and the true ones are expected."""
    if num_sampled < 1 or range_max < (num_sampled if unique else 1):
        raise located(ValueError, f"cannot sample {num_sampled} of {range_max} classes.")

    def sample(key: Any, true: Any) -> list[Any]:
        if true.shape[1:] != (num_true,):
            raise ValueError(f"the true classes must have the shape [batch, {num_true}].")
        if unique:
            found, tries = _distinct(key, num_sampled, range_max)
        else:
            found, tries = _log_uniform(key, (num_sampled,), range_max), num_sampled

        def expected(classes: Any) -> Any:
            chance = fnp.log1p(1 / (classes + np.float64(1))) / math.log1p(range_max)
            at_least_once = -fnp.expm1(tries * fnp.log1p(-chance))
            return fnp.where(tries == num_sampled, chance * tries, at_least_once).astype("f4")

        return [found, expected(true), expected(found)]

    true = of_kind(true_classes, "iu", "true_classes")
    dtypes = np.int64, np.float32, np.float32
    key = random_key(seed, true)
    made = ops("LogUniformCandidateSampler", sample, 3, key, true, name=name, dtypes=dtypes)
    made[0].set_shape([num_sampled])
    return Candidates(*map(constant_in_gradients, made))


def _logits_and_targets(
    weights: Any, biases: Any, labels: Any, inputs: Any, num_sampled: int, num_classes: int,
    num_true: int, sampled_values: Any, remove_accidental_hits: bool, seed: int | None = None,
) -> list[Any]:  # fmt: skip
    """A column for each true class, and then one for each sampled class."""
    labels = of_kind(labels, "iuf", "labels")
    labels = op("Cast", lambda x: x.astype(np.int64), labels)
    sampled, *counts = sampled_values or log_uniform_candidate_sampler(
        labels, num_true, num_sampled, True, num_classes, seed
    )

    def score(x: Any, true: Any, sampled: Any, *parts: Any) -> list[Any]:
        true_rows, rows, true_biases, biases, true_counts, counts = parts
        if x.ndim != 2 or true.shape != (len(x), num_true):
            raise ValueError(f"it needs inputs of [batch, width], labels of [batch, {num_true}].")
        right = fnp.sum(x[:, None] * true_rows, -1) + true_biases - fnp.log(true_counts)
        wrong = x @ rows.T + biases - fnp.log(counts)
        if remove_accidental_hits:
            is_hit = fnp.any(true[:, :, None] == sampled, 1)
            wrong = fnp.where(is_hit, -np.finfo(np.float32).max, wrong)
        targets = [fnp.full(right.shape, 1 / num_true), fnp.zeros(wrong.shape)]
        return [fnp.concatenate(each, 1).astype(x.dtype) for each in ([right, wrong], targets)]

    tables = weights, biases
    rows = [_functions.embedding_lookup(x, ids) for x in tables for ids in (labels, sampled)]
    counts = list(map(stop_gradient, counts))
    return ops("sampled_logits", score, 2, inputs, labels, sampled, *rows, *counts)


def nce_loss(
    weights: Any, biases: Any, labels: Any, inputs: Any, num_sampled: int, num_classes: int,
    num_true: int = 1, sampled_values: Any = None, remove_accidental_hits: bool = False,
    partition_strategy: str = "mod", name: Name = "nce_loss",
) -> Any:  # fmt: skip
    logits, targets = _logits_and_targets(
        weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values,
        remove_accidental_hits,
    )  # fmt: skip
    each = _functions.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits)
    return reduce_sum(each, 1, name=name)


def sampled_softmax_loss(
    weights: Any, biases: Any, labels: Any, inputs: Any, num_sampled: int, num_classes: int,
    num_true: int = 1, sampled_values: Any = None, remove_accidental_hits: bool = True,
    partition_strategy: str = "mod", name: Name = "sampled_softmax_loss", seed: int | None = None,
) -> Any:  # fmt: skip
    logits, targets = _logits_and_targets(
        weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values,
        remove_accidental_hits, seed,
    )  # fmt: skip
    return _functions.softmax_cross_entropy_with_logits(labels=targets, logits=logits, name=name)
