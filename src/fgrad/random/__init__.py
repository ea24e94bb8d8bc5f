"""Random numbers as pure functions of a key: the same compiled, uncompiled and under `vmap`."""

from fgrad.random.continuous import normal, uniform
from fgrad.random.discrete import bernoulli, permutation, randint
from fgrad.random.generator import (
    PRNGKey,
    bits,
    clone,
    fold_in,
    key,
    key_data,
    split,
    wrap_key_data,
)

__all__ = [
    "PRNGKey", "bernoulli", "bits", "clone", "fold_in", "key", "key_data", "normal", "permutation",
    "randint", "split", "uniform", "wrap_key_data",
]  # fmt: skip
