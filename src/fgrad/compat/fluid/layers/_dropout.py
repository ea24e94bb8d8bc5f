"""Dropout, which by default scales down when testing instead of up when training."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.fluid._kernels import (
    check_variables,
    compute,
    kernel,
    plain,
    refusal,
    when_testing,
)
from fgrad.compat.fluid.framework import in_dygraph_mode
from fgrad.compat.fluid.layers._creation import random_key
from fgrad.core.array import Array
from fgrad.facade.modes import is_grad_enabled
from fgrad.learning import dense
from fgrad.learning.arguments import one_of


@kernel
def _dropout(x: Array, key: Array, probability: float, upscales: bool) -> Any:
    factors = dense.dropout(key, fnp.ones_like(x), probability)
    return x * (factors if upscales else fnp.sign(factors))


@kernel
def _expected_dropout(x: Array, probability: float, upscales: bool) -> Any:
    return x if upscales else x * (1 - probability)


def drop(
    x: Any, probability: float, is_test: bool, seed: int | None, implementation: str,
    name: str | None = None,
) -> Any:  # fmt: skip
    check_variables("dropout", x=x)
    one_of("dropout_implementation", implementation, "downgrade_in_infer", "upscale_in_train")
    try:
        dense.check_probability(probability)
    except ValueError as error:
        raise refusal("dropout", [x.name], error) from None
    attributes = plain(probability), implementation == "upscale_in_train"
    if is_test:
        return compute(_expected_dropout, (x,), *attributes, name=name)
    out = compute(_dropout, (x, random_key(seed)), *attributes, name=name)
    when_testing(_expected_dropout, (x,), *attributes)
    return out


def dropout(
    x: Any, dropout_prob: float, is_test: bool = False, seed: int | None = None,
    name: str | None = None, dropout_implementation: str = "downgrade_in_infer",
) -> Any:  # fmt: skip
    """In dygraph mode, `eval` and `no_grad` test too."""
    is_test = is_test or (in_dygraph_mode() and not is_grad_enabled())
    return drop(x, dropout_prob, is_test, seed, dropout_implementation, name)
