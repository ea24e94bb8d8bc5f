"""Random tensors. The numbers come from `fgrad.random`; the rules for seeds are TensorFlow's."""

from collections.abc import Callable
from typing import Any

import fgrad.numpy as fnp
from fgrad import random
from fgrad.compat import graph as lazy
from fgrad.compat.tf1._creation import shaped
from fgrad.compat.tf1._tensor import Tensor, convert_to_tensor, graph_of, named, of_kind, op
from fgrad.compat.tf1._types import as_dtype, float32, int64
from fgrad.core.errors import located


def random_key(seed: int | None, *values: Any) -> Tensor:
    """Without a seed of its own, an operation in a seeded graph is told apart by its position."""
    graph = graph_of(values)
    seeds = [graph.seed, seed, len(graph.operations) if seed is None else None]
    is_seeded = graph.seed is not None or seed is not None
    words = [word for each in seeds for word in (each is None, each or 0)]
    return named(lazy.random_key(words if is_seeded else None), "RandomKey", graph=graph)


def drawn(
    type: str, function: Callable[..., Any], seed: int | None, *values: Any, **options: Any
) -> Any:
    """`op` for `function(key, *arrays)`."""
    return op(type, function, random_key(seed, *values), *values, **options)


def _filled(
    type: str, function: Callable[..., Any], shape: Any, parameters: list[Any], dtype: Any,
    seed: int | None, name: str | None,
) -> Any:  # fmt: skip
    with graph_of([shape, *parameters]).as_default():
        values = [convert_to_tensor(x, dtype) for x in parameters]
        return shaped(type, function, shape, [random_key(seed), *values], dtype, name)


def _normal_sampler(type: str, standard: Callable[..., Any]) -> Callable[..., Any]:
    def sample(
        shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32,
        seed: int | None = None, name: str | None = None,
    ) -> Any:  # fmt: skip
        draw = lambda shape, key, mean, spread: standard(key, shape, mean.dtype) * spread + mean
        return _filled(type, draw, shape, [mean, stddev], dtype, seed, name)

    return sample


random_normal = _normal_sampler("random_normal", random.normal)
truncated_normal = _normal_sampler(
    "truncated_normal", lambda key, *form: random.truncated_normal(key, -2.0, 2.0, *form)
)


def random_uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32,
    seed: int | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    is_integer = as_dtype(dtype).is_integer
    if maxval is None and is_integer:
        raise located(ValueError, f"Must specify maxval for integer dtype {as_dtype(dtype)!r}")

    def draw(shape: Any, key: Any, low: Any, high: Any) -> Any:
        if is_integer:
            return random.randint(key, shape, low, high, low.dtype)
        return random.uniform(key, shape, low.dtype, low, high)

    bounds = [minval, 1 if maxval is None else maxval]
    return _filled("random_uniform", draw, shape, bounds, dtype, seed, name)


def random_gamma(
    shape: Any, alpha: Any, beta: Any = None, dtype: Any = float32, seed: int | None = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    """`beta` is a rate. The shape of the parameters comes after `shape`."""

    def draw(key: Any, sizes: Any, alpha: Any, beta: Any) -> Any:
        full = (*sizes.reshape(-1).tolist(), *fnp.broadcast_shapes(alpha.shape, beta.shape))
        values = random.gamma(key, alpha, full, alpha.dtype) / beta
        return fnp.maximum(values, fnp.finfo(alpha.dtype).tiny)

    parameters = [convert_to_tensor(x, dtype) for x in (alpha, 1 if beta is None else beta)]
    return drawn(
        "random_gamma", draw, seed, of_kind(shape, "iu", "the shape"), *parameters, name=name,
        static=[1], dtype=as_dtype(dtype).numpy,
    )  # fmt: skip


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Any:
    shuffle = lambda key, x: x[random.permutation(key, len(x))] if x.ndim else x
    value = convert_to_tensor(value)
    return drawn(
        "RandomShuffle",
        shuffle,
        seed,
        value,
        name=name,
        shape=value.node.shape,
        dtype=value.node.dtype,
    )


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Any:
    def crop(sizes: Any, key: Any, x: Any) -> Any:
        if len(sizes) != x.ndim or any(a > b for a, b in zip(sizes, x.shape)):
            raise ValueError(f"Need value.shape >= size, got {x.shape} and {sizes}.")
        for axis, size in enumerate(sizes):
            if size < x.shape[axis]:
                start = random.randint(random.fold_in(key, axis), (), 0, x.shape[axis] - size + 1)
                x = fnp.take(x, start + fnp.arange(size), axis)
        return x

    value = convert_to_tensor(value)
    return shaped("random_crop", crop, size, [random_key(seed, value), value], value.dtype, name)


def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None,
    output_dtype: Any = None,
) -> Any:  # fmt: skip
    dtype = as_dtype(output_dtype or int64).numpy

    def draw(key: Any, logits: Any, count: Any) -> Any:
        if logits.ndim != 2:
            raise ValueError(f"Shape must be rank 2 but is rank {logits.ndim}.")
        shape = (int(count), len(logits))
        return random.categorical(key, logits, shape=shape).T.astype(dtype)

    logits = of_kind(logits, "f", "multinomial")
    return drawn("Multinomial", draw, seed, logits, num_samples, name=name, static=[2], dtype=dtype)


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    return multinomial(logits, num_samples, seed, name, dtype)
