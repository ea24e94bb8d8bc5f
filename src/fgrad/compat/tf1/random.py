"""`tf.random`: the newer names of the random operations."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.tf1._graph import set_random_seed
from fgrad.compat.tf1._random import (
    categorical, multinomial, random_gamma as gamma, random_normal as normal,
    random_shuffle as shuffle, random_uniform as uniform, truncated_normal,
)
from fgrad.compat.tf1._refusals import missing_names

__getattr__ = missing_names(__name__)
