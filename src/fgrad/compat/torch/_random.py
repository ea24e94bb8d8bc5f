"""Random tensors, drawn by `fgrad.random` from the facade's key or from a generator's."""

import secrets
from typing import Any, Self

import fgrad.numpy as fnp
from fgrad import random
from fgrad.compat.torch._creation import factory, like, shape_of
from fgrad.compat.torch._devices import CPU, placement
from fgrad.compat.torch._dtypes import DEFAULTS, floating
from fgrad.compat.torch._tensor import Tensor
from fgrad.compat.torch._translation import METHODS, Function, export, translate
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.types import INT64, DType
from fgrad.facade import randomness
from fgrad.transforms.batching import vmap


class Generator:
    """One of the facade's streams of keys, whose state shows as a tensor."""

    def __init__(self, device: Any = None) -> None:
        self.device = CPU if placement(device) in (None, "cpu") else type(CPU)(device)
        self.stream = randomness.Generator()

    def manual_seed(self, seed: int) -> Self:
        self.stream.manual_seed(int(seed))
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        return self.stream.seed

    def get_state(self) -> Any:
        return Tensor.wrap(random.key_data(self.stream.get_state()))

    def set_state(self, new_state: Any) -> Self:
        self.stream.set_state(new_state.array)
        return self


default_generator = Generator()
default_generator.stream = randomness.default_generator


def next_key(generator: Generator | None) -> Any:
    return (generator or default_generator).stream.next_key()


@factory
def rand(*shape: Any, size: Any = None, generator: Any = None, dtype: DType | None) -> Any:
    return random.uniform(next_key(generator), shape_of(shape, size), dtype or DEFAULTS.floating)


@factory
def randn(*shape: Any, size: Any = None, generator: Any = None, dtype: DType | None) -> Any:
    return random.normal(next_key(generator), shape_of(shape, size), dtype or DEFAULTS.floating)


def _integers(key: Any, shape: Any, low: Any, high: Any) -> Any:
    if high <= low:
        raise located(RuntimeError, f"there is no integer from {low} to less than {high}.")
    return random.randint(key, shape, int(low), int(high))


@factory
def randint(
    *given: Any,
    low: int = 0,
    high: int | None = None,
    size: Any = None,
    generator: Any = None,
    dtype: DType | None,
) -> Any:
    bounds, size = (given[:-1], given[-1]) if size is None else (given, size)
    *_, low, high = (low, *bounds) if high is None else (low, *bounds, high)
    return fnp.astype(_integers(next_key(generator), size, low, high), dtype or INT64)


@factory
def randperm(n: int, *, generator: Any = None, dtype: DType | None) -> Any:
    return fnp.astype(random.permutation(next_key(generator), int(n)), dtype or INT64)


for _make in (rand, randn, randint):
    like(_make, _make.__name__.strip("_"))


@translate
def _normal(mean: Array, std: Array, key: Array, size: Any) -> Any:
    mean, std = floating(mean, std)
    shape = fnp.broadcast_shapes(mean.shape, std.shape) if size is None else size
    return mean + std * random.normal(key, shape, mean.dtype)


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Any = None) -> Any:
    return _normal(_constant(mean), _constant(std), next_key(generator), size)


def _constant(x: Any) -> Any:
    """A draw has no gradient in its parameters."""
    return x.array if isinstance(x, Tensor) else x


def _with_parameter(sample: Function) -> Function:
    def function(input: Any, *, generator: Any = None) -> Any:
        drawn = sample(next_key(generator), input.array)
        return Tensor.wrap(fnp.astype(drawn, input.array_type.dtype))

    return function


export(normal, method=False)
export(_with_parameter(random.bernoulli), "bernoulli")
export(_with_parameter(random.poisson), "poisson", method=False)


@translate
def _multinomial(weights: Array, key: Array, count: int, replacement: bool) -> Any:
    if weights.ndim not in (1, 2) or (count > weights.shape[-1] and not replacement):
        raise located(
            ValueError, f"cannot draw {count} samples from weights of shape {weights.shape}."
        )
    rows = fnp.atleast_2d(weights)
    draw = lambda key, row: random.choice(key, len(row), (count,), replacement, row)
    drawn = vmap(draw)(random.split(key, len(rows)), rows)
    return fnp.reshape(drawn, (*weights.shape[:-1], count))


@export
def multinomial(
    input: Any, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Any:
    return _multinomial(_constant(input), next_key(generator), num_samples, replacement)


def _filling(sample: Function) -> Function:
    """`sample(key, shape, dtype, ...)` as a method that overwrites a tensor."""

    def method(self: Any, *args: Any, generator: Any = None, **options: Any) -> Any:
        own = self.array_type
        return self.assign(sample(next_key(generator), own.shape, own.dtype, *args, **options))

    return method


_FILLS: dict[str, Function] = {
    "uniform_": lambda key, shape, dtype, a=0, to=1: random.uniform(key, shape, dtype, a, to),
    "normal_": lambda key, shape, dtype, mean=0, std=1: (
        mean + std * random.normal(key, shape, dtype)
    ),
    "exponential_": lambda key, shape, dtype, lambd=1: (
        random.exponential(key, shape, dtype) / lambd
    ),
    "bernoulli_": lambda key, shape, dtype, p=0.5: random.bernoulli(key, _constant(p), shape),
    "random_": lambda key, shape, dtype, *bounds: _integers(key, shape, *(0, *bounds)[-2:]),
}
METHODS.update({name: _filling(sample) for name, sample in _FILLS.items()})
